//! DLPack, in its versioned form and in the one before 1.0.

use std::ffi::{CStr, c_void};

use fabcoll::raw::ElementType::*;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use pyo3::{ffi, intern};

use super::{Element, Export, Loan, unusable};

/// Ordinary memory, and what CUDA and ROCm have pinned of it.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type Deleter = Option<unsafe extern "C" fn(*mut c_void)>;

#[repr(C)]
struct Unversioned {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter,
}

#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: Deleter,
    flags: u64,
    tensor: Tensor,
}

/// A tensor that has been taken out of its capsule.
pub struct Managed {
    address: *mut c_void,
    deleter: Deleter,
}

impl Drop for Managed {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            // SAFETY: the capsule has given up the tensor, so this is the one call of its deleter.
            Python::try_attach(|_| unsafe { deleter(self.address) });
        }
    }
}

/// Takes an object with `__dlpack__`, or a capsule that one has made.
pub fn export(object: &Bound<PyAny>, role: &str) -> PyResult<Export> {
    let py = object.py();
    if let Ok(capsule) = object.cast_exact::<PyCapsule>() {
        return consume(capsule, role);
    }
    refuse_devices(object, role)?;
    let Some(method) = object.getattr_opt(intern!(py, "__dlpack__"))? else {
        return Err(PyTypeError::new_err(format!(
            "the {role} is of type {}; give a NumPy array, or another object with the buffer protocol or DLPack",
            object.get_type().name()?
        )));
    };
    let options = PyDict::new(py);
    options.set_item(intern!(py, "max_version"), (1, 0))?;
    let capsule = match method.call((), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => method.call0(),
        made => made,
    };
    consume(capsule.map_err(|cause| unusable(py, role, cause))?.cast()?, role)
}

/// Fails if the object says that it is not in host memory.
pub fn refuse_devices(object: &Bound<PyAny>, role: &str) -> PyResult<()> {
    let py = object.py();
    let is_on_host = match object.getattr_opt(intern!(py, "__dlpack_device__"))? {
        Some(method) => {
            let device = method.call0().map_err(|cause| unusable(py, role, cause))?;
            HOST_DEVICES.contains(&device.extract::<(i32, i32)>()?.0)
        }
        None => !object.hasattr(intern!(py, "__cuda_array_interface__"))?,
    };
    if is_on_host { Ok(()) } else { Err(not_on_host(role)) }
}

fn not_on_host(role: &str) -> PyErr {
    PyValueError::new_err(format!(
        "the {role} is in the memory of a GPU or another device; copy it to the host first"
    ))
}

fn consume(capsule: &Bound<PyCapsule>, role: &str) -> PyResult<Export> {
    let open = |name: &CStr| {
        // SAFETY: the capsule is alive, and this thread is attached.
        unsafe {
            let is_named = ffi::PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0;
            is_named.then(|| ffi::PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        }
    };
    // SAFETY: the capsule's name says what it points to, and every version begins with its number. The new name tells
    // the capsule's destructor that the tensor has another owner.
    let (loan, tensor, flags) = unsafe {
        if let Some(address) = open(c"dltensor") {
            let Unversioned { tensor, deleter, .. } = &*address.cast();
            ffi::PyCapsule_SetName(capsule.as_ptr(), c"used_dltensor".as_ptr());
            (Managed { address, deleter: *deleter }, tensor, 0)
        } else if let Some(address) =
            open(c"dltensor_versioned").filter(|address| *address.cast::<u32>() == 1)
        {
            let Versioned { tensor, deleter, flags, .. } = &*address.cast();
            ffi::PyCapsule_SetName(capsule.as_ptr(), c"used_dltensor_versioned".as_ptr());
            (Managed { address, deleter: *deleter }, tensor, *flags)
        } else {
            return Err(PyTypeError::new_err(format!(
                "the {role}'s capsule holds no unused tensor of DLPack 0 or 1"
            )));
        }
    };
    if !HOST_DEVICES.contains(&tensor.device_type) {
        return Err(not_on_host(role));
    }
    let element = tensor
        .element()
        .ok_or_else(|| PyTypeError::new_err(format!("the {role}'s elements are not whole bytes")))?;
    // SAFETY: the loan keeps the tensor's lists alive.
    let (length, is_contiguous) = unsafe { tensor.layout() };
    Ok(Export {
        start: tensor.data.wrapping_add(tensor.byte_offset as usize),
        length,
        element,
        // What is written to a copy would be lost.
        is_read_only: flags & (READ_ONLY | IS_COPIED) != 0,
        is_contiguous,
        _loan: Loan::DlPack(loan),
    })
}

impl Tensor {
    fn element(&self) -> Option<Element> {
        let bits = usize::from(self.bits) * usize::from(self.lanes);
        let candidates: &[_] = match (self.code, self.lanes) {
            (0, 1) => &[I8, I16, I32, I64],
            (1, 1) => &[U8, U16, U32, U64],
            (2, 1) => &[F16, F32, F64],
            (4, 1) => &[Bf16],
            (5, 1) => &[Complex32, Complex64],
            (6, 1) => &[Bool],
            _ => &[],
        };
        let number = candidates.iter().copied().find(|candidate| 8 * candidate.size() == bits);
        let other =
            || Element::Other { name: format!("DLPack's type {} of {bits} bits", self.code), size: bits / 8 };
        (bits > 0 && bits.is_multiple_of(8)).then(|| number.map_or_else(other, Element::Number))
    }

    /// The number of elements, and whether they lie side by side in C's order.
    ///
    /// # Safety
    /// The shape, and the strides unless they are null, have an entry for each dimension.
    unsafe fn layout(&self) -> (usize, bool) {
        let (mut length, mut is_contiguous) = (1_i64, true);
        for dimension in (0..self.dimensions.max(0) as usize).rev() {
            // SAFETY: the caller's promise.
            unsafe {
                let extent = *self.shape.add(dimension);
                is_contiguous &=
                    extent == 1 || self.strides.is_null() || *self.strides.add(dimension) == length;
                length = length.saturating_mul(extent);
            }
        }
        (length as usize, is_contiguous || length == 0)
    }
}
