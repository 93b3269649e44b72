//! The loops of `Op::WideSum` and `Op::Average` for 16-bit floats. They add any number of arrays in `f32`, from
//! left to right, and round once.

use crate::arithmetic::Float;
use crate::instruction_set::{InstructionSet, compiled_for};
use crate::kernel::Whole;

const LANES: usize = 32;
/// Terms this much smaller cannot overflow in a sum over all the ranks that a job can have.
const SHRUNK: f32 = 1.0 / (1 << 24) as f32;

pub(crate) trait Half: Float<Wide = f32> {}

impl<H: Float<Wide = f32>> Half for H {}

pub(crate) fn sum<H: Half>(set: InstructionSet) -> Whole {
    compiled_for!(set, sums<H: Half>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize))
}

pub(crate) fn average<H: Half>(set: InstructionSet) -> Whole {
    compiled_for!(set, averages<H: Half>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize))
}

#[inline(always)]
unsafe fn sums<H: Half>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same.
    unsafe { run::<H, false>(sources, at, output, bytes) }
}

#[inline(always)]
unsafe fn averages<H: Half>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same.
    unsafe { run::<H, true>(sources, at, output, bytes) }
}

#[inline(always)]
unsafe fn run<H: Half, const DIVIDES: bool>(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize) {
    let size = size_of::<H>();
    let mut done = 0;
    // SAFETY: every step reads and writes whole elements below `bytes`.
    unsafe {
        while bytes - done >= LANES * size {
            output
                .add(done)
                .cast::<[H; LANES]>()
                .write_unaligned(results::<H, LANES, DIVIDES>(sources, at + done));
            done += LANES * size;
        }
        while done < bytes {
            output.add(done).cast::<[H; 1]>().write_unaligned(results::<H, 1, DIVIDES>(sources, at + done));
            done += size;
        }
    }
}

/// The results for the `N` elements at offset `at`, which the caller keeps within every source.
#[inline(always)]
unsafe fn results<H: Half, const N: usize, const DIVIDES: bool>(sources: &[*const u8], at: usize) -> [H; N] {
    // SAFETY: the caller's promise.
    let mut wide = unsafe { totals::<H, N>(sources, at, 1.0) };
    if DIVIDES {
        let (count, mut are_finite) = (sources.len() as f32, true);
        for total in &mut wide {
            *total /= count;
            are_finite &= total.is_finite();
        }
        // `bf16` has the range of `f32`, so a sum can overflow although the average does not.
        if !are_finite {
            // SAFETY: the caller's promise.
            let shrunk = unsafe { totals::<H, N>(sources, at, SHRUNK) };
            for lane in 0..N {
                wide[lane] =
                    if wide[lane].is_finite() { wide[lane] } else { shrunk[lane] / (count * SHRUNK) };
            }
        }
    }
    let mut results = [H::zeroed(); N];
    for lane in 0..N {
        results[lane] = H::narrow(wide[lane]);
    }
    results
}

#[inline(always)]
unsafe fn totals<H: Half, const N: usize>(sources: &[*const u8], at: usize, scale: f32) -> [f32; N] {
    // -0 is the one value that changes nothing it is added to, not even another -0.
    let mut totals = [-0.0; N];
    for source in sources {
        // SAFETY: the caller keeps `N` elements at `at` within every source.
        let terms = unsafe { source.add(at).cast::<[H; N]>().read_unaligned() };
        for lane in 0..N {
            totals[lane] += terms[lane].widen() * scale;
        }
    }
    totals
}
