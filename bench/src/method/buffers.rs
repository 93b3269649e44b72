//! The input and output that all contenders share.

use std::any::Any;
use std::ops::{Deref, DerefMut, Range};

use anyhow::{Context, Result};

use super::Shape;
use crate::job::Job;

pub struct Buffers {
    pub input: Buffer,
    pub output: Buffer,
}

/// Bytes that are aligned for any element. Libraries hold their address during a call, so every
/// reference derives from that one pointer.
pub struct Buffer {
    start: *mut u8,
    len: usize,
    _owner: Box<dyn Any>,
}

impl Buffers {
    /// Ordinary heap memory, or with `shared` memory from `Communicator::alloc`.
    pub fn new(job: &Job, shape: &Shape, shared: bool) -> Result<Self> {
        let allocate = |elements: usize| -> Result<Buffer> {
            let len = elements * size_of::<f32>();
            let words = len.div_ceil(size_of::<u64>());
            if shared {
                return Ok(Buffer::of(job.world.alloc::<u64>(words)?, len));
            }
            let mut heap = Vec::new();
            heap.try_reserve_exact(words)
                .with_context(|| format!("no memory for {len} bytes; use smaller --sizes"))?;
            heap.resize(words, 0);
            Ok(Buffer::of(heap, len))
        };
        Ok(Self { input: allocate(shape.input.len)?, output: allocate(shape.output.len)? })
    }
}

impl Buffer {
    fn of(mut owner: impl DerefMut<Target = [u64]> + 'static, len: usize) -> Self {
        Self { start: owner.as_mut_ptr().cast(), len, _owner: Box::new(owner) }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// Some of the bytes, while others may be in flight.
    ///
    /// # Safety
    /// Nothing writes these while the slice lives.
    #[inline]
    pub unsafe fn part(&self, range: Range<usize>) -> &[u8] {
        assert!(range.end <= self.len);
        // SAFETY: the range lies in the buffer, and the caller vouches for the rest.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the owner keeps the memory in place, and no call outlasts its borrow of the buffer.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}
