//! All ranks' parts in one call, which is what the verifier and the simulator work on.

mod flaw;
mod sizes;
mod stages;
mod wiring;

use std::ops::Range;

pub use flaw::{Flaw, FlawKind};
pub use sizes::Sizes;
pub(crate) use wiring::{Node, Wiring};

use crate::plan::{Geometry, Plan};
use crate::{Collective, Neighbors, OperatorClass};

/// One call of a collective, on every rank.
#[derive(Clone, Debug)]
pub struct PlannedJob {
    /// What the plans claim to do.
    pub collective: Collective,
    /// Ignored unless the collective has one.
    pub root: usize,
    /// What the operator allows.
    pub operator: OperatorClass,
    /// One per rank.
    pub parts: Vec<Part>,
}

/// One rank's share of a [`PlannedJob`].
#[derive(Clone, Debug)]
pub struct Part {
    /// The rank's steps.
    pub plan: Plan,
    /// The bytes behind their blocks.
    pub geometry: Geometry,
    /// Whether the rank has a single buffer.
    pub in_place: bool,
    /// Its edges, if the collective follows a graph.
    pub neighbors: Neighbors,
}

/// Which blocks one of a rank's buffers has, from fewest to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blocks {
    None,
    /// The block with the rank's own number.
    Own,
    PerRank,
    PerSource,
    PerDestination,
    Vector,
}

/// What a rank gives to a collective and what it gets: the table in [`crate::plan`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Role {
    pub gives: Blocks,
    pub gets: Blocks,
}

impl Role {
    pub fn new(collective: Collective, is_root: bool) -> Role {
        use Collective::*;
        let at_root = |blocks| if is_root { blocks } else { Blocks::None };
        let (gives, gets) = match collective {
            Barrier => (Blocks::None, Blocks::Vector),
            Bcast => (at_root(Blocks::Vector), Blocks::Vector),
            Reduce => (Blocks::Vector, at_root(Blocks::Vector)),
            Allreduce | Scan | Exscan => (Blocks::Vector, Blocks::Vector),
            Allgather | Allgatherv => (Blocks::Own, Blocks::PerRank),
            Gather | Gatherv => (Blocks::Own, at_root(Blocks::PerRank)),
            Scatter | Scatterv => (at_root(Blocks::PerRank), Blocks::Own),
            ReduceScatter | ReduceScatterv => (Blocks::PerRank, Blocks::Own),
            Alltoall | Alltoallv => (Blocks::PerRank, Blocks::PerRank),
            NeighborAllgather | NeighborAllgatherv => (Blocks::Own, Blocks::PerSource),
            NeighborAlltoall | NeighborAlltoallv | Sendrecv => (Blocks::PerDestination, Blocks::PerSource),
        };
        Role { gives, gets }
    }

    /// The blocks of the input and of the output.
    pub fn buffers(self, single_buffer: bool) -> (Blocks, Blocks) {
        if single_buffer { (Blocks::None, self.gives.max(self.gets)) } else { (self.gives, self.gets) }
    }
}

impl PlannedJob {
    pub(crate) fn role(&self, rank: usize) -> Role {
        Role::new(self.collective, rank == self.root)
    }

    /// The numbers of `blocks` at `rank`, where a vector has so many.
    pub(crate) fn block_numbers(&self, rank: usize, blocks: Blocks, in_vector: usize) -> Range<usize> {
        match blocks {
            Blocks::None => 0..0,
            Blocks::Own => rank..rank + 1,
            Blocks::PerRank => 0..self.parts.len(),
            Blocks::PerSource => 0..self.parts[rank].neighbors.sources().len(),
            Blocks::PerDestination => 0..self.parts[rank].neighbors.destinations().len(),
            Blocks::Vector => 0..in_vector,
        }
    }

    /// Whether what `rank` gives lies in its output.
    pub(crate) fn has_single_buffer(&self, rank: usize) -> bool {
        self.parts[rank].in_place || self.collective == Collective::Bcast
    }
}
