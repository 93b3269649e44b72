//! Each node reduces to one leader, the leaders run the radix-k exchange, and each publishes the result.
//! `ceil(log_k h)` rounds of `(k-1)n` bytes between nodes. Keeps rank order if nodes and NUMA domains are
//! runs of ranks. Also runs exact sums.

use super::exchange;
use crate::catalogue::entry::{Entry, Kind, NODE_RADIX, ordered_by_node};
use crate::cost::{Cost, Segment};
use crate::plan::Builder;

pub const ENTRY: Entry = Entry {
    parameter: Some(NODE_RADIX),
    kind: Kind::OneLeader,
    requires: ordered_by_node,
    accumulates: true,
    ..Entry::new("smp_exchange", build, cost)
};

fn build(plan: &mut Builder, radix: usize) {
    super::through_leaders(plan, 1, |plan, leaders, input, output| {
        exchange::run(plan, leaders, radix, input, output)
    });
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    super::cost_through_leaders(segment, 1, |leaders| exchange::cost(leaders, radix, segment.total))
}
