//! Runs the ranks of a job inside a test, with one call and no launcher.
//!
//! ```
//! use fabcoll::Op;
//!
//! let sums = fabcoll::testing::run(4, |world| {
//!     let mut sum = [world.rank()];
//!     world.allreduce_in_place(&mut sum, Op::Sum)?;
//!     Ok(sum[0])
//! });
//! assert_eq!(sums, [6, 6, 6, 6]);
//! ```
//!
//! Each rank is a thread with an engine of its own, so data takes the same paths as between processes:
//! shared memory inside a node, and libfabric on loopback between nodes.

#[cfg(any(test, feature = "test-support"))]
mod processes;
mod table;
mod threads;

use std::fmt::Display;
use std::time::Duration;

use fabcoll_algorithms::Layout;

#[cfg(any(test, feature = "test-support"))]
pub use self::processes::Processes;
use crate::job::Interconnect;
use crate::{Communicator, Config, Result};
#[cfg(any(test, feature = "test-support"))]
pub use fabcoll_transport::network::{LOWEST_REGION_LIMIT, Posted};

const MAX_RANKS: usize = 1024;

/// Runs `body` on every rank of `layout`, and returns what each one returned.
///
/// This is short for `Ranks::new(layout).run(body)`; see [`Ranks`] for layouts and failures.
#[track_caller]
pub fn run<T: Send>(layout: impl Display, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<T> {
    Ranks::new(layout).run(body)
}

/// A job for a test: its layout, settings and time limit.
///
/// ```
/// use std::time::Duration;
///
/// let mut config = fabcoll::Config::default();
/// config.segment = Some(4096);
/// let ranks = fabcoll::testing::Ranks::new(3).config(config).time_limit(Duration::from_secs(30));
/// ranks.run(|world| world.barrier());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Ranks {
    /// Each rank's node.
    nodes: Vec<usize>,
    config: Config,
    time_limit: Duration,
    #[cfg(any(test, feature = "test-support"))]
    seed: Option<u64>,
    #[cfg(any(test, feature = "test-support"))]
    rails: usize,
    #[cfg(any(test, feature = "test-support"))]
    gate: fn(usize) -> bool,
    #[cfg(any(test, feature = "test-support"))]
    observer: fn(usize, Posted),
}

impl Ranks {
    /// Ranks laid out as `4` (one node), `"2+3"` (ranks on each node), `"3x2"` (nodes x ranks) or
    /// `"0,1,0,1"` (a node for each rank), with the settings of the `FABCOLL_*` variables.
    ///
    /// # Panics
    /// If the layout or a variable cannot be read, or there are more than 1024 ranks.
    #[track_caller]
    pub fn new(layout: impl Display) -> Self {
        let layout: Layout = expect(layout.to_string().parse());
        assert!(layout.ranks() <= MAX_RANKS, "a test may have at most {MAX_RANKS} ranks");
        Self {
            nodes: (0..layout.ranks()).map(|rank| layout.node_of(rank)).collect(),
            config: expect(Config::from_env()),
            time_limit: Duration::from_secs(120),
            #[cfg(any(test, feature = "test-support"))]
            seed: None,
            #[cfg(any(test, feature = "test-support"))]
            rails: 1,
            #[cfg(any(test, feature = "test-support"))]
            gate: |_| true,
            #[cfg(any(test, feature = "test-support"))]
            observer: |_, _| {},
        }
    }

    /// Replaces the settings. The layout overrides their `node`.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Replaces the limit of two minutes, after which every rank's calls fail.
    ///
    /// A thread cannot be stopped from outside. If a rank is still busy in its own code ten seconds
    /// later, the whole test process exits with a message that names it.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Joins the nodes with a stand-in for libfabric that refuses, delays and reorders as `seed` decides.
    #[cfg(any(test, feature = "test-support"))]
    pub fn in_memory(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Has each poll of that stand-in ask `gate` whether anything may reach its rank.
    #[cfg(any(test, feature = "test-support"))]
    pub fn behind(self, gate: fn(usize) -> bool) -> Self {
        Self { gate, ..self }
    }

    /// Has that stand-in tell `observer` what each rank posts.
    #[cfg(any(test, feature = "test-support"))]
    pub fn observed_by(self, observer: fn(usize, Posted)) -> Self {
        Self { observer, ..self }
    }

    /// Gives each rank so many rails of the [stand-in](Self::in_memory).
    #[cfg(any(test, feature = "test-support"))]
    pub fn rails(self, rails: usize) -> Self {
        Self { rails, ..self }
    }

    /// Runs `body` on every rank, closes the job, and returns what each rank returned.
    ///
    /// # Panics
    /// If a rank panics or returns an error, or at the time limit. The other ranks' calls fail then,
    /// so none of them is left waiting.
    #[track_caller]
    pub fn run<T: Send>(&self, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<T> {
        let results = self.try_run(body);
        let failures: Vec<_> = (results.iter().enumerate())
            .filter_map(|(rank, result)| Some(format!("\nrank {rank}: {}", result.as_ref().err()?)))
            .collect();
        assert!(failures.is_empty(), "the job failed:{}", failures.concat());
        results.into_iter().flatten().collect()
    }

    /// Like [`run`](Self::run), but returns each rank's error, be it from start-up, `body` or closing.
    ///
    /// # Panics
    /// If a rank panics, or at the time limit.
    #[track_caller]
    pub fn try_run<T: Send>(&self, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<Result<T>> {
        threads::run(self, &body)
    }

    fn size(&self) -> usize {
        self.nodes.len()
    }

    fn config_of(&self, rank: usize) -> Config {
        // A call that hangs says whom it waits for before the limit ends it.
        let stall_warning = self.config.stall_warning.min(self.time_limit / 2);
        Config { node: Some(self.nodes[rank].to_string()), stall_warning, ..self.config.clone() }
    }

    fn networks(&self) -> Vec<Interconnect> {
        #[cfg(any(test, feature = "test-support"))]
        if let Some(seed) = self.seed {
            use fabcoll_transport::network::{MemoryNetwork, join_rails};
            let medium = |_| {
                MemoryNetwork::new(self.size(), seed)
                    .behind(self.gate)
                    .observed_by(self.observer)
                    .demanding_prompt_notices()
            };
            let media = Vec::from_iter((0..self.rails).map(medium));
            let wire = |rank| join_rails(media.iter().map(|medium| medium.wire(rank)).collect());
            return (0..self.size()).map(wire).map(Interconnect::StandIn).collect();
        }
        self.nodes.iter().map(|_| Interconnect::Libfabric).collect()
    }
}

/// Runs one rank's `body` and closes its communicator. If it fails, so do the other ranks' calls.
fn live<T>(world: Communicator, body: impl FnOnce(&Communicator) -> Result<T>) -> Result<T> {
    let value = body(&world).map_err(|error| world.job().abort(error))?;
    world.close().map(|()| value)
}

#[track_caller]
fn expect<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
