//! What the engine knows of this machine's caches.

use fabcoll_kernels::instruction_set::is_skylake_server;

/// How data is best moved between the cores of this machine.
#[derive(Clone, Copy)]
pub struct Policy {
    /// An output this long no longer fits, beside its input, in the rank's share of the cache, and is
    /// streamed. The share is capped, since other jobs and virtual machines use that cache too.
    pub oversized_output: usize,
    /// On such a processor, overwriting lines that another core has read is slow. Across chiplets it runs
    /// at a tenth of the speed of streaming to them, so there slots and offered buffers are streamed.
    pub has_chiplets: bool,
    /// Within a chiplet it runs at a third of the speed of overwriting lines that the reader has evicted,
    /// so there slots take turns in a ring this long. It is 0 if the shared cache has no room for that.
    pub ring_bytes: usize,
    /// Data this long is read straight from its sender's process.
    pub single_copy_from: usize,
}

impl Policy {
    /// For a node of so many ranks.
    pub fn of_this_machine(ranks_on_node: usize) -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let [private, shared] = [libc::_SC_LEVEL2_CACHE_SIZE, libc::_SC_LEVEL3_CACHE_SIZE]
            .map(|name| unsafe { libc::sysconf(name) }.max(0) as usize);
        let (share, has_chiplets) = (shared / ranks_on_node, has_chiplets());
        let ring_bytes = 4 * private;
        let oversized_output = ((private + share) / 2).clamp(1 << 20, 4 << 20);
        Self {
            oversized_output: if is_skylake_server() { usize::MAX } else { oversized_output },
            has_chiplets,
            single_copy_from: usize::MAX,
            ring_bytes: if has_chiplets && ring_bytes <= share { ring_bytes } else { 0 },
        }
    }
}

/// AMD's processors do, and only they have SSE4a.
fn has_chiplets() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
