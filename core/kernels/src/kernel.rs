//! The one loop that combines two arrays.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::Pod;

use super::instruction_set::{InstructionSet, compiled_for};
use super::line::{LINE, Line};
use super::line_copy::stream_line;
use crate::prefetch::{prefetch_for_reading, prefetch_for_writing};

/// How far ahead a destination's lines are claimed. Stores to two destinations otherwise wait for each other.
const WRITE_AHEAD: usize = 8 * LINE;
/// How far ahead the sources are loaded. The processor's own window holds too few turns of the loop to hide a miss to
/// another chiplet.
const READ_AHEAD: usize = 32 * LINE;

/// Writes `left ∘ right` to `first` and `second`, which may be the same. So many of the two are `streamed`.
///
/// All four are valid for `bytes`, and any two are equal or disjoint. They have any alignment, except that
/// [`stream_line`]'s contract holds for those that are streamed.
pub(super) type Pairwise = unsafe fn(
    left: *const u8,
    right: *const u8,
    first: *mut u8,
    second: *mut u8,
    bytes: usize,
    streamed: usize,
);

/// Combines `bytes` from offset `at` of every rank's array into `output`, for an operator without partial results.
///
/// The ranges are valid, at any alignment, and `output` equals or avoids each of the others. The thread
/// has the default floating-point modes, as error-free additions require.
pub(super) type Whole = unsafe fn(sources: &[*const u8], at: usize, output: *mut u8, bytes: usize);

/// One operator on one type, whose size divides [`LINE`].
pub(super) trait Combine {
    type Item: Pod;
    fn combine(left: Self::Item, right: Self::Item) -> Self::Item;
}

pub(super) fn pairwise<C: Combine>(set: InstructionSet) -> Pairwise {
    compiled_for!(set, run<C: Combine>(left: *const u8, right: *const u8, first: *mut u8, second: *mut u8, bytes: usize, streamed: usize))
}

#[inline(always)]
unsafe fn run<C: Combine>(
    left: *const u8,
    right: *const u8,
    first: *mut u8,
    second: *mut u8,
    bytes: usize,
    streamed: usize,
) {
    let size = size_of::<C::Item>();
    let mut at = 0;
    // SAFETY: every access lies below `bytes`, and only those that are streamed need alignment.
    unsafe {
        while cfg!(target_arch = "x86_64") && bytes - at >= LINE && streamed > 0 {
            read_ahead([left, right], at, bytes);
            let line = line::<C>(left.add(at), right.add(at));
            stream_line(first.add(at), line);
            if streamed > 1 {
                stream_line(second.add(at), line);
            } else if second != first {
                prefetch_for_writing(second.wrapping_add(at + WRITE_AHEAD));
                store(second.add(at), line);
            }
            at += LINE;
            keep_loop_as_written();
        }
        while bytes - at >= LINE {
            read_ahead([left, right], at, bytes);
            prefetch_for_writing(first.wrapping_add(at + WRITE_AHEAD));
            prefetch_for_writing(second.wrapping_add(at + WRITE_AHEAD));
            let line = line::<C>(left.add(at), right.add(at));
            store(first.add(at), line);
            if second != first {
                store(second.add(at), line);
            }
            at += LINE;
            keep_loop_as_written();
        }
        while at < bytes {
            let result = item::<C>(left.add(at), right.add(at));
            store(first.add(at), result);
            store(second.add(at), result);
            at += size;
            keep_loop_as_written();
        }
    }
}

/// It stops at the end, since what lies beyond may be a slot that a peer is about to write.
#[inline(always)]
fn read_ahead(sources: [*const u8; 2], at: usize, bytes: usize) {
    if bytes - at > READ_AHEAD {
        sources.into_iter().for_each(|source| prefetch_for_reading(source.wrapping_add(at + READ_AHEAD)));
    }
}

/// A whole line is computed before any of it is stored. So the compiler can use vectors without
/// proving that the arrays are disjoint, which in place they are not.
#[inline(always)]
unsafe fn line<C: Combine>(left: *const u8, right: *const u8) -> Line {
    let (mut line, mut lane) = (Line([0; LINE]), 0);
    while lane < LINE {
        // SAFETY: the caller's pointers each lead to a line's bytes.
        unsafe { store(line.0.as_mut_ptr().add(lane), item::<C>(left.add(lane), right.add(lane))) };
        lane += size_of::<C::Item>();
    }
    line
}

/// Emits nothing. Without it the compiler vectorises across lines, with gathers, at a tenth of the speed.
#[inline(always)]
fn keep_loop_as_written() {
    compiler_fence(Ordering::SeqCst);
}

/// Lets a plain dereference reach any address.
#[repr(C, packed)]
struct Unaligned<T>(T);

#[inline(always)]
unsafe fn item<C: Combine>(left: *const u8, right: *const u8) -> C::Item {
    // SAFETY: the caller's pointers each lead to one item, and any bits are a valid one.
    unsafe { C::combine((*left.cast::<Unaligned<C::Item>>()).0, (*right.cast::<Unaligned<C::Item>>()).0) }
}

#[inline(always)]
unsafe fn store<T: Copy>(to: *mut u8, value: T) {
    // SAFETY: the caller's pointer leads to room for one `T`.
    unsafe { *to.cast() = Unaligned(value) }
}
