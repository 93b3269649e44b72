//! Takes any number of sources to any number of destinations in one pass over memory.
//!
//! Two sources go straight to one or two destinations. Everything else goes through a tile that stays
//! in the first-level cache.

use std::mem::MaybeUninit;

use super::kernel::{Pairwise, Whole};
use super::line::{LINE, Line, PAGE};
use super::{copy, line_copy};

/// Short enough that the loads of one tile overlap the stores of the one before.
const TILE: usize = 1024;

/// From this length on it pays to start with a short piece, after which no store straddles two lines.
const WORTH_ALIGNING: usize = 1024;

/// A load waits for a streamed store that has just gone to the same place in another page. A source that follows
/// a destination this closely would make every load wait, and the loop six times slower.
const CLOSE_BEHIND: usize = 512;

/// The arguments of [`Reduction::apply`](super::Reduction::apply), whose contract every method here has.
pub(super) struct Fold<'a> {
    pub(super) sources: &'a [*const u8],
    pub(super) destinations: &'a [*mut u8],
    pub(super) bytes: usize,
    pub(super) element: usize,
    pub(super) streamed: usize,
}

impl Fold<'_> {
    #[inline(always)]
    pub(super) unsafe fn pairwise(&self, kernel: Pairwise) {
        // SAFETY: the kernel's contract follows from ours, and `head` is whole elements below `bytes`.
        unsafe {
            let (&[left, right], &[first @ second] | &[first, second]) = (self.sources, self.destinations)
            else {
                return self.pairwise_in_tiles(kernel);
            };
            let (head, streamed) = (self.head(), self.streamed.min(self.destinations.len()));
            if streamed > 0 && !self.streams_at_once(head) {
                return self.pairwise_in_tiles(kernel);
            }
            if head > 0 {
                kernel(left, right, first, second, head, 0);
            }
            let rest = self.bytes - head;
            kernel(left.add(head), right.add(head), first.add(head), second.add(head), rest, streamed);
        }
        self.finish();
    }

    /// Whether the kernel itself can stream, from `head` on.
    #[inline(never)]
    fn streams_at_once(&self, head: usize) -> bool {
        let suits = |destination: &*mut u8| {
            let is_clear = |source: &*const u8| {
                let lead = destination.addr().wrapping_sub(source.addr()) % PAGE;
                lead > CLOSE_BEHIND || lead == 0 && *source != destination.cast_const()
            };
            (destination.addr() + head).is_multiple_of(LINE) && self.sources.iter().all(is_clear)
        };
        line_copy::can_stream_lines() && self.destinations.iter().take(self.streamed).all(suits)
    }

    #[inline(never)]
    unsafe fn pairwise_in_tiles(&self, kernel: Pairwise) {
        let &[first_source, ref middle @ .., last_source] = self.sources else { return };
        // The last pass also writes the last destination, unless that one is to be streamed.
        let (copied, fused) = match self.destinations {
            all if all.len() <= self.streamed => (all, None),
            [others @ .., last] => (others, Some(*last)),
            [] => return,
        };
        // SAFETY: `in_tiles` yields whole elements within `bytes`. No destination is written before the
        // last pass, which reads each line before it writes it.
        unsafe {
            self.in_tiles(copied, |tile, at, length| {
                let mut partial = first_source.add(at);
                for source in middle {
                    kernel(partial, source.add(at), tile, tile, length, 0);
                    partial = tile;
                }
                let second = fused.map_or(tile, |destination| destination.add(at));
                let first = if copied.is_empty() { second } else { tile };
                kernel(partial, last_source.add(at), first, second, length, 0);
            });
        }
    }

    #[inline(never)]
    pub(super) unsafe fn whole(&self, kernel: Whole) {
        // SAFETY: the kernel reads an element of every source before it writes that element.
        unsafe {
            match self.destinations {
                &[only] if self.streamed == 0 => kernel(self.sources, 0, only, self.bytes),
                all => self.in_tiles(all, |tile, at, length| kernel(self.sources, at, tile, length)),
            }
        }
    }

    /// Has `fill(tile, at, length)` compute each piece of the result, and copies it to `destinations`.
    #[inline(always)]
    unsafe fn in_tiles(&self, destinations: &[*mut u8], fill: impl Fn(*mut u8, usize, usize)) {
        let mut tile = MaybeUninit::<[Line; TILE / LINE]>::uninit();
        let tile = tile.as_mut_ptr().cast::<u8>();
        let (mut at, mut end) = (0, self.head());
        while at < self.bytes {
            if end > at {
                fill(tile, at, end - at);
                // SAFETY: the tile was just filled this far, and `end` is within every destination.
                unsafe { self.deliver(tile, destinations, at, end - at) };
            }
            (at, end) = (end, self.bytes.min(end + TILE));
        }
        self.finish();
    }

    /// Copies `length` bytes of the result to offset `at` of `destinations`, which lead the fold's own.
    #[inline]
    pub(super) unsafe fn deliver(
        &self,
        result: *const u8,
        destinations: &[*mut u8],
        at: usize,
        length: usize,
    ) {
        for (index, destination) in destinations.iter().enumerate() {
            // SAFETY: the caller keeps the range within the destination, and `result` apart from it.
            unsafe { copy::copy_unfenced(result, destination.add(at), length, index < self.streamed) };
        }
    }

    /// Must follow the last `deliver`.
    #[inline]
    pub(super) fn finish(&self) {
        if self.streamed > 0 {
            line_copy::fence();
        }
    }

    /// The bytes of whole elements before the first destination's first line boundary.
    #[inline]
    fn head(&self) -> usize {
        if self.bytes < WORTH_ALIGNING {
            return 0;
        }
        // The sizes of built-in elements are powers of two.
        (self.destinations[0].addr().wrapping_neg() % LINE) & !(self.element - 1)
    }
}
