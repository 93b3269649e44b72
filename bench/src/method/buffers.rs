//! The input and output that all contenders share.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};

use super::Shape;
use crate::job::BenchJob;

const WORD: usize = size_of::<u64>();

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
    pub fn new(job: &BenchJob, shape: &Shape, shared: bool) -> Result<Self> {
        let allocate = |elements: usize| {
            let len = elements * shape.case.element();
            if shared {
                Ok(Buffer::of(job.world.alloc(len.div_ceil(WORD))?, len))
            } else {
                Buffer::on_heap(len)
            }
        };
        Ok(Self { input: allocate(shape.input.len)?, output: allocate(shape.output.len)? })
    }
}

impl Buffer {
    pub fn on_heap(len: usize) -> Result<Self> {
        let mut heap = Vec::new();
        heap.try_reserve_exact(len.div_ceil(WORD))
            .with_context(|| format!("no memory for {len} bytes; use smaller --sizes"))?;
        heap.resize(len.div_ceil(WORD), 0);
        Ok(Self::of(heap, len))
    }

    fn of(mut owner: impl DerefMut<Target = [u64]> + 'static, len: usize) -> Self {
        Self { start: owner.as_mut_ptr().cast(), len, _owner: Box::new(owner) }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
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
