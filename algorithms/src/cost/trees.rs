//! The price of moving a segment along a tree.

use super::{Cost, Round, Team};
use crate::tree::{Flow, Rows, TreeShape, powers};

impl Flow {
    pub(super) fn round(self, parents: usize, children: usize, bytes: f64) -> Round {
        match self {
            Self::Up => Round::new(parents, children, bytes).relayed(),
            Self::Down => Round::new(children, parents, bytes).published(),
        }
    }
}

/// The figures of a tree that decide its cost.
pub(super) struct Outline {
    pub depth: usize,
    /// The children of the root.
    pub root: usize,
    /// The most children of another rank.
    pub inner: usize,
    /// How many siblings, all levels together, are served before the last leaf is.
    queued: usize,
    /// How many more there are on the longest path, which had time to arrive but are combined with it.
    early: usize,
}

impl Outline {
    pub fn of(shape: TreeShape, ranks: usize) -> Self {
        let others = ranks - 1;
        match shape {
            _ if ranks <= 2 => Self { depth: others, root: others, inner: 0, queued: 0, early: 0 },
            TreeShape::Kary(1) => Self::of(TreeShape::Chain(1), ranks),
            TreeShape::Chain(chains) => {
                let (root, depth) = (chains.min(others), others.div_ceil(chains));
                Self { depth, root, inner: usize::from(depth > 1), queued: root - 1, early: 0 }
            }
            TreeShape::InOrderBinary => Self::of(TreeShape::Kary(2), ranks),
            TreeShape::Kary(fan_out) => {
                let depth = powers(fan_out, ranks * (fan_out - 1) + 1).count() - 1;
                let root = fan_out.min(others);
                let inner = (others - root).div_ceil(root).min(fan_out);
                let queued = root - 1 + (depth - 1) * inner.saturating_sub(1);
                Self { depth, root, inner, queued, early: 0 }
            }
            TreeShape::Binomial | TreeShape::InOrderBinomial => Self::of(TreeShape::Knomial(2), ranks),
            TreeShape::Knomial(radix) => {
                let digits = powers(radix, ranks).map(|stride| (others / stride).min(radix - 1));
                let (depth, root, last) = digits.fold((0, 0, 0), |(n, sum, _), d| (n + 1, sum + d, d));
                let early = (radix.min(ranks) - 1) * depth * (depth - 1) / 2;
                Self { depth, root, inner: root - last, queued: root - depth, early }
            }
            TreeShape::EvenBinary | TreeShape::OddBinary => {
                let depth = others.ilog2() as usize + 1;
                Self { depth, root: 1, inner: 2.min(others - 1), queued: depth - 1, early: 0 }
            }
        }
    }
}

impl Team<'_> {
    /// One tree, in which a rank is done with a segment once it has passed it on.
    pub fn tree(&self, shape: TreeShape, flow: Flow, bytes: f64) -> Cost {
        let Outline { depth, root, inner, queued, early } = Outline::of(shape, self.size);
        if depth == 0 {
            return Cost::default();
        }
        let round = |parents, children| self.round(flow.round(parents, children, bytes));
        let hop = round(1, 1).path;
        let mut path = hop * depth as f64 + (round(1, 2).path - hop) * queued as f64;
        if flow == Flow::Up {
            // A leaf has no combination whose result it could relay.
            path += self.round(Round::exchange(1, bytes).reducing()).path - hop;
            path += self.late_operand(bytes) * early as f64 + self.for_own_node * depth as f64;
        }
        let load = round(0, root).max(round(1, inner));
        Cost { path, lifetime: path.min(hop + load.path), ..load }
    }

    /// The trees of [`Rows`] for `lanes` lanes, each of which moves `blocks` blocks of `bytes`.
    pub fn rows(&self, lanes: usize, blocks: usize, bytes: f64) -> Cost {
        let rows = Rows::new(self.size, lanes);
        let (length, ends) = (rows.longest(), Outline::of(Rows::ENDS, rows.count));
        let relay = |sources| self.round(Flow::Up.round(1, sources, bytes));
        // A rank begins as many lanes as it ends, and relays the others.
        let begun = lanes.div_ceil(length);
        let relayed = if self.size > lanes { lanes - 1 } else { lanes.saturating_sub(2 * begun) };
        let first_and_last = self.round(Round::new(1, 1 + ends.root, bytes).reducing());
        let load = (first_and_last * begun as f64 + relay(1) * relayed as f64) * blocks as f64;
        let path = first_and_last.path
            + relay(1).path * (length - 2) as f64
            + relay(1 + ends.inner).path * ends.depth as f64;
        let path = path.max(load.processor);
        // A slot is free again a hop later, so a segment fills only those of one step for each lane begun.
        let Cost { slots, memory, .. } = first_and_last * (begun * blocks) as f64;
        Cost { path, slots, memory, ..load }.round_trip()
    }

    /// The two trees of [`TreeShape::DOUBLE_BINARY`], with `bytes` in each.
    pub fn double_tree(&self, flow: Flow, bytes: f64) -> Cost {
        let one = self.tree(TreeShape::EvenBinary, flow, bytes);
        if self.size <= 2 {
            return one.side_by_side(2.0);
        }
        // A rank is a leaf in one of them and may be at the top of the other, so it holds a segment throughout.
        let (leaf, inner) = (self.round(flow.round(1, 0, bytes)), self.round(flow.round(1, 2, bytes)));
        let load = Cost { link: self.round(flow.round(2, 2, bytes)).link, ..leaf + inner };
        Cost { path: one.path + load.processor.max(load.link) / 2.0, ..load }.round_trip()
    }
}
