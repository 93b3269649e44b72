//! The operating system's services that start-up, the control channel and the launcher share.

pub mod cpus;
pub mod descriptors;
pub mod exit;
pub mod float;
pub mod fork;
pub mod memory_file;
pub mod protection;
#[cfg(test)]
mod tests;
mod thread;

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};

pub use self::thread::{JoinHandle, spawn};
use crate::{Error, Result};

/// This host's name.
pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Prints a line on stderr, under the name of the library.
pub fn warn(message: impl Display) {
    print_error(&format!("fabcoll: {message}\n"));
}

/// Writes at once, so that ranks do not mix their lines. Unlike `eprint`, it does not panic if nobody
/// reads stderr any more.
pub fn print_error(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Locks state that stays consistent even if a holder of the lock panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A source for [`sleep_on`] that is ready when it can be read.
pub fn readable(source: &impl AsFd) -> PollFd<'_> {
    PollFd::new(source.as_fd(), PollFlags::POLLIN)
}

/// Sleeps until one of `sources` is ready, `timeout` passes or a signal arrives.
pub fn sleep_on(sources: &mut [PollFd], timeout: Option<Duration>) {
    let rounded_up = |timeout: Duration| timeout.saturating_add(Duration::from_micros(999));
    let timeout = timeout.and_then(|timeout| PollTimeout::try_from(rounded_up(timeout)).ok());
    // Every caller looks at its sources next and sleeps again, so an early return is harmless.
    let _ = nix::poll::poll(sources, timeout.unwrap_or(PollTimeout::NONE));
}

/// Wakes a thread from [`sleep_on`].
pub struct Bell(EventFd);

impl Bell {
    /// A bell that has not rung.
    pub fn new() -> Result<Self> {
        EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map(Self)
            .map_err(|cause| Error::system("create an event descriptor", cause.into()))
    }

    /// Wakes the sleeper, now or at its next sleep.
    pub fn ring(&self) {
        // This fails only if the count is about to overflow, and then the bell is ringing already.
        let _ = self.0.write(1);
    }

    /// Whether the bell has rung since the last call.
    pub fn take(&self) -> bool {
        self.0.read().is_ok()
    }

    /// What to sleep on.
    pub fn source(&self) -> PollFd<'_> {
        readable(&self.0)
    }
}

/// Has the C library give freed memory back to the system, which it seldom does for small blocks.
pub fn trim_heap() {
    // SAFETY: `malloc_trim` has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
