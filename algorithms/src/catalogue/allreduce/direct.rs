//! Each rank owns a block of the vector. It gets all ranks' values of that block, and in one step combines
//! them into its output and publishes the result. Two rounds, `2n(p-1)/p` bytes, no scratch. Any operator.

use std::iter::once;

use crate::catalogue::{Entry, allgather, reduce_scatter};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::plan::{Builder, End};

pub const ENTRY: Entry = Entry { blocks: |problem, _| problem.ranks(), ..Entry::new("direct", build, cost) };

fn build(plan: &mut Builder, _: usize) {
    let world = Group::world(plan);
    let (input, output) = (plan.input().split(world.size), plan.output().split(world.size));
    let everywhere = once(End::Local(output.part(world.me))).chain(world.others_ahead().map(End::Peer));
    reduce_scatter::direct::run(plan, &world, &input, everywhere);
    allgather::direct::receive_parts(plan, &world, &output);
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.all_pairs();
    let round = Round::exchange(team.size - 1, segment.piece);
    let result = if team.size == 2 { round.overwriting() } else { round.published() };
    team.round(round.reducing()) + team.round(result)
}
