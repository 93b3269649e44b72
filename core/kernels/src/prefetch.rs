//! Hints to the cache.

/// Starts to take a line from the other core, so that a later store to it need not wait for that.
#[inline(always)]
pub fn prefetch_for_writing<T>(line: *const T) {
    // SAFETY: a prefetch changes nothing that a program can see.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
    }
    let _ = line;
}

/// Starts to load a line.
#[inline(always)]
pub(crate) fn prefetch_for_reading(line: *const u8) {
    // SAFETY: as above.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(line.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = line;
}
