//! The one lock, around the engine.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::engine::Engine;
use crate::{Error, ErrorKind, Result};

/// A thread that finds the lock taken yields this many times, and then naps between tries.
const YIELDS: usize = 64;
const NAP: Duration = Duration::from_micros(50);

pub(crate) type EngineGuard<'a> = SpinMutexGuard<'a, Engine>;

/// A mutex whose holder can see that it is wanted, and so can keep it while it spins.
///
/// Unlocking is a plain store. A mutex that can wake sleepers needs an atomic exchange there, which
/// would make every call wait until its last packet has reached the other core.
pub(super) struct EngineLock {
    engine: SpinMutex<Engine>,
    wanted_by: AtomicUsize,
}

impl EngineLock {
    pub fn new(engine: Engine) -> Self {
        Self { engine: SpinMutex::new(engine), wanted_by: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn try_lock(&self) -> Option<EngineGuard<'_>> {
        self.engine.try_lock()
    }

    /// # Panics
    /// Inside a user's operator. That is caught, and fails the operator's call.
    #[inline]
    pub fn lock(&self) -> EngineGuard<'_> {
        self.lock_outside_operator().unwrap_or_else(|error| panic!("{error}"))
    }

    /// A user's operator runs under the lock, so it would wait for itself.
    #[inline]
    pub fn lock_outside_operator(&self) -> Result<EngineGuard<'_>> {
        self.try_lock().map_or_else(|| self.wait_for_lock(), Ok)
    }

    #[cold]
    fn wait_for_lock(&self) -> Result<EngineGuard<'_>> {
        if fabcoll_kernels::is_inside_operator() {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "a user-defined operator must not call fabcoll",
            ));
        }
        loop {
            if let Some(engine) = self.lock_soon() {
                return Ok(engine);
            }
        }
    }

    /// Gives up after some milliseconds.
    #[cold]
    pub fn lock_soon(&self) -> Option<EngineGuard<'_>> {
        self.wanted_by.fetch_add(1, Relaxed);
        let engine = (0..YIELDS + 200).find_map(|tries| {
            self.try_lock().or_else(|| {
                if tries < YIELDS {
                    thread::yield_now()
                } else {
                    thread::sleep(NAP)
                };
                None
            })
        });
        self.wanted_by.fetch_sub(1, Relaxed);
        engine
    }

    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wanted_by.load(Relaxed) > 0
    }
}
