//! A call's arguments, without types.

use crate::Collective;
use fabcoll_kernels::{Reduction, Strided};

/// The arguments of one collective call. They are checked when the call is made.
///
/// | collective | `input.counts` | `output.counts` |
/// |---|---|---|
/// | barrier | unused | unused |
/// | bcast | unused | `Each(vector)` |
/// | reduce, allreduce, scan, exscan | `Each(vector)` | `Each(vector)` |
/// | allgather, gather, scatter, alltoall, reduce_scatter | `Each(block)` | `Each(block)` |
/// | allgatherv, gatherv | `Each(own block)` | `Ragged` |
/// | scatterv, reduce_scatterv | `Ragged` | `Each(own block)` |
/// | alltoallv | `Ragged` | `Ragged` |
/// | neighbor_allgather, neighbor_alltoall | `Each(block)` | `Each(block)` |
/// | neighbor_allgatherv | `Each(own block)` | `Ragged`, a count per source |
/// | neighbor_alltoallv | `Ragged`, a count per destination | `Ragged`, a count per source |
/// | sendrecv | `Message` if it sends | `Message` if it receives |
///
/// A buffer that only the root has is ignored elsewhere.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// What to do.
    pub collective: Collective,
    /// Ignored by collectives without one.
    pub root: usize,
    /// The size in bytes of the elements that counts, displacements and lengths are given in.
    pub element: usize,
    /// Required by the collectives that reduce, ignored by the others.
    pub reduction: Option<&'a Reduction>,
    /// Never written. `None` makes the call in place: `output` then describes the one buffer, which is
    /// the larger of the two that this rank would otherwise have. Away from the root that is the rank's
    /// own vector or block. An in-place reduce_scatter(v) leaves its result at the start.
    pub input: Option<Buffer<'a>>,
    /// Where the result goes.
    pub output: Buffer<'a>,
}

/// A caller's memory, and the blocks in it.
#[derive(Clone, Copy, Debug)]
pub struct Buffer<'a> {
    /// The first element. May be null if no element is used.
    pub start: *mut u8,
    /// The number of elements, where the caller knows it. It must be exactly what the counts need, or
    /// at least that where there are displacements.
    pub length: Option<usize>,
    /// The elements that take part.
    pub counts: Counts<'a>,
    /// Where the bytes lie, counted from `start`, if they are not side by side. Counts and displacements are then
    /// places in its packed stream. An in-place reduce_scatter(v) must not have one.
    pub layout: Option<&'a Strided>,
}

/// How many elements a buffer's blocks have.
#[derive(Clone, Copy, Debug)]
pub enum Counts<'a> {
    /// This many in the vector, or in each block.
    Each(usize),
    /// A count per rank.
    Ragged {
        /// The length of each rank's block.
        counts: &'a [usize],
        /// Where each block starts. Without them the blocks lie back to back.
        displacements: Option<&'a [usize]>,
    },
    /// One block, to or from one rank.
    Message {
        /// Its length.
        count: usize,
        /// The rank at the other end.
        peer: usize,
    },
}

impl Call<'_> {
    /// What the program calls it.
    pub(crate) fn name(&self) -> &'static str {
        match (self.collective, self.sends_message(), self.output.peer().is_some()) {
            (Collective::Sendrecv, true, false) => "send",
            (Collective::Sendrecv, false, true) => "recv",
            (collective, ..) => collective.name(),
        }
    }

    pub(super) fn sends_message(&self) -> bool {
        self.input.is_some_and(|input| input.peer().is_some())
    }
}

impl Buffer<'_> {
    /// Stands for a buffer that the call does not use.
    pub const NONE: Self =
        Self { start: std::ptr::null_mut(), length: Some(0), counts: Counts::Each(0), layout: None };

    /// The other end of its message, if it is one.
    pub(crate) fn peer(&self) -> Option<usize> {
        if let Counts::Message { peer, .. } = self.counts { Some(peer) } else { None }
    }
}
