//! Pairs the packets that arrive with the transfers that wait for them, whichever comes first.

use std::hash::{Hash, Hasher};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::envelope::{Envelope, Key};

/// A key, and the job rank at the transfer's other end.
#[derive(Clone, Copy, Debug, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Match {
    pub key: Key,
    pub peer: u32,
}

impl Match {
    #[inline]
    pub fn of(envelope: &Envelope) -> Self {
        Self { peer: envelope.peer.job_rank, key: envelope.label.key }
    }

    /// The same transfer, this many segments on.
    pub fn later(mut self, segments: u16) -> Self {
        self.key.segment = self.key.segment.wrapping_add(segments);
        self
    }
}

impl PartialEq for Match {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        bytemuck::cast::<_, u128>(*self) == bytemuck::cast::<_, u128>(*other)
    }
}

impl Hash for Match {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(bytemuck::cast(*self));
    }
}

/// The posted queue and the unexpected queue, both by key. Transfers are known by their numbers.
pub(crate) struct Matcher<Packet> {
    pub posted: MatchQueue<u32>,
    pub unexpected: MatchQueue<Packet>,
}

/// A short call seldom has more entries than this, and then nothing is hashed.
const FEW: usize = 4;

pub(crate) struct MatchQueue<T> {
    few: Vec<(Match, T)>,
    others: FxHashMap<Match, T>,
}

impl<Packet> Default for Matcher<Packet> {
    fn default() -> Self {
        Self { posted: MatchQueue::new(), unexpected: MatchQueue::new() }
    }
}

impl<T> MatchQueue<T> {
    fn new() -> Self {
        Self { few: Vec::with_capacity(FEW), others: FxHashMap::default() }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.few.is_empty() && self.others.is_empty()
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Match, value: T) {
        if self.few.len() < FEW { self.few.push((key, value)) } else { self.insert_other(key, value) }
    }

    #[inline(always)]
    pub fn get(&self, key: Match) -> Option<&T> {
        match self.few.iter().find(|(known, _)| *known == key) {
            Some((_, value)) => Some(value),
            None if self.others.is_empty() => None,
            None => self.get_other(key),
        }
    }

    pub fn get_mut(&mut self, key: Match) -> Option<&mut T> {
        let among_few = self.few.iter_mut().find(|(known, _)| *known == key);
        among_few.map(|(_, value)| value).or_else(|| self.others.get_mut(&key))
    }

    #[inline(always)]
    pub fn take(&mut self, key: Match) -> Option<T> {
        match self.few.iter().position(|(known, _)| *known == key) {
            Some(index) => Some(self.few.swap_remove(index).1),
            None if self.others.is_empty() => None,
            None => self.take_other(key),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Match, &T)> {
        self.few.iter().map(|(key, value)| (key, value)).chain(&self.others)
    }

    #[inline(never)]
    fn insert_other(&mut self, key: Match, value: T) {
        self.others.insert(key, value);
    }

    #[inline(never)]
    fn get_other(&self, key: Match) -> Option<&T> {
        self.others.get(&key)
    }

    #[inline(never)]
    fn take_other(&mut self, key: Match) -> Option<T> {
        self.others.remove(&key)
    }
}
