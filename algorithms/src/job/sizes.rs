//! From the lengths that a call names to each rank's geometry.

use super::{Blocks, Job, Part, Role};
use crate::plan::{Geometry, Plan, Shape, Stage};
use crate::{Algorithm, Collective, OperatorClass, Problem};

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
    /// The shape of `blocks` at `rank`, packed back to back.
    fn shape(&self, blocks: Blocks, rank: usize, is_input: bool) -> Shape {
        match (self, blocks) {
            (_, Blocks::None) => Shape::Single(0),
            (Self::Uniform(bytes), Blocks::Vector) => Shape::Vector(*bytes),
            (Self::Uniform(bytes), Blocks::Own) => Shape::Single(*bytes),
            (Self::Uniform(bytes), Blocks::PerRank) => Shape::Equal(*bytes),
            (Self::PerRank(all), Blocks::Own) => Shape::Single(all[rank]),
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

impl Job {
    /// The plans of `algorithm`, in place on the ranks for which `in_place` says so.
    pub fn new(
        problem: &Problem,
        algorithm: Algorithm,
        sizes: &Sizes,
        segment: usize,
        in_place: impl Fn(usize) -> bool,
    ) -> Job {
        let plan = |rank| (algorithm.plan(problem, rank, in_place(rank)), in_place(rank));
        let call = (problem.collective, problem.root, problem.operator);
        Job::bind(call, (0..problem.ranks()).map(plan), sizes, problem.element, segment)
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
    ) -> Job {
        let piece = Geometry::piece_for(segment, element);
        let part = |(rank, (plan, in_place)): (usize, (Plan, bool))| {
            let single_buffer = in_place || collective == Collective::Bcast;
            let (input, output) = Role::new(collective, rank == root).buffers(single_buffer);
            let (input, output) = (sizes.shape(input, rank, true), sizes.shape(output, rank, false));
            let geometry =
                Geometry { input, output, blocks: plan.blocks, element, piece, stage: Stage::default() };
            Part { geometry, plan, in_place }
        };
        Job { collective, root, operator, parts: plans.into_iter().enumerate().map(part).collect() }
    }
}
