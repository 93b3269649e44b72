//! Where a provider reports the failures that belong to no operation.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::{Domain, Provider, Result};

#[derive(Debug)]
pub(super) struct EventQueue {
    pub handle: Handle<sys::fid_eq>,
}

impl EventQueue {
    /// Opens a queue if the provider needs one.
    ///
    /// # Safety
    /// It closes before `domain`.
    pub unsafe fn needed_by(domain: &Domain) -> Result<Option<Self>> {
        if !domain.provider.row().aborts_without_event_queue {
            return Ok(None);
        }
        let mut attributes = sys::fi_eq_attr { wait_obj: sys::FI_WAIT_NONE, ..Default::default() };
        // SAFETY: the fabric is open and stays so.
        let handle = unsafe {
            Handle::open(&domain.provider, "fi_eq_open", |out| {
                sys::fi_eq_open(domain.fabric.raw(), &mut attributes, out, null_mut())
            })
        }?;
        Ok(Some(Self { handle }))
    }

    /// Returns the oldest failure. A connectionless endpoint has no other events.
    #[inline(never)]
    pub fn check(&mut self, provider: &Provider) -> Result<()> {
        let mut entry = sys::fi_eq_err_entry::default();
        // SAFETY: the queue is open, and the entry is zeroed as it must be.
        match unsafe { sys::fi_eq_readerr(self.handle.raw(), &mut entry, 0) } as i32 {
            status if -status == sys::FI_EAGAIN => Ok(()),
            status @ ..=0 => provider.check("fi_eq_readerr", status),
            // efa gives the code with either sign.
            _ => Err(provider
                .error("fi_eq_readerr", entry.err.abs())
                .noting(format_args!("the provider's own code is {}", entry.prov_errno))),
        }
    }
}
