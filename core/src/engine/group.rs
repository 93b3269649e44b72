//! The engine's side of a communicator.

use std::sync::Arc;

use fabcoll_algorithms::{Layout, Neighbors, Place};
use fabcoll_transport::{Member, Signature};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::plan_cache::{PlanCache, PlanCaches};
use super::queue::{Queue, Route, Standing};
use crate::{Error, ErrorKind, Result};

/// Ids are reused at once. A new group's calls are numbered from this far above all that its members have
/// made, so that nothing meant for an id's earlier holder can pass for its own. It is odd, since only the low
/// bits of a number travel.
const SEQUENCE_GAP: u64 = (1 << 20) + 40_503;
/// Numbers wrap early in every job, so that a mistake about wrapping cannot go unnoticed.
const FIRST_SEQUENCE: u64 = 1000_u64.wrapping_neg();

/// The later of two sequence numbers, which wrap.
#[inline]
pub(crate) fn later(a: u64, b: u64) -> u64 {
    if (a.wrapping_sub(b) as i64) < 0 { b } else { a }
}

/// Each rank picks its own id for a group, so making one needs no agreement, even among threads.
pub(crate) type GroupId = u16;

#[derive(Clone, Copy, Default)]
pub(super) struct QueueId(u32);

pub(crate) struct Group {
    pub members: Arc<[Member]>,
    pub rank: usize,
    first_sequence: u64,
    pub(super) collectives: QueueId,
    /// Each is made for its first message.
    messages: FxHashMap<Route, QueueId>,
}

pub(crate) struct Groups {
    /// `None` while the members are still exchanging ids.
    groups: Slab<Option<Group>>,
    queues: Slab<Queue>,
    plans: PlanCaches,
    highest_sequence: u64,
}

impl Default for Groups {
    fn default() -> Self {
        let highest_sequence = FIRST_SEQUENCE.wrapping_sub(SEQUENCE_GAP);
        Self { groups: Slab::new(), queues: Slab::new(), plans: PlanCaches::default(), highest_sequence }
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
        let plans = self.plans.join(Arc::new(layout), rank, None);
        let queue = Queue::new(Route::Collectives, members.clone(), rank, plans, first_sequence);
        let collectives = QueueId(self.queues.insert(queue) as u32);
        self.groups[id] =
            Some(Group { members, rank, first_sequence, collectives, messages: FxHashMap::default() });
    }

    /// Gives a group the edges that its neighbour collectives follow.
    pub fn connect(&mut self, id: GroupId, neighbors: Neighbors) {
        let queue = self.get(id).collectives;
        let (layout, &mut Queue { rank, plans, .. }) = (self.plans(queue).layout.clone(), self.queue(queue));
        self.queue(queue).plans = self.plans.join(layout, rank, Some(neighbors));
        self.plans.leave(plans);
    }

    pub(super) fn release(&mut self, id: GroupId) {
        let Some(group) = self.groups.remove(id as usize) else { return };
        for QueueId(index) in group.messages.into_values().chain([group.collectives]) {
            self.plans.leave(self.queues.remove(index as usize).plans);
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
        let queue = self.get(id).collectives;
        &self.plans(queue).layout
    }

    #[inline]
    pub(super) fn queue(&mut self, id: QueueId) -> &mut Queue {
        &mut self.queues[id.0 as usize]
    }

    /// The queue of the messages between this rank and `peer`, a rank of the group.
    pub(super) fn messages(&mut self, id: GroupId, peer: usize, is_sender: bool) -> QueueId {
        let group = self.get(id);
        let (ours, theirs, first_sequence) =
            (group.members[group.rank], group.members[peer], group.first_sequence);
        let route = if is_sender { Route::To(theirs.job_rank) } else { Route::From(theirs.job_rank) };
        if let Some(queue) = group.messages.get(&route) {
            return *queue;
        }
        let (members, rank): (Arc<[Member]>, _) = match is_sender {
            _ if peer == group.rank => ([ours].into(), 0),
            true => ([ours, theirs].into(), 0),
            false => ([theirs, ours].into(), 1),
        };
        // All pairs on one node share their plans, and so do all others.
        let places = [0, u32::from(theirs.on_node.is_none())].map(|node| Place { node, numa: 0 });
        let (layout, edge) =
            (Layout::new(&places[..members.len()]), Neighbors::of_message(rank, members.len()));
        let plans = self.plans.join(Arc::new(layout), rank, Some(edge));
        let queue =
            QueueId(self.queues.insert(Queue::new(route, members, rank, plans, first_sequence)) as u32);
        self.get(id).messages.insert(route, queue);
        queue
    }

    pub(super) fn plans(&mut self, id: QueueId) -> &mut PlanCache {
        let cache = self.queue(id).plans;
        self.plans.get(cache)
    }

    pub(super) fn forget_plans(&mut self) {
        self.plans.forget_plans();
    }

    /// Gives a call that is starting its sequence number.
    #[inline]
    pub(super) fn number(&mut self, id: QueueId, signature: Signature) -> u64 {
        let sequence = self.queue(id).number(signature);
        self.highest_sequence = later(self.highest_sequence, sequence);
        sequence
    }

    /// `sequence` has the low bits of the call's number.
    pub(super) fn standing(&self, id: GroupId, route: Route, sequence: u32) -> Standing {
        let group = match self.groups.get(id as usize) {
            Some(Some(group)) => group,
            Some(None) => return Standing::NotMade,
            None => return Standing::Forgotten,
        };
        match if route == Route::Collectives { Some(&group.collectives) } else { group.messages.get(&route) }
        {
            Some(queue) => self.queues[queue.0 as usize].standing(sequence),
            None if (sequence.wrapping_sub(group.first_sequence as u32) as i32) < 0 => Standing::Forgotten,
            None => Standing::NotMade,
        }
    }
}
