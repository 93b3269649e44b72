//! Measures, once and in about a millisecond, how this processor best reaches memory that is not in its cache.

use std::hint::black_box;
use std::sync::LazyLock;

use crate::line::{LINE, Line, PAGE};
use crate::line_copy::{Store, copy_by_lines, fence};

const BYTES: usize = 128 << 10;
const TRIES: usize = 12;
const PAGES: usize = BYTES / PAGE;

/// What the measurement found.
#[derive(Clone, Copy, Debug)]
pub struct MemoryProfile {
    /// Whether non-temporal stores nearly keep up with cached ones. They then win, as they leave nothing to write back.
    pub streaming_pays: bool,
    /// The quickest way to copy through the cache.
    pub(crate) cached_store: Store,
    /// Whether a copy overwrites lines without reading them, which a reduction's stores cannot do.
    pub copies_skip_reading: bool,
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
        if !cfg!(target_arch = "x86_64") {
            return Self {
                streaming_pays: false,
                cached_store: Store::Cached,
                copies_skip_reading: false,
                miss_ticks: 0,
            };
        }
        let [mut from, mut to] = [1, 2].map(|byte| vec![Line([byte; LINE]); (BYTES + PAGE) / LINE]);
        let (source, target) = (from.as_mut_ptr().cast::<u8>(), to.as_mut_ptr().cast::<u8>());
        let copy = |from, to, store| {
            // SAFETY: each vector has that length, after a start within its first page.
            unsafe { copy_by_lines(from, to, BYTES, store) };
            fence();
        };
        // Streaming takes a destination out of the cache.
        let stores = [Store::Cached, Store::Claimed, Store::String, Store::Streamed];
        let [cached, claimed, string, streamed] = quickest(stores, |store| {
            copy(source, target, Store::Streamed);
            ticks_of(|| copy(source, target, store))
        });
        let vectors = if 8 * claimed < 7 * cached { Store::Claimed } else { Store::Cached };
        let by_vectors = cached.min(claimed);
        // The string instruction is at its worst with a cold source, nearly a whole number of pages from the target.
        let awkward = source.wrapping_add(target.addr().wrapping_sub(source.addr() + 16) % PAGE);
        let uses_string = string_pays([string, by_vectors], || {
            quickest([Store::String, vectors], |store| {
                copy(target, awkward, Store::Streamed);
                ticks_of(|| copy(awkward, target, store))
            })
        });
        copy(source, target, Store::Streamed);
        let miss = |line: &Line| ticks_of(|| _ = black_box(black_box(line).0[0]));
        // One line of each page, in an order that no prefetcher guesses: triangular numbers.
        let scattered = |turn: usize| turn * (turn + 1) / 2 % PAGES * (PAGE / LINE) + turn;
        let mut misses = Vec::from_iter((0..PAGES).map(|turn| miss(&to[scattered(turn)])));
        misses.sort_unstable();
        Self {
            streaming_pays: 4 * streamed < 5 * by_vectors,
            cached_store: if uses_string { Store::String } else { vectors },
            copies_skip_reading: uses_string && 8 * string < 7 * by_vectors,
            miss_ticks: misses[misses.len() / 2],
        }
    }
}

/// Judges by pairs of times: the string instruction's, then that of vectors. A near tie goes to the instruction, since
/// a disturbed measurement shrinks its lead, and it is twice as quick at overwriting lines that a peer has read.
fn string_pays([string, vectors]: [u64; 2], at_worst: impl FnOnce() -> [u64; 2]) -> bool {
    string <= vectors && {
        let [string, vectors] = at_worst();
        8 * string <= 9 * vectors
    }
}

/// Each store's least time, over tries that take turns.
fn quickest<const N: usize>(stores: [Store; N], time: impl Fn(Store) -> u64) -> [u64; N] {
    (0..TRIES)
        .fold([u64::MAX; N], |least, _| std::array::from_fn(|index| time(stores[index]).min(least[index])))
}

/// The clock ticks that `work` takes, down to a single cache miss. It is 0 where no clock is that fine.
#[inline(always)]
pub fn ticks_of(work: impl FnOnce()) -> u64 {
    let (first, second) = (ticks(), ticks());
    work();
    ticks().wrapping_sub(second).saturating_sub(second.wrapping_sub(first))
}

/// Lets so many ticks pass, in which the processor loads nothing ahead. None pass where there is no clock.
#[inline]
pub fn idle_for(duration: u64) {
    let start = ticks();
    while cfg!(target_arch = "x86_64") && ticks().wrapping_sub(start) < duration {}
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_string_instruction_survives_a_disturbed_measurement_but_not_a_crawl() {
        assert!(string_pays([7_020, 13_156], || [12_012, 16_042]));
        assert!(string_pays([15_002, 16_016], || [23_348, 22_542]));
        assert!(!string_pays([7_020, 13_156], || [160_000, 16_042]));
        assert!(!string_pays([14_000, 13_156], || unreachable!("the worst case is slow to time")));
    }
}
