//! Requests that a layer above MPI makes for itself.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use crate::functions::Status;
use crate::{Abi, Basic, Comm, Datatype, Mpi, Op, Operator, Request, Result};

impl Mpi {
    /// Makes a persistent request that is never to be started. It has a real handle, which converts to
    /// Fortran's and back, and which MPI passes over in every wait and test.
    pub fn inactive_request(&self) -> Result<Request> {
        let (mut request, byte) = (Request::default(), self.datatype(Basic::Byte));
        // SAFETY: an empty receive touches no buffer.
        self.check(unsafe {
            (self.support.recv_init)(null_mut(), 0, byte, 0, 0, self.alone(), &mut request)
        })?;
        Ok(request)
    }

    /// The same, to be returned as a persistent collective's. The Fortran bindings of Open MPI after version 5
    /// write to fields of that which only a collective's request has.
    pub fn inactive_collective(&self) -> Result<Request> {
        static UNTOUCHED: [f64; 2] = [0.0; 2];
        let [send, recv] = UNTOUCHED.each_ref().map(|place| std::ptr::from_ref(place).cast_mut().cast());
        // SAFETY: a request that is never started touches no buffer.
        let made =
            (self.abi() == Abi::OpenMpi).then(|| unsafe { self.init_sum(send, recv, 1, self.alone()) });
        made.and_then(Result::ok).map_or_else(|| self.inactive_request(), Ok)
    }

    /// Starts [`Self::sum_in_place`] on under 2^31 values, or makes a persistent request for it.
    ///
    /// # Safety
    /// `values` is left to MPI while the request is active.
    pub unsafe fn request_sum(&self, comm: Comm, values: *mut [f64], is_persistent: bool) -> Result<Request> {
        let (double, sum, mut request) =
            (self.datatype(Basic::F64), self.op(Operator::Sum), Request::default());
        let (send, recv, count) = (self.in_place(), values.cast(), values.len().try_into().unwrap_or(-1));
        // SAFETY: the caller vouches for the values.
        unsafe {
            if is_persistent {
                return self.init_sum(send, recv, count, comm);
            }
            self.check((self.support.iallreduce)(send, recv, count, double, sum, comm, &mut request))?;
        }
        Ok(request)
    }

    unsafe fn init_sum(
        &self,
        send: *mut c_void,
        recv: *mut c_void,
        count: c_int,
        comm: Comm,
    ) -> Result<Request> {
        type Any = *mut c_void;
        type Init =
            unsafe extern "C-unwind" fn(Any, Any, c_int, Datatype, Op, Comm, usize, *mut Request) -> c_int;
        let (double, sum, mut request) =
            (self.datatype(Basic::F64), self.op(Operator::Sum), Request::default());
        // SAFETY: the caller vouches for the buffers, and `Init` is the standard's signature.
        unsafe {
            let named = |name| self.library.function::<Init>(name);
            let init = named("PMPI_Allreduce_init").or_else(|_| named("PMPIX_Allreduce_init"))?;
            self.check(init(send, recv, count, double, sum, comm, self.null_info, &mut request))?;
        }
        Ok(request)
    }

    /// `MPI_Start`.
    pub fn start(&self, mut request: Request) -> Result<()> {
        // SAFETY: it reads one handle.
        self.check(unsafe { (self.support.start)(&mut request) })
    }

    /// `MPI_Test`.
    pub fn test(&self, request: &mut Request) -> Result<bool> {
        let mut done = 0;
        // SAFETY: it writes one handle, one flag and one status.
        self.check(unsafe { (self.support.test)(request, &mut done, &mut Status::default()) })?;
        Ok(done != 0)
    }

    /// `MPI_Request_free`.
    pub fn free_request(&self, mut request: Request) -> Result<()> {
        // SAFETY: it writes one handle.
        self.check(unsafe { (self.support.request_free)(&mut request) })
    }

    /// Writes MPI's empty status, but leaves `MPI_ERROR` alone, as a wait or test that succeeds must.
    ///
    /// # Safety
    /// `status` is writable, and comes from [`Abi::status`](crate::Abi::status).
    pub unsafe fn clear_status(&self, status: *mut [u8]) {
        let error =
            status.cast::<MaybeUninit<c_int>>().wrapping_add(if self.abi() == Abi::Mpich { 4 } else { 2 });
        // SAFETY: the caller's promise, and the field lies within the status.
        unsafe {
            let kept = error.read_unaligned();
            status.cast::<u8>().write_bytes(0, status.len());
            (self.support.wait)(&mut self.null_request(), status.cast());
            error.write_unaligned(kept);
        }
    }
}

/// A receive that nothing matches. Testing it advances all of MPI's pending traffic, which
/// `MPI_Iprobe` stops doing once any message is queued.
#[derive(Debug)]
pub struct Nudge {
    comm: Comm,
    request: Request,
}

impl Nudge {
    /// Posts the receive on a communicator of its own.
    pub fn post(mpi: &Mpi) -> Result<Self> {
        let mut nudge = Self { comm: mpi.private_comm()?, request: Request::default() };
        let byte = mpi.datatype(Basic::Byte);
        // SAFETY: an empty receive touches no buffer.
        mpi.check(unsafe { (mpi.support.irecv)(null_mut(), 0, byte, 0, 0, nudge.comm, &mut nudge.request) })?;
        Ok(nudge)
    }

    /// Lets MPI make progress once.
    pub fn progress(&mut self, mpi: &Mpi) {
        mpi.test(&mut self.request).ok();
    }

    /// Completes the receive, as MPI demands before it is finalised.
    pub fn finish(mut self, mpi: &Mpi) -> Result<()> {
        // SAFETY: an empty send touches no buffer, and the handles are this value's own.
        unsafe {
            mpi.check((mpi.support.send)(null_mut(), 0, mpi.datatype(Basic::Byte), 0, 0, self.comm))?;
            mpi.check((mpi.support.wait)(&mut self.request, &mut Status::default()))?;
        }
        mpi.free_comm(self.comm)
    }
}
