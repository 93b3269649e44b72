//! `fabcoll._native`, the compiled half of the Python package. `fabcoll/_native.pyi` has its types.
//!
//! A wrong argument that is found here raises one of Python's own exceptions, and no call is made. Whatever the core
//! reports is a `fabcoll.Error`.

#![cfg(feature = "extension")]

mod arguments;
mod calls;
mod communicator;
mod error;
mod exact;
mod export;
mod flight;
mod handle;
mod job;
mod join;
mod memory;
mod request;
mod waiting;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
#[pyo3(name = "_native")]
fn native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<calls::Calls>()?;
    module.add_class::<communicator::Communicator>()?;
    module.add_class::<request::Request>()?;
    module.add_class::<request::PersistentRequest>()?;
    module.add_function(wrap_pyfunction!(join::join_launched, module)?)?;
    module.add_function(wrap_pyfunction!(join::join_through_root, module)?)?;
    module.add_function(wrap_pyfunction!(job::leave_all, module)?)
}

/// No Python code may run under such a lock, not even a destructor: it could hand the GIL to a thread that wants the lock.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
