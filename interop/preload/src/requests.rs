//! The handles by which the program knows the layer's calls.
//!
//! Each is a request of the host's that is never started. So it converts to Fortran's and back, collides
//! with no other, and may stay in an array that goes to the host, which passes over it.

use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Mpi, Request, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::arguments::Form;
use crate::pending::Pending;
use crate::progress;
use crate::tick::Tick;

/// How many handles are kept for later calls. The host gets the rest back, with their memory.
const MOST_SPARE: usize = 256;

/// One of the layer's requests. MPI lets only one thread at a time use a request, or free it.
#[derive(Clone, Copy)]
pub struct Ours {
    pub handle: Request,
    pending: NonNull<Option<Pending>>,
}

// SAFETY: `Pending` is `Send`, and only the thread that has the request follows the pointer.
unsafe impl Send for Ours {}

struct Table {
    /// The spare ones too, so that a repeated call allocates nothing.
    all: FxHashMap<Request, Ours>,
    spare: Vec<Ours>,
}

static TABLE: Mutex<Table> =
    Mutex::new(Table { all: FxHashMap::with_hasher(FxBuildHasher), spare: Vec::new() });
/// While these are zero, the program's requests are all the host's, and need no look-up.
static ACTIVE: AtomicUsize = AtomicUsize::new(0);
static PERSISTENT: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn any_is_active() -> bool {
    ACTIVE.load(Relaxed) > 0
}

#[inline(always)]
pub fn any_exists() -> bool {
    any_is_active() || PERSISTENT.load(Relaxed) > 0
}

/// Gives a started non-blocking call a handle.
#[inline]
pub fn add_started(mpi: &Mpi, pending: Pending) -> Result<Request> {
    let spare = lock(&TABLE).spare.pop();
    let ours = match spare {
        Some(ours) => ours,
        None => add(mpi.inactive_request()?),
    };
    // SAFETY: nothing else has a spare request.
    unsafe { *ours.pending.as_ptr() = Some(pending) };
    ACTIVE.fetch_add(1, Relaxed);
    Ok(ours.handle)
}

/// Gives a persistent call a handle.
pub fn add_persistent(mpi: &Mpi, pending: Pending) -> Result<Request> {
    let handle = mpi.inactive_collective()?;
    // SAFETY: the program does not have the handle yet.
    unsafe { *add(handle).pending.as_ptr() = Some(pending) };
    PERSISTENT.fetch_add(1, Relaxed);
    Ok(handle)
}

#[cold]
fn add(handle: Request) -> Ours {
    let ours = Ours { handle, pending: NonNull::from(Box::leak(Box::new(None))) };
    lock(&TABLE).all.insert(handle, ours);
    ours
}

/// Visits the layer's requests in an array of the program's, with their indices.
///
/// # Safety
/// The array holds `count` handles, which this thread may use for as long as it keeps what `visit` gets.
#[inline]
pub unsafe fn find(mpi: &Mpi, array: *const Request, count: usize, mut visit: impl FnMut(usize, Ours)) {
    let table = lock(&TABLE);
    for index in 0..count {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(ours) = table.all.get(&Request(mpi.abi().read_handle(array, index)))
                && ours.pending.as_ref().is_some()
            {
                visit(index, *ours);
            }
        }
    }
}

impl Ours {
    #[inline]
    pub fn pending(&mut self) -> &mut Pending {
        // SAFETY: `find` was promised that this thread has the request.
        unsafe { self.pending.as_mut() }.as_mut().expect("a request in use has its call")
    }

    /// Starts a persistent call that is inactive.
    pub fn start(mut self) -> crate::outcome::Result<()> {
        self.pending().start()?;
        progress::keep_pace(Tick::now());
        ACTIVE.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Follows [`Pending::conclude`], and says whether the program must give up the handle.
    #[inline]
    pub fn deactivate(mut self, mpi: &Mpi) -> bool {
        ACTIVE.fetch_sub(1, Relaxed);
        if self.pending().function.form == Form::Persistent {
            return false;
        }
        // SAFETY: as in `pending`.
        unsafe { *self.pending.as_ptr() = None };
        let mut table = lock(&TABLE);
        if table.spare.len() < MOST_SPARE {
            table.spare.push(self);
        } else {
            drop(table);
            self.remove();
            mpi.free_request(self.handle).ok();
        }
        true
    }

    /// Drops a persistent call that is inactive. Its handle is the host's to free.
    pub fn forget(self) {
        PERSISTENT.fetch_sub(1, Relaxed);
        self.remove();
    }

    #[cold]
    fn remove(self) {
        lock(&TABLE).all.remove(&self.handle);
        // SAFETY: `add` made this box, and the table no longer leads to it.
        drop(unsafe { Box::from_raw(self.pending.as_ptr()) });
    }
}

/// Gives the spare handles back. Any that the program still has are the host's from now on.
pub fn stop(mpi: &Mpi) -> Result<()> {
    [&ACTIVE, &PERSISTENT].iter().for_each(|count| count.store(0, Relaxed));
    let spare = std::mem::take(&mut lock(&TABLE).spare);
    spare.iter().try_for_each(|ours| mpi.free_request(ours.handle))
}
