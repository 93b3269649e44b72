//! The arrays of `Communicator.alloc`.

use std::ffi::c_int;

use fabcoll::{Communicator, SharedBuffer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::error::{OrRaise, all_unsigned};

/// The base of such an array.
#[pyclass(frozen, module = "fabcoll._native")]
struct SharedMemory {
    /// Rust never looks at the bytes again.
    _buffer: SharedBuffer<u8>,
    address: usize,
    length: usize,
}

#[pymethods]
impl SharedMemory {
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let Self { address, length, .. } = *this.get();
        let start = std::ptr::with_exposed_provenance_mut(address);
        // SAFETY: Python gives a view to fill. It gets a reference to this object, which owns the memory.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length as isize, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

pub fn array<'py>(
    communicator: &Communicator,
    shape: &Bound<'py, PyAny>,
    dtype: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = shape.py();
    let numpy = py.import("numpy")?;
    let dtype = numpy.call_method1("dtype", (dtype,))?;
    if dtype.getattr("hasobject")?.is_truthy()? {
        return Err(PyTypeError::new_err("shared memory cannot hold Python objects; give another dtype"));
    }
    let shape =
        all_unsigned("shape", shape.extract().map(|length| vec![length]).or_else(|_| shape.extract())?)?;
    let bytes = shape
        .iter()
        .try_fold(dtype.getattr("itemsize")?.extract()?, |bytes: usize, length| bytes.checked_mul(*length));
    let bytes = bytes.ok_or_else(|| PyValueError::new_err("the shape is beyond any memory"))?;
    let mut buffer = py.detach(|| communicator.alloc::<u8>(bytes)).or_raise(py)?;
    let memory =
        SharedMemory { address: buffer.as_mut_ptr().expose_provenance(), length: bytes, _buffer: buffer };
    numpy.call_method1("ndarray", (shape, dtype, memory))
}
