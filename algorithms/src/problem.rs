//! What all ranks know alike about a call.

use crate::{Collective, Layout, Neighbors, OperatorClass};

/// One call of a collective, as far as selection and planning may know it.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// The operation.
    pub collective: Collective,
    /// Where the ranks are.
    pub layout: &'a Layout,
    /// The root, or 0 for a collective without one.
    pub root: usize,
    /// How freely operands may be arranged.
    pub operator: OperatorClass,
    /// The size of an element.
    pub element: usize,
    /// The larger buffer's data: the vector, or all blocks together. 0 where counts are private.
    pub bytes: usize,
    /// The longest of the ranks' blocks, or `bytes` for a vector. 0 where counts are private.
    pub largest_block: usize,
}

impl Problem<'_> {
    pub(crate) fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    /// The edges of `rank` where no graph is given.
    pub(crate) fn default_neighbors(&self, rank: usize) -> Neighbors {
        match self.collective {
            Collective::Sendrecv => Neighbors::of_message(rank, self.ranks()),
            collective if collective.follows_graph() => Neighbors::of_ring(rank, self.ranks()),
            _ => Neighbors::default(),
        }
    }

    /// The rank that trees hang from. Only from rank 0 are subtrees in rank order.
    pub(crate) fn tree_root(&self) -> usize {
        if self.collective.has_root() && !self.is_ordered() { self.root } else { 0 }
    }

    /// A lone operand is copied unchanged, even if it is a NaN.
    pub(crate) fn accumulates(&self) -> bool {
        self.operator == OperatorClass::Accumulating && self.ranks() > 1
    }

    pub(crate) fn partial_width(&self) -> usize {
        if self.accumulates() { self.operator.partial_width(self.element) } else { 1 }
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.collective.reduces() && self.operator == OperatorClass::Ordered
    }
}
