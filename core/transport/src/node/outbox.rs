//! The sending end of one mailbox: its credits and tickets.

use std::collections::VecDeque;

use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_kernels::ticks_of;

use super::Policy;
use super::distance::Distance;
use super::mailbox::{Ack, Mailbox, TICKETS, Writer};
use super::packet::{Header, Packet};
use crate::USUAL_ENTRIES;
use crate::credits::Credits;

/// Sends between two timings of the distance.
const GAUGE_INTERVAL: u64 = 16;

#[derive(Default)]
pub(super) struct Outbox {
    writer: Writer,
    credits: Credits,
    free_tickets: Vec<u16>,
    /// Tickets count from 1.
    last_ticket: u16,
    /// Packets that found the mailbox full.
    held_back: VecDeque<Packet>,
    pub distance: Distance,
    /// How many packets had been posted when the distance was last gauged.
    gauged_at: u64,
}

impl Outbox {
    /// Counts a send, and says whether it has credit. The reader's count costs a cache miss, so it is looked
    /// at only when the credits seem to be spent.
    #[inline]
    pub fn spend_credit(&mut self, mailbox: &Mailbox, limit: u32) -> bool {
        if self.credits.outstanding() >= limit {
            self.credits.hear(mailbox.consumed() as u32);
        }
        self.credits.spend(1, limit)
    }

    /// Now and then looks at the reader's count, and times that.
    #[inline]
    pub fn gauge_distance(&mut self, mailbox: &Mailbox, policy: &Policy) {
        if self.writer.posted() - self.gauged_at >= GAUGE_INTERVAL && policy.slots.is_none() {
            self.gauged_at = self.writer.posted();
            let mut consumed = 0;
            let ticks = ticks_of(|| consumed = mailbox.consumed());
            // Only a count that has changed had to be fetched.
            if self.credits.hear(consumed as u32) {
                self.distance.observe(ticks, policy.memory_ticks);
            }
        }
    }

    pub fn sent(&self) -> u32 {
        (self.writer.posted() + self.held_back.len() as u64) as u32
    }

    #[inline]
    pub fn take_ticket(&mut self) -> Result<u16> {
        self.free_tickets.pop().map_or_else(|| self.new_ticket(), Ok)
    }

    #[cold]
    fn new_ticket(&mut self) -> Result<u16> {
        if self.last_ticket as usize + 1 == TICKETS {
            let message = format!(
                "more than {} transfers to one rank are in flight; keep calls open on fewer communicators at once",
                self.last_ticket
            );
            return Err(Error::new(ErrorKind::System, message));
        }
        self.last_ticket += 1;
        self.free_tickets.reserve(USUAL_ENTRIES.max(self.last_ticket.into()));
        Ok(self.last_ticket)
    }

    /// Posts a packet if there is room.
    #[inline(always)]
    pub fn post(&mut self, mailbox: &Mailbox, header: Header, body: &[u8]) -> bool {
        self.held_back.is_empty() && self.writer.post(mailbox, bytemuck::cast(header), body)
    }

    /// Keeps a packet until there is room.
    pub fn hold_back(&mut self, packet: Packet) {
        self.held_back.push_back(packet);
    }

    /// Posts what was held back, as far as there is room.
    #[inline]
    pub fn flush(&mut self, mailbox: &Mailbox) {
        while let Some(packet) = self.held_back.front()
            && self.writer.post(mailbox, bytemuck::cast(packet.header), packet.body())
        {
            self.held_back.pop_front();
        }
    }

    /// For one that will never be signed.
    #[inline]
    pub fn free_ticket(&mut self, ticket: u16) {
        self.free_tickets.push(ticket);
    }

    /// Frees `ticket` if it has been signed.
    #[inline]
    pub fn collect_ack(&mut self, mailbox: &Mailbox, ticket: u16) -> Option<Ack> {
        mailbox.collect_ack(ticket).inspect(|_| self.free_ticket(ticket))
    }
}
