//! Broadcast.
//!
//! Träff's round-optimal broadcast (arXiv 2407.18004) is left out. It saves rounds only where a rank sends one
//! message a round. Here messages overlap, and the simulator finds `double_binary_tree` a little faster.

mod direct;
mod double_binary_tree;
mod flat_tree;
mod smp_chain;
mod smp_double_binary_tree;
mod smp_knomial;
mod tree;

use super::Entry;
use crate::lane::Lane;
use crate::plan::{Builder, Data};
use crate::tree::{Flow, Tree, TreeShape};

pub(super) const ENTRIES: &[Entry] = &[
    direct::ENTRY,
    tree::KNOMIAL,
    tree::CHAIN,
    tree::KARY,
    tree::IN_ORDER_BINARY,
    tree::BINOMIAL,
    tree::IN_ORDER_BINOMIAL,
    double_binary_tree::ENTRY,
    smp_knomial::ENTRY,
    smp_chain::ENTRY,
    smp_double_binary_tree::ENTRY,
    flat_tree::PLAIN,
    flat_tree::PIPELINED,
];

/// Passes `data` from the head of `tree` to all its ranks.
pub(super) fn down(plan: &mut Builder, tree: &Tree, data: &Data) {
    if let Some(parent) = tree.parent {
        plan.receive(parent, data);
    }
    plan.publish(data, tree.children.iter().copied());
}

/// Passes `data` from the root to all ranks of a tree that may have another `head`.
fn from_root(plan: &mut Builder, mut tree: Tree, head: usize, data: &Data) {
    let root = plan.problem.root;
    if head != root {
        tree.children.retain(|&child| child != root);
        if plan.rank == root {
            tree.parent = None;
            tree.children.insert(0, head);
        } else if plan.rank == head {
            tree.parent = Some(root);
        }
    }
    down(plan, &tree, data);
}

/// Gives each lane a block for each of `shapes`, which goes down that tree of leaders and to their nodes.
fn through_leaders(plan: &mut Builder, leaders: usize, shapes: &[TreeShape]) {
    for lane in Lane::all(plan, leaders) {
        let share = lane.share(&plan.output());
        for (block, &shape) in shapes.iter().enumerate() {
            from_root(plan, lane.tree(shape, Flow::Down), lane.head(), &share.block(block));
        }
    }
}
