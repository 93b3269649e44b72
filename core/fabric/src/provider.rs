//! A provider on one adapter: what it can do and what it demands.

use std::fmt;
use std::net::IpAddr;

use fabcoll_fabric_sys as sys;

use super::adapter::Adapter;
use super::info::{Attributes, Info};
use super::table::{Carrier, Reach, Row, Sent, Settings, is_cache_wanted};
use super::{Error, Explanation, Result, locked_memory_limit};

/// More operations than this in flight gain nothing, and each costs room in the completion queue.
const MOST_IN_FLIGHT: usize = 4096;

/// One libfabric provider on one adapter or network interface.
#[derive(Clone, Debug)]
pub struct Provider {
    pub(super) info: Info,
    pub(super) adapter: Adapter,
    pub(super) settings: Settings,
    pub(super) explanation: Explanation,
    pub(super) limits: Limits,
    /// The `FI_MR_...` duties.
    pub(super) mr_mode: i32,
    /// The row's flag for registering past the cache, or 0 if that is not wanted.
    pub(super) uncached_flag: u64,
    /// As the row says, unless the settings call for more.
    pub(super) sent: Sent,
    /// The bits that a region's key may use.
    pub(super) key_mask: u64,
    pub(super) job_key: Option<[u8; 16]>,
    pub(super) address_vector_type: sys::fi_av_type,
    pub(super) protocol_version: u32,
    #[cfg(feature = "strict")]
    pub(super) strict: Option<super::strict::Layer>,
}

/// What an [`Endpoint`](super::Endpoint) can do and what it demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Whether every [`Buffer`](super::Buffer) must lie in a region.
    pub needs_local_regions: bool,
    /// How one-sided writes work.
    pub writes: Writes,
    /// Whether a receive can [name its sender](super::Endpoint::receive_from).
    pub matches_by_source: bool,
    /// How many of a tag's low bits may be used.
    pub tag_bits: u32,
    /// The most bytes in one operation.
    pub max_message: usize,
    /// The longest message that may be sent before its receive is posted. With a longer one, the
    /// provider may crash if the sender dies.
    pub max_unexpected: usize,
    /// The most bytes that can be [injected](super::Endpoint::inject).
    pub max_inject: usize,
    /// Whether a send arrives after the data of every write that was posted to that peer before it.
    pub sends_follow_writes: bool,
    /// How many sends, writes and reads may be in flight.
    pub max_transmits: usize,
    /// How many receives may be posted.
    pub max_receives: usize,
    /// How many notices peers may have on their way here without overrunning the completion queue.
    pub max_notices: usize,
    /// How many messages all peers together may have on their way here. Any more are delayed, by about a
    /// millisecond each time. It is `usize::MAX` if the provider has flow control of its own.
    pub max_arrivals: usize,
}

/// How a peer can learn that a one-sided write has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Writes {
    /// It cannot, or the provider has no one-sided operations.
    Unsupported,
    /// A message that is sent once the write is complete arrives after the data.
    ThenSend,
    /// The write can carry a notice.
    WithNotice,
}

impl Provider {
    pub(super) fn new(mut info: Info, adapter: Adapter, settings: Settings) -> Self {
        let (row, attributes) = (adapter.row, info.attributes());
        match row.reach {
            Reach::AsOffered => {}
            Reach::RemoteOnly => {
                *attributes.caps = *attributes.caps & !sys::FI_LOCAL_COMM | sys::FI_REMOTE_COMM
            }
            Reach::LocalAndRemote => {
                for caps in
                    [&mut *attributes.caps, &mut attributes.transmit.caps, &mut attributes.receive.caps]
                {
                    *caps |= sys::FI_LOCAL_COMM | sys::FI_REMOTE_COMM;
                }
            }
        }
        if row.feigns_rma {
            *attributes.caps &= !sys::FI_RMA;
        }
        attributes.receive.size = attributes.receive.size.min(row.max_receives);
        if row.trusts_addresses {
            attributes.domain.mr_mode &= !sys::FI_MR_VIRT_ADDR;
        }
        if row.matches_only_in_maps && attributes.domain.av_type != sys::FI_AV_TABLE {
            attributes.domain.av_type = sys::FI_AV_MAP;
        }
        let acknowledges_all = row.staging.is_some_and(|it| it.is_under_a_layer && (it.bytes)(&settings) > 0);
        if acknowledges_all {
            attributes.transmit.op_flags |= sys::FI_TRANSMIT_COMPLETE;
        }
        let key_bits = 8 * attributes.domain.mr_key_size.clamp(1, 8);
        Self {
            limits: Limits::of(row, &attributes, &settings),
            mr_mode: attributes.domain.mr_mode,
            uncached_flag: if is_cache_wanted(&settings) { 0 } else { row.uncached_flag },
            sent: if acknowledges_all { Sent::Transmitted } else { row.sent },
            key_mask: u64::MAX >> (64 - key_bits),
            // Some builds have only maps, and libfabric 2 is dropping them.
            address_vector_type: match attributes.domain.av_type {
                _ if row.picks_address_vector_type => sys::FI_AV_UNSPEC,
                sys::FI_AV_MAP => sys::FI_AV_MAP,
                _ => sys::FI_AV_TABLE,
            },
            protocol_version: attributes.endpoint.protocol_version,
            job_key: None,
            explanation: Explanation::default(),
            #[cfg(feature = "strict")]
            strict: None,
            info,
            adapter,
            settings,
        }
    }

    /// libfabric's name for it, such as `tcp` or `verbs;ofi_rxm`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.adapter.offer.provider
    }

    /// The adapter or network interface, which libfabric calls a domain.
    pub fn adapter(&self) -> &str {
        &self.adapter.offer.domain
    }

    /// The address that an endpoint would listen on, if the provider uses IP addresses.
    pub fn address(&self) -> Option<IpAddr> {
        self.adapter.offer.address
    }

    /// Whether an adapter moves the data, not the kernel's sockets.
    pub fn is_hardware(&self) -> bool {
        self.row().carrier == Carrier::Adapter
    }

    /// Its row of the provider table.
    #[doc(hidden)]
    pub fn row(&self) -> &'static Row {
        self.adapter.row
    }

    /// Why [`choose`](Self::choose) picked it.
    #[doc(hidden)]
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// As its row says, or that of the provider under the strict layer.
    #[doc(hidden)]
    pub fn blocks_on_unexpected(&self) -> bool {
        #[cfg(feature = "strict")]
        if self.strict.is_some() {
            return true;
        }
        self.row().blocks_on_unexpected
    }

    /// Whether one send may take its bytes from two places, neither of which is registered.
    #[doc(hidden)]
    pub fn gathers(&self) -> bool {
        self.row().gathers && !self.limits.needs_local_regions
    }

    /// What its endpoints can do and what they demand.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Describes the wire protocol. Two endpoints can talk only if this text is the same for both.
    pub fn protocol(&self) -> String {
        let set = |name: &&str| Some(format!(", {name}={}", self.settings.value(name)?));
        let variables: String = self.row().wire_variables.iter().filter_map(set).collect();
        let network: String = self.adapter.network().iter().flat_map(|fact| [", ", fact]).collect();
        let era = match self.row().wire_changed_in {
            Some(change @ (major, minor)) if self.info.library.version() < change => {
                format!(" of libfabric before {major}.{minor}")
            }
            _ => String::new(),
        };
        format!("{} (protocol {}{era}{variables}{network})", self.name(), self.protocol_version)
    }

    pub(super) fn demands(&self, duty: i32) -> bool {
        self.mr_mode & duty != 0
    }

    /// Turns the status that `call` returned into a result.
    pub(super) fn check(&self, call: &'static str, status: i32) -> Result<()> {
        if status < 0 { Err(self.error(call, -status)) } else { Ok(()) }
    }

    #[cold]
    pub(super) fn error(&self, call: &'static str, code: i32) -> Error {
        let error = self.info.library.error(call, self.name(), code);
        // Providers pin their own pools on first use, so any call can be the one that hits the limit.
        let may_be_the_limit = self.is_hardware() && matches!(code, sys::FI_ENOMEM | libc::EPERM);
        match may_be_the_limit.then(locked_memory_limit).flatten() {
            Some(limit) => error.noting(format_args!(
                "the locked-memory limit (RLIMIT_MEMLOCK) is {} KiB: raise it with `ulimit -l unlimited`",
                limit >> 10
            )),
            None => error,
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.adapter.fmt(f)
    }
}

impl Limits {
    fn of(row: &Row, attributes: &Attributes, settings: &Settings) -> Self {
        let max_receives = attributes.receive.size.clamp(1, MOST_IN_FLIGHT);
        let max_message = attributes.endpoint.max_msg_size.min(row.max_message);
        let tag_format = attributes.endpoint.mem_tag_format;
        let loses_senders = row.matches_only_in_maps && attributes.domain.av_type == sys::FI_AV_TABLE;
        Self {
            needs_local_regions: attributes.domain.mr_mode & sys::FI_MR_LOCAL != 0,
            writes: Writes::of(row, attributes, settings),
            matches_by_source: *attributes.caps & sys::FI_DIRECTED_RECV != 0 && !loses_senders,
            tag_bits: if tag_format == 0 { 64 } else { 64 - tag_format.leading_zeros() },
            max_message,
            max_unexpected: (row.max_unexpected)(settings).min(max_message),
            max_inject: if row.blocks_in_inject { 0 } else { attributes.transmit.inject_size },
            sends_follow_writes: attributes.transmit.msg_order & sys::FI_ORDER_SAW != 0,
            max_transmits: attributes.transmit.size.clamp(1, MOST_IN_FLIGHT),
            max_receives,
            max_notices: max_receives,
            max_arrivals: (row.shared_queue)(settings).unwrap_or(usize::MAX),
        }
    }
}

impl Writes {
    fn of(row: &Row, attributes: &Attributes, settings: &Settings) -> Self {
        // We never offer `FI_MR_BASIC`. A build of opx imposes it, and before 2.6 gives all regions one key.
        const MR_BASIC: i32 = 1;
        let carries_notices = attributes.domain.cq_data_size >= 4 && (row.delivers_notices)(settings);
        let send_may_overtake =
            !row.confirms_delivery && attributes.transmit.msg_order & sys::FI_ORDER_SAW == 0;
        match *attributes.caps & sys::FI_RMA {
            0 => Self::Unsupported,
            _ if attributes.domain.mr_mode & MR_BASIC != 0 => Self::Unsupported,
            _ if carries_notices => Self::WithNotice,
            _ if send_may_overtake => Self::Unsupported,
            _ => Self::ThenSend,
        }
    }
}
