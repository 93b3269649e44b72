//! The ways to join a job.

use fabcoll::{Config, raw};
use pyo3::prelude::*;

use crate::communicator::Communicator;
use crate::error::OrRaise;
use crate::job::{Exchanges, enrol};
use crate::waiting;

/// Joins the ranks that the launcher started.
#[pyfunction]
pub fn join_launched(py: Python) -> PyResult<Py<Communicator>> {
    Communicator::object(py, enrol(waiting::aside(py, fabcoll::init)?.or_raise(py)?, false))
}

/// Joins ranks that can gather equal blocks of bytes at rank 0 and scatter them from there.
#[pyfunction]
pub fn join_through_root(
    py: Python,
    rank: usize,
    size: usize,
    gather: Py<PyAny>,
    scatter: Py<PyAny>,
    closes_early: bool,
) -> PyResult<Py<Communicator>> {
    let exchanges = Exchanges::default();
    let joined = py.detach(|| {
        let gather = |mine: &[u8], all: &mut [u8]| exchanges.run(&gather, mine, all);
        let scatter = |all: &[u8], mine: &mut [u8]| exchanges.run(&scatter, all, mine);
        raw::init_through_root(Config::from_env()?, rank, size, gather, scatter).inspect(raw::close_at_exit)
    });
    Communicator::object(py, enrol(exchanges.explain(py, joined)?, closes_early))
}
