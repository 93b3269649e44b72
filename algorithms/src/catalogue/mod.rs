//! Every algorithm: a folder for each collective, a file for each algorithm.
//!
//! A file defines an [`Entry`], and the folder's `ENTRIES` lists it. Selection, the tests, the benchmark
//! and the manual's table all read those lists.
//!
//! Costs in the files' opening comments count `p` ranks on `h` nodes, `n` bytes in the larger buffer and
//! radix `k`. "Bytes" are those that the busiest rank or link moves in one direction. An exact sum's partial results are
//! [longer](OperatorClass::partial_width).
//!
//! A plan that names every rank takes time in proportion to `p` to build: longest for `alltoall=bruck`,
//! `reduce=gather` and `allreduce=allgather`. Rings, `direct`, `smp_direct`, `pairwise`, alltoallv and the roots of
//! gatherv and scatterv have such plans. So do `allgather=smp_bruck` and `reduce_scatter=smp_circulant` if a node's
//! ranks are not consecutive.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod entry;
mod gather;
mod neighbor;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod tree_family;

use std::fmt;

pub(crate) use entry::{Entry, Kind};

use crate::plan::{Builder, Plan};
use crate::{Collective, Neighbors, OperatorClass, Problem};

/// With more, the pieces of all blocks fit a window only if they are short.
const MOST_PEERS_AT_ONCE: usize = 128;

fn entries(collective: Collective) -> &'static [Entry] {
    use Collective::*;
    match collective {
        Barrier => barrier::ENTRIES,
        Bcast => bcast::ENTRIES,
        Reduce => reduce::ENTRIES,
        Allreduce => allreduce::ENTRIES,
        Allgather | Allgatherv => allgather::ENTRIES,
        Gather | Gatherv => gather::ENTRIES,
        Scatter | Scatterv => scatter::ENTRIES,
        Alltoall | Alltoallv => alltoall::ENTRIES,
        ReduceScatter | ReduceScatterv => reduce_scatter::ENTRIES,
        Scan | Exscan => scan::ENTRIES,
        NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv | Sendrecv => {
            neighbor::ENTRIES
        }
    }
}

/// An algorithm for one collective, with the value of its parameter. Displays as `ring` or `knomial(4)`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Algorithm {
    collective: Collective,
    index: u8,
    /// 0 if there is none, or if it is still to be chosen.
    parameter: u32,
}

impl Algorithm {
    /// Every algorithm for `collective`, with each value of its parameter that selection tries.
    pub fn all(collective: Collective) -> impl Iterator<Item = Self> {
        Self::families(collective).flat_map(|family| family.variants(usize::MAX))
    }

    /// Those of [`all`](Self::all) that can solve `problem`, without values of a parameter that repeat
    /// the plan of a smaller one.
    pub fn applicable(problem: &Problem) -> impl Iterator<Item = Self> {
        Self::families(problem.collective).flat_map(|family| family.variants_for(problem))
    }

    /// The collective that it runs.
    pub fn collective(self) -> Collective {
        self.collective
    }

    /// The name, without the parameter.
    pub fn name(self) -> &'static str {
        self.entry().name
    }

    /// The parameter's name and value, if there is one.
    pub fn parameter(self) -> Option<(&'static str, usize)> {
        self.entry().parameter.map(|parameter| (parameter.name, self.value()))
    }

    /// Whether it can solve `problem`; if not, what it needs.
    pub fn supports(self, problem: &Problem) -> Result<(), &'static str> {
        entry::require(problem.collective == self.collective, "a call of its own collective")?;
        match self.entry() {
            entry if entry.accumulates && problem.operator == OperatorClass::Accumulating => Ok(()),
            entry => (entry.requires)(problem, self.value()),
        }
    }

    /// The [`Plan::blocks`] of its plans for `problem`.
    pub fn blocks(self, problem: &Problem) -> usize {
        match problem.collective.has_vector() || problem.collective.follows_graph() {
            true => (self.entry().blocks)(problem, self.value()),
            false => problem.ranks(),
        }
    }

    /// The part of `rank` in a problem that the algorithm [supports](Self::supports).
    ///
    /// The plan does not depend on the problem's sizes, and ranks may differ in `in_place`. A neighbour collective
    /// is planned for a periodic chain of the ranks, and a message from the first rank to the last.
    pub fn plan(self, problem: &Problem, rank: usize, in_place: bool) -> Plan {
        self.plan_on_graph(problem, rank, in_place, &problem.default_neighbors(rank))
    }

    /// The same for a rank with these `neighbors`.
    pub fn plan_on_graph(
        self,
        problem: &Problem,
        rank: usize,
        in_place: bool,
        neighbors: &Neighbors,
    ) -> Plan {
        let in_place = in_place && !problem.collective.follows_graph();
        let mut builder = Builder::new(*problem, rank, neighbors, in_place, self.blocks(problem));
        let steps =
            |algorithm: Self| move |plan: &mut Builder| (algorithm.entry().build)(plan, algorithm.value());
        match self.for_long_blocks(problem) {
            Some(long) => builder.relay(steps(self), steps(long)),
            None => steps(self)(&mut builder),
        }
        builder.finish()
    }

    /// The algorithm that moves the long blocks, if this one learns the lengths and relays only the short ones.
    pub(crate) fn for_long_blocks(self, problem: &Problem) -> Option<Self> {
        let learns = self.entry().relays && self.collective.has_private_counts() && problem.ranks() > 1;
        let is_crowded = self.collective == Collective::Alltoallv && problem.ranks() > MOST_PEERS_AT_ONCE;
        learns.then(|| Self::named(self.collective, if is_crowded { "pairwise" } else { "direct" }))?
    }

    /// One for each entry, with the parameter still to be chosen.
    pub(crate) fn families(collective: Collective) -> impl Iterator<Item = Self> {
        (0..entries(collective).len() as u8).map(move |index| Self { collective, index, parameter: 0 })
    }

    pub(crate) fn named(collective: Collective, name: &str) -> Option<Self> {
        Self::families(collective).find(|family| family.name() == name)
    }

    pub(crate) fn with_value(self, value: usize) -> Self {
        Self { parameter: value as u32, ..self }
    }

    pub(crate) fn value(self) -> usize {
        self.parameter as usize
    }

    pub(crate) fn entry(self) -> &'static Entry {
        &entries(self.collective)[usize::from(self.index)]
    }

    /// The ways to choose an open parameter that can solve `problem`.
    pub(crate) fn variants_for(self, problem: &Problem) -> impl Iterator<Item = Self> {
        let saturated = self.entry().parameter.map_or(0, |parameter| (parameter.saturates)(problem));
        self.variants(saturated).filter(|variant| variant.supports(problem).is_ok())
    }

    /// The ways to choose an open parameter, up to the first that reaches `saturated`.
    pub(crate) fn variants(self, saturated: usize) -> impl Iterator<Item = Self> {
        let open = self.entry().parameter.filter(|_| self.parameter == 0);
        let tried = open.map_or(&[][..], |parameter| parameter.tried);
        let distinct = tried.iter().take(tried.partition_point(|&value| value < saturated) + 1);
        distinct.map(move |&value| self.with_value(value)).chain(open.is_none().then_some(self))
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parameter {
            0 => f.pad(self.name()),
            value => f.pad(&format!("{}({value})", self.name())),
        }
    }
}

impl fmt::Debug for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={self}", self.collective)
    }
}
