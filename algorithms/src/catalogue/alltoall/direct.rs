//! Each rank sends every block straight to its destination, all at once. One round, `n(p-1)/p` bytes.
//! In place, each block has scratch to wait in until the one that it replaces has left.

use crate::catalogue::Entry;
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::plan::{Builder, End};

pub const ENTRY: Entry = Entry::new("direct", build, cost);

fn build(plan: &mut Builder, _: usize) {
    let (world, input, output) = (Group::world(plan), plan.input(), plan.output());
    world.others_ahead().for_each(|peer| plan.send(&input.block(peer), peer));
    plan.copy(&input.block(world.me), &output.block(world.me));
    for peer in world.others_behind() {
        plan.step_beside(&input.block(peer), [End::Peer(peer)], &output.block(peer));
    }
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.all_pairs();
    (team.round(Round::exchange(team.size - 1, segment.piece)) + team.copy(segment.piece))
        .with_scratch(segment.total)
}
