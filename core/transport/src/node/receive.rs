//! The receiver's side of a transfer inside a node.

use bytemuck::Zeroable;
use fabcoll_base::Result;
use fabcoll_kernels::idle_for;

use super::mailbox::{Ack, HEADER_WORDS};
use super::packet::{FIRST_LINE_BYTES, Header, INLINE_BYTES, Kind, Packet, Pointer};
use super::race::Leg;
use super::{Neighbour, Node, WORTH_SHARING, single_copy};
use crate::context::{Context, Peek};
use crate::envelope::{Envelope, Waker};
use crate::matching::Match;
use crate::memory::{Block, Origin, Pool};
use crate::span::{AreaId, Span};

pub(super) struct Receive {
    envelope: Envelope,
    peer: u16,
    /// Until the data has arrived.
    waker: Option<Waker>,
    destination: Option<Span>,
    /// Holds data that was read from the sender's process, and has no destination.
    copy: Option<Block>,
    packet: Packet,
}

impl Receive {
    pub fn awaited(&self) -> Option<(Waker, u32)> {
        Some((self.waker?, self.envelope.peer.job_rank))
    }
}

impl Node {
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        context: &mut Context,
        peer: u16,
        envelope: &Envelope,
        destination: Option<Span>,
        waker: Waker,
    ) -> Result<u32> {
        let (waker, packet) = (Some(waker), Packet::zeroed());
        let id = self.receives.insert(Receive {
            envelope: *envelope,
            peer,
            waker,
            destination,
            copy: None,
            packet,
        }) as u32;
        if let Some(packet) = self.matcher.unexpected.take(Match::of(envelope)) {
            return self.accept(context, id, &packet).map(|()| id);
        }
        self.expect(peer, Match::of(envelope), id);
        if let Some(destination) = destination.filter(|span| span.bytes() >= WORTH_SHARING) {
            self.offer(context, peer, envelope, destination);
        }
        Ok(id)
    }

    #[inline(always)]
    fn expect(&mut self, peer: u16, wanted: Match, id: u32) {
        self.matcher.posted.insert(wanted, id);
        self.neighbours[peer as usize].expected += 1;
        self.watch(peer);
    }

    /// Lets the sender write into a shared buffer. Only one that computes the data gains by that.
    #[inline(never)]
    fn offer(&mut self, context: &Context, peer: u16, envelope: &Envelope, destination: Span) {
        let is_computed =
            envelope.label.signature.collective().is_some_and(|collective| collective.reduces());
        if is_computed
            && context.memory.origin(destination) == Some(Origin::Heap)
            && let Some(offset) = context.memory.offset(destination)
        {
            let (header, pointer) = (Header::new(envelope, Kind::OFFER, 0), Pointer::to(offset));
            let mailbox = self.postbox.mailbox(peer as usize);
            self.neighbours[peer as usize].outbox.post(mailbox, header, bytemuck::bytes_of(&pointer));
        }
    }

    /// Takes the next packet out of a neighbour's mailbox, if there is one.
    #[inline(always)]
    pub(super) fn take_packet(&mut self, context: &mut Context, peer: u16) -> Result<bool> {
        let neighbour = &mut self.neighbours[peer as usize];
        let mailbox = neighbour.postbox.mailbox(self.index);
        if neighbour.reader.peek(mailbox).is_none() {
            return Ok(false);
        }
        let mut packet = Packet::zeroed();
        neighbour.reader.take(mailbox, bytemuck::cast_mut(&mut packet));
        if packet.header.kind == Kind::OFFER {
            neighbour.offers.keep(&packet);
            return Ok(true);
        }
        let arrived = Match { peer: neighbour.job_rank, key: packet.header.label.key };
        match self.matcher.posted.take(arrived) {
            Some(id) => {
                neighbour.expected -= 1;
                self.accept(context, id, &packet)?;
            }
            None => self.matcher.unexpected.insert(arrived, packet),
        }
        Ok(true)
    }

    #[inline(always)]
    fn accept(&mut self, context: &mut Context, id: u32, packet: &Packet) -> Result<()> {
        let receive = &mut self.receives[id as usize];
        context.check(
            &receive.envelope,
            receive.waker,
            &packet.header.label.signature,
            packet.header.length,
        )?;
        receive.packet = *packet;
        if packet.header.kind == Kind::EXPOSED && !self.pull(context, id)? {
            return Ok(());
        }
        context.counters.shared_memory_receives += 1;
        context.woken.extend(self.receives[id as usize].waker.take());
        Ok(())
    }

    /// Copies data out of the sender's process. If the system forbids that, the sender is asked for a slot.
    #[inline(never)]
    fn pull(&mut self, context: &mut Context, id: u32) -> Result<bool> {
        let Receive { peer, envelope, .. } = self.receives[id as usize];
        let heat = self.heat_of_read(peer, &envelope);
        self.time_receive(peer, envelope, Leg::SingleCopy);
        let (receive, bytes) = (&mut self.receives[id as usize], envelope.bytes());
        let into = match receive.destination {
            Some(destination) => destination,
            None => receive.copy.insert(context.memory.take(Pool::Work, bytes)?).front(bytes),
        };
        let neighbour = &mut self.neighbours[peer as usize];
        neighbour.process = neighbour.process.or_else(|| single_copy::identify(neighbour.postbox.owner()));
        let is_read = neighbour
            .process
            .is_some_and(|process| single_copy::read(process, receive.packet.pointer().position, into));
        self.race.stop();
        neighbour.check_lender()?;
        let how = match is_read {
            true if self.race.objects_to_single_copy(heat) => Ack::ReadSlowly,
            true => Ack::Read,
            false => Ack::Refused,
        };
        neighbour.acknowledge(self.index, receive.packet.header, how);
        if !is_read {
            // What the system has refused once would only look quick.
            self.policy.single_copy = self.policy.single_copy.or(Some(false));
            receive.copy.take().into_iter().for_each(|block| context.memory.give_back(block));
            let wanted = Match::of(&receive.envelope);
            self.expect(peer, wanted, id);
        }
        Ok(is_read)
    }

    #[inline(always)]
    pub(crate) fn data(&mut self, id: u32) -> Result<Span> {
        if self.receives[id as usize].packet.header.kind.has_slot() {
            let Receive { peer, envelope, ref packet, .. } = self.receives[id as usize];
            let (kind, pointer) = (packet.header.kind, packet.pointer());
            self.time_receive(peer, envelope, Leg::SlotRead(pointer.slot_kind()));
            return self.locate_slot(peer, kind, pointer, envelope.bytes());
        }
        let Receive { envelope, peer, destination, copy, packet, .. } = &mut self.receives[id as usize];
        match packet.header.kind {
            Kind::INLINE => {
                let body = &mut packet.body[..envelope.bytes()];
                // SAFETY: the receive stays where it is until another is begun or released.
                Ok(unsafe { Span::new(body.as_mut_ptr(), body.len(), AreaId::NONE) })
            }
            Kind::LENT => self.neighbours[*peer as usize].locate(packet.pointer().position, envelope.bytes()),
            _ => Ok(copy.map(|block| block.front(envelope.bytes())).or(*destination).unwrap_or_default()),
        }
    }

    #[inline(always)]
    fn locate_slot(&mut self, peer: u16, kind: Kind, pointer: Pointer, bytes: usize) -> Result<Span> {
        match kind {
            Kind::STAGED => self.neighbours[peer as usize].locate(pointer.position, bytes),
            _ => self.locate_traded(peer, kind, pointer, bytes),
        }
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let Receive { peer, copy, packet, .. } = &self.receives[id as usize];
        self.race.stop();
        let neighbour = &mut self.neighbours[*peer as usize];
        match packet.header.kind {
            Kind::EXPOSED => copy.iter().for_each(|block| context.memory.give_back(*block)),
            kind => {
                if kind == Kind::LENT {
                    neighbour.check_lender()?;
                }
                neighbour.acknowledge(self.index, packet.header, Ack::Read);
            }
        }
        let (peer, header, pointer) = (*peer, packet.header, packet.pointer());
        self.receives.remove(id as usize);
        self.settle_trade(peer, header, pointer, &mut context.memory)
    }
}

/// So many looks at a mailbox take as long as one poll of a fabric.
const LOOKS_IN_TRY: u32 = 16;

/// See [`crate::express`].
impl Node {
    /// A miss to a far peer takes at least half as long as one to memory, so the wait is no longer than such a miss.
    #[inline(always)]
    pub(crate) fn hold_off(&mut self, peer: u16) {
        let outbox = &mut self.neighbours[peer as usize].outbox;
        outbox.gauge_distance(self.postbox.mailbox(peer as usize), &self.policy);
        if outbox.distance.verdict() == Some(false) {
            idle_for(self.policy.memory_ticks / 2);
        }
    }

    #[inline(always)]
    pub(crate) fn peek(&mut self, peer: u16, envelope: &Envelope, tries: u32) -> Result<Peek> {
        if self.matcher.unexpected.get(Match::of(envelope)).is_some() {
            return Ok(Peek::Unusual);
        }
        let Neighbour { reader, postbox, .. } = &mut self.neighbours[peer as usize];
        let mailbox = postbox.mailbox(self.index);
        let is_long = (FIRST_LINE_BYTES + 1..=INLINE_BYTES).contains(&envelope.bytes());
        let Some(cell) = reader.watch(mailbox, tries * LOOKS_IN_TRY, is_long) else {
            return Ok(Peek::NotYet);
        };
        let header = Header::in_cell(cell);
        // Posting a receive on account of an offer would make another, for the peer's next call to find.
        if header.kind == Kind::OFFER {
            reader.pop(mailbox);
            return Ok(Peek::NotYet);
        }
        if header.label.key != envelope.label.key || !envelope.agrees(&header.label.signature, header.length)
        {
            return Ok(Peek::Unusual);
        }
        let body = &cell[HEADER_WORDS..];
        Ok(match header.kind {
            Kind::INLINE => {
                // SAFETY: the writer leaves the cell alone until it is popped, and the span is only read.
                let whole = unsafe { Span::new(body.as_ptr().cast_mut().cast(), INLINE_BYTES, AreaId::NONE) };
                Peek::Here(whole.part(0, envelope.bytes()))
            }
            kind if kind.has_slot() => {
                let pointer = Pointer::in_cell(cell);
                Peek::Here(self.locate_slot(peer, kind, pointer, envelope.bytes())?)
            }
            _ => Peek::Unusual,
        })
    }

    #[inline(always)]
    pub(crate) fn consume(&mut self, context: &mut Context, peer: u16) -> Result<()> {
        let neighbour = &mut self.neighbours[peer as usize];
        let (reader, mailbox) = (&mut neighbour.reader, neighbour.postbox.mailbox(self.index));
        let cell = reader.peek(mailbox).expect("nothing takes a packet between its peek and its consumption");
        let (header, pointer) = (Header::in_cell(cell), Pointer::in_cell(cell));
        reader.pop(mailbox);
        neighbour.acknowledge(self.index, header, Ack::Read);
        context.counters.shared_memory_receives += 1;
        self.settle_trade(peer, header, pointer, &mut context.memory)
    }
}

impl Neighbour {
    #[inline(always)]
    fn acknowledge(&mut self, reader: usize, header: Header, how: Ack) {
        let ticket = Some(header.ticket).filter(|ticket| *ticket != 0);
        self.reader.consume(self.postbox.mailbox(reader), ticket, how);
    }
}
