//! Two binary trees carry half the vector each, and an inner rank of one is a leaf of the other (Sanders,
//! Speck and Träff, 2009). `log_2 p` rounds to fill the pipeline, `n` bytes.

use crate::catalogue::entry::{Entry, Kind};
use crate::group::Group;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    kind: Kind::BeyondPairs,
    blocks: |_, _| 2,
    ..Entry::new("double_binary_tree", build, |segment, _| {
        segment.world().double_tree(Flow::Down, segment.piece)
    })
};

fn build(plan: &mut Builder, _: usize) {
    for (half, shape) in TreeShape::DOUBLE_BINARY.into_iter().enumerate() {
        super::down(plan, &Group::world(plan).tree(shape, plan.problem.root), &plan.output().block(half));
    }
}
