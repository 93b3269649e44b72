//! Every collective in its blocking, non-blocking and persistent forms, with classic and with large counts.

use std::ffi::c_int;
use std::ptr::null_mut;

use fabcoll::Collective::*;
use fabcoll_host_mpi::{Comm, Datatype, Op, Request};

use super::{Address, Handle};
use crate::arguments::{Arguments, Data, Form, Function, Side};
use crate::chain::UNAVAILABLE;
use crate::intercept::intercept;
use crate::narrow::{Narrow, Narrowing};

/// Defines one form. `$request` is its last parameter, if it has one.
macro_rules! form {
    (classic $prefix:literal $name:expr, $function:expr, $data:expr, $comm:ident,
        ($($argument:ident: $type:ty),*) $($request:ident)?) => {
        const _: () = {
            #[allow(dead_code)]
            type Count = c_int;
            export!(@ concat!($prefix, $name), any_tool: true, next, ($($argument: $type),* $(, $request: *mut Request)?) {
                let request = [$($request,)? null_mut()][0];
                intercept(Arguments { function: const { &$function }, comm: $comm, request, data: $data }, &move |_request| {
                    $(let $request = _request;)?
                    next.get().map_or(UNAVAILABLE, |host| host($($argument),* $(, $request)?))
                })
            });
        };
    };
    (large $prefix:literal $name:expr, $function:expr, $data:expr, $comm:ident,
        ($($argument:ident: $type:ty),*) $($request:ident)?) => {
        const _: () = {
            type Count = i64;
            type Classic = unsafe extern "C-unwind" fn($(<$type as Narrow>::Classic),* $(, $request: *mut Request)?) -> c_int;
            // SAFETY: this is the standard's signature.
            static CLASSIC: crate::chain::Next<Classic> = unsafe { crate::chain::Next::named(concat!("P", $prefix, $name)) };
            export!(@ concat!($prefix, $name, "_c"), any_tool: true, next, ($($argument: $type),* $(, $request: *mut Request)?) {
                let request = [$($request,)? null_mut()][0];
                let arguments = Arguments { function: const { &$function }, comm: $comm, request, data: $data };
                intercept(arguments, &|request| {
                    $(let $request = request;)?
                    if let Some(large) = next.get() {
                        return large($($argument),* $(, $request)?);
                    }
                    let Some(classic) = CLASSIC.get() else { return UNAVAILABLE };
                    let mut narrowing = Narrowing::new(&arguments);
                    $(let $argument = $argument.narrow(&mut narrowing);)*
                    narrowing.finish(request, || classic($($argument),* $(, $request)?))
                })
            });
        };
    };
}

/// Defines the three forms of a collective with one width of counts.
macro_rules! forms {
    ($width:ident $name:literal $lower:literal $collective:ident ($($argument:ident: $type:ty),*) $data:expr) => {
        form!($width "MPI_" $name, function($lower, $lower, $collective, Form::Blocking), $data, comm,
            ($($argument: $type,)* comm: Comm));
        form!($width "MPI_" concat!("I", $lower), function(concat!("i", $lower), $lower, $collective, Form::NonBlocking),
            $data, comm, ($($argument: $type,)* comm: Comm) request);
        forms!(@init $width "MPI_" $name $lower $collective ($($argument: $type),*) $data);
    };
    (@init $width:ident $prefix:literal $name:literal $lower:literal $collective:ident
        ($($argument:ident: $type:ty),*) $data:expr) => {
        form!($width $prefix concat!($name, "_init"), function(concat!($lower, "_init"), $lower, $collective, Form::Persistent),
            $data, comm, ($($argument: $type,)* comm: Comm, info: Handle) request);
    };
}

/// `Count` is `int`, and then `MPI_Count` or `MPI_Aint`. Open MPI 4's persistent forms begin with `MPIX_`.
macro_rules! collectives {
    ($($name:literal $lower:literal $collective:ident $parameters:tt => $data:expr;)*) => {$(
        forms!(classic $name $lower $collective $parameters $data);
        forms!(large $name $lower $collective $parameters $data);
        forms!(@init classic "MPIX_" $name $lower $collective $parameters $data);
    )*};
}

const fn function(
    name: &'static str,
    blocking: &'static str,
    collective: fabcoll::Collective,
    form: Form,
) -> Function {
    let family =
        if matches!(collective, ReduceScatter | ReduceScatterv) { collective.name() } else { blocking };
    Function { name, family, collective, is_typed: matches!(blocking.as_bytes(), [.., b'w']), form }
}

forms!(classic "Barrier" "barrier" Barrier () Data::new(Side::UNUSED, Side::UNUSED));
forms!(@init classic "MPIX_" "Barrier" "barrier" Barrier () Data::new(Side::UNUSED, Side::UNUSED));

collectives! {
    "Bcast" "bcast" Bcast (buffer: Address, count: Count, datatype: Datatype, root: c_int)
        => Data::new(Side::UNUSED, Side::one(buffer, count, datatype)).root(root);

    "Reduce" "reduce" Reduce (send: Address, recv: Address, count: Count, datatype: Datatype, op: Op, root: c_int)
        => Data::reducing(Side::one(send, count, datatype), recv, op).root(root);

    "Allreduce" "allreduce" Allreduce (send: Address, recv: Address, count: Count, datatype: Datatype, op: Op)
        => Data::reducing(Side::one(send, count, datatype), recv, op);

    "Scan" "scan" Scan (send: Address, recv: Address, count: Count, datatype: Datatype, op: Op)
        => Data::reducing(Side::one(send, count, datatype), recv, op);

    "Exscan" "exscan" Exscan (send: Address, recv: Address, count: Count, datatype: Datatype, op: Op)
        => Data::reducing(Side::one(send, count, datatype), recv, op);

    "Reduce_scatter_block" "reduce_scatter_block" ReduceScatter
        (send: Address, recv: Address, count: Count, datatype: Datatype, op: Op)
        => Data::reducing(Side::per_rank(send, count, datatype), recv, op);

    "Reduce_scatter" "reduce_scatter" ReduceScatterv
        (send: Address, recv: Address, counts: *const Count, datatype: Datatype, op: Op)
        => Data::reducing(Side::adjacent(send, counts, datatype), recv, op);

    "Allgather" "allgather" Allgather (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype)
        => Data::new(Side::one(send, send_count, send_type), Side::per_rank(recv, recv_count, recv_type));

    "Allgatherv" "allgatherv" Allgatherv (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, counts: *const Count, starts: *const Count, recv_type: Datatype)
        => Data::new(Side::one(send, send_count, send_type), Side::placed(recv, counts, starts, recv_type));

    "Gather" "gather" Gather (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype, root: c_int)
        => Data::new(Side::one(send, send_count, send_type), Side::per_rank(recv, recv_count, recv_type))
            .root(root);

    "Gatherv" "gatherv" Gatherv (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, counts: *const Count, starts: *const Count, recv_type: Datatype, root: c_int)
        => Data::new(Side::one(send, send_count, send_type), Side::placed(recv, counts, starts, recv_type))
            .root(root);

    "Scatter" "scatter" Scatter (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype, root: c_int)
        => Data::new(Side::per_rank(send, send_count, send_type), Side::one(recv, recv_count, recv_type))
            .root(root);

    "Scatterv" "scatterv" Scatterv (send: Address, counts: *const Count, starts: *const Count,
        send_type: Datatype, recv: Address, recv_count: Count, recv_type: Datatype, root: c_int)
        => Data::new(Side::placed(send, counts, starts, send_type), Side::one(recv, recv_count, recv_type))
            .root(root);

    "Alltoall" "alltoall" Alltoall (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype)
        => Data::new(Side::per_rank(send, send_count, send_type), Side::per_rank(recv, recv_count, recv_type));

    "Alltoallv" "alltoallv" Alltoallv
        (send: Address, send_counts: *const Count, send_starts: *const Count, send_type: Datatype,
        recv: Address, recv_counts: *const Count, recv_starts: *const Count, recv_type: Datatype)
        => Data::new(Side::placed(send, send_counts, send_starts, send_type),
            Side::placed(recv, recv_counts, recv_starts, recv_type));

    "Alltoallw" "alltoallw" Alltoallv
        (send: Address, send_counts: *const Count, send_offsets: *const Count, send_types: *const Datatype,
        recv: Address, recv_counts: *const Count, recv_offsets: *const Count, recv_types: *const Datatype)
        => Data::new(Side::typed(send, send_counts, send_offsets, send_types),
            Side::typed(recv, recv_counts, recv_offsets, recv_types));

    "Neighbor_allgather" "neighbor_allgather" NeighborAllgatherv (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype)
        => Data::new(Side::one(send, send_count, send_type), Side::per_rank(recv, recv_count, recv_type));

    "Neighbor_allgatherv" "neighbor_allgatherv" NeighborAllgatherv (send: Address, send_count: Count,
        send_type: Datatype, recv: Address, counts: *const Count, starts: *const Count, recv_type: Datatype)
        => Data::new(Side::one(send, send_count, send_type), Side::placed(recv, counts, starts, recv_type));

    "Neighbor_alltoall" "neighbor_alltoall" NeighborAlltoallv (send: Address, send_count: Count, send_type: Datatype,
        recv: Address, recv_count: Count, recv_type: Datatype)
        => Data::new(Side::per_rank(send, send_count, send_type), Side::per_rank(recv, recv_count, recv_type));

    "Neighbor_alltoallv" "neighbor_alltoallv" NeighborAlltoallv
        (send: Address, send_counts: *const Count, send_starts: *const Count, send_type: Datatype,
        recv: Address, recv_counts: *const Count, recv_starts: *const Count, recv_type: Datatype)
        => Data::new(Side::placed(send, send_counts, send_starts, send_type),
            Side::placed(recv, recv_counts, recv_starts, recv_type));

    "Neighbor_alltoallw" "neighbor_alltoallw" NeighborAlltoallv
        (send: Address, send_counts: *const Count, send_offsets: *const isize, send_types: *const Datatype,
        recv: Address, recv_counts: *const Count, recv_offsets: *const isize, recv_types: *const Datatype)
        => Data::new(Side::typed(send, send_counts, send_offsets, send_types),
            Side::typed(recv, recv_counts, recv_offsets, recv_types));
}
