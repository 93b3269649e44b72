//! Each node's blocks are split among several leaders per node. A node reduces each share to its leader, the
//! leaders of a share run the circulant reduce-scatter, and each hands out its blocks. `ceil(log_2 h)` rounds
//! between nodes; a link carries each block from outside its node once. Commutative operators and exact sums.

use super::circulant;
use crate::catalogue::entry::{Entry, Kind, LEADERS, Parameter, commutative};
use crate::catalogue::reduce;
use crate::cost::{Cost, Round, Segment, Team};
use crate::lane::{Lane, lane_count};
use crate::plan::{Builder, Data, End, Parts};
use crate::tree::Flow;

pub const ENTRY: Entry = Entry {
    parameter: Some(Parameter {
        // On one node, several leaders would only repeat `ring`.
        saturates: |problem| if problem.layout.nodes() > 1 { problem.layout.by_node.largest } else { 1 },
        ..LEADERS
    }),
    kind: Kind::OneLeader,
    requires: commutative,
    accumulates: true,
    ..Entry::new("smp_circulant", build, cost)
};

fn build(plan: &mut Builder, leaders: usize) {
    let (layout, rank, input) = (plan.problem.layout, plan.rank, plan.input());
    let (lanes, node) = (Lane::all(plan, leaders), layout.node_of(rank));
    let share = |lane: Lane| -> Data {
        (0..layout.nodes()).map(|node| input.of_ranks(lane.ranks_on(node))).collect()
    };
    let partials: Vec<_> = lanes.clone().map(|lane| reduce::to_leader(plan, lane, &share(lane))).collect();
    lanes.clone().zip(partials).for_each(|(lane, partial)| lead(plan, lane, partial));
    for lane in lanes.filter(|lane| lane.ranks_on(node).contains(&(rank as u32)) && lane.leader(node) != rank)
    {
        plan.receive(lane.leader(node), &plan.output());
    }
}

/// A leader's part, once it has its node's `partial` results.
fn lead(plan: &mut Builder, lane: Lane, partial: Data) {
    let Some(leaders) = lane.leaders() else { return };
    let mut starts = vec![0];
    (0..leaders.size).for_each(|node| starts.push(starts[node] + lane.ranks_on(node).len() as u32));
    let (partial, owners) = (Parts::at(partial, &starts), lane.ranks_on(leaders.me));
    let (rank, output) = (plan.rank as u32, plan.output());
    let blocks = if owners == [rank] { output.clone() } else { plan.scratch(&plan.input().of_ranks(owners)) };
    circulant::run(plan, &leaders, &partial, &blocks);
    for (index, &owner) in owners.iter().enumerate().rev() {
        let place = if owner == rank { End::from(&output) } else { End::Peer(owner as usize) };
        plan.step([End::Local(blocks.block(index))], [place]);
    }
}

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let (node, lanes) = (segment.node(), lane_count(segment.problem.layout, leaders));
    let owners = node.size.div_ceil(lanes);
    let between = |leaders: &Team| circulant::cost(leaders, |nodes| segment.blocks(nodes * owners));
    let share = segment.blocks(segment.problem.layout.nodes() * owners);
    // A share's blocks lie apart.
    let packing = node.copy(share) * if lanes > 1 { lanes as f64 } else { 0.0 };
    (segment.inside_nodes(lanes, Flow::Up, share)
        + packing
        + segment.between_nodes(lanes, between)
        + node.one_way(Round::new(owners - 1, (owners - 1).min(1), segment.piece))
        + node.copy(segment.piece))
    .round_trip()
    .with_scratch(share + segment.blocks(owners))
}
