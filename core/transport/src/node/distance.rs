//! Tells whether a peer's core shares a chiplet with this one, by timing a cache miss now and then.
//!
//! The system cannot be asked: virtual machines hide the chiplets, and move cores between them.

/// A miss that takes more clock ticks than this has left the chiplet. Within one it takes about a third.
const FAR_TICKS: u64 = 180;
/// How many timings in a row it takes to change a settled verdict.
const PATIENCE: i8 = 2;

#[derive(Default)]
pub(super) struct Distance {
    /// Grows with each quick miss and shrinks with each slow one.
    nearness: i8,
}

impl Distance {
    #[inline]
    pub fn is_near(&self) -> bool {
        self.nearness > 0
    }

    /// Times `read`, which says whether it had to fetch a line that the peer wrote.
    pub fn observe(&mut self, read: impl FnOnce() -> bool) {
        let (first, second) = (ticks(), ticks());
        let missed = read();
        let took = ticks().wrapping_sub(second).saturating_sub(second.wrapping_sub(first));
        if missed {
            self.nearness =
                (self.nearness + if took > FAR_TICKS { -1 } else { 1 }).clamp(1 - PATIENCE, PATIENCE);
        }
    }
}

/// The clock, read after all earlier loads and before any later one.
#[cfg(target_arch = "x86_64")]
fn ticks() -> u64 {
    use std::arch::x86_64::{_mm_lfence, _rdtsc};
    // SAFETY: every x86-64 processor has both instructions.
    unsafe {
        _mm_lfence();
        let ticks = _rdtsc();
        _mm_lfence();
        ticks
    }
}

/// No other architecture asks for a distance.
#[cfg(not(target_arch = "x86_64"))]
fn ticks() -> u64 {
    0
}
