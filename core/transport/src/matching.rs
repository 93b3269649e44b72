//! Pairs the packets that arrive with the transfers that wait for them, whichever comes first.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::envelope::{Envelope, Key};

/// A key, and the job rank at the transfer's other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Match {
    pub peer: u32,
    pub key: Key,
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

impl Hash for Match {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Key { sequence, group, segment, channel } = self.key;
        hasher.write_u64(u64::from(self.peer) << 32 | u64::from(sequence));
        hasher.write_u64(u64::from(channel) << 32 | u64::from(group) << 16 | u64::from(segment));
    }
}

/// The posted queue and the unexpected queue, both by key. Transfers are known by their numbers.
pub(crate) struct Matcher<Packet> {
    /// The first transfer to be posted, which in a short call is often the only one.
    first: Option<(Match, u32)>,
    posted: FxHashMap<Match, u32>,
    unexpected: FxHashMap<Match, Packet>,
}

impl<Packet> Default for Matcher<Packet> {
    fn default() -> Self {
        Self { first: None, posted: FxHashMap::default(), unexpected: FxHashMap::default() }
    }
}

impl<Packet> Matcher<Packet> {
    /// Removes a packet that came before its transfer was posted.
    #[inline]
    pub fn take_unexpected(&mut self, wanted: Match) -> Option<Packet> {
        if self.unexpected.is_empty() { None } else { self.unexpected.remove(&wanted) }
    }

    #[inline]
    pub fn post(&mut self, wanted: Match, transfer: u32) {
        match self.first {
            None => self.first = Some((wanted, transfer)),
            Some(_) => drop(self.posted.insert(wanted, transfer)),
        }
    }

    /// Removes the transfer that waits for this packet.
    #[inline]
    pub fn take_posted(&mut self, arrived: Match) -> Option<u32> {
        match self.first.take_if(|(wanted, _)| *wanted == arrived) {
            Some((_, transfer)) => Some(transfer),
            None => self.posted.remove(&arrived),
        }
    }

    pub fn keep(&mut self, arrived: Match, packet: Packet) {
        self.unexpected.insert(arrived, packet);
    }

    pub fn unexpected(&self) -> impl Iterator<Item = (&Match, &Packet)> {
        self.unexpected.iter()
    }
}
