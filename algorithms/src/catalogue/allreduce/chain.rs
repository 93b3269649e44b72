//! A pipelined reduction along the ranks to rank 0, and a broadcast back. `2(p-1)` rounds to fill the
//! pipeline, `2n` bytes. Keeps rank order.

use crate::catalogue::entry::{Entry, partial_results};
use crate::cost::{Cost, Segment};
use crate::group::Group;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

const SHAPE: TreeShape = TreeShape::Chain(1);

pub const ENTRY: Entry = Entry { requires: partial_results, ..Entry::new("chain", build, cost) };

fn build(plan: &mut Builder, _: usize) {
    super::up_and_down(plan, &Group::world(plan).tree(SHAPE, 0), &plan.input(), &plan.output());
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let team = segment.ring();
    (team.tree(SHAPE, Flow::Up, segment.total) + team.tree(SHAPE, Flow::Down, segment.total)).round_trip()
}
