//! Copies whole cache lines, by each kind of store.

use std::ptr::copy_nonoverlapping;

pub(super) use platform::{can_stream_lines, fence, stream_line};

use super::line::LINE;

/// How a copy writes its destination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Store {
    Cached,
    /// Through the cache, with each line prefetched for writing.
    Claimed,
    /// Through the cache, by the string instruction, which need not read the lines that it overwrites.
    String,
    /// Past the cache.
    Streamed,
}

/// Like `ptr::copy_nonoverlapping`, but nothing may touch a streamed destination before the next [`fence`].
#[inline(never)]
pub(super) unsafe fn copy_by_lines(from: *const u8, to: *mut u8, bytes: usize, store: Store) {
    let head = bytes.min(to.addr().wrapping_neg() % LINE);
    // The string instruction stops anywhere, and starts late behind other stores that have missed the cache.
    let end = if store == Store::String { bytes } else { bytes - (bytes - head) % LINE };
    // SAFETY: the three ranges partition `bytes`, and the middle one is what `copy_lines` asks for.
    unsafe {
        platform::copy_lines(from.add(head), to.add(head), end - head, store);
        if head > 0 {
            copy_nonoverlapping(from, to, head);
        }
        if end < bytes {
            copy_nonoverlapping(from.add(end), to.add(end), bytes - end);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod platform {
    use std::arch::asm;
    use std::arch::x86_64::*;
    use std::sync::atomic::{Ordering, compiler_fence};

    use super::Store;
    use crate::instruction_set::{InstructionSet, Level};
    use crate::line::{LINE, Line};
    use crate::prefetch_for_writing;

    /// A long copy advances at this many places in turn, since a prefetcher keeps only so many lines
    /// of one run in flight.
    const RUNS: usize = 4;
    /// A run is an odd multiple of this. Runs that start at one place in their pages compete for the same lines of
    /// the first cache, which can cut the speed to a sixth.
    const RUN_UNIT: usize = 4096 / RUNS;
    const STRIDE: usize = 2 * LINE;
    const WORTH_RUNS: usize = 8 << 10;
    /// In a shorter copy, most of the lines claimed ahead would be the next run's, or past the end.
    const WORTH_CLAIMING: usize = 32 << 10;
    const WRITE_AHEAD: usize = 16 * LINE;

    /// The destination starts a line, and ends one too unless `store` is the string instruction.
    pub(super) unsafe fn copy_lines(from: *const u8, to: *mut u8, bytes: usize, store: Store) {
        let copy = match (InstructionSet::best().level(), store) {
            (_, Store::String) => move_string,
            (Level::Baseline, Store::Streamed) => stream_sse2,
            (Level::Avx2, Store::Streamed) => stream_avx,
            (Level::Avx512, Store::Streamed) => stream_avx512,
            (Level::Baseline, _) => store_sse2,
            (Level::Avx512, Store::Cached) => store_avx512,
            (_, Store::Claimed) if bytes >= WORTH_CLAIMING => claim_and_store_avx,
            _ => store_avx,
        };
        // SAFETY: the caller's promise, and the processor has the chosen instructions.
        unsafe { copy(from, to, bytes) }
    }

    unsafe fn move_string(from: *const u8, to: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise, and Rust keeps the direction flag clear.
        unsafe {
            asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") bytes => _,
                options(nostack, preserves_flags));
        }
    }

    #[inline]
    pub(crate) fn can_stream_lines() -> bool {
        !matches!(InstructionSet::best().level(), Level::Baseline)
    }

    /// The processor [can stream lines](can_stream_lines), `to` is the start of one, and a [`fence`] follows.
    #[inline]
    #[target_feature(enable = "avx")]
    pub(crate) unsafe fn stream_line(to: *mut u8, line: Line) {
        // SAFETY: the caller's promise, and a line is two vectors.
        unsafe {
            let [low, high] = std::mem::transmute::<Line, [__m256i; 2]>(line);
            _mm256_stream_si256(to.cast(), low);
            _mm256_stream_si256(to.cast::<__m256i>().add(1), high);
        }
    }

    /// Orders streamed stores before the flag that announces them.
    #[inline]
    pub(crate) fn fence() {
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() }
    }

    /// Visits the offset and length of pieces that partition `bytes`, all of them whole lines.
    #[inline(always)]
    fn in_runs(bytes: usize, visit: impl Fn(usize, usize)) {
        let run = if bytes < WORTH_RUNS { 0 } else { ((bytes / (RUNS * RUN_UNIT) - 1) | 1) * RUN_UNIT };
        for at in (0..run).step_by(STRIDE) {
            (0..RUNS).for_each(|index| visit(index * run + at, STRIDE));
        }
        (RUNS * run..bytes).step_by(LINE).for_each(|at| visit(at, LINE));
    }

    macro_rules! line_copies {
        ($($name:ident, $feature:literal, $vector:ty, $load:ident, $store:ident $(, $ahead:ident)?;)*) => {$(
            #[target_feature(enable = $feature)]
            unsafe fn $name(from: *const u8, to: *mut u8, bytes: usize) {
                in_runs(bytes, |start, length| {
                    $(for at in (start..start + length).step_by(LINE) {
                        prefetch_for_writing(to.wrapping_add(at + $ahead));
                    })?
                    for at in (0..length).step_by(size_of::<$vector>()) {
                        // SAFETY: the caller passes whole, aligned lines of the destination.
                        unsafe { $store(to.add(start + at).cast(), $load(from.add(start + at).cast())) }
                    }
                    // Emits nothing, but keeps the compiler from turning the loop back into `memcpy`.
                    compiler_fence(Ordering::SeqCst);
                });
            }
        )*};
    }

    line_copies! {
        store_sse2, "sse2", __m128i, _mm_loadu_si128, _mm_store_si128;
        store_avx, "avx", __m256i, _mm256_loadu_si256, _mm256_store_si256;
        claim_and_store_avx, "avx", __m256i, _mm256_loadu_si256, _mm256_store_si256, WRITE_AHEAD;
        store_avx512, "avx512f", __m512i, _mm512_loadu_si512, _mm512_store_si512;
        stream_sse2, "sse2", __m128i, _mm_loadu_si128, _mm_stream_si128;
        stream_avx, "avx", __m256i, _mm256_loadu_si256, _mm256_stream_si256;
        stream_avx512, "avx512f", __m512i, _mm512_loadu_si512, _mm512_stream_si512;
    }
}

/// Arm and POWER processors notice runs of whole-line stores by themselves.
#[cfg(not(target_arch = "x86_64"))]
mod platform {
    pub(super) unsafe fn copy_lines(from: *const u8, to: *mut u8, bytes: usize, _: super::Store) {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(from, to, bytes) }
    }

    pub(crate) fn can_stream_lines() -> bool {
        false
    }

    pub(crate) unsafe fn stream_line(_: *mut u8, _: crate::line::Line) {
        unreachable!("this processor cannot stream lines");
    }

    pub(crate) fn fence() {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_store_copies_its_bytes_and_no_others() {
        let from = Vec::from_iter((0..70_000).map(|index| (index % 251) as u8 + 1));
        for store in [Store::Cached, Store::Claimed, Store::String, Store::Streamed] {
            for (start, bytes) in [(0, 0), (5, 40), (63, 129), (1, 9000), (17, 69_000)] {
                let mut to = vec![0; from.len()];
                // SAFETY: both ranges lie in their vectors.
                unsafe { copy_by_lines(from.as_ptr(), to.as_mut_ptr().add(start), bytes, store) };
                fence();
                assert!(to[start..][..bytes] == from[..bytes], "{store:?}, {bytes} bytes");
                assert_eq!(to.iter().filter(|byte| **byte != 0).count(), bytes, "{store:?}");
            }
        }
    }
}
