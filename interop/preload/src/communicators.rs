//! Follows MPI's communicators. Each gets its twin at its first collective, so no constructor needs
//! intercepting, and loses it when it is freed.

use std::cell::{Cell, UnsafeCell};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fabcoll::{Communicator, raw};
use fabcoll_host_mpi::{Comm, Keyval, Mpi};

use crate::buffers::Lists;
use crate::datatypes::LatestDatatype;
use crate::intercept::OnHost;
use crate::operators::LatestOperators;
use crate::{GPU_RUNTIME, INTERCOMMUNICATOR, INVALID, OTHER_JOB, Reason, Result, Stop, gpu};

/// fabcoll's side of an MPI communicator.
pub struct Twin {
    pub communicator: Communicator,
    pub rank: usize,
    pub size: usize,
    pub latest: Latest,
}

/// What the latest call worked out, so that one like it neither asks again nor allocates.
#[derive(Default)]
pub struct Latest {
    pub operators: LatestOperators,
    /// These two are for the input and the output.
    pub datatypes: [LatestDatatype; 2],
    pub lists: [Lists; 2],
}

/// A twin, or why the communicator has none.
type Verdict = std::result::Result<Twin, Reason>;

/// A handle. While it is being freed it belongs to one thread, since MPI may reuse it at any moment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    handle: usize,
    freed_by: Option<libc::pthread_t>,
}

impl Key {
    fn live(comm: Comm) -> Self {
        Self { handle: comm.0, freed_by: None }
    }

    fn leaving(comm: Comm) -> Self {
        // SAFETY: it has no preconditions.
        Self { handle: comm.0, freed_by: Some(unsafe { libc::pthread_self() }) }
    }
}

/// `None` until the first collective.
static KNOWN: Mutex<BTreeMap<Key, Option<Box<UnsafeCell<Verdict>>>>> = Mutex::new(BTreeMap::new());

/// Counts freed communicators. MPI reuses handles, so each free voids every thread's [`Recent`].
static FREED: AtomicU64 = AtomicU64::new(1);

/// Twins are dropped later, outside MPI, which may hold a lock that a user's operator is waiting for.
static RETIRED: Mutex<Vec<Verdict>> = Mutex::new(Vec::new());

/// A thread's latest look-ups, which spare it the lock on [`KNOWN`].
pub struct Recent([Cell<(Comm, u64, *mut Verdict)>; 16]);

impl Recent {
    pub const fn new() -> Self {
        Self([const { Cell::new((Comm(0), 0, null_mut())) }; 16])
    }
}

pub struct Communicators {
    job: Mutex<Option<Communicator>>,
    keyval: Keyval,
    gpu_at_start: bool,
}

impl Communicators {
    pub fn new(mpi: &Mpi, job: Communicator, gpu_at_start: bool) -> Result<Self> {
        Ok(Self { job: Mutex::new(Some(job)), keyval: mpi.create_keyval(on_free)?, gpu_at_start })
    }

    /// The twin of `comm`, made now, collectively, if this is its first call.
    ///
    /// # Safety
    /// The result is used only during one collective on `comm`; MPI allows no two at once.
    #[inline(always)]
    pub unsafe fn twin<'a>(&self, mpi: &Mpi, comm: Comm, recent: &Recent) -> Result<&'a mut Twin> {
        let slot = &recent.0[comm.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60];
        let freed = FREED.load(Acquire);
        let (known, as_of, mut verdict) = slot.get();
        if (known, as_of) != (comm, freed) {
            verdict = self.look_up(mpi, comm)?;
            slot.set((comm, freed, verdict));
        }
        // SAFETY: the verdict lives until `comm` is freed, and the caller has it alone.
        unsafe { &mut *verdict }.as_mut().map_err(|reason| Stop::Pass(reason))
    }

    #[cold]
    fn look_up(&self, mpi: &Mpi, comm: Comm) -> Result<*mut Verdict> {
        if comm == mpi.null_comm() || comm.0 == 0 {
            return Err(Stop::Pass(INVALID));
        }
        let key = {
            let (known, leaving) = (lock(&KNOWN), Key::leaving(comm));
            let key = if known.contains_key(&leaving) { leaving } else { Key::live(comm) };
            match known.get(&key) {
                Some(Some(verdict)) => return Ok(verdict.get()),
                _ => key,
            }
        };
        drop_retired();
        let verdict = Box::new(UnsafeCell::new(match self.make_twin(mpi, comm) {
            Err(Stop::Pass(reason)) => Err(reason),
            made => Ok(made?),
        }));
        if key == Key::live(comm) && comm != mpi.world() && comm != mpi.alone() {
            // SAFETY: `on_free` reads the value as a handle.
            unsafe { mpi.attach(comm, self.keyval, without_provenance_mut(comm.0))? };
        }
        Ok(lock(&KNOWN).entry(key).or_default().insert(verdict).get())
    }

    fn make_twin(&self, mpi: &Mpi, comm: Comm) -> Result<Twin> {
        if self.gpu_at_start {
            return Err(Stop::Pass(GPU_RUNTIME));
        }
        if mpi.is_inter(comm)? {
            return Err(Stop::Pass(INTERCOMMUNICATOR));
        }
        let members = mpi.world_ranks(comm)?.ok_or(Stop::Pass(OTHER_JOB))?;
        let job = lock(&self.job).as_ref().map(raw::share).ok_or(Stop::Pass(INVALID))?;
        let mut has_gpu = false;
        let made = raw::communicator_of(&job, &members, |mine, all| {
            has_gpu = gpu::allgather_and_ask(mpi, comm, mine, all).map_err(|error| error.to_string())?;
            Ok(())
        });
        if has_gpu {
            return Err(Stop::Pass(GPU_RUNTIME));
        }
        let communicator = made?;
        Ok(Twin { rank: communicator.rank(), size: members.len(), communicator, latest: Latest::default() })
    }

    /// Ends fabcoll's job, whatever communicators the program has left unfreed.
    pub fn close(&self) -> Result<()> {
        drop_retired();
        let job = lock(&self.job).take();
        Ok(job.map_or(Ok(()), raw::end_job)?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn drop_retired() {
    let retired = std::mem::take(&mut *lock(&RETIRED));
    drop(retired);
}

/// Has the host `free` a communicator. The program's attribute callbacks may make collectives on it
/// meanwhile, even after the layer's own attribute has gone.
pub fn while_freeing(comm: Comm, free: OnHost) -> c_int {
    let (live, leaving) = (Key::live(comm), Key::leaving(comm));
    let mut known = lock(&KNOWN);
    let verdict = known.remove(&live).flatten();
    known.insert(leaving, verdict);
    drop(known);
    // Another thread may be given the handle before the host returns.
    FREED.fetch_add(1, Release);
    let code = free();
    if code == 0 {
        retire(leaving);
    } else {
        let mut known = lock(&KNOWN);
        let verdict = known.remove(&leaving).flatten();
        known.insert(live, verdict);
    }
    code
}

/// Tells of the communicators that the host frees by itself.
unsafe extern "C" fn on_free(_: Comm, _: c_int, handle: *mut c_void, _: *mut c_void) -> c_int {
    retire(Key::live(Comm(handle.addr())));
    0
}

fn retire(key: Key) {
    let verdict = lock(&KNOWN).remove(&key).flatten();
    FREED.fetch_add(1, Release);
    lock(&RETIRED).extend(verdict.map(|verdict| verdict.into_inner()));
}
