//! The shape of the overlay: a tree and a ring over the ranks.
//!
//! The tree carries gathers and barriers, and spreads news in logarithmic time. The ring takes
//! news round a rank that is stopped: both ends of the ring that a death leaves have seen it. Ring
//! links are separate connections that carry nothing until then, and that matters, because the
//! kernel probes only an idle connection. Every host has a ring link to another, so a cut is noticed.

use std::ops::Range;

use super::handshake::Purpose;

const CHILDREN: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct Topology {
    pub rank: usize,
    pub size: usize,
}

impl Topology {
    pub(super) fn parent(self) -> Option<usize> {
        self.rank.checked_sub(1).map(|index| index / CHILDREN)
    }

    /// How many links of the tree lie between this rank and rank 0.
    pub(super) fn depth(self) -> usize {
        self.parent().map_or(0, |rank| 1 + Self { rank, ..self }.depth())
    }

    pub(super) fn children(self) -> Range<usize> {
        let first = self.rank * CHILDREN + 1;
        first.min(self.size)..(first + CHILDREN).min(self.size)
    }

    /// The links that this rank opens.
    pub fn outgoing(self) -> impl Iterator<Item = (usize, Purpose)> {
        let previous = (self.size > 1).then(|| ((self.rank + self.size - 1) % self.size, Purpose::Ring));
        previous.into_iter().chain(self.parent().map(|parent| (parent, Purpose::Tree)))
    }

    /// The links that other ranks open to this one.
    pub(super) fn incoming(self) -> impl Iterator<Item = (usize, Purpose)> {
        let next = (self.size > 1).then(|| ((self.rank + 1) % self.size, Purpose::Ring));
        next.into_iter().chain(self.children().map(|child| (child, Purpose::Tree)))
    }
}
