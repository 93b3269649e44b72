//! Holds up the end of the process, by SIGTERM or by `exit`, while a job's own thread writes what it has recorded.
//!
//! The handler is there only where SIGTERM would have ended the process at once. It stops the thread that it
//! interrupts, so the program gets no further, and then ends the process by the same signal. That thread may hold
//! any lock, so every wait here has a limit.

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once, TryLockError};
use std::time::{Duration, Instant};

use fabcoll_base::system::{exit, lock};
use serde::Serialize;

/// The longest that the end of the process is held up.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
const LONGEST_CHANGE: Duration = Duration::from_millis(200);

/// The process that has [`Watch`]es. A forked child has their count, but not their threads.
static OWNER: AtomicU32 = AtomicU32::new(0);
static WATCHES: AtomicU32 = AtomicU32::new(0);
/// The threads that are inside [`Guarded::with`].
static RECORDING: AtomicU32 = AtomicU32::new(0);
static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Whether the process is to end by SIGTERM, which it is not if the program's own handler has called `exit`.
static MUST_DIE: AtomicBool = AtomicBool::new(false);
/// A futex, since a handler may wake one.
static EVENTS: AtomicU32 = AtomicU32::new(0);

/// How far a job had got when its report was written.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Running,
    Closed,
    Failed,
    Exited,
    Signalled,
}

/// While one exists, the process waits for it before it ends.
pub(crate) struct Watch(());

impl Watch {
    pub fn new() -> Self {
        static AT_EXIT: Once = Once::new();
        if OWNER.swap(std::process::id(), SeqCst) != std::process::id() {
            [&WATCHES, &RECORDING].iter().for_each(|count| count.store(0, SeqCst));
        }
        WATCHES.fetch_add(1, SeqCst);
        // SAFETY: the library stays loaded once a job has started.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(on_exit) });
        // The first process of a container ignores a signal that it has no handler for.
        if handler() == libc::SIG_DFL && std::process::id() != 1 {
            set_handler(ours());
        }
        Self(())
    }

    /// Sleeps until the process begins to end, and says how; or until `nap` has passed or [`wake`] is called.
    pub fn sleep(&self, nap: Duration, is_over: impl Fn() -> bool) -> Ending {
        let ending = || match (IS_SIGNALLED.load(SeqCst), IS_EXITING.load(SeqCst)) {
            (true, _) => Ending::Signalled,
            (_, true) => Ending::Exited,
            _ => Ending::Running,
        };
        let seen = EVENTS.load(SeqCst);
        if ending() == Ending::Running && !is_over() {
            let nap = libc::timespec { tv_sec: nap.as_secs() as _, tv_nsec: nap.subsec_nanos().into() };
            // SAFETY: the kernel only reads the word and the time.
            unsafe { libc::syscall(libc::SYS_futex, EVENTS.as_ptr(), libc::FUTEX_WAIT, seen, &nap) };
        }
        ending()
    }

    /// Whether SIGTERM goes to a handler of the program's, which may end the process without notice.
    pub fn is_bypassed(&self) -> bool {
        handler() != ours()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if WATCHES.fetch_sub(1, SeqCst) == 1 && MUST_DIE.load(SeqCst) {
            die();
        }
    }
}

/// Ends every [`Watch::sleep`].
pub(crate) fn wake() {
    EVENTS.fetch_add(1, SeqCst);
    // SAFETY: the kernel only looks up the word's address.
    unsafe { libc::syscall(libc::SYS_futex, EVENTS.as_ptr(), libc::FUTEX_WAKE, c_int::MAX) };
}

/// Records that can still be read after SIGTERM, because no thread is stopped while it has them.
#[derive(Default)]
pub(super) struct Guarded<T>(Mutex<T>);

impl<T> Guarded<T> {
    pub const fn new(records: T) -> Self {
        Self(Mutex::new(records))
    }

    #[inline]
    pub fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        uninterrupted(|| change(&mut lock(&self.0)))
    }

    /// For the thread that SIGTERM must not stop. `None` if the program's own handler has interrupted a change and
    /// called `exit`.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        let since = Instant::now();
        loop {
            match self.0.try_lock() {
                Ok(records) => return Some(read(&records)),
                Err(TryLockError::Poisoned(records)) => return Some(read(&records.into_inner())),
                Err(TryLockError::WouldBlock) if is_ending() && since.elapsed() > LONGEST_CHANGE => {
                    return None;
                }
                Err(TryLockError::WouldBlock) => std::thread::yield_now(),
            }
        }
    }
}

/// Has SIGTERM stop this thread only after `work`.
#[inline]
pub(super) fn uninterrupted<R>(work: impl FnOnce() -> R) -> R {
    RECORDING.fetch_add(1, SeqCst);
    let result = work();
    RECORDING.fetch_sub(1, SeqCst);
    if MUST_DIE.load(SeqCst) {
        await_watches();
        die();
    }
    result
}

extern "C" fn on_sigterm(_: c_int) {
    // A later handler of the program's may call the one that it found, where it would not call the default.
    if handler() != ours() {
        return;
    }
    if is_watched() {
        MUST_DIE.store(true, SeqCst);
        IS_SIGNALLED.store(true, SeqCst);
        wake();
        if RECORDING.load(SeqCst) > 0 {
            return;
        }
        await_watches();
    }
    die();
}

extern "C" fn on_exit() {
    if is_watched() {
        // The other ranks' handlers are probably doing the same, so that there are findings to wait for.
        if exit::is_in_signal_handler() { &IS_SIGNALLED } else { &IS_EXITING }.store(true, SeqCst);
        wake();
        await_watches();
    }
    if MUST_DIE.load(SeqCst) {
        die();
    }
}

fn is_ending() -> bool {
    IS_SIGNALLED.load(SeqCst) || IS_EXITING.load(SeqCst)
}

fn is_watched() -> bool {
    OWNER.load(SeqCst) == std::process::id() && WATCHES.load(SeqCst) > 0
}

#[cold]
fn await_watches() {
    let since = Instant::now();
    while is_watched() && since.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Takes SIGTERM's default action.
#[cold]
fn die() {
    set_handler(libc::SIG_DFL);
    // SAFETY: zero is an empty set, and a handler may make these calls.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut signals, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, null_mut());
        libc::raise(libc::SIGTERM);
    }
}

fn ours() -> libc::sighandler_t {
    on_sigterm as *const () as libc::sighandler_t
}

fn handler() -> libc::sighandler_t {
    // SAFETY: zero is a valid action, and the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, null(), &mut action);
        action.sa_sigaction
    }
}

fn set_handler(handler: libc::sighandler_t) {
    // SAFETY: the handler is the default or `on_sigterm`. No other handler runs on a thread that it has stopped.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART | libc::SA_ONSTACK);
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(libc::SIGTERM, &action, null_mut());
    }
}
