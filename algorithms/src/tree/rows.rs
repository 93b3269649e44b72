//! The tree in which many lanes at once combine their values inside a NUMA domain.
//!
//! The ranks stand in rows, each about as long as there are lanes. A value passes along its row, and the
//! rows' ends form a binary tree. Lanes end at different places, so together they go around each row as a
//! ring: a rank reads each byte once, writes it straight to the next, and needs few slots however long the
//! segment is.

use super::{Tree, TreeShape};

/// Ranks in rows whose lengths differ by at most one.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    ranks: usize,
    lanes: usize,
    pub count: usize,
}

impl Rows {
    /// How the rows' ends are joined.
    pub const ENDS: TreeShape = TreeShape::Kary(2);

    pub fn new(ranks: usize, lanes: usize) -> Self {
        Self { ranks, lanes, count: (ranks / lanes).max(1) }
    }

    pub fn longest(self) -> usize {
        self.ranks.div_ceil(self.count)
    }

    /// A place for the head of `lane`, such that the lanes' heads are spread over both rows and columns.
    pub fn head_of(self, lane: usize) -> usize {
        let row = lane * self.count / self.lanes;
        self.start(row) + lane * (self.start(row + 1) - self.start(row)) / self.lanes
    }

    pub fn neighbours(self, head: usize, rank: usize) -> Tree {
        let v = (rank + self.ranks - head) % self.ranks;
        let row = ((v + 1) * self.count - 1) / self.ranks;
        let mut tree = match v == self.start(row) {
            true => Self::ENDS.neighbours(self.count, 0, row).map(|row| self.start(row)),
            false => Tree { parent: Some(v - 1), children: Vec::new() },
        };
        tree.children.extend(Some(v + 1).filter(|&next| next < self.start(row + 1)));
        tree.map(|v| (v + head) % self.ranks)
    }

    fn start(self, row: usize) -> usize {
        row * self.ranks / self.count
    }
}
