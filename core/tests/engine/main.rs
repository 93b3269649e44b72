//! The engine's promises beyond right results: which paths data takes, what it costs in memory, and what
//! happens when ranks disagree, stall or run for long.
//!
//! `ci/checks/long-runs` runs the ignored tests.

mod allocation;
mod disagreement;
mod footprint;
mod in_place;
mod large_node;
mod layouts;
mod long_runs;
mod order;
mod paths;
mod relays;
mod stalls;
mod watchdog;

use fabcoll::Config;
use fabcoll::testing::Ranks;

const MIB: usize = 1 << 20;

/// Ranks with the environment's settings, as `change` leaves them.
fn ranks_with(layout: &str, change: impl FnOnce(&mut Config)) -> Ranks {
    let mut config = Config::from_env().unwrap();
    change(&mut config);
    Ranks::new(layout).config(config)
}

/// A field of this process's memory figures, such as `VmHWM` or `Pss`, in bytes.
fn memory(field: &str) -> usize {
    let read = |file| std::fs::read_to_string(file).unwrap();
    let status = read("/proc/self/status") + &read("/proc/self/smaps_rollup");
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}
