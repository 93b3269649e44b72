//! Turns MPI's operator and datatype into a reduction: fabcoll's own kernel where it has one, and
//! otherwise the host's `MPI_Reduce_local`.

use std::ffi::{c_int, c_void};

use fabcoll::raw::Reduction;
use fabcoll_host_mpi::{self as host, Datatype, Mpi, Operator, Shape};

use crate::datatypes::Description;
use crate::layer::Layer;
use crate::{INVALID, LARGE_ELEMENT, Result, Stop, UNDEFINED_OPERATOR};

/// An element cannot be cut into segments, so a longer one would defeat pipelining.
const LONGEST_ELEMENT: usize = 16 << 10;

/// Programs alternate between a few operators.
const REMEMBERED: usize = 4;

/// The operators of a communicator's latest reductions.
#[derive(Default)]
pub struct LatestOperators {
    /// What each of `bound` is for. Only predefined pairs are named, since ScaLAPACK creates and frees an
    /// operator around each reduction: another is bound at `next` for one call.
    handles: [Option<(host::Op, Datatype)>; REMEMBERED],
    bound: [Option<Bound>; REMEMBERED],
    next: usize,
}

/// An operator for one datatype.
pub struct Bound {
    pub reduction: Reduction,
    /// The shape in which elements must reach it.
    pub shape: Shape,
    is_lasting: bool,
}

impl LatestOperators {
    #[inline(always)]
    pub fn bind(&mut self, layer: &'static Layer, op: host::Op, datatype: Datatype) -> Result<&Bound> {
        let handles = Some((op, datatype));
        let index = self.handles.iter().position(|known| *known == handles).unwrap_or_else(|| {
            (self.handles[self.next], self.bound[self.next]) = (None, None);
            self.next
        });
        Ok(match &mut self.bound[index] {
            Some(bound) => bound,
            none => {
                let bound = none.insert(bind(layer, op, datatype)?);
                if bound.is_lasting {
                    (self.handles[index], self.next) = (handles, (index + 1) % REMEMBERED);
                }
                bound
            }
        })
    }
}

#[inline(never)]
fn bind(Layer { mpi, datatypes, .. }: &'static Layer, op: host::Op, datatype: Datatype) -> Result<Bound> {
    let Description { shape, element, .. } = datatypes.describe(mpi, datatype)?;
    Ok(match (mpi.operator(op), element) {
        (Some(operator), Some(element)) => Bound {
            reduction: Reduction::builtin(element, builtin(operator))
                .map_err(|_| Stop::Pass(UNDEFINED_OPERATOR))?,
            // A pair's padding travels with it.
            shape: Shape { size: element.size(), dense: true, ..shape },
            is_lasting: true,
        },
        (operator, _) => {
            Bound { reduction: through_host(mpi, op, operator.is_some(), shape)?, shape, is_lasting: false }
        }
    })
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

fn through_host(mpi: &'static Mpi, op: host::Op, predefined: bool, shape: Shape) -> Result<Reduction> {
    if !mpi.reduces(op) || shape.size == 0 {
        return Err(Stop::Pass(INVALID));
    }
    if predefined && !mpi.is_predefined(shape.datatype)? {
        return Err(Stop::Pass(UNDEFINED_OPERATOR));
    }
    if shape.size > LONGEST_ELEMENT {
        return Err(Stop::Pass(LARGE_ELEMENT));
    }
    Ok(Reduction::user(shape.size, predefined || mpi.is_commutative(op)?, move |left, right| {
        if let Err(error) = combine(mpi, op, &shape, left, right) {
            // Unwinding is how an operator fails its call; this way prints no panic message.
            std::panic::resume_unwind(Box::new(error.to_string()));
        }
    }))
}

/// Applies the operator to packed elements.
fn combine(mpi: &Mpi, op: host::Op, shape: &Shape, left: &[u8], right: &mut [u8]) -> host::Result<()> {
    let count = left.len() / shape.size;
    // SAFETY: both operands hold `count` elements: as they are if dense, else once unpacked.
    unsafe {
        let reduce = |left, right| mpi.reduce_local(left, right, count as c_int, shape.datatype, op);
        if shape.dense {
            return reduce(left.as_ptr().cast(), right.as_mut_ptr().cast());
        }
        let (unpacked_left, unpacked_right) = (Unpacked::new(shape, count), Unpacked::new(shape, count));
        mpi.unpack(shape, left, unpacked_left.address)?;
        mpi.unpack(shape, right, unpacked_right.address)?;
        reduce(unpacked_left.address, unpacked_right.address)?;
        mpi.pack(shape, unpacked_right.address, right)
    }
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
