//! One segment of a call, and the teams that can work on it.

use super::team::Medium;
use super::trees::Outline;
use super::{Cost, Model, Round, Team};
use crate::Problem;
use crate::tree::{Flow, Rows, TreeShape};

/// What an algorithm's cost function is asked to price.
#[derive(Clone, Copy)]
pub(crate) struct Segment<'a> {
    pub problem: &'a Problem<'a>,
    pub model: &'a Model,
    /// The bytes of the longest block.
    pub piece: f64,
    /// The bytes of all blocks together.
    pub total: f64,
}

impl<'a> Segment<'a> {
    /// The bytes of the average block, where each rank has one.
    pub fn average(&self) -> f64 {
        self.total / self.problem.ranks() as f64
    }

    /// The most bytes in `count` blocks.
    pub fn blocks(&self, count: usize) -> f64 {
        (count as f64 * self.piece).min(self.total)
    }

    /// All ranks, for a pattern that ignores nodes, so that all ranks of a node may use its link at once.
    pub fn world(&self) -> Team<'a> {
        let layout = self.problem.layout;
        let medium = match layout.nodes() {
            1 => self.across_node(),
            _ => self.network(layout.by_node.largest as f64),
        };
        self.team(layout.ranks(), medium)
    }

    /// All ranks, where each talks to all others.
    pub fn all_pairs(&self) -> Team<'a> {
        let (ranks, node) = (self.problem.ranks(), self.problem.layout.by_node.largest);
        self.world().sharing_links((node * (ranks - node)) as f64 / (ranks.max(2) - 1) as f64)
    }

    /// All ranks, where each talks to those about `distance` ahead, who may be on its own node.
    pub fn shifted(&self, distance: f64) -> Team<'a> {
        let nodes = &self.problem.layout.by_node;
        let leaving = if nodes.consecutive { distance } else { f64::MAX };
        self.world().sharing_links(leaving.min(nodes.largest as f64))
    }

    /// All ranks, where the root talks to all others.
    pub fn star(&self) -> Team<'a> {
        let (ranks, layout) = (self.problem.ranks(), self.problem.layout);
        let remote = ranks - layout.ranks_on(layout.node_of(self.problem.root)).len();
        self.world().sharing_links(remote as f64 / (ranks.max(2) - 1) as f64)
    }

    /// All ranks, where each talks to the next.
    pub fn ring(&self) -> Team<'a> {
        let layout = self.problem.layout;
        if layout.nodes() == 1 || layout.by_node.largest == 1 || !layout.by_node.consecutive {
            return self.world().in_line();
        }
        let crossing = layout.nodes() as f64 / layout.ranks() as f64;
        Team { medium: Medium::Ring { crossing }, ..self.world() }
    }

    /// One tree over all ranks that hangs from `top`, and the transfer between its head and the call's root.
    pub fn world_tree(&self, shape: TreeShape, top: usize, flow: Flow) -> Cost {
        let is_line = matches!(shape, TreeShape::Chain(1) | TreeShape::Kary(1));
        let (team, root) = (if is_line { self.ring() } else { self.world() }, self.problem.root);
        let tree = team.tree(shape, flow, self.total);
        if shape.head(team.size, top) == root {
            return tree;
        }
        // The root has its place in the tree too, where the head counts as one more child.
        let children = shape.neighbours(team.size, top, root).children.len();
        let at_root = team.round(flow.round(1, children + 1, self.total));
        (tree + team.round(Round::exchange(1, self.total))).with_load(tree.max(at_root))
    }

    /// The ranks of the largest node.
    pub fn node(&self) -> Team<'a> {
        self.team(self.problem.layout.by_node.largest, self.across_node())
    }

    /// What `lanes` groups of leaders take, given what one takes.
    pub fn between_nodes(&self, lanes: usize, one_lane: impl Fn(&Team) -> Cost) -> Cost {
        let layout = self.problem.layout;
        let lanes_per_rank = lanes.div_ceil(layout.by_node.smallest) as f64;
        let partial_width = self.problem.partial_width() as f64;
        let leaders = |sharing| Team { partial_width, ..self.team(layout.nodes(), self.network(sharing)) };
        let sharing_links = |sharing| one_lane(&leaders(sharing));
        let all = sharing_links(lanes as f64 / lanes_per_rank).side_by_side(lanes_per_rank);
        if lanes_per_rank == 1.0 {
            return all;
        }
        // On a larger node they have leaders of their own, which take turns on the link in every round.
        Cost { path: all.path.max(sharing_links(lanes as f64).path), ..all }
    }

    /// The trees inside a node of `lanes` lanes, with `bytes` in each.
    pub fn inside_nodes(&self, lanes: usize, flow: Flow, bytes: f64) -> Cost {
        self.inside_nodes_in_blocks(lanes, 1, flow, bytes)
    }

    /// The same where a lane's bytes travel as so many `blocks`.
    fn inside_nodes_in_blocks(&self, lanes: usize, blocks: usize, flow: Flow, bytes: f64) -> Cost {
        if flow == Flow::Up && self.problem.accumulates() {
            return self.accumulating_at_leaders(lanes, blocks, bytes);
        }
        let (layout, shape) = (self.problem.layout, flow.inside_nodes());
        let level = |size: usize, distance: f64, lanes: usize| {
            let team = self.team(size, Medium::Memory { distance });
            let one = team.tree(shape, flow, bytes);
            if lanes == 1 || size == 1 {
                return one;
            }
            // The trees are rotations of each other, so the ranks that head some are inner ranks of others.
            let headed = lanes.div_ceil(size);
            let children = (headed * (size - 1)).min(lanes * Outline::of(shape, size).root);
            let load = team.round(flow.round(lanes - headed, children, bytes));
            let path = one.path + load.processor - one.processor.min(load.processor);
            if flow == Flow::Up {
                return Cost { path, ..load };
            }
            // A rank keeps only the slots that it publishes, and reads the others one at a time.
            let Cost { slots, memory, .. } = team.round(flow.round(1, 1, bytes)) * headed as f64;
            Cost { path, slots, memory, ..load }
        };
        let domain = layout.by_domain.largest;
        let inside_domains = match flow {
            Flow::Up if lanes > 1 && domain > 1 => {
                self.team(domain, Medium::Memory { distance: 1.0 }).rows(lanes, blocks, bytes / blocks as f64)
            }
            _ => level(domain, 1.0, lanes),
        };
        inside_domains + level(layout.most_domains, self.model.numa_factor, lanes.div_ceil(domain))
    }

    /// Each of `lanes` leaders adds all its node's values of `bytes`, in so many `blocks`, into accumulators.
    fn accumulating_at_leaders(&self, lanes: usize, blocks: usize, bytes: f64) -> Cost {
        let (node, accumulators) = (self.node(), bytes * self.problem.partial_width() as f64);
        let led = lanes.div_ceil(self.problem.layout.by_node.smallest);
        let round = Round::new((lanes - 1) * blocks, led * (node.size - 1) * blocks, bytes / blocks as f64);
        let terms = node.size as f64 * bytes / self.problem.element as f64;
        let adding = node.work(self.model.accumulating(terms, accumulators));
        node.round(round) + adding.with_scratch(1.5 * accumulators) * led as f64
    }

    /// Trees over all ranks, `trees` in each of `lanes` lanes, given what one lane takes between nodes.
    pub fn lane_trees(&self, lanes: usize, trees: usize, flow: Flow, upper: impl Fn(&Team) -> Cost) -> Cost {
        let for_own_node = self.node().late_operand(self.piece) * self.leaders_children(lanes) as f64;
        let between = self.between_nodes(lanes, |leaders| upper(&Team { for_own_node, ..*leaders }));
        let share = self.total / lanes as f64;
        let all = between + self.inside_nodes_in_blocks(lanes, trees, flow, share);
        if flow == Flow::Down || lanes == 1 {
            return all + self.node().one_way(flow.round(usize::from(lanes > 1), lanes - 1, share));
        }
        // The root has a place only in the trees that it heads.
        let at_root = self.node().round(Round::new(0, lanes * trees, self.piece).reducing());
        // The slots that it reads are spread over the caches of the lanes' heads.
        let at_root = Cost { slots: share, ..at_root };
        (all + at_root).with_load(all.max(between + at_root)).round_trip()
    }

    /// How many ranks of its node a leader combines with its own value.
    fn leaders_children(&self, lanes: usize) -> usize {
        let (layout, shape) = (self.problem.layout, Flow::Up.inside_nodes());
        let domain = layout.by_domain.largest;
        let in_domain = match lanes > 1 && domain > 1 {
            true => 1 + Outline::of(Rows::ENDS, Rows::new(domain, lanes).count).root,
            false => Outline::of(shape, domain).root,
        };
        in_domain + Outline::of(shape, layout.most_domains).root
    }

    /// Every rank's block goes once around the ring of nodes, and on each node `inside` is done with it.
    pub fn node_ring(&self, inside: fn(Round) -> Round) -> Cost {
        let (layout, node) = (self.problem.layout, self.node());
        let hop = |bytes| {
            self.between_nodes(node.size, |team| team.in_line().round(inside(Round::exchange(1, bytes))))
        };
        let crossing = if layout.nodes() > 1 { layout.ranks() - layout.by_node.smallest } else { 0 };
        let hops = crossing as f64 / node.size as f64;
        let local = node.round(inside(Round::exchange(node.size - 1, self.average())));
        let load = hop(self.average()) * hops + local * (layout.ranks() as f64 / node.size as f64);
        let longest = self.between_nodes(1, |team| team.in_line().round(Round::exchange(1, self.piece)));
        let ring = (hop(self.average()) * hops).max(longest * (layout.nodes() - 1) as f64);
        (ring + local).with_load(load)
    }

    fn team(&self, size: usize, medium: Medium) -> Team<'a> {
        let (model, buffer_bytes) = (self.model, self.problem.bytes);
        Team { size, model, medium, buffer_bytes, for_own_node: 0.0, partial_width: 1.0 }
    }

    fn network(&self, sharing: f64) -> Medium {
        let contention = if self.problem.layout.nodes() > 2 { self.model.contention } else { 0.0 };
        Medium::Network { sharing, contention }
    }

    /// Shared memory between any two ranks of a node, most of which are in different domains.
    fn across_node(&self) -> Medium {
        let remote = 1.0 - 1.0 / self.problem.layout.most_domains as f64;
        Medium::Memory { distance: 1.0 + (self.model.numa_factor - 1.0) * remote }
    }
}
