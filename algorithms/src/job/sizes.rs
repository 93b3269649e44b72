//! From the lengths that a call names to each rank's geometry.

use super::{Blocks, Part, PlannedJob, Role};
use crate::plan::{Geometry, Plan, Shape, Stage};
use crate::{Algorithm, Collective, Neighbors, OperatorClass, Problem};

/// The lengths in one call, in bytes.
#[derive(Clone, Debug)]
pub enum Sizes {
    /// Of the vector, or of every block.
    Uniform(usize),
    /// Of each rank's block.
    PerRank(Vec<usize>),
    /// Of the block that one rank sends another, indexed by source and then destination.
    PerPair(Vec<Vec<usize>>),
}

impl Sizes {
    fn geometry(
        &self,
        (input, output): (Blocks, Blocks),
        rank: usize,
        neighbors: &Neighbors,
        plan: &Plan,
        (element, segment): (usize, usize),
    ) -> Geometry {
        Geometry {
            input: self.shape(input, rank, neighbors, true),
            output: self.shape(output, rank, neighbors, false),
            blocks: plan.blocks,
            element,
            piece: Geometry::piece_for(segment, element),
            stage: Stage::default(),
        }
    }

    /// The shape of `blocks` at `rank`, packed back to back.
    fn shape(&self, blocks: Blocks, rank: usize, neighbors: &Neighbors, is_input: bool) -> Shape {
        let of_edges = |ranks: &[Option<usize>], length: &dyn Fn(usize) -> usize| {
            packed(ranks.iter().map(|peer| peer.map_or(0, length)))
        };
        match (self, blocks) {
            (_, Blocks::None) => Shape::Single(0),
            (Self::Uniform(bytes), Blocks::Vector) => Shape::Vector(*bytes),
            (Self::Uniform(bytes), Blocks::Own) => Shape::Single(*bytes),
            (Self::Uniform(bytes), _) => Shape::Equal(*bytes),
            (Self::PerRank(all), Blocks::Own) => Shape::Single(all[rank]),
            (Self::PerRank(all), Blocks::PerSource) => of_edges(neighbors.sources(), &|from| all[from]),
            (Self::PerRank(all), Blocks::PerDestination) => {
                of_edges(neighbors.destinations(), &|_| all[rank])
            }
            (Self::PerPair(all), Blocks::PerSource) => of_edges(neighbors.sources(), &|from| all[from][rank]),
            (Self::PerPair(all), Blocks::PerDestination) => {
                of_edges(neighbors.destinations(), &|to| all[rank][to])
            }
            (Self::PerRank(all), _) => packed(all.iter().copied()),
            (Self::PerPair(all), _) if is_input => packed(all[rank].iter().copied()),
            (Self::PerPair(all), _) => packed(all.iter().map(|from| from[rank])),
        }
    }
}

fn packed(lengths: impl Iterator<Item = usize>) -> Shape {
    let blocks = lengths.scan(0, |end, length| {
        *end += length;
        Some(*end - length..*end)
    });
    Shape::Ragged(blocks.collect())
}

impl PlannedJob {
    /// The plans of `algorithm`, in place on the ranks for which `in_place` says so.
    pub fn new(
        problem: &Problem,
        algorithm: Algorithm,
        sizes: &Sizes,
        segment: usize,
        in_place: impl Fn(usize) -> bool,
    ) -> PlannedJob {
        if problem.collective.follows_graph() {
            let graph = (0..problem.ranks()).map(|rank| problem.default_neighbors(rank));
            return PlannedJob::on_graph(problem, algorithm, graph, sizes, segment);
        }
        let plan = |rank| (algorithm.plan(problem, rank, in_place(rank)), in_place(rank));
        let call = (problem.collective, problem.root, problem.operator);
        PlannedJob::bind(call, (0..problem.ranks()).map(plan), sizes, problem.element, segment)
    }

    /// The plans of `algorithm` for a collective that follows `graph`, which has each rank's edges.
    pub fn on_graph(
        problem: &Problem,
        algorithm: Algorithm,
        graph: impl IntoIterator<Item = Neighbors>,
        sizes: &Sizes,
        segment: usize,
    ) -> PlannedJob {
        let Problem { collective, root, operator, element, .. } = *problem;
        let part = |(rank, neighbors): (usize, Neighbors)| {
            let plan = algorithm.plan_on_graph(problem, rank, false, &neighbors);
            let buffers = Role::new(collective, false).buffers(false);
            let geometry = sizes.geometry(buffers, rank, &neighbors, &plan, (element, segment));
            Part { geometry, plan, in_place: false, neighbors }
        };
        PlannedJob { collective, root, operator, parts: graph.into_iter().enumerate().map(part).collect() }
    }

    /// About how many spans and transfers all ranks' plans hold, judged from a few of them.
    ///
    /// A job's memory is proportional to this, and so is the time to verify or simulate a segment.
    pub fn weight(problem: &Problem, algorithm: Algorithm) -> usize {
        let ranks = problem.ranks();
        let of_rank = |offset: usize| -> usize {
            let plan = algorithm.plan(problem, (problem.root + offset) % ranks, false);
            let steps = plan.phases.iter().flat_map(|phase| &phase.steps);
            let operands = steps.flat_map(|step| step.sources.iter().chain(&step.destinations));
            operands.map(|operand| operand.local().map_or(1, <[_]>::len)).sum()
        };
        // An odd stride, since ranks at round distances from the root tend to be leaders.
        let others = (1..ranks).step_by(ranks / 8 * 2 + 1);
        of_rank(0) + (ranks - 1) * others.clone().map(of_rank).sum::<usize>() / others.count().max(1)
    }

    /// Binds each rank's plan, which comes with whether it is in place, to `sizes`.
    ///
    /// `segment` is the most bytes of one block in one segment.
    pub fn bind(
        (collective, root, operator): (Collective, usize, OperatorClass),
        plans: impl IntoIterator<Item = (Plan, bool)>,
        sizes: &Sizes,
        element: usize,
        segment: usize,
    ) -> PlannedJob {
        let part = |(rank, (plan, in_place)): (usize, (Plan, bool))| {
            let single_buffer = in_place || collective == Collective::Bcast;
            let (buffers, neighbors) =
                (Role::new(collective, rank == root).buffers(single_buffer), Neighbors::default());
            let geometry = sizes.geometry(buffers, rank, &neighbors, &plan, (element, segment));
            Part { geometry, plan, in_place, neighbors }
        };
        PlannedJob { collective, root, operator, parts: plans.into_iter().enumerate().map(part).collect() }
    }
}
