//! The loop of `Op::ExactSum`: the correctly rounded sum of any number of arrays, element by element.
//!
//! Error-free additions keep each sum as `high + low` in vector registers, with a bound on what
//! those two have lost. If both ends of that interval round to the same float, it is the answer.
//! The few other elements, and those with infinities or NaN, go through the long accumulator.

use super::accumulator::SumAccumulator;
use super::format::{Format, two_sum};
use crate::instruction_set::{InstructionSet, compiled_for};
use crate::kernel::Whole;

const LANES: usize = 16;

pub(crate) fn whole<F: Format>(set: InstructionSet) -> Whole {
    compiled_for!(set, run<F: Format>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize))
}

#[inline(always)]
unsafe fn run<F: Format>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize) {
    let size = size_of::<F>();
    let mut done = 0;
    // SAFETY: every step reads and writes whole elements below `bytes`.
    unsafe {
        while bytes - done >= LANES * size {
            output.add(done).cast::<[F; LANES]>().write_unaligned(sums(sources, at + done));
            done += LANES * size;
        }
        while done < bytes {
            output.add(done).cast::<[F; 1]>().write_unaligned(sums(sources, at + done));
            done += size;
        }
    }
}

/// The sums of the `N` elements at offset `at`.
#[inline(always)]
unsafe fn sums<F: Format, const N: usize>(sources: &[*const u8], at: usize) -> [F; N] {
    // -0 is the one value that changes nothing it is added to, not even another -0.
    let (mut high, mut low, mut lost) = ([-0.0; N], [0.0; N], [0.0; N]);
    for source in sources {
        // SAFETY: the caller keeps `N` elements at `at` within every source.
        let terms = unsafe { source.add(at).cast::<[F; N]>().read_unaligned() };
        for lane in 0..N {
            let (error, second_error);
            (high[lane], error) = two_sum(high[lane], terms[lane].widen());
            (low[lane], second_error) = two_sum(low[lane], error);
            lost[lane] += second_error.abs();
        }
    }
    let (mut results, mut doubts, mut any_doubt) = ([F::zeroed(); N], [0; N], 0);
    for lane in 0..N {
        (results[lane], doubts[lane]) = round(high[lane], low[lane], lost[lane]);
        any_doubt |= doubts[lane];
    }
    if any_doubt != 0 {
        for lane in 0..N {
            if doubts[lane] != 0 {
                // SAFETY: this is one of the elements read above.
                results[lane] = unsafe { accumulate(sources, at + lane * size_of::<F>()) };
            }
        }
    }
    results
}

/// Rounds a sum that lies within `lost` of `high + low`. The second value is zero if that is certain.
#[inline(always)]
fn round<F: Format>(high: f64, low: f64, lost: f64) -> (F, u64) {
    // The margin also covers the roundings in `lost` itself and in `low ± margin`.
    let margin = if lost == 0.0 { 0.0 } else { 4.0 * lost + 2.0 * f64::EPSILON * low.abs() };
    // Written so that a zero correction is -0, which leaves the sign of a zero `high` alone.
    let (below, above) = (F::round_sum(high, -(margin - low)), F::round_sum(high, -(0.0 - low - margin)));
    (below, (below.bits() ^ above.bits()) | u64::from(lost.is_nan()))
}

#[cold]
unsafe fn accumulate<F: Format>(sources: &[*const u8], at: usize) -> F {
    let mut sum = SumAccumulator::new();
    for source in sources {
        // SAFETY: the caller keeps the element at `at` within every source.
        sum.add(unsafe { source.add(at).cast::<F>().read_unaligned() }.parts());
    }
    sum.round()
}
