//! A call together with its buffers, which stay borrowed until it is over, whatever the program does.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use fabcoll::Communicator;
use fabcoll::raw::{self, Call};
use pyo3::prelude::*;

use crate::arguments::{Arguments, Exports};
use crate::error::OrRaise;
use crate::lock;
use crate::waiting::{self, Patience};

/// Running calls for which nobody waits: their requests were dropped, or their waits interrupted. Those that are
/// here at the interpreter's exit are never dropped, so their memory outlives it.
static ABANDONED: Mutex<VecDeque<Arc<Flight>>> = Mutex::new(VecDeque::new());

/// Dropping it would wait with the GIL held, so a running one goes to [`abandon`].
pub struct Flight {
    // First, so that it is dropped before the buffers are.
    pub request: raw::Request,
    _exports: Exports,
}

/// How a call is made.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Blocking,
    Nonblocking,
    Persistent,
}

struct Detachable<'a>(Call<'a>);

// SAFETY: it stays on its thread, and holds no Python object.
unsafe impl Sync for Detachable<'_> {}

impl Detachable<'_> {
    fn call(&self) -> &Call<'_> {
        &self.0
    }
}

/// Makes a call, and returns it unless it is a blocking one. A persistent call is not started.
pub fn launch(
    py: Python,
    communicator: &Communicator,
    arguments: &Arguments,
    mode: Mode,
) -> PyResult<Option<Flight>> {
    reap();
    let exports = arguments.export(communicator)?;
    let reduction = arguments.reduction(&exports)?;
    let call = Detachable(arguments.call(communicator, &exports, reduction.as_ref())?);
    let launched = py.detach(|| {
        // SAFETY: the core checks the counts against the exports' lengths, and the exports outlive the request. As with
        // any extension that releases the GIL, it is for the program to leave a buffer alone while it is in use.
        let mut request = unsafe { raw::prepare(communicator, call.call(), mode == Mode::Persistent)? };
        if mode != Mode::Persistent {
            request.start()?;
        }
        if mode != Mode::Blocking {
            return Ok((Some(request), None));
        }
        Ok(match waiting::wait(&request, Patience::ENDLESS) {
            Ok(outcome) => outcome.map(|_| (None, None))?,
            Err(interruption) => (Some(request), Some(interruption)),
        })
    });
    let (request, interruption) = launched.or_raise(py)?;
    let flight = request.map(|request| Flight { request, _exports: exports });
    let Some(interruption) = interruption else { return Ok(flight) };
    flight.map(Arc::new).into_iter().for_each(abandon);
    Err(interruption)
}

/// Lets go of a call, which goes on if it is running.
pub fn abandon(flight: Arc<Flight>) {
    if flight.request.is_running() {
        lock(&ABANDONED).push_back(flight);
    }
}

/// Gives back the buffers of abandoned calls that are over. It stops at a running one, which goes to the back.
pub fn reap() {
    let next = || lock(&ABANDONED).pop_front();
    while let Some(flight) = next() {
        if flight.request.is_running() {
            return lock(&ABANDONED).push_back(flight);
        }
    }
}
