//! A pipelined broadcast down any of the public [`TreeShape`]s (Open MPI's tuned collectives). As many
//! rounds as the tree is deep, and `n` bytes for each child.

use crate::Problem;
use crate::catalogue::entry::Precondition;
use crate::cost::{Cost, Segment};
use crate::group::Group;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

crate::catalogue::tree_family::entry_for_each_shape!();

fn requires(_: &Problem, _: TreeShape) -> Precondition {
    Ok(())
}

fn build(plan: &mut Builder, shape: TreeShape) {
    let (world, root) = (Group::world(plan), plan.problem.root);
    let mut tree = world.tree(shape, root);
    if shape == TreeShape::InOrderBinomial {
        // The farthest child has the largest subtree.
        tree.children.reverse();
    }
    super::from_root(plan, tree, shape.head(world.size, root), &plan.output());
}

fn cost(segment: &Segment, shape: TreeShape) -> Cost {
    segment.world_tree(shape, segment.problem.root, Flow::Down)
}
