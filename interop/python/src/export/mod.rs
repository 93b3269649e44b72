//! The memory of a Python object, borrowed through the buffer protocol or DLPack.

mod buffer;
mod dlpack;
mod format;

use std::fmt;

use fabcoll::raw::ElementType;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

/// What an array's elements are.
pub enum Element {
    /// A type that operators work on.
    Number(ElementType),
    /// Plain data that can only be moved.
    Other { name: String, size: usize },
}

impl Element {
    pub fn size(&self) -> usize {
        match self {
            Self::Number(number) => number.size(),
            Self::Other { size, .. } => *size,
        }
    }
}

/// Plain data is told apart by its size alone: NumPy describes one dtype differently at different alignments.
impl PartialEq for Element {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(one), Self::Number(other)) => one == other,
            (Self::Other { size: one, .. }, Self::Other { size: other, .. }) => one == other,
            _ => false,
        }
    }
}

/// In NumPy's words.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ElementType::*;
        let (family, number) = match self {
            Self::Number(number @ (I8 | I16 | I32 | I64)) => ("int", number),
            Self::Number(number @ (U8 | U16 | U32 | U64)) => ("uint", number),
            Self::Number(number @ (F16 | F32 | F64)) => ("float", number),
            Self::Number(number @ Bf16) => ("bfloat", number),
            Self::Number(number @ (Complex32 | Complex64)) => ("complex", number),
            Self::Number(Bool) => return f.write_str("bool"),
            Self::Number(pair) => return write!(f, "{pair} pairs"),
            Self::Other { name, .. } => return f.write_str(name),
        };
        write!(f, "{family}{}", 8 * number.size())
    }
}

/// Contiguous host memory, which its owner keeps in place until this is dropped.
pub struct Export {
    pub start: *mut u8,
    /// In elements.
    pub length: usize,
    pub element: Element,
    is_read_only: bool,
    is_contiguous: bool,
    _loan: Loan,
}

#[expect(dead_code, reason = "a loan is only dropped")]
enum Loan {
    Buffer(buffer::View),
    DlPack(dlpack::Managed),
}

// SAFETY: the memory belongs to no thread, and a loan attaches to the interpreter before it ends.
unsafe impl Send for Export {}
// SAFETY: nothing changes through a shared reference.
unsafe impl Sync for Export {}

impl Export {
    /// `role` names the argument in errors.
    pub fn of(object: &Bound<PyAny>, role: &str, is_written: bool) -> PyResult<Self> {
        let export = match buffer::export(object) {
            Some(Ok(export)) => export,
            Some(Err(cause)) => {
                dlpack::refuse_devices(object, role)?;
                return Err(unusable(object.py(), role, cause));
            }
            None => dlpack::export(object, role)?,
        };
        if !export.is_contiguous {
            return Err(PyValueError::new_err(format!(
                "the {role} is strided or in Fortran order; give a C-contiguous array, such as \
                 numpy.ascontiguousarray makes"
            )));
        }
        if is_written && export.is_read_only {
            return Err(PyValueError::new_err(format!(
                "the {role} is read-only, but the call writes to it; give a writable array"
            )));
        }
        Ok(export)
    }
}

fn unusable(py: Python, role: &str, cause: PyErr) -> PyErr {
    let error = PyTypeError::new_err(format!("the {role}'s memory cannot be used: {}", cause.value(py)));
    error.set_cause(py, Some(cause));
    error
}
