//! The sender's side of a transfer inside a node.

use fabcoll_base::Result;

use super::Node;
use super::mailbox::Ack;
use super::packet::{INLINE_BYTES, Kind, Packet};
use super::share::{BUFFERED_BYTES, Sharing};
use super::slots::Slot;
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
        let packet = Packet::holding(envelope, Kind::INLINE, data.read());
        let (outbox, mailbox) =
            (&mut self.neighbours[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let has_credit = outbox.spend_credit(mailbox, self.credits);
        if has_credit && outbox.post(mailbox, &packet) {
            return Ok(false);
        }
        self.post_open(peer, packet, OpenSend { waker, ticket: 0, slot: None, exposed: None })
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
        let (outbox, mailbox) =
            (&mut self.neighbours[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let has_credit = outbox.spend_credit(mailbox, self.credits);
        let mut open = OpenSend { waker, ticket: 0, slot: None, exposed: None };
        let is_placed = std::mem::take(&mut envelope.is_placed);
        let (mut packet, is_over) = match sharing {
            Sharing::Staged(slot) if !is_placed => {
                open.slot = Some(slot);
                let is_over = has_credit && self.slots.bytes_in_use() <= BUFFERED_BYTES;
                (Packet::staged(envelope, slot), is_over)
            }
            Sharing::Lent(offset) if !is_placed => (Packet::pointing(envelope, Kind::LENT, offset), false),
            Sharing::Exposed if !is_placed => {
                open.exposed = Some((*envelope, result));
                (Packet::pointing(envelope, Kind::EXPOSED, result.start().addr() as u64), false)
            }
            _ => (Packet::pointing(envelope, Kind::PLACED, 0), has_credit),
        };
        if is_over {
            if open.slot.is_some() {
                packet.header.ticket = outbox.take_ticket()?;
            }
            if outbox.post(mailbox, &packet) {
                outbox.gauge_distance(mailbox, &self.policy);
                self.buffered.extend(open.slot.map(|slot| Buffered {
                    peer,
                    ticket: packet.header.ticket,
                    slot,
                }));
                return Ok(false);
            }
        }
        self.post_open(peer, packet, open)
    }

    /// A packet that finds the mailbox full moves on only while its send is waited for.
    #[inline(never)]
    fn post_open(&mut self, peer: u16, mut packet: Packet, open: OpenSend) -> Result<bool> {
        let (neighbour, mailbox) = (&mut self.neighbours[peer as usize], self.postbox.mailbox(peer as usize));
        if packet.header.ticket == 0 {
            packet.header.ticket = neighbour.outbox.take_ticket()?;
        }
        if !neighbour.outbox.post(mailbox, &packet) {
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
            if let (Ack::Refused, Some((mut envelope, data))) = (ack, send.exposed) {
                neighbour.has_refused = true;
                let slot = self.stage_copy(context, data)?;
                if self.send_shared(peer, &mut envelope, data, Sharing::Staged(slot), send.waker)? {
                    continue;
                }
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
