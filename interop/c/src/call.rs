//! The one path of every collective, in every calling mode.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use fabcoll::Collective::{self, *};
use fabcoll::Communicator;
use fabcoll::raw::{self, Buffer, Call, Counts, Reduction};

use crate::communicator::{communicator, fabcoll_comm};
use crate::operators::user_op;
use crate::request::fabcoll_request;
use crate::status::{array, fabcoll_status, guard, is_null};
use crate::topology::FABCOLL_NO_RANK;
use crate::types::{FABCOLL_USER_TYPE, builtin_op, element_type, fabcoll_op, fabcoll_type};

/// How `fabcoll_submit` makes its call.
pub type fabcoll_mode = c_int;
/// As `fabcoll_X`.
pub const FABCOLL_BLOCKING: fabcoll_mode = 0;
/// As `fabcoll_iX`.
pub const FABCOLL_NONBLOCKING: fabcoll_mode = 1;
/// As `fabcoll_X_init`.
pub const FABCOLL_PERSISTENT: fabcoll_mode = 2;

/// For `fabcoll_submit`, from 0: barrier, bcast, reduce, allreduce, allgather, allgatherv, gather,
/// gatherv, scatter, scatterv, alltoall, alltoallv, reduce_scatter, reduce_scatterv, scan, exscan,
/// neighbor_allgather, neighbor_allgatherv, neighbor_alltoall, neighbor_alltoallv.
pub type fabcoll_collective = c_int;

/// A buffer of a `fabcoll_call`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct fabcoll_buffer {
    /// The first element, or `FABCOLL_IN_PLACE`.
    pub data: *mut c_void,
    /// The elements of the vector, or of each block.
    pub count: usize,
    /// In place of `count`, where the collective takes a count per rank or neighbour.
    pub counts: *const usize,
    /// Where those blocks start; NULL if they lie back to back.
    pub displacements: *const usize,
}

/// The arguments of any collective. Those that it does not take are ignored; a bcast uses `recv`.
/// The layout is final: a later release that needs more arguments will add a function.
#[repr(C)]
pub struct fabcoll_call {
    /// Which one.
    pub collective: fabcoll_collective,
    /// The type of both buffers' elements.
    pub datatype: fabcoll_type,
    /// The operator.
    pub op: fabcoll_op,
    /// The root's rank.
    pub root: c_int,
    /// What this rank gives.
    pub send: fabcoll_buffer,
    /// What this rank gets.
    pub recv: fabcoll_buffer,
}

/// What every collective's functions do. It is public for bindings to other languages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_submit(
    call: *const fabcoll_call,
    comm: *mut fabcoll_comm,
    mode: fabcoll_mode,
    request: *mut *mut fabcoll_request,
) -> fabcoll_status {
    // SAFETY: the caller's promises.
    unsafe { submit(call, None, comm, mode, request, |_, _| Ok(())) }
}

/// The ranks at the other ends of a sendrecv, for which a `fabcoll_call` has no room.
#[derive(Clone, Copy)]
pub(crate) struct Peers {
    pub destination: c_int,
    pub source: c_int,
}

/// `fabcoll_submit` for a sendrecv.
pub(crate) unsafe fn submit_message(
    (call, peers): &(fabcoll_call, Peers),
    comm: *mut fabcoll_comm,
    mode: fabcoll_mode,
    request: *mut *mut fabcoll_request,
) -> fabcoll_status {
    // SAFETY: the caller's promises.
    unsafe { submit(call, Some(*peers), comm, mode, request, |_, _| Ok(())) }
}

/// Makes the call, unless `check` refuses it.
#[inline(always)]
pub(crate) unsafe fn submit(
    call: *const fabcoll_call,
    peers: Option<Peers>,
    comm: *mut fabcoll_comm,
    mode: fabcoll_mode,
    request: *mut *mut fabcoll_request,
    check: impl FnOnce(&Call, &Communicator) -> Result<(), String>,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid, and its buffers are held as the header asks.
    guard(|| unsafe {
        let mut request = request.as_mut();
        request.iter_mut().for_each(|request| **request = null_mut());
        let comm = communicator(comm)?;
        let reject = |message| raw::reject(comm, message);
        let arguments = call.as_ref().ok_or_else(|| reject(is_null("call")))?;
        let mut reduction = None;
        let call = arguments.translate(peers, comm, &mut reduction).map_err(reject)?;
        check(&call, comm).map_err(reject)?;
        match (mode, request) {
            (FABCOLL_BLOCKING, _) => raw::run(comm, &call)?,
            (FABCOLL_NONBLOCKING | FABCOLL_PERSISTENT, Some(request)) => {
                *request = fabcoll_request::create(comm, &call, mode == FABCOLL_PERSISTENT)?;
            }
            (FABCOLL_NONBLOCKING | FABCOLL_PERSISTENT, None) => Err(reject(is_null("request")))?,
            _ => Err(reject(format!("{mode} is not a fabcoll_mode")))?,
        }
        Ok(())
    })
}

impl fabcoll_call {
    #[inline]
    pub(crate) fn new(
        collective: Collective,
        datatype: fabcoll_type,
        send: fabcoll_buffer,
        recv: fabcoll_buffer,
    ) -> Self {
        Self { collective: collective as c_int, datatype, op: 0, root: 0, send, recv }
    }

    #[inline]
    pub(crate) fn op(self, op: fabcoll_op) -> Self {
        Self { op, ..self }
    }

    #[inline]
    pub(crate) fn root(self, root: c_int) -> Self {
        Self { root, ..self }
    }

    #[inline(always)]
    unsafe fn translate<'a>(
        &self,
        peers: Option<Peers>,
        comm: &Communicator,
        reduction: &'a mut Option<Reduction>,
    ) -> Result<Call<'a>, String> {
        let collective = *(Collective::ALL.get(self.collective as usize))
            .filter(|collective| **collective != Sendrecv || peers.is_some())
            .ok_or_else(|| format!("{} is not a fabcoll_collective", self.collective))?;
        let root = usize::try_from(if collective.has_root() { self.root } else { 0 })
            .map_err(|_| format!("root {} is negative: ranks go from 0 to {}", self.root, comm.size() - 1))?;
        let element = match collective {
            Barrier => 1,
            _ if collective.reduces() => self.bind_operator(reduction)?,
            _ => self.element_type()?.size(),
        };
        let (input, output) = match peers {
            Some(peers) => (Some(self.send.message(peers.destination)?), self.recv.message(peers.source)?),
            // SAFETY: the caller's lists have an entry per rank or neighbour.
            None if collective.follows_graph() => unsafe { self.buffers_for_neighbors(collective, comm) }?,
            // SAFETY: as above.
            None => unsafe { self.buffers(collective, comm.rank(), comm.size()) }?,
        };
        Ok(Call { collective, root, element, reduction: reduction.as_ref(), input, output })
    }

    #[inline]
    fn element_type(&self) -> Result<fabcoll::raw::ElementType, String> {
        element_type(self.datatype).ok_or_else(|| match self.datatype {
            FABCOLL_USER_TYPE => {
                "FABCOLL_USER_TYPE needs a user's operator; move data as FABCOLL_BYTE".into()
            }
            code => format!("{code} is not a fabcoll_type; use one such as FABCOLL_DOUBLE"),
        })
    }

    /// Returns the size of an element.
    #[inline(always)]
    fn bind_operator(&self, reduction: &mut Option<Reduction>) -> Result<usize, String> {
        if let Some(op) = builtin_op(self.op) {
            let element = self.element_type()?;
            *reduction = Some(Reduction::builtin(element, op).map_err(|error| error.to_string())?);
            return Ok(element.size());
        }
        let unknown = || format!("{} is neither a built-in fabcoll_op nor a live user's operator", self.op);
        let (operator, size) = user_op(self.op).ok_or_else(unknown)?;
        if self.datatype != FABCOLL_USER_TYPE && self.element_type()?.size() != size {
            let given = self.element_type()?;
            return Err(format!(
                "the operator takes {size}-byte elements, not {given}; use FABCOLL_USER_TYPE"
            ));
        }
        *reduction = Some(operator);
        Ok(size)
    }

    /// The input, or `None` in place, and the output.
    #[inline(always)]
    unsafe fn buffers<'a>(
        &self,
        collective: Collective,
        rank: usize,
        ranks: usize,
    ) -> Result<(Option<Buffer<'a>>, Buffer<'a>), String> {
        let at_root = self.root as usize == rank;
        // SAFETY: the caller's lists have an entry per rank.
        let read = |buffer: fabcoll_buffer, ragged| unsafe { buffer.read(ragged, ranks) };
        let send = || read(self.send, matches!(collective, Scatterv | Alltoallv | ReduceScatterv));
        let recv = || read(self.recv, matches!(collective, Allgatherv | Gatherv | Alltoallv));
        Ok(match collective {
            Barrier => (None, Buffer::NONE),
            Bcast => (None, recv()?),
            Reduce | Gather | Gatherv if !at_root => (Some(send()?), Buffer::NONE),
            Scatter | Scatterv if !at_root => (Some(Buffer::NONE), recv()?),
            Scatter | Scatterv if self.recv.is_in_place() => (None, send()?),
            Scatter | Scatterv => (Some(send()?), recv()?),
            ReduceScatterv if self.send.is_in_place() => {
                (None, read(fabcoll_buffer { data: self.recv.data, ..self.send }, true)?)
            }
            ReduceScatterv => {
                let send = send()?;
                // SAFETY: `send` has just found a count per rank there.
                let count = unsafe { *self.send.counts.add(rank) };
                (Some(send), read(fabcoll_buffer { count, ..self.recv }, false)?)
            }
            _ if self.send.is_in_place() => (None, recv()?),
            _ => (Some(send()?), recv()?),
        })
    }

    #[inline]
    unsafe fn buffers_for_neighbors<'a>(
        &self,
        collective: Collective,
        comm: &Communicator,
    ) -> Result<(Option<Buffer<'a>>, Buffer<'a>), String> {
        if self.send.is_in_place() || self.recv.is_in_place() {
            return Err(format!("{collective} has no form with FABCOLL_IN_PLACE; give it two buffers"));
        }
        // The engine refuses a communicator without neighbours.
        let (sent, received) =
            comm.neighbors().map_or((0, 0), |all| (all.destinations().len(), all.sources().len()));
        // SAFETY: the caller's lists have an entry per neighbour.
        unsafe {
            let send = self.send.read(collective == NeighborAlltoallv, sent)?;
            Ok((
                Some(send),
                self.recv.read(matches!(collective, NeighborAllgatherv | NeighborAlltoallv), received)?,
            ))
        }
    }
}

impl fabcoll_buffer {
    #[inline]
    pub(crate) fn equal(data: *const c_void, count: usize) -> Self {
        Self { data: data.cast_mut(), count, counts: null(), displacements: null() }
    }

    #[inline]
    pub(crate) fn ragged(data: *const c_void, counts: *const usize, displacements: *const usize) -> Self {
        Self { data: data.cast_mut(), count: 0, counts, displacements }
    }

    pub(crate) fn is_in_place(&self) -> bool {
        self.data.addr() == 1
    }

    /// As one half of a sendrecv.
    #[inline]
    fn message<'a>(self, peer: c_int) -> Result<Buffer<'a>, String> {
        if peer == FABCOLL_NO_RANK {
            return Ok(Buffer::NONE);
        }
        let peer = usize::try_from(peer).map_err(|_| {
            format!("rank {peer} is negative: give a rank from 0, or FABCOLL_NO_RANK for no message")
        })?;
        if self.is_in_place() {
            return Err("a message cannot be FABCOLL_IN_PLACE; give it a buffer".into());
        }
        let counts = Counts::Message { count: self.count, peer };
        Ok(Buffer { start: self.data.cast(), length: None, counts, layout: None })
    }

    #[inline]
    unsafe fn read<'a>(self, ragged: bool, blocks: usize) -> Result<Buffer<'a>, String> {
        if self.is_in_place() {
            let rule = "it stands for the send buffer (only the root's, if there is a root), or the root's \
                        receive buffer in a scatter";
            return Err(format!("FABCOLL_IN_PLACE is not allowed here: {rule}"));
        }
        // SAFETY: the caller's lists are null or have an entry per block.
        let list = |start: *const usize| unsafe { array(start, blocks, "counts") };
        let counts = match ragged {
            true => {
                let displacements = (!self.displacements.is_null()).then(|| list(self.displacements));
                Counts::Ragged { counts: list(self.counts)?, displacements: displacements.transpose()? }
            }
            false => Counts::Each(self.count),
        };
        Ok(Buffer { start: self.data.cast(), length: None, counts, layout: None })
    }
}
