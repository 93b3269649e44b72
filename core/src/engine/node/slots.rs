//! Pieces of this rank's arena that hold data until every reader has had it.

use slab::Slab;

use super::CACHE_LINE;
use super::ring::{Ring, Room};
use crate::Result;
use crate::engine::pool::{Block, Pool};
use crate::shm::Arena;
use fabcoll_kernels::prefetch_for_writing;

/// A slot below this length is short: all its lines can be fetched at once.
pub(in crate::engine) const SHORT_BYTES: usize = 2 << 10;
/// Each short slot has a page to itself, or a reader's prefetcher would take the next one from the writer.
const SHORT_ROOM: usize = 4 << 10;

pub(super) struct Slots {
    pub pool: Pool,
    ring: Ring,
    in_use: Slab<Use>,
    bytes_in_use: usize,
}

struct Use {
    origin: Origin,
    bytes: usize,
    /// Those that are not done.
    readers: usize,
}

enum Origin {
    Pool(Block),
    Stripe(usize),
}

#[derive(Clone, Copy)]
pub(in crate::engine) struct Slot {
    pub start: *mut u8,
    pub(super) offset: u64,
    key: u32,
}

/// What a slot is wanted for.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Staging {
    pub bytes: usize,
    pub readers: usize,
    /// How far into a cache line it starts.
    pub skew: usize,
    pub is_streamed: bool,
}

impl Staging {
    #[inline]
    pub(super) fn is_short(self) -> bool {
        self.bytes < SHORT_BYTES
    }

    #[inline]
    fn room(self) -> usize {
        (self.skew + self.bytes).max(SHORT_ROOM)
    }
}

impl Slots {
    pub fn new(ring_bytes: usize) -> Self {
        Self { pool: Pool::default(), ring: Ring::new(ring_bytes), in_use: Slab::new(), bytes_in_use: 0 }
    }

    pub fn warm_up(&mut self, arena: &mut Arena) -> Result<()> {
        let short = self.pool.take(SHORT_ROOM, arena)?;
        self.pool.chunk(short).extent.touch();
        self.pool.give_back(short);
        self.ring.warm_up(arena)
    }

    pub fn bytes_in_use(&self) -> usize {
        self.bytes_in_use
    }

    pub fn count_in_use(&self) -> usize {
        self.in_use.len()
    }

    #[inline]
    pub fn take_from_ring(&mut self, staging: Staging, arena: &mut Arena) -> Result<Option<Slot>> {
        let room = self.ring.take(staging.skew + staging.bytes, arena)?;
        Ok(room
            .map(|Room { start, offset, stripe }| self.note(start, offset, Origin::Stripe(stripe), staging)))
    }

    #[inline]
    pub fn has_free(&self, staging: Staging) -> bool {
        self.pool.next_free(staging.room()).is_some()
    }

    /// Takes the next short slot out of its last readers' caches, so that filling it need not wait for that.
    #[inline]
    pub fn warm_next(&self, bytes: usize) {
        if let Some(block) = self.pool.next_free(SHORT_ROOM).filter(|_| bytes < SHORT_BYTES) {
            (0..bytes).step_by(CACHE_LINE).for_each(|at| prefetch_for_writing(block.start.wrapping_add(at)));
        }
    }

    #[inline]
    pub fn take_from_pool(&mut self, staging: Staging, arena: &mut Arena) -> Result<Slot> {
        let block = self.pool.take(staging.room(), arena)?;
        let offset = self.pool.offset(block);
        Ok(self.note(block.start, offset, Origin::Pool(block), staging))
    }

    #[inline]
    fn note(&mut self, start: *mut u8, offset: u64, origin: Origin, staging: Staging) -> Slot {
        let Staging { bytes, readers, skew, .. } = staging;
        self.bytes_in_use += bytes;
        let key = self.in_use.insert(Use { origin, bytes, readers }) as u32;
        Slot { start: start.wrapping_add(skew), offset: offset + skew as u64, key }
    }

    /// Counts one reader as done.
    #[inline]
    pub fn release(&mut self, slot: Slot) {
        let readers = &mut self.in_use[slot.key as usize].readers;
        *readers -= 1;
        if *readers == 0 {
            let Use { origin, bytes, .. } = self.in_use.remove(slot.key as usize);
            self.bytes_in_use -= bytes;
            match origin {
                Origin::Pool(block) => self.pool.give_back(block),
                Origin::Stripe(stripe) => self.ring.give_back(stripe),
            }
        }
    }
}
