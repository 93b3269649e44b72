//! This rank's part in a job: the engine behind its lock, and the control channel beside it.
//!
//! Any failure is final for the whole job. The rank that meets it takes back its buffers and tells the
//! others, which do the same.

mod close;
mod lock;
mod process;
mod progress_thread;
mod stalls;
mod start;
mod wait;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use fabcoll_algorithms::Place;

use lock::{EngineGuard, EngineLock};
use process::Process;
use progress_thread::ProgressThread;
pub(crate) use start::{Network, start};

use crate::engine::{CallId, Engine, GroupId, Patience};
use crate::raw::Call;
use crate::{Error, ErrorKind, Result};
use fabcoll_control::Control;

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
    patience: Patience,
    /// Whether ranks outnumber cores, so that spinning would keep a peer from running.
    is_crowded: bool,
    process: Process,
    idle_hook: OnceLock<fn()>,
    progress_thread: ProgressThread,
}

impl Job {
    /// Makes a blocking call.
    ///
    /// # Safety
    /// As for [`raw::run`](crate::raw::run).
    pub unsafe fn run(&self, group: GroupId, call: &Call) -> Result<()> {
        self.shielded(|| {
            let mut engine = self.enter()?;
            // SAFETY: the caller's promise, and the call is released before this returns.
            let id = unsafe { self.prepare_in(&mut engine, group, call, false)? };
            let started = engine.start(id);
            self.settle(&mut engine, started);
            let mut engine = self.wait_in(engine, id);
            let released = engine.release(id);
            self.settle(&mut engine, released);
            engine.outcome(id)
        })
    }

    /// # Safety
    /// As for [`raw::prepare`](crate::raw::prepare), until the call is released.
    pub unsafe fn prepare(&self, group: GroupId, call: &Call, persistent: bool) -> Result<CallId> {
        // SAFETY: the caller's promise.
        self.shielded(|| unsafe { self.prepare_in(&mut *self.enter()?, group, call, persistent) })
    }

    /// # Safety
    /// As for `prepare`.
    #[inline]
    unsafe fn prepare_in(
        &self,
        engine: &mut Engine,
        group: GroupId,
        call: &Call,
        persistent: bool,
    ) -> Result<CallId> {
        // SAFETY: the caller's promise.
        unsafe { engine.prepare(group, call, persistent) }.map_err(|error| self.refuse(engine, group, error))
    }

    pub fn start(&self, id: CallId) -> Result<()> {
        self.shielded(|| {
            let mut engine = self.enter()?;
            if engine.is_running(id) {
                return Err(Error::new(
                    ErrorKind::InvalidArgument,
                    "the call is still running; wait for it first",
                ));
            }
            let started = engine.start(id);
            self.settle(&mut engine, started);
            self.drive(&mut engine);
            if engine.is_running(id) {
                self.progress_thread.wake();
            }
            engine.outcome(id)
        })
    }

    pub fn test(&self, id: CallId) -> Result<bool> {
        self.process.check()?;
        self.shielded(|| {
            let mut engine = self.lock();
            if engine.is_running(id) && !self.drive(&mut engine) {
                self.watch(&mut engine, Instant::now());
            }
            engine.outcome(id).map(|()| !engine.is_running(id))
        })
    }

    pub fn wait(&self, id: CallId) -> Result<()> {
        self.process.check()?;
        self.shielded(|| self.wait_in(self.lock(), id).outcome(id))
    }

    /// Fails the job if `body` panics. Unwinding would free the caller's buffers while peers may still
    /// write to them.
    #[inline(always)]
    fn shielded<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_bug(body).unwrap_or_else(|bug| Err(self.abort(bug)))
    }

    /// Waits for a prepared call and forgets it. An error shows at the next call.
    pub fn release(&self, id: CallId) {
        if self.process.is_current() {
            let _ = self.shielded(|| {
                let mut engine = self.wait_in(self.lock(), id);
                let released = engine.release(id);
                self.settle(&mut engine, released);
                Ok(())
            });
        }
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
            engine.take_unreported();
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

    /// Locks the engine, unless the job has failed.
    #[inline]
    pub fn enter(&self) -> Result<EngineGuard<'_>> {
        self.process.check()?;
        let mut engine = self.lock();
        self.take_news(&mut engine);
        engine.check_usable().map(|()| engine)
    }

    /// Gives every running call a turn, and says whether anything happened.
    #[inline]
    fn drive(&self, engine: &mut Engine) -> bool {
        // Caught under the lock, so that no other thread drives a half-updated call.
        match catch_bug(|| engine.progress()).flatten() {
            Ok(moved) => moved || self.take_news(engine),
            Err(error) => {
                self.fail(engine, error);
                true
            }
        }
    }

    /// Fails this rank if another has failed, and says whether one has.
    #[inline]
    fn take_news(&self, engine: &mut Engine) -> bool {
        let failure = self.control.has_failed().then(|| self.control.failure()).flatten();
        failure.map(|error| self.fail(engine, error)).is_some()
    }

    #[inline]
    fn settle(&self, engine: &mut Engine, result: Result<()>) {
        if let Err(error) = result {
            self.fail(engine, error);
        }
    }

    #[cold]
    fn fail(&self, engine: &mut Engine, error: Error) {
        if !engine.is_usable() {
            return;
        }
        // This rank waits for the cause before it closes its endpoint, which would break further connections.
        let is_symptom = may_follow_from_a_peers_failure(&error);
        let cause = if is_symptom { self.control.await_failure() } else { self.control.failure() };
        if cause.is_none() {
            self.control.abort(&error);
        }
        engine.fail(cause.filter(|_| is_symptom).unwrap_or(error));
    }

    #[inline]
    pub fn check_peers(&self) -> Result<()> {
        self.control.has_failed().then(|| self.control.failure()).flatten().map_or(Ok(()), Err)
    }

    pub fn set_idle_hook(&self, hook: fn()) {
        self.idle_hook.get_or_init(|| hook);
    }

    pub fn provider(&self) -> Option<&str> {
        self.provider.as_deref()
    }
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
