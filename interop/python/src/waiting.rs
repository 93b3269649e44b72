//! Waits that Ctrl-C interrupts.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use fabcoll::{Communicator, Error, ErrorKind, raw};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// How often a wait takes the GIL to run signal handlers.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// A wait in the background naps for this long, once it has been idle for as long.
const NAP: Duration = Duration::from_micros(50);

#[derive(Clone, Copy)]
pub struct Patience {
    limit: Duration,
    /// Whether the program computes on other threads meanwhile, so that spinning would take a core from it.
    is_in_background: bool,
}

impl Patience {
    pub const ENDLESS: Self = Self { limit: Duration::MAX, is_in_background: false };

    pub fn new(seconds: Option<f64>, is_in_background: bool) -> PyResult<Self> {
        Ok(Self { limit: seconds.map_or(Ok(Duration::MAX), duration)?, is_in_background })
    }
}

/// A time that has passed already counts as none, as in Python's own waits.
pub fn duration(seconds: f64) -> PyResult<Duration> {
    if seconds.is_nan() {
        return Err(PyValueError::new_err("the timeout is not a number"));
    }
    Ok(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

/// Waits on a detached thread, and says whether the call is over. The outer error is a signal handler's.
pub fn wait(request: &raw::Request, patience: Patience) -> PyResult<fabcoll::Result<bool>> {
    // The clock is first read once the call has stalled, which a short one never does.
    let (mut since, mut next_look, mut signals) = (None, SIGNAL_INTERVAL, Ok(()));
    let outcome = request.wait_unless(|idle| {
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        if waited >= next_look {
            next_look = waited + SIGNAL_INTERVAL;
            signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
        }
        if patience.is_in_background && idle >= NAP {
            thread::sleep(NAP);
        }
        signals.is_err() || waited >= patience.limit
    });
    signals.map(|()| outcome)
}

/// Runs something that cannot be interrupted on a thread of its own, which an interruption leaves behind.
pub fn aside<T: Send + 'static>(py: Python, work: impl FnOnce() -> T + Send + 'static) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().name("fabcoll-aside".into()).spawn(move || _ = sender.send(work()))?;
    py.detach(move || {
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {
                    Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))?
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("a bug in fabcoll; please report the panic above"));
                }
            }
        }
    })
}

/// For the interruption of something that cannot go on behind the program's back.
pub fn fail_interrupted(communicator: &Communicator, what: &str) -> Error {
    raw::abort(communicator, Error::new(ErrorKind::System, format_args!("it was interrupted in {what}")))
}
