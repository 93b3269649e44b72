//! A k-nomial tree of one leader per node, each of which publishes to its node. `ceil(log_k h)` rounds
//! between nodes, and `n` bytes for each child.

use crate::catalogue::entry::{Entry, Kind, NODE_RADIX};
use crate::cost::{Cost, Segment};
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry =
    Entry { parameter: Some(NODE_RADIX), kind: Kind::NodeAware, ..Entry::new("smp_knomial", build, cost) };

fn build(plan: &mut Builder, radix: usize) {
    super::through_leaders(plan, 1, &[TreeShape::Knomial(radix)]);
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    segment.lane_trees(1, 1, Flow::Down, |leaders| {
        leaders.tree(TreeShape::Knomial(radix), Flow::Down, segment.piece)
    })
}
