//! This rank's part in a job: the engine behind its lock, and the control channel beside it.
//!
//! Any failure is final for the whole job. The rank that meets it takes back its buffers and tells the
//! others, which do the same.

mod close;
mod lock;
mod messages;
mod observed;
mod process;
mod record;
mod stalls;
mod start;
mod wait;
mod watchdog;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fabcoll_algorithms::Place;
use fabcoll_base::system::descriptors::note_shortage;
use fabcoll_base::system::float::with_default_environment;
use fabcoll_transport::Member;

use lock::{EngineGuard, EngineLock};
pub(crate) use messages::Halves;
use process::Process;
pub(crate) use process::close_at_exit;
pub(crate) use start::{Interconnect, start};
use watchdog::Watchdog;

use crate::engine::{Bound, Call, CallId, Driver, Engine, GroupId, Patience};
use crate::observe::Observer;
use crate::{Error, ErrorKind, Result};
use fabcoll_control::Control;

/// How long the sign of a death waits for the news of who died.
const NEWS_DELAY: Duration = Duration::from_millis(500);

pub(crate) struct Job {
    engine: Arc<EngineLock>,
    control: Control,
    pub rank: usize,
    pub places: Vec<Place>,
    /// The ranks of this node, ascending.
    pub neighbours: Vec<usize>,
    /// The address at which the other ranks reach this one.
    pub address: std::net::IpAddr,
    provider: Option<String>,
    pub adapters: Vec<String>,
    patience: Patience,
    /// Whether ranks outnumber cores, so that spinning would keep a peer from running.
    is_crowded: bool,
    process: Process,
    idle_hook: OnceLock<fn()>,
    watchdog: Watchdog,
    observer: Option<Arc<Observer>>,
}

impl Job {
    /// Makes a blocking call.
    ///
    /// # Safety
    /// As for [`raw::run`](crate::raw::run).
    pub unsafe fn run(&self, group: GroupId, call: &Call) -> Result<()> {
        self.shielded(|| {
            // SAFETY: the caller's promise, and the call is released before this returns.
            let (mut engine, id) = unsafe { self.prepare_in(self.enter()?, group, call, false)? };
            let (started, mut outcome) = (engine.start(id, self.tries()), Ok(()));
            if !matches!(started, Ok(true)) {
                self.settle(&mut engine, started);
                engine = self.wait_in(engine, id);
                outcome = engine.outcome(id);
            }
            let released = engine.release(id);
            self.settle(&mut engine, released);
            self.watchdog.mind(&mut engine);
            outcome
        })
    }

    /// # Safety
    /// As for [`raw::prepare`](crate::raw::prepare), until the call is released.
    pub unsafe fn prepare(&self, group: GroupId, call: &Call, persistent: bool) -> Result<CallId> {
        // SAFETY: the caller's promise.
        self.shielded(|| unsafe { self.prepare_in(self.enter()?, group, call, persistent) }.map(|(_, id)| id))
    }

    /// # Safety
    /// As for `prepare`.
    #[inline(always)]
    unsafe fn prepare_in<'a>(
        &'a self,
        mut engine: EngineGuard<'a>,
        group: GroupId,
        call: &Call,
        persistent: bool,
    ) -> Result<(EngineGuard<'a>, CallId)> {
        let (mut engine, id) = match engine.revive(group, call) {
            Some(id) => (engine, id),
            None => self.bind_anew(engine, group, call)?,
        };
        // SAFETY: the caller's promise.
        unsafe { engine.attach(id, call, persistent) }
            .map_err(|error| self.refuse(&mut engine, group, error))?;
        Ok((engine, id))
    }

    /// A plan that is not at hand is built without the lock.
    #[inline(never)]
    fn bind_anew<'a>(
        &'a self,
        mut engine: EngineGuard<'a>,
        group: GroupId,
        call: &Call,
    ) -> Result<(EngineGuard<'a>, CallId)> {
        loop {
            match engine.bind_anew(group, call).map_err(|error| self.refuse(&mut engine, group, error))? {
                Bound::Ready(id) => return Ok((engine, id)),
                Bound::Unplanned(order) => {
                    drop(engine);
                    let built =
                        order.build().map_err(|error| self.reject(group, error.within(call.name())))?;
                    engine = self.enter()?;
                    engine.learn(&order, built);
                }
            }
        }
    }

    /// How often a blocking call looks for a packet before it begins to wait. Only waiting is timed as idle.
    #[inline(always)]
    fn tries(&self) -> u32 {
        if self.is_crowded || self.observer.is_some() { 1 } else { wait::SPINS }
    }

    pub fn start(&self, id: CallId) -> Result<()> {
        self.start_all(|_| [id])
    }

    /// Starts some calls, in the order that `ids` gives.
    #[inline(always)]
    fn start_all<const N: usize>(&self, ids: impl FnOnce(&Engine) -> [CallId; N]) -> Result<()> {
        self.shielded(|| {
            let mut engine = self.enter()?;
            let ids = ids(&engine);
            if ids.iter().any(|id| engine.is_running(*id)) {
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    "the call is still running; wait for it first",
                ));
            }
            ids.iter().for_each(|id| engine.leave_alone(*id, true));
            let started = ids.iter().try_for_each(|id| engine.start(*id, 0).map(drop));
            self.settle(&mut engine, started);
            if !engine.has_express_call() {
                self.drive(&mut engine, Driver::Program);
            }
            self.watchdog.mind(&mut engine);
            ids.iter().try_for_each(|id| engine.outcome(*id))
        })
    }

    pub fn test(&self, id: CallId) -> Result<bool> {
        self.shielded(|| {
            let mut engine = self.visit()?;
            engine.leave_alone(id, false);
            if engine.is_running(id) && !self.drive(&mut engine, Driver::Program) {
                self.note_idle_test();
                self.watch(&mut engine, Instant::now());
            }
            self.watchdog.mind(&mut engine);
            engine.outcome(id).map(|()| !engine.is_running(id))
        })
    }

    /// Gives no call a turn.
    pub fn is_running(&self, id: CallId) -> bool {
        self.visit().is_ok_and(|engine| engine.is_running(id))
    }

    /// Gives every call a turn, and says whether any is still running.
    pub fn advance(&self) -> bool {
        let advanced = self.shielded(|| {
            let mut engine = self.visit()?;
            if !engine.is_idle() && !self.drive(&mut engine, Driver::Program) {
                self.note_idle_test();
            }
            Ok(!engine.is_idle())
        });
        advanced.unwrap_or(false)
    }

    pub fn wait(&self, id: CallId) -> Result<()> {
        self.shielded(|| {
            let mut engine = self.wait_in(self.visit()?, id);
            self.watchdog.mind(&mut engine);
            engine.outcome(id)
        })
    }

    /// Fails the job if `body` panics. Unwinding would free the caller's buffers while peers may still
    /// write to them.
    #[inline(always)]
    fn shielded<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _visit = self.time_visit();
        catch_bug(body).unwrap_or_else(|bug| Err(self.abort(bug)))
    }

    /// Waits for a prepared call and forgets it. An error shows at the next call.
    pub fn release(&self, id: CallId) {
        if self.process.is_current() {
            let _ = self.shielded(|| {
                let mut engine = self.wait_in(self.lock(), id);
                let released = engine.release(id);
                self.settle(&mut engine, released);
                self.watchdog.mind(&mut engine);
                Ok(())
            });
        }
    }

    /// Makes a zeroed shared buffer, and returns its start.
    pub fn alloc(&self, bytes: usize) -> Result<*mut u8> {
        let buffer = self.enter()?.transport().allocate(bytes)?;
        buffer.fault_in();
        Ok(buffer.start())
    }

    /// Frees a shared buffer. An error shows at the next call.
    pub fn free(&self, start: *mut u8) {
        if self.process.is_current() {
            let mut engine = self.lock();
            let freed = engine.free(start);
            self.settle(&mut engine, freed);
        }
    }

    /// Fails the peers for an error in this rank's arguments, and returns it.
    pub fn reject(&self, group: GroupId, error: Error) -> Error {
        match self.enter() {
            Ok(mut engine) => self.refuse(&mut engine, group, error),
            Err(earlier) => earlier,
        }
    }

    #[cold]
    fn refuse(&self, engine: &mut Engine, group: GroupId, error: Error) -> Error {
        // With no peer to leave waiting, the job can go on.
        if engine.groups.get(group).members.len() > 1 {
            self.fail(engine, error.clone());
            engine.take_unreported();
        }
        error
    }

    /// Fails the whole job.
    pub fn abort(&self, error: Error) -> Error {
        if let Ok(mut engine) = self.enter() {
            self.fail(&mut engine, error.clone());
            self.await_verdict(engine).take_unreported();
        }
        error
    }

    /// Fails the whole job from a thread that is not making its calls.
    pub fn interrupt(&self, error: Error) {
        self.control.fail_job(error);
    }

    #[inline]
    pub fn lock(&self) -> EngineGuard<'_> {
        self.engine.lock()
    }

    /// Locks the engine, unless this is no place to call the library from.
    #[inline]
    fn visit(&self) -> Result<EngineGuard<'_>> {
        self.process.check()?;
        self.engine.lock_outside_operator()
    }

    /// Locks the engine, unless the job has failed.
    #[inline]
    pub fn enter(&self) -> Result<EngineGuard<'_>> {
        let mut engine = self.visit()?;
        if self.control.has_failed() || engine.is_failing() {
            engine = self.await_verdict(engine);
        }
        engine.check_usable().map(|()| engine)
    }

    /// Returns when the engine has failed if it is going to.
    #[cold]
    fn await_verdict<'a>(&'a self, mut engine: EngineGuard<'a>) -> EngineGuard<'a> {
        self.take_news(&mut engine);
        self.wait_until(engine, |engine| !engine.is_failing())
    }

    /// Gives the calls a turn, and says whether anything happened.
    #[inline]
    fn drive(&self, engine: &mut Engine, driver: Driver) -> bool {
        // Caught under the lock, so that no other thread drives a half-updated call.
        let mut moved = false;
        match catch_bug(|| engine.progress(driver).map(|has_moved| moved = has_moved)).flatten() {
            Ok(()) => moved || (self.control.has_failed() || engine.is_failing()) && self.take_news(engine),
            Err(error) => {
                self.fail(engine, error);
                true
            }
        }
    }

    /// Fails this rank if another has failed, or if no news has explained its own error in time. Says whether
    /// it did.
    #[cold]
    fn take_news(&self, engine: &mut Engine) -> bool {
        let overdue = engine.symptom().filter(|(_, since)| since.elapsed() >= NEWS_DELAY);
        let overdue = overdue.map(|(symptom, _)| symptom.clone());
        let failure = self.control.failure().filter(|_| engine.is_usable() || engine.is_failing());
        failure
            .or_else(|| overdue.inspect(|error| self.control.abort(error)))
            .map(|error| with_default_environment(|| engine.fail(error)))
            .is_some()
    }

    #[inline]
    fn settle<T>(&self, engine: &mut Engine, result: Result<T>) {
        if let Err(error) = result {
            self.fail(engine, error);
        }
    }

    #[cold]
    fn fail(&self, engine: &mut Engine, error: Error) {
        if !engine.is_usable() {
            return;
        }
        let error = note_shortage(error);
        // This rank waits for the cause before it closes its endpoint, which would break further connections.
        if may_follow_from_a_peers_failure(&error) {
            return engine.begin_failing(error);
        }
        if !self.control.has_failed() {
            self.control.abort(&error);
        }
        with_default_environment(|| engine.fail(error));
    }

    #[inline]
    pub fn check_peers(&self) -> Result<()> {
        self.control.has_failed().then(|| self.control.failure()).flatten().map_or(Ok(()), Err)
    }

    pub fn set_idle_hook(&self, hook: fn()) {
        self.idle_hook.get_or_init(|| hook);
    }

    /// The job's rank `job_rank`, as a member of a group to which it gave the id `group`.
    pub fn member(&self, job_rank: usize, group: GroupId) -> Member {
        member(&self.neighbours, job_rank, group)
    }

    pub fn provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }
}

fn member(neighbours: &[usize], job_rank: usize, group: GroupId) -> Member {
    let on_node = neighbours.binary_search(&job_rank).ok().map(|index| index as u16);
    Member { job_rank: job_rank as u32, group, on_node }
}

/// Turns a panic, whose message the panic hook has printed, into an error.
#[inline(always)]
fn catch_bug<T>(body: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|_| Error::new(ErrorKind::Internal, "a bug in fabcoll; please report the panic above"))
}

fn may_follow_from_a_peers_failure(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Fabric => true,
        ErrorKind::Mismatch | ErrorKind::Timeout => false,
        _ => error.rank().is_some(),
    }
}
