//! One call, from its settings to a record of each rank's transfers.

use std::ops::Range;

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::plan::{Operand, Plan};
use fabcoll_algorithms::simulate::simulate;
use fabcoll_algorithms::verify::verify;
use fabcoll_algorithms::{Choice, Layout, OperatorClass, Problem, Selector};

#[derive(Clone)]
pub struct Call {
    pub collective: Collective,
    pub layout: Layout,
    pub root: usize,
    pub operator: OperatorClass,
    pub element: usize,
    /// Of the vector, or of one block.
    pub bytes: usize,
    pub selector: Selector,
}

/// A transfer in one segment, as one of its ends sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub phase: usize,
    pub way: Way,
    pub bytes: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    To(usize),
    From(usize),
}

impl Call {
    /// On `f32`, with default settings.
    pub fn new(collective: Collective, layout: &str, bytes: usize) -> Self {
        let operator = if collective.reduces() { OperatorClass::Rounding } else { OperatorClass::Exact };
        let (layout, selector) = (layout.parse().unwrap(), Selector::default());
        Self { collective, layout, root: 0, operator, element: 4, bytes, selector }
    }

    pub fn forcing(mut self, algorithm: &str) -> Self {
        self.selector.forced.set(self.collective, algorithm).unwrap();
        self
    }

    pub fn problem(&self) -> Problem<'_> {
        let Self { collective, ref layout, root, operator, element, .. } = *self;
        let largest_block =
            if collective.has_private_counts() || collective == Barrier { 0 } else { self.bytes };
        let bytes = if collective.has_vector() { largest_block } else { largest_block * layout.ranks() };
        Problem { collective, layout, root, operator, element, bytes, largest_block }
    }

    pub fn choice(&self) -> Choice {
        self.selector.select(&self.problem()).unwrap()
    }

    pub fn plan(&self, rank: usize) -> Plan {
        self.choice().algorithm.plan(&self.problem(), rank, false)
    }

    pub fn job(&self, choice: Choice) -> PlannedJob {
        let sizes = Sizes::Uniform(if self.collective == Barrier { 0 } else { self.bytes });
        PlannedJob::new(&self.problem(), choice.algorithm, &sizes, choice.segment, |_| false)
    }

    /// The selected algorithm's job, which is proved to give every rank the right result.
    pub fn verified(&self) -> PlannedJob {
        let job = self.job(self.choice());
        verify(&job).unwrap();
        job
    }

    pub fn simulated_seconds(&self, choice: Choice) -> f64 {
        simulate(&self.job(choice), &self.layout, &self.selector.model, choice.window).unwrap().seconds
    }
}

/// The transfers of `rank`, in the order in which they start when one segment runs at a time.
pub fn moves(job: &PlannedJob, rank: usize) -> Vec<Move> {
    let (part, mut moves) = (&job.parts[rank], Vec::new());
    for (phase, body) in part.plan.phases.iter().enumerate() {
        for segment in 0..part.geometry.segments() {
            for step in &body.steps {
                let ways = peers(&step.sources).map(Way::From).chain(peers(&step.destinations).map(Way::To));
                for way in ways {
                    for &span in step.extent() {
                        let record = |bytes| moves.push(Move { phase, way, bytes });
                        part.geometry.for_each_range(&part.plan.scratch, span, segment, record);
                    }
                }
            }
        }
    }
    moves
}

pub fn ways(job: &PlannedJob, rank: usize) -> Vec<Way> {
    moves(job, rank).into_iter().map(|transfer| transfer.way).collect()
}

/// The byte ranges that `rank` moves one way.
pub fn ranges(job: &PlannedJob, rank: usize, way: Way) -> Vec<Range<usize>> {
    moves(job, rank)
        .into_iter()
        .filter(|transfer| transfer.way == way)
        .map(|transfer| transfer.bytes)
        .collect()
}

pub fn peers(operands: &[Operand]) -> impl Iterator<Item = usize> {
    operands.iter().filter_map(Operand::transfer).map(|transfer| transfer.peer as usize)
}
