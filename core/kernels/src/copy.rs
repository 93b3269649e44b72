//! Copies that are quicker than `memcpy` for data that comes from, or goes to, another core.
//!
//! `memcpy` leaves long copies to a string instruction. Some processors have nothing quicker, but on others it
//! reads from memory at half speed when its two addresses are not aligned alike. And it cannot be told to write past
//! the cache, which spares reading each line in order to overwrite it.

use std::ptr::copy_nonoverlapping;

use super::MemoryProfile;
use super::line_copy::{Store, copy_by_lines, fence};

/// Below this `memcpy` uses vectors too.
const WORTH_VECTORS: usize = 2 << 10;

/// Like `copy_from_slice`, whose string instructions crawl on some processors when the two are almost a whole number of
/// pages apart.
#[inline]
pub fn copy_slice(from: &[u8], to: &mut [u8]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: the slices are disjoint, and equally long.
    unsafe { copy(from.as_ptr(), to.as_mut_ptr(), from.len(), false) }
}

/// Copies like `ptr::copy_nonoverlapping`, and past the cache if `is_streamed`.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`.
#[inline]
pub unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize, is_streamed: bool) {
    // SAFETY: the contract is the same, and the fence follows.
    unsafe { copy_unfenced(from, to, bytes, is_streamed) };
    if is_streamed {
        fence();
    }
}

/// Like [`copy`], but nothing may touch a streamed destination before the next [`fence`].
#[inline]
pub(super) unsafe fn copy_unfenced(from: *const u8, to: *mut u8, bytes: usize, is_streamed: bool) {
    // SAFETY: the contract is the same.
    unsafe {
        match is_streamed {
            true => copy_by_lines(from, to, bytes, Store::Streamed),
            false if bytes < WORTH_VECTORS => copy_nonoverlapping(from, to, bytes),
            false => copy_by_lines(from, to, bytes, MemoryProfile::get().cached_store),
        }
    }
}
