//! Checks a Fortran call's count and type against its arrays, which unlike C's know their size and type.
//!
//! These functions serve only the Fortran module, and are not in the header.

use std::ffi::c_int;

use fabcoll::Collective::*;
use fabcoll::raw::{Buffer, Call, Counts, ElementType};
use fabcoll::{Communicator, Neighbors, Op};

use crate::call::{Peers, fabcoll_call, fabcoll_mode, submit};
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
    // SAFETY: the caller's promises are those of `fabcoll_submit`.
    unsafe {
        submit(arguments, None, comm, mode, request, |call, comm| check(arguments, [send, recv], call, comm))
    }
}

/// The same for a sendrecv.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fabcoll_fortran_sendrecv(
    arguments: &fabcoll_call,
    send: &Array,
    recv: &Array,
    &[destination, source]: &[c_int; 2],
    comm: *mut fabcoll_comm,
    mode: fabcoll_mode,
    request: *mut *mut fabcoll_request,
) -> fabcoll_status {
    let peers = Some(Peers { destination, source });
    // SAFETY: the caller's promises are those of `fabcoll_sendrecv`.
    unsafe {
        submit(arguments, peers, comm, mode, request, |call, comm| check(arguments, [send, recv], call, comm))
    }
}

fn check(
    arguments: &fabcoll_call,
    [send, recv]: [&Array; 2],
    call: &Call,
    comm: &Communicator,
) -> Result<(), String> {
    let name = |plain| if call.collective == Bcast { "buffer" } else { plain };
    let (send, recv) = ((name("send"), send), (name("recv"), recv));
    let splits = matches!(call.collective, Scatter | ReduceScatter | Alltoall | NeighborAlltoall);
    let joins =
        matches!(call.collective, Allgather | Gather | Alltoall | NeighborAllgather | NeighborAlltoall)
            || splits && call.input.is_none();
    // The one buffer of a scatter in place is its output here.
    let output = if arguments.recv.is_in_place() { send } else { recv };
    let graph = comm.neighbors().filter(|_| call.collective.follows_graph());
    let sides = [
        call.input.map(|input| (send, input, splits, graph.map(Neighbors::destinations))),
        Some((output, call.output, joins, graph.map(Neighbors::sources))),
    ];
    sides.into_iter().flatten().try_for_each(|((name, array), buffer, has_a_block_per_peer, neighbors)| {
        let peers =
            if call.collective.follows_graph() { neighbors.map_or(0, <[_]>::len) } else { comm.size() };
        let elements = extent(&buffer, if has_a_block_per_peer { peers } else { 1 }, neighbors);
        if elements > 0 && call.reduction.is_some() {
            array.check_type(name, arguments)?;
        }
        array.check_size(name, elements, call.element)
    })
}

/// The element before which the buffer's last block ends.
fn extent(buffer: &Buffer, blocks: usize, neighbors: Option<&[Option<usize>]>) -> usize {
    match buffer.counts {
        Counts::Each(count) => count.saturating_mul(blocks),
        Counts::Message { count, .. } => count,
        Counts::Ragged { counts, displacements: None } => {
            counts.iter().copied().fold(0, usize::saturating_add)
        }
        Counts::Ragged { counts, displacements: Some(starts) } => {
            let is_used =
                |block: &usize| counts[*block] > 0 && neighbors.is_none_or(|all| all[*block].is_some());
            let ends =
                (0..counts.len()).filter(is_used).map(|block| counts[block].saturating_add(starts[block]));
            ends.max().unwrap_or(0)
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
