//! Blocks travel down a k-nomial tree of leaders, and then down one inside each node, so a node's blocks enter it
//! in one message wherever its ranks lie. `ceil(log_k h)` rounds between nodes, each outside block once on the
//! root's link, up to `n/2` of scratch.

use crate::catalogue::entry::{Entry, Kind, NODE_RADIX};
use crate::catalogue::gather::smp_knomial::{cost, subtree};
use crate::cost::Round;
use crate::plan::Builder;

pub const ENTRY: Entry = Entry {
    parameter: Some(NODE_RADIX),
    kind: Kind::Cluster,
    relays: true,
    ..Entry::new("smp_knomial", build, |segment, radix| {
        cost(segment, radix, |peers, bytes| Round::new(peers, 1, bytes))
    })
};

fn build(plan: &mut Builder, radix: usize) {
    let (input, mine) = (plan.input(), plan.output());
    subtree(plan, radix, &input, &mine).scatter(plan, &input, &mine);
}
