//! Each rank owns a block of the vector, gets all ranks' values of it and combines them in one step. The results
//! then go around the ring of nodes, so that each enters a node once. `h` rounds between nodes, and `(r+1)n(h-1)/h`
//! bytes on the link of a node of `r` ranks. No scratch. Any operator.

use crate::catalogue::entry::{Entry, Kind};
use crate::catalogue::{allgather, reduce_scatter};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::plan::{Builder, End};

pub const ENTRY: Entry = Entry {
    kind: Kind::Cluster,
    blocks: |problem, _| problem.ranks(),
    ..Entry::new("smp_direct", build, cost)
};

fn build(plan: &mut Builder, _: usize) {
    let (world, output) = (Group::world(plan), plan.output());
    let mine = output.block(world.me);
    reduce_scatter::direct::run(plan, &world, &plan.input().split(world.size), [End::from(&mine)]);
    allgather::smp_ring::run(plan, &mine, &output);
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.all_pairs();
    team.round(Round::exchange(team.size - 1, segment.piece).reducing()) + segment.node_ring(Round::published)
}
