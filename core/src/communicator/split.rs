//! Makes communicators from others. A new one shares its parent's endpoint and arena.

use bytemuck::{Pod, Zeroable};
use fabcoll_algorithms::Layout;

use super::Communicator;
use crate::engine::{GroupId, later};
use crate::{Error, ErrorKind, Result};

/// What a rank tells the others about its place in a new communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    color: u64,
    key: i64,
    first_sequence: u64,
    job_rank: u32,
    group: GroupId,
    joins: u16,
}

impl Communicator {
    /// Makes one communicator of the ranks that give each `color`, ordered by `key` and then by their
    /// rank here. A rank that gives `None` gets none. Every rank must call it.
    pub fn split(&self, color: Option<usize>, key: i64) -> Result<Option<Communicator>> {
        let ours = self.make_entry(color.map(|color| color as u64), key)?;
        self.form(ours, self.size(), |ours, all| self.allgather(&[ours], all))
    }

    /// Makes a communicator of the same ranks and neighbours, whose calls are independent of this one's.
    /// The other ways to make a communicator do not keep the neighbours.
    pub fn dup(&self) -> Result<Communicator> {
        let copy = self.split_all(0)?;
        self.neighbors().map_or(Ok(()), |neighbors| copy.connect(neighbors.clone(), self.grid().cloned()))?;
        Ok(copy)
    }

    /// Makes one communicator of each node's ranks.
    pub fn split_by_node(&self) -> Result<Communicator> {
        self.split_all(self.job().neighbours[0])
    }

    /// Makes a communicator of `ranks`, in that order; a rank that is not listed gets none. Every rank must
    /// call it, and each rank of a list must give that list.
    pub fn from_ranks(&self, ranks: &[usize]) -> Result<Option<Communicator>> {
        check_list(ranks, self.size()).map_err(|message| self.reject(message))?;
        let position = ranks.iter().position(|rank| *rank == self.rank());
        let digest = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, ranks);
        let made = self.split(position.map(|_| digest as usize), position.unwrap_or(0) as i64)?;
        match made {
            Some(made) if made.size() != ranks.len() => {
                let message = format!(
                    "from_ranks: not every rank of {ranks:?} gave that list, as rank {} did",
                    self.rank()
                );
                Err(self.job().abort(Error::new(ErrorKind::Mismatch, message)))
            }
            _ => Ok(made),
        }
    }

    /// See [`raw::communicator_of`](crate::raw::communicator_of).
    pub(crate) fn of_job_ranks(
        &self,
        members: usize,
        allgather: impl FnOnce(&[u8], &mut [u8]) -> Result<(), String>,
    ) -> Result<Communicator> {
        let exchange = |ours: Entry, all: &mut [Entry]| {
            allgather(bytemuck::bytes_of(&ours), bytemuck::cast_slice_mut(all))
                .map_err(|cause| Error::new(ErrorKind::Startup, cause))?;
            let absent = all.iter().find(|entry| entry.joins == 0);
            absent.map_or(Ok(()), |entry| Err(Error::peer_failed(entry.job_rank as usize)))
        };
        match self.make_entry(Some(0), 0) {
            Ok(ours) => self.form(ours, members, exchange)?.ok_or_else(not_a_member),
            Err(error) => {
                // The others wait in the caller's allgather, where no news of a failure reaches them.
                let absent = Entry { job_rank: self.job().rank as u32, ..Entry::zeroed() };
                exchange(absent, &mut vec![absent; members]).ok();
                Err(error)
            }
        }
    }

    pub(super) fn split_all(&self, color: usize) -> Result<Communicator> {
        self.split(Some(color), 0)?.ok_or_else(not_a_member)
    }

    /// Reserves a group, which `form` establishes or releases.
    fn make_entry(&self, color: Option<u64>, key: i64) -> Result<Entry> {
        let job = self.job();
        let reserved = job.enter()?.groups.reserve();
        let (group, first_sequence) = reserved.map_err(|error| job.reject(self.group(), error))?;
        let (job_rank, joins) = (job.rank as u32, color.is_some().into());
        Ok(Entry { color: color.unwrap_or(0), key, first_sequence, job_rank, group, joins })
    }

    fn form(
        &self,
        ours: Entry,
        participants: usize,
        allgather: impl FnOnce(Entry, &mut [Entry]) -> Result<()>,
    ) -> Result<Option<Communicator>> {
        let (job, Entry { first_sequence, job_rank, group, .. }) = (self.job(), ours);
        let mut entries = vec![Entry::zeroed(); participants];
        let exchanged = allgather(ours, &mut entries);

        entries.retain(|entry| entry.joins != 0 && entry.color == ours.color);
        entries.sort_by_key(|entry| entry.key);
        let Some(rank) =
            entries.iter().position(|entry| entry.job_rank == job_rank).filter(|_| exchanged.is_ok())
        else {
            job.lock().release_group(group);
            return exchanged.map(|()| None);
        };
        let places: Vec<_> = entries.iter().map(|entry| job.places[entry.job_rank as usize]).collect();
        let members = entries.iter().map(|entry| job.member(entry.job_rank as usize, entry.group)).collect();
        let first_sequence = entries.iter().map(|entry| entry.first_sequence).fold(first_sequence, later);
        job.lock().groups.establish(members, rank, Layout::new(&places), first_sequence);
        Ok(Some(Communicator::new(self.0.job.clone(), group)))
    }
}

fn not_a_member() -> Error {
    Error::new(ErrorKind::InvalidArgument, "this rank is not among the members")
}

fn check_list(ranks: &[usize], size: usize) -> Result<(), String> {
    let mut seen = vec![false; size];
    for &rank in ranks {
        let seen = seen
            .get_mut(rank)
            .ok_or_else(|| format!("from_ranks: rank {rank} is out of range: list ranks below {size}"))?;
        if std::mem::replace(seen, true) {
            return Err(format!("from_ranks: rank {rank} is listed twice; list each rank once"));
        }
    }
    Ok(())
}
