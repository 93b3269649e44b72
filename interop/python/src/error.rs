//! Errors, as exceptions.

use fabcoll::{Error, ErrorKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The class of `fabcoll._errors` that stands for the error.
#[cold]
pub fn exception(py: Python, error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::InvalidArgument => "ArgumentError",
        ErrorKind::Config => "ConfigError",
        ErrorKind::Startup => "StartupError",
        ErrorKind::Fabric => "FabricError",
        ErrorKind::System => "ResourceError",
        ErrorKind::PeerFailed => "PeerFailedError",
        ErrorKind::Mismatch => "MismatchError",
        ErrorKind::Timeout => "StallError",
        _ => "Error",
    };
    let made = py
        .import("fabcoll._errors")
        .and_then(|errors| errors.call_method1(class, (error.to_string(), error.rank())));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python) -> PyResult<T>;
}

impl<T> OrRaise<T> for fabcoll::Result<T> {
    #[inline]
    fn or_raise(self, py: Python) -> PyResult<T> {
        self.map_err(|error| exception(py, error))
    }
}

/// A count or a rank. Python's own error for a negative one would not say which argument it was.
pub fn unsigned(name: &str, value: i64) -> PyResult<usize> {
    usize::try_from(value)
        .map_err(|_| PyValueError::new_err(format!("{name} must not be negative, but has {value}")))
}

pub fn all_unsigned(name: &str, values: Vec<i64>) -> PyResult<Vec<usize>> {
    values.into_iter().map(|value| unsigned(name, value)).collect()
}
