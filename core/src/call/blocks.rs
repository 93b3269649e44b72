//! Blocks of uneven lengths.

use crate::raw::Counts;

/// Where each rank's or neighbour's block lies in a buffer, in elements.
///
/// A reference to a slice, array or vector of counts converts to blocks that lie back to back.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<'c> {
    counts: &'c [usize],
    displacements: Option<&'c [usize]>,
}

impl<'c> Blocks<'c> {
    /// Rank `r`'s block has `counts[r]` elements and starts at `displacements[r]`.
    ///
    /// The blocks may lie in any order and leave gaps, but those of an output must not overlap.
    pub fn displaced(counts: &'c [usize], displacements: &'c [usize]) -> Self {
        Self { counts, displacements: Some(displacements) }
    }

    #[inline]
    pub(super) fn counts(self) -> Counts<'c> {
        Counts::Ragged { counts: self.counts, displacements: self.displacements }
    }
}

impl<'c, C: AsRef<[usize]> + ?Sized> From<&'c C> for Blocks<'c> {
    fn from(counts: &'c C) -> Self {
        Self { counts: counts.as_ref(), displacements: None }
    }
}
