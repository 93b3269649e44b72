//! Follows MPI's communicators, from the call that makes one until the host destroys it.
//!
//! Each gets its twin in its constructor, since a non-blocking first collective may not wait for the other
//! ranks. An attribute tells of its end. The program's own attribute callbacks may run after that and make
//! collectives, and MPICH may run them all long after `MPI_Comm_free`. So a twin outlasts the attribute, but
//! then serves only a communicator that still has the very same group.
//!
//! A constructor costs one small allgather of the host's. The first blocking collective of all the ranks adds a
//! small allreduce. `MPI_Comm_idup` may not wait, so its result is set up by its first blocking collective.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use fabcoll::{Communicator, raw};
use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Comm, Group, Keyval, Mpi};
use rustc_hash::FxHashMap;

use crate::checked::Checker;
use crate::gpu;
use crate::outcome::{
    GPU_RUNTIME, NESTED, NOT_SET_UP, OTHER_JOB, Reason, Result, Stop, TOO_MANY, UNKNOWN_COMMUNICATOR,
};
use crate::race::Turns;

/// fabcoll's side of an MPI communicator.
pub struct Twin {
    pub link: Link,
    pub checker: Checker,
    pub identity: Identity,
    pub turns: Turns,
    /// Whether it may be a session's, and so be used after `MPI_Finalize` has ended the layer.
    pub may_outlive: bool,
}

/// What a communicator was made from.
#[derive(Clone, Copy)]
pub enum Origin {
    Parent(Comm),
    Group,
    Intercommunicator,
}

/// What a communicator inherits.
#[derive(Clone, Copy)]
struct Descent {
    is_within_world: bool,
    may_outlive: bool,
}

/// How a communicator's calls reach fabcoll. It changes at the same call on every rank.
pub enum Link {
    Refused(Reason),
    /// Made by `MPI_Comm_idup`, which may not wait.
    Missing,
    /// Programs often load a GPU runtime after making their communicators, so the first call that may wait asks again.
    Provisional(Communicator),
    Settled(Communicator),
}

/// Tells a communicator from later ones with its handle.
#[derive(Clone, Copy, PartialEq)]
pub struct Identity(Comm, u64);

struct Entry {
    twin: RefCell<Twin>,
    identity: Identity,
    /// This rank and the number of ranks.
    place: (usize, usize),
    descent: Descent,
}

// SAFETY: only a collective borrows the twin, and MPI allows one at a time on a communicator.
unsafe impl Sync for Entry {}

enum Life {
    /// It may not be usable yet, and so cannot take an attribute.
    Unwatched,
    Watched,
    Departed(Group),
}

type Known = (Life, Arc<Entry>);

/// What all twins share.
struct Common {
    mpi: &'static Mpi,
    world: Communicator,
    keyval: Keyval,
    has_gpu: bool,
}

static COMMON: OnceLock<Common> = OnceLock::new();
static KNOWN: LazyLock<Mutex<FxHashMap<Comm, Known>>> = LazyLock::new(Mutex::default);
/// Dropped when the next communicator is made. One may be freed from an attribute's callback, where MPI holds a lock
/// that a user's operator is waiting for.
static RETIRED: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());
/// Grows with each communicator that comes or goes, which voids every thread's `RECENT`.
static GENERATION: AtomicU64 = AtomicU64::new(1);

thread_local! {
    /// A thread's latest look-ups. It has no destructor, so that collectives work in exit handlers.
    static RECENT: [Cell<(Identity, *const Entry)>; 16] =
        const { [const { Cell::new((Identity(Comm(0), 0), null())) }; 16] };
}

fn common() -> &'static Common {
    COMMON.get().expect("the layer has started")
}

pub fn start(mpi: &'static Mpi, world: &Communicator) -> Result<()> {
    let (keyval, has_gpu) = (mpi.comm_keyval(on_free)?, gpu::on_any_rank(mpi, mpi.world())?);
    COMMON.get_or_init(|| Common { mpi, world: raw::share(world), keyval, has_gpu });
    let link = if has_gpu { Link::Refused(GPU_RUNTIME) } else { Link::Provisional(raw::share(world)) };
    let descent = Descent { is_within_world: true, may_outlive: false };
    remember(mpi.world(), Life::Watched, (world.rank(), world.size()), descent, link);
    remember(mpi.alone(), Life::Watched, (0, 1), descent, Link::new(mpi.alone())?);
    Ok(())
}

/// Sets up a communicator that the host has just made. Collective.
pub fn adopt(comm: Comm, origin: Origin) -> Result<()> {
    let Common { mpi, keyval, .. } = common();
    // A profiling tool makes two exports see one call.
    if comm == mpi.null_comm() || matches!(lock(&KNOWN).get(&comm), Some((Life::Watched, _))) {
        return Ok(());
    }
    make_room(comm);
    if mpi.is_inter(comm)? {
        return Ok(());
    }
    let inherited = match origin {
        Origin::Parent(parent) => entry_of_parent(parent).map(|parent| parent.descent),
        _ => None,
    };
    let may_outlive = matches!(origin, Origin::Group) || inherited.is_some_and(|parent| parent.may_outlive);
    // Other jobs may lack the layer, so this is found out without asking them.
    let is_within_world =
        inherited.is_some_and(|parent| parent.is_within_world) || mpi.is_within_world(comm)?;
    // If fabcoll has failed, the first collective tries again and says so.
    let link =
        if is_within_world { Link::new(comm).unwrap_or(Link::Missing) } else { Link::Refused(OTHER_JOB) };
    mpi.watch_comm(comm, *keyval)?;
    remember(
        comm,
        Life::Watched,
        (mpi.rank(comm)?, mpi.size(comm)?),
        Descent { is_within_world, may_outlive },
        link,
    );
    Ok(())
}

/// Notes the handle of a duplicate that the host has begun to make.
pub fn expect(comm: Comm, parent: Comm) {
    make_room(comm);
    if let Some(parent) = entry_of_parent(parent) {
        let link = if parent.descent.is_within_world { Link::Missing } else { Link::Refused(OTHER_JOB) };
        remember(comm, Life::Unwatched, parent.place, parent.descent, link);
    }
}

fn remember(comm: Comm, life: Life, place: (usize, usize), descent: Descent, link: Link) {
    let identity = Identity(comm, GENERATION.fetch_add(1, Release));
    let twin = RefCell::new(Twin {
        link,
        checker: Checker::new(place.0, place.1),
        identity,
        turns: Turns::default(),
        may_outlive: descent.may_outlive,
    });
    lock(&KNOWN).insert(comm, (life, Arc::new(Entry { twin, identity, place, descent })));
}

fn make_room(comm: Comm) {
    forget(comm, |_| true);
    let retired = std::mem::take(&mut *lock(&RETIRED));
    drop(retired);
}

fn forget(comm: Comm, is_meant: impl Fn(&Known) -> bool) {
    let mut known = lock(&KNOWN);
    let gone = known.get(&comm).is_some_and(is_meant).then(|| known.remove(&comm)).flatten();
    drop(known);
    let Some((life, entry)) = gone else { return };
    lock(&RETIRED).push(entry);
    if let Life::Departed(group) = life {
        common().mpi.free_group(group).ok();
    }
}

/// Has the host `free` a communicator.
pub fn while_freeing(comm: Comm, free: impl FnOnce() -> c_int) -> c_int {
    let identity = entry_of(comm).map(|entry| entry.identity);
    let code = free();
    // Another thread may have been given the handle by now.
    forget(comm, |(life, entry)| matches!(life, Life::Departed(_)) && Some(entry.identity) == identity);
    code
}

/// The program's own callbacks may still make collectives, so the entry is only marked.
unsafe extern "C-unwind" fn on_free(_: usize, _: c_int, handle: usize, _: *mut c_void) -> c_int {
    let (comm, mpi) = (Comm(handle), common().mpi);
    let group = if mpi.is_running() { mpi.group(comm).ok() } else { None };
    let mut known = lock(&KNOWN);
    GENERATION.fetch_add(1, Release);
    match (known.get_mut(&comm), group) {
        (Some((life, _)), Some(group)) => *life = Life::Departed(group),
        _ => std::mem::forget(known.remove(&comm)),
    }
    0
}

/// For a handle as a constructor was given it, with whatever else its register held.
fn entry_of_parent(comm: Comm) -> Option<Arc<Entry>> {
    entry_of(Comm(comm.0 & common().mpi.abi().handle_mask()))
}

/// The entry of a communicator that the program is using, which is watched from now on.
fn entry_of(comm: Comm) -> Option<Arc<Entry>> {
    let Common { mpi, keyval, .. } = common();
    let mut known = lock(&KNOWN);
    let (life, entry) = known.get_mut(&comm)?;
    let entry = entry.clone();
    match life {
        Life::Watched => Some(entry),
        Life::Unwatched => {
            *life = Life::Watched;
            drop(known);
            mpi.watch_comm(comm, *keyval).ok().map(|()| entry)
        }
        Life::Departed(_) => {
            drop(known);
            let group = mpi.group(comm).ok()?;
            let is_same =
                matches!(lock(&KNOWN).get(&comm), Some((Life::Departed(kept), _)) if *kept == group);
            mpi.free_group(group).ok()?;
            (is_same && !mpi.is_inter(comm).ok()?).then_some(entry)
        }
    }
}

/// # Safety
/// The result is used only during one collective on `comm`.
#[inline(always)]
pub unsafe fn twin<'a>(comm: Comm) -> Result<RefMut<'a, Twin>> {
    let now = Identity(comm, GENERATION.load(Acquire));
    // SAFETY: the slots have no destructor, so they last as long as this thread.
    let slot =
        unsafe { &(*RECENT.with(std::ptr::from_ref))[comm.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60] };
    let (as_of, mut entry) = slot.get();
    if as_of != now {
        entry = look_up(now, slot)?;
    }
    // SAFETY: the table keeps the entry while the program can use the handle.
    unsafe { &*entry }.twin.try_borrow_mut().map_err(|_| Stop::Pass(NESTED))
}

#[cold]
fn look_up(now: Identity, slot: &Cell<(Identity, *const Entry)>) -> Result<*const Entry> {
    let entry = Arc::as_ptr(&entry_of(now.0).ok_or(Stop::Pass(UNKNOWN_COMMUNICATOR))?);
    if matches!(lock(&KNOWN).get(&now.0), Some((Life::Watched, _))) {
        slot.set((now, entry));
    }
    Ok(entry)
}

impl Identity {
    /// Its handle, or `MPI_COMM_WORLD` once it has been freed.
    pub fn or_world(self) -> Comm {
        let is_alive =
            matches!(lock(&KNOWN).get(&self.0), Some((Life::Watched, entry)) if entry.identity == self);
        if is_alive { self.0 } else { common().mpi.world() }
    }
}

impl Link {
    fn new(comm: Comm) -> Result<Self> {
        match establish(comm) {
            Err(Stop::Pass(reason)) => Ok(Self::Refused(reason)),
            made => Ok(Self::Provisional(made?)),
        }
    }

    /// The communicator for a call on `comm`, which is collective if it `may_wait`.
    #[inline(always)]
    pub fn communicator(&mut self, comm: Comm, may_wait: bool) -> Result<&Communicator> {
        if may_wait && !matches!(self, Self::Settled(_)) {
            self.settle(comm)?;
        }
        match self {
            Self::Settled(communicator) | Self::Provisional(communicator) => Ok(communicator),
            Self::Missing => Err(Stop::Pass(NOT_SET_UP)),
            Self::Refused(reason) => Err(Stop::Pass(reason)),
        }
    }

    #[cold]
    fn settle(&mut self, comm: Comm) -> Result<()> {
        let began = std::time::Instant::now();
        match self {
            Self::Missing => *self = Self::new(comm)?,
            Self::Provisional(_) if gpu::on_any_rank(common().mpi, comm)? => {
                *self = Self::Refused(GPU_RUNTIME)
            }
            _ => {}
        }
        if let Self::Provisional(communicator) = self {
            *self = Self::Settled(raw::share(communicator));
            // The host's collective has taken the call's wait for late ranks.
            raw::note_waiting(began.elapsed());
        }
        Ok(())
    }
}

/// Makes a fabcoll communicator of `comm`'s ranks, with one allgather of the host's, unless some rank objects.
pub fn establish(comm: Comm) -> Result<Communicator> {
    /// Other threads may be taking some of the last.
    const SPARE: usize = 1024;
    let Common { mpi, world, has_gpu, .. } = common();
    if *has_gpu {
        return Err(Stop::Pass(GPU_RUNTIME));
    }
    let objections =
        [(gpu::runtime_is_loaded(), GPU_RUNTIME), (raw::spare_communicators(world) < SPARE, TOO_MANY)];
    let (flags, mut raised) = (objections.map(|(is_raised, _)| u8::from(is_raised)), None);
    let made = raw::communicator_of(world, mpi.size(comm)?, |mine, all| {
        let flagged = [mine, &flags].concat();
        let mut gathered = vec![0; all.len() / mine.len() * flagged.len()];
        mpi.allgather_bytes(comm, &flagged, &mut gathered).map_err(|error| error.to_string())?;
        for (to, from) in all.chunks_mut(mine.len()).zip(gathered.chunks(flagged.len())) {
            let (block, flags) = from.split_at(mine.len());
            to.copy_from_slice(block);
            raised = raised.or(flags.iter().position(|flag| *flag != 0));
        }
        Ok(())
    });
    raised.map_or(Ok(made?), |index| Err(Stop::Pass(objections[index].1)))
}
