//! The collectives. Every way of making a call starts from one of these descriptions.

use super::{Blocks, Call, Input, Output};
use crate::Collective::*;
use fabcoll_kernels::Operator;

/// Ends on no rank before every rank has started it.
#[inline]
pub fn barrier() -> Call<'static, ()> {
    Call::new(Barrier, ())
}

/// Copies the root's `buffer` to every other rank's.
pub fn bcast<O: Output>(buffer: O, root: usize) -> Call<'static, O> {
    Call::new(Bcast, buffer).root(root)
}

/// Combines the ranks' inputs, element by element, into the root's `output`. Other ranks' outputs are
/// ignored and may be empty.
pub fn reduce<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    op: impl Operator<O::Item>,
    root: usize,
) -> Call<'static, (I, O)> {
    Call::new(Reduce, (input, output)).op(op).root(root)
}

/// [`reduce`] that replaces the root's contribution by the result. Other ranks' buffers do not change.
pub fn reduce_in_place<O: Output>(buffer: O, op: impl Operator<O::Item>, root: usize) -> Call<'static, O> {
    Call::new(Reduce, buffer).op(op).root(root)
}

/// Combines the ranks' inputs, element by element, into every rank's `output`.
pub fn allreduce<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    op: impl Operator<O::Item>,
) -> Call<'static, (I, O)> {
    Call::new(Allreduce, (input, output)).op(op)
}

/// [`allreduce`] that replaces each rank's contribution by the result.
pub fn allreduce_in_place<O: Output>(buffer: O, op: impl Operator<O::Item>) -> Call<'static, O> {
    Call::new(Allreduce, buffer).op(op)
}

/// Joins the ranks' equally long inputs, in rank order, in every rank's `output`.
pub fn allgather<I: Input<Item = O::Item>, O: Output>(input: I, output: O) -> Call<'static, (I, O)> {
    Call::new(Allgather, (input, output))
}

/// [`allgather`] in which each rank's block is already at its place in `buffer`.
pub fn allgather_in_place<O: Output>(buffer: O) -> Call<'static, O> {
    Call::new(Allgather, buffer)
}

/// [`allgather`] of inputs of any lengths, which go to `blocks` of the output.
pub fn allgatherv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    blocks: impl Into<Blocks<'c>>,
) -> Call<'c, (I, O)> {
    Call::new(Allgatherv, (input, output)).output_blocks(blocks)
}

/// [`allgatherv`] in which each rank's block is already at its place in `buffer`.
pub fn allgatherv_in_place<'c, O: Output>(buffer: O, blocks: impl Into<Blocks<'c>>) -> Call<'c, O> {
    Call::new(Allgatherv, buffer).output_blocks(blocks)
}

/// Joins the ranks' equally long inputs, in rank order, in the root's `output`. Other ranks' outputs
/// are ignored and may be empty.
pub fn gather<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    root: usize,
) -> Call<'static, (I, O)> {
    Call::new(Gather, (input, output)).root(root)
}

/// [`gather`] in which the root's block is already at its place in `buffer`. Elsewhere `buffer` is the
/// rank's own block, and does not change.
pub fn gather_in_place<O: Output>(buffer: O, root: usize) -> Call<'static, O> {
    Call::new(Gather, buffer).root(root)
}

/// [`gather`] of inputs of any lengths, which go to `blocks` of the output. Only the root's `blocks`
/// are read.
pub fn gatherv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    blocks: impl Into<Blocks<'c>>,
    root: usize,
) -> Call<'c, (I, O)> {
    Call::new(Gatherv, (input, output)).output_blocks(blocks).root(root)
}

/// [`gatherv`] with the buffers of [`gather_in_place`].
pub fn gatherv_in_place<'c, O: Output>(buffer: O, blocks: impl Into<Blocks<'c>>, root: usize) -> Call<'c, O> {
    Call::new(Gatherv, buffer).output_blocks(blocks).root(root)
}

/// Cuts the root's `input` into equal blocks and gives block `r` to rank `r`. Other ranks' inputs are
/// ignored and may be empty.
pub fn scatter<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    root: usize,
) -> Call<'static, (I, O)> {
    Call::new(Scatter, (input, output)).root(root)
}

/// [`scatter`] in which the root's `buffer` holds all blocks and does not change. Elsewhere `buffer`
/// receives the rank's own block.
pub fn scatter_in_place<O: Output>(buffer: O, root: usize) -> Call<'static, O> {
    Call::new(Scatter, buffer).root(root)
}

/// [`scatter`] of any `blocks` of the input. Only the root's `blocks` are read.
pub fn scatterv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    blocks: impl Into<Blocks<'c>>,
    root: usize,
) -> Call<'c, (I, O)> {
    Call::new(Scatterv, (input, output)).input_blocks(blocks).root(root)
}

/// [`scatterv`] with the buffers of [`scatter_in_place`].
pub fn scatterv_in_place<'c, O: Output>(
    buffer: O,
    blocks: impl Into<Blocks<'c>>,
    root: usize,
) -> Call<'c, O> {
    Call::new(Scatterv, buffer).output_blocks(blocks).root(root)
}

/// Cuts every rank's `input` into equal blocks. Block `j` of rank `i` becomes block `i` of rank `j`'s
/// `output`.
pub fn alltoall<I: Input<Item = O::Item>, O: Output>(input: I, output: O) -> Call<'static, (I, O)> {
    Call::new(Alltoall, (input, output))
}

/// [`alltoall`] that replaces each block sent by the one received.
pub fn alltoall_in_place<O: Output>(buffer: O) -> Call<'static, O> {
    Call::new(Alltoall, buffer)
}

/// [`alltoall`] from the blocks `sent` of the input to the blocks `received` of the output.
pub fn alltoallv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    sent: impl Into<Blocks<'c>>,
    received: impl Into<Blocks<'c>>,
) -> Call<'c, (I, O)> {
    Call::new(Alltoallv, (input, output)).input_blocks(sent).output_blocks(received)
}

/// [`alltoallv`] that replaces each block sent by the one received, which must be as long.
pub fn alltoallv_in_place<'c, O: Output>(buffer: O, blocks: impl Into<Blocks<'c>>) -> Call<'c, O> {
    Call::new(Alltoallv, buffer).output_blocks(blocks)
}

/// Combines the ranks' inputs, cuts the result into equal blocks and gives block `r` to rank `r`.
pub fn reduce_scatter<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    op: impl Operator<O::Item>,
) -> Call<'static, (I, O)> {
    Call::new(ReduceScatter, (input, output)).op(op)
}

/// [`reduce_scatter`] that leaves the rank's block at the start of `buffer`, and the rest unspecified.
pub fn reduce_scatter_in_place<O: Output>(buffer: O, op: impl Operator<O::Item>) -> Call<'static, O> {
    Call::new(ReduceScatter, buffer).op(op)
}

/// [`reduce_scatter`] in which rank `r` gets `counts[r]` elements.
pub fn reduce_scatterv<'c, I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    counts: &'c [usize],
    op: impl Operator<O::Item>,
) -> Call<'c, (I, O)> {
    Call::new(ReduceScatterv, (input, output)).input_blocks(counts).op(op)
}

/// [`reduce_scatterv`] that leaves the rank's block at the start of `buffer`, and the rest unspecified.
pub fn reduce_scatterv_in_place<'c, O: Output>(
    buffer: O,
    counts: &'c [usize],
    op: impl Operator<O::Item>,
) -> Call<'c, O> {
    Call::new(ReduceScatterv, buffer).output_blocks(counts).op(op)
}

/// Gives rank `r` the combination of the inputs of ranks `0..=r`.
pub fn scan<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    op: impl Operator<O::Item>,
) -> Call<'static, (I, O)> {
    Call::new(Scan, (input, output)).op(op)
}

/// [`scan`] that replaces each rank's contribution by its result.
pub fn scan_in_place<O: Output>(buffer: O, op: impl Operator<O::Item>) -> Call<'static, O> {
    Call::new(Scan, buffer).op(op)
}

/// Gives rank `r` the combination of the inputs of ranks `0..r`. Rank 0's `output` does not change.
pub fn exscan<I: Input<Item = O::Item>, O: Output>(
    input: I,
    output: O,
    op: impl Operator<O::Item>,
) -> Call<'static, (I, O)> {
    Call::new(Exscan, (input, output)).op(op)
}

/// [`exscan`] that replaces each rank's contribution, except rank 0's, by its result.
pub fn exscan_in_place<O: Output>(buffer: O, op: impl Operator<O::Item>) -> Call<'static, O> {
    Call::new(Exscan, buffer).op(op)
}
