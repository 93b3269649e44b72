//! The buffer protocol.

use std::ffi::{CStr, c_char};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;

use super::{Export, Loan, format};

/// Boxed, since a view may point into itself.
pub struct View(Box<ffi::Py_buffer>);

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view was filled, and is released once.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.0) });
    }
}

/// `None` if the object does not know the protocol.
pub fn export(object: &Bound<PyAny>) -> Option<PyResult<Export>> {
    // SAFETY: the object is alive, and this thread is attached.
    (unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) } != 0).then(|| borrow(object))
}

fn borrow(object: &Bound<PyAny>) -> PyResult<Export> {
    let mut view = Box::new(ffi::Py_buffer::new());
    // Any layout is accepted here, so that the error for a wrong one is ours.
    // SAFETY: the object is alive, this thread is attached, and the view does not move.
    if unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, ffi::PyBUF_RECORDS_RO) } != 0 {
        return Err(PyErr::fetch(object.py()));
    }
    let view = View(view);
    // SAFETY: the view is filled, and its format is null or a C string.
    let (format, is_contiguous) = unsafe {
        let format = if view.0.format.is_null() { c"B" } else { CStr::from_ptr(view.0.format) };
        (format, ffi::PyBuffer_IsContiguous(&*view.0, b'C' as c_char) != 0)
    };
    let size = view.0.itemsize as usize;
    let element = format::element(format.to_bytes(), size).map_err(PyTypeError::new_err)?;
    Ok(Export {
        start: view.0.buf.cast(),
        length: view.0.len as usize / size,
        element,
        is_read_only: view.0.readonly != 0,
        is_contiguous,
        _loan: Loan::Buffer(view),
    })
}
