//! The provider table: all that fabcoll knows about each provider beyond what libfabric reports.
//!
//! No code elsewhere names a provider or one of its variables.

mod rows;
mod settings;
mod variables;

pub(crate) use rows::{KERNEL_ALIAS, ROWS, UNLISTED};
pub(crate) use variables::{Circumstances, ETHERNET_REMEDY, Variable, is_cache_wanted};

pub(crate) use self::settings::Settings;

/// What carries a provider's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// A network adapter.
    Adapter,
    /// The kernel's sockets.
    Kernel,
    /// Memory that the processes of one machine share.
    Memory,
}

/// When a provider is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Chosen {
    /// If no provider of an earlier row is there.
    ByDefault,
    /// Only if it is named, or if nothing else is there.
    LastResort,
    /// Only if it is named.
    ByName,
    Never,
}

/// Where sysfs lists a provider's adapters.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Devices {
    /// A folder of `/sys/class`.
    pub class: &'static str,
    /// `None` for any.
    pub driver: Option<&'static str>,
}

/// When a provider should learn of its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstContact {
    /// Each may be added when it is first needed.
    OnFirstUse,
    /// Add all at start-up: it stops reading at an early message from a stranger.
    AddAtStart,
    /// Add all at start-up in one call: it copies its table in each.
    AddInOneBatch,
    /// Add all at start-up, and send each a message while all poll. The first operation with a peer
    /// blocks until that peer polls, and aborts the process after some seconds.
    GreetAtStart,
}

/// What it takes for a send to need no more polling here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    /// The provider has taken the data.
    Injected,
    /// The peer has acknowledged it, so it will not have to be sent again.
    Transmitted,
}

/// A buffer of the provider's own, in which it may keep the tail of a send that it has called complete.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Staging {
    pub bytes: fn(&Settings) -> usize,
    /// Whether a layer above drops a send's flags, so that all sends must ask for an acknowledgement or none can.
    pub is_under_a_layer: bool,
}

/// How a provider takes the key that tells one job from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JobKey {
    Ignored,
    AuthKey,
    /// In this variable, as 32 hexadecimal digits.
    Variable(&'static str),
}

/// Where a provider must be told that its peers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    AsOffered,
    /// Otherwise it opens a hidden endpoint on shared memory.
    RemoteOnly,
    /// Otherwise it may not reach peers on its own host.
    LocalAndRemote,
}

/// One provider.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub name: &'static str,
    pub carrier: Carrier,

    /// Whether one-sided writes carry long data more cheaply than its tagged messages do.
    pub prefers_writes: bool,
    /// The longest data that is cheaper copied through a message than received into place.
    pub eager_limit: usize,
    /// The longest data that is sent without waiting for its receiver.
    pub medium_limit: usize,
    /// The seconds that each end spends on longer data, beyond those of a message.
    pub zero_copy_overhead: f64,
    /// Whether it sends a message from two unregistered buffers without first copying them together.
    pub(crate) gathers: bool,
    /// Whether its adapter pins what is registered, which is slow and counts against a limit.
    pub pins: bool,
    /// Whether it may pin a send's buffer for writing too, which fails on read-only memory.
    pub needs_writable_sources: bool,
    /// Whether a long message that has no receive yet holds up those behind it.
    pub blocks_on_unexpected: bool,
    /// Whether the target of a write that carries a notice crashes if the writer dies in the middle of it.
    pub crashes_on_cut_notice: bool,
    /// Whether the kernel may carry its data, and delivers whatever it has taken. Then a send is over once
    /// it is handed on, which needs polling while the socket is full.
    pub is_stream: bool,
    pub contact: FirstContact,

    // How it and its adapter are chosen.
    /// A further name by which it can be asked for.
    pub(crate) alias: Option<&'static str>,
    pub(crate) chosen: Chosen,
    pub(crate) devices: Option<Devices>,
    /// Tells by its name a domain that it offers and we cannot use.
    pub(crate) is_unusable_domain: fn(&str) -> bool,
    /// Whether its adapters find each other by their IP addresses.
    pub(crate) connects_by_ip: bool,
    /// Whether it names each fabric after a subnet, beyond which it cannot connect.
    pub(crate) fabric_is_subnet: bool,
    pub(crate) max_peers: usize,

    // How it is opened.
    /// Our defaults for its variables.
    pub(crate) variables: &'static [&'static [Variable]],
    /// Variables that two endpoints must have alike in order to talk.
    pub(crate) wire_variables: &'static [&'static str],
    /// The version of libfabric in which its messages changed although its protocol's number did not.
    pub(crate) wire_changed_in: Option<(u32, u32)>,
    /// If it opens an adapter of its own choice whatever the domain, the variable for our adapter's number.
    pub(crate) unit_variable: Option<&'static str>,
    pub(crate) job_key: JobKey,
    pub(crate) reach: Reach,
    /// Whether it bypasses keys and bounds if it is allowed virtual addresses.
    pub(crate) trusts_addresses: bool,
    /// Whether a receive finds the sender that it names only in an address map, and never in a table.
    pub(crate) matches_only_in_maps: bool,
    /// Whether it has one type of address vector, and does not report which.
    pub(crate) picks_address_vector_type: bool,
    /// The least size of its completion queue for this many peers, if that also bounds the messages that can
    /// arrive between two polls.
    pub(crate) least_completions: fn(&Settings, usize) -> usize,
    /// The flag that registers memory past a cache that somebody else has turned on, or 0.
    pub(crate) uncached_flag: u64,

    // What its operations mean.
    pub(crate) sent: Sent,
    /// Whether an injection that cannot leave at once waits for the peer, where others say to try later.
    pub(crate) blocks_in_inject: bool,
    /// Whether its tagged operations go wrong if they are given descriptors.
    pub(crate) misreads_descriptors: bool,
    pub(crate) staging: Option<Staging>,
    /// Whether a write's completion data reaches its target, given that it reports room for some.
    pub(crate) delivers_notices: fn(&Settings) -> bool,
    /// Whether a complete write is visible at its target, if that was asked for. Otherwise only order helps.
    pub(crate) confirms_delivery: bool,
    /// Whether it may report one-sided operations and not have them.
    pub(crate) feigns_rma: bool,
    /// How many messages fit in a receive queue that all peers share without flow control, if it has one.
    pub(crate) shared_queue: fn(&Settings) -> Option<usize>,
    /// The longest message that may safely arrive before its receive is posted.
    pub(crate) max_unexpected: fn(&Settings) -> usize,
    /// The longest operation that works, whatever it reports.
    pub(crate) max_message: usize,
    /// The longest receive queue that it opens, whatever it reports.
    pub(crate) max_receives: usize,

    // How it ends.
    /// Whether a failure that belongs to no operation, such as a handshake with a dead peer, aborts the process
    /// unless the endpoint has an event queue.
    pub(crate) aborts_without_event_queue: bool,
    /// Whether it can crash on a long tagged message whose sender has died. Stripes are such messages.
    pub(crate) crashes_on_cut_message: bool,
    /// Whether closing it is safe while a transfer is half done.
    pub(crate) closes_in_mid_transfer: bool,
    /// Whether a peer can still fill the buffer of an unfinished read once the endpoint has closed.
    pub(crate) reads_outlive_close: bool,
    /// Whether a thread of its own, or the kernel, goes on filling buffers while nobody polls.
    pub(crate) runs_unpolled: fn(&Settings) -> bool,
}

impl Row {
    /// The row of the provider that libfabric calls `name`.
    pub fn of(name: &str) -> &'static Self {
        let unlisted = if name.ends_with(rows::EARLY_LNX_ENDING) { &rows::EARLY_LNX } else { &UNLISTED };
        ROWS.iter().find(|row| row.name == name).unwrap_or(unlisted)
    }

    /// Lower is better.
    pub(crate) fn preference(&self, prefers_kernel: bool) -> (bool, bool, usize) {
        let position = ROWS.iter().position(|row| row.name == self.name).unwrap_or(usize::MAX);
        (self.chosen != Chosen::ByDefault, (self.carrier == Carrier::Adapter) == prefers_kernel, position)
    }
}

/// Whether `wanted` names the provider `name`: in full, by its alias, or as the bottom of its stack if that is no alias.
pub(crate) fn answers_to(name: &str, wanted: &str) -> bool {
    if ROWS.iter().any(|row| row.alias == Some(wanted)) {
        return Row::of(name).alias == Some(wanted);
    }
    name == wanted || core_of(name) == wanted
}

/// The provider at the bottom of a stack such as `verbs;ofi_rxm`.
pub(crate) fn core_of(name: &str) -> &str {
    name.split_once(';').map_or(name, |(core, _)| core)
}
