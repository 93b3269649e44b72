//! Drives the wire, and hands each packet and each completion to the transfer that it is about.

use fabcoll_base::{Error, ErrorKind, Result};

use super::Network;
use super::operations::{Action, Operation, Owner};
use super::packet::{self, Body, Kind, PACKET_TAG};
use super::receive::{Arrival, News};
use super::rendezvous::Reply;
use super::wire::{Event, Remote};
use crate::context::Context;
use crate::matching::Match;
use crate::memory::{Block, Pool};

/// What the receives for packets may hold together, and the limits on their number.
const INBOX_BYTES: usize = 1 << 20;
const INBOXES: (usize, usize) = (8, 64);

/// The receives for packets.
pub(super) struct Inboxes {
    bytes: usize,
    pub count: usize,
    /// How many are not posted.
    missing: usize,
}

impl Inboxes {
    pub fn new(bytes: usize, max_receives: usize) -> Self {
        let count = (INBOX_BYTES / bytes).clamp(INBOXES.0, INBOXES.1).min(max_receives / 2).max(1);
        Self { bytes, count, missing: count }
    }
}

impl Network {
    /// Drives the fabric once, and says whether anything happened.
    #[inline]
    pub(crate) fn poll(&mut self, context: &mut Context) -> Result<bool> {
        self.wants_news = false;
        if 2 * self.inboxes.missing >= self.inboxes.count {
            self.replace_inboxes(context)?;
        }
        self.events.clear();
        self.operations.wire.poll(&mut self.events)?;
        for index in 0..self.events.len() {
            match self.events[index] {
                Event::Done { token, bytes } => self.end_operation(context, token, bytes)?,
                Event::Landed(notice) => self.land(context, notice, true)?,
            }
        }
        // This waits until there is nothing better to do.
        if self.inboxes.missing > 0 && self.events.is_empty() {
            self.replace_inboxes(context)?;
        }
        Ok(!self.events.is_empty() | (self.operations.has_deferred() && self.operations.retry()?))
    }

    #[inline(never)]
    fn replace_inboxes(&mut self, context: &mut Context) -> Result<()> {
        while self.inboxes.missing > 0 {
            let block = context.memory.take(Pool::Work, self.inboxes.bytes)?;
            let into = self.local(context, block.front(self.inboxes.bytes))?;
            let action = Action::Receive { source: None, tag: PACKET_TAG, into };
            let token =
                self.operations.add(Operation { block: Some(block), ..Operation::new(action, Owner::Inbox) });
            self.operations.post(token)?;
            self.inboxes.missing -= 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn end_operation(&mut self, context: &mut Context, token: u32, bytes: usize) -> Result<()> {
        let Operation { owner, block, next, .. } = self.operations.end(token)?;
        match (owner, block) {
            (Owner::Inbox, Some(block)) => return self.open_packet(context, block, bytes),
            (Owner::Inbox | Owner::Nobody, _) => self.unattended -= 1,
            (Owner::Send(id), _) => self.settle_send(context, id),
            (Owner::Receive(id), _) => self.end_tagged_receive(context, id)?,
            (Owner::Step(waker), _) => self.wake(context, Some(waker)),
        }
        block.into_iter().for_each(|block| context.memory.give_back(block));
        next.map_or(Ok(()), |next| self.operations.post(next).map(drop))
    }

    #[inline(always)]
    fn open_packet(&mut self, context: &mut Context, block: Block, bytes: usize) -> Result<()> {
        let span = block.front(bytes.min(self.inboxes.bytes));
        let parsed = packet::parse(span.read())
            .filter(|(header, ..)| (header.source() as usize) < self.contacts.ranks());
        let (header, kind, rest) = parsed.ok_or_else(|| malformed(bytes))?;
        let from = Match { peer: header.source(), key: header.label.key };
        let contact = self.contacts.of(from.peer);
        contact.credits.hear(header.consumed);
        contact.count_received();
        contact.has_spoken = true;
        self.packet_balance = self.packet_balance.wrapping_sub(1);
        self.inboxes.missing += 1;

        let signature = header.label.signature;
        if matches!(kind, Kind::Eager | Kind::EagerSync) {
            let news = News::Eager { block, wants_ack: kind == Kind::EagerSync };
            return self.arrive(context, from, Arrival { signature, length: rest.len() as u32, news });
        }
        let body = bytemuck::pod_read_unaligned(rest);
        context.memory.give_back(block);
        self.take_control(context, from, Reply { signature, kind, body })
    }

    #[inline(never)]
    fn take_control(&mut self, context: &mut Context, from: Match, packet: Reply) -> Result<()> {
        let Reply { signature, kind, body: Body { address, key, length, number, freed_slots, .. } } = packet;
        let contact = self.contacts.of(from.peer);
        contact.slots.give_back(freed_slots);
        let news = match kind {
            Kind::InRing => News::InRing { slots: number },
            Kind::Direct => News::Direct { slots: number, absorbed: None },
            Kind::Rts | Kind::RtsForRun => News::Rts { takes_run: kind == Kind::RtsForRun },
            Kind::Fin => return self.land(context, number, false),
            Kind::Cts | Kind::Ask | Kind::Ack => return self.take_reply(context, from, packet),
            Kind::Ring => {
                contact.their_ring = Some(Remote { address, key });
                return Ok(());
            }
            Kind::Credit | Kind::Eager | Kind::EagerSync => return Ok(()),
        };
        self.arrive(context, from, Arrival { signature, length, news })
    }
}

#[cold]
pub(super) fn malformed(bytes: usize) -> Error {
    Error::new(ErrorKind::Fabric, format_args!("a malformed message of {bytes} bytes came over the fabric"))
}
