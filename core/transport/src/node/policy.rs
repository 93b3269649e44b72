//! How data is moved between the cores of a node. All of it is measured, unless it is forced.

use fabcoll_kernels::MemoryProfile;

use super::slots::SlotKind;

/// What a [`Node`](super::Node) goes by.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// An output this long no longer fits, beside its input, in the rank's share of the cache, and is
    /// streamed. The share is capped, since other jobs and virtual machines use that cache too.
    pub oversized_output: usize,
    /// The kind of every slot that is not short. Otherwise the kinds are timed.
    pub slots: Option<SlotKind>,
    /// From this length on, a reduction's result is streamed to a far peer. The kinds are timed on copies, and that
    /// says nothing of reductions if only copies can overwrite a line without fetching it from the reader.
    pub streams_results_from: usize,
    /// The time of a miss to memory, with which those to peers are compared.
    pub memory_ticks: u64,
    /// The length of the ring for near peers. It is 0 if the shared cache has no room for one.
    pub ring_bytes: usize,
    /// Whether long data is read straight from its sender's process. Otherwise both ways are timed.
    pub single_copy: Option<bool>,
}

const OVERSIZED_OUTPUTS: (usize, usize) = (1 << 20, 8 << 20);
const LONG_RESULT: usize = 64 << 10;

impl Policy {
    /// For a node of so many ranks.
    pub fn measured(ranks_on_node: usize) -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let [private, shared] = [libc::_SC_LEVEL2_CACHE_SIZE, libc::_SC_LEVEL3_CACHE_SIZE]
            .map(|name| unsafe { libc::sysconf(name) }.max(0) as usize);
        let (share, ring_bytes) = (shared / ranks_on_node, 4 * private);
        let MemoryProfile { streaming_pays, copies_skip_reading, miss_ticks, .. } = MemoryProfile::get();
        let oversized_output = ((private + share) / 2).clamp(OVERSIZED_OUTPUTS.0, OVERSIZED_OUTPUTS.1);
        Self {
            oversized_output: if streaming_pays { oversized_output } else { usize::MAX },
            slots: None,
            streams_results_from: if copies_skip_reading { LONG_RESULT } else { usize::MAX },
            memory_ticks: miss_ticks,
            ring_bytes: if ring_bytes <= share { ring_bytes } else { 0 },
            single_copy: None,
        }
    }

    /// Measures nothing.
    pub fn forced(slots: SlotKind, single_copy: bool) -> Self {
        Self {
            oversized_output: if slots == SlotKind::Streamed { OVERSIZED_OUTPUTS.0 } else { usize::MAX },
            slots: Some(slots),
            streams_results_from: usize::MAX,
            memory_ticks: 0,
            ring_bytes: 4 << 20,
            single_copy: Some(single_copy),
        }
    }
}
