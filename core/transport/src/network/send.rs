//! What the senders of all protocols share.

use fabcoll_algorithms::WireProtocol;
use fabcoll_base::Result;

use super::Network;
use super::operations::{Action, Operation, Owner, Token};
use super::outbox::Draft;
use super::packet::{Body, Kind};
use super::wire::{Remote, Writes};
use crate::context::Context;
use crate::envelope::{Envelope, Waker};
use crate::memory::{Origin, StagingId};
use crate::span::Span;

/// A send that is not over, or whose staging buffer the fabric still reads.
pub(super) struct Send {
    pub envelope: Envelope,
    /// Until the send is over.
    pub waker: Option<Waker>,
    /// The data that has yet to be posted.
    pub rest: Span,
    pub staging: Option<StagingId>,
    /// How many operations and answers it waits for.
    pub holds: u32,
    /// Whether it is part of a long call on memory that stays registered, and so worth a handshake.
    pub wants_zero_copy: bool,
    /// Whether its data went unasked, under a direct tag.
    pub is_direct: bool,
}

impl Network {
    /// Says whether `waker` will be woken when the send is over. Otherwise it is already.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        result: Span,
        staging: Option<StagingId>,
        waker: Waker,
    ) -> Result<bool> {
        if envelope.bytes() <= self.longest_copied {
            return self.send_copied(context, envelope, result, waker);
        }
        self.send_long(context, envelope, result, staging, waker)
            .inspect(|is_open| self.awaited += usize::from(*is_open))
    }

    #[inline(never)]
    fn send_long(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        result: Span,
        staging: Option<StagingId>,
        waker: Waker,
    ) -> Result<bool> {
        if let Some(staging) = staging {
            context.memory.hold(staging);
            context.counters.staged_bytes += u64::from(envelope.length);
        }
        let stays_registered = matches!(context.memory.origin(result), Some(Origin::Heap | Origin::Lent(_)));
        let wants_zero_copy = stays_registered && envelope.label.signature.bytes() > self.limits.medium_limit;
        let send = Send {
            envelope: *envelope,
            waker: Some(waker),
            rest: result,
            staging,
            holds: 0,
            wants_zero_copy,
            is_direct: false,
        };
        let id = self.sends.insert(send) as u32;
        let is_sent = match self.protocol(envelope) {
            WireProtocol::Eager => self.send_gathered(context, id).map(|()| true)?,
            WireProtocol::Direct => self.try_direct(context, id)?,
            WireProtocol::Ring if !wants_zero_copy => self.try_ring(context, id)?,
            _ => false,
        };
        if !is_sent {
            self.begin_rendezvous(context, id)?;
        }
        Ok(self.sends[id as usize].waker.is_some())
    }

    /// Takes a credit and the slots for medium data, if the sender has both.
    pub(super) fn take_room(&mut self, envelope: &Envelope, tag: Option<u64>) -> Option<u32> {
        let count = match self.limits.is_offloaded(envelope.bytes()) {
            // It stays with its sender, unless the receiver has to absorb it.
            true => 1 + usize::from(self.abilities.blocks_on_unexpected),
            false => envelope.bytes().div_ceil(self.slot_bytes()),
        };
        let contact = self.contacts.of(envelope.peer.job_rank);
        if contact.credits.outstanding() >= self.credits {
            return None;
        }
        let slots = match tag {
            Some(tag) => contact.slots.take_for_tag(count, tag)?,
            None => contact.slots.take(count)?,
        };
        contact.credits.spend(1, self.credits);
        self.wants_news |= contact.slots.are_scarce() || contact.is_short_of_credits(self.credits);
        Some(slots)
    }

    /// Posts the next piece of a send's data as a tagged message.
    pub(super) fn post_tagged(&mut self, context: &mut Context, id: u32, tag: u64) -> Result<()> {
        let (peer, piece) = self.next_piece_to_send(context, id);
        let from = self.local(context, piece)?;
        context.counters.tagged_bytes += piece.bytes() as u64;
        context.counters.messages_sent += 1;
        self.contacts.of(peer).count_sent();
        let action = Action::Send { peer, tag, from, is_answered: false };
        let token = self.operations.add(Operation::new(action, Owner::Send(id)));
        self.operations.post(token).map(drop)
    }

    /// Writes the next piece of a send's data, and tells the receiver: by a notice on the write if `kind` is
    /// `Fin` and the provider can, and otherwise by a packet. Says whether all that has been posted.
    pub(super) fn post_write(
        &mut self,
        context: &mut Context,
        id: u32,
        to: Remote,
        kind: Kind,
        number: u32,
    ) -> Result<bool> {
        let (peer, piece) = self.next_piece_to_send(context, id);
        let from = self.local(context, piece)?;
        context.counters.written_bytes += piece.bytes() as u64;
        context.counters.writes_posted += 1;
        let notice = (kind == Kind::Fin && self.abilities.writes == Writes::WithNotice).then_some(number);
        let write =
            self.operations.add(Operation::new(Action::Write { peer, from, to, notice }, Owner::Send(id)));
        let (envelope, body) = (self.sends[id as usize].envelope, Body { number, ..Body::default() });
        if notice.is_some() {
            self.contacts.of(peer).count_sent();
            return self.operations.post(write);
        }
        if !self.abilities.sends_follow_writes {
            self.operations.get(write).next = Some(self.stage_notice(context, id, kind, body)?);
            return self.operations.post(write).map(|_| false);
        }
        let is_posted = self.operations.post(write)?;
        let is_open = self.post_control(context, &envelope, kind, body, Owner::Send(id))?;
        self.sends[id as usize].holds += u32::from(is_open);
        Ok(is_posted && !is_open)
    }

    fn stage_notice(&mut self, context: &mut Context, id: u32, kind: Kind, body: Body) -> Result<Token> {
        let envelope = self.sends[id as usize].envelope;
        let body = self.fill(&envelope, body);
        let draft = Draft::about(&envelope, kind, bytemuck::bytes_of(&body));
        self.count_packet(context, draft);
        self.sends[id as usize].holds += 1;
        self.stage_packet(context, draft, Owner::Send(id))
    }

    /// The send holds on until the piece's operation has ended.
    fn next_piece_to_send(&mut self, context: &mut Context, id: u32) -> (u32, Span) {
        let send = &mut self.sends[id as usize];
        send.holds += 1;
        context.counters.completions_awaited += 1;
        (send.envelope.peer.job_rank, send.rest.take_front(self.abilities.max_message))
    }

    /// Counts one of the things that a send waits for as done.
    pub(super) fn settle_send(&mut self, context: &mut Context, id: u32) {
        self.sends[id as usize].holds -= 1;
        if self.sends[id as usize].holds == 0 {
            let Send { waker, staging, is_direct, .. } = self.sends.remove(id as usize);
            self.open_direct -= usize::from(is_direct);
            staging.into_iter().for_each(|staging| context.memory.let_go(staging));
            self.unattended -= usize::from(waker.is_none());
            self.wake(context, waker);
        }
    }
}
