//! The collectives of a communicator with [neighbours](Communicator::neighbors).

use super::{Blocks, Call, Input, Output};
use crate::Collective::{self, *};
use crate::raw::Counts;
use crate::{Communicator, Result};

/// Sends `input` to each of the rank's destinations, and fills one of the equal blocks of `output` from each source.
pub fn neighbor_allgather<I: Input<Item = O::Item>, O: Output>(input: I, output: O) -> Call<'static, (I, O)> {
    Call::new(NeighborAllgather, (input, output))
}

/// [`neighbor_allgather`] of inputs of any lengths, which go to `blocks` of the output.
pub fn neighbor_allgatherv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    blocks: impl Into<Blocks<'c>>,
) -> Call<'c, (I, O)> {
    Call::new(NeighborAllgatherv, (input, output)).output_blocks(blocks)
}

/// Sends one of the equal blocks of `input` to each of the rank's destinations, and fills one of those of `output`
/// from each source. This is a halo exchange.
///
/// On a fabric with one-sided writes, a persistent exchange registers its buffers once and posts one write for each
/// neighbour and segment. A segment is 128 KiB with the InfiniBand defaults, which suits buffers that are not
/// registered; raise `FABCOLL_SEGMENT` to have longer blocks go in one write.
///
/// ```
/// let world = fabcoll::init()?;
/// let ring = world.with_grid(&[world.size()], &[true])?;
/// let (rank, mut halo) = (ring.rank(), [0; 2]);
/// ring.neighbor_alltoall(&[10 * rank, 10 * rank + 9], &mut halo)?;
/// let (below, above) = ((rank + ring.size() - 1) % ring.size(), (rank + 1) % ring.size());
/// assert_eq!(halo, [10 * below + 9, 10 * above]);
/// # Ok::<(), fabcoll::Error>(())
/// ```
pub fn neighbor_alltoall<I: Input<Item = O::Item>, O: Output>(input: I, output: O) -> Call<'static, (I, O)> {
    Call::new(NeighborAlltoall, (input, output))
}

/// [`neighbor_alltoall`] from the blocks `sent` of the input to the blocks `received` of the output.
pub fn neighbor_alltoallv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    sent: impl Into<Blocks<'c>>,
    received: impl Into<Blocks<'c>>,
) -> Call<'c, (I, O)> {
    Call::new(NeighborAlltoallv, (input, output)).input_blocks(sent).output_blocks(received)
}

/// The elements in a block of the input and of the output, given their lengths, where the blocks are equal.
#[inline]
pub(super) fn counts(
    communicator: &Communicator,
    collective: Collective,
    [input, output]: [usize; 2],
) -> Result<[Counts<'static>; 2]> {
    let share = |length: usize, neighbors: &[Option<usize>]| match neighbors.len() {
        blocks if length.is_multiple_of(blocks) => Ok(length / blocks.max(1)),
        blocks => Err(communicator.reject(format_args!(
            "{collective}: {length} elements do not make {blocks} equal blocks, one per neighbour; \
             change the length, or use {collective}v"
        ))),
    };
    let counts = match (collective, communicator.neighbors()) {
        (NeighborAllgather, Some(graph)) => [input, share(output, graph.sources())?],
        (NeighborAlltoall, Some(graph)) => {
            [share(input, graph.destinations())?, share(output, graph.sources())?]
        }
        _ => [input, output],
    };
    Ok(counts.map(Counts::Each))
}
