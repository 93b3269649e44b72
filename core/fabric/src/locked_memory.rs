//! How much memory this process may pin.

use std::fs;

/// Below this, providers get smaller buffers. With its default ones, rxm alone pins about 33 MiB.
pub(super) const TIGHT_LOCKED_MEMORY: u64 = 64 << 20;
/// From this on, providers get longer queues.
pub(super) const ROOMY_LOCKED_MEMORY: u64 = 128 << 20;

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
