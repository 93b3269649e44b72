//! Buffers that the node's other ranks and the fabric can reach directly.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use fabcoll_transport::PAGE;

use super::Communicator;
use crate::job::Job;
use crate::{Error, ErrorKind, Result};

/// A slice from [`Communicator::alloc`]. Calls on it, or on any part of it, need no registration, and long ones
/// need no staging copy.
///
/// It serves every communicator of its job, and may outlive them. A forked child shares it instead of
/// getting a copy.
pub struct SharedBuffer<T> {
    elements: NonNull<[T]>,
    job: Arc<Job>,
}

// SAFETY: it owns its elements as a `Box<[T]>` does.
unsafe impl<T: Send> Send for SharedBuffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for SharedBuffer<T> {}

impl Communicator {
    /// Makes a buffer of `length` zeros in shared, registered memory. The call is local, and takes whole
    /// pages of 4 KiB.
    pub fn alloc<T: Pod>(&self, length: usize) -> Result<SharedBuffer<T>> {
        const { assert!(align_of::<T>() <= PAGE) };
        let start = self.job().alloc(length.saturating_mul(size_of::<T>()))?;
        let start = NonNull::new(start.cast())
            .ok_or_else(|| Error::new(ErrorKind::System, "memory was mapped at null"))?;
        Ok(SharedBuffer { elements: NonNull::slice_from_raw_parts(start, length), job: self.0.job.clone() })
    }
}

impl<T> Deref for SharedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is page-aligned, mapped until `drop`, and valid for a `Pod` whatever it holds.
        // Peers write to it only while a call has it borrowed mutably.
        unsafe { self.elements.as_ref() }
    }
}

impl<T> DerefMut for SharedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { self.elements.as_mut() }
    }
}

impl<T> Drop for SharedBuffer<T> {
    fn drop(&mut self) {
        self.job.free(self.elements.as_ptr().cast());
    }
}

impl<T: fmt::Debug> fmt::Debug for SharedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
