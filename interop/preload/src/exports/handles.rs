//! The functions that start MPI, and those that make or free communicators and datatypes.

use std::ffi::c_int;

use fabcoll_host_mpi::{Comm, Datatype};

use super::{Address, Handle};
use crate::chain::UNAVAILABLE;
use crate::communicators::Origin;
use crate::{communicators, datatypes, layer};

export!("Init", next, (argc: Address, argv: Address) {
    layer::start_after(next.required()(argc, argv))
});

export!("Init_thread", next, (argc: Address, argv: Address, required: c_int, provided: Address) {
    layer::start_after(next.required()(argc, argv, required, provided))
});

/// Gives `note` the handle that a successful call has left in `place`, and returns the call's `code`.
unsafe fn after<H>(
    code: c_int,
    place: *mut H,
    note: impl FnOnce(&'static layer::Layer, usize) -> c_int,
) -> c_int {
    match layer::running().filter(|_| code == 0) {
        // SAFETY: the host has just written the handle.
        Some(layer) => note(layer, unsafe { layer.mpi.abi().read_handle(place, 0) }),
        None => code,
    }
}

/// Each takes the arguments listed, and then the place for the new communicator.
macro_rules! constructors {
    ($($name:literal ($($argument:ident: $type:ty),*) of $origin:expr;)*) => {$(
        export!($name, next, ($($argument: $type,)* new: *mut Comm) {
            after(next.get().map_or(UNAVAILABLE, |host| host($($argument,)* new)), new, |layer, comm| {
                let adopted = communicators::adopt(Comm(comm), $origin);
                adopted.map_or_else(|error| layer.fail(concat!("MPI_", $name), Comm(comm), error), |()| 0)
            })
        });
    )*};
}

constructors! {
    "Comm_dup"(comm: Comm) of Origin::Parent(comm);
    "Comm_dup_with_info"(comm: Comm, info: Handle) of Origin::Parent(comm);
    "Comm_split"(comm: Comm, color: c_int, key: c_int) of Origin::Parent(comm);
    "Comm_split_type"(comm: Comm, kind: c_int, key: c_int, info: Handle) of Origin::Parent(comm);
    "Comm_create"(comm: Comm, group: Handle) of Origin::Parent(comm);
    "Comm_create_group"(comm: Comm, group: Handle, tag: c_int) of Origin::Parent(comm);
    "Comm_create_from_group"(group: Handle, tag: Address, info: Handle, handler: Handle) of Origin::Group;
    "Intercomm_merge"(inter: Comm, is_high: c_int) of Origin::Intercommunicator;
    "Cart_create"(comm: Comm, dimensions: c_int, sizes: Address, periods: Address, reorder: c_int) of Origin::Parent(comm);
    "Cart_sub"(comm: Comm, kept: Address) of Origin::Parent(comm);
    "Graph_create"(comm: Comm, nodes: c_int, ends: Address, edges: Address, reorder: c_int) of Origin::Parent(comm);
    "Dist_graph_create"(comm: Comm, nodes: c_int, sources: Address, degrees: Address, destinations: Address,
        weights: Address, info: Handle, reorder: c_int) of Origin::Parent(comm);
    "Dist_graph_create_adjacent"(comm: Comm, in_degree: c_int, sources: Address, in_weights: Address,
        out_degree: c_int, destinations: Address, out_weights: Address, info: Handle, reorder: c_int) of Origin::Parent(comm);
}

unsafe fn after_idup(code: c_int, parent: Comm, new: *mut Comm) -> c_int {
    // SAFETY: hosts write the handle at once, as their own Fortran bindings need.
    unsafe {
        after(code, new, |_, comm| {
            communicators::expect(Comm(comm), parent);
            0
        })
    }
}

export!("Comm_idup", next, (comm: Comm, new: *mut Comm, request: Address) {
    after_idup(next.required()(comm, new, request), comm, new)
});

export!("Comm_idup_with_info", next, (comm: Comm, info: Handle, new: *mut Comm, request: Address) {
    // mpi4py does this itself where no library has the function. Hints may be ignored.
    static IDUP: Next<unsafe extern "C-unwind" fn(Comm, *mut Comm, Address) -> c_int> =
        // SAFETY: this is the standard's signature.
        unsafe { Next::named("PMPI_Comm_idup") };
    let code = next.get().map_or_else(|| IDUP.required()(comm, new, request), |host| host(comm, info, new, request));
    after_idup(code, comm, new)
});

unsafe fn free(place: *mut Comm, on_host: impl FnOnce() -> c_int) -> c_int {
    match layer::running().filter(|_| !place.is_null()) {
        Some(layer) => {
            // SAFETY: the program passes a handle.
            communicators::while_freeing(Comm(unsafe { layer.mpi.abi().read_handle(place, 0) }), on_host)
        }
        None => on_host(),
    }
}

export!("Comm_free", next, (comm: *mut Comm) { free(comm, || next.required()(comm)) });

export!("Comm_disconnect", next, (comm: *mut Comm) { free(comm, || next.required()(comm)) });

unsafe fn after_datatype(code: c_int, place: *mut Datatype, is_committed: bool) -> c_int {
    // SAFETY: the caller passes the host's place.
    unsafe {
        after(code, place, |layer, datatype| {
            datatypes::watch(layer.mpi, Datatype(datatype), is_committed);
            0
        })
    }
}

export!("Type_commit", next, (datatype: *mut Datatype) { after_datatype(next.required()(datatype), datatype, true) });

export!("Type_dup", next, (old: Datatype, new: *mut Datatype) { after_datatype(next.required()(old, new), new, false) });
