//! The engine's side of a communicator.

use std::sync::Arc;

use fabcoll_algorithms::Layout;
use slab::Slab;

use super::plan_cache::{CacheId, PlanCache, PlanCaches};
use super::signature::Signature;
use crate::{Error, ErrorKind, Result};

/// How many calls back a rank can tell a stalled peer what it called.
pub(super) const HISTORY: usize = 256;
/// Ids are reused at once. A new group's calls are numbered from this far above all that its members have
/// made, so that nothing meant for an id's earlier holder can pass for its own.
const SEQUENCE_GAP: u64 = 1 << 20;
/// Numbers wrap early in every job, so that a mistake about wrapping cannot go unnoticed.
const FIRST_SEQUENCE: u64 = 1000_u64.wrapping_neg();

/// The later of two sequence numbers, which wrap.
#[inline]
pub(crate) fn later(a: u64, b: u64) -> u64 {
    if (a.wrapping_sub(b) as i64) < 0 { b } else { a }
}

/// Each rank picks its own id for a group, so making one needs no agreement, even among threads.
pub(crate) type GroupId = u16;

/// One rank of a group.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub job_rank: u32,
    /// The id that this member gave the group.
    pub group: GroupId,
    /// Its index on this node, if it is here.
    pub on_node: Option<u16>,
}

pub(crate) struct Group {
    pub members: Arc<[Member]>,
    pub rank: usize,
    plans: CacheId,
    /// Differs between any two groups that have had the same id.
    pub(super) first_sequence: u64,
    next_sequence: u64,
    history: Vec<Signature>,
}

/// What a rank knows of one of a group's calls.
pub(super) enum Standing {
    NotMade,
    Made(Signature),
    /// Made long ago, or the group has been freed.
    Forgotten,
}

pub(crate) struct Groups {
    /// `None` while the members are still exchanging ids.
    groups: Slab<Option<Group>>,
    plans: PlanCaches,
    highest_sequence: u64,
}

impl Default for Groups {
    fn default() -> Self {
        let highest_sequence = FIRST_SEQUENCE.wrapping_sub(SEQUENCE_GAP);
        Self { groups: Slab::new(), plans: PlanCaches::default(), highest_sequence }
    }
}

impl Groups {
    /// Picks this rank's id for a new group, and the least number that its first call may have.
    pub fn reserve(&mut self) -> Result<(GroupId, u64)> {
        let id = GroupId::try_from(self.groups.vacant_key()).map_err(|_| {
            Error::new(ErrorKind::System, "a rank can have 65536 communicators at once; drop some first")
        })?;
        self.groups.insert(None);
        Ok((id, self.highest_sequence.wrapping_add(SEQUENCE_GAP)))
    }

    pub fn establish(&mut self, members: Arc<[Member]>, rank: usize, layout: Layout, first_sequence: u64) {
        self.highest_sequence = later(self.highest_sequence, first_sequence);
        let id = members[rank].group as usize;
        let (plans, history) = (self.plans.join(layout, rank), Vec::new());
        self.groups[id] =
            Some(Group { members, rank, plans, first_sequence, next_sequence: first_sequence, history });
    }

    pub fn release(&mut self, id: GroupId) {
        if let Some(group) = self.groups.remove(id as usize) {
            self.plans.leave(group.plans);
        }
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    #[inline]
    pub fn get(&mut self, id: GroupId) -> &mut Group {
        self.groups[id as usize].as_mut().expect("a communicator exists only once its group is established")
    }

    pub fn layout(&mut self, id: GroupId) -> &Layout {
        &self.plans(id).layout
    }

    pub(super) fn plans(&mut self, id: GroupId) -> &mut PlanCache {
        let cache = self.get(id).plans;
        self.plans.get(cache)
    }

    pub(super) fn forget_plans(&mut self) {
        self.plans.forget_plans();
    }

    /// Gives a call that is starting its sequence number.
    #[inline]
    pub(super) fn number(&mut self, id: GroupId, signature: Signature) -> u64 {
        let group = self.get(id);
        let sequence = group.next_sequence;
        group.next_sequence = sequence.wrapping_add(1);
        match group.history.get_mut(sequence.wrapping_sub(group.first_sequence) as usize % HISTORY) {
            Some(oldest) => *oldest = signature,
            None => {
                group.history.reserve_exact(HISTORY - group.history.len());
                group.history.push(signature);
            }
        }
        self.highest_sequence = later(self.highest_sequence, sequence);
        sequence
    }

    /// A call's number as the user would count it, from 1.
    pub(super) fn ordinal(&mut self, id: GroupId, sequence: u64) -> u64 {
        sequence.wrapping_sub(self.get(id).first_sequence).wrapping_add(1)
    }

    pub(super) fn standing(&self, id: GroupId, sequence: u64) -> Standing {
        let group = match self.groups.get(id as usize) {
            Some(Some(group)) => group,
            Some(None) => return Standing::NotMade,
            None => return Standing::Forgotten,
        };
        let age = group.next_sequence.wrapping_sub(sequence) as i64;
        if age <= 0 {
            Standing::NotMade
        } else if age as usize <= group.history.len() {
            Standing::Made(group.history[sequence.wrapping_sub(group.first_sequence) as usize % HISTORY])
        } else {
            Standing::Forgotten
        }
    }
}
