//! Which processors a thread may use, and where they sit.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// The processors on which this thread may run, in increasing order; none if the system does not say.
pub fn allowed() -> Vec<usize> {
    let Ok(set) = sched_getaffinity(Pid::from_raw(0)) else { return Vec::new() };
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect()
}

/// The NUMA domain of `cpu`.
pub fn domain_of(cpu: usize) -> Option<u32> {
    let entries = fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
    entries.flatten().find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// The lowest-numbered processor on the same physical core as `cpu`.
pub fn core_of(cpu: usize) -> usize {
    let siblings =
        fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    siblings.ok().and_then(|list| list.trim().split([',', '-']).next()?.parse().ok()).unwrap_or(cpu)
}
