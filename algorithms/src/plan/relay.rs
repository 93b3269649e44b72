//! Lets ranks pass on blocks whose lengths only their two ends know.
//!
//! Such a plan has three parts. Its first phase runs the algorithm's steps on the blocks' lengths, so that every rank
//! learns what will pass through it, and every receiver can check what it expects. The second runs the same steps
//! on the short blocks. The later ones send each long block straight to its destination, as `direct` does, or as
//! `pairwise` does in an alltoallv of more than 128 ranks. Empty blocks cause no message.

use std::ops::Range;

use super::{Buffer, Geometry, Plan, Span};
use crate::{Collective, Problem};

/// A length travels as a `u32`. One beyond that is checked when its block travels.
pub(crate) const LENGTH_BYTES: usize = size_of::<u32>();
/// From about here on, a block's bytes cost as much as a message of its own.
const LONGEST_SHORT_BLOCK: usize = 2 << 10;
/// The most that a rank may have to hold for others.
const MOST_RELAYED_BYTES: usize = 8 << 20;

/// What the steps of a phase move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Portion {
    /// Every block.
    #[default]
    All,
    /// Every block's length in place of its data, in one segment.
    Lengths,
    /// The short blocks, in one segment. The others count as empty.
    Short,
    /// The long blocks. The others count as empty.
    Long,
}

/// What a plan that learns lengths needs beyond its steps.
///
/// Its first scratch buffer has a block for each of `given`, then for each of `taken`, and then for each block that
/// the rank passes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relay {
    /// The blocks that the rank gives, and those that it gets.
    pub(crate) given: Span,
    pub(crate) taken: Span,
    /// Who sends all of `taken`, unless each block comes from the rank of its number.
    pub(crate) sender: Option<usize>,
    /// A block is short if it is no longer than this, and fits a segment.
    pub(crate) limit: usize,
}

/// What a [`Geometry`] shows of its blocks in the phase that is running.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stage {
    pub(super) portion: Portion,
    limit: usize,
    /// Where each block of the first scratch buffer starts, and where the last ends, once the lengths are known.
    starts: Vec<u32>,
}

/// A block whose two ends give it different lengths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LengthMismatch {
    /// The rank that sends it.
    pub sender: usize,
    /// The bytes that it has there.
    pub sent: usize,
    /// The bytes that this rank expects.
    pub expected: usize,
}

impl Relay {
    pub(crate) const BUFFER: Buffer = Buffer::Scratch(0);

    pub(crate) fn limit_for(problem: &Problem) -> usize {
        let (nodes, node) = (problem.layout.nodes(), problem.layout.by_node.largest);
        let held = match problem.collective {
            Collective::Alltoallv => 2 * node * (nodes + node),
            _ => problem.ranks(),
        };
        (MOST_RELAYED_BYTES / held).min(LONGEST_SHORT_BLOCK)
    }

    pub(super) fn own_blocks(&self) -> usize {
        (self.given.count + self.taken.count) as usize
    }
}

impl Stage {
    /// The part of a block of the input or output that the phase moves.
    #[inline]
    pub(super) fn shown(&self, block: Range<usize>) -> Range<usize> {
        let is_shown = match self.portion {
            Portion::All => true,
            Portion::Lengths => false,
            Portion::Short => block.len() <= self.limit,
            Portion::Long => block.len() > self.limit,
        };
        if is_shown { block } else { block.start..block.start }
    }

    /// Where a block of a scratch buffer starts, unless that follows from the blocks that the buffer is like.
    #[inline]
    pub(super) fn scratch_offset(&self, buffer: u32, block: u32, segment: usize) -> Option<usize> {
        match (self.portion, Buffer::Scratch(buffer) == Relay::BUFFER) {
            (Portion::All, _) | (Portion::Long, false) => None,
            (Portion::Lengths, true) if segment == 0 => Some(block as usize * LENGTH_BYTES),
            (Portion::Short, true) if segment == 0 => Some(self.starts[block as usize] as usize),
            _ => Some(0),
        }
    }

    /// How many segments the phase has even if the rank's own blocks are empty.
    #[inline]
    pub(super) fn least_segments(&self) -> usize {
        match self.portion {
            Portion::All | Portion::Lengths => 1,
            Portion::Short => usize::from(self.starts.last() > Some(&0)),
            Portion::Long => 0,
        }
    }
}

impl Geometry {
    /// Turns to a phase of `plan`. The one that moves short blocks must follow [`learn`](Self::learn).
    pub fn enter(&mut self, plan: &Plan, phase: usize) {
        self.stage.portion = plan.phases.get(phase).map_or(Portion::All, |phase| phase.portion);
        self.stage.limit = plan.relay.map_or(0, |relay| relay.limit.min(self.piece));
    }

    /// Whether a transfer of `bytes` takes place in `segment`.
    #[inline]
    pub fn travels(&self, bytes: usize, segment: usize) -> bool {
        bytes > 0 || segment == 0 && self.stage.portion == Portion::All
    }

    /// Fills in the first scratch buffer before the phase that moves lengths.
    pub fn announce(&self, relay: &Relay, scratch: &mut [u8]) {
        for (place, (_, length)) in scratch.as_chunks_mut().0.iter_mut().zip(self.lengths(relay.given)) {
            *place = length.to_le_bytes();
        }
    }

    /// Reads all of the first scratch buffer after the phase that moves lengths.
    pub fn learn(&mut self, relay: &Relay, scratch: &[u8]) -> Result<(), LengthMismatch> {
        let lengths = scratch.as_chunks().0.iter().map(|length| u32::from_le_bytes(*length));
        let mut arrived = lengths.clone().skip(relay.given.count as usize).zip(self.lengths(relay.taken));
        if let Some((sent, (block, expected))) = arrived.find(|(sent, (_, expected))| sent != expected) {
            let sender = relay.sender.unwrap_or(block);
            return Err(LengthMismatch { sender, sent: sent as usize, expected: expected as usize });
        }
        drop(arrived);
        let (Stage { starts, limit, .. }, mut end) = (&mut self.stage, 0);
        starts.clear();
        starts.resize(relay.own_blocks() + 1, 0);
        starts.extend(lengths.skip(relay.own_blocks()).map(|length| {
            end += if length as usize <= *limit { length } else { 0 };
            end
        }));
        Ok(())
    }

    /// Each block's number and whole length.
    fn lengths(&self, blocks: Span) -> impl Iterator<Item = (usize, u32)> {
        (blocks.first..blocks.first + blocks.count).map(move |block| {
            (block as usize, self.block_bytes(blocks.buffer, block).try_into().unwrap_or(u32::MAX))
        })
    }
}
