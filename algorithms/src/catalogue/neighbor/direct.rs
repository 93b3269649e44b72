//! Each block goes straight along its edge, all at once. One round, and a message for each edge.
//! A rank waits for no other than its neighbours. The two ends of every edge must list it.

use crate::Collective;
use crate::catalogue::Entry;
use crate::cost::{Cost, Round, Segment};
use crate::plan::Builder;

pub const ENTRY: Entry = Entry::new("direct", build, cost);

fn build(plan: &mut Builder, _: usize) {
    let (neighbors, rank, input, output) = (plan.neighbors, plan.rank, plan.input(), plan.output());
    let is_other = |(_, peer): &(usize, usize)| *peer != rank;
    let sends_one_block = plan.problem.collective.gathers_from_neighbors();
    if sends_one_block {
        plan.publish(&input, neighbors.outgoing().filter(is_other).map(|(_, peer)| peer));
    } else {
        neighbors.outgoing().filter(is_other).for_each(|(block, peer)| plan.send(&input.block(block), peer));
    }
    for (from, to) in neighbors.loops(rank) {
        plan.copy(&input.block(if sends_one_block { 0 } else { from }), &output.block(to));
    }
    neighbors.incoming().filter(is_other).for_each(|(block, peer)| plan.receive(peer, &output.block(block)));
}

/// Both ends of an edge must cut its block alike, and neither knows the other's edges. So every graph is priced
/// as a chain.
fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.world().sharing_links(1.0);
    match segment.problem.collective {
        Collective::Sendrecv => team.one_way(Round::exchange(1, segment.piece)),
        _ => team.round(Round::exchange(2, segment.piece)),
    }
}
