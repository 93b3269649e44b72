//! Turns a large-count call into a classic one, for hosts older than MPI 4.
//!
//! Programs such as mpi4py call `MPI_Allreduce_c` whenever any library defines it, as this one does.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use fabcoll::Collective::{Alltoallv, ReduceScatterv};
use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Comm, Datatype, Op, Request};

use crate::arguments::{Arguments, Data, Side};
use crate::chain::{self, Next};

/// `MPI_ERR_COUNT` in every ABI.
const COUNT_ERROR: c_int = 2;

type Question = Next<unsafe extern "C-unwind" fn(Comm, *mut c_int) -> c_int>;

// SAFETY: this and the next four are the standard's signatures.
static RANK: Question = unsafe { Next::named("PMPI_Comm_rank") };
// SAFETY: see `RANK`.
static SIZE: Question = unsafe { Next::named("PMPI_Comm_size") };
// SAFETY: see `RANK`.
static REMOTE_SIZE: Question = unsafe { Next::named("PMPI_Comm_remote_size") };
// SAFETY: see `RANK`.
static IS_INTER: Question = unsafe { Next::named("PMPI_Comm_test_inter") };
static RAISE: Next<unsafe extern "C-unwind" fn(Comm, c_int) -> c_int> =
    // SAFETY: see `RANK`.
    unsafe { Next::named("PMPI_Comm_call_errhandler") };

/// The host may read a call's lists until its request is freed, so they stay until it reuses that handle.
static KEPT: Mutex<BTreeMap<usize, Vec<Vec<c_int>>>> = Mutex::new(BTreeMap::new());

/// Holds one call's narrowed lists.
pub struct Narrowing<'a> {
    arguments: &'a Arguments,
    lists: Vec<Vec<c_int>>,
    overflowed: bool,
    /// Without the host's ABI there is no asking for a topology, and so for the length of its lists.
    is_unknown: bool,
}

impl<'a> Narrowing<'a> {
    pub fn new(arguments: &'a Arguments) -> Self {
        Self { arguments, lists: Vec::new(), overflowed: false, is_unknown: false }
    }

    /// Makes the classic call, unless a number did not fit.
    ///
    /// # Safety
    /// `request` is null, or where the call leaves its request.
    pub unsafe fn finish(self, request: *mut Request, call: impl FnOnce() -> c_int) -> c_int {
        if self.is_unknown {
            return chain::UNAVAILABLE;
        }
        if self.overflowed {
            // SAFETY: it takes no pointers.
            unsafe { RAISE.required()(self.arguments.comm, COUNT_ERROR) };
            return COUNT_ERROR;
        }
        let code = call();
        match chain::mpi() {
            _ if code != 0 || request.is_null() => {}
            // SAFETY: the call has written the handle.
            Ok(mpi) => drop(lock(&KEPT).insert(unsafe { mpi.abi().read_handle(request, 0) }, self.lists)),
            Err(_) => std::mem::forget(self.lists),
        }
        code
    }

    fn number(&mut self, large: i64) -> c_int {
        self.overflowed |= c_int::try_from(large).is_err();
        large as c_int
    }

    /// How many entries of `list` MPI reads on this rank.
    fn entries(&mut self, list: *const i64) -> usize {
        let Arguments { function, comm, data: Data { root, send, recv, .. }, .. } = *self.arguments;
        let collective = function.collective;
        if collective.follows_graph() {
            let topology =
                chain::mpi().ok().and_then(|mpi| mpi.topology(comm).ok()?).filter(|_| !list.is_null());
            self.is_unknown |= chain::mpi().is_err();
            let degrees = topology.map_or([0; 2], |found| [found.destinations.len(), found.sources.len()]);
            // One list may serve both buffers.
            let degree_of =
                |side: Side, degree| if side.lists().contains(&Some(list.into())) { degree } else { 0 };
            return degree_of(send, degrees[0]).max(degree_of(recv, degrees[1]));
        }
        let ask = |question: &Question| {
            let mut answer = 0;
            // SAFETY: each question writes one `int`.
            unsafe { question.required()(comm, &mut answer) };
            answer
        };
        let inter = ask(&IS_INTER) != 0;
        let at_root = if inter { root < 0 } else { root == ask(&RANK) };
        // `MPI_IN_PLACE` is 1 or -1, and makes an alltoallv's send lists meaningless.
        let replaced = collective == Alltoallv
            && (send.address as isize).unsigned_abs() == 1
            && !recv.lists().contains(&Some(list.into()));
        if list.is_null() || replaced || (collective.has_root() && !at_root) {
            return 0;
        }
        ask(if inter && collective != ReduceScatterv { &REMOTE_SIZE } else { &SIZE }) as usize
    }
}

/// An argument of a large-count call.
pub trait Narrow {
    type Classic;

    /// # Safety
    /// The argument is valid for the call that `narrowing` describes.
    unsafe fn narrow(self, narrowing: &mut Narrowing) -> Self::Classic;
}

impl Narrow for i64 {
    type Classic = c_int;

    unsafe fn narrow(self, narrowing: &mut Narrowing) -> c_int {
        narrowing.number(self)
    }
}

impl Narrow for *const i64 {
    type Classic = *const c_int;

    unsafe fn narrow(self, narrowing: &mut Narrowing) -> *const c_int {
        // SAFETY: the list has as many entries as MPI would read.
        let entry = |rank| unsafe { *self.add(rank) };
        let list: Vec<_> = (0..narrowing.entries(self)).map(|rank| narrowing.number(entry(rank))).collect();
        let address = if list.is_empty() { std::ptr::null() } else { list.as_ptr() };
        narrowing.lists.push(list);
        address
    }
}

macro_rules! unchanged {
    ($($type:ty),*) => {$(
        impl Narrow for $type {
            type Classic = Self;

            unsafe fn narrow(self, _: &mut Narrowing) -> Self {
                self
            }
        }
    )*};
}

unchanged!(*mut c_void, *const isize, *const Datatype, c_int, usize, Comm, Datatype, Op);
