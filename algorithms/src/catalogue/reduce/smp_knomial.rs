//! Each node reduces to one leader, and the leaders up a k-nomial tree. `ceil(log_k h)` rounds between
//! nodes, and `n` bytes for each child. Keeps rank order if nodes and NUMA domains are runs of ranks.
//! Also runs exact sums.

use crate::catalogue::entry::{Entry, Kind, NODE_RADIX, ordered_by_node};
use crate::cost::{Cost, Segment};
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    parameter: Some(NODE_RADIX),
    kind: Kind::NodeAware,
    requires: ordered_by_node,
    accumulates: true,
    ..Entry::new("smp_knomial", build, cost)
};

fn build(plan: &mut Builder, radix: usize) {
    super::through_leaders(plan, 1, &[TreeShape::Knomial(radix)]);
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    segment.lane_trees(1, 1, Flow::Up, |leaders| {
        leaders.tree(TreeShape::Knomial(radix), Flow::Up, segment.piece)
    })
}
