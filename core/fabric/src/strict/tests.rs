//! Each duty is broken behind the wrapper's back, and must be caught.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use fabcoll_fabric_sys as sys;

use super::CAUGHT;
use super::proxy::Proxy;
use crate::table::{Row, Sent, Settings};
use crate::{
    Access, Buffer, Domain, Endpoint, Peer, Posting, Provider, Region, Remote, Request, Result, Writes,
};

/// An endpoint whose only peer is itself.
struct Rig {
    endpoint: Endpoint,
    peer: Peer,
    region: Region,
    /// For calls that bypass the wrapper.
    memory: Vec<u8>,
    contexts: Vec<sys::fi_context2>,
}

fn open(setting: &str, mislead: impl FnOnce(&mut Provider)) -> Result<Endpoint> {
    let request = Request {
        provider: Some(format!("strict:{setting}")),
        job_key: Some([0xf7; 16]),
        ..Request::default()
    };
    let mut provider = Provider::choose(&request).unwrap();
    mislead(&mut provider);
    Endpoint::open(Domain::open(provider)?, 1)
}

/// Gives the provider a row of the table that `change` has made wrong.
fn with_row(change: impl FnOnce(&mut Row)) -> impl FnOnce(&mut Provider) {
    |provider| {
        let mut row = *provider.row();
        change(&mut row);
        provider.adapter.row = Box::leak(Box::new(row));
    }
}

impl Rig {
    /// Opens the wrapper with beliefs about the provider that `mislead` has changed.
    fn misled(profile: &str, mislead: impl FnOnce(&mut Provider)) -> Self {
        let mut endpoint = open(&format!("{profile}:1"), mislead).unwrap();
        let name = endpoint.name().to_vec();
        let peer = endpoint.add_peer(&name).unwrap();
        let unregistered =
            Region { id: u32::MAX, serial: 0, start: 0, remote: Remote { address: 0, key: 0 } };
        let region = endpoint.allocate(1 << 20, Access::Local).unwrap_or(unregistered);
        Self { endpoint, peer, region, memory: vec![0; 64], contexts: vec![Default::default(); 2] }
    }

    fn new(profile: &str) -> Self {
        Self::misled(profile, |_| {})
    }

    fn send(&mut self, peer: Peer) {
        while matches!(self.endpoint.send(peer, 0, self.region.buffer(0..8), 0), Ok(Posting::Later)) {
            self.endpoint.poll(|_| {}).unwrap();
        }
    }

    fn add_self_again(&mut self) -> Result<Peer> {
        let name = self.endpoint.name().to_vec();
        self.endpoint.add_peer(&name)
    }

    fn write(&mut self, to: Remote) {
        let _ = self.endpoint.write(self.peer, self.region.buffer(0..8), to, 0);
    }

    fn register(&mut self, bytes: usize, access: u64) -> *mut sys::fid_mr {
        let (domain, start, mut region) =
            (self.endpoint.domain.handle.raw(), self.memory.as_ptr().cast(), null_mut());
        // SAFETY: the domain is open, and the memory outlives it.
        let status =
            unsafe { sys::fi_mr_reg(domain, start, bytes, access, 0, 7, 0, &mut region, null_mut()) };
        assert_eq!(status, 0);
        region
    }

    /// Posts a receive for all of `memory`. The layer's descriptor for a region is its address.
    fn receive(&mut self, region: *mut sys::fid_mr, context: *mut c_void) {
        let buffer = sys::iovec { iov_base: self.memory.as_mut_ptr().cast(), iov_len: self.memory.len() };
        let mut descriptor = region.cast();
        let desc = if region.is_null() { null_mut() } else { &raw mut descriptor };
        let message = sys::fi_msg_tagged {
            msg_iov: &buffer,
            desc,
            iov_count: 1,
            addr: sys::FI_ADDR_UNSPEC,
            context,
            ..Default::default()
        };
        // SAFETY: the endpoint is open, and memory and context outlive it.
        while unsafe { sys::fi_trecvmsg(self.endpoint.handle.raw(), &message, sys::FI_COMPLETION) }
            == -sys::FI_EAGAIN as isize
        {}
    }

    fn event_queue(&self) -> *mut sys::fid_eq {
        self.endpoint.events.as_ref().unwrap().handle.raw()
    }

    fn context(&mut self) -> *mut c_void {
        self.contexts.as_mut_ptr().cast()
    }
}

#[track_caller]
fn repeat_while(mut is_unfinished: impl FnMut() -> bool) {
    let started = Instant::now();
    while is_unfinished() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never ends");
    }
}

fn close<T>(object: *mut T) {
    // SAFETY: the layer refuses to close an object that is still needed.
    unsafe { sys::fi_close(object.cast()) };
}

/// The first duty that `misuse` breaks must be `duty`.
#[track_caller]
fn assert_caught(duty: &str, misuse: impl FnOnce()) {
    CAUGHT.set(Some(Vec::new()));
    misuse();
    assert_eq!(CAUGHT.take().unwrap().first().map(String::as_str), Some(duty));
}

#[test]
fn local_descriptors() {
    assert_caught("a buffer has no descriptor", || {
        let mut rig = Rig::misled("efa", |provider| provider.limits.needs_local_regions = false);
        let _ = rig.endpoint.receive(0, Buffer { region: None, ..rig.region.buffer(0..8) }, 0);
    });
    let receive_into = |bytes, access, is_closed| {
        let mut rig = Rig::new("efa");
        let (region, context) = (rig.register(bytes, access), rig.context());
        if is_closed {
            close(region);
        }
        rig.receive(region, context);
    };
    assert_caught("a buffer lies outside its descriptor", || receive_into(63, sys::FI_RECV, false));
    assert_caught("a region lacks the access for an operation", || receive_into(64, sys::FI_SEND, false));
    assert_caught("a descriptor is stale", || receive_into(64, sys::FI_RECV, true));
}

#[test]
fn descriptors_of_tagged_operations() {
    let misled = || Rig::misled("opx", with_row(|row| row.misreads_descriptors = false));
    assert_caught("descriptors would be misread", || {
        let mut rig = misled();
        rig.send(rig.peer);
    });
    assert_caught("descriptors would be misread", || {
        let mut rig = misled();
        let _ = rig.endpoint.receive(0, rig.region.buffer(0..8), 0);
    });
}

#[test]
fn read_only_sources() {
    static CONSTANT: [u8; 1000] = [1; 1000];
    assert_caught("a buffer is read-only", || {
        let mut rig = Rig::new("cxi");
        // SAFETY: it lasts for ever, and is only sent.
        let from = unsafe { Buffer::unregistered(CONSTANT.as_ptr().cast_mut(), CONSTANT.len()) };
        let _ = rig.endpoint.send(rig.peer, 0, from, 0);
    });
}

#[test]
fn endpoint_bound_regions() {
    assert_caught("a region is used before it is enabled", || {
        let mut rig = Rig::misled("cxi", |provider| provider.mr_mode &= !sys::FI_MR_ENDPOINT);
        let _ = rig.endpoint.receive(0, rig.region.buffer(0..8), 0);
    });
    assert_caught("a region is enabled before it is bound", || {
        let mut rig = Rig::new("cxi");
        // SAFETY: the region is open.
        unsafe { sys::fi_enable(rig.register(64, sys::FI_RECV).cast()) };
    });
    assert_caught("a region is bound although it is enabled", || {
        Rig::misled("efa", |provider| provider.mr_mode |= sys::FI_MR_ENDPOINT);
    });
}

#[test]
fn keys_and_addresses() {
    assert_caught("a key is not the provider's", || Rig::new("cxi").write(Remote { address: 0, key: 0 }));
    assert_caught("a key is wider than mr_key_size", || {
        drop(Rig::misled("opx", |provider| provider.key_mask = u64::MAX))
    });
    assert_caught("an offset in place of an address", || {
        let mut rig = Rig::misled("efa", |provider| provider.mr_mode &= !sys::FI_MR_VIRT_ADDR);
        rig.write(rig.region.remote());
    });
}

#[test]
fn context_lifetime() {
    assert_caught("an operation has no context", || Rig::new("psm3").receive(null_mut(), null_mut()));
    assert_caught("a context is reused while in flight", || {
        let mut rig = Rig::new("psm3");
        let context = rig.context();
        rig.receive(null_mut(), context);
        rig.receive(null_mut(), context);
    });
    assert_caught("a context was written while in flight", || {
        let mut rig = Rig::new("opx");
        let context = rig.context();
        rig.receive(null_mut(), context);
        rig.contexts[0].internal[7] = null_mut();
        rig.send(rig.peer);
        // The wrapper does not know the receive, so its completion is an error.
        repeat_while(|| rig.endpoint.poll(|_| {}).is_ok());
    });
}

#[test]
fn tag_width_and_message_length() {
    assert_caught("a tag is too wide", || {
        let mut rig = Rig::misled("cxi", |provider| provider.limits.tag_bits = 64);
        let _ = rig.endpoint.receive(1 << 48, rig.region.buffer(0..8), 0);
    });
    assert_caught("a message is too long", || {
        let mut rig = Rig::misled("cramped", |provider| provider.limits.max_message = usize::MAX);
        let _ = rig.endpoint.send(rig.peer, 0, rig.region.buffer(0..1 << 20), 0);
    });
}

#[test]
fn efa_is_given_no_write_that_it_would_cut() {
    assert_eq!(open("efa:1", |_| {}).unwrap().provider().limits.max_message, 1 << 30);
}

#[test]
fn missing_one_sided_operations() {
    let believing_in_notices =
        |profile| Rig::misled(profile, |provider| provider.limits.writes = Writes::WithNotice);
    assert_caught("a write with data", || {
        let mut rig = believing_in_notices("cxi");
        let _ = rig.endpoint.write_with_notice(rig.peer, rig.region.buffer(0..8), rig.region.remote(), 0, 0);
    });
    assert_caught("a one-sided operation without RMA", || {
        believing_in_notices("lnx").write(Remote { address: 0, key: 0 })
    });
    assert_caught("remote access without RMA", || {
        drop(believing_in_notices("lnx").endpoint.allocate(8, Access::RemoteWrite))
    });
}

/// As in a build of opx with `OPX_MR=basic`.
#[test]
fn basic_registration_rules_out_writes() {
    let mut provider = open("opx:1", |_| {}).unwrap().provider().clone();
    assert_eq!(provider.limits.writes, Writes::ThenSend);
    provider.info.attributes().domain.mr_mode = 1;
    let basic = Provider::new(provider.info, provider.adapter, provider.settings);
    assert_eq!(basic.limits.writes, Writes::Unsupported);
}

#[test]
fn a_small_completion_queue() {
    assert_caught("the completion queue can overrun", || {
        let mut rig = Rig::misled("psm3", |provider| {
            (provider.limits.max_transmits, provider.limits.max_receives, provider.limits.max_notices) =
                (1, 1, 0);
        });
        repeat_while(|| rig.endpoint.receive(0, rig.region.buffer(0..8), 0).unwrap() == Posting::Later);
        for index in 0..2 {
            let context = rig.contexts.as_mut_ptr().wrapping_add(index).cast();
            rig.receive(null_mut(), context);
        }
    });
}

#[test]
fn close_order() {
    assert_caught("Endpoint closed too early", || close(Rig::new("cxi").endpoint.handle.raw()));
    assert_caught("Queue closed too early", || close(Rig::new("efa").endpoint.completions.handle.raw()));
    assert_caught("EventQueue closed too early", || close(Rig::new("efa").event_queue()));
    assert_caught("AddressVector closed too early", || {
        close(Rig::new("efa").endpoint.addresses.handle.raw())
    });
    assert_caught("Domain closed too early", || close(Rig::new("efa").endpoint.domain.handle.raw()));
    assert_caught("Fabric closed too early", || close(Rig::new("efa").endpoint.domain.fabric.raw()));
    assert_caught("Region closed too early", || {
        let mut rig = Rig::new("efa");
        let (region, context) = (rig.register(64, sys::FI_RECV), rig.context());
        rig.receive(region, context);
        close(region);
    });
}

#[test]
fn what_a_domain_is_opened_with() {
    let refused = |duty, setting, mislead: &dyn Fn(&mut Provider)| {
        assert!(open(setting, |_| {}).is_ok());
        assert_caught(duty, || assert!(open(setting, mislead).is_err()));
    };
    let unset = |provider: &mut Provider| provider.settings = Settings::default();
    for setting in ["cxi:0", "cxi:1", "opx:0", "opx:1", "verbs;ofi_rxm:0"] {
        refused("a registration cache can miss a remapping", setting, &unset);
    }
    refused("a full match list would abort", "cxi:1", &|provider| {
        unset(provider);
        provider.settings.extend("FI_MR_CACHE_MAX_COUNT", Some("0".to_owned()));
    });
    for (duty, segments) in
        [("a death amid segments would crash", None), ("first contact would take 10 ms", Some("0"))]
    {
        refused(duty, "verbs;ofi_rxm:0", &|provider| {
            unset(provider);
            provider.settings.extend("FI_MR_CACHE_MAX_COUNT", Some("0".to_owned()));
            provider.settings.extend("FI_OFI_RXM_SAR_LIMIT", segments.map(str::to_owned));
        });
    }
    refused("a fork would abort", "efa:1", &unset);
    refused("a failed handshake would abort", "efa:1", &|it| {
        with_row(|row| row.aborts_without_event_queue = false)(it)
    });
    refused("the caller's affinity would change", "psm3:1", &unset);
    refused("a name server would listen", "psm3:1", &|it| {
        it.settings.values.retain(|(name, _)| *name != "FI_PSM3_NAME_SERVER")
    });
    refused("closing would wait for a dead peer", "ucx:1", &unset);
    refused("a hidden endpoint is opened", "efa:1", &|it| *it.info.attributes().caps |= sys::FI_LOCAL_COMM);
    refused("peers on this host are not expected", "opx:1", &|it| it.info.attributes().transmit.caps = 0);
    refused("it is opened for one-sided operations", "lnx:1", &|it| {
        *it.info.attributes().caps |= sys::FI_RMA
    });
    refused("the receive queue is too long", "lnx:1", &|it| it.info.attributes().receive.size = 2048);
    refused("the job has no key of its own", "psm3:1", &|provider| provider.job_key = None);
    refused("the job's key is not 1 to 32 hexadecimal digits", "opx:1", &|provider| {
        provider.job_key = None;
        provider.settings.extend("FI_OPX_UUID", Some("00112233-4455-6677-8899-aabbccddeeff".to_owned()));
    });
    refused("the provider is left to pick the adapter", "opx:1", &|it| {
        with_row(|row| row.unit_variable = None)(it)
    });
    for setting in ["opx:1", "ucx:1"] {
        refused("the address vector is of a type that it lacks", setting, &|provider| {
            provider.address_vector_type = sys::FI_AV_TABLE;
        });
    }
}

/// As in a build of opx that has only tables.
#[test]
fn a_table_in_which_no_sender_is_found_is_not_asked_for_one() {
    let mut provider = open("opx:1", |_| {}).unwrap().provider().clone();
    assert!(provider.limits().matches_by_source);
    provider.info.attributes().domain.av_type = sys::FI_AV_TABLE;
    let provider = Provider::new(provider.info, provider.adapter, provider.settings);
    assert_eq!(
        (provider.address_vector_type, provider.limits().matches_by_source),
        (sys::FI_AV_TABLE, false)
    );
}

#[test]
fn meeting_peers() {
    assert_caught("addresses are inserted in several calls", || drop(Rig::new("opx").add_self_again()));
    assert_caught("a peer is first contacted after start-up", || {
        let (mut rig, other) = (Rig::new("psm3"), Rig::new("psm3"));
        let late = rig.endpoint.add_peer(other.endpoint.name()).unwrap();
        [rig.peer, rig.peer, late].into_iter().for_each(|peer| rig.send(peer));
    });
}

#[test]
fn kinds_of_completion() {
    assert_caught("a completion is asked for that it cannot give", || {
        let mut rig = Rig::misled("ucx", |provider| provider.sent = Sent::Transmitted);
        rig.send(rig.peer);
    });
}

#[test]
fn injections_that_block() {
    assert!(Rig::new("ucx").endpoint.provider().limits.max_inject == 0);
    assert_caught("an injection may block", || {
        let mut rig = Rig::misled("ucx", |provider| provider.limits.max_inject = 8);
        let _ = rig.endpoint.inject(rig.peer, 0, &[1]);
    });
}

#[test]
fn receives_that_cannot_name_their_sender() {
    let receive = |mut rig: Rig| rig.endpoint.receive_from(rig.peer, 0, rig.region.buffer(0..8), 0);
    assert!(receive(Rig::new("ucx")).unwrap_err().to_string().contains("cannot match by sender"));
    assert_caught("a receive's source would be ignored", || {
        let _ = receive(Rig::misled("ucx", |provider| provider.limits.matches_by_source = true));
    });
}

#[test]
fn a_send_that_completes_early_needs_further_polls() {
    let (mut sender, mut receiver) = (open("opx:1", |_| {}).unwrap(), Rig::new("opx"));
    let peer = sender.add_peer(receiver.endpoint.name()).unwrap();
    let from = sender.allocate(8, Access::Local).unwrap().buffer(0..8);
    repeat_while(|| receiver.endpoint.receive(0, receiver.region.buffer(0..8), 0).unwrap() == Posting::Later);
    repeat_while(|| sender.send(peer, 0, from, 0).unwrap() == Posting::Later);
    let is_done = |endpoint: &mut Endpoint| {
        let mut is_done = false;
        endpoint.poll(|_| is_done = true).unwrap();
        is_done
    };
    repeat_while(|| !is_done(&mut sender));
    assert!((0..1000).all(|_| !is_done(&mut receiver.endpoint)));
    while !is_done(&mut receiver.endpoint) {
        is_done(&mut sender);
    }
}

/// The failure goes into libfabric's real queue, in the way that efa puts it there.
#[test]
fn a_failure_of_no_operation_is_the_next_poll_s_error() {
    const UTIL_FLAG_ERROR: u64 = 1 << 60;
    let mut rig = Rig::new("efa");
    for err in [libc::EHOSTUNREACH, -libc::EHOSTUNREACH] {
        rig.endpoint.poll(|_| {}).unwrap();
        let entry = sys::fi_eq_err_entry { err, prov_errno: 15, ..Default::default() };
        // SAFETY: the queue is open, and copies the entry.
        unsafe {
            let queue = Proxy::of(rig.event_queue()).real::<sys::fid_eq>();
            let write = (*(*queue).ops).write.unwrap();
            write(queue, 0, (&raw const entry).cast(), size_of_val(&entry), UTIL_FLAG_ERROR);
        }
        let error = rig.endpoint.poll(|_| {}).unwrap_err().to_string();
        assert!(error.contains("No route to host") && error.contains("own code is 15"), "{error}");
    }
    rig.endpoint.close().unwrap();
}

#[test]
fn ending_in_mid_transfer() {
    let failed = || {
        let mut endpoint = open("verbs;ofi_rxm:1:1", |_| {}).unwrap();
        let name = endpoint.name().to_vec();
        let (peer, region) =
            (endpoint.add_peer(&name).unwrap(), endpoint.allocate(8, Access::Local).unwrap());
        repeat_while(|| endpoint.receive(1, region.buffer(0..8), 0).unwrap() == Posting::Later);
        while endpoint.poll(|_| {}).is_ok() {
            let _ = endpoint.send(peer, 0, region.buffer(0..8), 0);
        }
        endpoint
    };
    failed().abandon().unwrap();
    assert_caught("the endpoint is closed after a failure", || drop(failed().close()));
    assert_caught("the provider is called after a region was revoked", || {
        let mut endpoint = failed();
        endpoint.regions.close_all();
        let _ = endpoint.poll(|_| {});
    });
}

#[test]
fn on_cxi_the_completion_queue_has_room_for_what_all_peers_may_send() {
    let request = Request { provider: Some("strict:cxi:1".into()), ..Request::default() };
    let mut provider = Provider::choose(&request).unwrap();
    let size = crate::completion_queue::CompletionQueue::size_for;
    // As when an MPI has loaded libfabric first.
    provider.settings = Settings::default();
    assert_eq!([1000, 100_000].map(|peers| size(&provider, peers)), [36_096, 128 << 10]);
    provider.settings.values.insert(0, ("FI_CXI_DEFAULT_CQ_SIZE", "500000".to_owned()));
    assert_eq!(size(&provider, 1000), 500_000);
}
