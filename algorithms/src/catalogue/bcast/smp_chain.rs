//! The vector is split among several leaders per node. Each share goes down a chain of its leaders, which
//! publish it to their nodes. `h-1` rounds to fill the pipeline, `n` bytes on each link.

use crate::catalogue::entry::{Entry, Kind, LEADERS};
use crate::cost::{Cost, Segment};
use crate::lane::lane_count;
use crate::tree::{Flow, TreeShape};

const SHAPE: TreeShape = TreeShape::Chain(1);

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::NodeAware,
    blocks: |problem, leaders| lane_count(problem.layout, leaders),
    ..Entry::new("smp_chain", |plan, leaders| super::through_leaders(plan, leaders, &[SHAPE]), cost)
};

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let lanes = lane_count(segment.problem.layout, leaders);
    segment
        .lane_trees(lanes, 1, Flow::Down, |leaders| leaders.in_line().tree(SHAPE, Flow::Down, segment.piece))
}
