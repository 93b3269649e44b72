//! Exact sums of arrays that are spread over the ranks.

use fabcoll::raw::{self, Buffer, Call, Counts, ElementType, Reduction};
use fabcoll::{Collective, Communicator, ExactFloat, Op};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::export::{Element, Export};
use crate::waiting::{self, Patience};

/// Of the terms `left`, or of their products with `right`.
pub fn sum(communicator: &Communicator, left: &Bound<PyAny>, right: Option<&Bound<PyAny>>) -> PyResult<f64> {
    let py = left.py();
    let left = Export::of(left, "array", false)?;
    let right = right.map(|right| Export::of(right, "second array", false)).transpose()?;
    if let Some(right) = right.as_ref().filter(|right| right.element != left.element) {
        return Err(PyTypeError::new_err(format!(
            "the arrays have {} and {}; give both one dtype",
            left.element, right.element
        )));
    }
    if let Some(right) = right.as_ref().filter(|right| right.length != left.length) {
        return Err(PyValueError::new_err(format!(
            "the arrays have {} and {} elements; give both one length",
            left.length, right.length
        )));
    }
    match &left.element {
        Element::Number(ElementType::F32) => {
            sum_as::<f32>(py, communicator, &left, right.as_ref()).map(f64::from)
        }
        Element::Number(ElementType::F64) => sum_as::<f64>(py, communicator, &left, right.as_ref()),
        other => Err(PyTypeError::new_err(format!("exact sums need float32 or float64, not {other}"))),
    }
}

fn sum_as<F: ExactFloat + bytemuck::Pod + Send + Sync>(
    py: Python,
    communicator: &Communicator,
    left: &Export,
    right: Option<&Export>,
) -> PyResult<F> {
    let (left, right) = (terms::<F>(left)?, right.map(terms).transpose()?);
    let mut interruption = None;
    let merge = |words: &mut [i64]| add_up(communicator, words, &mut interruption);
    let total = py.detach(|| match right {
        Some(right) => fabcoll_kernels::exact_dot(left, right, merge),
        None => fabcoll_kernels::exact_sum(left, merge),
    });
    interruption.map_or_else(|| total.or_raise(py), Err)
}

fn terms<F: bytemuck::Pod>(export: &Export) -> PyResult<&[F]> {
    if export.length == 0 {
        return Ok(&[]);
    }
    // SAFETY: the export has these bytes, and it is for the program not to change them meanwhile.
    let bytes = unsafe { std::slice::from_raw_parts(export.start, export.length * export.element.size()) };
    bytemuck::try_cast_slice(bytes)
        .map_err(|_| PyValueError::new_err("the array's elements are not aligned; give a copy"))
}

/// An allreduce that Ctrl-C ends. Its buffer is on the stack, so the call cannot go on and the job fails.
fn add_up(
    communicator: &Communicator,
    words: &mut [i64],
    interruption: &mut Option<PyErr>,
) -> fabcoll::Result<()> {
    let reduction = Reduction::builtin(ElementType::I64, Op::Sum)?;
    let output = Buffer {
        start: words.as_mut_ptr().cast(),
        length: None,
        counts: Counts::Each(words.len()),
        layout: None,
    };
    let collective = Collective::Allreduce;
    let call = Call {
        collective,
        root: 0,
        element: size_of::<i64>(),
        reduction: Some(&reduction),
        input: None,
        output,
    };
    // SAFETY: the words are borrowed until the request has been dropped.
    let mut request = unsafe { raw::prepare(communicator, &call, false)? };
    request.start()?;
    match waiting::wait(&request, Patience::ENDLESS) {
        Ok(outcome) => outcome.map(drop),
        Err(signal) => {
            *interruption = Some(signal);
            Err(waiting::fail_interrupted(communicator, "an exact sum"))
        }
    }
}
