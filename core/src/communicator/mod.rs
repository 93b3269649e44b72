//! A group of ranks that make collective calls together. The calls themselves are in `call`.

mod exact;
mod shared_buffer;
mod split;
mod topology;

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

pub use shared_buffer::SharedBuffer;

use crate::engine::GroupId;
use crate::job::Job;
use crate::{Counters, Error, ErrorKind, Result};

/// A group of ranks that make collective calls together.
///
/// All ranks must make a communicator's calls in the same order. Calls on different communicators are
/// independent, and different threads may make them at once.
///
/// An error in any call, on any rank, is final: from then on every call of the job fails at once.
///
/// Dropping a communicator is local and cheap, except for a rank's last one, which waits until all ranks
/// have dropped theirs. [`close`](Self::close) does the same and returns what would be printed otherwise.
pub struct Communicator(Arc<Membership>);

struct Membership {
    job: Arc<Job>,
    group: GroupId,
    rank: usize,
    size: usize,
    topology: OnceLock<topology::Topology>,
    has_left: bool,
}

impl Communicator {
    pub(crate) fn of_job((job, group): (Arc<Job>, GroupId)) -> Self {
        Self::new(job, group)
    }

    pub(crate) fn new(job: Arc<Job>, group: GroupId) -> Self {
        let mut engine = job.lock();
        let established = engine.groups.get(group);
        let (rank, size) = (established.rank, established.members.len());
        drop(engine);
        Self(Arc::new(Membership { job, group, rank, size, topology: OnceLock::new(), has_left: false }))
    }

    /// This rank's number, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// What this rank has sent so far, and by which paths.
    pub fn counters(&self) -> Counters {
        *self.job().lock().transport().counters()
    }

    /// Drops the communicator, and returns a failure of the job that no call has returned yet.
    ///
    /// A rank that only sends may first learn here that its peers made a different call. Drop the
    /// communicator's requests first: they keep it open.
    pub fn close(self) -> Result<()> {
        let job = self.0.job.clone();
        Arc::into_inner(self.0).map_or_else(|| job.report_failure(), |mut membership| membership.leave())
    }

    /// A second handle, which keeps the communicator open for a call in flight.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    #[inline]
    pub(crate) fn job(&self) -> &Job {
        &self.0.job
    }

    pub(crate) fn reject(&self, message: impl fmt::Display) -> Error {
        self.job().reject(self.group(), Error::new(ErrorKind::InvalidArgument, message))
    }

    pub(crate) fn weak_job(&self) -> Weak<Job> {
        Arc::downgrade(&self.0.job)
    }

    #[inline]
    pub(crate) fn group(&self) -> GroupId {
        self.0.group
    }
}

impl Membership {
    fn leave(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_left, true) { Ok(()) } else { self.job.leave(self.group) }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        if let Err(error) = self.leave()
            && !std::thread::panicking()
        {
            fabcoll_base::system::warn(error);
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
