//! Turns MPI's operator and datatype into a reduction: fabcoll's own kernel where it has one, and
//! otherwise the host's `MPI_Reduce_local`.
//!
//! Only blocking calls can use the latter, since the others advance on a thread that may not call MPI.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use fabcoll::raw::Reduction;
use fabcoll_host_mpi::{self as host, Datatype, Mpi, Operator, Shape};

use crate::datatypes::{self, Description, Lease};
use crate::outcome::{INVALID, LARGE_ELEMENT, Result, Stop, UNDEFINED_OPERATOR};

/// An element cannot be cut into segments, so a longer one would defeat pipelining.
const LONGEST_ELEMENT: usize = 16 << 10;

/// The most memory that unpacked operands span at once, unless one element spans more.
const UNPACKED_BYTES: usize = 64 << 10;

/// Programs alternate between a few operators.
const REMEMBERED: usize = 4;

/// The operators of a communicator's latest reductions.
#[derive(Default)]
pub struct LatestOperators {
    /// What each of `bound` is for. A user's operator is never named, since nothing tells when its handle
    /// is reused: it is bound at `next` for one call.
    keys: [(host::Op, Lease); REMEMBERED],
    bound: [Option<Bound>; REMEMBERED],
    next: usize,
}

/// An operator for one datatype.
pub struct Bound {
    pub reduction: Reduction,
    /// The form in which elements must reach it.
    pub datatype: Arc<Description>,
    /// Whether applying it calls the host, which only the program's own threads may.
    pub needs_host: bool,
}

impl LatestOperators {
    #[inline(always)]
    pub fn bind(&mut self, mpi: &'static Mpi, op: host::Op, datatype: Datatype) -> Result<&Bound> {
        let key = (op, Lease::now(datatype));
        let index = match self.keys.iter().position(|known| *known == key) {
            Some(index) => index,
            None => self.vacate(),
        };
        Ok(match &mut self.bound[index] {
            Some(bound) => bound,
            none => {
                let (datatype, lease) = datatypes::describe(mpi, datatype)?;
                let bound = none.insert(bind(mpi, op, datatype)?);
                if mpi.operator(op).is_some() {
                    (self.keys[index], self.next) = ((op, lease), (index + 1) % REMEMBERED);
                }
                bound
            }
        })
    }

    #[inline(never)]
    fn vacate(&mut self) -> usize {
        (self.keys[self.next], self.bound[self.next]) = Default::default();
        self.next
    }
}

#[inline(never)]
fn bind(mpi: &'static Mpi, op: host::Op, datatype: Arc<Description>) -> Result<Bound> {
    if !mpi.reduces(op) || datatype.shape.size == 0 {
        return Err(Stop::Pass(INVALID));
    }
    let Some(operator) = mpi.operator(op) else {
        return through_host(mpi, op, mpi.is_commutative(op)?, datatype);
    };
    let is_plain = datatype.is_predefined || datatype.element.is_some();
    if !is_plain || !datatype.accepts(mpi, operator) {
        return Err(Stop::Pass(UNDEFINED_OPERATOR));
    }
    let Some(element) = datatype.element else { return through_host(mpi, op, true, datatype) };
    let reduction =
        Reduction::builtin(element, builtin(operator)).map_err(|_| Stop::Pass(UNDEFINED_OPERATOR))?;
    Ok(Bound { reduction, datatype: datatype.padded.clone().unwrap_or(datatype), needs_host: false })
}

fn builtin(operator: Operator) -> fabcoll::Op {
    use fabcoll::Op;
    match operator {
        Operator::Sum => Op::Sum,
        Operator::Max => Op::Max,
        Operator::Min => Op::Min,
        Operator::Product => Op::Product,
        Operator::LogicalAnd => Op::LogicalAnd,
        Operator::LogicalOr => Op::LogicalOr,
        Operator::LogicalXor => Op::LogicalXor,
        Operator::BitAnd => Op::BitAnd,
        Operator::BitOr => Op::BitOr,
        Operator::BitXor => Op::BitXor,
        Operator::MinLoc => Op::MinLoc,
        Operator::MaxLoc => Op::MaxLoc,
    }
}

fn through_host(
    mpi: &'static Mpi,
    op: host::Op,
    commutes: bool,
    datatype: Arc<Description>,
) -> Result<Bound> {
    let (size, operands) = (datatype.shape.size, datatype.clone());
    if size > LONGEST_ELEMENT {
        return Err(Stop::Pass(LARGE_ELEMENT));
    }
    let reduction = Reduction::user(size, commutes, move |left, right| {
        if let Err(error) = combine(mpi, op, &operands, left, right) {
            // Unwinding is how an operator fails its call; this way prints no panic message.
            std::panic::resume_unwind(Box::new(error.to_string()));
        }
    });
    Ok(Bound { reduction, datatype, needs_host: true })
}

/// Applies the operator to packed elements.
fn combine(
    mpi: &Mpi,
    op: host::Op,
    datatype: &Description,
    left: &[u8],
    right: &mut [u8],
) -> host::Result<()> {
    let shape = &datatype.shape;
    // SAFETY: both operands hold whole elements: as they are if dense, else once unpacked.
    unsafe {
        let reduce = |left, right, bytes| {
            mpi.reduce_local(left, right, (bytes / shape.size) as c_int, shape.datatype, op)
        };
        if datatype.layouts.as_ref().is_some_and(|layouts| layouts.array.as_run() == Some(0)) {
            return reduce(left.as_ptr().cast(), right.as_mut_ptr().cast(), left.len());
        }
        let count = (UNPACKED_BYTES / shape.extent.unsigned_abs().max(1)).clamp(1, left.len() / shape.size);
        let (unpacked_left, unpacked_right) = (Unpacked::new(shape, count), Unpacked::new(shape, count));
        for (left, right) in left.chunks(count * shape.size).zip(right.chunks_mut(count * shape.size)) {
            datatype.unpack(mpi, left, unpacked_left.address)?;
            datatype.unpack(mpi, right, unpacked_right.address)?;
            reduce(unpacked_left.address, unpacked_right.address, left.len())?;
            datatype.pack(mpi, unpacked_right.address, right)?;
        }
    }
    Ok(())
}

/// Room for elements in their datatype's own layout.
struct Unpacked {
    address: *mut c_void,
    _memory: Vec<u128>,
}

impl Unpacked {
    fn new(shape: &Shape, count: usize) -> Self {
        const ALIGNMENT: isize = align_of::<u128>() as isize;
        let to_last = (count as isize - 1) * shape.extent;
        let lowest = (shape.first_byte + to_last.min(0)).div_euclid(ALIGNMENT) * ALIGNMENT;
        // An operator may assign whole structures, with their padding at either end.
        let padding = (shape.extent.unsigned_abs().div_ceil(ALIGNMENT as usize) as isize + 1) * ALIGNMENT;
        let bytes = to_last.abs() + shape.span as isize + 2 * padding + ALIGNMENT;
        let mut memory = vec![0_u128; (bytes / ALIGNMENT) as usize + 1];
        Self { address: memory.as_mut_ptr().wrapping_byte_offset(padding - lowest).cast(), _memory: memory }
    }
}
