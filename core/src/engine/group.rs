//! The engine's side of a communicator.

use std::collections::VecDeque;
use std::sync::Arc;

use fabcoll_algorithms::Layout;
use fabcoll_transport::{CALL_WINDOW, Member, Signature};
use slab::Slab;

use super::calls::CallId;
use super::plan_cache::{CacheId, PlanCache, PlanCaches};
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

pub(crate) struct Group {
    pub members: Arc<[Member]>,
    pub rank: usize,
    plans: CacheId,
    /// Differs between any two groups that have had the same id.
    pub(super) first_sequence: u64,
    next_sequence: u64,
    history: Vec<Signature>,
    pub(super) running: Running,
}

/// A group's running calls with their sequence numbers, oldest first.
///
/// Only those within [`CALL_WINDOW`] of the oldest are admitted, and the others wait their turn. All ranks start
/// the calls in one order, so none waits for a later one.
#[derive(Default)]
pub(super) struct Running {
    calls: VecDeque<(u64, CallId)>,
    admitted: usize,
}

impl Running {
    #[inline]
    pub fn push(&mut self, sequence: u64, id: CallId) {
        self.calls.push_back((sequence, id));
    }

    /// The next call that may begin.
    #[inline]
    pub fn admit(&mut self) -> Option<CallId> {
        let &(sequence, id) = self.calls.get(self.admitted)?;
        let is_within = sequence.wrapping_sub(self.calls[0].0) < CALL_WINDOW;
        self.admitted += usize::from(is_within);
        is_within.then_some(id)
    }

    /// For an admitted call that has ended.
    #[inline]
    pub fn remove(&mut self, id: CallId) {
        self.admitted -= 1;
        if self.oldest() == Some(id) {
            self.calls.pop_front();
        } else if let Some(index) = self.calls.iter().position(|(_, other)| *other == id) {
            self.calls.remove(index);
        }
        if self.calls.is_empty() && self.calls.capacity() > 4 * CALL_WINDOW as usize {
            self.calls.shrink_to(4 * CALL_WINDOW as usize);
        }
    }

    #[inline]
    pub fn oldest(&self) -> Option<CallId> {
        self.calls.front().map(|(_, id)| *id)
    }

    pub fn admitted(&self) -> impl Iterator<Item = CallId> {
        self.calls.iter().take(self.admitted).map(|(_, id)| *id)
    }

    /// The call whose sequence number has these low bits.
    fn find(&self, sequence: u32) -> Option<CallId> {
        let age =
            |sequence: u32| self.calls.front().map_or(0, |(oldest, _)| sequence.wrapping_sub(*oldest as u32));
        let index = self.calls.binary_search_by_key(&age(sequence), |(other, _)| age(*other as u32)).ok()?;
        Some(self.calls[index].1)
    }
}

/// What a rank knows of one of a group's calls.
pub(super) enum Standing {
    NotMade,
    Running(CallId),
    Ended(Signature),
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
        self.groups[id] = Some(Group {
            members,
            rank,
            plans,
            first_sequence,
            next_sequence: first_sequence,
            history,
            running: Running::default(),
        });
    }

    pub fn release(&mut self, id: GroupId) {
        if let Some(group) = self.groups.remove(id as usize) {
            self.plans.leave(group.plans);
        }
    }

    /// How many more can be reserved.
    pub fn spare(&self) -> usize {
        GroupId::MAX as usize + 1 - self.groups.len()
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

    /// `sequence` has the low bits of the call's number.
    pub(super) fn standing(&self, id: GroupId, sequence: u32) -> Standing {
        let group = match self.groups.get(id as usize) {
            Some(Some(group)) => group,
            Some(None) => return Standing::NotMade,
            None => return Standing::Forgotten,
        };
        let age = (group.next_sequence as u32).wrapping_sub(sequence) as i32;
        if let Some(call) = group.running.find(sequence) {
            Standing::Running(call)
        } else if age <= 0 {
            Standing::NotMade
        } else if age as usize <= group.history.len() {
            Standing::Ended(
                group.history[sequence.wrapping_sub(group.first_sequence as u32) as usize % HISTORY],
            )
        } else {
            Standing::Forgotten
        }
    }
}
