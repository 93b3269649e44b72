//! Blocks travel down a k-nomial tree, each rank receiving its whole subtree's in one message.
//! `ceil(log_k p)` rounds, `n(p-1)/p` bytes at the root, up to `n/2` of scratch.

use crate::catalogue::entry::{Entry, RADIX};
use crate::catalogue::gather::knomial::{Subtree, cost};
use crate::cost::Round;
use crate::plan::Builder;

pub const ENTRY: Entry = Entry {
    parameter: Some(RADIX),
    relays: true,
    ..Entry::new("knomial", build, |segment, radix| {
        cost(segment, radix, |peers, bytes| Round::new(peers, 1, bytes))
    })
};

fn build(plan: &mut Builder, radix: usize) {
    let (input, mine) = (plan.input(), plan.output());
    Subtree::of_blocks(plan, radix, &input, &mine).scatter(plan, &input, &mine);
}
