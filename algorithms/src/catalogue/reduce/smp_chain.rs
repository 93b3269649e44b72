//! The vector is split among several leaders per node. Each combines its share of its node with what comes
//! up a chain of leaders. `h-1` rounds to fill the pipeline, `n` bytes on each link. Commutative operators and exact sums.

use crate::catalogue::entry::{Entry, Kind, LEADERS, commutative};
use crate::cost::{Cost, Segment};
use crate::lane::lane_count;
use crate::tree::{Flow, TreeShape};

const SHAPE: TreeShape = TreeShape::Chain(1);

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::NodeAware,
    requires: commutative,
    accumulates: true,
    blocks: |problem, leaders| lane_count(problem.layout, leaders),
    ..Entry::new("smp_chain", |plan, leaders| super::through_leaders(plan, leaders, &[SHAPE]), cost)
};

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let lanes = lane_count(segment.problem.layout, leaders);
    segment.lane_trees(lanes, 1, Flow::Up, |leaders| leaders.in_line().tree(SHAPE, Flow::Up, segment.piece))
}
