//! An opened adapter.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::settings::with_defaults;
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
        let mut defaults = Vec::new();
        match (provider.row.job_key, provider.job_key) {
            (JobKey::AuthKey, Some(key)) => provider.info.set_auth_key(&key),
            (JobKey::Variable(name), Some(key)) => defaults.push((name, as_uuid(key))),
            _ => {}
        }
        // SAFETY: the attributes are libfabric's own, and outlive both objects.
        let (fabric, handle) = with_defaults(&defaults, || unsafe {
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
        // rxm never releases its own region for a transfer that was cut short. With the endpoint
        // closed nothing can reach that, so the domain merely leaks.
        if status == -libc::EBUSY && self.provider.row.is_rxm {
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

fn as_uuid(key: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(key));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}
