//! Reusable blocks of the arena. Taking one never waits: the windows and the credits bound what is taken.

use std::ptr::NonNull;

use fabcoll_base::Result;

use super::{Memory, Origin};
use crate::USUAL_ENTRIES;
use crate::span::{AreaId, CACHE_LINE, PAGE, Span};

const SMALLEST: usize = 128;
/// Small blocks are made this many bytes at a time; a larger block has an area to itself.
const CHUNK: usize = 128 << 10;
const CLASSES: u8 = usize::BITS as u8;

/// What blocks are for, which decides who can reach them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    /// Scratch, staging and packets. No other node can write here.
    Work,
    /// Where other nodes put data that cannot go straight to its destination.
    Landing,
    /// What the node's other ranks read, and write if it is traded.
    Slots,
    /// The same, written past the cache. A slot that is still in a reader's cache would be slow to stream to.
    StreamedSlots,
}

/// Memory of a power-of-two size. One for a slot has a page more, so that the slot may start anywhere in its first.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    start: NonNull<u8>,
    /// Its area above its [list](Self::list). As two words, a block stays in registers.
    home: u64,
}

pub(super) struct FreeLists {
    /// By [`Block::list`]. The block freed last, and so the warmest, is used first.
    lists: [Vec<Block>; 1 << u8::BITS],
    /// Of all blocks, free or not.
    pub bytes: usize,
}

impl Default for FreeLists {
    fn default() -> Self {
        Self { lists: [const { Vec::new() }; 1 << u8::BITS], bytes: 0 }
    }
}

// SAFETY: as for `Span`.
unsafe impl Send for Block {}

impl Block {
    /// The logarithm of its size, above which come two bits of its pool.
    #[inline(always)]
    fn list(&self) -> u8 {
        self.home as u8
    }

    /// All of it.
    #[inline(always)]
    pub fn span(&self) -> Span {
        let area = AreaId((self.home >> u8::BITS) as u32);
        // SAFETY: it was cut from an area, which is removed only when the block is given up.
        unsafe { Span::new(self.start.as_ptr(), length_in(self.list()), area) }
    }

    /// Its first bytes.
    #[inline(always)]
    pub fn front(&self, bytes: usize) -> Span {
        self.span().part(0, bytes)
    }

    /// So many bytes, which start up to half a page in. Providers copy a message to just behind their header, and
    /// on some processors a copy that moves data 1 to 31 bytes further into a page is over ten times as slow.
    #[inline(always)]
    pub fn skewed(&self, bytes: usize) -> Span {
        let spare = length_in(self.list()) - bytes;
        self.span().part(spare.min(PAGE / 2) / CACHE_LINE * CACHE_LINE, bytes)
    }
}

#[inline(always)]
fn list_of(pool: Pool, bytes: usize) -> u8 {
    pool as u8 * CLASSES + (bytes.max(SMALLEST) - 1).ilog2() as u8 + 1
}

#[inline(always)]
fn length_in(list: u8) -> usize {
    (1 << (list % CLASSES)) + if list / CLASSES >= Pool::Slots as u8 { PAGE } else { 0 }
}

impl Memory {
    /// The block that `take` would return, unless it would have to make one.
    #[inline]
    pub fn next_free(&self, pool: Pool, bytes: usize) -> Option<&Block> {
        self.free.lists[list_of(pool, bytes) as usize].last()
    }

    #[inline(always)]
    pub fn take(&mut self, pool: Pool, bytes: usize) -> Result<Block> {
        let list = list_of(pool, bytes);
        self.free.lists[list as usize].pop().map_or_else(|| self.grow(pool, list), Ok)
    }

    #[inline(always)]
    pub fn give_back(&mut self, block: Block) {
        self.free.lists[block.list() as usize].push(block);
    }

    /// Takes a free block of one pool of slots for the other, unless it is the last.
    pub fn take_over(&mut self, from: Pool, to: Pool, bytes: usize) -> Option<Block> {
        debug_assert_eq!(length_in(list_of(from, bytes)), length_in(list_of(to, bytes)));
        let free = &mut self.free.lists[list_of(from, bytes) as usize];
        let block = if free.len() > 1 { free.pop() } else { None }?;
        Some(Block { home: block.home & !u64::from(u8::MAX) | u64::from(list_of(to, bytes)), ..block })
    }

    /// Gives up a free block that has an area to itself, if there is one, and returns that area.
    pub fn shed(&mut self) -> Option<Span> {
        let is_large =
            |list: &&mut Vec<Block>| list.last().is_some_and(|block| block.span().bytes() >= CHUNK);
        let area = self.free.lists.iter_mut().find(is_large)?.pop()?.span();
        self.free.bytes -= area.bytes();
        Some(area)
    }

    #[cold]
    fn grow(&mut self, pool: Pool, list: u8) -> Result<Block> {
        let (bytes, count) = (length_in(list), (CHUNK >> (list % CLASSES)).max(1));
        let chunk = self.map(count * bytes, Origin::Pool(pool))?;
        let block = |index: usize| {
            let start =
                NonNull::new(chunk.part(index * bytes, bytes).start()).expect("nothing is mapped at null");
            Block { start, home: u64::from(chunk.area.0) << u8::BITS | u64::from(list) }
        };
        self.free.lists[list as usize].reserve(USUAL_ENTRIES.max(count));
        self.free.lists[list as usize].extend((1..count).rev().map(block));
        self.free.bytes += count * bytes;
        Ok(block(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Arena;

    #[test]
    fn skewed_bytes_start_as_far_into_the_first_half_page_as_whole_lines_allow() {
        let mut memory = Memory::new(Arena::new(0).unwrap());
        for (bytes, skew) in [(40, 64), (4096, 0), (8000, 192), (8191, 0), (33_364, PAGE / 2)] {
            let block = memory.take(Pool::Work, bytes).unwrap();
            let (span, start) = (block.skewed(bytes), block.span().start().addr());
            assert_eq!((span.bytes(), span.start().addr() - start), (bytes, skew));
        }
    }
}
