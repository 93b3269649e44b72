//! An endpoint's registered memory.

use std::ffi::c_void;
use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use fabcoll_fabric_sys as sys;
use memmap2::MmapRaw;

use super::handle::Handle;
use super::{Access, Buffer, Domain, Error, Provider, Region, Remote, Result, Writes};

/// How often to draw a key before giving up. Keys can be as short as 16 bits.
const KEY_DRAWS: usize = 64;

/// By all endpoints, so that none takes another's region for its own.
static REGIONS_MADE: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
struct RegionEntry {
    handle: Handle<sys::fid_mr>,
    serial: u64,
    /// The whole region.
    extent: Buffer,
    access: Access,
    operations: usize,
    /// Set if the endpoint allocated it.
    memory: Option<MmapRaw>,
}

#[derive(Debug, Default)]
pub(super) struct Registry {
    regions: Vec<Option<RegionEntry>>,
    free: Vec<u32>,
    /// Memory that peers could reach. A transfer that began before its region closed may go on.
    retired: Vec<MmapRaw>,
    random: RandomState,
    keys_drawn: u64,
}

impl Registry {
    /// # Safety
    /// `endpoint` is open and belongs to `domain`. The memory stays mapped while it is registered,
    /// and the registry closes before `domain`.
    pub unsafe fn register(
        &mut self,
        domain: &Domain,
        endpoint: *mut sys::fid,
        extent: Buffer,
        access: Access,
    ) -> Result<Region> {
        let provider = &domain.provider;
        if extent.bytes == 0 {
            return Err(Error::invalid("a region needs at least one byte"));
        }
        if access.is_remote() && provider.limits.writes == Writes::Unsupported {
            return Err(Error::invalid(format_args!(
                "{} has no usable one-sided operations; use Access::Local",
                provider.name()
            )));
        }
        // SAFETY: the caller's promise. The key is read last, as it is valid only once enabled.
        let (handle, key) = unsafe {
            let handle = self.open_with_random_key(domain, extent, access)?;
            if provider.demands(sys::FI_MR_ENDPOINT) {
                provider.check("fi_mr_bind", sys::fi_bind(handle.fid(), endpoint, 0))?;
                provider.check("fi_mr_enable", sys::fi_enable(handle.fid()))?;
            }
            let key = (*handle.raw()).key;
            (handle, key)
        };

        let id = self.free.pop().unwrap_or_else(|| {
            self.regions.push(None);
            self.regions.len() as u32 - 1
        });
        let serial = REGIONS_MADE.fetch_add(1, Ordering::Relaxed);
        self.regions[id as usize] =
            Some(RegionEntry { handle, serial, extent, access, operations: 0, memory: None });
        let address = if provider.demands(sys::FI_MR_VIRT_ADDR) { extent.start as u64 } else { 0 };
        Ok(Region { id, serial, start: extent.start, remote: Remote { address, key } })
    }

    /// On TCP the key is all that guards a region, so it must not be guessable.
    ///
    /// # Safety
    /// As for `register`.
    unsafe fn open_with_random_key(
        &mut self,
        domain: &Domain,
        extent: Buffer,
        access: Access,
    ) -> Result<Handle<sys::fid_mr>> {
        let (start, access, flags) = (extent.pointer().cast(), access.flags(), domain.provider.uncached_flag);
        let register = |out| {
            let mut statuses = (0..KEY_DRAWS).map(|_| {
                let key = self.draw_key(&domain.provider);
                // SAFETY: the caller's promise.
                unsafe {
                    sys::fi_mr_reg(
                        domain.handle.raw(),
                        start,
                        extent.bytes,
                        access,
                        0,
                        key,
                        flags,
                        out,
                        null_mut(),
                    )
                }
            });
            statuses.find(|&status| status != -sys::FI_ENOKEY).unwrap_or(-sys::FI_ENOKEY)
        };
        // SAFETY: the caller's promise.
        unsafe { Handle::open(&domain.provider, "fi_mr_reg", register) }
    }

    fn draw_key(&mut self, provider: &Provider) -> u64 {
        self.keys_drawn += 1;
        if provider.demands(sys::FI_MR_PROV_KEY) {
            0
        } else {
            self.random.hash_one(self.keys_drawn) & provider.key_mask
        }
    }

    /// Keeps `memory` mapped for as long as `region` needs it.
    pub fn adopt(&mut self, region: Region, memory: MmapRaw) {
        self.entry(region.id).expect("it was just registered").memory = Some(memory);
    }

    /// The id of a region that is still registered.
    pub fn id_of(&mut self, region: Region) -> Result<u32> {
        let is_current = self.entry(region.id)?.serial == region.serial;
        if is_current { Ok(region.id) } else { Err(not_registered()) }
    }

    pub fn deregister(&mut self, provider: &Provider, id: u32) -> Result<()> {
        let entry = self.entry(id)?;
        if entry.operations > 0 {
            return Err(Error::invalid("the region is in use; poll until its operations have completed"));
        }
        let status = entry.handle.close();
        if status < 0 || entry.access.is_remote() {
            let memory = entry.memory.take();
            self.retired.extend(memory);
        }
        self.regions[id as usize] = None;
        self.free.push(id);
        provider.check("fi_close(region)", status)
    }

    fn entry(&mut self, id: u32) -> Result<&mut RegionEntry> {
        let entry = self.regions.get_mut(id as usize).and_then(Option::as_mut);
        entry.ok_or_else(not_registered)
    }

    /// The registration that allows this use of `buffer`.
    #[inline]
    fn covering(&mut self, id: u32, buffer: Buffer, is_written: bool) -> Result<&mut RegionEntry> {
        let entry = self.entry(id)?;
        if buffer.serial.is_some_and(|serial| serial != entry.serial) {
            return Err(not_registered());
        }
        let room = entry.extent.bytes;
        let offset = buffer.start.wrapping_sub(entry.extent.start);
        if offset > room || buffer.bytes > room - offset {
            let (bytes, offset) = (buffer.bytes, offset as isize);
            return Err(Error::invalid(format_args!(
                "{bytes} bytes at offset {offset} exceed a region of {room}"
            )));
        }
        if is_written && entry.access == Access::Source {
            return Err(Error::invalid("the region is only a source; register it with Access::Local"));
        }
        Ok(entry)
    }

    /// Checks an operation's buffer and returns its descriptor, or null if it has no region.
    #[inline]
    pub fn descriptor(
        &mut self,
        provider: &Provider,
        buffer: Buffer,
        is_written: bool,
    ) -> Result<*mut c_void> {
        match buffer.region {
            // SAFETY: a listed region is open.
            Some(id) => Ok(unsafe { (*self.covering(id, buffer, is_written)?.handle.raw()).mem_desc }),
            None if provider.limits.needs_local_regions && buffer.bytes > 0 => {
                Err(Error::invalid(format_args!("{} needs every buffer to be registered", provider.name())))
            }
            None => Ok(null_mut()),
        }
    }

    /// Checks that the processor may copy to or from `buffer`.
    pub fn check_copy(&mut self, region: Region, buffer: Buffer, is_written: bool) -> Result<()> {
        let id = self.id_of(region)?;
        self.covering(id, buffer, is_written).map(drop)
    }

    /// Counts operations that began (1) or ended (-1) on a region.
    #[inline]
    pub fn count(&mut self, id: Option<u32>, change: isize) {
        if let Some(entry) = id.and_then(|id| self.regions[id as usize].as_mut()) {
            entry.operations = entry.operations.wrapping_add_signed(change);
        }
    }

    /// Closes every region but keeps the memory. Returns the worst status.
    pub fn close_all(&mut self) -> i32 {
        self.regions.iter_mut().flatten().map(|entry| entry.handle.close()).min().unwrap_or(0)
    }
}

fn not_registered() -> Error {
    Error::invalid("the region is not registered with this endpoint")
}
