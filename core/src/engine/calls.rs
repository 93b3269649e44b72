//! Where calls are kept, from when they are prepared until some time after they are released.

use std::ops::{Index, IndexMut};

use fabcoll_transport::Waker;
use slab::Slab;

use super::GroupId;
use super::call::OpenCall;

/// How many released calls a new one is compared with.
const REMEMBERED: usize = 16;
/// How many are kept for their room, so that a program that has this many open at once allocates nothing.
const KEPT: usize = 256;
/// After dropping this many, and more than remain, the allocator is asked to give the memory back.
const WORTH_TRIMMING: usize = 4096;

/// Names a prepared call until it is released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId(u32);

/// One step of one segment in flight.
#[derive(Clone, Copy)]
pub(super) struct StepId {
    pub call: CallId,
    /// Below the longest window, which is 256.
    pub frame: usize,
    /// Below 2^24.
    pub step: u32,
}

impl From<StepId> for Waker {
    #[inline]
    fn from(StepId { call, frame, step }: StepId) -> Self {
        Self(u64::from(call.0) << 32 | (frame as u64) << 24 | u64::from(step))
    }
}

impl From<Waker> for StepId {
    #[inline]
    fn from(Waker(bits): Waker) -> Self {
        Self {
            call: CallId((bits >> 32) as u32),
            frame: (bits >> 24) as u8 as usize,
            step: bits as u32 & 0xff_ffff,
        }
    }
}

#[derive(Default)]
pub(super) struct Calls {
    all: Slab<Box<OpenCall>>,
    /// Latest last.
    released: Vec<CallId>,
    /// The call that was prepared last, while it is kept.
    pub latest: Option<CallId>,
    /// Since the allocator was last asked to give memory back.
    dropped: usize,
}

impl Calls {
    /// Takes back a call that was released lately and is `wanted`.
    #[inline(always)]
    pub fn revive(&mut self, wanted: impl Fn(&OpenCall) -> bool) -> Option<CallId> {
        if wanted(&self[*self.released.last()?]) { self.released.pop() } else { self.revive_older(wanted) }
    }

    /// Apart from the latest, since a loop would first copy all that it compares.
    #[inline(never)]
    fn revive_older(&mut self, wanted: impl Fn(&OpenCall) -> bool) -> Option<CallId> {
        let older = self.released.len().saturating_sub(REMEMBERED)..self.released.len() - 1;
        let index = older.rev().find(|index| wanted(&self[self.released[*index]]))?;
        Some(self.released.remove(index))
    }

    /// A call to give other arguments. A large one's room is taken over first, so that only one such is kept.
    pub fn vacant(&mut self) -> CallId {
        let forgotten = self.released.len().checked_sub(REMEMBERED);
        let reused = self.revive(OpenCall::is_large).or_else(|| Some(self.released.remove(forgotten?)));
        reused.unwrap_or_else(|| CallId(self.all.insert(Box::default()) as u32))
    }

    #[inline(always)]
    pub fn release(&mut self, id: CallId) {
        if self.released.len() < KEPT { self.released.push(id) } else { self.drop_call(id) }
    }

    /// For a call that nothing will match.
    pub fn discard(&mut self, id: CallId) {
        self.all.remove(id.0 as usize);
        self.latest = self.latest.filter(|latest| *latest != id);
    }

    #[cold]
    fn drop_call(&mut self, id: CallId) {
        self.discard(id);
        self.dropped += 1;
        let held = self.all.len() - self.released.len();
        if self.dropped >= WORTH_TRIMMING.max(held) || held == 0 && self.all.capacity() > WORTH_TRIMMING {
            if held == 0 {
                *self = Self::default();
            }
            self.dropped = 0;
            fabcoll_base::system::trim_heap();
        }
    }

    /// Keeps a group's released calls from matching those of the next group with its id.
    pub fn forget_group(&mut self, group: GroupId) {
        for CallId(index) in &self.released {
            let call = &mut self.all[*index as usize];
            if call.group == group {
                call.fingerprint.forget();
            }
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut OpenCall> {
        self.all.iter_mut().map(|(_, call)| &mut **call)
    }
}

impl Index<CallId> for Calls {
    type Output = OpenCall;

    #[inline]
    fn index(&self, id: CallId) -> &OpenCall {
        &self.all[id.0 as usize]
    }
}

impl IndexMut<CallId> for Calls {
    #[inline]
    fn index_mut(&mut self, id: CallId) -> &mut OpenCall {
        &mut self.all[id.0 as usize]
    }
}
