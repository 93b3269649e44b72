//! The requests of one contender's call.

use std::ffi::{c_int, c_void};

use anyhow::Result;
use fabcoll_host_mpi::{Library, Mpi, Request};

use crate::method::Mode;

pub struct Requests<'a> {
    mpi: &'a Mpi,
    mode: Mode,
    /// An array of handles as wide as the ABI's.
    handles: Vec<Request>,
    /// Whether persistent requests have been made, and are not active.
    are_kept: bool,
    start: unsafe extern "C" fn(*mut Request) -> c_int,
    wait: unsafe extern "C" fn(*mut Request, *mut c_void) -> c_int,
    start_all: unsafe extern "C" fn(c_int, *mut Request) -> c_int,
    wait_all: unsafe extern "C" fn(c_int, *mut Request, *mut c_void) -> c_int,
    free: unsafe extern "C" fn(*mut Request) -> c_int,
}

impl<'a> Requests<'a> {
    /// Room for `count` requests that functions of `library` make.
    pub fn new(mpi: &'a Mpi, library: &Library, count: usize, mode: Mode) -> Result<Self> {
        // SAFETY: the signatures are the standard's.
        unsafe {
            Ok(Self {
                mpi,
                mode,
                handles: vec![Request::default(); count],
                are_kept: false,
                start: library.function("PMPI_Start")?,
                wait: library.function("PMPI_Wait")?,
                start_all: library.function("PMPI_Startall")?,
                wait_all: library.function("PMPI_Waitall")?,
                free: library.function("PMPI_Request_free")?,
            })
        }
    }

    /// Where MPI is to store a request.
    #[inline]
    pub fn place(&mut self, index: usize) -> *mut Request {
        self.mpi.abi().handle_at(self.handles.as_mut_ptr(), index)
    }

    /// Makes one whole call. `post` calls the mode's functions, which fill every place unless they block.
    #[inline]
    pub fn complete(&mut self, post: impl FnOnce() -> Result<()>) -> Result<()> {
        if !std::mem::take(&mut self.are_kept) {
            post()?;
        }
        let (count, handles) = (self.handles.len() as c_int, self.handles.as_mut_ptr());
        let (is_one, ignored) = (count == 1, self.mpi.abi().status_ignore());
        // SAFETY: `post` has filled the array, and each ABI has one value for ignoring a status or several.
        unsafe {
            if self.mode == Mode::Persistent {
                self.mpi.check(if is_one {
                    (self.start)(handles)
                } else {
                    (self.start_all)(count, handles)
                })?;
            }
            if self.mode != Mode::Blocking {
                self.mpi.check(if is_one {
                    (self.wait)(handles, ignored)
                } else {
                    (self.wait_all)(count, handles, ignored)
                })?;
            }
        }
        self.are_kept = self.mode == Mode::Persistent;
        Ok(())
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        for index in 0..if self.are_kept { self.handles.len() } else { 0 } {
            // SAFETY: the place holds an inactive persistent request.
            unsafe { (self.free)(self.place(index)) };
        }
    }
}
