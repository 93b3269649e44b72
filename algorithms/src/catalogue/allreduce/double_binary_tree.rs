//! Each half of the vector is reduced up its own binary tree and broadcast down it, and an inner rank of one
//! is a leaf of the other (Sanders, Speck and Träff, 2009). `2 log_2 p` rounds to fill the pipeline, `2n`
//! bytes. Commutative operators.

use crate::catalogue::entry::{Entry, commutative};
use crate::cost::{Cost, Team};
use crate::group::Group;
use crate::plan::{Builder, Data};
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    requires: commutative,
    blocks: |_, _| 2,
    ..Entry::new(
        "double_binary_tree",
        |plan, _| run(plan, &Group::world(plan), &plan.input(), &plan.output()),
        |segment, _| cost(&segment.world(), segment.piece),
    )
};

pub fn run(plan: &mut Builder, group: &Group, input: &Data, output: &Data) {
    for (half, shape) in TreeShape::DOUBLE_BINARY.into_iter().enumerate() {
        super::up_and_down(plan, &group.tree(shape, 0), &input.block(half), &output.block(half));
    }
}

pub fn cost(team: &Team, piece: f64) -> Cost {
    (team.double_tree(Flow::Up, piece) + team.double_tree(Flow::Down, piece)).round_trip()
}
