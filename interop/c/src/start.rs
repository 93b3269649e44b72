//! Starting and ending a job.

use std::ffi::{c_int, c_void};

use fabcoll::{Communicator, Config, raw};
use fabcoll_host_mpi::{Comm, Library, Mpi};

use crate::communicator::{create, fabcoll_comm, take};
use crate::status::{FABCOLL_ERROR_STARTUP, Failure, Result, fabcoll_status, guard, is_null};

/// Gathers every rank's `bytes` bytes from `mine` into `all`, in rank order. Returns 0 on success.
pub type fabcoll_exchange = Option<
    unsafe extern "C" fn(mine: *const c_void, all: *mut c_void, bytes: usize, context: *mut c_void) -> c_int,
>;

/// Joins the ranks that the launcher started; without one, this is rank 0 of 1. Collective.
/// A program that also uses MPI calls `fabcoll_init_from_mpi` instead. However a job starts, other
/// threads may read the environment meanwhile, but not change it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_init(world: *mut *mut fabcoll_comm) -> fabcoll_status {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { create(world, || Ok(Some(fabcoll::init()?))) }
}

/// Joins `size` ranks that can reach each other through `exchange`, which is used only during this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_init_with_allgather(
    rank: c_int,
    size: c_int,
    exchange: fabcoll_exchange,
    context: *mut c_void,
    world: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    let join = || {
        let exchange = exchange.ok_or_else(|| Failure::argument(is_null("exchange")))?;
        if !(0..size).contains(&rank) {
            return Err(Failure::argument(format_args!("rank {rank} is not one of {size} ranks")));
        }
        let allgather = |mine: &[u8], all: &mut [u8]| {
            // SAFETY: `all` has room for a block from every rank.
            match unsafe { exchange(mine.as_ptr().cast(), all.as_mut_ptr().cast(), mine.len(), context) } {
                0 => Ok(()),
                code => Err(format!("the exchange function returned {code}")),
            }
        };
        Ok(Some(fabcoll::init_with_allgather(Config::from_env()?, rank as usize, size as usize, allgather)?))
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { create(world, join) }
}

/// Joins the ranks of an `MPI_Comm`, given as an integer, of the shared MPI library that the process
/// has initialised. Collective over those ranks. The `fabcoll_init_from_mpi` macro does the cast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_init_from_mpi_handle(
    mpi_comm: usize,
    world: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointer is null or valid.
    unsafe {
        create(world, || join_through_mpi(|mpi| Ok(Comm(mpi_comm & mpi.abi().handle_mask()))).map(Some))
    }
}

/// The same for a Fortran handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_init_from_mpi_fortran(
    mpi_comm: c_int,
    world: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { create(world, || join_through_mpi(|mpi| Ok(mpi.comm_from_fortran(mpi_comm)?)).map(Some)) }
}

fn join_through_mpi(handle: impl FnOnce(&Mpi) -> Result<Comm>) -> Result<Communicator> {
    let mpi = Library::in_process().and_then(Mpi::bind).map_err(|error| {
        Failure::new(FABCOLL_ERROR_STARTUP, format_args!("{error}; use fabcoll_init_with_allgather"))
    })?;
    if !mpi.is_running() {
        return Err(Failure::new(FABCOLL_ERROR_STARTUP, "MPI is not running: call MPI_Init first"));
    }
    let comm = handle(&mpi)?;
    if comm.0 == 0 || comm == mpi.null_comm() || mpi.is_inter(comm)? {
        return Err(Failure::argument("the MPI communicator is null or an intercommunicator"));
    }
    Ok(raw::init_through_root(
        Config::from_env()?,
        mpi.rank(comm)?,
        mpi.size(comm)?,
        |mine, all| mpi.gather_bytes(comm, mine, all).map_err(|error| error.to_string()),
        |all, mine| mpi.scatter_bytes(comm, all, mine).map_err(|error| error.to_string()),
    )?)
}

/// Ends the job that a `fabcoll_init` function began, and sets `world` to NULL. Collective.
/// Communicators made from it can only be freed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_finalize(world: *mut *mut fabcoll_comm) -> fabcoll_status {
    // SAFETY: the caller's pointer is null or valid.
    guard(|| Ok(unsafe { take(world) }?.map_or(Ok(()), raw::end_job)?))
}
