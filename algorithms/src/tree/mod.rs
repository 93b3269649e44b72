//! Tree shapes. A rank works out its own neighbours without building the whole tree.

mod rows;
mod shapes;

pub(crate) use rows::Rows;

/// One rank's neighbours in a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tree {
    /// `None` at the head of the tree.
    pub parent: Option<usize>,
    /// In the shape's own order.
    pub children: Vec<usize>,
}

impl Tree {
    pub(crate) fn map(self, rename: impl Fn(usize) -> usize) -> Self {
        Self { parent: self.parent.map(&rename), children: self.children.into_iter().map(rename).collect() }
    }

    /// Joins the tree that this rank heads to a tree among such heads, whose children come first.
    pub(crate) fn under(self, mut upper: Self) -> Self {
        upper.children.extend(self.children);
        upper
    }

    /// Leaves out another `rank`, whose parent takes over its children. `its` are that rank's neighbours.
    pub(crate) fn without(self, rank: usize, its: &Self) -> Self {
        let heirs = |&child: &usize| if child == rank { its.children.clone() } else { vec![child] };
        Self {
            parent: if self.parent == Some(rank) { its.parent } else { self.parent },
            children: self.children.iter().flat_map(heirs).collect(),
        }
    }
}

/// The radix in which a NUMA domain's ranks, and then a node's domains, combine a value. A reader pays for
/// every writer's cache line, so the fan-in is bounded; one writer can serve any number of readers.
pub(crate) const FAN_IN: usize = 8;

/// Which way data moves in a tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// Reduced towards the root.
    Up,
    /// Copied towards the leaves.
    Down,
}

impl Flow {
    /// The shape that suits shared memory.
    pub fn inside_nodes(self) -> TreeShape {
        if self == Self::Up { TreeShape::Knomial(FAN_IN) } else { TreeShape::FLAT }
    }
}

/// A rule that arranges ranks in a tree. Below, `v` is a rank's distance after the root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TreeShape {
    /// Levels fill in order. With fan-out `f`, on level `L`, `v` has the children `v + i * f^L`.
    Kary(usize),
    /// Every subtree is a run of ranks headed by its highest, so the last rank heads the tree whatever
    /// the root.
    InOrderBinary,
    /// The parent clears the highest set bit of `v`.
    Binomial,
    /// The parent clears the lowest set bit of `v`. Subtrees are runs of `v`.
    InOrderBinomial,
    /// The parent zeroes the lowest non-zero digit of `v` in this radix. The widest stride comes first.
    Knomial(usize),
    /// This many chains of consecutive `v` hang from the root.
    Chain(usize),
    /// The root above a binary tree whose inner ranks all have even `v`.
    EvenBinary,
    /// [`EvenBinary`](Self::EvenBinary) shifted by one rank, so that its inner ranks are leaves there.
    OddBinary,
}

/// Why there is no such tree.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TreeError {
    /// The fan-out or radix is too small.
    #[error("{shape:?} makes no tree: its parameter must be at least {least}")]
    #[allow(missing_docs)]
    Parameter { shape: TreeShape, least: usize },
    /// The rank or the root is not in the tree.
    #[error("rank {rank} is out of range: the tree has {ranks} ranks, numbered from 0")]
    #[allow(missing_docs)]
    Rank { rank: usize, ranks: usize },
}

impl TreeShape {
    /// The root is every other rank's parent.
    pub(crate) const FLAT: Self = Self::Knomial(usize::MAX);

    /// Two trees in which no rank forwards twice.
    pub(crate) const DOUBLE_BINARY: [Self; 2] = [Self::EvenBinary, Self::OddBinary];

    /// The neighbours of `rank` among `ranks` ranks.
    ///
    /// ```
    /// use fabcoll_algorithms::tree::TreeShape;
    ///
    /// assert_eq!(TreeShape::Knomial(3).tree(10, 0, 0)?.children, [9, 3, 6, 1, 2]);
    /// # Ok::<(), fabcoll_algorithms::tree::TreeError>(())
    /// ```
    pub fn tree(self, ranks: usize, root: usize, rank: usize) -> Result<Tree, TreeError> {
        match self {
            Self::Kary(0) | Self::Chain(0) => Err(TreeError::Parameter { shape: self, least: 1 }),
            Self::Knomial(0 | 1) => Err(TreeError::Parameter { shape: self, least: 2 }),
            _ if rank.max(root) >= ranks => Err(TreeError::Rank { rank: rank.max(root), ranks }),
            _ => Ok(self.neighbours(ranks, root, rank)),
        }
    }

    /// The rank without a parent.
    pub fn head(self, ranks: usize, root: usize) -> usize {
        if self == Self::InOrderBinary { ranks.saturating_sub(1) } else { root }
    }

    pub(crate) fn neighbours(self, ranks: usize, root: usize, rank: usize) -> Tree {
        let v = (rank + ranks - root) % ranks;
        let tree = match self {
            Self::InOrderBinary => return shapes::in_order_binary(ranks, rank),
            Self::Kary(1) => shapes::chain(ranks, v, 1),
            Self::Kary(fan_out) => shapes::kary(ranks, v, fan_out.min(ranks.max(2))),
            Self::Binomial => shapes::binomial(ranks, v),
            Self::InOrderBinomial => shapes::in_order_binomial(ranks, v),
            Self::Knomial(radix) => shapes::knomial(ranks, v, radix.min(ranks.max(2))),
            Self::Chain(chains) => shapes::chain(ranks, v, chains),
            Self::EvenBinary => shapes::even_binary(ranks, v),
            Self::OddBinary => shapes::odd_binary(ranks, v),
        };
        tree.map(|v| (v + root) % ranks)
    }

    /// Whether, rooted at rank 0, every subtree is a run of ranks.
    pub(crate) fn keeps_rank_order(self) -> bool {
        use TreeShape::*;
        matches!(self, InOrderBinary | InOrderBinomial | Knomial(_) | Chain(_) | Kary(1))
    }
}

/// How many ranks the subtree of `v` has in a k-nomial tree. They follow `v` without gaps.
pub(crate) fn knomial_subtree(ranks: usize, v: usize, radix: usize) -> usize {
    shapes::knomial_reach(ranks, v, radix).min(ranks - v)
}

/// The powers of `radix` below `limit`, ascending.
pub(crate) fn powers(radix: usize, limit: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(1usize), move |power| power.checked_mul(radix))
        .take_while(move |&power| power < limit)
}

/// The distances `stride`, `2 * stride`, ... of one radix-`radix` digit that are below `limit`.
pub(crate) fn multiples(stride: usize, radix: usize, limit: usize) -> impl Iterator<Item = usize> + Clone {
    (1..radix).map(move |digit| digit * stride).take_while(move |&distance| distance < limit)
}
