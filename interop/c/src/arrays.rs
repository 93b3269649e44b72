//! Checks a Fortran call's count and type against its arrays, which unlike C's know their size and type.
//!
//! These functions serve only the Fortran module, and are not in the header.

use std::ffi::c_int;

use fabcoll::Collective::*;
use fabcoll::Op;
use fabcoll::raw::{Buffer, Call, Counts, ElementType};

use crate::call::{fabcoll_call, fabcoll_mode, submit};
use crate::communicator::fabcoll_comm;
use crate::request::fabcoll_request;
use crate::status::fabcoll_status;
use crate::types::{FABCOLL_BYTE, builtin_op, element_type};

/// The start of a `CFI_cdesc_t`. The standard fixes the first three fields; the rest are gfortran's.
#[repr(C)]
pub struct Descriptor {
    start: *const u8,
    element_bytes: usize,
    version: c_int,
    rank: i8,
    attribute: i8,
    /// The intrinsic type in the lower byte, and its kind above that.
    code: i16,
}

/// gfortran's codes of the numeric and logical types, from 1.
const INTRINSIC_TYPES: [&str; 4] = ["integer", "logical", "real", "complex"];

/// What is known of an array.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array {
    /// Negative for a scalar, which may stand for the array that it begins, and for an assumed size.
    bytes: isize,
    /// As in a [`Descriptor`], or 0.
    code: c_int,
}

/// Describes an array of `elements`, which is negative if unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_fortran_describe(
    descriptor: *const Descriptor,
    elements: isize,
    is_gfortran: bool,
    array: &mut Array,
) {
    // SAFETY: the compiler has made the descriptor, which has the fields that are read.
    let (element_bytes, code) =
        unsafe { ((*descriptor).element_bytes, is_gfortran.then(|| (*descriptor).code)) };
    let bytes = if elements < 0 { -1 } else { elements.saturating_mul(element_bytes as isize) };
    *array = Array { bytes, code: code.unwrap_or(0).into() };
}

/// `fabcoll_submit` for a call whose `send` and `recv` are these arrays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_fortran_submit(
    arguments: &fabcoll_call,
    send: &Array,
    recv: &Array,
    comm: *mut fabcoll_comm,
    mode: fabcoll_mode,
    request: *mut *mut fabcoll_request,
) -> fabcoll_status {
    let check = |call: &Call, ranks| {
        let name = |plain| if call.collective == Bcast { "buffer" } else { plain };
        let (send, recv) = ((name("send"), send), (name("recv"), recv));
        let splits = matches!(call.collective, Scatter | ReduceScatter | Alltoall);
        let joins =
            matches!(call.collective, Allgather | Gather | Alltoall) || splits && call.input.is_none();
        // The one buffer of a scatter in place is its output here.
        let output = if arguments.recv.is_in_place() { send } else { recv };
        let sides = [call.input.map(|input| (send, input, splits)), Some((output, call.output, joins))];
        sides.into_iter().flatten().try_for_each(|((name, array), buffer, has_a_block_per_rank)| {
            let elements = extent(&buffer, if has_a_block_per_rank { ranks } else { 1 });
            if elements > 0 && call.reduction.is_some() {
                array.check_type(name, arguments)?;
            }
            array.check_size(name, elements, call.element)
        })
    };
    // SAFETY: the caller's promises are those of `fabcoll_submit`.
    unsafe { submit(arguments, comm, mode, request, check) }
}

/// The element before which the buffer's last block ends.
fn extent(buffer: &Buffer, blocks: usize) -> usize {
    match buffer.counts {
        Counts::Each(count) => count.saturating_mul(blocks),
        Counts::Message { count, .. } => count,
        Counts::Ragged { counts, displacements: None } => {
            counts.iter().copied().fold(0, usize::saturating_add)
        }
        Counts::Ragged { counts, displacements: Some(starts) } => {
            let used = counts.iter().zip(starts).filter(|(count, _)| **count > 0);
            used.map(|(count, start)| count.saturating_add(*start)).max().unwrap_or(0)
        }
    }
}

impl Array {
    fn check_size(&self, name: &str, elements: usize, element_bytes: usize) -> Result<(), String> {
        match usize::try_from(self.bytes) {
            Ok(bytes) if bytes < elements.saturating_mul(element_bytes) => Err(format!(
                "`{name}` has {bytes} bytes, but the call needs {elements} elements of {element_bytes} bytes there; \
                 check the count and the type"
            )),
            _ => Ok(()),
        }
    }

    /// Only arithmetic needs the right type. Bits may be moved or masked under any.
    fn check_type(&self, name: &str, arguments: &fabcoll_call) -> Result<(), String> {
        use ElementType::*;
        let is_arithmetic = arguments.datatype != FABCOLL_BYTE
            && builtin_op(arguments.op).is_some_and(|op| !matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor));
        let intrinsic = INTRINSIC_TYPES.get(((self.code & 0xff) as usize).wrapping_sub(1));
        let (true, Some(&intrinsic), Some(element)) =
            (is_arithmetic, intrinsic, element_type(arguments.datatype))
        else {
            return Ok(());
        };
        // A complex number may pass for two reals, and an array of two columns for pairs.
        let (is_real, part_bytes) = match element {
            F32 | F64 => (true, element.size()),
            Complex32 | Complex64 | FloatInt | DoubleInt => (true, element.size() / 2),
            LongInt | TwoInt => (false, element.size() / 2),
            // Fortran has no type for the 16-bit floats, so integers hold them.
            _ => (false, element.size()),
        };
        let (kind, holds_reals) = ((self.code >> 8) as usize, matches!(intrinsic, "real" | "complex"));
        let is_raw_memory = (intrinsic, kind) == ("integer", 1);
        if is_raw_memory || (holds_reals, kind) == (is_real, part_bytes) {
            return Ok(());
        }
        Err(format!(
            "`{name}` is {intrinsic}({kind}), but the call reduces it as {element}; give the array's type"
        ))
    }
}
