//! Allreduce.

mod allgather;
mod chain;
mod circulant;
mod direct;
mod double_binary_tree;
pub(super) mod exchange;
mod ring;
mod smp_binomial;
mod smp_circulant;
mod smp_direct;
mod smp_double_binary_tree;
mod smp_exchange;
mod smp_ring;

use super::{Entry, bcast, reduce};
use crate::cost::{Cost, Segment, Team};
use crate::group::Group;
use crate::lane::{Lane, lane_count};
use crate::plan::{Builder, Data, End};
use crate::tree::{Flow, Tree};

pub(super) const ENTRIES: &[Entry] = &[
    exchange::ENTRY,
    exchange::RECURSIVE_DOUBLING,
    direct::ENTRY,
    ring::ENTRY,
    circulant::ENTRY,
    chain::ENTRY,
    double_binary_tree::ENTRY,
    allgather::ENTRY,
    smp_exchange::ENTRY,
    smp_ring::ENTRY,
    smp_circulant::ENTRY,
    smp_double_binary_tree::ENTRY,
    smp_direct::ENTRY,
    smp_binomial::PLAIN,
    smp_binomial::PIPELINED,
];

/// Reduces `input` up `tree` and broadcasts it down again.
fn up_and_down(plan: &mut Builder, tree: &Tree, input: &Data, output: &Data) {
    reduce::up(plan, tree, input, End::from(output));
    bcast::down(plan, tree, output);
}

/// Makes a flat allreduce node-aware. Each lane's share is reduced to its leaders, they run `flat` from
/// that into the output, and each publishes the result to its node.
fn through_leaders(plan: &mut Builder, leaders: usize, flat: impl Fn(&mut Builder, &Group, &Data, &Data)) {
    let (lanes, input, output) = (Lane::all(plan, leaders), plan.input(), plan.output());
    let partials: Vec<_> =
        lanes.clone().map(|lane| reduce::to_leader(plan, lane, &lane.share(&input))).collect();
    for (lane, partial) in lanes.clone().zip(partials) {
        if let Some(leaders) = lane.leaders() {
            flat(plan, &leaders, &partial, &lane.share(&output));
        }
    }
    lanes.for_each(|lane| bcast::down(plan, &lane.node_tree(Flow::Down), &lane.share(&output)));
}

fn cost_through_leaders(segment: &Segment, leaders: usize, flat: impl Fn(&Team) -> Cost) -> Cost {
    let lanes = lane_count(segment.problem.layout, leaders);
    let share = segment.total / lanes as f64;
    let between = match segment.problem.layout.nodes() {
        1 => segment.node().copy(share),
        _ => segment.between_nodes(lanes, flat),
    };
    let inside =
        segment.inside_nodes(lanes, Flow::Up, share) + segment.inside_nodes(lanes, Flow::Down, share);
    (inside + between)
        .round_trip()
        .with_scratch(share * lanes.div_ceil(segment.problem.layout.by_node.smallest) as f64)
}
