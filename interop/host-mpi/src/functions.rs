//! The tables of MPI's functions, bound by their `PMPI_` names. An error handler may throw through any.

use std::ffi::{c_char, c_int, c_void};

use crate::{Comm, Datatype, Library, Op, Request, Result};

type In = *const c_void;
type Out = *mut c_void;
type Ints = *const c_int;
type IntOut = *mut c_int;
/// Where MPI stores a handle. It must start as zero, since MPICH writes only the low half.
type HandleOut = *mut usize;
type CountOut = *mut i64;
type OnDup = unsafe extern "C" fn(usize, c_int, Out, Out, Out, IntOut) -> c_int;
type OnError = unsafe extern "C" fn(Out, IntOut);
pub(crate) type CreateKeyval = unsafe extern "C-unwind" fn(OnDup, OnFree, IntOut, Out) -> c_int;

/// MPI calls this when it destroys a watched communicator or datatype, before it can reuse the handle.
/// `handle` has no stray bits, which MPI's own first argument may.
pub type OnFree =
    unsafe extern "C-unwind" fn(usize, keyval: c_int, handle: usize, extra: *mut c_void) -> c_int;

/// Room for an `MPI_Status` of any ABI.
pub(crate) type Status = [usize; 4];

macro_rules! function_table {
    ($(#[$doc:meta])* $visibility:vis struct $table:ident {
        $($field:ident = $name:ident($($argument:ident: $type:ty),*);)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        $visibility struct $table {
            $(#[doc = concat!("`", stringify!($name), "`.")]
            pub $field: unsafe extern "C-unwind" fn($($argument: $type),*) -> c_int,)*
        }

        impl $table {
            pub(crate) fn bind(library: &Library) -> Result<Self> {
                // SAFETY: the signatures are the standard's.
                unsafe { Ok(Self { $($field: library.function(concat!("P", stringify!($name)))?,)* }) }
            }
        }
    };
}

function_table! {
    /// MPI's blocking collectives and `MPI_Sendrecv`, with its own arguments. [`crate::Mpi::check`] reads their
    /// results.
    pub struct Collectives {
        barrier = MPI_Barrier(comm: Comm);
        bcast = MPI_Bcast(buffer: Out, count: c_int, datatype: Datatype, root: c_int, comm: Comm);
        reduce = MPI_Reduce(send: In, recv: Out, count: c_int, datatype: Datatype, op: Op, root: c_int,
            comm: Comm);
        allreduce = MPI_Allreduce(send: In, recv: Out, count: c_int, datatype: Datatype, op: Op, comm: Comm);
        allgather = MPI_Allgather(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, comm: Comm);
        allgatherv = MPI_Allgatherv(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_counts: Ints, displacements: Ints, recv_type: Datatype, comm: Comm);
        gather = MPI_Gather(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, root: c_int, comm: Comm);
        gatherv = MPI_Gatherv(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_counts: Ints, displacements: Ints, recv_type: Datatype, root: c_int, comm: Comm);
        scatter = MPI_Scatter(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, root: c_int, comm: Comm);
        scatterv = MPI_Scatterv(send: In, send_counts: Ints, displacements: Ints, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, root: c_int, comm: Comm);
        alltoall = MPI_Alltoall(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, comm: Comm);
        alltoallv = MPI_Alltoallv(send: In, send_counts: Ints, send_displacements: Ints, send_type: Datatype,
            recv: Out, recv_counts: Ints, recv_displacements: Ints, recv_type: Datatype, comm: Comm);
        alltoallw = MPI_Alltoallw(send: In, send_counts: Ints, send_offsets: Ints, send_types: *const Datatype,
            recv: Out, recv_counts: Ints, recv_offsets: Ints, recv_types: *const Datatype, comm: Comm);
        reduce_scatter_block = MPI_Reduce_scatter_block(send: In, recv: Out, recv_count: c_int,
            datatype: Datatype, op: Op, comm: Comm);
        reduce_scatter = MPI_Reduce_scatter(send: In, recv: Out, recv_counts: Ints,
            datatype: Datatype, op: Op, comm: Comm);
        scan = MPI_Scan(send: In, recv: Out, count: c_int, datatype: Datatype, op: Op, comm: Comm);
        exscan = MPI_Exscan(send: In, recv: Out, count: c_int, datatype: Datatype, op: Op, comm: Comm);
        neighbor_allgather = MPI_Neighbor_allgather(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, comm: Comm);
        neighbor_allgatherv = MPI_Neighbor_allgatherv(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_counts: Ints, displacements: Ints, recv_type: Datatype, comm: Comm);
        neighbor_alltoall = MPI_Neighbor_alltoall(send: In, send_count: c_int, send_type: Datatype,
            recv: Out, recv_count: c_int, recv_type: Datatype, comm: Comm);
        neighbor_alltoallv = MPI_Neighbor_alltoallv(send: In, send_counts: Ints, send_displacements: Ints,
            send_type: Datatype, recv: Out, recv_counts: Ints, recv_displacements: Ints, recv_type: Datatype,
            comm: Comm);
        neighbor_alltoallw = MPI_Neighbor_alltoallw(send: In, send_counts: Ints, send_offsets: *const isize,
            send_types: *const Datatype, recv: Out, recv_counts: Ints, recv_offsets: *const isize,
            recv_types: *const Datatype, comm: Comm);
        sendrecv = MPI_Sendrecv(send: In, send_count: c_int, send_type: Datatype, to: c_int, send_tag: c_int,
            recv: Out, recv_count: c_int, recv_type: Datatype, from: c_int, recv_tag: c_int, comm: Comm,
            status: Out);
    }
}

function_table! {
    /// What the methods of [`crate::Mpi`] are made of.
    pub(crate) struct Support {
        init = MPI_Init(argc: IntOut, argv: Out);
        initialized = MPI_Initialized(flag: IntOut);
        finalize = MPI_Finalize();
        finalized = MPI_Finalized(flag: IntOut);
        get_library_version = MPI_Get_library_version(text: *mut c_char, length: IntOut);
        error_string = MPI_Error_string(code: c_int, text: *mut c_char, length: IntOut);
        comm_call_errhandler = MPI_Comm_call_errhandler(comm: Comm, code: c_int);
        comm_create_errhandler = MPI_Comm_create_errhandler(on_error: OnError, handler: HandleOut);
        comm_set_errhandler = MPI_Comm_set_errhandler(comm: Comm, handler: usize);
        errhandler_free = MPI_Errhandler_free(handler: HandleOut);
        comm_rank = MPI_Comm_rank(comm: Comm, rank: IntOut);
        comm_size = MPI_Comm_size(comm: Comm, size: IntOut);
        comm_test_inter = MPI_Comm_test_inter(comm: Comm, flag: IntOut);
        comm_split = MPI_Comm_split(comm: Comm, color: c_int, key: c_int, new: *mut Comm);
        comm_free = MPI_Comm_free(comm: *mut Comm);
        cart_create = MPI_Cart_create(comm: Comm, dimensions: c_int, sizes: Ints, periodic: Ints, reorder: c_int,
            new: *mut Comm);
        dist_graph_create_adjacent = MPI_Dist_graph_create_adjacent(comm: Comm, in_degree: c_int, sources: Ints,
            in_weights: Ints, out_degree: c_int, destinations: Ints, out_weights: Ints, info: usize,
            reorder: c_int, new: *mut Comm);
        topo_test = MPI_Topo_test(comm: Comm, kind: IntOut);
        cartdim_get = MPI_Cartdim_get(comm: Comm, dimensions: IntOut);
        cart_get = MPI_Cart_get(comm: Comm, room: c_int, sizes: IntOut, periodic: IntOut, coordinates: IntOut);
        cart_shift = MPI_Cart_shift(comm: Comm, dimension: c_int, distance: c_int, source: IntOut,
            destination: IntOut);
        graph_neighbors_count = MPI_Graph_neighbors_count(comm: Comm, rank: c_int, degree: IntOut);
        graph_neighbors = MPI_Graph_neighbors(comm: Comm, rank: c_int, room: c_int, neighbors: IntOut);
        dist_graph_neighbors_count = MPI_Dist_graph_neighbors_count(comm: Comm, in_degree: IntOut,
            out_degree: IntOut, is_weighted: IntOut);
        dist_graph_neighbors = MPI_Dist_graph_neighbors(comm: Comm, in_room: c_int, sources: IntOut,
            in_weights: IntOut, out_room: c_int, destinations: IntOut, out_weights: IntOut);
        comm_group = MPI_Comm_group(comm: Comm, group: HandleOut);
        group_translate_ranks = MPI_Group_translate_ranks(from: usize, count: c_int, ranks: Ints, to: usize,
            translated: IntOut);
        group_free = MPI_Group_free(group: HandleOut);
        comm_create_keyval = MPI_Comm_create_keyval(on_dup: OnDup, on_free: OnFree, keyval: IntOut,
            extra: Out);
        comm_set_attr = MPI_Comm_set_attr(comm: Comm, keyval: c_int, value: Out);
        ibarrier = MPI_Ibarrier(comm: Comm, request: *mut Request);
        iallreduce = MPI_Iallreduce(send: In, recv: Out, count: c_int, datatype: Datatype, op: Op, comm: Comm,
            request: *mut Request);
        irecv = MPI_Irecv(buffer: Out, count: c_int, datatype: Datatype, source: c_int, tag: c_int,
            comm: Comm, request: *mut Request);
        recv_init = MPI_Recv_init(buffer: Out, count: c_int, datatype: Datatype, source: c_int, tag: c_int,
            comm: Comm, request: *mut Request);
        send = MPI_Send(buffer: In, count: c_int, datatype: Datatype, to: c_int, tag: c_int, comm: Comm);
        start = MPI_Start(request: *mut Request);
        test = MPI_Test(request: *mut Request, done: IntOut, status: *mut Status);
        wait = MPI_Wait(request: *mut Request, status: *mut Status);
        request_free = MPI_Request_free(request: *mut Request);
        type_create_keyval = MPI_Type_create_keyval(on_dup: OnDup, on_free: OnFree, keyval: IntOut,
            extra: Out);
        type_set_attr = MPI_Type_set_attr(datatype: Datatype, keyval: c_int, value: Out);
        type_size = MPI_Type_size_x(datatype: Datatype, size: CountOut);
        type_get_extent = MPI_Type_get_extent_x(datatype: Datatype, lower: CountOut, extent: CountOut);
        type_get_true_extent = MPI_Type_get_true_extent_x(datatype: Datatype, lower: CountOut,
            extent: CountOut);
        type_get_envelope = MPI_Type_get_envelope(datatype: Datatype, integers: IntOut, addresses: IntOut,
            datatypes: IntOut, combiner: IntOut);
        type_get_contents = MPI_Type_get_contents(datatype: Datatype, max_integers: c_int,
            max_addresses: c_int, max_datatypes: c_int, integers: IntOut, addresses: *mut isize,
            datatypes: *mut Datatype);
        type_create_hindexed = MPI_Type_create_hindexed(blocks: c_int, lengths: Ints, offsets: *const isize,
            old: Datatype, new: *mut Datatype);
        type_commit = MPI_Type_commit(datatype: *mut Datatype);
        type_free = MPI_Type_free(datatype: *mut Datatype);
        pack = MPI_Pack(from: In, count: c_int, datatype: Datatype, to: Out, room: c_int, position: IntOut,
            comm: Comm);
        unpack = MPI_Unpack(from: In, length: c_int, position: IntOut, to: Out, count: c_int,
            datatype: Datatype, comm: Comm);
        op_commutative = MPI_Op_commutative(op: Op, flag: IntOut);
        reduce_local = MPI_Reduce_local(left: In, right: Out, count: c_int, datatype: Datatype, op: Op);
    }
}

function_table! {
    /// Present from MPI 4.0, where the classic calls fail on a type built with large counts.
    pub(crate) struct LargeCounts {
        type_get_envelope = MPI_Type_get_envelope_c(datatype: Datatype, integers: CountOut,
            addresses: CountOut, large_counts: CountOut, datatypes: CountOut, combiner: IntOut);
        type_get_contents = MPI_Type_get_contents_c(datatype: Datatype, max_integers: i64, max_addresses: i64,
            max_large_counts: i64, max_datatypes: i64, integers: IntOut, addresses: *mut isize,
            large_counts: *mut isize, datatypes: *mut Datatype);
    }
}
