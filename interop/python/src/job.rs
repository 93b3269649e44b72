//! The jobs that the process is in, and leaving them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fabcoll::{Error, ErrorKind, raw};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::OrRaise;
use crate::handle::Handle;
use crate::{flight, lock, waiting};

/// How long a rank that leaves lets its open calls go on. Nobody may ever join them.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);

/// The open jobs, oldest first. A job stays here until it is closed, so that the garbage collector never has to wait
/// for other ranks. The core closes those that are left, once the process's exit status is known.
static JOBS: Mutex<Vec<OpenJob>> = Mutex::new(Vec::new());

#[derive(Clone)]
struct OpenJob {
    world: Arc<Handle>,
    /// Whether it must be closed while the interpreter still runs.
    closes_early: bool,
}

pub fn enrol(world: fabcoll::Communicator, closes_early: bool) -> Arc<Handle> {
    let world = Handle::new(world, true);
    lock(&JOBS).push(OpenJob { world: world.clone(), closes_early });
    world
}

/// Runs Python's functions from bytes to bytes for the core, and keeps the first exception.
#[derive(Default)]
pub struct Exchanges(std::sync::OnceLock<PyErr>);

impl Exchanges {
    pub fn run(&self, function: &Py<PyAny>, given: &[u8], wanted: &mut [u8]) -> Result<(), String> {
        Python::attach(|py| {
            let mut exchange = || {
                let result = function.bind(py).call1((PyBytes::new(py, given),))?;
                let bytes = result.cast::<PyBytes>()?.as_bytes();
                if bytes.len() != wanted.len() {
                    return Err(PyValueError::new_err("the ranks run different versions of fabcoll"));
                }
                wanted.copy_from_slice(bytes);
                Ok(())
            };
            exchange().map_err(|error| self.0.get_or_init(|| error).to_string())
        })
    }

    /// Raises the exception that caused a failure, if one did.
    pub fn explain<T>(self, py: Python, outcome: fabcoll::Result<T>) -> PyResult<T> {
        self.0.into_inner().map_or_else(|| outcome.or_raise(py), Err)
    }
}

/// Ends a job. It waits for this rank's open calls, and then for the other ranks.
pub fn close(py: Python, world: &Arc<Handle>) -> PyResult<()> {
    let Some(communicator) = world.take().filter(|_| !world.is_inherited()) else { return Ok(()) };
    lock(&JOBS).retain(|job| !Arc::ptr_eq(&job.world, world));
    let shared = raw::share(&communicator);
    let closed = waiting::aside(py, move || raw::end_job(shared));
    if closed.is_err() {
        waiting::fail_interrupted(&communicator, "close");
        // The other thread may still be closing, which dropping the last handle would wait for.
        std::mem::forget(communicator);
    }
    flight::reap();
    closed?.or_raise(py)
}

/// Leaves the job with no open call, by failing it if need be.
pub fn settle(py: Python, world: &Handle) {
    let Some(any) = world.share() else { return };
    py.detach(|| {
        let mut since = Instant::now();
        let mut sent = None;
        while raw::advance(&any) {
            // A long transfer that still moves may take its time.
            let counters = Some(any.counters());
            if std::mem::replace(&mut sent, counters) != counters {
                since = Instant::now();
            } else if since.elapsed() < PATIENCE_AT_EXIT {
                std::thread::sleep(Duration::from_micros(100));
            } else {
                let cause =
                    "it left the job with a call that its peers had not joined; wait for every request";
                raw::abort(&any, Error::new(ErrorKind::System, cause));
            }
        }
    });
}

/// For the interpreter's exit. `failure` says what ended the program, unless it came to its end. `closes_all` is for a
/// process that will skip the C library's exit handlers.
#[pyfunction]
pub fn leave_all(py: Python, failure: Option<&str>, closes_all: bool) -> PyResult<()> {
    let jobs: Vec<_> = lock(&JOBS).iter().rev().filter(|job| !job.world.is_inherited()).cloned().collect();
    for OpenJob { world, .. } in &jobs {
        match failure.zip(world.share()) {
            Some((failure, any)) => {
                drop(py.detach(|| raw::abort(&any, Error::new(ErrorKind::System, failure))))
            }
            None => settle(py, world),
        }
    }
    let closing = jobs.iter().filter(|job| closes_all || job.closes_early);
    closing.map(|job| close(py, &job.world)).collect::<Vec<_>>().into_iter().collect()
}
