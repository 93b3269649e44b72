//! The class `Communicator`.

use std::sync::Arc;

use fabcoll::{Error, ErrorKind, raw};
use pyo3::exceptions::{PySystemExit, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::calls::Calls;
use crate::error::{OrRaise, all_unsigned, unsigned};
use crate::flight::Mode;
use crate::handle::Handle;
use crate::job::{self, Exchanges};
use crate::{exact, memory, waiting};

/// A group of ranks, which all make its collective calls in the same order.
#[pyclass(frozen, extends = Calls, module = "fabcoll")]
pub struct Communicator {
    handle: Arc<Handle>,
}

impl Communicator {
    pub fn object(py: Python, handle: Arc<Handle>) -> PyResult<Py<Self>> {
        let calls = Calls { handle: handle.clone(), mode: Mode::Blocking };
        Py::new(py, PyClassInitializer::from(calls).add_subclass(Self { handle }))
    }

    /// Makes another communicator. That takes several calls, so an interruption fails the job.
    fn derive(
        &self,
        py: Python,
        name: &str,
        make: impl FnOnce(&fabcoll::Communicator) -> fabcoll::Result<Option<fabcoll::Communicator>>
        + Send
        + 'static,
    ) -> PyResult<Option<Py<Self>>> {
        let parent = self.handle.open()?;
        let shared = raw::share(&parent);
        let made = waiting::aside(py, move || make(&shared));
        let made = made.inspect_err(|_| drop(waiting::fail_interrupted(&parent, name)))?.or_raise(py)?;
        made.map(|made| Self::object(py, Handle::new(made, false))).transpose()
    }
}

fn record<'py>(py: Python<'py>, class: &str, fields: &[Bound<'py, PyTuple>]) -> PyResult<Bound<'py, PyAny>> {
    py.import("fabcoll._types")?.call_method1(class, PyTuple::new(py, fields)?)
}

#[pymethods]
impl Communicator {
    /// This rank's number, from 0.
    #[getter]
    fn rank(&self) -> usize {
        self.handle.rank
    }

    /// The number of ranks.
    #[getter]
    fn size(&self) -> usize {
        self.handle.size
    }

    /// Whether `close` has been called.
    #[getter]
    fn closed(&self) -> bool {
        self.handle.share().is_none()
    }

    /// The same calls, which return once they have started.
    #[getter]
    fn nonblocking(&self) -> Calls {
        Calls { handle: self.handle.clone(), mode: Mode::Nonblocking }
    }

    /// The same calls, planned once and not yet started.
    #[getter]
    fn persistent(&self) -> Calls {
        Calls { handle: self.handle.clone(), mode: Mode::Persistent }
    }

    /// This rank's sources and destinations, if the communicator has a graph or a grid.
    #[getter]
    fn neighbors<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let communicator = self.handle.open()?;
        let Some(neighbors) = communicator.neighbors() else { return Ok(None) };
        let fields = [PyTuple::new(py, neighbors.sources())?, PyTuple::new(py, neighbors.destinations())?];
        record(py, "Neighbors", &fields).map(Some)
    }

    /// The communicator's grid and this rank's place in it, if it has one.
    #[getter]
    fn grid<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let communicator = self.handle.open()?;
        let Some(grid) = communicator.grid() else { return Ok(None) };
        let coordinates = PyTuple::new(py, grid.coordinates(self.handle.rank))?;
        record(py, "Grid", &[PyTuple::new(py, grid.dims())?, PyTuple::new(py, grid.periodic())?, coordinates])
            .map(Some)
    }

    /// An array of zeros that the node's other ranks and the fabric reach directly. The call is local.
    #[pyo3(signature = (shape, dtype=None))]
    fn alloc<'py>(
        &self,
        shape: &Bound<'py, PyAny>,
        dtype: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        memory::array(&self.handle.open()?, shape, dtype)
    }

    /// The sum of all ranks' terms, computed exactly and rounded once.
    fn exact_sum(&self, terms: &Bound<PyAny>) -> PyResult<f64> {
        exact::sum(&self.handle.open()?, terms, None)
    }

    /// The `exact_sum` of all ranks' exact products.
    fn exact_dot(&self, left: &Bound<PyAny>, right: &Bound<PyAny>) -> PyResult<f64> {
        exact::sum(&self.handle.open()?, left, Some(right))
    }

    /// A communicator of the ranks that give this `color`, ordered by `key`. None joins no communicator.
    #[pyo3(signature = (color, key=0))]
    fn split(&self, py: Python, color: Option<i64>, key: i64) -> PyResult<Option<Py<Self>>> {
        let color = color.map(|color| unsigned("color", color)).transpose()?;
        self.derive(py, "split", move |parent| parent.split(color, key))
    }

    /// A communicator of this node's ranks.
    fn split_by_node(&self, py: Python) -> PyResult<Option<Py<Self>>> {
        self.derive(py, "split_by_node", |parent| parent.split_by_node().map(Some))
    }

    /// A communicator of `ranks`, in that order. A rank that is not listed gets None.
    #[expect(clippy::wrong_self_convention, reason = "the core's name")]
    fn from_ranks(&self, py: Python, ranks: Vec<i64>) -> PyResult<Option<Py<Self>>> {
        let ranks = all_unsigned("ranks", ranks)?;
        self.derive(py, "from_ranks", move |parent| parent.from_ranks(&ranks))
    }

    /// A communicator of the same ranks and neighbours, whose calls are independent of this one's.
    fn dup(&self, py: Python) -> PyResult<Option<Py<Self>>> {
        self.derive(py, "dup", |parent| parent.dup().map(Some))
    }

    /// A communicator whose ranks lie on a grid. Lengths of 0 are chosen, and by default no edge is periodic.
    #[pyo3(signature = (dims, periodic=None))]
    fn with_grid(
        &self,
        py: Python,
        dims: Vec<i64>,
        periodic: Option<Vec<bool>>,
    ) -> PyResult<Option<Py<Self>>> {
        let dims = all_unsigned("dims", dims)?;
        let periodic = periodic.unwrap_or_else(|| vec![false; dims.len()]);
        self.derive(py, "with_grid", move |parent| parent.with_grid(&dims, &periodic).map(Some))
    }

    /// A communicator in which this rank receives from `sources` and sends to `destinations`.
    fn with_graph(
        &self,
        py: Python,
        sources: Vec<i64>,
        destinations: Vec<i64>,
    ) -> PyResult<Option<Py<Self>>> {
        let (sources, destinations) =
            (all_unsigned("sources", sources)?, all_unsigned("destinations", destinations)?);
        self.derive(py, "with_graph", move |parent| parent.with_graph(&sources, &destinations).map(Some))
    }

    /// What this rank has sent so far, and by which paths.
    fn counters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        if self.handle.is_inherited() {
            // The engine may have been locked when the process forked.
            return Err(PyValueError::new_err("a forked child cannot use its parent's communicators"));
        }
        let (counters, named) = (self.handle.open()?.counters(), PyDict::new(py));
        macro_rules! name {
            ($($field:ident)*) => { $(named.set_item(stringify!($field), counters.$field)?;)* };
        }
        name!(shared_memory_bytes tagged_bytes written_bytes staged_bytes shared_memory_receives widest_window);
        name!(plans_built messages_sent writes_posted completions_awaited registrations);
        Ok(named)
    }

    /// Fails the whole job. The other ranks' calls raise PeerFailedError with the reason.
    fn abort(&self, py: Python, reason: &str) {
        if let Some(communicator) = self.handle.share() {
            py.detach(|| raw::abort(&communicator, Error::new(ErrorKind::System, reason)));
        }
    }

    /// Frees the communicator. For the one from `init`, it ends the job and waits until all ranks do.
    fn close(&self, py: Python) -> PyResult<()> {
        if self.handle.is_world {
            return job::close(py, &self.handle);
        }
        self.handle.take().map_or(Ok(()), |communicator| py.detach(|| communicator.close())).or_raise(py)
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    /// An exception fails the job, if this is the communicator from `init`: the other ranks would wait for this one.
    #[pyo3(signature = (_kind, error, _traceback, /))]
    fn __exit__(
        &self,
        py: Python,
        _kind: &Bound<PyAny>,
        error: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        if error.is_none() || error.is_instance_of::<PySystemExit>() && !error.getattr("code")?.is_truthy()? {
            return self.close(py);
        }
        if self.handle.is_world {
            self.abort(py, &format!("it raised {}", error.repr()?));
        }
        // The exception that is on its way says more than one of closing would.
        _ = self.close(py);
        Ok(())
    }

    /// A communicator of `members` of the job's ranks, in the order in which `allgather` joins their bytes.
    fn _of_members(&self, py: Python, members: usize, allgather: Py<PyAny>) -> PyResult<Py<Self>> {
        let (any, exchanges) = (self.handle.open()?, Exchanges::default());
        let made = py
            .detach(|| raw::communicator_of(&any, members, |mine, all| exchanges.run(&allgather, mine, all)));
        Self::object(py, Handle::new(exchanges.explain(py, made)?, false))
    }

    /// Raises once a rank of the job has died or aborted.
    fn _check_peers(&self, py: Python) -> PyResult<()> {
        raw::check_peers(&self.handle.open()?).or_raise(py)
    }

    /// `close`, for a program that will not wait for its open calls.
    fn _leave(&self, py: Python) -> PyResult<()> {
        if self.handle.is_world {
            job::settle(py, &self.handle);
        }
        self.close(py)
    }

    fn __repr__(&self) -> String {
        format!("<fabcoll.Communicator: rank {} of {}>", self.handle.rank, self.handle.size)
    }
}
