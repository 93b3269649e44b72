//! The arguments of each collective and message, written once for its three forms.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use fabcoll::Collective::*;

use crate::call::{
    FABCOLL_BLOCKING, FABCOLL_NONBLOCKING, FABCOLL_PERSISTENT, fabcoll_submit, submit_message,
};
use crate::call::{Peers, fabcoll_buffer as Buffer, fabcoll_call as Call};
use crate::communicator::fabcoll_comm;
use crate::request::fabcoll_request;
use crate::status::fabcoll_status;
use crate::topology::FABCOLL_NO_RANK;
use crate::types::{fabcoll_op, fabcoll_type};

macro_rules! collectives {
    ($submit:ident: $($(#[$doc:meta])* $blocking:ident, $nonblocking:ident, $persistent:ident
        ($($argument:ident: $type:ty),*) => $call:expr;)*) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $blocking($($argument: $type,)* comm: *mut fabcoll_comm) -> fabcoll_status {
            // SAFETY: the caller keeps the header's rules.
            unsafe { $submit(&$call, comm, FABCOLL_BLOCKING, null_mut()) }
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $nonblocking(
            $($argument: $type,)* comm: *mut fabcoll_comm, request: *mut *mut fabcoll_request,
        ) -> fabcoll_status {
            // SAFETY: the caller keeps the header's rules.
            unsafe { $submit(&$call, comm, FABCOLL_NONBLOCKING, request) }
        }

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $persistent(
            $($argument: $type,)* comm: *mut fabcoll_comm, request: *mut *mut fabcoll_request,
        ) -> fabcoll_status {
            // SAFETY: the caller keeps the header's rules.
            unsafe { $submit(&$call, comm, FABCOLL_PERSISTENT, request) }
        }
    )*};
}

/// A call whose buffers are both described by one count.
#[inline]
fn even(
    which: fabcoll::Collective,
    send: *const c_void,
    recv: *mut c_void,
    count: usize,
    datatype: fabcoll_type,
) -> Call {
    Call::new(which, datatype, Buffer::equal(send, count), Buffer::equal(recv, count))
}

collectives! { fabcoll_submit:
    /// No rank leaves before all have entered.
    fabcoll_barrier, fabcoll_ibarrier, fabcoll_barrier_init() => even(Barrier, null(), null_mut(), 0, 0);

    /// Copies the root's `count` elements to every rank.
    fabcoll_bcast, fabcoll_ibcast, fabcoll_bcast_init
    (buffer: *mut c_void, count: usize, datatype: fabcoll_type, root: c_int)
        => even(Bcast, null(), buffer, count, datatype).root(root);

    /// Combines the ranks' vectors at the root.
    fabcoll_reduce, fabcoll_ireduce, fabcoll_reduce_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, op: fabcoll_op, root: c_int)
        => even(Reduce, send, recv, count, datatype).op(op).root(root);

    /// Combines the ranks' vectors at every rank. All get the same bits.
    fabcoll_allreduce, fabcoll_iallreduce, fabcoll_allreduce_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, op: fabcoll_op)
        => even(Allreduce, send, recv, count, datatype).op(op);

    /// Gives every rank every rank's block of `count` elements.
    fabcoll_allgather, fabcoll_iallgather, fabcoll_allgather_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type)
        => even(Allgather, send, recv, count, datatype);

    /// An allgather of blocks of any lengths. Wherever `displacements` is NULL, blocks lie back to back.
    fabcoll_allgatherv, fabcoll_iallgatherv, fabcoll_allgatherv_init
    (send: *const c_void, send_count: usize,
        recv: *mut c_void, counts: *const usize, displacements: *const usize, datatype: fabcoll_type)
        => Call::new(Allgatherv, datatype,
            Buffer::equal(send, send_count), Buffer::ragged(recv, counts, displacements));

    /// Gives the root every rank's block of `count` elements.
    fabcoll_gather, fabcoll_igather, fabcoll_gather_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, root: c_int)
        => even(Gather, send, recv, count, datatype).root(root);

    /// A gather of blocks of any lengths. Only the root needs `recv`, `counts` and `displacements`.
    fabcoll_gatherv, fabcoll_igatherv, fabcoll_gatherv_init
    (send: *const c_void, send_count: usize,
        recv: *mut c_void, counts: *const usize, displacements: *const usize,
        datatype: fabcoll_type, root: c_int)
        => Call::new(Gatherv, datatype,
            Buffer::equal(send, send_count), Buffer::ragged(recv, counts, displacements)).root(root);

    /// Gives every rank its block of `count` elements from the root.
    fabcoll_scatter, fabcoll_iscatter, fabcoll_scatter_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, root: c_int)
        => even(Scatter, send, recv, count, datatype).root(root);

    /// A scatter of blocks of any lengths. Only the root needs `send`, `counts` and `displacements`.
    fabcoll_scatterv, fabcoll_iscatterv, fabcoll_scatterv_init
    (send: *const c_void, counts: *const usize, displacements: *const usize,
        recv: *mut c_void, recv_count: usize, datatype: fabcoll_type, root: c_int)
        => Call::new(Scatterv, datatype,
            Buffer::ragged(send, counts, displacements), Buffer::equal(recv, recv_count)).root(root);

    /// Every rank sends every rank a block of `count` elements.
    fabcoll_alltoall, fabcoll_ialltoall, fabcoll_alltoall_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type)
        => even(Alltoall, send, recv, count, datatype);

    /// An alltoall of blocks of any lengths.
    fabcoll_alltoallv, fabcoll_ialltoallv, fabcoll_alltoallv_init
    (send: *const c_void, send_counts: *const usize, send_displacements: *const usize,
        recv: *mut c_void, recv_counts: *const usize, recv_displacements: *const usize,
        datatype: fabcoll_type)
        => Call::new(Alltoallv, datatype,
            Buffer::ragged(send, send_counts, send_displacements),
            Buffer::ragged(recv, recv_counts, recv_displacements));

    /// Combines vectors of one block per rank, and gives every rank its block of `count` elements.
    /// In place, `recv` holds the whole vector, and the result is left at its start.
    fabcoll_reduce_scatter, fabcoll_ireduce_scatter, fabcoll_reduce_scatter_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, op: fabcoll_op)
        => even(ReduceScatter, send, recv, count, datatype).op(op);

    /// A reduce_scatter into blocks of any lengths.
    fabcoll_reduce_scatterv, fabcoll_ireduce_scatterv, fabcoll_reduce_scatterv_init
    (send: *const c_void, recv: *mut c_void, counts: *const usize, datatype: fabcoll_type, op: fabcoll_op)
        => Call::new(ReduceScatterv, datatype,
            Buffer::ragged(send, counts, null()), Buffer::equal(recv, 0)).op(op);

    /// Gives rank r the combination of the vectors of ranks 0 to r.
    fabcoll_scan, fabcoll_iscan, fabcoll_scan_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, op: fabcoll_op)
        => even(Scan, send, recv, count, datatype).op(op);

    /// Gives rank r the combination of the vectors of ranks 0 to r - 1. Rank 0's `recv` is left alone.
    fabcoll_exscan, fabcoll_iexscan, fabcoll_exscan_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type, op: fabcoll_op)
        => even(Exscan, send, recv, count, datatype).op(op);

    /// Sends `count` elements to each of this rank's destinations, and gets a block of as many from each source.
    /// In all neighbour collectives, the blocks of `FABCOLL_NO_RANK` keep their place and are left alone.
    fabcoll_neighbor_allgather, fabcoll_ineighbor_allgather, fabcoll_neighbor_allgather_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type)
        => even(NeighborAllgather, send, recv, count, datatype);

    /// A neighbor_allgather of blocks of any lengths. The lists have an entry for each source.
    fabcoll_neighbor_allgatherv, fabcoll_ineighbor_allgatherv, fabcoll_neighbor_allgatherv_init
    (send: *const c_void, send_count: usize,
        recv: *mut c_void, counts: *const usize, displacements: *const usize, datatype: fabcoll_type)
        => Call::new(NeighborAllgatherv, datatype,
            Buffer::equal(send, send_count), Buffer::ragged(recv, counts, displacements));

    /// A halo exchange: sends each destination its own block of `count` elements, and gets one from each source.
    fabcoll_neighbor_alltoall, fabcoll_ineighbor_alltoall, fabcoll_neighbor_alltoall_init
    (send: *const c_void, recv: *mut c_void, count: usize, datatype: fabcoll_type)
        => even(NeighborAlltoall, send, recv, count, datatype);

    /// A neighbor_alltoall of blocks of any lengths. The lists have an entry for each destination or source.
    fabcoll_neighbor_alltoallv, fabcoll_ineighbor_alltoallv, fabcoll_neighbor_alltoallv_init
    (send: *const c_void, send_counts: *const usize, send_displacements: *const usize,
        recv: *mut c_void, recv_counts: *const usize, recv_displacements: *const usize,
        datatype: fabcoll_type)
        => Call::new(NeighborAlltoallv, datatype,
            Buffer::ragged(send, send_counts, send_displacements),
            Buffer::ragged(recv, recv_counts, recv_displacements));
}

/// A sendrecv, of whose halves each is a buffer and its peer.
#[inline]
fn message(
    (send, destination): (Buffer, c_int),
    (recv, source): (Buffer, c_int),
    datatype: fabcoll_type,
) -> (Call, Peers) {
    (Call::new(Sendrecv, datatype, send, recv), Peers { destination, source })
}

#[inline]
fn nothing() -> (Buffer, c_int) {
    (Buffer::equal(null(), 0), FABCOLL_NO_RANK)
}

collectives! { submit_message:
    /// Sends `count` elements to `destination`, whose recv must have as many bytes. Messages between two ranks
    /// arrive in the order in which they were started. A send may not end until its recv has started.
    fabcoll_send, fabcoll_isend, fabcoll_send_init
    (send: *const c_void, count: usize, datatype: fabcoll_type, destination: c_int)
        => message((Buffer::equal(send, count), destination), nothing(), datatype);

    /// Receives the next message of `source`, which has exactly `count` elements.
    fabcoll_recv, fabcoll_irecv, fabcoll_recv_init
    (recv: *mut c_void, count: usize, datatype: fabcoll_type, source: c_int)
        => message(nothing(), (Buffer::equal(recv, count), source), datatype);

    /// A send and a recv at once. A rank can send to itself only here, where it is also the source.
    fabcoll_sendrecv, fabcoll_isendrecv, fabcoll_sendrecv_init
    (send: *const c_void, send_count: usize, destination: c_int,
        recv: *mut c_void, recv_count: usize, source: c_int, datatype: fabcoll_type)
        => message((Buffer::equal(send, send_count), destination),
            (Buffer::equal(recv, recv_count), source), datatype);
}
