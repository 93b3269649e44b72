//! What makes a machine's times unfit to be trusted: where the ranks run, what else runs there, and its clock.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

use anyhow::Result;
use fabcoll_base::system::cpus;
use serde::{Deserialize, Serialize};

use crate::job::BenchJob;

/// Measures how long this thread was ready to run while another had its core.
pub struct CoreWait {
    since: Instant,
    before: Option<f64>,
}

impl CoreWait {
    pub fn start() -> Self {
        Self { before: seconds_in_run_queue(), since: Instant::now() }
    }

    /// As a share of the time since the start; 0 where the kernel keeps no count.
    pub fn share(&self) -> f64 {
        let waited = seconds_in_run_queue().zip(self.before).map_or(0.0, |(now, before)| now - before);
        waited / self.since.elapsed().as_secs_f64()
    }
}

fn seconds_in_run_queue() -> Option<f64> {
    let counts = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    Some(counts.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1e9)
}

/// The step in which the clock advances, in microseconds.
pub fn clock_tick() -> f64 {
    let time = |spins: u32| {
        let started = Instant::now();
        (0..spins).for_each(|spin| _ = std::hint::black_box(spin));
        started.elapsed().as_nanos() as u64
    };
    step_between((0..4000).map(|index| time(index % 1000)).collect()) / 1e3
}

/// Durations that differ by a nanosecond may be one reading, rounded in two ways.
fn step_between(mut nanoseconds: Vec<u64>) -> f64 {
    nanoseconds.sort_unstable();
    nanoseconds.truncate(nanoseconds.len() * 3 / 4);
    let readings = nanoseconds.chunk_by(|a, b| b - a <= 1).count();
    let span = nanoseconds[nanoseconds.len() - 1] - nanoseconds[0];
    let is_fine = nanoseconds.chunk_by(|a, b| b - a <= 1).any(|run| run[run.len() - 1] - run[0] > 3);
    if is_fine || readings == 1 { 1.0 } else { span as f64 / (readings - 1) as f64 }
}

/// Where one rank may run.
#[derive(Serialize, Deserialize)]
struct Seat {
    /// Test hosts share their machine's cores, so this is no host name.
    machine: String,
    cores: Vec<usize>,
    has_whole_machine: bool,
}

/// What is wrong with the ranks' places. All ranks call it, and rank 0 prints it too.
pub fn warn_of_placement(job: &BenchJob) -> Result<Vec<String>> {
    let allowed = cpus::allowed();
    let mut cores = Vec::from_iter(allowed.iter().map(|&cpu| cpus::core_of(cpu)));
    cores.sort_unstable();
    cores.dedup();
    // SAFETY: it takes no pointers.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    let seat = Seat {
        machine: fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| fabcoll_base::system::host_name()),
        cores,
        has_whole_machine: allowed.len() as libc::c_long >= online,
    };
    let warnings = warnings(&job.gather(&seat)?, job.ranks_per_core());
    for warning in &warnings {
        fabcoll_base::system::print_error(&format!("fabcoll-bench: warning: {warning}\n"));
    }
    Ok(warnings)
}

fn warnings(seats: &[Seat], ranks_per_core: f64) -> Vec<String> {
    let mut users: HashMap<(&str, usize), usize> = HashMap::new();
    for seat in seats {
        seat.cores.iter().for_each(|&core| *users.entry((&seat.machine, core)).or_default() += 1);
    }
    // Several cores that are a rank's alone count as pinned: launchers hand them out for its threads.
    let is_unpinned = |seat: &&Seat| {
        let is_shared = seat.cores.iter().any(|&core| users[&(seat.machine.as_str(), core)] > 1);
        seat.cores.len() > 1 && (is_shared || seat.has_whole_machine)
    };
    let (unpinned, ranks) = (seats.iter().filter(is_unpinned).count(), seats.len());
    if ranks > 0 && ranks_per_core > 1.0 {
        vec![format!(
            "ranks are crowded, up to {ranks_per_core:.1} to a core, so these are times of the scheduler too; \
             give each rank a core of its own"
        )]
    } else if unpinned > 0 {
        vec![format!(
            "{unpinned} of {ranks} ranks are not pinned, so times change with where they happen to run; \
             use mpirun --bind-to core, or srun --cpu-bind=cores"
        )]
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seats(places: &[(&str, &[usize])]) -> Vec<Seat> {
        Vec::from_iter(places.iter().map(|(machine, cores)| Seat {
            machine: machine.to_string(),
            cores: cores.to_vec(),
            has_whole_machine: cores.len() == 4,
        }))
    }

    #[test]
    fn ranks_with_cores_of_their_own_get_no_warning() {
        let pinned = seats(&[("a", &[0]), ("a", &[1, 2]), ("b", &[1, 2])]);
        assert_eq!(warnings(&pinned, 1.0), [""; 0]);
    }

    #[test]
    fn ranks_that_share_a_socket_or_roam_a_machine_are_unpinned() {
        let loose = seats(&[("a", &[0, 1]), ("a", &[0, 1]), ("a", &[2]), ("b", &[0, 1, 2, 3])]);
        assert!(warnings(&loose, 1.0)[0].starts_with("3 of 4 ranks are not pinned"));
        assert!(warnings(&loose, 1.5)[0].contains("crowded, up to 1.5 to a core"));
    }

    #[test]
    fn the_step_of_a_clock_shows_through_its_rounding() {
        let readings = |step: f64| Vec::from_iter((0..400).map(|n| ((n / 4) as f64 * step) as u64 + n % 2));
        assert_eq!([0.3, 10.0, 41.67].map(|step| step_between(readings(step)).round()), [1.0, 10.0, 42.0]);
    }
}
