//! The kernel's coarse clock, which is cheap enough to read in every call.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A period of the kernel's timer, which lasts 1 to 10 ms.
#[derive(Clone, Copy)]
pub struct Tick(u64);

impl Tick {
    #[inline(always)]
    pub fn now() -> Self {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only `now`.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
        Self((now.tv_sec as u64) << 30 | now.tv_nsec as u64)
    }
}

/// The tick in which something last happened, on any thread.
pub struct LatestTick(AtomicU64);

impl LatestTick {
    pub const fn never() -> Self {
        Self(AtomicU64::new(u64::MAX))
    }

    #[inline(always)]
    pub fn is(&self, tick: Tick) -> bool {
        self.0.load(Relaxed) == tick.0
    }

    pub fn set(&self, tick: Tick) {
        self.0.store(tick.0, Relaxed);
    }
}
