//! The ways in which a job's ranks can first reach each other.

mod caller;
mod detect;
mod master;
mod pals;
mod pmi;
mod pmix;
mod rendezvous;
mod root;
mod store;
#[cfg(test)]
mod tests;
mod torchrun;
mod words;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(super) use caller::CallersAllgather;
pub(crate) use detect::{Detected, detect};
pub(super) use root::ThroughRoot;
pub use store::Store;

use super::{checked_topology, startup_error};
use crate::Settings;
use crate::overlay::{Farewell, Topology};
use fabcoll_base::{Error, ErrorKind, Result};

/// The longest value that may be shared. In hexadecimal it fits Slurm's lines of 1024 bytes.
pub(super) const VALUE_LIMIT: usize = 384;

/// Rounds in which every rank offers a small value, and reads those it needs.
pub(super) trait Launcher {
    /// Offers `value`, and waits until every rank has offered one.
    fn share(&mut self, value: &[u8]) -> Result<()>;

    /// What `rank` offered in the latest round.
    fn read(&mut self, rank: usize) -> Result<Vec<u8>>;

    /// Ends start-up, and returns what is still to be done at the end of the job.
    fn into_farewell(self: Box<Self>) -> Option<Farewell> {
        None
    }
}

/// The job of one rank that no launcher started.
struct Alone(Vec<u8>);

impl Launcher for Alone {
    fn share(&mut self, value: &[u8]) -> Result<()> {
        self.0 = value.to_vec();
        Ok(())
    }

    fn read(&mut self, _: usize) -> Result<Vec<u8>> {
        Ok(self.0.clone())
    }
}

pub(super) fn from_environment(settings: &Settings) -> Result<(Topology, Box<dyn Launcher>)> {
    let patience = settings.patience;
    Ok(match detect(&|name| std::env::var(name).ok())? {
        Detected::Nothing => (Topology { rank: 0, size: 1 }, Box::new(Alone(Vec::new()))),
        Detected::Pmi { descriptor, rank, size } => {
            let topology = checked_topology(rank, size, ErrorKind::Startup)?;
            claim_launcher()?;
            (topology, Box::new(pmi::Client::inherit(descriptor, rank, patience)?))
        }
        Detected::Pmix => {
            claim_launcher()?;
            let client = pmix::Client::connect(patience)?;
            (checked_topology(client.rank(), client.size()?, ErrorKind::Startup)?, Box::new(client))
        }
        Detected::Torchrun { master, rank, size } => {
            let topology = checked_topology(rank, size, ErrorKind::Startup)?;
            (topology, Box::new(torchrun::Client::connect(&master, topology, patience)?))
        }
        Detected::Rendezvous { master, rank, size } => {
            let topology = checked_topology(rank, size, ErrorKind::Startup)?;
            (topology, Box::new(rendezvous::Rendezvous::attend(&master, topology, settings)?))
        }
    })
}

fn no_reply(server: &str, patience: Duration) -> Error {
    startup_error(format_args!(
        "no reply from {server} within FABCOLL_STARTUP_TIMEOUT ({patience:?}); probably a rank died or never \
         called `init`"
    ))
}

/// Launchers serve each process once.
fn claim_launcher() -> Result<()> {
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    if CLAIMED.swap(true, Ordering::Relaxed) {
        return Err(startup_error(
            "this process has joined its launcher's job already; use `dup` for another communicator",
        ));
    }
    Ok(())
}

/// The launcher that the environment points to, in words.
pub fn describe_launcher() -> Result<String> {
    detect(&|name| std::env::var(name).ok()).map(|launcher| launcher.to_string())
}
