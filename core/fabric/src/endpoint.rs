//! The endpoint: opening, peers, memory and closing. Its operations are in `transfer`.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;
use memmap2::{MmapMut, MmapRaw};

use super::address_vector::AddressVector;
use super::backlog::Backlog;
use super::completion_queue::CompletionQueue;
use super::event_queue::EventQueue;
use super::handle::Handle;
use super::operations::{Kind, Operations};
use super::registry::Registry;
use super::table::{FirstContact, Sent};
use super::{Access, Buffer, Domain, Error, Peer, Provider, Region, Result};

/// Enough to empty a layered provider's inner queue, of which each poll reads 32 entries.
const POLLS_BEFORE_CLOSING: usize = 64;

/// A reliable, connectionless endpoint with its address vector, completion queue and regions.
///
/// Nothing need move unless [`poll`](Self::poll) is called, even at the target of a one-sided
/// operation. Dropping the endpoint [closes](Self::close) it, or [abandons](Self::abandon) it if
/// operations are in flight.
#[derive(Debug)]
pub struct Endpoint {
    pub(super) handle: Handle<sys::fid_ep>,
    pub(super) regions: Registry,
    pub(super) addresses: AddressVector,
    pub(super) completions: CompletionQueue,
    pub(super) events: Option<EventQueue>,
    pub(super) operations: Operations,
    pub(super) backlog: Option<Backlog>,
    /// The completion flag that means "needs no more progress here" on this provider.
    pub(super) sent: u64,
    /// The bits that a tag must not have.
    pub(super) beyond_tags: u64,
    /// The row's `misreads_descriptors`.
    pub(super) hides_descriptors: bool,
    pub(super) domain: Domain,
    name: Vec<u8>,
}

impl Endpoint {
    /// Opens an endpoint that expects to talk to about `peers` others.
    pub fn open(domain: Domain, peers: usize) -> Result<Self> {
        let provider = &domain.provider;
        // SAFETY: the domain is open, and `shut_down` closes it last. So does an early return.
        let (addresses, completions, events, handle) = provider.settings.apply(|| unsafe {
            let addresses = AddressVector::open(&domain, peers)?;
            let completions = CompletionQueue::open(&domain, peers)?;
            let events = EventQueue::needed_by(&domain)?;
            let handle = Handle::open(provider, "fi_endpoint", |out| {
                sys::fi_endpoint(domain.handle.raw(), provider.info.raw(), out, null_mut())
            })?;
            let bind = |other, flags| provider.check("fi_ep_bind", sys::fi_bind(handle.fid(), other, flags));
            bind(addresses.handle.fid(), 0)?;
            bind(completions.handle.fid(), sys::FI_TRANSMIT | sys::FI_RECV)?;
            events.iter().try_for_each(|events| bind(events.handle.fid(), 0))?;
            provider.check("fi_enable", sys::fi_enable(handle.fid()))?;
            Ok::<_, Error>((addresses, completions, events, handle))
        })?;
        Ok(Self {
            name: name_of(&handle, provider)?,
            sent: match provider.sent {
                Sent::Injected => sys::FI_INJECT_COMPLETE,
                Sent::Transmitted => sys::FI_TRANSMIT_COMPLETE,
            },
            beyond_tags: u64::MAX.checked_shl(provider.limits.tag_bits).unwrap_or(0),
            hides_descriptors: provider.row().misreads_descriptors,
            backlog: Backlog::needed_by(provider),
            operations: Operations::new(&provider.limits),
            regions: Registry::default(),
            handle,
            addresses,
            completions,
            events,
            domain,
        })
    }

    /// The provider that it runs on.
    #[inline]
    pub fn provider(&self) -> &Provider {
        &self.domain.provider
    }

    /// Its address, for peers to pass to [`add_peer`](Self::add_peer).
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// Adds another endpoint's [`name`](Self::name) to the address vector. It connects on first use.
    pub fn add_peer(&mut self, name: &[u8]) -> Result<Peer> {
        Ok(self.add_peers(&[name])?[0])
    }

    /// Like [`add_peer`](Self::add_peer) for each name, but faster on some providers.
    pub fn add_peers(&mut self, names: &[&[u8]]) -> Result<Vec<Peer>> {
        let provider = &self.domain.provider;
        // Names that are text have no layout for a batch that all versions agree on.
        let is_batched = provider.row().contact == FirstContact::AddInOneBatch;
        let mut peers = Vec::with_capacity(names.len());
        for batch in names.chunk_by(|one, next| is_batched && one.len() == next.len()) {
            peers.extend(self.addresses.insert(provider, batch)?);
            self.backlog.iter_mut().for_each(|backlog| backlog.add_peers(batch.len()));
        }
        Ok(peers)
    }

    /// Allocates zeroed, page-aligned memory and registers it. The endpoint owns the memory.
    pub fn allocate(&mut self, bytes: usize, access: Access) -> Result<Region> {
        let memory = MmapMut::map_anon(bytes).map(MmapRaw::from);
        let memory =
            memory.map_err(|cause| Error::invalid(format_args!("cannot allocate {bytes} bytes: {cause}")))?;
        // SAFETY: the registry keeps the memory for as long as it can be reached.
        let region = unsafe { self.register(memory.as_mut_ptr(), bytes, access) }?;
        self.regions.adopt(region, memory);
        Ok(region)
    }

    /// Registers the caller's memory.
    ///
    /// # Safety
    /// The memory stays mapped, and writable unless `access` is [`Access::Source`], until it is
    /// deregistered or the endpoint has closed; if a peer may be in the middle of a transfer, until
    /// the endpoint has closed. No reference covers a byte while an operation or a peer writes it.
    /// See [`close`](Self::close) for when an endpoint has not closed.
    pub unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        // SAFETY: the caller's promise, and `shut_down` closes the regions before the domain.
        unsafe {
            self.regions.register(&self.domain, self.handle.fid(), Buffer::unregistered(start, bytes), access)
        }
    }

    /// Releases a region that no operation uses. Allocated memory that peers could reach is freed
    /// only when the endpoint closes.
    pub fn deregister(&mut self, region: Region) -> Result<()> {
        let id = self.regions.id_of(region)?;
        self.deregister_by_id(id)
    }

    #[doc(hidden)]
    pub fn deregister_by_id(&mut self, id: u32) -> Result<()> {
        self.regions.deregister(&self.domain.provider, id)
    }

    /// Copies `data` into a region at `offset`.
    pub fn store(&mut self, region: Region, offset: usize, data: &[u8]) -> Result<()> {
        let buffer = Buffer { bytes: data.len(), ..region.buffer(offset..offset) };
        self.regions.check_copy(region, buffer, true)?;
        // SAFETY: the buffer lies in a registered, writable region.
        unsafe { buffer.pointer().copy_from(data.as_ptr(), data.len()) };
        Ok(())
    }

    /// Fills `data` from a region at `offset`. Bytes that are still in flight may be old or new.
    pub fn load(&mut self, region: Region, offset: usize, data: &mut [u8]) -> Result<()> {
        let buffer = Buffer { bytes: data.len(), ..region.buffer(offset..offset) };
        self.regions.check_copy(region, buffer, false)?;
        // SAFETY: the buffer lies in a registered region.
        unsafe { buffer.pointer().copy_to(data.as_mut_ptr(), data.len()) };
        Ok(())
    }

    /// Drops the operations in flight, takes their buffers back and releases every region.
    ///
    /// Messages that peers have not yet received may be lost, so agree with them first, by other
    /// means and while still polling.
    ///
    /// # Errors
    /// The endpoint then does not count as closed, and the provider may still use buffers and regions.
    /// Those that the endpoint owns are leaked. On `shm`, an unfinished read causes this. Dropping an
    /// endpoint hides the error, so call `close` before you free memory of your own that is still in use.
    pub fn close(mut self) -> Result<()> {
        self.shut_down()
    }

    /// Like [`close`](Self::close), for when transfers may have been cut short, as after a peer's death.
    ///
    /// Some providers crash if they are closed then. There this revokes the regions and never calls the
    /// provider again, whose own memory and connections remain until the process ends.
    ///
    /// # Errors
    /// As for `close`.
    pub fn abandon(mut self) -> Result<()> {
        self.give_up()
    }

    fn give_up(&mut self) -> Result<()> {
        let provider = &self.domain.provider;
        let row = provider.row();
        // A processor moves data only while we poll. An adapter moves it until the region is gone, and a
        // cache, or a provider that registers buffers by itself, would keep one.
        let can_revoke = !row.pins || provider.limits.needs_local_regions && provider.uncached_flag != 0;
        if row.closes_in_mid_transfer || (row.runs_unpolled)(&provider.settings) || !can_revoke {
            return self.shut_down();
        }
        let revoked = provider.check("fi_close(region)", self.regions.close_all());
        self.leak(revoked.is_err());
        revoked
    }

    /// Leaves libfabric's objects open, with all that they may still use.
    fn leak(&mut self, with_regions: bool) {
        if with_regions {
            std::mem::forget(std::mem::take(&mut self.regions));
        }
        self.operations.leak();
        self.handle.leak();
        self.addresses.handle.leak();
        self.completions.handle.leak();
        self.events.iter_mut().for_each(|events| events.handle.leak());
        self.domain.handle.leak();
        self.domain.fabric.leak();
    }

    fn shut_down(&mut self) -> Result<()> {
        // It would answer unread events on connections that it has already freed, so leave it none.
        if !self.provider().row().closes_in_mid_transfer {
            (0..POLLS_BEFORE_CLOSING).for_each(|_| drop(self.poll(|_| {})));
        }
        let provider = &self.domain.provider;
        // Regions close last so that none vanishes under an operation, unless they pin the endpoint.
        let early = if provider.demands(sys::FI_MR_ENDPOINT) { self.regions.close_all() } else { 0 };
        let closed = provider
            .check("fi_close(endpoint)", self.handle.close())
            .and_then(|()| provider.check("fi_close(region)", self.regions.close_all().min(early)))
            .and_then(|()| self.check_no_read_goes_on());
        if closed.is_err() {
            self.leak(true);
            return closed;
        }
        provider.check("fi_close(address vector)", self.addresses.handle.close())?;
        provider.check("fi_close(completion queue)", self.completions.handle.close())?;
        provider
            .check("fi_close(event queue)", self.events.as_mut().map_or(0, |events| events.handle.close()))?;
        self.domain.close()
    }

    fn check_no_read_goes_on(&self) -> Result<()> {
        let provider = self.provider();
        if provider.row().reads_outlive_close && self.operations.in_flight().any(|it| it.kind == Kind::Read) {
            let error = provider.error("fi_close(endpoint)", libc::EBUSY);
            return Err(error.noting("a peer can still fill the buffer of a read; let reads complete first"));
        }
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if !self.handle.raw().is_null() {
            // Whoever wants the error calls `close` or `abandon`.
            let _ =
                if self.operations.in_flight().next().is_some() { self.give_up() } else { self.shut_down() };
        }
    }
}

fn name_of(endpoint: &Handle<sys::fid_ep>, provider: &Provider) -> Result<Vec<u8>> {
    let mut name = vec![0; 64];
    loop {
        let mut bytes = name.len();
        // SAFETY: the endpoint is open, and `name` has room for `bytes`.
        let status = unsafe { sys::fi_getname(endpoint.raw(), name.as_mut_ptr().cast(), &mut bytes) };
        let was_short = bytes > name.len();
        name.resize(bytes, 0);
        if !was_short {
            return provider.check("fi_getname", status).map(|()| name);
        }
    }
}
