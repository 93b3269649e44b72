//! What the catalogue records of an algorithm.

use crate::cost::{Cost, Segment};
use crate::plan::Builder;
use crate::{OperatorClass, Problem};

/// Whether an algorithm can solve a problem; if not, what it needs, worded to follow "needs".
pub(crate) type Precondition = Result<(), &'static str>;

/// One algorithm. Each function's last argument is the value of the parameter, or 0 if there is none.
pub(crate) struct Entry {
    pub name: &'static str,
    pub parameter: Option<Parameter>,
    pub kind: Kind,
    /// Looks at anything but the sizes.
    pub requires: fn(&Problem, usize) -> Precondition,
    /// The algorithm that runs instead when this one is forced and its precondition fails.
    pub fallback: Option<&'static str>,
    /// Whether blocks pass through other ranks, which have to [learn](crate::plan::Relay) private counts first.
    /// Its steps must then write no scratch block twice.
    pub relays: bool,
    /// Whether it also runs exact sums, by having each node's leaders keep accumulators.
    pub accumulates: bool,
    /// The segment size, if the algorithm's definition fixes it.
    pub segment: Option<fn(&Problem) -> usize>,
    /// How many blocks a vector is cut into. Not used where each rank has a block.
    pub blocks: fn(&Problem, usize) -> usize,
    pub build: fn(&mut Builder, usize),
    pub cost: fn(&Segment, usize) -> Cost,
}

impl Entry {
    /// An algorithm without a parameter, for any problem, on an uncut vector.
    pub const fn new(
        name: &'static str,
        build: fn(&mut Builder, usize),
        cost: fn(&Segment, usize) -> Cost,
    ) -> Self {
        Self {
            name,
            parameter: None,
            kind: Kind::Flat,
            requires: |_, _| Ok(()),
            fallback: None,
            relays: false,
            accumulates: false,
            segment: None,
            blocks: |_, _| 1,
            build,
            cost,
        }
    }
}

/// When selection considers an algorithm that was not forced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Always.
    Flat,
    /// Where there are more than two ranks.
    BeyondPairs,
    /// Where a node has several ranks, for one of them to lead.
    OneLeader,
    /// Where the layout has a hierarchy. Elsewhere it does what a flat algorithm does.
    NodeAware,
    /// Where there are several nodes, and one of them has several ranks.
    Cluster,
    /// Never: it is there to be compared with, and another entry does the same job at least as fast.
    Reference,
}

/// An algorithm's integer parameter.
#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub least: usize,
    /// The values that selection tries, ascending.
    pub tried: &'static [usize],
    /// From this value on, all give the same plan.
    pub saturates: fn(&Problem) -> usize,
}

pub(crate) const RADIX: Parameter =
    Parameter { name: "radix", least: 2, tried: &[2, 3, 4, 6, 8, 16], saturates: |problem| problem.ranks() };

pub(crate) const NODE_RADIX: Parameter = Parameter { saturates: |problem| problem.layout.nodes(), ..RADIX };

pub(crate) const FAN_OUT: Parameter = Parameter { name: "fan-out", least: 1, tried: &[1, 2, 3, 4], ..RADIX };

pub(crate) const LEADERS: Parameter = Parameter {
    name: "leaders",
    least: 1,
    tried: &[1, 2, 4, 8, 16, 32, 64, 128],
    saturates: |problem| problem.layout.by_node.largest,
};

pub(crate) fn require(condition: bool, need: &'static str) -> Precondition {
    if condition { Ok(()) } else { Err(need) }
}

/// For algorithms that pass on partial results, in rank order.
pub(crate) fn partial_results(problem: &Problem, _: usize) -> Precondition {
    require(
        !matches!(problem.operator, OperatorClass::Whole | OperatorClass::Accumulating),
        "an operator with partial results of its own type, unlike an exact or wide sum",
    )
}

/// For algorithms that pass on partial results, in another order.
pub(crate) fn commutative(problem: &Problem, _: usize) -> Precondition {
    partial_results(problem, 0).and(require(!problem.is_ordered(), "a commutative operator"))
}

/// For algorithms that pass on partial results in rank order within each NUMA domain, node and so on.
pub(crate) fn ordered_by_node(problem: &Problem, _: usize) -> Precondition {
    let in_order = !problem.is_ordered() || problem.layout.by_domain.consecutive;
    let need = "a commutative operator, or consecutive ranks on each node and NUMA domain";
    partial_results(problem, 0).and(require(in_order, need))
}

/// For algorithms that size scratch, or regroup blocks, by their own block's length.
pub(crate) fn equal_blocks(problem: &Problem, _: usize) -> Precondition {
    require(!problem.collective.has_private_counts(), "blocks of equal length")
}
