//! Reduce.

mod direct;
mod double_binary_tree;
mod gather;
mod smp_chain;
mod smp_double_binary_tree;
mod smp_knomial;
mod tree;

use std::iter::once;

use super::Entry;
use crate::OperatorClass;
use crate::group::Group;
use crate::lane::Lane;
use crate::plan::{Builder, Data, End};
use crate::tree::{Flow, Tree, TreeShape};

pub(super) const ENTRIES: &[Entry] = &[
    tree::KNOMIAL,
    tree::CHAIN,
    tree::KARY,
    tree::IN_ORDER_BINARY,
    tree::BINOMIAL,
    tree::IN_ORDER_BINOMIAL,
    double_binary_tree::ENTRY,
    direct::ENTRY,
    gather::ENTRY,
    smp_knomial::ENTRY,
    smp_chain::ENTRY,
    smp_double_binary_tree::ENTRY,
];

/// Combines every rank's `input` up `tree`, in one step a rank. The head delivers to `result`.
pub(super) fn up(plan: &mut Builder, tree: &Tree, input: &Data, result: End) {
    let rank = plan.rank;
    let mut ranks: Vec<_> = once(rank).chain(tree.children.iter().copied()).collect();
    if plan.problem.is_ordered() || plan.problem.operator == OperatorClass::Whole {
        // Each child stands for a run of ranks that includes it.
        ranks.sort_unstable();
    }
    let sources = ranks.into_iter().map(|other| if other == rank { input.into() } else { End::Peer(other) });
    plan.step(sources, [tree.parent.map_or(result, End::Peer)]);
}

/// Combines a node's `input` at the lane's leader, and returns where the leader has the result.
pub(super) fn to_leader(plan: &mut Builder, lane: Lane, input: &Data) -> Data {
    if plan.problem.accumulates() {
        return accumulate_at_leader(plan, lane, input);
    }
    let tree = lane.node_tree(Flow::Up);
    let combines = tree.parent.is_none() && !tree.children.is_empty();
    let partial = if combines { plan.scratch(input) } else { input.clone() };
    up(plan, &tree, input, End::from(&partial));
    partial
}

/// The leader reads every rank's raw values, since accumulators are too long to pass around the node.
fn accumulate_at_leader(plan: &mut Builder, lane: Lane, input: &Data) -> Data {
    let leader = lane.leader(plan.problem.layout.node_of(plan.rank));
    if plan.rank != leader {
        plan.send(input, leader);
        return Data::default();
    }
    let accumulators = plan.scratch_for_partials(input);
    plan.step(Group::node(plan).operands(input), [End::from(&accumulators)]);
    accumulators
}

/// Takes one block of an exact sum to its lane's leaders, up their tree, and once it is rounded to the root.
fn accumulate_to_root(plan: &mut Builder, lane: Lane, shape: TreeShape, block: usize) {
    let (root, input, output) = (plan.problem.root, plan.input().block(block), plan.output().block(block));
    let accumulators = accumulate_at_leader(plan, lane, &input);
    let (rank, head) = (plan.rank, lane.head());
    let forwards = rank == head && head != root;
    let result = if forwards { plan.scratch(&input) } else { output };
    if let Some(tree) = lane.tree_of_leaders(shape) {
        up(plan, &tree, &accumulators, End::from(&result));
    }
    if forwards {
        plan.send(&result, root);
    } else if rank == root && head != root {
        plan.receive(head, &result);
    }
}

/// Combines one block of the vector up a tree whose `head` may not be the root, and so to the root.
fn to_root(plan: &mut Builder, tree: &Tree, head: usize, block: usize) {
    let (root, output) = (plan.problem.root, plan.output().block(block));
    let result = if head == root { End::from(&output) } else { End::Peer(root) };
    up(plan, tree, &plan.input().block(block), result);
    if plan.rank == root && head != root {
        plan.receive(head, &output);
    }
}

/// Gives each lane a block for each of `shapes`, which goes up the nodes and then that tree of leaders.
///
/// With several lanes the root has to read every result, so it adds its own value then, and not in the trees,
/// unless the results are rounded exact sums.
fn through_leaders(plan: &mut Builder, leaders: usize, shapes: &[TreeShape]) {
    let root = plan.problem.root;
    let trees = Lane::all(plan, leaders).flat_map(|lane| shapes.iter().map(move |&shape| (lane, shape)));
    for (block, (lane, shape)) in trees.enumerate() {
        if plan.problem.accumulates() {
            accumulate_to_root(plan, lane, shape, block);
            continue;
        }
        let (tree, input) = (lane.tree(shape, Flow::Up), plan.input().block(block));
        if lane.is_alone() || lane.head() == root {
            to_root(plan, &tree, lane.head(), block);
        } else if plan.rank == root {
            plan.step([End::Peer(lane.head()), End::Local(input)], [End::Local(plan.output().block(block))]);
        } else {
            up(plan, &tree.without(root, &lane.of(root).node_tree(Flow::Up)), &input, End::Peer(root));
        }
    }
}
