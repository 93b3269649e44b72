//! The sender's side of a transfer inside a node.

use fabcoll_base::Result;

use super::Node;
use super::mailbox::Ack;
use super::packet::{Header, INLINE_BYTES, Kind, Packet, Pointer};
use super::share::{BUFFERED_BYTES, Sharing};
use super::slots::Slot;
use super::trade::Trade;
use crate::context::Context;
use crate::envelope::{Envelope, Waker};
use crate::memory::Memory;
use crate::span::Span;

/// A send that is over only when its ticket has been signed.
pub(super) struct OpenSend {
    pub waker: Waker,
    ticket: u16,
    slot: Option<Slot>,
    /// What to send again if the receiver refuses to read it where it lies.
    exposed: Option<(Envelope, Span)>,
}

/// A send that is over, but whose slot is still unread.
pub(super) struct Buffered {
    peer: u16,
    ticket: u16,
    slot: Slot,
}

impl Node {
    /// Says whether `waker` will be woken when the send is over. Otherwise it is already.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        context: &mut Context,
        peer: u16,
        envelope: &mut Envelope,
        result: Span,
        sharing: Sharing,
        waker: Waker,
    ) -> Result<bool> {
        if envelope.bytes() <= INLINE_BYTES {
            return self.send_inline(context, peer, envelope, result, waker);
        }
        context.counters.shared_memory_bytes += u64::from(envelope.length);
        self.send_shared(peer, envelope, result, sharing, waker)
    }

    #[inline(always)]
    pub(crate) fn send_inline(
        &mut self,
        context: &mut Context,
        peer: u16,
        envelope: &Envelope,
        data: Span,
        waker: Waker,
    ) -> Result<bool> {
        context.counters.shared_memory_bytes += u64::from(envelope.length);
        let (outbox, mailbox) =
            (&mut self.neighbours[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let has_credit = outbox.spend_credit(mailbox, self.credits);
        let header = Header::new(envelope, Kind::INLINE, 0);
        if has_credit && outbox.post(mailbox, header, data.read()) {
            return Ok(false);
        }
        let packet = Packet::new(header, data.read());
        self.post_open(peer, packet, OpenSend { waker, ticket: 0, slot: None, exposed: None })
    }

    /// Sends data that is too long for a packet through a short slot of its own.
    #[inline(never)]
    pub(crate) fn send_short(
        &mut self,
        context: &mut Context,
        peer: u16,
        envelope: &Envelope,
        data: Span,
        waker: Waker,
    ) -> Result<bool> {
        context.counters.shared_memory_bytes += u64::from(envelope.length);
        let slot = self.stage_copy(context, data)?;
        let is_open = self.send_staged(peer, envelope, slot, waker)?;
        self.slots.warm_next(data.bytes(), &context.memory);
        Ok(is_open)
    }

    #[inline(never)]
    fn send_shared(
        &mut self,
        peer: u16,
        envelope: &mut Envelope,
        result: Span,
        sharing: Sharing,
        waker: Waker,
    ) -> Result<bool> {
        let sharing = if std::mem::take(&mut envelope.is_placed) { Sharing::Nothing } else { sharing };
        let (kind, pointer) = match sharing {
            Sharing::Staged(slot) => return self.send_staged(peer, envelope, slot, waker),
            Sharing::Lent(offset) => (Kind::LENT, Pointer::to(offset)),
            Sharing::Exposed => (Kind::EXPOSED, Pointer::to(result.start().addr() as u64)),
            Sharing::Traded(Trade { kind, pointer, .. }) => (kind, pointer),
            Sharing::Nothing => (Kind::PLACED, Pointer::to(0)),
        };
        let (outbox, mailbox) =
            (&mut self.neighbours[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let (header, body) = (Header::new(envelope, kind, 0), bytemuck::bytes_of(&pointer));
        let needs_buffer = matches!(kind, Kind::LENT | Kind::EXPOSED);
        if outbox.spend_credit(mailbox, self.credits) && !needs_buffer && outbox.post(mailbox, header, body) {
            outbox.gauge_distance(mailbox, &self.policy);
            return Ok(false);
        }
        let exposed = (kind == Kind::EXPOSED).then_some((*envelope, result));
        self.post_open(peer, Packet::new(header, body), OpenSend { waker, ticket: 0, slot: None, exposed })
    }

    #[inline(always)]
    fn send_staged(&mut self, peer: u16, envelope: &Envelope, slot: Slot, waker: Waker) -> Result<bool> {
        let (outbox, mailbox) =
            (&mut self.neighbours[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let is_over =
            outbox.spend_credit(mailbox, self.credits) && self.slots.bytes_in_use() <= BUFFERED_BYTES;
        let ticket = outbox.take_ticket()?;
        let (header, pointer) = (Header::new(envelope, Kind::STAGED, ticket), Pointer::to_slot(slot));
        if is_over && outbox.post(mailbox, header, bytemuck::bytes_of(&pointer)) {
            outbox.gauge_distance(mailbox, &self.policy);
            self.buffered.push(Buffered { peer, ticket, slot });
            return Ok(false);
        }
        let packet = Packet::new(header, bytemuck::bytes_of(&pointer));
        self.post_open(peer, packet, OpenSend { waker, ticket, slot: Some(slot), exposed: None })
    }

    /// A packet that finds the mailbox full moves on only while its send is waited for.
    #[inline(never)]
    fn post_open(&mut self, peer: u16, mut packet: Packet, open: OpenSend) -> Result<bool> {
        let (neighbour, mailbox) = (&mut self.neighbours[peer as usize], self.postbox.mailbox(peer as usize));
        if packet.header.ticket == 0 {
            packet.header.ticket = neighbour.outbox.take_ticket()?;
        }
        if !neighbour.outbox.post(mailbox, packet.header, packet.body()) {
            neighbour.outbox.hold_back(packet);
        }
        neighbour.outbox.gauge_distance(mailbox, &self.policy);
        neighbour.open_sends.push_back(OpenSend { ticket: packet.header.ticket, ..open });
        self.watch(peer);
        Ok(true)
    }

    /// Looks at up to `most` of a neighbour's open sends, taking them in turn, and says whether any is over.
    #[inline(never)]
    pub(super) fn collect_acks(&mut self, context: &mut Context, peer: u16, most: usize) -> Result<bool> {
        let mut moved = false;
        self.neighbours[peer as usize].outbox.flush(self.postbox.mailbox(peer as usize));
        for _ in 0..self.neighbours[peer as usize].open_sends.len().min(most) {
            let (neighbour, mailbox) =
                (&mut self.neighbours[peer as usize], self.postbox.mailbox(peer as usize));
            let Some(send) = neighbour.open_sends.pop_front() else { break };
            let Some(ack) = neighbour.outbox.collect_ack(mailbox, send.ticket) else {
                neighbour.open_sends.push_back(send);
                continue;
            };
            moved = true;
            send.slot.into_iter().for_each(|slot| self.slots.release(slot, &mut context.memory));
            match send.exposed {
                Some((envelope, data)) if ack == Ack::Refused => {
                    neighbour.has_refused = true;
                    let slot = self.stage_copy(context, data)?;
                    if self.send_staged(peer, &envelope, slot, send.waker)? {
                        continue;
                    }
                }
                Some((_, data)) => {
                    let heat = self.race.heat_of_read(data.bytes(), Some(self.is_near(peer)));
                    self.race.hear(heat, ack == Ack::ReadSlowly);
                }
                None => {}
            }
            context.woken.push(send.waker);
        }
        Ok(moved)
    }

    /// Frees the slots of buffered sends that have been read.
    pub(super) fn reclaim(&mut self, memory: &mut Memory) {
        self.buffered.retain(|&Buffered { peer, ticket, slot }| {
            let outbox = &mut self.neighbours[peer as usize].outbox;
            let is_read = outbox.collect_ack(self.postbox.mailbox(peer as usize), ticket).is_some();
            if is_read {
                self.slots.release(slot, memory);
            }
            !is_read
        });
    }
}
