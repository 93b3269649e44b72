//! Measures, once and in under a millisecond, how this processor best reaches memory that is not in its cache.

use std::hint::black_box;
use std::sync::LazyLock;

use crate::kernel::{LINE, Line};
use crate::line_copy::{Store, copy_by_lines, fence};

const BYTES: usize = 128 << 10;
const TRIES: usize = 3;
const PAGES: usize = BYTES / 4096;

/// What the measurement found.
#[derive(Clone, Copy, Debug)]
pub struct MemoryProfile {
    /// Whether non-temporal stores keep up with cached ones. They then win, as they leave nothing to write back.
    pub streaming_pays: bool,
    /// Whether a store waits so long for its line that a copy should prefetch its destination.
    pub claiming_pays: bool,
    /// What [`ticks_of`] gives for a load from memory.
    pub miss_ticks: u64,
}

impl MemoryProfile {
    /// This machine's. Where nothing can be streamed or timed, nothing pays.
    #[inline]
    pub fn get() -> Self {
        static MEASURED: LazyLock<MemoryProfile> = LazyLock::new(MemoryProfile::measure);
        *MEASURED
    }

    fn measure() -> Self {
        let [from, mut to] = [1, 2].map(|byte| vec![Line([byte; LINE]); BYTES / LINE]);
        let mut copy = |store| {
            // SAFETY: both vectors have that length.
            unsafe { copy_by_lines(from.as_ptr().cast(), to.as_mut_ptr().cast(), BYTES, store) };
            fence();
        };
        let mut quickest = [u64::MAX; 3];
        for _ in 0..TRIES {
            for (store, ticks) in
                [Store::Cached, Store::Claimed, Store::Streamed].into_iter().zip(&mut quickest)
            {
                // Streaming takes the destination out of the cache.
                copy(Store::Streamed);
                *ticks = ticks_of(|| copy(store)).min(*ticks);
            }
        }
        let [cached, claimed, streamed] = quickest;
        let miss = |line: &Line| ticks_of(|| _ = black_box(black_box(line).0[0]));
        // One line of each page, in an order that no prefetcher guesses: triangular numbers.
        let scattered = |turn: usize| turn * (turn + 1) / 2 % PAGES * (4096 / LINE) + turn;
        let mut misses = Vec::from_iter((0..PAGES).map(|turn| miss(&to[scattered(turn)])));
        misses.sort_unstable();
        Self {
            streaming_pays: 7 * streamed < 8 * cached.min(claimed),
            claiming_pays: 8 * claimed < 7 * cached,
            miss_ticks: misses[misses.len() / 2],
        }
    }
}

/// The clock ticks that `work` takes, down to a single cache miss. It is 0 where no clock is that fine.
#[inline(always)]
pub fn ticks_of(work: impl FnOnce()) -> u64 {
    let (first, second) = (ticks(), ticks());
    work();
    ticks().wrapping_sub(second).saturating_sub(second.wrapping_sub(first))
}

/// The clock, read after all earlier loads and before any later one.
#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has both instructions.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_mm_lfence, _rdtsc};
        _mm_lfence();
        let ticks = _rdtsc();
        _mm_lfence();
        ticks
    }
    #[cfg(not(target_arch = "x86_64"))]
    0
}
