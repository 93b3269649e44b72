//! Copies between a layout and its packed stream.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::{Form, Strided};
use crate::copy::copy_unfenced;
use crate::line::{LINE, Line};
use crate::line_copy::fence;

/// So many bytes stay in the first-level cache between two passes over them.
const TILE: usize = 4096;
/// Items up to this size are copied a field at a time, so that each loop has one length of run.
const SMALL_ITEM: usize = 256;

/// Shorter runs have too few whole lines to be streamed.
const WORTH_STREAMING: usize = 512;

/// The ways in which a copy can go.
const PACK: u8 = 0;
const UNPACK: u8 = 1;
const UNPACK_PAST_CACHE: u8 = 2;

/// A place in the stream of a [`Strided`] that has been given an address.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    pub(super) layout: &'a Strided,
    pub(super) base: *mut u8,
    pub(super) position: usize,
}

impl Cursor<'_> {
    /// Copies the stream's next `bytes` to `packed`, past the cache if `is_streamed`.
    ///
    /// # Safety
    /// Those bytes of the layout are readable, and `packed` is as many writable bytes apart from them.
    ///
    /// # Panics
    /// If the stream ends before them. So do the other copies.
    pub unsafe fn pack(self, packed: *mut u8, bytes: usize, is_streamed: bool) {
        // SAFETY: the caller's promise, and the fence follows the streamed copies.
        unsafe {
            if !is_streamed {
                return self.copy::<PACK>(packed, bytes);
            }
            // Only whole lines can be streamed, so the tiles end where the destination's lines do.
            self.in_tiles(bytes, packed.addr() % LINE, |tile, at, length| {
                copy_unfenced(tile, packed.add(at), length, true);
            });
        }
        fence();
    }

    /// Copies `packed` over the stream's next `bytes`. What lies between them in memory is not touched.
    /// If `is_streamed`, long runs are written past the cache.
    ///
    /// # Safety
    /// Those bytes of the layout are writable, and `packed` is as many readable bytes apart from them.
    pub unsafe fn unpack(self, packed: *const u8, bytes: usize, is_streamed: bool) {
        // SAFETY: the caller's promise, and the fence follows.
        unsafe { self.unpack_unfenced(packed, bytes, is_streamed) };
        is_streamed.then(fence);
    }

    /// Copies the stream's next `bytes` over those of another, as if they were packed and unpacked.
    ///
    /// # Safety
    /// Those bytes are readable here and writable in `other`. They are the same bytes, or the two share none.
    pub unsafe fn copy_to(self, other: Cursor, bytes: usize, is_streamed: bool) {
        // SAFETY: the caller's promise, and the fence follows.
        unsafe {
            self.in_tiles(bytes, 0, |tile, at, length| {
                let place = run_at(other.layout, other.base, other.position + at).map(|(start, _)| start);
                if place != Some(tile.cast_mut()) {
                    other.after(at).unpack_unfenced(tile, length, is_streamed)
                }
            })
        };
        is_streamed.then(fence);
    }

    unsafe fn unpack_unfenced(self, packed: *const u8, bytes: usize, is_streamed: bool) {
        let copy = if is_streamed { Self::copy::<UNPACK_PAST_CACHE> } else { Self::copy::<UNPACK> };
        // SAFETY: the caller's promise; unpacking only reads `packed`.
        unsafe { copy(self, packed.cast_mut(), bytes) }
    }

    fn after(self, bytes: usize) -> Self {
        Self { position: self.position + bytes, ..self }
    }

    /// Visits contiguous pieces of the stream's next `bytes`, each with its offset and length. They are long runs
    /// where those lie, and otherwise packed tiles. All but the last end on a line, if the first starts `skew` into one.
    unsafe fn in_tiles(self, bytes: usize, skew: usize, visit: impl Fn(*const u8, usize, usize)) {
        let mut tile = MaybeUninit::<[Line; TILE / LINE]>::uninit();
        let mut at = 0;
        assert!(self.position + bytes <= self.layout.bytes, "a copy goes past the end of its layout");
        while at < bytes {
            let run =
                run_at(self.layout, self.base, self.position + at).filter(|(_, length)| *length >= TILE);
            let (start, room) = run.unwrap_or((tile.as_mut_ptr().cast(), TILE));
            let length = (room - (skew + at + room) % LINE).min(bytes - at);
            if run.is_none() {
                // SAFETY: the caller vouches for the layout, and the tile has room.
                unsafe { self.after(at).copy::<PACK>(start, length) };
            }
            visit(start, at, length);
            at += length;
        }
    }

    unsafe fn copy<const WAY: u8>(self, packed: *mut u8, bytes: usize) {
        let range = self.position..self.position + bytes;
        assert!(range.end <= self.layout.bytes, "a copy goes past the end of its layout");
        if bytes > 0 {
            // SAFETY: the caller's promise.
            unsafe { copy_part::<WAY>(self.layout, self.base, range, packed) }
        }
    }
}

/// Where the stream's byte at `position` lies, and how many are contiguous from there. Padding lies nowhere.
fn run_at(layout: &Strided, base: *mut u8, position: usize) -> Option<(*mut u8, usize)> {
    let memory = base.wrapping_offset(layout.offset);
    match layout.form.as_deref() {
        None => Some((memory.wrapping_add(position), layout.bytes - position)),
        Some(Form::Padding) => None,
        Some(Form::Repeat { stride, item }) => {
            let index = (position / item.bytes) as isize;
            run_at(item, memory.wrapping_offset(stride.wrapping_mul(index)), position % item.bytes)
        }
        Some(Form::Sequence { parts, ends }) => {
            let index = ends.partition_point(|end| *end <= position);
            run_at(&parts[index], memory, position + parts[index].bytes - ends[index])
        }
    }
}

/// Copies a `range` of the stream, which is not empty. `packed` is the place of its first byte.
unsafe fn copy_part<const WAY: u8>(layout: &Strided, base: *mut u8, range: Range<usize>, packed: *mut u8) {
    let memory = base.wrapping_offset(layout.offset);
    let packed_at = |position: usize| packed.wrapping_add(position - range.start);
    // The part of `range` in a piece of the layout that holds the stream's bytes from `start`.
    let copy_piece = |piece: &Strided, base, start: usize| {
        let (from, to) = (range.start.max(start), range.end.min(start + piece.bytes));
        // SAFETY: these bytes are among the caller's.
        unsafe { copy_part::<WAY>(piece, base, from - start..to - start, packed_at(from)) }
    };
    match layout.form.as_deref() {
        // SAFETY: the caller's promise.
        None => unsafe { copy_run::<WAY>(memory.wrapping_add(range.start), packed, range.len()) },
        // SAFETY: the caller's promise.
        Some(Form::Padding) if WAY == PACK => unsafe { packed.write_bytes(0, range.len()) },
        Some(Form::Padding) => {}
        Some(Form::Repeat { stride, item }) => {
            let item_at = |index: usize| memory.wrapping_offset(stride.wrapping_mul(index as isize));
            let whole = range.start.div_ceil(item.bytes)..range.end / item.bytes;
            if range.start < whole.start * item.bytes {
                copy_piece(item, item_at(whole.start - 1), (whole.start - 1) * item.bytes);
            }
            if whole.start < whole.end {
                let (memory, packed) = (item_at(whole.start), packed_at(whole.start * item.bytes));
                let rows = Rows { count: whole.len(), memory, stride: *stride, packed, pitch: item.bytes };
                // SAFETY: these bytes are among the caller's.
                unsafe { copy_items::<WAY>(item, rows) };
            }
            if whole.start <= whole.end && whole.end * item.bytes < range.end {
                copy_piece(item, item_at(whole.end), whole.end * item.bytes);
            }
        }
        Some(Form::Sequence { parts, ends }) => {
            let first = ends.partition_point(|end| *end <= range.start);
            let starts =
                parts[first..].iter().zip(&ends[first..]).map(|(part, end)| (part, end - part.bytes));
            for (part, start) in starts.take_while(|(_, start)| *start < range.end) {
                copy_piece(part, memory, start);
            }
        }
    }
}

/// Items that are `stride` apart in memory, and `pitch` apart in the stream.
#[derive(Clone, Copy)]
struct Rows {
    count: usize,
    memory: *mut u8,
    stride: isize,
    packed: *mut u8,
    pitch: usize,
}

impl Rows {
    #[inline(always)]
    fn shifted(self, in_memory: isize, in_stream: usize) -> Self {
        let (memory, packed) = (self.memory.wrapping_offset(in_memory), self.packed.wrapping_add(in_stream));
        Self { memory, packed, ..self }
    }

    #[inline(always)]
    fn skip(self, rows: usize) -> Self {
        let rest = Self { count: self.count - rows, ..self };
        rest.shifted(self.stride.wrapping_mul(rows as isize), self.pitch * rows)
    }

    #[inline(always)]
    fn for_each(self, visit: impl Fn(*mut u8, *mut u8)) {
        (0..self.count).map(|row| self.skip(row)).for_each(|row| visit(row.memory, row.packed));
    }
}

/// Copies whole items.
unsafe fn copy_items<const WAY: u8>(item: &Strided, rows: Rows) {
    // SAFETY: each way copies exactly the bytes that the caller vouches for.
    unsafe {
        if item.form.is_none() {
            copy_fields::<WAY>(item, rows);
        } else if item.bytes <= SMALL_ITEM && rows.count > 1 {
            let tile = (TILE / rows.stride.unsigned_abs().max(item.bytes)).max(TILE / SMALL_ITEM);
            for rest in (0..rows.count).step_by(tile).map(|first| rows.skip(first)) {
                copy_fields::<WAY>(item, Rows { count: rest.count.min(tile), ..rest });
            }
        } else {
            rows.for_each(|memory, packed| copy_part::<WAY>(item, memory, 0..item.bytes, packed));
        }
    }
}

/// Copies the first run of every item, then the second of every item, and so on.
unsafe fn copy_fields<const WAY: u8>(item: &Strided, rows: Rows) {
    let rows = rows.shifted(item.offset, 0);
    // SAFETY: the fields partition the items, for which the caller vouches.
    unsafe {
        match item.form.as_deref() {
            None => copy_runs::<WAY>(item.bytes, rows),
            Some(Form::Padding) if WAY == PACK => {
                rows.for_each(|_, packed| packed.write_bytes(0, item.bytes))
            }
            Some(Form::Padding) => {}
            Some(Form::Repeat { stride, item: field }) => (0..item.bytes / field.bytes).for_each(|index| {
                copy_fields::<WAY>(
                    field,
                    rows.shifted(stride.wrapping_mul(index as isize), index * field.bytes),
                );
            }),
            Some(Form::Sequence { parts, ends }) => (parts.iter().zip(ends))
                .for_each(|(field, end)| copy_fields::<WAY>(field, rows.shifted(0, end - field.bytes))),
        }
    }
}

/// Copies runs of one length. A short one is one or two moves of a fixed size, which may overlap.
unsafe fn copy_runs<const WAY: u8>(bytes: usize, rows: Rows) {
    #[inline(always)]
    unsafe fn in_moves<const WAY: u8, const MOVE: usize>(bytes: usize, rows: Rows) {
        // SAFETY: both moves lie within the run, which is at least one move long.
        let move_at = |at, memory: *mut u8, packed: *mut u8| unsafe {
            copy_run::<WAY>(memory.add(at), packed.add(at), MOVE);
        };
        if bytes == MOVE {
            rows.for_each(|memory, packed| move_at(0, memory, packed));
        } else {
            rows.for_each(|memory, packed| {
                [0, bytes - MOVE].into_iter().for_each(|at| move_at(at, memory, packed))
            });
        }
    }
    // SAFETY: the caller's promise, and two moves cover each length.
    unsafe {
        match bytes {
            1 => in_moves::<WAY, 1>(bytes, rows),
            2..4 => in_moves::<WAY, 2>(bytes, rows),
            4..8 => in_moves::<WAY, 4>(bytes, rows),
            8..16 => in_moves::<WAY, 8>(bytes, rows),
            16..32 => in_moves::<WAY, 16>(bytes, rows),
            32..=64 => in_moves::<WAY, 32>(bytes, rows),
            _ => rows.for_each(|memory, packed| copy_run::<WAY>(memory, packed, bytes)),
        }
    }
}

#[inline(always)]
unsafe fn copy_run<const WAY: u8>(memory: *mut u8, packed: *mut u8, bytes: usize) {
    let (from, to) = if WAY == PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller's promise.
    unsafe { copy_unfenced(from, to, bytes, WAY == UNPACK_PAST_CACHE && bytes >= WORTH_STREAMING) }
}
