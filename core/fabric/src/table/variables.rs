//! The variables of libfabric that the rows refer to: our defaults for them, and what their values mean.
//!
//! A default is in the environment only while libfabric reads it, and never replaces the user's value. If an MPI
//! loaded libfabric first, only the `reread` ones apply.

use super::Settings;
use super::settings::number;
use crate::locked_memory::{ROOMY_LOCKED_MEMORY, TIGHT_LOCKED_MEMORY};

/// What our defaults depend on.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances<'a> {
    pub peers: usize,
    /// libfabric's major and minor version.
    pub version: (u32, u32),
    /// The bytes that may be pinned.
    pub locked_memory: u64,
    /// Whether libfabric may have read its variables already, as it has if an MPI loaded it.
    pub is_late: bool,
    /// Whether there is the one memory monitor that is safe. `memhooks` misses raw system calls, and `userfaultfd`
    /// can halt a thread that touches remapped pages, such as those that `realloc` has added to a buffer.
    pub has_kdreg2: bool,
    /// Finds the user's value of a variable.
    pub given: &'a dyn Fn(&str) -> Option<String>,
}

/// A variable of libfabric.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub name: &'static str,
    /// `None` leaves it to libfabric.
    pub default: fn(&Circumstances) -> Option<String>,
    /// Whether libfabric reads it for each endpoint, and not only once in a process.
    pub is_reread: bool,
}

const fn read_once(name: &'static str, default: fn(&Circumstances) -> Option<String>) -> Variable {
    Variable { name, default, is_reread: false }
}

const fn reread(name: &'static str, default: fn(&Circumstances) -> Option<String>) -> Variable {
    Variable { name, default, is_reread: true }
}

fn is(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

const CACHE_ENTRIES: &str = "FI_MR_CACHE_MAX_COUNT";
const CACHE_MONITOR: &str = "FI_MR_CACHE_MONITOR";

/// libfabric caches registrations by address, and by default misses a remapping that bypasses the C
/// library. The adapter then moves the old pages, without any error.
pub(super) const NO_CACHE: &[Variable] = &[read_once(CACHE_ENTRIES, |_| is(0))];

/// Whether the cache is on by the user's choice, and not by libfabric's default or for another provider's sake.
pub(crate) fn is_cache_wanted(settings: &Settings) -> bool {
    settings.given.contains(&CACHE_ENTRIES)
        && settings.number(CACHE_ENTRIES).is_some_and(|entries| entries > 0)
}

const CXI_MATCHING: &str = "FI_CXI_RX_MATCH_MODE";
const CXI_COMPLETIONS: &str = "FI_CXI_DEFAULT_CQ_SIZE";

pub(super) const CXI: &[Variable] = &[
    // It pins each operation's buffer itself, and is slow without a cache. From 2.5 it does not open if a monitor
    // is named while the cache is off, so each default gives way to the user's value for the other.
    read_once(CACHE_ENTRIES, |here| {
        is(4096).filter(|_| (here.given)(CACHE_MONITOR).is_some() || here.has_kdreg2)
    }),
    read_once(CACHE_MONITOR, |here| {
        let is_off = (here.given)(CACHE_ENTRIES).is_some_and(|entries| number(&entries) == Some(0));
        is("kdreg2").filter(|_| here.has_kdreg2 && !is_off)
    }),
    // It sizes a queue by this, and must not get the small number that suits rxm.
    read_once("FI_UNIVERSE_SIZE", |here| is(here.peers.max(1024))),
    // A node's ranks share the adapter's match list. By default it aborts when their receives outgrow that.
    // It reads this again, but into a global that an MPI in the process would then find changed.
    read_once(CXI_MATCHING, |_| is("hybrid")),
    // That mode pins six of these buffers, which would have 12 MiB each.
    read_once("FI_CXI_REQ_BUF_SIZE", |here| is(2 << 20).filter(|_| (here.given)(CXI_MATCHING).is_none())),
    // This is listed so that the user's value is known.
    read_once(CXI_COMPLETIONS, |_| None),
];

/// The adapter's event queue is as long as the completion queue, and drops messages when it is full. It gets room
/// for all peers' usual credits, up to the default of libfabric 2.6.
pub(super) fn cxi_completions(settings: &Settings, peers: usize) -> usize {
    let for_credits = peers.saturating_mul(32).saturating_add(4096).min(128 << 10);
    settings.number(CXI_COMPLETIONS).unwrap_or(for_credits)
}

/// Its cache ignores a size of 0, and goes only with the direct receives that use it. Their switch was
/// renamed in 2.1.
pub(super) const OPX: &[Variable] = &[
    // Before 2.6 it does not open with kdreg2, which libfabric prefers from 2.4.
    read_once(CACHE_MONITOR, |here| {
        let monitor = if here.version >= OPX_TAKES_KDREG2 { "kdreg2" } else { "memhooks" };
        is(monitor).filter(|_| here.has_kdreg2 && here.version >= (2, 4))
    }),
    reread("FI_OPX_TID_DISABLE", |here| is(1).filter(|_| !opx_has_safe_cache(here))),
    reread("FI_OPX_EXPECTED_RECEIVE_ENABLE", |here| is(0).filter(|_| !opx_has_safe_cache(here))),
];

const OPX_TAKES_KDREG2: (u32, u32) = (2, 6);

/// An MPI that came first may have put in a monitor of its own, whatever the variable says.
fn opx_has_safe_cache(here: &Circumstances) -> bool {
    let is_chosen = !here.is_late && (here.given)(CACHE_MONITOR).is_none_or(|monitor| monitor == "kdreg2");
    is_chosen && here.has_kdreg2 && here.version >= OPX_TAKES_KDREG2
}

/// Before Linux 5.13 it aborts on `fork` without this. With it, it refuses huge pages.
pub(super) const EFA: &[Variable] = &[read_once("FI_EFA_FORK_SAFE", |here| {
    let wants_huge_pages = (here.given)("FI_EFA_USE_HUGE_PAGE").is_some_and(|value| is_on(&value))
        || (here.given)("RDMAV_HUGEPAGES_SAFE").is_some();
    is(1).filter(|_| !wants_huge_pages)
})];

pub(super) const PSM: &[Variable] = &[
    // They would narrow the processors that the calling thread may use.
    reread("HFI_NO_CPUAFFINITY", |_| is(1)),
    reread("PSM3_NO_CPUAFFINITY", |_| is(1)),
    // Without an MPI's launcher they would listen on every interface, to resolve names that we never use.
    read_once("FI_PSM2_NAME_SERVER", |_| is(0)),
    read_once("FI_PSM3_NAME_SERVER", |_| is(0)),
];

/// As with psm, a name server would listen on every interface.
pub(super) const VERBS_DATAGRAMS: &[Variable] = &[read_once("FI_VERBS_DGRAM_USE_NAME_SERVER", |_| is(0))];

/// Closing would wait for every send, also for one to a peer that is dead.
pub(super) const UCX: &[Variable] = &[reread("FI_UCX_EP_FLUSH", |_| is(0))];

/// A complete send must be in the kernel, and not in this buffer.
pub(super) const TCP: &[Variable] =
    &[read_once("FI_TCP_STAGING_SBUF_SIZE", |_| is(0)), read_once("FI_NET_STAGING_SBUF_SIZE", |_| is(0))];

pub(super) fn tcp_staging_bytes(settings: &Settings) -> usize {
    TCP.iter().map(|variable| settings.number(variable.name).unwrap_or(9000)).fold(0, usize::max)
}

/// These are listed so that the user's values are known.
pub(super) const TCP_IO_URING: &[Variable] =
    &[read_once("FI_TCP_IO_URING", |_| None), read_once("FI_NET_IO_URING", |_| None)];

pub(super) fn tcp_has_io_uring(settings: &Settings) -> bool {
    TCP_IO_URING.iter().any(|variable| settings.value(variable.name).is_some_and(is_on))
}

const RXM_BUFFER: &str = "FI_OFI_RXM_BUFFER_SIZE";
const RXM_SHARING: &str = "FI_OFI_RXM_USE_SRX";
const RXM_QUEUE: &str = "FI_OFI_RXM_MSG_RX_SIZE";
const RXM_THREAD: &str = "FI_OFI_RXM_DATA_AUTO_PROGRESS";
const RXM_EAGER_LIMIT: &str = "FI_OFI_RXM_EAGER_LIMIT";
const RXM_PUSHES: &str = "FI_OFI_RXM_USE_RNDV_WRITE";
const RXM_PASSES_THROUGH: &str = "FI_OFI_RXM_ENABLE_PASSTHRU";
const RXM_DYNAMIC_BUFFERS: &str = "FI_OFI_RXM_ENABLE_DYN_RBUF";

/// Some RoCE and iWARP adapters have no shared receive queue, and our default then hides verbs on them.
pub(crate) const ETHERNET_REMEDY: &str =
    "if it has no shared receive queues, set FI_OFI_RXM_USE_SRX=0 instead";

/// Ends that differ in these never connect, or misread each other's messages.
pub(super) const RXM_WIRE: &[&str] =
    &[RXM_BUFFER, RXM_EAGER_LIMIT, RXM_PUSHES, RXM_PASSES_THROUGH, RXM_DYNAMIC_BUFFERS];

pub(super) const RXM: &[Variable] = &[
    // Polling crashes if a connection ends amid a message that rxm has cut into segments.
    reread("FI_OFI_RXM_SAR_LIMIT", |_| is(0)),
    // One receive queue for all peers keeps memory level, and keeps rxm from reposting a buffer to a
    // connection that it has just freed. If it is too late to shorten that queue, it takes 64 MiB.
    reread(RXM_SHARING, |here| is(1).filter(|_| !here.is_late || here.locked_memory >= ROOMY_LOCKED_MEMORY)),
    // In microseconds. At its own 10 ms, first contact with an idle peer takes that long.
    read_once("FI_OFI_RXM_CM_PROGRESS_INTERVAL", |_| is(500)),
    // These are listed so that the user's values are known.
    read_once(RXM_THREAD, |_| None),
    read_once(RXM_BUFFER, |_| None),
    read_once(RXM_EAGER_LIMIT, |_| None),
    read_once(RXM_PUSHES, |_| None),
    read_once(RXM_PASSES_THROUGH, |_| None),
    reread(RXM_DYNAMIC_BUFFERS, |_| None),
];

pub(super) const RXM_ON_ADAPTERS: &[Variable] = &[
    // The adapter's completion queue gets 128 entries for each. It must hold our transmits (2048), a
    // fetch for each receive (2048), and an injected message and its answer for each credit, of which
    // large jobs have two a peer. Up to 2000 ranks that makes 1 MiB.
    read_once("FI_UNIVERSE_SIZE", |here| is(((4096 + 4 * here.peers) / 128).max(95))),
    // rxm pins its buffers 1024 at a time, and needs spares for messages that have no receive yet.
    // The shared queue has no flow control. If all peers' credits would overfill it, each starts with an even share
    // of half the queue, but at least two. Peers that run out get their full number from the other half, while it
    // lasts. Up to 384 ranks, the credits then never exceed a queue of 1536.
    read_once(RXM_QUEUE, |here| {
        let is_worth_more = here.peers > 16 && here.locked_memory >= ROOMY_LOCKED_MEMORY;
        let is_shared = (here.given)(RXM_SHARING).is_none_or(|value| is_on(&value));
        is(if is_worth_more { 1536 } else { 512 }).filter(|_| is_shared)
    }),
    // Its own 16 KiB pin about 33 MiB.
    read_once(RXM_BUFFER, |here| is(1024).filter(|_| here.locked_memory < TIGHT_LOCKED_MEMORY)),
];

pub(super) fn rxm_shared_queue(settings: &Settings) -> Option<usize> {
    let is_shared = settings.value(RXM_SHARING).is_some_and(is_on);
    is_shared.then(|| settings.number(RXM_QUEUE).filter(|size| *size > 0).unwrap_or(4096))
}

pub(super) fn rxm_buffer_bytes(settings: &Settings) -> usize {
    settings.number(RXM_BUFFER).unwrap_or(16 << 10)
}

pub(super) fn rxm_has_thread(settings: &Settings) -> bool {
    settings.value(RXM_THREAD).is_some_and(is_on)
}

fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].iter().any(|on| value.eq_ignore_ascii_case(on))
}
