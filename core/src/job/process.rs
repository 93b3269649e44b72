//! What happens to a job when its process forks or exits.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};

use super::Job;
use crate::{Error, ErrorKind, Result};
use fabcoll_base::system::{exit, warn};

/// How many forks lie between the first process and this one. Cheaper to read than the process id.
static FORKS: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    /// glibc's `atexit` that is told the exit status.
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The process that joined a job. A forked child shares its memory and must leave it alone.
pub(super) struct Process {
    forks: u32,
}

impl Process {
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        static WATCH: Once = Once::new();
        // SAFETY: the handler only adds to an atomic, which is safe in a child.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) });
        Self { forks: FORKS.load(Relaxed) }
    }

    #[inline]
    pub fn is_current(&self) -> bool {
        self.forks == FORKS.load(Relaxed)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let message = "a forked child cannot use its parent's communicators; make the call in the parent";
        if self.is_current() { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, message)) }
    }
}

/// Closes the job if the program exits successfully with it open. Its peers would see a death otherwise,
/// perhaps before they had read what it sent last.
pub(crate) fn close_at_exit(job: &Arc<Job>) {
    extern "C" fn close(status: c_int, job: *mut c_void) {
        // SAFETY: this is the pointer from `into_raw` below, and the handler runs once.
        let Some(job) = unsafe { Weak::from_raw(job.cast::<Job>().cast_const()) }.upgrade() else { return };
        // What a handler or an operator has interrupted will never go on, and may hold locks that closing needs.
        if status == 0 && !fabcoll_kernels::is_inside_operator() && !exit::is_in_signal_handler() {
            job.close().unwrap_or_else(warn);
        } else if job.process.is_current() {
            // libfabric's destructor runs next, and frees what the watchdog would poll.
            job.watchdog.dismiss();
            drop(job.engine.lock_soon());
        }
    }
    // SAFETY: `close` is a function of the right type, and owns its argument.
    unsafe { on_exit(close, Arc::downgrade(job).into_raw().cast_mut().cast()) };
}

impl Drop for Job {
    fn drop(&mut self) {
        // A child that closed its copy of the endpoint would shut the parent's connections.
        if !self.process.is_current() {
            std::mem::forget(self.engine.clone());
        }
    }
}
