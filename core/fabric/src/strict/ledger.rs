//! What is open and in flight on one fabric, and the rules about it.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::loss::Losses;
use super::profile::Profile;
use super::{Layer, broken, require};
use fastrand::Rng;

/// The second byte of every key that the layer picks, so that an initiator can recognise them.
const KEY_MARK: u64 = 0xa5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Fabric,
    Domain,
    AddressVector,
    Queue,
    EventQueue,
    Endpoint,
    Region,
}

pub(super) struct Registered {
    pub addresses: Range<usize>,
    pub access: u64,
    pub real_descriptor: *mut c_void,
    pub is_bound: bool,
    pub is_enabled: bool,
}

pub(super) struct InFlight {
    /// Null if it has none.
    pub descriptor: *mut c_void,
    pub is_receive: bool,
}

pub(super) struct Ledger {
    pub layer: Layer,
    pub profile: &'static Profile,
    pub rng: Rng,
    pub open: Vec<Class>,
    /// By descriptor, which is the address of the region's proxy.
    pub regions: HashMap<*mut c_void, Registered>,
    /// By context.
    pub in_flight: HashMap<*mut c_void, InFlight>,
    pub queue_size: usize,
    /// Completions that the real provider has reported and the wrapper has not seen.
    pub held: Vec<sys::fi_cq_tagged_entry>,
    pub reported: u64,
    /// A completion that is to be reported as an error.
    pub spoiled: Option<sys::fi_cq_tagged_entry>,
    pub has_addresses: bool,
    pub has_bound_event_queue: bool,
    /// How many operations have been accepted for each peer that has been contacted.
    pub contacts: HashMap<sys::fi_addr_t, usize>,
    pub losses: Losses,
    /// Null unless it is open.
    pub real_endpoint: *mut sys::fid_ep,
    /// Whether a region has been closed under an operation.
    pub is_revoked: bool,
}

impl Ledger {
    pub fn new(layer: Layer) -> Self {
        Self {
            profile: layer.profile,
            rng: Rng::with_seed(layer.seed),
            layer,
            open: Vec::new(),
            regions: HashMap::new(),
            in_flight: HashMap::new(),
            queue_size: 0,
            held: Vec::new(),
            reported: 0,
            spoiled: None,
            has_addresses: false,
            has_bound_event_queue: false,
            contacts: HashMap::new(),
            losses: Losses::default(),
            real_endpoint: null_mut(),
            is_revoked: false,
        }
    }

    /// Checks a registration, and returns the key that the region gets.
    pub fn key_for(&mut self, requested: u64, access: u64) -> Result<u64, c_int> {
        let is_remote = access & (sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE) != 0;
        require(self.profile.has_rma || !is_remote, "remote access without RMA")?;
        let unused_bits = 64 - 8 * self.profile.key_bytes as u32;
        if self.profile.demands(sys::FI_MR_PROV_KEY) {
            return Ok(self.rng.u64(..) >> unused_bits & !0xff00 | KEY_MARK << 8);
        }
        require(requested.leading_zeros() >= unused_bits, "a key is wider than mr_key_size")
            .map(|()| requested)
    }

    /// Checks an attempt at any operation with `peer`. Start-up is over once some peer has had a second.
    pub fn check_attempt(&mut self, peer: sys::fi_addr_t, flags: u64) -> Result<(), c_int> {
        self.check_callable()?;
        require(flags & self.profile.bad_completions == 0, "a completion is asked for that it cannot give")?;
        if self.profile.blocks_on_first_contact && peer != sys::FI_ADDR_UNSPEC {
            let is_in_time =
                self.contacts.contains_key(&peer) || self.contacts.values().all(|count| *count <= 1);
            require(is_in_time, "a peer is first contacted after start-up")?;
            self.contacts.entry(peer).or_default();
        }
        Ok(())
    }

    pub fn count_accepted(&mut self, peer: sys::fi_addr_t) {
        self.contacts.entry(peer).and_modify(|count| *count += 1);
    }

    pub fn check_callable(&self) -> Result<(), c_int> {
        require(!self.is_revoked, "the provider is called after a region was revoked")
    }

    pub fn check_remote(&self, remote: &sys::fi_rma_iov, flags: u64) -> Result<(), c_int> {
        let profile = self.profile;
        require(profile.has_rma, "a one-sided operation without RMA")?;
        require(profile.has_write_with_data || flags & sys::FI_REMOTE_CQ_DATA == 0, "a write with data")?;
        let is_ours = remote.key >> 8 & 0xff == KEY_MARK;
        require(is_ours || !profile.demands(sys::FI_MR_PROV_KEY), "a key is not the provider's")?;
        require(
            remote.addr >= 4096 || !profile.demands(sys::FI_MR_VIRT_ADDR),
            "an offset in place of an address",
        )
    }

    /// Checks a local buffer, and returns the real provider's descriptor for it.
    pub fn check_local(
        &self,
        buffer: Range<usize>,
        descriptor: *mut c_void,
        access: u64,
    ) -> Result<*mut c_void, c_int> {
        require(access == sys::FI_RECV || buffer.len() <= self.profile.max_message, "a message is too long")?;
        if descriptor.is_null() {
            let is_allowed = buffer.is_empty() || !self.profile.demands(sys::FI_MR_LOCAL);
            return require(is_allowed, "a buffer has no descriptor").map(|()| descriptor);
        }
        let region = self.regions.get(&descriptor).ok_or_else(|| broken("a descriptor is stale"))?;
        let is_inside = region.addresses.start <= buffer.start && buffer.end <= region.addresses.end;
        require(is_inside, "a buffer lies outside its descriptor")?;
        require(region.access & access != 0, "a region lacks the access for an operation")?;
        require(region.is_enabled, "a region is used before it is enabled")?;
        Ok(region.real_descriptor)
    }

    /// Checks that the completion queue has room for `more` entries beside those that are due.
    pub fn check_room(&self, more: usize) -> Result<(), c_int> {
        let notices = self.held.iter().filter(|entry| entry.flags & sys::FI_REMOTE_WRITE != 0).count();
        require(self.in_flight.len() + notices + more <= self.queue_size, "the completion queue can overrun")
    }

    /// Checks that an object may close now, and forgets it.
    pub fn close(&mut self, class: Class, object: *mut c_void) -> Result<(), c_int> {
        let is_in_use = self.in_flight.values().any(|used| used.descriptor == object);
        let may_revoke = !self.profile.closes_in_mid_transfer;
        if may_revoke && class == Class::Endpoint {
            let has_failed = self.layer.failing_completion.is_some_and(|failing| self.reported >= failing);
            require(!has_failed, "the endpoint is closed after a failure")?;
        }
        self.is_revoked |= may_revoke && is_in_use;
        let others_open = |classes: &[Class]| self.open.iter().any(|open| classes.contains(open));
        let is_early = match class {
            Class::Fabric => others_open(&[Class::Domain, Class::EventQueue]),
            Class::Domain => {
                others_open(&[Class::AddressVector, Class::Queue, Class::Endpoint, Class::Region])
            }
            Class::AddressVector | Class::Queue | Class::EventQueue => others_open(&[Class::Endpoint]),
            Class::Endpoint => self.regions.values().any(|region| region.is_bound),
            // A bound region has to close before its endpoint, whatever is in flight.
            Class::Region => is_in_use && !may_revoke && !self.regions[&object].is_bound,
        };
        require(!is_early, &format!("{class:?} closed too early"))?;
        self.regions.remove(&object);
        self.open.swap_remove(self.open.iter().position(|open| *open == class).expect("it was opened"));
        if class == Class::Endpoint {
            self.in_flight.clear();
            self.held.clear();
            self.real_endpoint = null_mut();
        }
        Ok(())
    }
}
