//! Bruck's alltoall (Bruck, Ho, Kipnis, Upfal and Weathersby, 1997), in any radix: a block that has to go `d`
//! ranks ahead makes one hop for each non-zero digit of `d`. `ceil(log_k p)` rounds of `n(k-1)/k` bytes, and
//! as much scratch. Equal blocks only.
//!
//! For 64 B on 8 nodes of 16 ranks, `ci/checks/growth` counts 504 messages, or 1,856 as planned for a
//! core to each rank.

use crate::catalogue::entry::{Entry, RADIX, equal_blocks};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::plan::{Builder, Data};
use crate::tree::{multiples, powers};

pub const ENTRY: Entry =
    Entry { parameter: Some(RADIX), requires: equal_blocks, ..Entry::new("bruck", build, cost) };

fn build(plan: &mut Builder, radix: usize) {
    let (world, output) = (Group::world(plan), plan.output());
    // In place, blocks would arrive where others still wait for their first hop.
    let input = if plan.is_in_place() { plan.scratch(&output) } else { plan.input() };
    plan.copy(&plan.input(), &input);
    // Indexed by the whole distance that a block travels.
    let mut held: Vec<Data> = (0..world.size).map(|distance| input.block(world.ahead(distance))).collect();
    for stride in powers(radix, world.size) {
        let hopping = |hop: usize| {
            let starts = (hop..world.size).step_by(stride * radix);
            starts.flat_map(|start| start..(start + stride).min(world.size))
        };
        for hop in multiples(stride, radix, world.size) {
            plan.send(&hopping(hop).map(|distance| held[distance].clone()).collect(), world.ahead(hop));
        }
        for hop in multiples(stride, radix, world.size) {
            let (arrived, passing): (Vec<_>, Vec<_>) =
                hopping(hop).partition(|&distance| distance < stride * radix);
            let room = plan.scratch_copies(&output.block(0), passing.len());
            let places: Data = arrived.iter().map(|&distance| output.block(world.behind(distance))).collect();
            plan.receive(world.behind(hop), &places.then(&room));
            passing.iter().enumerate().for_each(|(index, &distance)| held[distance] = room.block(index));
        }
    }
    plan.copy(&plan.input().block(world.me), &output.block(world.me));
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    let team = segment.world();
    let rounds = powers(radix, team.size).map(|stride| {
        let (peers, period) = (multiples(stride, radix, team.size).count(), stride * radix);
        let staying = team.size / period * stride + (team.size % period).min(stride);
        let bytes = segment.blocks(team.size - staying);
        let round = Round::exchange(peers, bytes / peers as f64).packed();
        segment.shifted((stride * (peers + 1)) as f64 / 2.0).round(round).with_scratch(bytes)
    });
    (rounds.sum::<Cost>() + team.copy(segment.piece)).with_scratch(segment.total)
}
