//! Drives the wire, and hands each packet and each completion to the transfer that it is about.

use fabcoll_base::Result;

use super::Network;
use super::operations::{Operation, Owner, Token};
use super::packet::{self, Body, Header, Kind, malformed};
use super::receive::{Arrival, News};
use super::rendezvous::Reply;
use super::wire::{Event, Remote};
use crate::context::Context;
use crate::matching::Match;
use crate::span::Span;

impl Network {
    /// Drives the fabric once, and says whether anything happened.
    #[inline(never)]
    pub(crate) fn poll(&mut self, context: &mut Context) -> Result<bool> {
        Ok(self.collect(context)? | self.open_filled(context)?)
    }

    /// A poll that leaves eager packets in their inboxes. Apart from their credits, they have then yet to arrive.
    #[inline(always)]
    pub(super) fn collect(&mut self, context: &mut Context) -> Result<bool> {
        self.wants_news = false;
        if self.inboxes.should_be_posted() {
            self.post_inboxes(context)?;
        }
        self.events.clear();
        self.operations.wire.poll(&mut self.events)?;
        let mut index = 0;
        while let Some(&event) = self.events.get(index) {
            index += 1;
            match event {
                Event::Done { token, bytes } => match self.inboxes.end(token, bytes) {
                    Some(packet) => self.take_packet(context, token, packet)?,
                    None => self.end_operation(context, token)?,
                },
                Event::Landed(notice) => self.land(context, notice, true)?,
            }
        }
        self.inboxes.is_lull = index == 0;
        if !self.unasked.is_empty() {
            self.absorb_overdue(context, 1)?;
        }
        Ok((index > 0) | (self.operations.has_deferred() && self.operations.retry()?))
    }

    #[inline(always)]
    fn take_packet(&mut self, context: &mut Context, token: Token, packet: Span) -> Result<()> {
        let header =
            Header::of(packet.read()).filter(|header| (header.source() as usize) < self.contacts.ranks());
        let header = header.ok_or_else(|| malformed(packet.bytes()))?;
        self.contacts.of(header.source()).credits.hear(header.consumed);
        if header.is_eager() {
            self.inboxes.leave(token);
            return Ok(());
        }
        self.open_packet(context, token, packet)
    }

    /// Says whether any packet had been left in its inbox.
    #[inline(always)]
    pub(crate) fn open_filled(&mut self, context: &mut Context) -> Result<bool> {
        let mut has_opened = false;
        while let Some((token, packet)) = self.inboxes.first_filled() {
            self.open_packet(context, token, packet)?;
            has_opened = true;
        }
        Ok(has_opened)
    }

    #[inline(never)]
    fn end_operation(&mut self, context: &mut Context, token: Token) -> Result<()> {
        let Operation { owner, block, next, .. } = self.operations.end(token)?;
        match owner {
            Owner::Nobody => self.unattended -= 1,
            Owner::Send(id) => self.settle_send(context, id),
            Owner::Receive(id) => self.end_tagged_receive(context, id)?,
            Owner::Step(waker) => self.wake(context, Some(waker)),
        }
        block.into_iter().for_each(|block| context.memory.give_back(block));
        next.map_or(Ok(()), |next| self.operations.post(next).map(drop))
    }

    #[inline(never)]
    fn open_packet(&mut self, context: &mut Context, token: Token, packet: Span) -> Result<()> {
        self.inboxes.clear(token);
        let (header, kind, rest) = packet::parse(packet.read()).ok_or_else(|| malformed(packet.bytes()))?;
        let (from, signature) =
            (Match { peer: header.source(), key: header.label.key }, header.label.signature);
        self.count_arrival(from.peer);
        if matches!(kind, Kind::Eager | Kind::EagerSync) {
            let news =
                News::Eager { block: self.inboxes.take_block(token), wants_ack: kind == Kind::EagerSync };
            return self.arrive(context, from, Arrival { signature, length: rest.len() as u32, news });
        }
        self.take_control(context, from, Reply { signature, kind, body: bytemuck::pod_read_unaligned(rest) })
    }

    #[inline(always)]
    pub(super) fn count_arrival(&mut self, peer: u32) {
        let contact = self.contacts.of(peer);
        contact.count_received();
        contact.has_spoken = true;
        self.packet_balance = self.packet_balance.wrapping_sub(1);
    }

    #[inline(never)]
    fn take_control(&mut self, context: &mut Context, from: Match, packet: Reply) -> Result<()> {
        let Reply { signature, kind, body: Body { address, key, length, number, freed_slots, .. } } = packet;
        self.contacts.of(from.peer).slots.give_back(freed_slots);
        if freed_slots != 0 && !self.awaiting_tags.is_empty() {
            self.resume_direct(context, from.peer)?;
        }
        let news = match kind {
            Kind::InRing => News::InRing { slots: number },
            Kind::Direct => News::Direct { slots: number, absorbed: None },
            Kind::Rts | Kind::RtsForRun => News::Rts { takes_run: kind == Kind::RtsForRun },
            Kind::Fin => return self.land(context, number, false),
            Kind::Cts | Kind::Ask | Kind::Ack => return self.take_reply(context, from, packet),
            Kind::Ring => {
                self.contacts.of(from.peer).their_ring = Some(Remote { address, key });
                return Ok(());
            }
            Kind::Recall => return self.answer_recall(context, from, signature),
            Kind::Credit | Kind::Eager | Kind::EagerSync => return Ok(()),
        };
        self.arrive(context, from, Arrival { signature, length, news })
    }
}
