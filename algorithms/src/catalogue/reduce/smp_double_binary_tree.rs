//! The vector is split among several leaders per node. Each combines its share of its node with what comes
//! up a double binary tree of leaders. `log_2 h` rounds to fill the pipeline, `n` bytes on each link.
//! Commutative operators and exact sums.

use crate::catalogue::entry::{Entry, Kind, LEADERS, commutative};
use crate::cost::{Cost, Segment};
use crate::lane::lane_count;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::NodeAware,
    requires: commutative,
    accumulates: true,
    blocks: |problem, leaders| 2 * lane_count(problem.layout, leaders),
    ..Entry::new("smp_double_binary_tree", build, cost)
};

fn build(plan: &mut Builder, leaders: usize) {
    super::through_leaders(plan, leaders, &TreeShape::DOUBLE_BINARY);
}

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let lanes = lane_count(segment.problem.layout, leaders);
    segment.lane_trees(lanes, 2, Flow::Up, |leaders| leaders.double_tree(Flow::Up, segment.piece))
}
