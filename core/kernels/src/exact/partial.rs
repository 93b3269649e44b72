//! Partial results of `Op::ExactSum`, as packed long accumulators that can travel between ranks.

use fabcoll_algorithms::OperatorClass;
use fabcoll_algorithms::plan::Widths;

use super::accumulator::{Accumulator, SINGLE_SUM_WORDS, SUM_WORDS};
use super::format::Format;

/// The 32-bit words of a partial result.
const fn packed_words<F>() -> usize {
    OperatorClass::Accumulating.partial_width(size_of::<F>()) * size_of::<F>() / size_of::<u32>()
}

/// See [`Reduction::accumulate`](crate::Reduction::accumulate), whose contract it has.
pub(crate) unsafe fn accumulate(
    element: usize,
    sources: &[*const u8],
    result: *mut u8,
    count: usize,
    widths: Widths,
) {
    let add = match element {
        4 => add::<f32, SINGLE_SUM_WORDS, { packed_words::<f32>() }>,
        _ => add::<f64, SUM_WORDS, { packed_words::<f64>() }>,
    };
    // SAFETY: the caller's promise.
    unsafe { add(sources, result, count, widths) }
}

unsafe fn add<F: Format, const WORDS: usize, const PACKED: usize>(
    sources: &[*const u8],
    result: *mut u8,
    count: usize,
    widths: Widths,
) {
    for index in 0..count {
        let mut sum = Accumulator::<WORDS>::new();
        // SAFETY: each array has `count` items of its width, and the result's is written after all have been read.
        unsafe {
            for source in sources {
                match widths.sources {
                    1 => sum.add(source.cast::<F>().add(index).read_unaligned().parts()),
                    _ => sum.add_packed(&source.cast::<[u32; PACKED]>().add(index).read_unaligned()),
                }
            }
            match widths.destinations {
                1 => result.cast::<F>().add(index).write_unaligned(sum.round()),
                _ => result.cast::<[u32; PACKED]>().add(index).write_unaligned(sum.pack()),
            }
        }
    }
}
