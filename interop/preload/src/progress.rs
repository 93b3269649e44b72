//! Keeps the host's traffic moving while the program is in the layer. A peer may be unable to join a
//! collective, or to finish its own work, until one of this rank's sends or receives completes.

use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Mpi, Nudge, Result};

use crate::tick::{LatestTick, Tick};

/// A turn of the host's can cost more than a short collective, so it gets one this often at most.
const PERIOD: Duration = Duration::from_micros(10);
/// While calls come faster than that, so many of them skip the precise clock, unless a tick ends.
const UNTIMED_CALLS: u8 = 3;

struct Turns {
    mpi: &'static Mpi,
    nudge: Nudge,
    latest: Instant,
}

static TURNS: Mutex<Option<Turns>> = Mutex::new(None);
static UNTIMED: AtomicU8 = AtomicU8::new(0);
static TIMED_AT: LatestTick = LatestTick::never();

pub fn start(mpi: &'static Mpi) -> Result<()> {
    let nudge = Nudge::post(mpi)?;
    *lock(&TURNS) = Some(Turns { mpi, nudge, latest: Instant::now() });
    Ok(())
}

pub fn stop() -> Result<()> {
    let turns = lock(&TURNS).take();
    turns.map_or(Ok(()), |turns| turns.nudge.finish(turns.mpi))
}

/// Does nothing if the host is having a turn already.
fn with_turns(work: impl FnOnce(&mut Turns)) {
    if let Ok(mut turns) = TURNS.try_lock()
        && let Some(turns) = turns.as_mut()
    {
        work(turns);
    }
}

/// Gives the host a turn. A rank that waits calls this all the time.
pub fn nudge() {
    with_turns(|turns| turns.nudge.progress(turns.mpi));
}

/// Gives the host a turn if one is due. Every call in which the host would have made progress calls this,
/// since a rank that always arrives last never waits.
#[inline(always)]
pub fn keep_pace(now: Tick) {
    match UNTIMED.load(Relaxed) {
        left @ 1.. if TIMED_AT.is(now) => UNTIMED.store(left - 1, Relaxed),
        _ => nudge_if_due(now),
    }
}

#[inline(never)]
fn nudge_if_due(tick: Tick) {
    TIMED_AT.set(tick);
    with_turns(|turns| {
        let now = Instant::now();
        if now < turns.latest + PERIOD {
            return UNTIMED.store(UNTIMED_CALLS, Relaxed);
        }
        UNTIMED.store(0, Relaxed);
        turns.latest = now;
        turns.nudge.progress(turns.mpi);
    });
}

/// Paces a loop that polls both libraries: it spins at first, and then lets other processes run.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    pub fn pause(&mut self) {
        const SPINS: u32 = 200;
        if self.0 < SPINS { self.0 += 1 } else { std::thread::yield_now() }
    }
}
