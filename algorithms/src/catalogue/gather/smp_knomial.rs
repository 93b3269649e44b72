//! Blocks travel up a k-nomial tree inside each node, and then up one of leaders, so a node's blocks leave it in
//! one message wherever its ranks lie. `ceil(log_k h)` rounds between nodes, each outside block once on the
//! root's link, up to `n/2` of scratch.

use super::knomial::{Subtree, levels};
use crate::catalogue::entry::{Entry, Kind, NODE_RADIX};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::lane::Lane;
use crate::plan::{Builder, Data};
use crate::tree::{FAN_IN, TreeShape, knomial_subtree};

pub const ENTRY: Entry = Entry {
    parameter: Some(NODE_RADIX),
    kind: Kind::Cluster,
    relays: true,
    ..Entry::new("smp_knomial", build, |segment, radix| {
        cost(segment, radix, |peers, bytes| Round::new(1, peers, bytes))
    })
};

fn build(plan: &mut Builder, radix: usize) {
    let (mine, output) = (plan.input(), plan.output());
    if plan.rank == plan.problem.root {
        plan.copy(&mine, &output.block(plan.rank));
    }
    subtree(plan, radix, &output, &mine).gather(plan, &mine);
}

/// The root keeps the others' blocks in `all`. They follow node after node, each from its leader on.
pub fn subtree(plan: &mut Builder, radix: usize, all: &Data, mine: &Data) -> Subtree {
    let (layout, root) = (plan.problem.layout, plan.problem.root);
    let (lane, node, home) = (Lane::only(plan), Group::node(plan), layout.node_of(plan.rank));
    let head = layout.by_node.index_of(lane.leader(home));
    let (mut parent, mut runs) = branches(&node, head, FAN_IN, |_| 1);
    if let Some(leaders) = lane.leaders() {
        let (above, nodes) =
            branches(&leaders, layout.node_of(root), radix, |node| layout.ranks_on(node).len());
        parent = above;
        runs.extend(nodes);
    }
    let below = if plan.rank == root {
        let near: Data = node.others_ahead().map(|member| all.block(node.rank(member))).collect();
        near.then(&all.grouped_by(&layout.by_node).run(home + 1, layout.nodes() - 1))
    } else {
        plan.scratch_copies(mine, runs.iter().map(|(_, ranks)| ranks).sum())
    };
    let mut end = below.blocks();
    let widest_first = runs.into_iter().rev().map(|(child, ranks)| {
        end -= ranks;
        (child, below.slice(end..end + ranks))
    });
    Subtree { parent, children: widest_first.collect(), below }
}

/// This rank's parent in a tree over `group`, and its children in order, each with the ranks that its subtree's
/// members stand for.
fn branches(
    group: &Group,
    head: usize,
    radix: usize,
    ranks_of: impl Fn(usize) -> usize,
) -> (Option<usize>, Vec<(usize, usize)>) {
    let mut tree = TreeShape::Knomial(radix).neighbours(group.size, head, group.me);
    let after_head = |member: usize| (member + group.size - head) % group.size;
    tree.children.sort_unstable_by_key(|&child| after_head(child));
    let run = |child: usize| {
        let members = child..child + knomial_subtree(group.size, after_head(child), radix);
        (group.rank(child), members.map(|member| ranks_of(member % group.size)).sum())
    };
    (tree.parent.map(|parent| group.rank(parent)), tree.children.into_iter().map(run).collect())
}

/// `level` gives the round in which a rank meets so many children, each with so many bytes.
pub fn cost(segment: &Segment, radix: usize, level: fn(usize, f64) -> Round) -> Cost {
    let (node, nodes) = (segment.node(), segment.problem.layout.nodes());
    let blocks = segment.problem.ranks() as f64 / nodes as f64;
    let between = segment.between_nodes(1, |leaders| levels(leaders, radix, blocks, segment.piece, level));
    (levels(&node, FAN_IN, 1.0, segment.piece, level) + between + node.copy(segment.piece))
        .with_scratch(segment.blocks(node.size * nodes.div_ceil(radix)))
}
