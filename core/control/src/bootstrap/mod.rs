//! Start-up: from a process that knows nothing to a member of a job.
//!
//! The launcher only introduces neighbours ([`meeting`]), with a constant number of requests per
//! rank. Rank 0 then gathers the [`roster`] over the control channel, and gives each node one copy of what
//! all ranks must know of each other.

pub(crate) mod interfaces;
pub(crate) mod launcher;
mod meeting;
mod roster;
#[cfg(test)]
pub(crate) mod tests;
mod whereabouts;

use std::net::IpAddr;

use self::launcher::{CallersAllgather, Detected, Launcher, ThroughRoot};
use self::roster::{Entry, Roster};
use self::whereabouts::Whereabouts;
use crate::Settings;
use crate::overlay::{Control, Location, Topology};
use fabcoll_base::system::{descriptors, exit};
use fabcoll_base::{Error, ErrorKind, Result};

/// The most ranks that a job may have.
pub(crate) const MAX_RANKS: usize = 1 << 20;

/// A collective on blocks of equal length: what this rank gives, and room for what it gets.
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
    /// Through the caller's own gather to rank 0 and scatter from it, which move less.
    Root {
        /// This rank.
        rank: usize,
        /// How many ranks there are.
        size: usize,
        /// The gather.
        gather: Exchange<'a>,
        /// The scatter.
        scatter: Exchange<'a>,
    },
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
    /// Random bytes that tell this job from others. Providers may show them to other users, so they admit nobody.
    pub job_key: [u8; 16],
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
        Source::Root { rank, size, gather, scatter } => {
            let topology = checked_topology(rank, size, ErrorKind::InvalidArgument)?;
            join_through(Box::new(ThroughRoot::new(topology, gather, scatter)), topology, settings)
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
    roster.iter().filter_map(Roster::divided_node).for_each(fabcoll_base::system::warn);
    control.publish(roster.as_ref().map(Roster::contacts), settings.patience)?;
    if let Some(farewell) = launcher.into_farewell() {
        control.set_farewell(farewell);
    }
    let mine = control.contact(topology.rank).ok_or_else(different_versions)?;
    Ok(Joined {
        rank: topology.rank,
        size: topology.size,
        locations: control.contacts().map(|contact| contact.location).collect(),
        address: mine.address.ip(),
        ranks_per_core: mine.ranks_per_core,
        most_ranks_per_core: control.contacts().map(|contact| contact.ranks_per_core).fold(1.0, f64::max),
        job_key: meeting.secret.job_key(),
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

fn different_versions() -> Error {
    startup_error("the ranks run different versions of fabcoll")
}

fn startup_error(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Startup, message)
}
