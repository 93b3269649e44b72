//! The rows, from each provider's manual page and source in libfabric 1.17 to 2.6.

use super::{Carrier, Chosen, Devices, FirstContact, JobKey, Reach, Row, Sent, Staging, variables};

/// The name that stands for the best provider on the kernel's TCP.
pub(crate) const KERNEL_ALIAS: &str = "tcp";

/// The medium limit of a provider that fetches a long message by itself, once that has been matched.
const OFFLOADED: usize = 1 << 20;

/// What is assumed of a provider without a row.
pub(crate) const UNLISTED: Row = Row {
    name: "",
    carrier: Carrier::Adapter,
    prefers_writes: false,
    eager_limit: 8 << 10,
    medium_limit: 128 << 10,
    zero_copy_overhead: 0.0,
    gathers: false,
    pins: true,
    needs_writable_sources: false,
    blocks_on_unexpected: false,
    crashes_on_cut_notice: false,
    is_stream: false,
    contact: FirstContact::OnFirstUse,
    alias: None,
    chosen: Chosen::LastResort,
    devices: None,
    is_unusable_domain: |_| false,
    connects_by_ip: false,
    fabric_is_subnet: false,
    max_peers: usize::MAX,
    variables: &[variables::NO_CACHE],
    wire_variables: &[],
    wire_changed_in: None,
    unit_variable: None,
    job_key: JobKey::Ignored,
    reach: Reach::AsOffered,
    trusts_addresses: false,
    matches_only_in_maps: false,
    picks_address_vector_type: false,
    least_completions: |_, _| 0,
    uncached_flag: 0,
    sent: Sent::Transmitted,
    blocks_in_inject: false,
    misreads_descriptors: false,
    staging: None,
    delivers_notices: |_| true,
    confirms_delivery: true,
    feigns_rma: false,
    shared_queue: |_| None,
    max_unexpected: |_| usize::MAX,
    max_message: usize::MAX,
    max_receives: usize::MAX,
    aborts_without_event_queue: false,
    crashes_on_cut_message: false,
    closes_in_mid_transfer: true,
    reads_outlive_close: false,
    runs_unpolled: |_| false,
};

const FABRIC: Row = Row { chosen: Chosen::ByDefault, ..UNLISTED };

const fn rdma_devices(driver: Option<&'static str>) -> Option<Devices> {
    Some(Devices { class: "infiniband", driver })
}

const VERBS: Row = Row {
    prefers_writes: true,
    eager_limit: 16 << 10,
    devices: rdma_devices(None),
    is_unusable_domain: |domain| domain.ends_with("-xrc"),
    confirms_delivery: false,
    ..UNLISTED
};

const PSM: Row = Row {
    contact: FirstContact::GreetAtStart,
    variables: &[variables::PSM],
    job_key: JobKey::AuthKey,
    ..UNLISTED
};

const KERNEL: Row = Row {
    carrier: Carrier::Kernel,
    eager_limit: 128 << 10,
    medium_limit: 128 << 10,
    pins: false,
    blocks_on_unexpected: true,
    contact: FirstContact::AddAtStart,
    ..UNLISTED
};

const STREAM: Row = Row { is_stream: true, chosen: Chosen::ByDefault, sent: Sent::Injected, ..KERNEL };

const TCP: Row = Row {
    alias: Some(KERNEL_ALIAS),
    // Each further message is a system call at both ends. A limit of twice this would break even with a CTS, but its
    // pipelines would hold several MiB more.
    eager_limit: 144 << 10,
    zero_copy_overhead: 1e-6,
    gathers: true,
    variables: &[variables::TCP],
    staging: Some(Staging { bytes: variables::tcp_staging_bytes, is_under_a_layer: false }),
    ..STREAM
};

/// `core` under libfabric's rxm layer.
///
/// After a failure we deregister all memory, which stops an adapter, and never call it again, which stops TCP.
/// It must be closed all the same if a cache keeps the adapter's access, or if it runs unpolled. Without a shared
/// queue, or with messages longer than its buffers, it can use a dead peer's connection after freeing it. So long
/// data is written, or if it must be tagged, sent only once the receive is posted.
const fn under_rxm(core: Row) -> Row {
    Row {
        // It fetches a longer message, and crashes if the sender's connection has ended by then.
        max_unexpected: variables::rxm_buffer_bytes,
        crashes_on_cut_message: true,
        prefers_writes: true,
        gathers: false,
        wire_variables: variables::RXM_WIRE,
        // Its close completes the transfers of connections that it has already freed.
        closes_in_mid_transfer: false,
        runs_unpolled: variables::rxm_has_thread,
        ..core
    }
}

const TCP_RXM: Row = Row {
    variables: &[variables::TCP, variables::TCP_IO_URING, variables::RXM],
    staging: Some(Staging { bytes: variables::tcp_staging_bytes, is_under_a_layer: true }),
    runs_unpolled: |settings| variables::rxm_has_thread(settings) || variables::tcp_has_io_uring(settings),
    // TCP reports the half-received write as an error with no context, and rxm follows that null pointer.
    crashes_on_cut_notice: true,
    // Until then, rxm left the tag of a short message to TCP's own header.
    wire_changed_in: Some((1, 18)),
    ..under_rxm(TCP)
};

const MEMORY: Row =
    Row { carrier: Carrier::Memory, pins: false, contact: FirstContact::AddAtStart, ..UNLISTED };

/// Best first, among those with one carrier.
pub(crate) const ROWS: &[Row] = &[
    Row {
        name: "cxi",
        medium_limit: OFFLOADED,
        devices: Some(Devices { class: "cxi", driver: None }),
        variables: &[variables::CXI],
        least_completions: variables::cxi_completions,
        // Before 2.2.
        needs_writable_sources: true,
        // Only its sends are sure to carry the data. So it is with opx.
        delivers_notices: |_| false,
        ..FABRIC
    },
    // Its close waits for the packets that it has sent. It uses no cache, since we register every buffer for it.
    // Before 1.19.1 it always opens an shm endpoint too, with that provider's file and signal handlers.
    Row {
        name: "efa",
        devices: rdma_devices(Some("efa")),
        variables: &[variables::EFA],
        reach: Reach::RemoteOnly,
        // It cuts a longer write into pieces, each of which carries the notice.
        max_message: 1 << 30,
        aborts_without_event_queue: true,
        ..FABRIC
    },
    // A send of several packets waits until the peer has acknowledged earlier ones.
    Row {
        name: "opx",
        contact: FirstContact::AddInOneBatch,
        devices: rdma_devices(Some("hfi1")),
        variables: &[variables::OPX],
        unit_variable: Some("FI_OPX_HFI_SELECT"),
        job_key: JobKey::Variable("FI_OPX_UUID"),
        // From 2.1.
        reach: Reach::LocalAndRemote,
        // Before 2.6, `fi_trecvmsg` takes a table's index for the address itself. So a build with
        // `OPX_AV=table` has no medium protocol. Nor has ucx, whose receives cannot name a sender.
        matches_only_in_maps: true,
        // A build with GPU support takes a send's list for a region, and in 2.6 a receive's for GPU memory.
        misreads_descriptors: true,
        delivers_notices: |_| false,
        ..FABRIC
    },
    Row { name: "psm2", chosen: Chosen::ByDefault, devices: rdma_devices(Some("hfi1")), ..PSM },
    Row { name: "gni", prefers_writes: true, ..FABRIC },
    Row {
        name: "verbs;ofi_rxm",
        alias: Some("verbs"),
        chosen: Chosen::ByDefault,
        connects_by_ip: true,
        // OFI_MR_NOCACHE, which is not in the public headers.
        uncached_flag: 1 << 60,
        variables: &[variables::RXM, variables::RXM_ON_ADAPTERS],
        // On any adapter, verbs reports whatever ends on a shared receive queue as a message.
        delivers_notices: |settings| variables::rxm_shared_queue(settings).is_none(),
        shared_queue: variables::rxm_shared_queue,
        ..under_rxm(VERBS)
    },
    Row { name: "verbs;ofi_rxd", variables: &[variables::VERBS_DATAGRAMS], ..VERBS },
    // psm3 also offers itself on plain Ethernet, ucx wherever verbs does, and lnx needs setting up.
    Row { name: "psm3", fabric_is_subnet: true, ..PSM },
    Row {
        name: "ucx",
        variables: &[variables::UCX],
        // It has only maps before 2.4, and only tables from then on.
        picks_address_vector_type: true,
        // It would await an acknowledgement in a blocking flush.
        sent: Sent::Injected,
        blocks_in_inject: true,
        // It ignores a write's flags.
        confirms_delivery: false,
        ..UNLISTED
    },
    // Over rxm, it gives that layer long tagged messages, and closes it in mid-transfer.
    Row {
        name: "lnx",
        // Before 2.6 it reports its links' capabilities as its own, and does not open with them.
        feigns_rma: true,
        max_receives: 1024,
        // On adding a peer, each link reads the other links' messages from strangers as its own.
        contact: FirstContact::AddAtStart,
        wire_variables: variables::RXM_WIRE,
        closes_in_mid_transfer: false,
        // A link may be TCP or shm.
        is_stream: true,
        blocks_on_unexpected: true,
        // Its domain lists its links. In 2.6 only shm is left if a later link is missing.
        is_unusable_domain: |domain| domain == "shm",
        ..UNLISTED
    },
    // `net` is the fork of `tcp` that libfabric 1.16 and 1.17 ship. Before 1.18 there is no bare `tcp`.
    Row { name: "tcp", ..TCP },
    Row { name: "net", ..TCP },
    Row { name: "tcp;ofi_rxm", ..TCP_RXM },
    Row { name: "net;ofi_rxm", ..TCP_RXM },
    Row { name: "sockets", ..STREAM },
    Row { name: "udp;ofi_rxd", ..KERNEL },
    // It stands in for a fabric of a microsecond, between pretended nodes. It pins nothing, and a processor does all
    // copying. A receiver copies long data out of the sender's process, even after the sender has closed its endpoint.
    // To remove its file on SIGINT, SIGTERM, SIGSEGV and SIGBUS, it puts handlers in front of the program's.
    Row {
        name: "shm",
        eager_limit: 4 << 10,
        medium_limit: OFFLOADED,
        // A system call, and an answer that the sender waits for.
        zero_copy_overhead: 2e-6,
        // Before 2.5 a rank's long sends complete only in their order, whichever peers they go to.
        blocks_on_unexpected: true,
        chosen: Chosen::ByName,
        max_peers: 256,
        trusts_addresses: true,
        reads_outlive_close: true,
        ..MEMORY
    },
    Row { name: "sm2", chosen: Chosen::Never, ..MEMORY },
];

/// Before 2.2, lnx is named after its links, as in `shm+cxi:lnx`, and uses freed memory as it opens.
pub(super) const EARLY_LNX_ENDING: &str = ":lnx";
pub(super) const EARLY_LNX: Row = Row { chosen: Chosen::Never, ..UNLISTED };
