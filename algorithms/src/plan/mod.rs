//! A plan is one rank's part in a collective, as data.
//!
//! Buffers are made of *blocks*, and a *segment* is one piece of every block (see [`Geometry`]).
//! A plan is a list of [`Phase`]s, most often one. The engine repeats a phase's steps for each
//! segment, a window of segments at a time, and starts the next phase when all are done.
//!
//! # Which blocks there are
//!
//! | collective | input | output |
//! |---|---|---|
//! | barrier | none | [`Plan::blocks`] empty blocks |
//! | bcast | none | the vector, in [`Plan::blocks`] blocks |
//! | reduce, allreduce, scan, exscan | the vector, in [`Plan::blocks`] blocks | the same; for reduce only at the root |
//! | allgather(v), gather(v) | block `rank` alone | one block per rank; for gather(v) only at the root |
//! | scatter(v), reduce_scatter(v) | one block per rank; for scatter(v) only at the root | block `rank` alone |
//! | alltoall(v) | one block per destination | one block per source |
//! | neighbor_allgather(v) | block `rank` alone | one block per source in the graph |
//! | neighbor_alltoall(v), sendrecv | one block per destination in the graph | one block per source in the graph |
//!
//! An in-place plan has a single buffer, which it calls [`Buffer::Output`]. It has the blocks of the
//! larger of the two buffers above; in-place reduce_scatter(v) leaves its result in block `rank`. No plan on a graph
//! is in place.

mod builder;
mod data;
mod geometry;
mod hazards;
mod order;
mod relay;

use smallvec::SmallVec;

pub(crate) use builder::{Builder, End};
pub(crate) use data::{Data, Parts};
pub use geometry::{Geometry, Shape};
pub(crate) use relay::LENGTH_BYTES;
pub use relay::{LengthMismatch, Portion, Relay, Stage};

/// One rank's steps in one collective.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// How many blocks a vector is cut into, or the rank count where each rank has a block. On a graph it is 1.
    pub blocks: usize,
    /// The temporary buffers. Each segment of each phase gets fresh ones.
    pub scratch: Vec<Scratch>,
    /// Run one after the other. None is empty.
    pub phases: Vec<Phase>,
    /// Present if the plan learns the blocks' lengths in its first phase.
    pub relay: Option<Relay>,
}

/// Steps that are repeated for each segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phase {
    /// Steps that are free to start do so in this order.
    pub steps: Vec<Step>,
    /// What they move.
    pub portion: Portion,
}

/// Combines its sources, left to right, and delivers the result to every destination.
///
/// With one source nothing is combined, which gives a send, receive, copy or publish. At least one
/// operand is local, and all operands have the same length. A local destination is either the very
/// blocks of a source or apart from all other operands. Only a step of an exact sum may go from values to
/// [accumulators](Scratch::width) or back. It then has a local source, and no peer among its destinations.
///
/// A step *fires* once the steps it waits for are complete and the steps that feed its peer sources
/// have fired. It is *complete* once the steps that its peer destinations feed have fired too. The
/// engine may complete it sooner by buffering, but no plan may count on that. It may also write to
/// a destination before the step fires, once the steps it waits for are complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The operands, in the order in which they are combined.
    pub sources: Vec<Operand>,
    /// Where the result goes.
    pub destinations: Vec<Operand>,
    /// How many earlier steps of the phase must be complete first.
    pub waits_for: u32,
    /// The later steps of the phase that wait for this one, ascending.
    pub unblocks: Vec<u32>,
}

/// A source or destination of a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Blocks of this rank's buffers.
    Local(Spans),
    /// A step of another rank.
    Peer(Transfer),
}

/// One end of a transfer between two ranks.
///
/// In a phase that moves [all](Portion::All) blocks the first segment always travels, so an empty transfer is a
/// signal. Other segments travel only if they hold data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    /// The other rank. Never this one.
    pub peer: u32,
    /// Pairs the two ends: how many transfers in this direction between these ranks precede it.
    pub channel: u32,
}

/// Blocks in the order in which they travel.
pub type Spans = SmallVec<[Span; 1]>;

/// Consecutive blocks of one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The buffer they are in.
    pub buffer: Buffer,
    /// The first block.
    pub first: u32,
    /// How many blocks.
    pub count: u32,
}

/// A buffer that steps can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Buffer {
    /// The caller's input, which is never written.
    Input,
    /// The caller's output.
    Output,
    /// An entry of [`Plan::scratch`]. Its blocks are numbered from 0.
    Scratch(u32),
}

/// A temporary buffer that borrows its blocks' lengths from the input or output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scratch {
    /// Blocks of the input or output. Where that buffer has a single block, any number names it.
    pub like: Span,
    /// How many times the lengths of `like` repeat: there are `like.count * copies` blocks.
    pub copies: u32,
    /// How many times as long as its original each block is. Above 1, it holds an exact sum's accumulators.
    pub width: u32,
    /// The phase that it is for. Buffers of different phases may share their room.
    pub phase: u32,
}

impl Step {
    /// The sources, then the destinations.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.sources.iter().chain(&self.destinations)
    }

    /// How many sources and destinations there are.
    #[inline]
    pub fn operand_count(&self) -> usize {
        self.sources.len() + self.destinations.len()
    }

    /// The first local operand, whose length is that of every source and every transfer.
    #[inline]
    pub fn extent(&self) -> &[Span] {
        self.operands().find_map(Operand::local).unwrap_or_default()
    }

    /// The [widths](Scratch::width) of its sources and of its destinations.
    pub fn widths(&self, scratch: &[Scratch]) -> Widths {
        let of = |spans: &[Span]| spans.first().map_or(1, |span| span.width(scratch));
        let sources = of(self.extent());
        Widths {
            sources,
            destinations: self.destinations.iter().find_map(Operand::local).map_or(sources, of),
        }
    }
}

/// How many times as long as the caller's elements those of a step's operands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Widths {
    pub sources: usize,
    pub destinations: usize,
}

impl Widths {
    /// Those of a step that touches no accumulator.
    pub const PLAIN: Self = Self { sources: 1, destinations: 1 };

    /// The length of a destination, given that of a source.
    pub fn result_bytes(self, source_bytes: usize) -> usize {
        source_bytes / self.sources * self.destinations
    }
}

impl Span {
    fn width(self, scratch: &[Scratch]) -> usize {
        if let Buffer::Scratch(index) = self.buffer { scratch[index as usize].width as usize } else { 1 }
    }
}

impl Operand {
    /// The blocks, if they are this rank's.
    #[inline]
    pub fn local(&self) -> Option<&[Span]> {
        match self {
            Self::Local(spans) => Some(spans),
            Self::Peer(_) => None,
        }
    }

    /// The transfer, if the operand is another rank's.
    #[inline]
    pub fn transfer(&self) -> Option<Transfer> {
        match self {
            Self::Local(_) => None,
            Self::Peer(transfer) => Some(*transfer),
        }
    }
}
