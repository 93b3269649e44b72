//! The collectives' methods, which are the same in all three calling modes.

use std::sync::Arc;

use fabcoll::Collective::*;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::arguments::{Arguments, Blocks};
use crate::flight::{self, Mode};
use crate::handle::Handle;
use crate::request::Request;

type Array<'a, 'py> = Option<&'a Bound<'py, PyAny>>;
type List = Vec<i64>;
/// `None`, or a request.
type Made = PyResult<Option<Py<PyAny>>>;

/// A communicator's calls. They mean what they mean in MPI, and one without an output works in place.
#[pyclass(frozen, subclass, generic, module = "fabcoll")]
pub struct Calls {
    pub handle: Arc<Handle>,
    pub mode: Mode,
}

impl Calls {
    fn make(&self, py: Python, arguments: Arguments) -> Made {
        let flight = flight::launch(py, &self.handle.open()?, &arguments, self.mode)?;
        flight.map(|flight| Request::object(py, flight, self.mode == Mode::Persistent)).transpose()
    }
}

fn blocks(counts: Option<List>, displacements: Option<List>) -> PyResult<Option<Blocks>> {
    counts.map(|counts| Blocks::new(counts, displacements)).transpose()
}

#[pymethods]
#[expect(clippy::too_many_arguments, reason = "most are keywords")]
impl Calls {
    /// No rank leaves before all have entered.
    fn barrier(&self, py: Python) -> Made {
        self.make(py, Arguments::new(Barrier, None, None))
    }

    /// Copies the root's buffer to every rank's.
    #[pyo3(signature = (buffer, *, root=0))]
    fn bcast(&self, py: Python, buffer: Array, root: i64) -> Made {
        self.make(py, Arguments { root, ..Arguments::new(Bcast, buffer, None) })
    }

    /// Combines the ranks' inputs at the root.
    #[pyo3(signature = (input, output=None, *, op="sum", root=0))]
    fn reduce<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        op: &str,
        root: i64,
    ) -> Made {
        self.make(py, Arguments { op, root, ..Arguments::new(Reduce, input, output) })
    }

    /// Combines the ranks' inputs at every rank.
    #[pyo3(signature = (input, output=None, *, op="sum"))]
    fn allreduce<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>, op: &str) -> Made {
        self.make(py, Arguments { op, ..Arguments::new(Allreduce, input, output) })
    }

    /// Combines the inputs of this rank and of those before it.
    #[pyo3(signature = (input, output=None, *, op="sum"))]
    fn scan<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>, op: &str) -> Made {
        self.make(py, Arguments { op, ..Arguments::new(Scan, input, output) })
    }

    /// Combines the inputs of the ranks before this one. Rank 0's output is left alone.
    #[pyo3(signature = (input, output=None, *, op="sum"))]
    fn exscan<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>, op: &str) -> Made {
        self.make(py, Arguments { op, ..Arguments::new(Exscan, input, output) })
    }

    /// Gives every rank every rank's input. In place, a rank fills in its own block first.
    #[pyo3(signature = (input, output=None))]
    fn allgather<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>) -> Made {
        self.make(py, Arguments::new(Allgather, input, output))
    }

    /// `allgather` into blocks of any lengths, which lie back to back unless `displacements` places them.
    #[pyo3(signature = (input, output=None, *, counts, displacements=None))]
    fn allgatherv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        counts: List,
        displacements: Option<List>,
    ) -> Made {
        let received = blocks(Some(counts), displacements)?;
        self.make(py, Arguments { received, ..Arguments::new(Allgatherv, input, output) })
    }

    /// Gives the root every rank's input. In place, the root fills in its own block first.
    #[pyo3(signature = (input, output=None, *, root=0))]
    fn gather<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>, root: i64) -> Made {
        self.make(py, Arguments { root, ..Arguments::new(Gather, input, output) })
    }

    /// `gather` into blocks of any lengths, which only the root need give.
    #[pyo3(signature = (input, output=None, *, counts=None, displacements=None, root=0))]
    fn gatherv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        counts: Option<List>,
        displacements: Option<List>,
        root: i64,
    ) -> Made {
        let received = blocks(counts, displacements)?;
        self.make(py, Arguments { root, received, ..Arguments::new(Gatherv, input, output) })
    }

    /// Gives each rank its block of the root's input. In place, the other ranks' one buffer is their output.
    #[pyo3(signature = (input, output=None, *, root=0))]
    fn scatter<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>, root: i64) -> Made {
        self.make(py, Arguments { root, ..Arguments::new(Scatter, input, output) })
    }

    /// `scatter` from blocks of any lengths, which only the root need give.
    #[pyo3(signature = (input, output=None, *, counts=None, displacements=None, root=0))]
    fn scatterv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        counts: Option<List>,
        displacements: Option<List>,
        root: i64,
    ) -> Made {
        let sent = blocks(counts, displacements)?;
        self.make(py, Arguments { root, sent, ..Arguments::new(Scatterv, input, output) })
    }

    /// Sends each rank its block of the input, and receives a block from each.
    #[pyo3(signature = (input, output=None))]
    fn alltoall<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>) -> Made {
        self.make(py, Arguments::new(Alltoall, input, output))
    }

    /// `alltoall` with blocks of any lengths. In place, the blocks that are sent are also those received.
    #[pyo3(signature = (input, output=None, *, send_counts, recv_counts=None, send_displacements=None, recv_displacements=None))]
    fn alltoallv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        send_counts: List,
        recv_counts: Option<List>,
        send_displacements: Option<List>,
        recv_displacements: Option<List>,
    ) -> Made {
        if output.is_none() && (recv_counts.is_some() || recv_displacements.is_some()) {
            return Err(PyTypeError::new_err(
                "in place there is one set of blocks; give an output, or only the blocks to send",
            ));
        }
        let sent = blocks(Some(send_counts), send_displacements)?;
        let received = blocks(recv_counts, recv_displacements)?;
        self.make(py, Arguments { sent, received, ..Arguments::new(Alltoallv, input, output) })
    }

    /// Combines the ranks' inputs, and gives each rank one block. In place, that comes at the buffer's start.
    #[pyo3(signature = (input, output=None, *, op="sum"))]
    fn reduce_scatter<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        op: &str,
    ) -> Made {
        self.make(py, Arguments { op, ..Arguments::new(ReduceScatter, input, output) })
    }

    /// `reduce_scatter` into blocks of any lengths.
    #[pyo3(signature = (input, output=None, *, counts, op="sum"))]
    fn reduce_scatterv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        counts: List,
        op: &str,
    ) -> Made {
        let sent = blocks(Some(counts), None)?;
        self.make(py, Arguments { op, sent, ..Arguments::new(ReduceScatterv, input, output) })
    }

    /// Sends the input to each destination, and receives an equal block from each source.
    #[pyo3(signature = (input, output))]
    fn neighbor_allgather<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>) -> Made {
        self.make(py, Arguments::new(NeighborAllgather, input, output))
    }

    /// `neighbor_allgather` into blocks of any lengths.
    #[pyo3(signature = (input, output, *, counts, displacements=None))]
    fn neighbor_allgatherv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        counts: List,
        displacements: Option<List>,
    ) -> Made {
        let received = blocks(Some(counts), displacements)?;
        self.make(py, Arguments { received, ..Arguments::new(NeighborAllgatherv, input, output) })
    }

    /// Sends each destination its block of the input, and receives a block from each source.
    #[pyo3(signature = (input, output))]
    fn neighbor_alltoall<'py>(&self, py: Python, input: Array<'_, 'py>, output: Array<'_, 'py>) -> Made {
        self.make(py, Arguments::new(NeighborAlltoall, input, output))
    }

    /// `neighbor_alltoall` with blocks of any lengths.
    #[pyo3(signature = (input, output, *, send_counts, recv_counts, send_displacements=None, recv_displacements=None))]
    fn neighbor_alltoallv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        output: Array<'_, 'py>,
        send_counts: List,
        recv_counts: List,
        send_displacements: Option<List>,
        recv_displacements: Option<List>,
    ) -> Made {
        let sent = blocks(Some(send_counts), send_displacements)?;
        let received = blocks(Some(recv_counts), recv_displacements)?;
        self.make(py, Arguments { sent, received, ..Arguments::new(NeighborAlltoallv, input, output) })
    }

    /// Sends a message, which may wait for its `recv`. If `dest` is None, nothing is sent.
    #[pyo3(signature = (input, dest))]
    fn send(&self, py: Python, input: Array, dest: Option<i64>) -> Made {
        self.sendrecv(py, input, dest, None, None)
    }

    /// Receives the next message of `source`, which must be as long. If that is None, the output is left alone.
    #[pyo3(signature = (output, source))]
    fn recv(&self, py: Python, output: Array, source: Option<i64>) -> Made {
        self.sendrecv(py, None, None, output, source)
    }

    /// A `send` and a `recv` at once.
    #[pyo3(signature = (input, dest, output, source))]
    fn sendrecv<'py>(
        &self,
        py: Python,
        input: Array<'_, 'py>,
        dest: Option<i64>,
        output: Array<'_, 'py>,
        source: Option<i64>,
    ) -> Made {
        self.make(py, Arguments { peers: [dest, source], ..Arguments::new(Sendrecv, input, output) })
    }
}
