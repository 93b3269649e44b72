//! Each rank publishes its block to all others. One round, `n(p-1)/p` bytes, no scratch.

use std::iter::once;

use crate::catalogue::Entry;
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::plan::{Builder, End, Parts};

/// A shorter block is sent first, so that it travels while it is copied. In a longer one the segments overlap, and
/// reading it once counts for more.
const ONE_PASS_FROM: usize = 2 << 20;

pub const ENTRY: Entry = Entry::new("direct", build, cost);

fn build(plan: &mut Builder, _: usize) {
    let world = Group::world(plan);
    let (mine, output) = (plan.input(), plan.output().split(world.size));
    if plan.problem.largest_block < ONE_PASS_FROM {
        plan.publish(&mine, world.others_ahead());
        plan.copy(&mine, &output.part(world.me));
    } else {
        plan.step(
            [End::Local(mine)],
            once(End::Local(output.part(world.me))).chain(world.others_ahead().map(End::Peer)),
        );
    }
    receive_parts(plan, &world, &output);
}

/// Receives each other member's part from that member.
pub fn receive_parts(plan: &mut Builder, group: &Group, output: &Parts) {
    group.others_behind().for_each(|member| plan.receive(group.rank(member), &output.part(member)));
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.all_pairs();
    let peers = team.size - 1;
    let average = team.round(Round::exchange(peers, segment.average()).published());
    let longest = team.round(Round::new(peers, 0, segment.piece).published());
    average.max(longest) + team.copy(segment.piece)
}
