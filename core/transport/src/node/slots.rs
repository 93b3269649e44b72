//! Pieces of this rank's arena that hold data until every reader has had it.

use fabcoll_base::Result;
use fabcoll_kernels::prefetch_for_writing;
use slab::Slab;

use super::ring::Ring;
use crate::USUAL_ENTRIES;
use crate::memory::{Block, Memory, Pool};
use crate::span::{CACHE_LINE, Span};

/// A slot below this length is short: all its lines can be fetched at once.
pub(crate) const SHORT_BYTES: usize = 4 << 10;
/// Each short slot has a page to itself, or a reader's prefetcher would take the next one from the writer.
const SHORT_ROOM: usize = 4 << 10;
/// So many take turns. They are warmed ahead of their use, so their acknowledgements can be read seldom.
pub(super) const SHORT_SLOTS: usize = 16;

/// How a slot is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// Through the cache. The same few slots are used again and again.
    Cached,
    /// Through the cache, with slots taking turns in a long ring. On some processors, overwriting lines in a
    /// quick shared cache is three times as fast as taking them from the reader's own cache.
    Ring,
    /// Past the cache. Between chiplets that is up to ten times as fast as taking lines back from the reader.
    Streamed,
}

pub(super) struct Slots {
    ring: Ring,
    in_use: Slab<Use>,
    bytes_in_use: usize,
}

struct Use {
    home: Home,
    /// Those that are not done.
    readers: usize,
}

enum Home {
    Pool(Block),
    Stripe(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(super) span: Span,
    /// In the arena.
    pub(super) offset: u64,
    pub(super) kind: SlotKind,
    pub(super) has_one_reader: bool,
    /// Whether another kind of slot wrote its lines last, which makes this write slower than usual.
    pub(super) is_taken_over: bool,
    key: u32,
}

/// What a slot is wanted for.
#[derive(Clone, Copy)]
pub(super) struct SlotRequest {
    pub bytes: usize,
    pub readers: usize,
    /// Where in a page it starts.
    pub skew: usize,
    pub kind: SlotKind,
}

impl SlotRequest {
    #[inline]
    pub fn is_short(self) -> bool {
        self.bytes < SHORT_BYTES
    }

    #[inline]
    fn pool(self) -> Pool {
        if self.kind == SlotKind::Streamed { Pool::StreamedSlots } else { Pool::Slots }
    }

    #[inline]
    fn room(self) -> usize {
        self.bytes.max(SHORT_ROOM)
    }
}

impl Slots {
    pub fn new(ring_bytes: usize) -> Self {
        Self { ring: Ring::new(ring_bytes), in_use: Slab::with_capacity(USUAL_ENTRIES), bytes_in_use: 0 }
    }

    pub fn warm_up(&mut self, memory: &mut Memory) -> Result<()> {
        let short =
            (0..SHORT_SLOTS).map(|_| memory.take(Pool::Slots, SHORT_ROOM)).collect::<Result<Vec<_>>>()?;
        for block in short.into_iter().rev() {
            block.front(SHORT_ROOM).fault_in();
            memory.give_back(block);
        }
        Ok(())
    }

    pub fn bytes_in_use(&self) -> usize {
        self.bytes_in_use
    }

    pub fn count_in_use(&self) -> usize {
        self.in_use.len()
    }

    #[inline]
    pub fn take_from_ring(&mut self, request: SlotRequest, memory: &mut Memory) -> Result<Option<Slot>> {
        let room = self.ring.take(request.skew, request.bytes, memory)?;
        Ok(room.map(|(room, stripe)| self.note(room, Home::Stripe(stripe), request, memory)))
    }

    #[inline]
    pub fn has_free(&self, request: SlotRequest, memory: &Memory) -> bool {
        memory.next_free(request.pool(), request.room()).is_some()
    }

    /// Takes the next short slot out of its last readers' caches, so that filling it need not wait for that.
    #[inline]
    pub fn warm_next(&self, bytes: usize, memory: &Memory) {
        if let Some(block) = memory.next_free(Pool::Slots, SHORT_ROOM).filter(|_| bytes < SHORT_BYTES) {
            let start = block.span().start();
            (0..bytes).step_by(CACHE_LINE).for_each(|at| prefetch_for_writing(start.wrapping_add(at)));
        }
    }

    #[inline(always)]
    pub fn take_from_pool(&mut self, request: SlotRequest, memory: &mut Memory) -> Result<Slot> {
        let block = memory.take(request.pool(), request.room())?;
        Ok(self.note_block(block, request, memory))
    }

    /// Takes a block that the other kind of slot can spare, so that trying both kinds does not double the memory. Each
    /// keeps one, on which it can be timed.
    #[inline(never)]
    pub fn take_over(&mut self, request: SlotRequest, memory: &mut Memory) -> Option<Slot> {
        let other = if request.pool() == Pool::Slots { Pool::StreamedSlots } else { Pool::Slots };
        let block = memory.take_over(other, request.pool(), request.room())?;
        Some(Slot { is_taken_over: true, ..self.note_block(block, request, memory) })
    }

    #[inline(always)]
    fn note_block(&mut self, block: Block, request: SlotRequest, memory: &Memory) -> Slot {
        self.note(block.span().part(request.skew, request.bytes), Home::Pool(block), request, memory)
    }

    #[inline(always)]
    fn note(&mut self, span: Span, home: Home, request: SlotRequest, memory: &Memory) -> Slot {
        let SlotRequest { bytes, readers, kind, .. } = request;
        self.bytes_in_use += bytes;
        let offset = memory.offset(span).expect("slots are in the arena");
        Slot {
            span,
            offset,
            kind,
            has_one_reader: readers == 1,
            is_taken_over: false,
            key: self.in_use.insert(Use { home, readers }) as u32,
        }
    }

    /// Counts one reader as done.
    #[inline]
    pub fn release(&mut self, slot: Slot, memory: &mut Memory) {
        let readers = &mut self.in_use[slot.key as usize].readers;
        *readers -= 1;
        if *readers == 0 {
            self.bytes_in_use -= slot.span.bytes();
            match self.in_use.remove(slot.key as usize).home {
                Home::Pool(block) => memory.give_back(block),
                Home::Stripe(stripe) => self.ring.give_back(stripe),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Arena;

    #[test]
    fn a_kind_of_slot_takes_over_all_but_one_of_the_others_blocks_and_keeps_them() {
        let (mut memory, mut slots) = (Memory::new(Arena::new(0).unwrap()), Slots::new(0));
        let request = |kind| SlotRequest { bytes: 128 << 10, readers: 1, skew: 64, kind };
        let cached = [(); 4].map(|()| slots.take_from_pool(request(SlotKind::Cached), &mut memory).unwrap());
        cached.into_iter().for_each(|slot| slots.release(slot, &mut memory));
        let before = memory.pooled_bytes();

        let streamed = request(SlotKind::Streamed);
        let taken = Vec::from_iter(std::iter::from_fn(|| slots.take_over(streamed, &mut memory)));
        assert!(taken.len() == 3 && taken.iter().all(|slot| slot.is_taken_over));
        taken.into_iter().for_each(|slot| slots.release(slot, &mut memory));
        assert!((0..3).all(|_| !slots.take_from_pool(streamed, &mut memory).unwrap().is_taken_over));
        assert!(slots.has_free(request(SlotKind::Cached), &memory));
        assert_eq!(memory.pooled_bytes(), before);
    }
}
