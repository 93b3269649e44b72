//! Start-up: from a process that knows nothing to a member of a job.
//!
//! The launcher only introduces neighbours ([`meeting`]), with a constant number of requests per
//! rank. Everything that all ranks must know of each other ([`roster`]) then travels over the
//! control channel.

pub(crate) mod interfaces;
pub(crate) mod launcher;
mod meeting;
mod roster;
#[cfg(test)]
pub(crate) mod tests;
mod whereabouts;

use std::net::IpAddr;

use self::launcher::{CallersAllgather, Detected, Launcher};
use self::roster::{Entry, Roster};
use self::whereabouts::Whereabouts;
use crate::Settings;
use crate::overlay::{Control, Topology};
use fabcoll_base::system::{descriptors, exit};
use fabcoll_base::{Error, ErrorKind, Result};

/// The most ranks that a job may have.
pub(crate) const MAX_RANKS: usize = 1 << 20;

/// An allgather of blocks of equal length: this rank's, and room for all.
pub type Exchange<'a> = &'a mut dyn FnMut(&[u8], &mut [u8]) -> Result<(), String>;

/// How the ranks find each other.
pub enum Source<'a> {
    /// Through the launcher that the environment names. Without one, the job is this process alone.
    Environment,
    /// Through the caller's own allgather.
    Allgather {
        /// This rank.
        rank: usize,
        /// How many ranks there are.
        size: usize,
        /// The allgather.
        exchange: Exchange<'a>,
    },
}

/// Where a rank runs.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// Ranks with the same number can open each other's `/proc/PID/fd/N`.
    pub node: u32,
    /// The NUMA domain that the rank is bound to, if there is one.
    pub numa: Option<u32>,
}

/// One rank of a job that has started.
pub struct Joined {
    /// This rank.
    pub rank: usize,
    /// How many ranks there are.
    pub size: usize,
    /// By rank.
    pub locations: Vec<Location>,
    /// The address that reaches the other hosts; loopback in a job on one machine.
    pub address: IpAddr,
    /// How crowded this machine is, at least 1. Pretended nodes and containers on it count too.
    pub ranks_per_core: f64,
    /// The largest `ranks_per_core` in the job. Every rank knows it alike, so selection may use it.
    pub most_ranks_per_core: f64,
    /// Random bytes that only this job's ranks know.
    pub job_secret: [u8; 16],
    /// The channel to the other ranks.
    pub control: Control,
}

/// Joins the job, and checks that the ranks' settings agree.
pub fn join(settings: &Settings, source: Source) -> Result<Joined> {
    descriptors::reserve_standard();
    exit::stay_loaded();
    match source {
        Source::Environment => {
            let (topology, launcher) = launcher::from_environment(settings)?;
            join_through(launcher, topology, settings)
        }
        Source::Allgather { rank, size, exchange } => {
            let topology = checked_topology(rank, size, ErrorKind::InvalidArgument)?;
            join_through(Box::new(CallersAllgather::new(size, exchange)), topology, settings)
        }
    }
}

/// Tells the other ranks why this one cannot join. Hydra and Slurm would leave them waiting for it.
pub fn decline(error: &Error) {
    let settings = Settings::default();
    if let Ok(Detected::Pmi { size: 2.., .. }) = launcher::detect(&|name| std::env::var(name).ok())
        && let Ok((topology, mut launcher)) = launcher::from_environment(&settings)
    {
        meeting::send_apologies(&mut *launcher, topology, &Whereabouts::find(&settings), error);
    }
}

fn join_through(
    mut launcher: Box<dyn Launcher + '_>,
    topology: Topology,
    settings: &Settings,
) -> Result<Joined> {
    let here = Whereabouts::find(settings);
    let meeting = meeting::meet(&mut *launcher, topology, settings, &here)?;
    let mut control = meeting.control;
    let mine = Entry::new(settings, here, meeting.listening);
    let roster = Roster::gather(&control, &mine, settings).map_err(|error| control.fail_job(error))?;
    control.set_contacts(roster.contacts());
    if let Some(farewell) = launcher.into_farewell() {
        control.set_farewell(farewell);
    }
    if topology.rank == 0
        && let Some(warning) = roster.divided_node()
    {
        fabcoll_base::system::warn(warning);
    }
    let (ranks_per_core, most_ranks_per_core) = roster.crowding(topology.rank);
    Ok(Joined {
        rank: topology.rank,
        size: topology.size,
        locations: roster.locations(),
        address: roster.address_of(topology.rank),
        ranks_per_core,
        most_ranks_per_core,
        job_secret: meeting.secret.0,
        control,
    })
}

fn checked_topology(rank: usize, size: usize, kind: ErrorKind) -> Result<Topology> {
    if rank >= size || size > MAX_RANKS {
        let rule = format!("ranks count from 0, and a job has from 1 to {MAX_RANKS}");
        return Err(Error::new(kind, format_args!("there is no rank {rank} of {size}: {rule}")));
    }
    Ok(Topology { rank, size })
}

fn startup_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Startup, message)
}
