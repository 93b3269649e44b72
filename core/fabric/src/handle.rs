//! Owns one of libfabric's objects.

use std::ffi::c_int;
use std::{mem, ptr};

use fabcoll_fabric_sys as sys;

use super::{Provider, Result};

/// An object that starts with a `fid`. It is null once closed.
#[derive(Debug)]
pub(super) struct Handle<T>(*mut T);

// SAFETY: under FI_THREAD_DOMAIN any thread may use a domain's objects, one at a time, and they
// all have one owner.
unsafe impl<T> Send for Handle<T> {}

impl<T> Handle<T> {
    /// Calls `open` with the place for the new object.
    ///
    /// # Safety
    /// If `open` returns success, it has stored an open object. The handle closes before its parent.
    pub unsafe fn open(
        provider: &Provider,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self> {
        let mut object = ptr::null_mut();
        provider.check(call, open(&mut object))?;
        Ok(Self(object))
    }

    pub fn raw(&self) -> *mut T {
        self.0
    }

    pub fn fid(&self) -> *mut sys::fid {
        self.0.cast()
    }

    /// Leaves the object open for ever.
    pub fn leak(&mut self) {
        self.0 = ptr::null_mut();
    }

    /// Returns libfabric's status. An object that refuses to close is leaked.
    pub fn close(&mut self) -> c_int {
        let object = mem::replace(&mut self.0, ptr::null_mut());
        // SAFETY: the object is open, and this was the only handle to it.
        if object.is_null() { 0 } else { unsafe { sys::fi_close(object.cast()) } }
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        self.close();
    }
}
