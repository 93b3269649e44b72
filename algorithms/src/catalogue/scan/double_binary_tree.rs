//! Each half of the vector is scanned on its own in-order binary tree, and an inner rank of one is a leaf of
//! the other (Sanders and Träff, 2006). Subtrees' totals go up, and what precedes each subtree comes down.
//! `2 log_2 p` rounds to fill the pipeline, `2n` bytes. Keeps rank order.

use super::in_order::InOrder;
use crate::catalogue::entry::{Entry, Kind, partial_results};
use crate::cost::{Cost, Round, Team};
use crate::plan::Builder;

pub const ENTRY: Entry = Entry {
    kind: Kind::BeyondPairs,
    requires: partial_results,
    blocks: |_, _| 2,
    ..Entry::new("double_binary_tree", build, |segment, _| cost(&segment.world(), segment.piece))
};

fn build(plan: &mut Builder, _: usize) {
    let ranks = plan.problem.ranks();
    for half in 0..2 {
        InOrder::new(0..ranks, ranks, half, plan.rank).scan(plan, half);
    }
}

/// With `bytes` in each tree.
pub fn cost(team: &Team, bytes: f64) -> Cost {
    if team.size == 1 {
        return Cost::default();
    }
    let (one, add) = (Round::exchange(1, bytes), team.reduce(2, bytes));
    let leaf = team.round(one.reducing());
    let inner = team.round(Round::exchange(2, bytes)) + team.round(one.relayed()) + add * 2.0;
    let load = (leaf + inner).with_scratch(3.0 * bytes);
    let hops = (2 * team.size.ilog2() - 1) as f64;
    Cost { path: leaf.path * hops + load.processor.max(load.link) / 2.0, ..load }.round_trip()
}
