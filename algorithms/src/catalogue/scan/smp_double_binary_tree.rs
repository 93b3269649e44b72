//! The vector is split among several leaders per node. Each share is scanned on a double binary tree of its
//! leaders, from each of which hang the ranks before and after it on its node. `2 log_2 h` rounds between nodes,
//! `2n` bytes on each link. Keeps rank order. Nodes must be runs of ranks.

use super::double_binary_tree;
use super::in_order::InOrder;
use crate::catalogue::entry::{Entry, Kind, LEADERS, partial_results, require};
use crate::cost::{Cost, Segment};
use crate::lane::{Lane, lane_count};
use crate::plan::Builder;

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::Cluster,
    requires: |problem, _| {
        let in_runs = require(problem.layout.by_node.consecutive, "consecutive ranks on each node");
        partial_results(problem, 0).and(in_runs)
    },
    blocks: |problem, leaders| 2 * lane_count(problem.layout, leaders),
    ..Entry::new("smp_double_binary_tree", build, cost)
};

fn build(plan: &mut Builder, leaders: usize) {
    let (layout, rank) = (plan.problem.layout, plan.rank);
    let (nodes, node) = (layout.nodes(), layout.node_of(rank));
    let first = layout.ranks_on(node)[0] as usize;
    let end = first + layout.ranks_on(node).len();
    let trees = Lane::all(plan, leaders).flat_map(|lane| [(lane, 0), (lane, 1)]);
    for (block, (lane, shift)) in trees.enumerate() {
        let leader = lane.leader(node);
        let (before, after) = (first..leader, leader + 1..end);
        let tree = if rank == leader {
            let upper = InOrder::new(0..nodes, nodes, shift, node).map(|node| lane.leader(node));
            upper.enclosing(before, after, shift)
        } else {
            let side = if rank < leader { before } else { after };
            InOrder::new(side, layout.ranks(), shift, rank).under(leader)
        };
        tree.scan(plan, block);
    }
}

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let lanes = lane_count(segment.problem.layout, leaders);
    let inside = double_binary_tree::cost(&segment.node(), segment.piece);
    let between = segment.between_nodes(lanes, |team| double_binary_tree::cost(team, segment.piece));
    // A leader has children on its node in both of its trees.
    (inside.side_by_side(lanes as f64 + 0.5) + between).round_trip()
}
