//! Provider settings that libfabric takes from the environment and from nowhere else.

use std::sync::OnceLock;
use std::{env, fs};

use fabcoll_fabric_sys as sys;

use super::Library;
use super::table::Row;

/// The TCP providers report a send as complete while its tail is still in this buffer.
const STAGING: [&str; 2] = ["FI_TCP_STAGING_SBUF_SIZE", "FI_NET_STAGING_SBUF_SIZE"];
const DEFAULT_STAGING_BYTES: usize = 9000;
const RXM_BUFFER: &str = "FI_OFI_RXM_BUFFER_SIZE";
const RXM_SHARING: &str = "FI_OFI_RXM_USE_SRX";

/// With its default buffers, rxm alone locks about 33 MiB.
const TIGHT_LOCKED_MEMORY: u64 = 64 << 20;

/// What was in force when libfabric initialised its providers.
#[derive(Debug)]
pub(super) struct Settings {
    /// How much of a complete TCP send may not have reached the kernel.
    pub tcp_staging_bytes: usize,
    /// Empty for the default. rxm connects only to peers with the same size.
    pub rxm_buffer_size: String,
    /// Whether rxm over verbs has one receive queue for all peers.
    pub rxm_shares_receives: bool,
}

impl Settings {
    /// Calls `initialise` once in the process, with our defaults for whatever the user has not set.
    pub fn apply(library: &Library, peers: usize, initialise: impl FnOnce()) -> &'static Self {
        static SETTINGS: OnceLock<Settings> = OnceLock::new();
        SETTINGS.get_or_init(|| {
            // Whoever loaded the library first, such as an MPI, has fixed the settings.
            let defaults = if library.api.was_loaded { Vec::new() } else { defaults(peers) };
            with_defaults(&defaults, || {
                sys::keeping_signal_handlers(initialise);
                Self {
                    tcp_staging_bytes: STAGING.map(staging_bytes).into_iter().fold(0, usize::max),
                    rxm_buffer_size: env::var(RXM_BUFFER).unwrap_or_default(),
                    rxm_shares_receives: switch(RXM_SHARING) == Some(true),
                }
            })
        })
    }

    /// Calls `open` with the one setting that rxm reads again for each endpoint.
    pub fn while_opening_endpoint<T>(&self, row: &Row, open: impl FnOnce() -> T) -> T {
        let is_needed = self.rxm_shares_receives && row.has_rxm_queues;
        with_defaults(is_needed.then(|| (RXM_SHARING, "1".to_owned())).as_slice(), open)
    }
}

/// A variable that libfabric reads as a boolean, if it is set.
fn switch(name: &str) -> Option<bool> {
    let value = env::var(name).ok()?;
    Some(!["0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off)))
}

fn staging_bytes(variable: &str) -> usize {
    env::var(variable).map_or(DEFAULT_STAGING_BYTES, |size| size.parse().unwrap_or(usize::MAX))
}

fn defaults(peers: usize) -> Vec<(&'static str, String)> {
    let mut defaults = Vec::from(STAGING.map(|name| (name, "0".to_owned())));
    // libfabric caches registrations by address, and misses a remapping that bypasses the C library.
    // The adapter then moves the old pages, without any error.
    defaults.push(("FI_MR_CACHE_MAX_COUNT", "0".to_owned()));
    if has_verbs_adapter() {
        // rxm sizes a hardware queue by this, and its own guess is more than small adapters have.
        defaults.push(("FI_UNIVERSE_SIZE", peers.clamp(64, 4096).to_string()));
        // One receive queue for all peers keeps pinned memory level. It also keeps rxm from reposting
        // a buffer to a connection that it has just freed, which crashes 1.17 to 2.6.
        if switch(RXM_SHARING) != Some(false) {
            defaults.push((RXM_SHARING, "1".to_owned()));
            defaults.push(("FI_OFI_RXM_MSG_RX_SIZE", "512".to_owned()));
        }
        if is_locked_memory_tight() {
            defaults.push((RXM_BUFFER, "1024".to_owned()));
        }
    }
    defaults
}

/// Sets the unset variables for the length of `action`, so that no child process inherits them.
pub(super) fn with_defaults<T>(defaults: &[(&str, String)], action: impl FnOnce() -> T) -> T {
    let unset: Vec<_> = defaults.iter().filter(|(name, _)| env::var_os(name).is_none()).collect();
    // SAFETY: `std::env` locks out Rust's readers. C code that reads the environment on another
    // thread during start-up is ruled out in the documentation of `Provider::choose`.
    unsafe {
        unset.iter().for_each(|(name, value)| env::set_var(name, value));
        let result = action();
        unset.iter().for_each(|(name, _)| env::remove_var(name));
        result
    }
}

fn has_verbs_adapter() -> bool {
    fs::read_dir("/sys/class/infiniband").is_ok_and(|mut adapters| adapters.next().is_some())
}

#[doc(hidden)]
pub fn is_locked_memory_tight() -> bool {
    locked_memory_limit().is_some_and(|limit| limit < TIGHT_LOCKED_MEMORY)
}

/// The bytes that this process may pin, or `None` if there is no limit.
#[doc(hidden)]
pub fn locked_memory_limit() -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    Some(limit.rlim_cur).filter(|limit| {
        *limit != libc::RLIM_INFINITY
            && !may_lock_any(&read("/proc/self/status"), &read("/proc/self/uid_map"))
    })
}

/// The limit yields to `CAP_IPC_LOCK` in the first user namespace, which root in a container seldom has.
fn may_lock_any(status: &str, uid_map: &str) -> bool {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok()).unwrap_or(0);
    effective & CAP_IPC_LOCK != 0 && uid_map.split_whitespace().eq(["0", "0", "4294967295"])
}

#[cfg(test)]
mod tests {
    use super::may_lock_any;

    #[test]
    fn root_in_a_container_has_a_locked_memory_limit() {
        let (all, docker) = ("CapEff:\t000001ffffffffff\n", "CapEff:\t00000000a80425fb\n");
        let (host, rootless) = ("         0          0 4294967295\n", "0 1000 1\n");
        assert!(may_lock_any(all, host));
        assert!(!may_lock_any(docker, host));
        assert!(!may_lock_any(all, rootless));
    }
}
