//! The provider table: all that fabcoll knows about each provider beyond what libfabric reports.
//!
//! No provider's name appears anywhere else.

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
pub enum Chosen {
    /// If no provider of an earlier row is there.
    ByDefault,
    /// Only if it is named, or if nothing else is there.
    LastResort,
    /// Only if it is named.
    ByName,
    Never,
}

/// Whether a write's completion data reaches its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notices {
    /// If the provider reports room for it.
    AsReported,
    /// It reports room, but only its sends are sure to carry the data.
    Unreliable,
    /// On Soft-RoCE a write into a shared receive queue succeeds, and its notice never comes.
    LostInSharedQueue,
}

/// How a provider takes the key that keeps other jobs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKey {
    Ignored,
    AuthKey,
    /// In this variable, as a UUID.
    Variable(&'static str),
}

/// One provider.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub name: &'static str,
    /// A further name by which it can be asked for.
    pub alias: Option<&'static str>,
    pub carrier: Carrier,
    pub chosen: Chosen,
    pub job_key: JobKey,

    /// Whether one-sided writes carry long data more cheaply than its tagged messages do.
    pub prefers_writes: bool,
    /// The longest data that is cheaper copied through a message than received into place.
    pub eager_limit: usize,
    /// The longest data that is sent without waiting for its receiver.
    pub medium_limit: usize,
    /// Whether its adapter pins what is registered, which is slow and counts against a limit.
    pub pins: bool,
    /// Whether a long message that has no receive yet holds up those behind it.
    pub blocks_on_unexpected: bool,

    /// Whether the kernel delivers whatever it has taken. Then a send is over once it is handed on, which
    /// needs polling while the socket is full.
    pub is_stream: bool,
    /// Whether it may report a send as complete while the tail is still in a buffer of its own.
    pub stages_sends: bool,
    pub notices: Notices,
    /// Whether a complete write is visible at its target, if that was asked for. Otherwise only order helps.
    pub confirms_delivery: bool,
    /// Whether it bypasses keys and bounds if it is allowed virtual addresses.
    pub trusts_addresses: bool,

    /// Whether it runs under libfabric's rxm layer.
    pub is_rxm: bool,
    /// Whether rxm's receive queues are the adapter's, and can be shared among peers.
    pub has_rxm_queues: bool,
}

/// What is assumed of a provider without a row.
const ADAPTER: Row = Row {
    name: "",
    alias: None,
    carrier: Carrier::Adapter,
    chosen: Chosen::LastResort,
    job_key: JobKey::Ignored,
    prefers_writes: false,
    eager_limit: 8 << 10,
    medium_limit: 128 << 10,
    pins: true,
    blocks_on_unexpected: false,
    is_stream: false,
    stages_sends: false,
    notices: Notices::AsReported,
    confirms_delivery: true,
    trusts_addresses: false,
    is_rxm: false,
    has_rxm_queues: false,
};

const FABRIC: Row = Row { chosen: Chosen::ByDefault, ..ADAPTER };

const VERBS: Row = Row { prefers_writes: true, eager_limit: 16 << 10, confirms_delivery: false, ..ADAPTER };

const KERNEL: Row = Row {
    carrier: Carrier::Kernel,
    eager_limit: 128 << 10,
    medium_limit: 128 << 10,
    pins: false,
    blocks_on_unexpected: true,
    ..ADAPTER
};

const TCP: Row =
    Row { alias: Some("tcp"), chosen: Chosen::ByDefault, is_stream: true, stages_sends: true, ..KERNEL };

const MEMORY: Row = Row { carrier: Carrier::Memory, pins: false, ..ADAPTER };

/// Best first, among those with one carrier.
pub(crate) const ROWS: &[Row] = &[
    Row { name: "cxi", notices: Notices::Unreliable, ..FABRIC },
    Row { name: "efa", ..FABRIC },
    Row { name: "opx", notices: Notices::Unreliable, job_key: JobKey::Variable("FI_OPX_UUID"), ..FABRIC },
    Row { name: "psm2", job_key: JobKey::AuthKey, ..FABRIC },
    Row { name: "gni", prefers_writes: true, ..FABRIC },
    Row {
        name: "verbs;ofi_rxm",
        chosen: Chosen::ByDefault,
        notices: Notices::LostInSharedQueue,
        is_rxm: true,
        has_rxm_queues: true,
        ..VERBS
    },
    Row { name: "verbs;ofi_rxd", ..VERBS },
    // psm3 and ucx also offer themselves on plain Ethernet, and lnx needs setting up.
    Row { name: "psm3", job_key: JobKey::AuthKey, ..ADAPTER },
    Row { name: "ucx", ..ADAPTER },
    Row { name: "lnx", ..ADAPTER },
    // `net` is the fork of `tcp` that libfabric 1.16 and 1.17 ship. Before 1.18 there is no bare `tcp`.
    Row { name: "tcp", ..TCP },
    Row { name: "net", ..TCP },
    Row { name: "tcp;ofi_rxm", is_rxm: true, ..TCP },
    Row { name: "net;ofi_rxm", is_rxm: true, ..TCP },
    Row { name: "sockets", chosen: Chosen::ByDefault, is_stream: true, ..KERNEL },
    Row { name: "udp;ofi_rxd", ..KERNEL },
    // It stands in for a fabric of a microsecond, between pretended nodes.
    Row {
        name: "shm",
        chosen: Chosen::ByName,
        eager_limit: 4 << 10,
        medium_limit: 256 << 10,
        trusts_addresses: true,
        ..MEMORY
    },
    Row { name: "sm2", chosen: Chosen::Never, ..MEMORY },
];

impl Row {
    /// The row of the provider that libfabric calls `name`.
    pub fn of(name: &str) -> &'static Self {
        ROWS.iter().find(|row| row.name == name).unwrap_or(&ADAPTER)
    }

    /// Lower is better. Between pretended nodes, the kernel's loopback comes before any adapter.
    pub(crate) fn preference(&self, on_one_machine: bool) -> (bool, bool, usize) {
        let position = ROWS.iter().position(|row| row.name == self.name).unwrap_or(usize::MAX);
        (self.chosen != Chosen::ByDefault, (self.carrier == Carrier::Adapter) == on_one_machine, position)
    }
}

/// Whether `wanted` names the provider `name`: in full, by its alias, or as the bottom of its stack.
pub(crate) fn answers_to(name: &str, wanted: &str) -> bool {
    name == wanted || name.split(';').next() == Some(wanted) || Row::of(name).alias == Some(wanted)
}
