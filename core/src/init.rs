//! The ways into a job.

use crate::job::{self, Interconnect};
use crate::{Communicator, Config, Result};
use fabcoll_control::Source;

/// Joins the job that this process was launched in, and returns the communicator of all its ranks.
///
/// Without a launcher the process is rank 0 of 1. Settings come from the `FABCOLL_*` variables.
/// A job on several nodes adds defaults for libfabric to the environment for a moment. Other threads may read
/// the environment meanwhile, but not change it.
///
/// It may be called from a constructor inside `dlopen`, and the library stays loaded after `dlclose`. Closed standard
/// descriptors are filled with placeholders, so that no socket takes their numbers.
///
/// ```
/// let world = fabcoll::init()?;
/// let mut field = vec![world.rank() as f64; 1 << 10];
/// world.allreduce_in_place(&mut field, fabcoll::Op::Sum)?;
/// # Ok::<(), fabcoll::Error>(())
/// ```
pub fn init() -> Result<Communicator> {
    init_with(Config::from_env().inspect_err(fabcoll_control::decline)?)
}

/// Like [`init`], with settings of the program's own.
pub fn init_with(config: Config) -> Result<Communicator> {
    job::start(&config, Source::Environment, Interconnect::Libfabric).map(Communicator::of_job)
}

/// Makes a job of `size` ranks that can already talk to each other, for example through an MPI.
///
/// `allgather(mine, all)` must fill `all` with every rank's `mine` in rank order; all have the same
/// length. It is called a few times, and only before this function returns.
pub fn init_with_allgather(
    config: Config,
    rank: usize,
    size: usize,
    mut allgather: impl FnMut(&[u8], &mut [u8]) -> Result<(), String>,
) -> Result<Communicator> {
    job::start(&config, Source::Allgather { rank, size, exchange: &mut allgather }, Interconnect::Libfabric)
        .map(Communicator::of_job)
}

/// Like [`init_with_allgather`], but what a rank receives does not grow with the job, except at rank 0.
///
/// `gather(mine, all)` fills `all` at rank 0, and `scatter(all, mine)` deals it out from there in equal blocks.
/// At other ranks `all` is empty.
pub fn init_through_root(
    config: Config,
    rank: usize,
    size: usize,
    mut gather: impl FnMut(&[u8], &mut [u8]) -> Result<(), String>,
    mut scatter: impl FnMut(&[u8], &mut [u8]) -> Result<(), String>,
) -> Result<Communicator> {
    let source = Source::Root { rank, size, gather: &mut gather, scatter: &mut scatter };
    job::start(&config, source, Interconnect::Libfabric).map(Communicator::of_job)
}
