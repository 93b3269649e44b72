//! Collective calls as values.
//!
//! A function of this module describes a call. The communicator then makes it in one of four ways:
//!
//! | method | buffers | returns |
//! |---|---|---|
//! | [`run`](Communicator::run) | owned or borrowed | when the call is over |
//! | [`start`](Communicator::start) | owned | at once, with a [`Request`] |
//! | [`scope`](Communicator::scope), then [`Scope::start`] | owned or borrowed | at once, with a [`ScopedRequest`] |
//! | [`persistent`](Communicator::persistent) | owned | at once, with a [`Persistent`] call to start many times |
//!
//! ```
//! use fabcoll::{Op, call};
//!
//! let world = fabcoll::init()?;
//! let request = world.start(call::allreduce_in_place(vec![1.0; 1000], Op::Sum))?;
//! // ... compute something else ...
//! let sums = request.wait()?;
//! assert_eq!(sums[0], world.size() as f64);
//! # Ok::<(), fabcoll::Error>(())
//! ```
//!
//! All ranks of a communicator make the same calls in the same order. Each may choose for itself how to
//! make a call, and whether in place. Messages concern their two ends alone. Counts follow from the buffers' lengths, which are checked.

mod blocking;
mod blocks;
mod buffers;
mod collectives;
mod memory;
mod messages;
mod neighbors;
mod persistent;
mod prepared;
mod request;
mod scope;

use std::fmt;

pub use blocks::Blocks;
pub use buffers::{Buffers, Input, Output, Plain};
pub use collectives::*;
pub use messages::{recv, send, sendrecv};
pub use neighbors::{neighbor_allgather, neighbor_allgatherv, neighbor_alltoall, neighbor_alltoallv};
pub use persistent::{Persistent, Running};
pub use request::{Failed, Request};
pub use scope::{Scope, ScopedRequest};

use crate::{Collective, Communicator, Result, raw};
use fabcoll_kernels::{Operator, Reduction};
use memory::Memory;

/// A collective with its arguments. `B` is its buffers: `(input, output)`, one buffer, `(input,)` or `()`.
///
/// `'c` borrows the counts of uneven blocks, and only until the call is made.
#[must_use = "a call does nothing until a communicator runs or starts it"]
pub struct Call<'c, B> {
    arguments: Arguments<'c>,
    buffers: B,
}

/// Everything about a call but its buffers.
struct Arguments<'c> {
    collective: Collective,
    root: usize,
    /// Where a message goes, and where one comes from.
    peers: [Option<usize>; 2],
    /// An error waits here until there is a communicator whose other ranks can be told.
    reduction: Option<Result<Reduction>>,
    input_blocks: Option<Blocks<'c>>,
    output_blocks: Option<Blocks<'c>>,
}

impl<'c, B: Buffers> Call<'c, B> {
    #[inline]
    fn new(collective: Collective, buffers: B) -> Self {
        let arguments = Arguments {
            collective,
            root: 0,
            peers: [None; 2],
            reduction: None,
            input_blocks: None,
            output_blocks: None,
        };
        Self { arguments, buffers }
    }

    #[inline]
    fn root(mut self, root: usize) -> Self {
        self.arguments.root = root;
        self
    }

    #[inline]
    fn op(mut self, op: impl Operator<B::Item>) -> Self {
        self.arguments.reduction = Some(op.bind());
        self
    }

    #[inline]
    fn input_blocks(mut self, blocks: impl Into<Blocks<'c>>) -> Self {
        self.arguments.input_blocks = Some(blocks.into());
        self
    }

    #[inline]
    fn output_blocks(mut self, blocks: impl Into<Blocks<'c>>) -> Self {
        self.arguments.output_blocks = Some(blocks.into());
        self
    }
}

impl Arguments<'_> {
    /// The untyped form of the call on `memory`.
    #[inline(always)]
    fn untyped<T>(&self, communicator: &Communicator, memory: &Memory<T>) -> Result<raw::Call<'_>> {
        let reduction = match &self.reduction {
            None => None,
            Some(Ok(reduction)) => Some(reduction),
            Some(Err(error)) => return Err(raw::reject(communicator, error)),
        };
        let in_place = memory.input.is_none();
        let (input_length, output_length) = (memory.input.map(|input| input.len()), memory.output.len());
        let [sent, received] = match self.collective {
            Collective::Sendrecv => messages::counts(self.peers, [input_length.unwrap_or(0), output_length]),
            graph if graph.follows_graph() => {
                neighbors::counts(communicator, graph, [input_length.unwrap_or(0), output_length])?
            }
            _ => [raw::Counts::Each(self.count(communicator, input_length, output_length)?); 2],
        };
        let holds_own_block_only = in_place && self.collective.has_root() && communicator.rank() != self.root;
        let output_blocks = if holds_own_block_only { None } else { self.output_blocks };
        let buffer = |slice: *mut [T], blocks: Option<_>, otherwise| raw::Buffer {
            layout: None,
            start: slice.cast(),
            length: Some(slice.len()),
            counts: blocks.map_or(otherwise, Blocks::counts),
        };
        Ok(raw::Call {
            collective: self.collective,
            root: self.root,
            element: size_of::<T>(),
            reduction,
            input: memory.input.map(|input| buffer(input, self.input_blocks, sent)),
            output: buffer(memory.output, output_blocks, received),
        })
    }

    /// The elements in the vector or in one block, given the lengths of the buffers.
    #[inline(always)]
    fn count(&self, communicator: &Communicator, input: Option<usize>, output: usize) -> Result<usize> {
        use Collective::*;
        match (self.collective, input) {
            (Scatter | Scatterv | ReduceScatter | ReduceScatterv, Some(_)) => Ok(output),
            (Alltoall, Some(input)) => self.share(communicator, input),
            (_, Some(input)) => Ok(input),
            (Allgather | Alltoall | ReduceScatter, None) => self.share(communicator, output),
            (Gather | Scatter, None) if communicator.rank() == self.root => self.share(communicator, output),
            (_, None) => Ok(output),
        }
    }

    /// One rank's share of `length` elements.
    fn share(&self, communicator: &Communicator, length: usize) -> Result<usize> {
        let (name, ranks) = (self.collective, communicator.size());
        if length.is_multiple_of(ranks) {
            return Ok(length / ranks);
        }
        let cause = format!("{name}: {length} elements do not make {ranks} equal blocks, one per rank");
        Err(raw::reject(communicator, format_args!("{cause}; change the length, or use {name}v")))
    }
}

impl Communicator {
    /// Makes a call, waits for its end and hands its buffers back.
    #[inline]
    pub fn run<B: Buffers>(&self, call: Call<'_, B>) -> Result<B, Failed<B>> {
        let Call { arguments, mut buffers } = call;
        let memory = buffers.memory();
        let outcome = arguments.untyped(self, &memory).and_then(|call| {
            // SAFETY: `buffers` holds the memory, and is neither used nor moved before the call is over.
            unsafe { memory.checked(raw::run(self, &call)) }
        });
        Failed::attach(outcome, buffers)
    }
}

impl<B> fmt::Debug for Call<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("collective", &self.arguments.collective).finish_non_exhaustive()
    }
}
