//! Communicators made from other communicators.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use fabcoll::{Communicator, raw};

use crate::status::{Failure, Result, array, fabcoll_status, guard, is_null, place};

/// An ordered group of ranks.
pub struct fabcoll_comm(pub(crate) Communicator);

#[inline]
pub(crate) unsafe fn communicator<'a>(comm: *const fabcoll_comm) -> Result<&'a Communicator> {
    // SAFETY: the caller's pointer is null or valid.
    let handle = unsafe { comm.as_ref() };
    handle.map(|comm| &comm.0).ok_or_else(|| Failure::argument(NO_COMMUNICATOR))
}

const NO_COMMUNICATOR: &str =
    "`comm` is NULL: it has not been made, it has been freed, or this rank is not one of its members";
const NEW_PLACE: &str = "the place for the new communicator";

/// Stores what `make` gives at `out`, and NULL if it gives nothing or fails.
pub(crate) unsafe fn create(
    out: *mut *mut fabcoll_comm,
    make: impl FnOnce() -> Result<Option<Communicator>>,
) -> fabcoll_status {
    guard(|| {
        // SAFETY: the caller's pointer is null or valid.
        let out = unsafe { place(out, NEW_PLACE) }?;
        *out = null_mut();
        *out = make()?.map_or(null_mut(), |made| Box::into_raw(Box::new(fabcoll_comm(made))));
        Ok(())
    })
}

/// The same for a collective call on `parent`, whose other ranks must not be left waiting.
pub(crate) unsafe fn derive(
    parent: *mut fabcoll_comm,
    out: *mut *mut fabcoll_comm,
    make: impl FnOnce(&Communicator) -> fabcoll::Result<Option<Communicator>>,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        match out.is_null() {
            true => guard(|| Err(raw::reject(communicator(parent)?, is_null(NEW_PLACE)).into())),
            false => create(out, || Ok(make(communicator(parent)?)?)),
        }
    }
}

/// The caller's list for a collective call on `comm`, which is null or valid for `length` entries.
pub(crate) unsafe fn unsigned(
    comm: &Communicator,
    start: *const c_int,
    length: usize,
    name: &str,
) -> fabcoll::Result<Vec<usize>> {
    // SAFETY: the caller's promise.
    let list = unsafe { array(start, length, name) }.map_err(|message| raw::reject(comm, message))?;
    let negative = |entry| raw::reject(comm, format!("{entry} in `{name}` is negative"));
    list.iter().map(|&entry| usize::try_from(entry).map_err(|_| negative(entry))).collect()
}

/// Takes a communicator back from the caller, whose handle becomes NULL.
pub(crate) unsafe fn take(comm: *mut *mut fabcoll_comm) -> Result<Option<Communicator>> {
    // SAFETY: the caller's pointer is null or valid, and a handle is null or a box from `create`.
    unsafe {
        let handle = std::mem::replace(place(comm, "comm")?, null_mut());
        Ok((!handle.is_null()).then(|| Box::from_raw(handle).0))
    }
}

/// This process's rank, from 0; or -1 if `comm` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_rank(comm: *const fabcoll_comm) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { comm.as_ref() }.map_or(-1, |comm| comm.0.rank() as c_int)
}

/// The number of ranks; or 0 if `comm` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_size(comm: *const fabcoll_comm) -> c_int {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { comm.as_ref() }.map_or(0, |comm| comm.0.size() as c_int)
}

/// Groups the ranks by `color`, ordered by `key` and then by rank. A negative color gets NULL. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_split(
    comm: *mut fabcoll_comm,
    color: c_int,
    key: c_int,
    part: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe { derive(comm, part, |comm| comm.split(color.try_into().ok(), key.into())) }
}

/// Groups the ranks that share memory. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_split_by_node(
    comm: *mut fabcoll_comm,
    node: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe { derive(comm, node, |comm| comm.split_by_node().map(Some)) }
}

/// Makes a communicator of the same ranks, whose calls are independent of this one's. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_dup(
    comm: *mut fabcoll_comm,
    copy: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe { derive(comm, copy, |comm| comm.dup().map(Some)) }
}

/// Makes a communicator of the `count` listed ranks, in that order. The others get NULL. Collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_from_ranks(
    comm: *mut fabcoll_comm,
    ranks: *const c_int,
    count: usize,
    part: *mut *mut fabcoll_comm,
) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe { derive(comm, part, |comm| comm.from_ranks(&unsigned(comm, ranks, count, "ranks")?)) }
}

/// Frees a communicator made from another, and sets it to NULL. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_comm_free(comm: *mut *mut fabcoll_comm) -> fabcoll_status {
    // SAFETY: the caller's pointer is null or valid.
    guard(|| unsafe { take(comm) }.map(drop))
}

/// Says that this rank cannot make its next call, so that its peers fail with `reason` instead of waiting.
/// Returns `FABCOLL_ERROR_ARGUMENT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_fail(comm: *mut fabcoll_comm, reason: *const c_char) -> fabcoll_status {
    // SAFETY: the caller's pointers are null or valid.
    guard(|| unsafe {
        let reason = if reason.is_null() { c"no reason given" } else { CStr::from_ptr(reason) };
        Err(raw::reject(communicator(comm)?, reason.to_string_lossy()).into())
    })
}
