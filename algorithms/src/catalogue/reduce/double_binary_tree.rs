//! Each half of the vector is reduced up its own binary tree, and an inner rank of one is a leaf of the
//! other (Sanders, Speck and Träff, 2009). `log_2 p` rounds to fill the pipeline, `n` bytes. Commutative
//! operators.

use crate::catalogue::entry::{Entry, commutative};
use crate::group::Group;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    requires: commutative,
    blocks: |_, _| 2,
    ..Entry::new("double_binary_tree", build, |segment, _| {
        segment.world().double_tree(Flow::Up, segment.piece)
    })
};

fn build(plan: &mut Builder, _: usize) {
    let root = plan.problem.root;
    for (half, shape) in TreeShape::DOUBLE_BINARY.into_iter().enumerate() {
        super::to_root(plan, &Group::world(plan).tree(shape, root), root, half);
    }
}
