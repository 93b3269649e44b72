//! Reusable blocks of the arena. Taking one never waits: the windows and the credits bound what is taken.

use fabcoll_base::Result;

use super::{Memory, Origin};
use crate::span::Span;

const SMALLEST: usize = 128;
/// Small blocks are made this many bytes at a time; a larger block has an area to itself.
const CHUNK: usize = 128 << 10;
const CLASSES: usize = usize::BITS as usize;

/// What blocks are for, which decides who can reach them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pool {
    /// Scratch, staging and packets. No other node can write here.
    Work,
    /// Where other nodes put data that cannot go straight to its destination.
    Landing,
    /// What the node's other ranks read.
    Slots,
}

/// Memory of a power-of-two size.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    whole: Span,
    pool: Pool,
}

pub(super) struct FreeLists {
    /// By pool and the logarithm of the size. The block freed last, and so the warmest, is used first.
    lists: [[Vec<Block>; CLASSES]; 3],
    /// Of all blocks, free or not.
    pub bytes: usize,
}

impl Default for FreeLists {
    fn default() -> Self {
        Self { lists: [const { [const { Vec::new() }; CLASSES] }; 3], bytes: 0 }
    }
}

impl Block {
    /// All of it.
    #[inline]
    pub fn span(&self) -> Span {
        self.whole
    }

    /// Its first bytes.
    #[inline]
    pub fn front(&self, bytes: usize) -> Span {
        self.whole.part(0, bytes)
    }
}

#[inline]
fn class_of(bytes: usize) -> usize {
    (bytes.max(SMALLEST) - 1).ilog2() as usize + 1
}

impl Memory {
    /// The block that `take` would return, unless it would have to make one.
    #[inline]
    pub fn next_free(&self, pool: Pool, bytes: usize) -> Option<&Block> {
        self.free.lists[pool as usize][class_of(bytes)].last()
    }

    #[inline]
    pub fn take(&mut self, pool: Pool, bytes: usize) -> Result<Block> {
        let class = class_of(bytes);
        self.free.lists[pool as usize][class].pop().map_or_else(|| self.grow(pool, class), Ok)
    }

    #[inline]
    pub fn give_back(&mut self, block: Block) {
        self.free.lists[block.pool as usize][block.whole.bytes().trailing_zeros() as usize].push(block);
    }

    /// Gives up a free block that has an area to itself, if there is one, and returns that area.
    pub fn shed(&mut self) -> Option<Span> {
        let mut lists = self.free.lists.iter_mut().flat_map(|pool| &mut pool[class_of(CHUNK)..]);
        let block = lists.find_map(Vec::pop)?;
        self.free.bytes -= block.whole.bytes();
        Some(block.whole)
    }

    #[cold]
    fn grow(&mut self, pool: Pool, class: usize) -> Result<Block> {
        let chunk = self.map(CHUNK.max(1 << class), Origin::Pool(pool))?;
        let block = |index: usize| Block { whole: chunk.part(index << class, 1 << class), pool };
        self.free.lists[pool as usize][class].extend((1..chunk.bytes() >> class).rev().map(block));
        self.free.bytes += chunk.bytes();
        Ok(block(0))
    }
}
