//! Waiting: spin, then yield, then sleep. Whoever waits advances every open call.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::{EngineGuard, Job};
use crate::engine::{CallId, Driver, Engine};
use crate::{Error, Result};

/// Idle turns between two looks at the clock.
pub(super) const SPINS: u32 = 64;
/// When the idle hook starts to run.
const HOOK_AFTER: Duration = Duration::from_micros(10);
const YIELD_AFTER: Duration = Duration::from_micros(100);
/// Each sleep is a small share of the wait so far, so oversleeping adds little to it.
const SLEEP_AFTER: Duration = Duration::from_millis(20);
const SLEEP_SHARE: u32 = 256;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// A thread that drops an open call while it unwinds may be the reason that its peers never join it.
const PANIC_PATIENCE: Duration = Duration::from_secs(5);

impl Job {
    /// Returns when the call is no longer running.
    #[inline(always)]
    pub(super) fn wait_in<'a>(&'a self, mut engine: EngineGuard<'a>, id: CallId) -> EngineGuard<'a> {
        engine.leave_alone(id, false);
        if engine.is_running(id) { self.wait_until(engine, |engine| !engine.is_running(id)) } else { engine }
    }

    /// See [`raw::Request::wait_unless`](crate::raw::Request::wait_unless).
    pub fn wait_unless(&self, id: CallId, mut gives_up: impl FnMut(Duration) -> bool) -> Result<bool> {
        self.shielded(|| {
            let has_given_up = Cell::new(false);
            let is_over = |engine: &Engine| !engine.is_running(id) || has_given_up.get();
            let mut engine = self.visit()?;
            engine.leave_alone(id, false);
            let mut engine = self.wait_with(engine, is_over, |idle| has_given_up.set(gives_up(idle)));
            self.watchdog.mind(&mut engine);
            engine.outcome(id).map(|()| !engine.is_running(id) && !has_given_up.get())
        })
    }

    #[inline]
    pub(super) fn wait_until<'a>(
        &'a self,
        engine: EngineGuard<'a>,
        is_over: impl Fn(&Engine) -> bool,
    ) -> EngineGuard<'a> {
        self.wait_with(engine, is_over, |_| ())
    }

    /// `meanwhile` is told, with no lock held, for how long nothing has moved.
    #[inline]
    fn wait_with<'a>(
        &'a self,
        mut engine: EngineGuard<'a>,
        is_over: impl Fn(&Engine) -> bool,
        mut meanwhile: impl FnMut(Duration),
    ) -> EngineGuard<'a> {
        let (mut spins, mut idle_since, mut recorded_since) = (0, None, None);
        while !is_over(&engine) {
            if self.drive(&mut engine, Driver::Program) {
                (spins, idle_since, recorded_since) = (0, None, None);
            } else if spins < SPINS && !self.is_crowded {
                spins += 1;
                engine.record_spin(&mut recorded_since);
            } else {
                spins = 0;
                // A rest counts as idle only once the next turn has found nothing, as the data may come during it.
                engine.record_idle(&mut recorded_since);
                engine = self.rest(engine, &mut idle_since, &mut meanwhile);
            }
            if self.engine.is_wanted() && !is_over(&engine) {
                engine = self.unlocked(engine, std::thread::yield_now);
            }
        }
        engine
    }

    fn rest<'a>(
        &'a self,
        mut engine: EngineGuard<'a>,
        idle_since: &mut Option<Instant>,
        meanwhile: &mut dyn FnMut(Duration),
    ) -> EngineGuard<'a> {
        let now = Instant::now();
        let idle = now - *idle_since.get_or_insert(now);
        if idle < HOOK_AFTER && !self.is_crowded {
            return engine;
        }
        if idle >= YIELD_AFTER {
            self.watch(&mut engine, now);
        }
        if idle >= PANIC_PATIENCE && std::thread::panicking() {
            self.fail(&mut engine, Error::panicked());
        }
        self.unlocked(engine, || {
            if idle >= HOOK_AFTER {
                self.run_idle_hook();
            }
            meanwhile(idle);
            // What the hook drives, such as a host MPI's one-sided traffic, would stall during each sleep.
            if idle >= SLEEP_AFTER && self.idle_hook.get().is_none() {
                std::thread::sleep((idle / SLEEP_SHARE).min(LONGEST_SLEEP));
            } else if idle >= YIELD_AFTER || self.is_crowded {
                std::thread::yield_now();
            }
        })
    }

    pub(super) fn run_idle_hook(&self) {
        if let Some(hook) = self.idle_hook.get() {
            hook();
        }
    }

    fn unlocked<'a>(&'a self, engine: EngineGuard<'a>, pause: impl FnOnce()) -> EngineGuard<'a> {
        drop(engine);
        pause();
        self.lock()
    }
}
