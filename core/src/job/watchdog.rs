//! The thread that advances the transport while the program is elsewhere.
//!
//! It carries non-blocking calls on. It also polls for a while after a send that nothing waited for, which a
//! provider may have had to queue, or may have to retransmit in software, and again whenever a stalled peer
//! asks. When nothing is open, it is parked.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use super::Job;
use crate::Result;
use crate::engine::{Driver, Engine};

/// Between ticks while calls are open: by default, and under `FABCOLL_PROGRESS_THREAD`.
const TICK: Duration = Duration::from_millis(1);
const EAGER_TICK: Duration = Duration::from_micros(200);
/// With no call open the ticks thin out to this, since each takes the core from the program.
const SLOW_TICK: Duration = Duration::from_millis(128);
/// How long it goes on after the last send that no completion will confirm.
const LINGER: Duration = Duration::from_secs(2);

/// How soon the next tick comes.
const PARKED: u8 = 0;
const SLOW: u8 = 1;
const QUICK: u8 = 2;
/// As `QUICK`, and a call has been left open since the last tick.
const IN_USE: u8 = 3;

/// The thread ends soon after its job is dropped.
#[derive(Default)]
pub(super) struct Watchdog {
    thread: OnceLock<Thread>,
    /// Changed only under the engine's lock.
    pace: AtomicU8,
    is_dismissed: AtomicBool,
}

impl Watchdog {
    /// A `progress_thread` ticks more often, and runs the program's own operators too.
    pub fn spawn(job: &Arc<Job>, is_progress_thread: bool) -> Result<()> {
        let weak = Arc::downgrade(job);
        let (tick, driver) =
            if is_progress_thread { (EAGER_TICK, Driver::Program) } else { (TICK, Driver::Watchdog) };
        let handle = fabcoll_base::system::spawn("fabcoll-watchdog", move || run(&weak, tick, driver))?;
        job.watchdog.thread.get_or_init(|| handle.thread().clone());
        Ok(())
    }

    /// Follows whatever the program has done with the engine.
    #[inline(always)]
    pub fn mind(&self, engine: &mut Engine) {
        let pace = self.pace.load(Relaxed);
        if !engine.is_idle() {
            self.pace.store(IN_USE, Relaxed);
            if pace < QUICK {
                self.wake();
            }
        } else if pace == PARKED && engine.transport().has_unconfirmed() {
            self.pace.store(SLOW, Relaxed);
            self.wake();
        }
    }

    /// The thread, if the job has one. Unparking it gives the transport a turn.
    pub fn thread(&self) -> Option<&Thread> {
        self.thread.get()
    }

    /// Keeps the thread out of the engine from the end of its present turn on.
    pub fn dismiss(&self) {
        self.is_dismissed.store(true, Relaxed);
    }

    #[cold]
    fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.wake();
    }
}

fn run(job: &Weak<Job>, tick: Duration, driver: Driver) {
    let (mut nap, mut quiet) = (tick, LINGER);
    while let Some(pace) = job.upgrade().map(|job| look_in(&job, driver, &mut quiet)) {
        let Some(pace) = pace else { continue };
        nap = if pace == SLOW { (2 * nap).min(SLOW_TICK) } else { tick };
        if pace == PARKED {
            thread::park();
        }
        thread::park_timeout(nap);
        quiet = quiet.saturating_add(nap);
    }
}

/// Returns the pace from now on, unless there is more to do at once. `quiet` is the time since the last send.
fn look_in(job: &Job, driver: Driver, quiet: &mut Duration) -> Option<u8> {
    let pace = &job.watchdog.pace;
    // Whoever holds or wants the lock is inside the library, and advances the calls itself.
    let Some(mut engine) = job.engine.try_lock().filter(|_| !job.engine.is_wanted()) else {
        return Some(SLOW.max(pace.load(Relaxed)));
    };
    if job.watchdog.is_dismissed.load(Relaxed) {
        return Some(PARKED);
    }
    // A closing rank polls for itself, and knows which errors then matter.
    if !engine.is_closing() && take_turn(job, &mut engine, driver) {
        return None;
    }
    if engine.is_usable() && engine.transport().take_unconfirmed() {
        *quiet = Duration::ZERO;
    }
    let next = match pace.load(Relaxed) {
        pace if pace == IN_USE || !engine.is_idle() => QUICK,
        _ if *quiet < LINGER => SLOW,
        _ => PARKED,
    };
    pace.store(next, Relaxed);
    Some(next)
}

/// Says whether anything happened.
fn take_turn(job: &Job, engine: &mut Engine, driver: Driver) -> bool {
    job.drive(engine, driver)
        || super::catch_bug(|| engine.poll_network()).flatten().unwrap_or_else(|error| {
            job.fail(engine, error);
            true
        })
}
