//! An owned `fi_info`: one way of using one adapter.

use std::net::IpAddr;
use std::ptr::{self, NonNull};

use fabcoll_fabric_sys as sys;

use super::adapter::Offer;
use super::library::text_at;
use super::{Library, Result};

/// libfabric allocated it together with all five of its attribute structs.
#[derive(Debug)]
pub(super) struct Info {
    pub library: &'static Library,
    raw: NonNull<sys::fi_info>,
}

// SAFETY: it is plain data on the C heap, changed only through `&mut self`.
unsafe impl Send for Info {}
// SAFETY: as above.
unsafe impl Sync for Info {}

/// The parts of an [`Info`].
pub(super) struct Attributes<'a> {
    pub caps: &'a mut u64,
    pub mode: &'a mut u64,
    pub transmit: &'a mut sys::fi_tx_attr,
    pub receive: &'a mut sys::fi_rx_attr,
    pub endpoint: &'a mut sys::fi_ep_attr,
    pub domain: &'a mut sys::fi_domain_attr,
}

impl Attributes<'_> {
    /// # Safety
    /// `info` came from libfabric, and nothing else uses it meanwhile.
    pub unsafe fn of(info: *mut sys::fi_info) -> Self {
        // SAFETY: the caller's promise. The parts all exist, apart from each other.
        unsafe {
            let info = &mut *info;
            Self {
                transmit: &mut *info.tx_attr,
                receive: &mut *info.rx_attr,
                endpoint: &mut *info.ep_attr,
                domain: &mut *info.domain_attr,
                caps: &mut info.caps,
                mode: &mut info.mode,
            }
        }
    }
}

impl Info {
    /// Lists the reliable, connectionless endpoints with `caps` whose duties the wrapper meets.
    pub fn query(library: &'static Library, caps: u64) -> Result<Vec<Self>> {
        // SAFETY: null asks for an empty one.
        let mut hints = unsafe { Self::copy_of(library, ptr::null()) };
        let wanted = hints.attributes();
        *wanted.caps = caps;
        *wanted.mode = sys::FI_CONTEXT | sys::FI_CONTEXT2 | sys::FI_ASYNC_IOV;
        wanted.endpoint.type_ = sys::FI_EP_RDM;
        wanted.domain.threading = sys::FI_THREAD_DOMAIN;
        wanted.domain.data_progress = sys::FI_PROGRESS_MANUAL;
        wanted.domain.resource_mgmt = sys::FI_RM_ENABLED;
        wanted.domain.mr_mode = sys::FI_MR_LOCAL
            | sys::FI_MR_VIRT_ADDR
            | sys::FI_MR_ALLOCATED
            | sys::FI_MR_PROV_KEY
            | sys::FI_MR_ENDPOINT;

        let (version, mut list) = (library.api_version(), ptr::null_mut());
        // SAFETY: the hints are libfabric's own, and `list` is writable.
        match -unsafe { (library.api.getinfo)(version, ptr::null(), ptr::null(), 0, hints.raw(), &mut list) }
        {
            0 | sys::FI_ENODATA => {}
            code => return Err(library.error("fi_getinfo", "(any)", code)),
        }
        let mut entries = Vec::new();
        while let Some(raw) = NonNull::new(list) {
            // SAFETY: the list is ours, and an entry that is cut out of it can be freed alone.
            list = unsafe { std::mem::replace(&mut (*list).next, ptr::null_mut()) };
            entries.push(Self { library, raw });
        }
        Ok(entries)
    }

    /// # Safety
    /// `original` is null or came from libfabric.
    unsafe fn copy_of(library: &'static Library, original: *const sys::fi_info) -> Self {
        // SAFETY: the caller's promise.
        let raw = NonNull::new(unsafe { (library.api.dupinfo)(original) });
        let layout = std::alloc::Layout::new::<sys::fi_info>();
        Self { library, raw: raw.unwrap_or_else(|| std::alloc::handle_alloc_error(layout)) }
    }

    pub fn raw(&self) -> *mut sys::fi_info {
        self.raw.as_ptr()
    }

    pub fn attributes(&mut self) -> Attributes<'_> {
        // SAFETY: `self` is borrowed exclusively.
        unsafe { Attributes::of(self.raw()) }
    }

    pub fn provider_name(&self) -> String {
        // SAFETY: the attributes exist, and the name is null or a C string.
        unsafe { text_at((*self.raw.as_ref().fabric_attr).prov_name) }
    }

    pub fn offer(&self) -> Offer {
        // SAFETY: each optional part is checked for null, and the union is read as its tag says.
        unsafe {
            let info = self.raw.as_ref();
            let link = info.nic.as_ref().and_then(|nic| nic.link_attr.as_ref());
            let bus = info.nic.as_ref().and_then(|nic| nic.bus_attr.as_ref());
            Offer {
                provider: self.provider_name(),
                fabric: text_at((*info.fabric_attr).name),
                domain: text_at((*info.domain_attr).name),
                address: self.ip_address(),
                pci_address: bus.filter(|bus| bus.bus_type == sys::FI_BUS_PCI).map(|bus| {
                    let sys::fi_pci_attr { domain_id, bus_id, device_id, function_id } = bus.attr.pci;
                    format!("{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id:x}")
                }),
                megabits: link.map_or(0, |link| link.speed as u64 / 1_000_000),
                is_down: link.is_some_and(|link| link.state == sys::FI_LINK_DOWN),
            }
        }
    }

    fn ip_address(&self) -> Option<IpAddr> {
        // SAFETY: the address is checked for null, and read as the type that its format names.
        unsafe {
            let info = self.raw.as_ref();
            let address = NonNull::new(info.src_addr)?;
            match info.addr_format {
                sys::FI_SOCKADDR_IN => {
                    Some(address.cast::<libc::sockaddr_in>().read().sin_addr.s_addr.to_ne_bytes().into())
                }
                sys::FI_SOCKADDR_IN6 => {
                    Some(address.cast::<libc::sockaddr_in6>().read().sin6_addr.s6_addr.into())
                }
                _ => None,
            }
        }
    }

    /// Sets the key that the provider admits peers by.
    pub fn set_auth_key(&mut self, key: &[u8]) {
        let endpoint = self.attributes().endpoint;
        // SAFETY: `fi_freeinfo` frees the key, so it lives on the C heap; the copy fits.
        unsafe {
            let copy = libc::malloc(key.len()).cast::<u8>();
            assert!(!copy.is_null(), "out of memory");
            copy.copy_from_nonoverlapping(key.as_ptr(), key.len());
            libc::free(std::mem::replace(&mut endpoint.auth_key, copy).cast());
        }
        endpoint.auth_key_size = key.len();
    }
}

impl Clone for Info {
    fn clone(&self) -> Self {
        // SAFETY: ours came from libfabric.
        unsafe { Self::copy_of(self.library, self.raw()) }
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { (self.library.api.freeinfo)(self.raw()) }
    }
}
