//! A pipelined reduction up any of the public [`TreeShape`]s (Open MPI's tuned collectives). As many rounds
//! as the tree is deep, and `n` bytes for each child.
//!
//! A non-commutative operator needs a shape whose subtrees are runs of ranks. The tree then hangs from
//! rank 0, or the last rank, which passes the result to the root.

use crate::Problem;
use crate::catalogue::entry::{Precondition, commutative, partial_results};
use crate::cost::{Cost, Segment};
use crate::group::Group;
use crate::plan::Builder;
use crate::tree::{Flow, TreeShape};

crate::catalogue::tree_family::entry_for_each_shape!();

fn requires(problem: &Problem, shape: TreeShape) -> Precondition {
    match shape {
        TreeShape::Knomial(radix) if problem.ranks() <= radix => Ok(()),
        _ if shape.keeps_rank_order() => partial_results(problem, 0),
        _ => commutative(problem, 0),
    }
}

fn build(plan: &mut Builder, shape: TreeShape) {
    let (world, root) = (Group::world(plan), plan.problem.tree_root());
    super::to_root(plan, &world.tree(shape, root), shape.head(world.size, root), 0);
}

fn cost(segment: &Segment, shape: TreeShape) -> Cost {
    segment.world_tree(shape, segment.problem.tree_root(), Flow::Up)
}
