//! Checks a call's arguments, before the layer commits to it. Nothing here involves another rank.

use fabcoll::Collective::*;
use fabcoll::raw::Call;
use fabcoll_host_mpi::Mpi;

use crate::arguments::{Arguments, Blocks, Data, Form, Roles, Side};
use crate::buffers::{CheckedBuffer, LatestBuffer};
use crate::datatypes;
use crate::graph::Graph;
use crate::operators::{Bound, LatestOperators};
use crate::outcome::{HOST_OPERATOR, INVALID, Result, Stop};
use crate::rehearsal::Trial;

/// A rank's place in a communicator, and what its latest call there worked out.
#[derive(Default)]
pub struct Checker {
    pub rank: usize,
    pub ranks: usize,
    operators: LatestOperators,
    /// The input and the output.
    buffers: [LatestBuffer; 2],
    /// From the first neighbourhood collective on.
    graph: Option<Box<Graph>>,
}

/// A call that the layer can take.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    pub mpi: &'static Mpi,
    /// In a neighbourhood collective, its lists have an entry for each edge of `graph`.
    pub arguments: Arguments,
    pub graph: Option<&'a Graph>,
    pub rank: usize,
    pub ranks: usize,
    /// How many entries the lists of the input and of the output have.
    pub blocks: [usize; 2],
    pub roles: Roles,
    pub bound: Option<&'a Bound>,
    pub input: Option<CheckedBuffer<'a>>,
    pub output: CheckedBuffer<'a>,
    /// Whether the input and the output may share memory. MPI forbids that, but hosts tolerate it and
    /// programs do it.
    pub overlaps: bool,
}

impl Checker {
    pub fn new(rank: usize, ranks: usize) -> Self {
        Self { rank, ranks, ..Self::default() }
    }

    /// # Safety
    /// The lists that count on this rank are null or have an entry per rank, or per neighbour.
    #[inline(always)]
    pub unsafe fn check(&mut self, mpi: &'static Mpi, arguments: &Arguments) -> Result<Checked<'_>> {
        let Self { rank, ranks, ref mut operators, ref mut graph, ref mut buffers } = *self;
        let [latest_input, latest_output] = buffers;
        let Arguments { function, comm, request, data } = *arguments;
        let is_blocking = function.form == Form::Blocking;
        if data.root as usize >= ranks || !is_blocking && request.is_null() {
            return Err(Stop::Pass(INVALID));
        }
        let (mut arguments, mut blocks, mut is_doubtful) = (*arguments, [ranks; 2], false);
        let graph = match graph {
            _ if !function.collective.follows_graph() => None,
            Some(graph) => Some(graph),
            None => Some(graph.insert(Graph::of(mpi, comm)?)),
        };
        let graph = match graph {
            Some(graph) => {
                // SAFETY: the caller vouches for the lists.
                let edges = unsafe { graph.edges(mpi, &{ arguments })? };
                (arguments.data, blocks, is_doubtful) = (edges.data, edges.blocks, edges.is_doubtful);
                Some(&**graph)
            }
            None => None,
        };
        let bound = match function.collective.reduces() {
            true => Some(operators.bind(mpi, data.op, data.send.datatype)?),
            false => None,
        };
        // It would stop whenever the program is blocked in the host, where the host's own call would not.
        if !is_blocking && bound.is_some_and(|bound| bound.needs_host) {
            return Err(Stop::Pass(HOST_OPERATOR));
        }
        let reduced = bound.map(|bound| &*bound.datatype);
        // SAFETY: the caller vouches for the lists.
        let (roles, input, output) = unsafe {
            let roles = arguments.roles(rank, mpi.in_place());
            let input = match &roles.input {
                Some(side) => Some(CheckedBuffer::new(mpi, side, reduced, blocks[0], latest_input)?),
                None => None,
            };
            (roles, input, CheckedBuffer::new(mpi, &roles.output, reduced, blocks[1], latest_output)?)
        };
        let mut overlaps = false;
        is_doubtful |= output.doubtful.is_some();
        if let Some(input) = &input {
            // Such blocks are equal on all ranks, so this is a mistake that they all make.
            let blocks = if function.collective == Allgather { ranks } else { 1 };
            if matches!(function.collective, Allgather | Alltoall)
                && input.bytes.checked_mul(blocks) != Some(output.bytes)
            {
                return Err(Stop::Pass(INVALID));
            }
            let is_one_buffer =
                roles.is_folded || data.send.address == data.recv.address && !data.send.address.is_null();
            overlaps = input.bytes > 0 && output.bytes > 0 && (is_one_buffer || input.meets(&output));
            is_doubtful |= input.doubtful.is_some() || overlaps && !roles.is_folded && graph.is_none();
        }
        let mut call =
            Checked { mpi, arguments, graph, rank, ranks, blocks, roles, bound, input, output, overlaps };
        // SAFETY: the lists have just been checked.
        unsafe {
            let is_refused = match graph {
                _ if !is_doubtful => false,
                Some(graph) => graph.would_be_refused(mpi, function, &{ data }),
                None => { call }.would_be_refused()?,
            };
            if is_refused {
                return Err(Stop::Pass(INVALID));
            }
            // A halo exchange usually sends from the very array that it receives into.
            call.overlaps = overlaps && (graph.is_none() || { call }.blocks_may_meet());
        }
        Ok(call)
    }
}

impl<'a> Checked<'a> {
    /// Whether fabcoll cannot work in the program's own buffers.
    #[inline(always)]
    pub fn needs_copies(&self) -> bool {
        self.overlaps || self.output.needs_host || self.input.is_some_and(|input| input.needs_host)
    }

    /// The call on the program's own buffers.
    #[inline(always)]
    pub fn raw(&self) -> Call<'a> {
        Call {
            collective: self.arguments.function.collective,
            root: self.arguments.data.root as usize,
            element: self.bound.map_or(1, |bound| bound.datatype.shape.size),
            reduction: self.bound.map(|bound| &bound.reduction),
            input: self.input.map(|input| input.buffer),
            output: self.output.buffer,
        }
    }

    /// Whether a block of the input shares memory with one of the output. Blocks with holes do so if they are
    /// described alike; any other overlap of theirs is a race under the host too.
    unsafe fn blocks_may_meet(&self) -> bool {
        const MOST_PAIRS: usize = 1024;
        let (Some(input), [sent, received]) = (&self.input, self.blocks) else { return false };
        let (Data { send, recv, .. }, output) = (&self.arguments.data, &self.output);
        // SAFETY: the caller vouches for the lists.
        let described = |side: &Side, block| unsafe {
            let datatype = match side.blocks {
                Blocks::Typed { datatypes, .. } => self.mpi.abi().read_handle(datatypes, block),
                _ => side.datatype.0,
            };
            (side.count_of(block) > 0).then(|| (side.address, side.start_of(block), datatype))
        };
        let meet = |from, to| match input.dense_block(from).zip(output.dense_block(to)) {
            Some((from, to)) => from.start.max(to.start) < from.end.min(to.end),
            None => described(send, from).is_some_and(|from| Some(from) == described(recv, to)),
        };
        sent * received > MOST_PAIRS || (0..sent).any(|from| (0..received).any(|to| meet(from, to)))
    }

    #[cold]
    unsafe fn would_be_refused(&self) -> Result<bool> {
        let (mpi, function) = (self.mpi, self.arguments.function);
        let usual = Trial { is_typed: function.is_typed, ..Trial::of(mpi, function.collective) };
        let trial = match self.output.doubtful.or(self.input.and_then(|input| input.doubtful)) {
            Some(datatype) => Trial { datatype, count: 0, ..usual },
            // SAFETY: the caller vouches for the lists.
            None if unsafe { self.is_aliased()? } => {
                // SAFETY: as above.
                let count = unsafe { self.arguments.data.send.count_of(self.rank) }.clamp(0, 2) as _;
                Trial { is_aliased: true, count, ..usual }
            }
            None => return Ok(false),
        };
        Ok(!trial.is_accepted(mpi))
    }

    /// Whether the buffers overlap in the one way that hosts look for: `MPI_IN_PLACE` was meant.
    unsafe fn is_aliased(&self) -> Result<bool> {
        let Data { send, recv, .. } = self.arguments.data;
        // SAFETY: the caller vouches for the lists.
        let (is_as_long, own_block) = unsafe {
            let own_block = |side: Side| -> Result<_> {
                let extent = datatypes::describe(self.mpi, side.datatype)?.0.shape.extent;
                Ok(side.address.wrapping_byte_offset(extent.wrapping_mul(side.start_of(self.rank) as isize)))
            };
            (send.count_of(self.rank) == recv.count_of(self.rank), own_block)
        };
        let has_same_types = match (send.blocks, recv.blocks) {
            (Blocks::Typed { datatypes: sent, .. }, Blocks::Typed { datatypes: received, .. }) => {
                sent == received
            }
            _ => send.datatype == recv.datatype,
        };
        Ok(has_same_types
            && is_as_long
            && match self.arguments.function.collective {
                Allgather | Allgatherv | Gather | Gatherv | Scatter | Scatterv => {
                    own_block(send)? == own_block(recv)?
                }
                _ => send.address == recv.address && send.lists()[0] == recv.lists()[0],
            })
    }
}
