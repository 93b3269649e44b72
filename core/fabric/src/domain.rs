//! An opened adapter.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::table::JobKey;
use super::{Provider, Result};

/// An opened adapter: libfabric's fabric and domain objects.
#[derive(Debug)]
pub struct Domain {
    // Fields drop in this order, which is the order to close in.
    pub(super) handle: Handle<sys::fid_domain>,
    pub(super) fabric: Handle<sys::fid_fabric>,
    pub(super) provider: Provider,
}

impl Domain {
    /// Opens the provider's adapter.
    pub fn open(mut provider: Provider) -> Result<Self> {
        let row = provider.row();
        match (row.job_key, provider.job_key) {
            // Before 1.21 psm3 takes the first word as a Q_Key, whose top bit only a privileged process may set.
            (JobKey::AuthKey, Some(key)) => provider.info.set_auth_key(&key.map(|byte| byte & 0x7f)),
            (JobKey::Variable(name), key) => {
                provider.settings.extend(name, key.map(|key| format!("{:032x}", u128::from_be_bytes(key))));
            }
            _ => {}
        }
        if let Some(name) = row.unit_variable {
            provider.settings.extend(name, provider.adapter.unit().map(|unit| unit.to_string()));
        }
        // SAFETY: the attributes are libfabric's own, and outlive both objects.
        let (fabric, handle) = provider.settings.apply(|| unsafe {
            let fabric = Handle::open(&provider, "fi_fabric", |out| open_fabric(&provider, out))?;
            let open_domain = |out| sys::fi_domain(fabric.raw(), provider.info.raw(), out, null_mut());
            Handle::open(&provider, "fi_domain", open_domain).map(|domain| (fabric, domain))
        })?;
        Ok(Self { handle, fabric, provider })
    }

    /// The provider that was opened.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    pub(super) fn close(&mut self) -> Result<()> {
        let status = self.handle.close();
        // Such a provider never releases its own region for a transfer that was cut short. With the
        // endpoint closed nothing can reach that, so the domain merely leaks.
        if status == -libc::EBUSY && !self.provider.row().closes_in_mid_transfer {
            return Ok(());
        }
        self.provider.check("fi_close(domain)", status)?;
        self.provider.check("fi_close(fabric)", self.fabric.close())
    }
}

/// # Safety
/// `out` is writable.
unsafe fn open_fabric(provider: &Provider, out: *mut *mut sys::fid_fabric) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(feature = "strict")]
        if let Some(layer) = &provider.strict {
            return layer.open_fabric(out);
        }
        (provider.info.library.api.fabric)((*provider.info.raw()).fabric_attr, out, null_mut())
    }
}
