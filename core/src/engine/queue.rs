//! Calls that their ranks make in one order: a communicator's collectives, or the messages from one of its ranks to
//! another. Each queue numbers its calls by itself, so a message involves no third rank.

use std::collections::VecDeque;
use std::sync::Arc;

use fabcoll_transport::{CALL_WINDOW, Member, Signature};

use super::calls::CallId;
use super::plan_cache::CacheId;

/// How many calls back a rank can tell a stalled peer what it called.
pub(super) const HISTORY: usize = 256;

/// Which of a communicator's queues, as this rank sees it. Peers are job ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Collectives,
    To(u32),
    From(u32),
}

pub(super) struct Queue {
    pub route: Route,
    /// Those of a message are its sender and then its receiver, unless they are one.
    pub members: Arc<[Member]>,
    pub rank: usize,
    pub plans: CacheId,
    pub running: RunningCalls,
    first_sequence: u64,
    next_sequence: u64,
    history: Vec<Signature>,
}

impl Queue {
    pub fn new(
        route: Route,
        members: Arc<[Member]>,
        rank: usize,
        plans: CacheId,
        first_sequence: u64,
    ) -> Self {
        let (running, history) = Default::default();
        Self { route, members, rank, plans, running, first_sequence, next_sequence: first_sequence, history }
    }

    /// Gives a call that is starting its sequence number.
    #[inline]
    pub fn number(&mut self, signature: Signature) -> u64 {
        let sequence = self.next_sequence;
        self.next_sequence = sequence.wrapping_add(1);
        match self.history.get_mut(sequence.wrapping_sub(self.first_sequence) as usize % HISTORY) {
            Some(oldest) => *oldest = signature,
            None => {
                self.history.reserve_exact(HISTORY - self.history.len());
                self.history.push(signature);
            }
        }
        sequence
    }

    /// The call with this number, in words. The user would count from 1.
    pub fn describe(&self, sequence: u64, signature: Signature) -> String {
        let ordinal = sequence.wrapping_sub(self.first_sequence).wrapping_add(1);
        match self.route {
            Route::Collectives => format!("{} (call {ordinal} on its communicator)", signature.name()),
            Route::To(peer) => format!("send (message {ordinal} to rank {peer} on its communicator)"),
            Route::From(peer) => format!("recv (message {ordinal} from rank {peer} on its communicator)"),
        }
    }

    /// `sequence` has the low bits of the call's number.
    pub fn standing(&self, sequence: u32) -> Standing {
        let age = (self.next_sequence as u32).wrapping_sub(sequence) as i32;
        if let Some(call) = self.running.find(sequence) {
            Standing::Running(call)
        } else if age <= 0 {
            Standing::NotMade
        } else if age as usize <= self.history.len() {
            Standing::Ended(
                self.history[sequence.wrapping_sub(self.first_sequence as u32) as usize % HISTORY],
            )
        } else {
            Standing::Forgotten
        }
    }
}

/// A queue's running calls with their sequence numbers, oldest first.
///
/// Only those within [`CALL_WINDOW`] of the oldest are admitted, and the others wait their turn. All ranks start
/// the calls in one order, so none waits for a later one.
#[derive(Default)]
pub(super) struct RunningCalls {
    calls: VecDeque<(u64, CallId)>,
    admitted: usize,
}

impl RunningCalls {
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

    pub fn all(&self) -> impl Iterator<Item = CallId> {
        self.calls.iter().map(|(_, id)| *id)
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

/// What a rank knows of one of a queue's calls.
pub(super) enum Standing {
    NotMade,
    Running(CallId),
    Ended(Signature),
    /// Made long ago, or the group has been freed.
    Forgotten,
}
