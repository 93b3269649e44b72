//! What this rank keeps about each rank of another node, from their first contact on.

use super::slots::SlotAccount;
use super::wire::Remote;
use crate::context::Traffic;
use crate::credits::Credits;
use crate::span::Span;

#[derive(Clone, Default)]
pub(super) struct Contact {
    pub traffic: Traffic,
    /// This rank's, as a sender.
    pub credits: Credits,
    /// The running total of the peer's credits that this rank has consumed, and what it was last told.
    pub consumed: u32,
    pub reported: u32,
    /// How many of its credits the peer has yet to be given.
    pub withheld: u32,

    /// Whether a packet has come from it, so that it has this rank in its address vector.
    pub has_spoken: bool,
    /// This rank's, as a sender.
    pub slots: SlotAccount,
    /// The peer's slots that go back with the next packet that has room for them.
    pub freed_slots: u32,
    /// Whether the peer waits for those.
    pub are_slots_recalled: bool,
    /// Where this rank may write unasked.
    pub their_ring: Option<Remote>,
    /// Where the peer may.
    pub our_ring: Option<Span>,
    /// How often it would have used a ring.
    pub ring_requests: u32,
}

impl Contact {
    #[cold]
    fn new(withheld: u32) -> Box<Self> {
        Box::new(Self { credits: Credits::lacking(withheld), withheld, ..Self::default() })
    }

    #[inline]
    pub fn count_sent(&mut self) {
        self.traffic.sent = self.traffic.sent.wrapping_add(1);
    }

    #[inline]
    pub fn count_received(&mut self) {
        self.traffic.received = self.traffic.received.wrapping_add(1);
    }

    /// Whether the peer should have given credits back by now.
    #[inline]
    pub fn is_short_of_credits(&self, limit: u32) -> bool {
        4 * self.credits.outstanding() > 3 * limit
    }
}

/// The fewest credits with which two ranks can exchange in every call and never wait for one.
const FEWEST_CREDITS: u32 = 2;

/// Where all peers' credits would overfill the provider's receive queue, they share half of it evenly at first.
/// The other half goes to those that run out, who are few in most collectives.
pub(super) struct Contacts {
    /// By job rank. The pages of ranks never met stay untouched.
    contacts: Vec<Option<Box<Contact>>>,
    /// How many credits a new contact lacks, on both sides.
    withheld: u32,
    /// How many may still be given out.
    spare: usize,
}

impl Contacts {
    /// All ranks pass the same numbers.
    pub fn new(ranks: usize, credits: u32, max_arrivals: usize) -> Self {
        let is_roomy = ranks * credits as usize <= max_arrivals;
        let opening = if is_roomy { credits } else { FEWEST_CREDITS.max((max_arrivals / 2 / ranks) as u32) };
        let withheld = credits.saturating_sub(opening);
        Self { contacts: vec![None; ranks], withheld, spare: max_arrivals / 2 }
    }

    #[inline]
    pub fn ranks(&self) -> usize {
        self.contacts.len()
    }

    #[inline(always)]
    pub fn of(&mut self, rank: u32) -> &mut Contact {
        self.contacts[rank as usize].get_or_insert_with(|| Contact::new(self.withheld))
    }

    /// Gives a peer that has run out all its credits with the next packet, if there are enough to spare.
    pub fn widen(&mut self, rank: u32) {
        let withheld = self.of(rank).withheld;
        if let Some(spare) = self.spare.checked_sub(withheld as usize) {
            self.spare = spare;
            let contact = self.of(rank);
            (contact.consumed, contact.withheld) = (contact.consumed.wrapping_add(withheld), 0);
        }
    }

    pub fn get(&self, rank: u32) -> Option<&Contact> {
        self.contacts[rank as usize].as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many packets each peer may send before it waits, once all of them have run out.
    fn windows(ranks: u32, max_arrivals: usize) -> Vec<usize> {
        let mut receiver = Contacts::new(ranks as usize, 32, max_arrivals);
        let window = |rank| {
            let mut sender = Contacts::new(ranks as usize, 32, max_arrivals);
            receiver.widen(rank);
            sender.of(0).credits.hear(receiver.of(rank).consumed);
            (0..).take_while(|_| sender.of(0).credits.spend(1, 32)).count()
        };
        (0..ranks).map(window).collect()
    }

    #[test]
    fn all_peers_together_get_no_more_credits_than_the_queue_holds() {
        assert_eq!(windows(1000, usize::MAX), [32; 1000]);
        assert_eq!(windows(48, 1536), [32; 48]);
        assert_eq!(windows(128, 1536), [&[32; 29][..], &[6; 99]].concat());
        assert!((1..=384).all(|ranks| windows(ranks, 1536).iter().sum::<usize>() <= 1536));
        assert_eq!(windows(1000, 1536), [&[32; 25][..], &[2; 975]].concat());
    }
}
