//! The strictest form of each provider, from its manual page and source in libfabric 1.17 to 2.6.

use std::env;

use fabcoll_fabric_sys::{
    FI_ASYNC_IOV, FI_AV_MAP, FI_AV_TABLE, FI_AV_UNSPEC, FI_CONTEXT, FI_CONTEXT2, FI_DELIVERY_COMPLETE,
    FI_DIRECTED_RECV, FI_LOCAL_COMM, FI_MR_ALLOCATED, FI_MR_ENDPOINT, FI_MR_LOCAL, FI_MR_PROV_KEY,
    FI_MR_VIRT_ADDR, FI_ORDER_SAW, FI_REMOTE_COMM, FI_RMA, FI_TRANSMIT_COMPLETE, fi_av_type,
};

use crate::info::Attributes;

/// A duty, and whether a domain that is opened with these attributes, in today's environment, meets it.
pub(super) type Demand = (&'static str, fn(&Attributes) -> bool);

#[derive(Debug)]
pub(super) struct Profile {
    pub name: &'static str,
    pub mr_mode: i32,
    pub mode: u64,
    pub key_bytes: usize,
    pub tag_bits: u32,
    /// What it reports, which need not mean that writes can carry any.
    pub cq_data_bytes: usize,
    pub has_write_with_data: bool,
    pub has_rma: bool,
    pub reports_rma: bool,
    pub matches_by_source: bool,
    pub max_message: usize,
    /// No more than TCP underneath can take.
    pub max_inject: usize,
    /// The depth of the transmit queue and of the receive queue.
    pub depth: usize,
    pub order: u64,
    pub domain: &'static str,
    pub on_opening: &'static [Demand],
    /// The one that works in every version, which it does not report.
    pub address_vector_type: fi_av_type,
    /// Whether each insertion costs as much as all addresses so far.
    pub copies_addresses: bool,
    /// Whether the first operation with a peer blocks until that peer polls.
    pub blocks_on_first_contact: bool,
    /// Whether an injection may do so too.
    pub blocks_in_inject: bool,
    /// Whether a tagged operation must have no descriptors.
    pub misreads_descriptors: bool,
    /// Whether it pins for writing whatever is too long to inject.
    pub needs_writable_sources: bool,
    /// The kinds of completion for which it blocks, or which it only pretends to give.
    pub bad_completions: u64,
    /// Whether a short send is complete at once, and may arrive only if its sender polls again.
    pub completes_early: bool,
    /// Whether it aborts on a failure of its own unless the endpoint has an event queue.
    pub needs_event_queue: bool,
    /// If not, regions may be revoked under operations, after which it must not be called.
    pub closes_in_mid_transfer: bool,
}

const LENIENT: Profile = Profile {
    name: "",
    mr_mode: 0,
    mode: 0,
    key_bytes: 8,
    tag_bits: 63,
    cq_data_bytes: 4,
    has_write_with_data: true,
    has_rma: true,
    reports_rma: true,
    matches_by_source: true,
    max_message: u32::MAX as usize,
    max_inject: 64,
    depth: 256,
    order: 0,
    domain: "strict",
    on_opening: &[],
    address_vector_type: FI_AV_TABLE,
    copies_addresses: false,
    blocks_on_first_contact: false,
    blocks_in_inject: false,
    misreads_descriptors: false,
    needs_writable_sources: false,
    bad_completions: 0,
    completes_early: false,
    needs_event_queue: false,
    closes_in_mid_transfer: true,
};

const STALE_CACHE: &str = "a registration cache can miss a remapping";

fn is_set(name: &str, value: &str) -> bool {
    env::var(name).is_ok_and(|found| found == value)
}

fn has_safe_monitor() -> bool {
    is_set("FI_MR_CACHE_MONITOR", "kdreg2")
}

pub(super) static PROFILES: [Profile; 8] = [
    Profile {
        name: "cxi",
        mr_mode: FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
        tag_bits: 48,
        cq_data_bytes: 8,
        has_write_with_data: false,
        on_opening: &[
            (STALE_CACHE, |_| has_safe_monitor() || is_set("FI_MR_CACHE_MAX_COUNT", "0")),
            ("a full match list would abort", |_| is_set("FI_CXI_RX_MATCH_MODE", "hybrid")),
        ],
        needs_writable_sources: true,
        ..LENIENT
    },
    Profile {
        name: "efa",
        mr_mode: FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
        mode: FI_CONTEXT2,
        key_bytes: 4,
        on_opening: &[
            ("a hidden endpoint is opened", |it| {
                *it.caps & (FI_LOCAL_COMM | FI_REMOTE_COMM) == FI_REMOTE_COMM
            }),
            ("a fork would abort", |_| is_set("FI_EFA_FORK_SAFE", "1")),
        ],
        needs_event_queue: true,
        ..LENIENT
    },
    Profile {
        name: "psm3",
        mode: FI_CONTEXT,
        tag_bits: 60,
        cq_data_bytes: 0,
        has_write_with_data: false,
        on_opening: &[
            ("the job has no key of its own", |it| it.endpoint.auth_key_size == 16),
            ("the Q_Key is privileged", |it| {
                // SAFETY: the demand above has shown that there is a key.
                unsafe { it.endpoint.auth_key.cast::<i32>().read_unaligned() >= 0 }
            }),
            ("the caller's affinity would change", |_| is_set("PSM3_NO_CPUAFFINITY", "1")),
            ("a name server would listen", |_| is_set("FI_PSM3_NAME_SERVER", "0")),
        ],
        blocks_on_first_contact: true,
        ..LENIENT
    },
    Profile {
        name: "opx",
        mode: FI_CONTEXT2 | FI_ASYNC_IOV,
        key_bytes: 2,
        max_inject: 16,
        has_write_with_data: false,
        domain: "hfi1_1",
        on_opening: &[
            ("the job's key is not 1 to 32 hexadecimal digits", |_| {
                let key = env::var("FI_OPX_UUID").unwrap_or_default();
                (1..=32).contains(&key.len()) && key.bytes().all(|digit| digit.is_ascii_hexdigit())
            }),
            ("peers on this host are not expected", |it| {
                it.transmit.caps & it.receive.caps & FI_LOCAL_COMM != 0
            }),
            ("the provider is left to pick the adapter", |_| is_set("FI_OPX_HFI_SELECT", "1")),
            (STALE_CACHE, |_| has_safe_monitor() || is_set("FI_OPX_TID_DISABLE", "1")),
        ],
        address_vector_type: FI_AV_MAP,
        copies_addresses: true,
        misreads_descriptors: true,
        completes_early: true,
        ..LENIENT
    },
    Profile {
        name: "verbs;ofi_rxm",
        mr_mode: FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
        key_bytes: 4,
        has_write_with_data: false,
        order: FI_ORDER_SAW,
        on_opening: &[
            (STALE_CACHE, |_| is_set("FI_MR_CACHE_MAX_COUNT", "0")),
            ("a death amid segments would crash", |_| is_set("FI_OFI_RXM_SAR_LIMIT", "0")),
            ("first contact would take 10 ms", |_| is_set("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "500")),
        ],
        bad_completions: FI_DELIVERY_COMPLETE,
        closes_in_mid_transfer: false,
        ..LENIENT
    },
    Profile {
        name: "ucx",
        cq_data_bytes: 0,
        has_write_with_data: false,
        // It has them only with raw keys, which the wrapper does not take.
        has_rma: false,
        reports_rma: false,
        matches_by_source: false,
        on_opening: &[("closing would wait for a dead peer", |_| is_set("FI_UCX_EP_FLUSH", "0"))],
        address_vector_type: FI_AV_UNSPEC,
        blocks_in_inject: true,
        bad_completions: FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE,
        ..LENIENT
    },
    Profile {
        name: "lnx",
        has_rma: false,
        has_write_with_data: false,
        depth: 2048,
        on_opening: &[
            ("it is opened for one-sided operations", |it| *it.caps & FI_RMA == 0),
            ("the receive queue is too long", |it| it.receive.size <= 1024),
        ],
        ..LENIENT
    },
    // No real provider: every duty that can hold at once, with small queues and short messages.
    Profile {
        name: "cramped",
        mr_mode: FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_ENDPOINT,
        mode: FI_CONTEXT2 | FI_ASYNC_IOV,
        key_bytes: 2,
        tag_bits: 48,
        max_message: 256 << 10,
        depth: 32,
        ..LENIENT
    },
];

impl Profile {
    pub fn disguise(&self, attributes: Attributes) {
        if !self.reports_rma {
            *attributes.caps &= !FI_RMA;
        }
        if !self.matches_by_source {
            *attributes.caps &= !FI_DIRECTED_RECV;
        }
        *attributes.caps |= FI_LOCAL_COMM | FI_REMOTE_COMM;
        attributes.transmit.caps &= !FI_LOCAL_COMM;
        *attributes.mode = self.mode;
        attributes.domain.av_type = FI_AV_UNSPEC;
        attributes.domain.mr_mode = self.mr_mode;
        attributes.domain.mr_key_size = self.key_bytes;
        attributes.domain.cq_data_size = self.cq_data_bytes;
        attributes.endpoint.mem_tag_format = (1 << self.tag_bits) - 1;
        attributes.endpoint.max_msg_size = self.max_message;
        attributes.transmit.msg_order = self.order;
        attributes.transmit.inject_size = self.max_inject;
        attributes.transmit.size = self.depth;
        attributes.receive.size = self.depth;
    }

    pub fn demands(&self, duty: i32) -> bool {
        self.mr_mode & duty != 0
    }

    /// How much of an operation's context the provider may overwrite.
    pub fn scratch_bytes(&self) -> usize {
        match self.mode {
            mode if mode & FI_CONTEXT2 != 0 => usize::BITS as usize,
            mode if mode & FI_CONTEXT != 0 => 4 * size_of::<usize>(),
            _ => 0,
        }
    }
}
