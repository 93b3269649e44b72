//! Calls that do not block.

use std::sync::{Arc, Mutex};

use pyo3::exceptions::{PyTimeoutError, PyValueError};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::flight::{self, Flight};
use crate::lock;
use crate::waiting::{self, Patience};

enum State {
    /// Threads that wait share the call.
    Open(Arc<Flight>),
    /// The buffers have been given back.
    Over(fabcoll::Result<()>),
}

/// A call that has been started. If the request is dropped, the call goes on and keeps its buffers alive.
#[pyclass(frozen, subclass, module = "fabcoll")]
pub struct Request {
    state: Mutex<State>,
    is_persistent: bool,
}

impl Request {
    pub fn object(py: Python, flight: Flight, is_persistent: bool) -> PyResult<Py<PyAny>> {
        let request = Self { state: Mutex::new(State::Open(Arc::new(flight))), is_persistent };
        Ok(match is_persistent {
            true => {
                Py::new(py, PyClassInitializer::from(request).add_subclass(PersistentRequest))?.into_any()
            }
            false => Py::new(py, request)?.into_any(),
        })
    }

    /// Says whether the call is over, after `look` has had it without the GIL.
    fn advance(
        &self,
        py: Python,
        look: impl FnOnce(&Flight) -> PyResult<fabcoll::Result<bool>> + Send,
    ) -> PyResult<bool> {
        let found = match &*lock(&self.state) {
            State::Open(flight) => Ok(flight.clone()),
            State::Over(outcome) => Err(outcome.clone()),
        };
        let flight = match found {
            Ok(flight) => flight,
            Err(outcome) => return outcome.map(|()| true).or_raise(py),
        };
        let outcome = py.detach(|| look(&flight))?;
        if !self.is_persistent && !matches!(outcome, Ok(false)) {
            drop(self.end(outcome.clone().map(drop)));
        }
        outcome.or_raise(py)
    }

    fn end(&self, outcome: fabcoll::Result<()>) -> State {
        std::mem::replace(&mut lock(&self.state), State::Over(outcome))
    }

    fn let_go(&self) {
        if let State::Open(flight) = self.end(Ok(())) {
            flight::abandon(flight);
        }
    }
}

#[pymethods]
impl Request {
    /// Advances every open call, and says whether this one is over.
    fn test(&self, py: Python) -> PyResult<bool> {
        self.advance(py, |flight| Ok(flight.request.is_over()))
    }

    /// Returns when the call is over. After `timeout` seconds it raises TimeoutError. The call then goes on, as it does
    /// after Ctrl-C, and can be waited for again.
    #[pyo3(signature = (timeout=None))]
    fn wait(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        if self._wait(py, timeout, false)? || self.test(py)? {
            return Ok(());
        }
        Err(PyTimeoutError::new_err(format!(
            "the call is still running after {} s",
            timeout.unwrap_or_default()
        )))
    }

    /// Unlike `test`, it does not count as waiting for the call.
    fn _is_running(&self, py: Python) -> bool {
        let flight = if let State::Open(flight) = &*lock(&self.state) { Some(flight.clone()) } else { None };
        flight.is_some_and(|flight| py.detach(|| flight.request.is_running()))
    }

    /// Says whether the call ended in time.
    fn _wait(&self, py: Python, timeout: Option<f64>, is_in_background: bool) -> PyResult<bool> {
        let patience = Patience::new(timeout, is_in_background)?;
        self.advance(py, |flight| waiting::wait(&flight.request, patience))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// A call that is planned once and started many times. It holds its buffers until it is closed or dropped.
#[pyclass(frozen, extends = Request, module = "fabcoll")]
pub struct PersistentRequest;

#[pymethods]
impl PersistentRequest {
    /// Starts the call on what its buffers hold now.
    fn start(this: &Bound<Self>) -> PyResult<()> {
        let state = &this.as_super().get().state;
        let started = this.py().detach(|| match &mut *lock(state) {
            State::Open(flight) => match Arc::get_mut(flight) {
                Some(flight) if !matches!(flight.request.is_over(), Ok(false)) => Ok(flight.request.start()),
                _ => Err("the call is still running; wait for it first"),
            },
            State::Over(_) => Err("the request is closed"),
        });
        started.map_err(PyValueError::new_err)?.or_raise(this.py())
    }

    /// Starts the call and waits for it.
    fn run(this: &Bound<Self>) -> PyResult<()> {
        Self::start(this)?;
        this.as_super().get().wait(this.py(), None)
    }

    /// Waits for the call if it is running, and gives its buffers back.
    fn close(this: &Bound<Self>) -> PyResult<()> {
        let request = this.as_super().get();
        let waited = request.wait(this.py(), None);
        request.let_go();
        waited
    }
}
