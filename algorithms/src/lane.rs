//! Leaders: who speaks for a node, and how the node's other ranks hang from it.
//!
//! Inside a node, a lane's whole share of a segment moves in one step, while the leaders cut it further among the
//! nodes. Selection chooses the number of lanes together with the segment size, which keeps messages long.

use crate::Layout;
use crate::group::Group;
use crate::plan::{Builder, Data};
use crate::tree::{Flow, Rows, Tree, TreeShape};

/// A choice of one leader on every node.
///
/// A large vector is split among several lanes, whose leaders are spread evenly over each node's ranks.
/// The root leads the first lane on its node.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    layout: &'a Layout,
    rank: usize,
    root: usize,
    index: usize,
    count: usize,
}

/// How many lanes there are when up to `leaders` ranks of a node may lead.
pub(crate) fn lane_count(layout: &Layout, leaders: usize) -> usize {
    leaders.min(layout.by_node.largest)
}

impl<'a> Lane<'a> {
    pub fn all(plan: &Builder<'a>, leaders: usize) -> impl Iterator<Item = Self> + Clone + use<'a> {
        let (only, count) = (Self::only(plan), lane_count(plan.problem.layout, leaders));
        (0..count).map(move |index| Self { index, count, ..only })
    }

    pub fn only(plan: &Builder<'a>) -> Self {
        let root = plan.problem.tree_root();
        Self { layout: plan.problem.layout, rank: plan.rank, root, index: 0, count: 1 }
    }

    /// This lane's share of a vector.
    pub fn share(self, vector: &Data) -> Data {
        vector.split(self.count).part(self.index)
    }

    /// The ranks of `node` whose blocks this lane carries, where each rank has one. There may be none.
    pub fn ranks_on(self, node: usize) -> &'a [u32] {
        let ranks = self.layout.ranks_on(node);
        &ranks[self.index * ranks.len() / self.count..(self.index + 1) * ranks.len() / self.count]
    }

    /// The rank of `node` whose `turn` it is to carry this lane's blocks: one of its own, if it has any there.
    pub fn carrier(self, node: usize, turn: usize) -> usize {
        let ranks = self.layout.ranks_on(node);
        ranks[self.index * ranks.len() / self.count + turn % self.ranks_on(node).len().max(1)] as usize
    }

    pub fn leader(self, node: usize) -> usize {
        let first = if node == self.root_node() { self.layout.by_node.index_of(self.root) } else { 0 };
        self.pick(self.layout.ranks_on(node), first)
    }

    /// The leader on the root's node.
    pub fn head(self) -> usize {
        self.leader(self.root_node())
    }

    /// The lane's leaders in node order, if this rank is one.
    pub fn leaders(self) -> Option<Group<'a>> {
        let node = self.layout.node_of(self.rank);
        (self.leader(node) == self.rank)
            .then(|| Group::new(self.layout.nodes(), node, move |node| self.leader(node)))
    }

    /// The lane as another rank sees it.
    pub fn of(self, rank: usize) -> Self {
        Self { rank, ..self }
    }

    pub fn is_alone(self) -> bool {
        self.count == 1
    }

    /// A tree over this rank's node, headed by the leader, in which one edge leaves each NUMA domain.
    pub fn node_tree(self, flow: Flow) -> Tree {
        let (node, level) = (self.layout.node_of(self.rank), &self.layout.by_domain);
        let (leader, domain) = (self.leader(node), level.unit_of(self.rank));
        let deputy = move |domain| match domain == level.unit_of(leader) {
            true => leader,
            false => self.pick(level.members(domain), 0),
        };
        let (members, shape) = (level.members(domain), flow.inside_nodes());
        let (head, me) = (level.index_of(deputy(domain)), level.index_of(self.rank));
        let tree = match flow {
            Flow::Up if !self.is_alone() => Rows::new(members.len(), self.count).neighbours(head, me),
            _ => shape.neighbours(members.len(), head, me),
        };
        let tree = tree.map(|index| members[index] as usize);
        if tree.parent.is_some() {
            return tree;
        }
        let domains = self.layout.domains_on(node);
        let deputies =
            Group::new(domains.len(), domain - domains.start, |index| deputy(domains.start + index));
        tree.under(deputies.tree(shape, level.unit_of(leader) - domains.start))
    }

    /// A tree over all ranks, headed by [`head`](Self::head), in which one edge leaves each node.
    pub fn tree(self, between_nodes: TreeShape, flow: Flow) -> Tree {
        let tree = self.node_tree(flow);
        match self.tree_of_leaders(between_nodes) {
            Some(leaders) => tree.under(leaders),
            None => tree,
        }
    }

    /// The part of that tree that lies between nodes, if this rank is a leader.
    pub fn tree_of_leaders(self, shape: TreeShape) -> Option<Tree> {
        self.leaders().map(|leaders| leaders.tree(shape, self.root_node()))
    }

    fn root_node(self) -> usize {
        self.layout.node_of(self.root)
    }

    fn pick(self, ranks: &[u32], first: usize) -> usize {
        ranks[(first + Rows::new(ranks.len(), self.count).head_of(self.index)) % ranks.len()] as usize
    }
}

/// The rank of `node` that passes on the block of rank `owner`: on the owner's node, the owner.
pub(crate) fn carrier(layout: &Layout, owner: usize, node: usize) -> usize {
    let ranks = layout.ranks_on(node);
    ranks[layout.by_node.index_of(owner) % ranks.len()] as usize
}
