//! What this rank keeps about each rank of another node, from their first contact on.

use super::slots::Slots;
use super::wire::Remote;
use crate::context::Traffic;
use crate::credits::Credits;
use crate::span::Span;

#[derive(Default)]
pub(super) struct Contact {
    pub traffic: Traffic,
    /// This rank's, as a sender.
    pub credits: Credits,
    /// The running total of the peer's credits that this rank has consumed, and what it was last told.
    pub consumed: u32,
    pub reported: u32,

    /// Whether a packet has come from it, so that it has this rank in its address vector.
    pub has_spoken: bool,
    /// This rank's, as a sender.
    pub slots: Slots,
    /// The peer's slots that go back with the next packet that has room for them.
    pub freed_slots: u32,
    /// Where this rank may write unasked.
    pub their_ring: Option<Remote>,
    /// Where the peer may.
    pub our_ring: Option<Span>,
    /// How often it would have used a ring.
    pub ring_requests: u32,
}

impl Contact {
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

pub(super) struct Contacts {
    /// By job rank, counting from 1. The pages of ranks never met stay untouched.
    numbers: Vec<u32>,
    contacts: Vec<Contact>,
}

impl Contacts {
    pub fn new(ranks: usize) -> Self {
        Self { numbers: vec![0; ranks], contacts: Vec::new() }
    }

    pub fn ranks(&self) -> usize {
        self.numbers.len()
    }

    #[inline]
    pub fn of(&mut self, rank: u32) -> &mut Contact {
        if self.numbers[rank as usize] == 0 {
            self.add(rank);
        }
        &mut self.contacts[self.numbers[rank as usize] as usize - 1]
    }

    #[cold]
    fn add(&mut self, rank: u32) {
        self.contacts.push(Contact::default());
        self.numbers[rank as usize] = self.contacts.len() as u32;
    }

    pub fn get(&self, rank: u32) -> Option<&Contact> {
        self.contacts.get((self.numbers[rank as usize] as usize).checked_sub(1)?)
    }
}
