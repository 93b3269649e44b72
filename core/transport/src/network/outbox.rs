//! Puts packets on the wire.

use bytemuck::Zeroable;
use fabcoll_base::Result;
use fabcoll_kernels::copy_slice;

use super::Network;
use super::operations::{Action, Operation, Owner, Token};
use super::packet::{Body, Header, Kind, PACKET_TAG};
use super::wire::{LocalBuffer, Posting};
use crate::context::Context;
use crate::envelope::{Envelope, Label};
use crate::memory::{Block, Pool};
use crate::span::Span;

/// A packet that is yet to be sent.
#[derive(Clone, Copy)]
pub(super) struct Draft<'a> {
    pub about: &'a Envelope,
    pub kind: Kind,
    /// What follows the header.
    pub rest: &'a [u8],
}

impl Network {
    /// Sends a packet. Unless it will now leave by itself, `owner` hears when it has, and this returns true.
    #[inline(always)]
    pub(super) fn post_packet(&mut self, context: &mut Context, draft: Draft, owner: Owner) -> Result<bool> {
        let (peer, consumed) = (draft.peer(), self.count_packet(context, draft));
        if let Some(packet) = self.injected.get_mut(..size_of::<Header>() + draft.rest.len())
            && !self.operations.is_behind(Some(peer))
        {
            draft.assemble(packet, context.rank, consumed);
            if self.operations.wire.inject(peer as usize, PACKET_TAG, packet)? == Posting::Accepted {
                return Ok(false);
            }
        }
        self.post_staged(context, draft, owner)
    }

    #[inline(never)]
    fn post_staged(&mut self, context: &mut Context, draft: Draft, owner: Owner) -> Result<bool> {
        let token = self.stage_packet(context, draft, owner)?;
        let leaves_alone = size_of::<Header>() + draft.rest.len() <= self.abilities.leaves_alone_up_to;
        if self.operations.post(token)? && leaves_alone || matches!(owner, Owner::Nobody) {
            self.operations.get(token).owner = Owner::Nobody;
            self.unattended += 1;
            return Ok(false);
        }
        context.counters.completions_awaited += 1;
        Ok(true)
    }

    /// Sends a packet that goes on with `data`, which the wire reads until `owner` hears.
    pub(super) fn post_gathered(
        &mut self,
        context: &mut Context,
        draft: Draft,
        data: Span,
        owner: Owner,
    ) -> Result<()> {
        self.count_packet(context, draft);
        let (block, head) = self.assemble_in_block(context, draft)?;
        let action = Action::Gather { peer: draft.peer(), parts: [head, self.local(context, data)?] };
        let token = self.operations.add(Operation { block: Some(block), ..Operation::new(action, owner) });
        self.operations.post(token).map(drop)
    }

    /// Counts a packet as sent, and returns the [`Header::consumed`] that it must carry.
    #[inline(always)]
    pub(super) fn count_packet(&mut self, context: &mut Context, draft: Draft) -> u32 {
        let contact = self.contacts.of(draft.peer());
        contact.reported = contact.consumed;
        contact.count_sent();
        self.packet_balance = self.packet_balance.wrapping_add(1);
        self.has_unconfirmed = true;
        context.counters.messages_sent += 1;
        contact.reported
    }

    /// Copies a packet that has just been counted into a block, and records its send.
    pub(super) fn stage_packet(
        &mut self,
        context: &mut Context,
        draft: Draft,
        owner: Owner,
    ) -> Result<Token> {
        let (block, from) = self.assemble_in_block(context, draft)?;
        let is_answered = matches!(owner, Owner::Nobody);
        let action = Action::Send { peer: draft.peer(), tag: PACKET_TAG, from, is_answered };
        Ok(self.operations.add(Operation { block: Some(block), ..Operation::new(action, owner) }))
    }

    #[inline(always)]
    fn assemble_in_block(&mut self, context: &mut Context, draft: Draft) -> Result<(Block, LocalBuffer)> {
        let bytes = size_of::<Header>() + draft.rest.len();
        let block = context.memory.take(Pool::Work, bytes)?;
        let mut packet = block.skewed(bytes);
        draft.assemble(packet.write(), context.rank, self.contacts.of(draft.peer()).reported);
        Ok((block, self.local(context, packet)?))
    }

    pub(crate) fn greet(&mut self, context: &mut Context, peers: impl Iterator<Item = u32>) -> Result<()> {
        if !self.abilities.needs_greetings {
            return Ok(());
        }
        let mut nothing = peers.map(|peer| Envelope::unasked(peer, Label::zeroed(), 0));
        nothing.try_for_each(|about| self.post_request(context, &about, Kind::Credit, Body::default()))
    }

    /// Completes the body of a packet about a transfer.
    pub(super) fn fill(&mut self, envelope: &Envelope, body: Body) -> Body {
        let contact = self.contacts.of(envelope.peer.job_rank);
        let freed_slots = std::mem::take(&mut contact.freed_slots);
        // A peer that needs others than these recalls them again.
        contact.are_slots_recalled &= freed_slots == 0;
        Body { length: envelope.length, freed_slots, ..body }
    }

    /// Like `post_packet`, for one about a transfer that carries no data.
    #[inline(never)]
    pub(super) fn post_control(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        kind: Kind,
        body: Body,
        owner: Owner,
    ) -> Result<bool> {
        let body = self.fill(envelope, body);
        self.post_packet(context, Draft::about(envelope, kind, bytemuck::bytes_of(&body)), owner)
    }

    /// Sends a packet whose answer the transfer waits for instead, or that nothing depends on.
    pub(super) fn post_request(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        kind: Kind,
        body: Body,
    ) -> Result<()> {
        self.post_control(context, envelope, kind, body, Owner::Nobody).map(drop)
    }
}

impl<'a> Draft<'a> {
    #[inline]
    pub fn about(about: &'a Envelope, kind: Kind, rest: &'a [u8]) -> Self {
        Self { about, kind, rest }
    }

    #[inline]
    pub fn peer(&self) -> u32 {
        self.about.peer.job_rank
    }

    /// The header is made in place. Copying it would wait until all earlier stores had reached their peers.
    #[inline(always)]
    fn assemble(&self, packet: &mut [u8], source: u32, consumed: u32) {
        let (start, end) = packet.split_at_mut(size_of::<Header>());
        let header = Header::new(source, self.kind, consumed, self.about.outgoing());
        start.copy_from_slice(bytemuck::bytes_of(&header));
        copy_slice(self.rest, end);
    }
}
