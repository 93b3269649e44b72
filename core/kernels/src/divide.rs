//! The loop that turns finished sums into the results of `Op::Average`.

use std::ops::Div;

use crate::arithmetic::Float;
use crate::instruction_set::{InstructionSet, compiled_for};

/// The format of the sums, or of both parts of complex ones.
#[derive(Clone, Copy)]
pub(crate) enum Dividend {
    F32,
    F64,
}

/// Divides the whole elements in the `bytes` from `sums`, which are valid at any alignment.
type Divide = unsafe fn(sums: *mut u8, bytes: usize, count: usize);

impl Dividend {
    pub(crate) fn kernel(self, set: InstructionSet) -> Divide {
        match self {
            Self::F32 => kernel::<f32>(set),
            Self::F64 => kernel::<f64>(set),
        }
    }
}

trait Real: Float<Wide = Self> + Div<Output = Self> {
    fn of(count: usize) -> Self;
}

impl Real for f32 {
    fn of(count: usize) -> Self {
        count as Self
    }
}

impl Real for f64 {
    fn of(count: usize) -> Self {
        count as Self
    }
}

fn kernel<R: Real>(set: InstructionSet) -> Divide {
    compiled_for!(set, run<R: Real>(sums: *mut u8, bytes: usize, count: usize))
}

#[inline(always)]
unsafe fn run<R: Real>(sums: *mut u8, bytes: usize, count: usize) {
    let (sums, count) = (sums.cast::<R>(), R::of(count));
    for index in 0..bytes / size_of::<R>() {
        // SAFETY: the element lies below `bytes`, and any bits are a valid one.
        unsafe { sums.add(index).write_unaligned(R::narrow(sums.add(index).read_unaligned() / count)) };
    }
}
