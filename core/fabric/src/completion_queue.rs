//! Where operations report their end.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::library::text_at;
use super::{Domain, Provider, Result};

/// Room for the entries of one read.
pub(super) type Batch = MaybeUninit<[sys::fi_cq_tagged_entry; 32]>;

#[derive(Debug)]
pub(super) struct CompletionQueue {
    pub handle: Handle<sys::fid_cq>,
}

/// An operation that failed, or a queue that did.
pub(super) struct Failure {
    /// Null if the provider cannot tell.
    pub context: *mut std::ffi::c_void,
    pub code: i32,
    pub detail: Option<String>,
}

impl CompletionQueue {
    /// Room for everything that the limits allow in flight, or more if the provider needs that.
    pub fn size_for(provider: &Provider, peers: usize) -> usize {
        let limits = provider.limits;
        let in_flight = limits.max_transmits + limits.max_receives + limits.max_notices;
        in_flight.max((provider.row().least_completions)(&provider.settings, peers))
    }

    /// Opens a queue with no wait object, which some providers lack and others pay for in latency.
    ///
    /// # Safety
    /// It closes before `domain`.
    pub unsafe fn open(domain: &Domain, peers: usize) -> Result<Self> {
        let mut attributes = sys::fi_cq_attr {
            size: Self::size_for(&domain.provider, peers),
            format: sys::FI_CQ_FORMAT_TAGGED,
            wait_obj: sys::FI_WAIT_NONE,
            ..Default::default()
        };
        // SAFETY: the domain is open and stays so.
        let handle = unsafe {
            Handle::open(&domain.provider, "fi_cq_open", |out| {
                sys::fi_cq_open(domain.handle.raw(), &mut attributes, out, null_mut())
            })
        }?;
        Ok(Self { handle })
    }

    /// Drives progress and returns the entries that are ready.
    #[inline]
    pub fn read<'a>(&mut self, batch: &'a mut Batch) -> Result<&'a [sys::fi_cq_tagged_entry], Failure> {
        let entries = batch.as_mut_ptr().cast::<sys::fi_cq_tagged_entry>();
        let room = size_of::<Batch>() / size_of::<sys::fi_cq_tagged_entry>();
        // SAFETY: the queue is open, and its format is that of `batch`.
        match unsafe { sys::fi_cq_read(self.handle.raw(), entries.cast(), room) } as i32 {
            // SAFETY: libfabric has filled that many.
            count @ 0.. => Ok(unsafe { std::slice::from_raw_parts(entries, count as usize) }),
            status if -status == sys::FI_EAGAIN => Ok(&[]),
            status if -status == sys::FI_EAVAIL => Err(self.read_failure()),
            status => Err(Failure { context: null_mut(), code: -status, detail: None }),
        }
    }

    #[cold]
    fn read_failure(&mut self) -> Failure {
        let mut entry = sys::fi_cq_err_entry::default();
        let mut text = [0; 256];
        // SAFETY: the queue is open; the entry is zeroed as it must be, and described at once.
        unsafe {
            let status = sys::fi_cq_readerr(self.handle.raw(), &mut entry, 0);
            if status < 0 {
                return Failure { context: null_mut(), code: -status as i32, detail: None };
            }
            let has_detail = entry.prov_errno != 0 && entry.prov_errno.abs() != entry.err;
            let detail =
                has_detail.then(|| text_at(sys::fi_cq_strerror(self.handle.raw(), &entry, &mut text)));
            // opx has no texts.
            let detail = detail.filter(|text| !text.is_empty());
            Failure { context: entry.op_context, code: entry.err.abs(), detail }
        }
    }
}
