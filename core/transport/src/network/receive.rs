//! What the receivers of all protocols share.

use fabcoll_algorithms::WireProtocol;
use fabcoll_base::Result;

use super::Network;
use super::operations::Owner;
use super::packet::{Body, Header, Kind};
use super::registration::Reachable;
use super::slots::SLOTS;
use crate::context::Context;
use crate::envelope::{Envelope, Waker};
use crate::matching::Match;
use crate::memory::{Block, Pool};
use crate::signature::Signature;
use crate::span::Span;

pub(super) struct Receive {
    pub envelope: Envelope,
    /// Until the data has arrived.
    pub waker: Option<Waker>,
    pub destination: Option<Span>,
    pub stride: Option<u32>,
    /// Where the data is or will be, once that is settled.
    pub data: Span,
    /// Holds `data`, unless that is the destination or in the ring.
    pub block: Option<Block>,
    /// How many of its bytes the sender has been cleared for.
    pub cleared: u32,
    /// How many things must yet come: the data, and the header of direct data.
    pub missing: u8,
    /// What the sender gets back once the data has been read.
    pub credits: u32,
    pub slots: u32,
    pub wants_ack: bool,
}

/// Something from a sender about a transfer.
pub(super) struct Arrival {
    pub signature: Signature,
    pub length: u32,
    pub news: News,
}

pub(super) enum News {
    /// The whole packet is in the block.
    Eager {
        block: Block,
        wants_ack: bool,
    },
    InRing {
        slots: u32,
    },
    /// If no step had asked for it, a receive of the transport's own may be taking the data in.
    Direct {
        slots: u32,
        absorbed: Option<u32>,
    },
    Rts {
        takes_run: bool,
    },
    /// A write that the sender was cleared for has landed.
    Landed,
}

impl Receive {
    #[inline]
    pub fn new(
        envelope: &Envelope,
        destination: Option<Span>,
        stride: Option<u32>,
        waker: Option<Waker>,
    ) -> Self {
        Self {
            envelope: *envelope,
            waker,
            destination,
            stride,
            data: destination.unwrap_or_default(),
            block: None,
            cleared: 0,
            missing: 1,
            credits: 0,
            slots: 0,
            wants_ack: false,
        }
    }
}

impl Network {
    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        destination: Option<Span>,
        stride: Option<u32>,
        waker: Waker,
    ) -> Result<u32> {
        self.awaited += 1;
        let early = self.arrivals.unexpected.take(Match::of(envelope));
        let receive = Receive::new(envelope, destination, stride, Some(waker));
        if !self.limits.is_eager(envelope.bytes()) || early.is_some() {
            return self.receive_otherwise(context, receive, early);
        }
        let id = self.receives.insert(receive) as u32;
        self.arrivals.posted.insert(Match::of(envelope), id);
        Ok(id)
    }

    #[inline(never)]
    fn receive_otherwise(
        &mut self,
        context: &mut Context,
        receive: Receive,
        early: Option<Arrival>,
    ) -> Result<u32> {
        let envelope = receive.envelope;
        if let Some(Arrival { signature, length, news: News::Direct { absorbed: Some(id), .. } }) = early {
            context.check(&envelope, receive.waker, &signature, length)?;
            return Ok(self.adopt(context, id, receive));
        }
        let id = self.receives.insert(receive) as u32;
        let is_cleared = self.runs.covers_receive(&envelope);
        match (early, self.protocol(&envelope)) {
            (Some(arrival), _) => self.accept(context, id, arrival)?,
            (None, WireProtocol::Rendezvous) if !is_cleared => self.invite(context, id)?,
            (None, protocol) => {
                self.arrivals.posted.insert(Match::of(&envelope), id);
                if protocol == WireProtocol::Direct {
                    self.expect_direct(context, id)?;
                }
            }
        }
        Ok(id)
    }

    #[inline(always)]
    pub(super) fn arrive(&mut self, context: &mut Context, from: Match, arrival: Arrival) -> Result<()> {
        match self.arrivals.posted.take(from) {
            Some(id) => self.accept(context, id, arrival),
            None => self.keep(context, from, arrival),
        }
    }

    #[inline(never)]
    fn keep(&mut self, context: &mut Context, from: Match, mut arrival: Arrival) -> Result<()> {
        match &mut arrival.news {
            News::Eager { block, .. } => Self::compact(context, block, arrival.length)?,
            News::Direct { .. } if self.abilities.blocks_on_unexpected => self.note_unasked(from),
            _ => {}
        }
        self.arrivals.unexpected.insert(from, arrival);
        Ok(())
    }

    #[inline(always)]
    fn accept(&mut self, context: &mut Context, id: u32, arrival: Arrival) -> Result<()> {
        let receive = &mut self.receives[id as usize];
        context.check(&receive.envelope, receive.waker, &arrival.signature, arrival.length)?;
        let News::Eager { block, wants_ack } = arrival.news else {
            return self.accept_long(context, id, arrival.news);
        };
        let bytes = receive.envelope.bytes();
        (receive.data, receive.block) = (block.span().part(size_of::<Header>(), bytes), Some(block));
        (receive.credits, receive.wants_ack) = (super::eager::cost(bytes), wants_ack);
        self.settle_receive(context, id);
        Ok(())
    }

    #[inline(never)]
    fn accept_long(&mut self, context: &mut Context, id: u32, news: News) -> Result<()> {
        match news {
            News::InRing { slots } => self.accept_from_ring(context, id, slots),
            News::Direct { slots, .. } => self.accept_direct(context, id, slots),
            News::Rts { takes_run } => self.answer_rts(context, id, takes_run),
            News::Landed | News::Eager { .. } => self.end_piece(context, id),
        }
    }

    /// Counts one of the things that a receive is missing as there.
    #[inline(always)]
    pub(super) fn settle_receive(&mut self, context: &mut Context, id: u32) {
        let receive = &mut self.receives[id as usize];
        receive.missing -= 1;
        if receive.missing == 0 {
            let waker = receive.waker.take();
            self.wake(context, waker);
        }
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, context: &mut Context, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.awaited -= 1;
            context.woken.push(waker);
        }
    }

    /// Settles where the fabric puts a receive's data: in its destination if it can reach that, and otherwise
    /// in a landing block.
    pub(super) fn choose_target(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let (destination, bytes) =
            (self.receives[id as usize].destination, self.receives[id as usize].envelope.bytes());
        if destination.map(|span| self.as_target(context, span)).transpose()?.flatten().is_none() {
            let (receive, block) =
                (&mut self.receives[id as usize], context.memory.take(Pool::Landing, bytes)?);
            (receive.data, receive.block) = (block.front(bytes), Some(block));
        }
        Ok(())
    }

    /// The next piece of the [chosen](Self::choose_target) target that the provider can fill at once.
    pub(super) fn next_piece(&mut self, context: &mut Context, id: u32) -> Result<Reachable> {
        let receive = &mut self.receives[id as usize];
        let bytes = (receive.data.bytes() - receive.cleared as usize).min(self.abilities.max_message);
        let piece = receive.data.part(receive.cleared as usize, bytes);
        receive.cleared += bytes as u32;
        Ok(self.as_target(context, piece)?.expect("the target was chosen for being reachable"))
    }

    #[inline(always)]
    pub(crate) fn data(&self, id: u32) -> Span {
        self.receives[id as usize].data
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, context: &mut Context, id: u32, waker: Waker) -> Result<bool> {
        let Receive { envelope, block, credits, slots, wants_ack, .. } = self.receives.remove(id as usize);
        if let Some(block) = block {
            context.counters.staged_bytes += u64::from(envelope.length);
            context.memory.give_back(block);
        }
        if wants_ack {
            return self.acknowledge(context, &envelope, credits, waker);
        }
        self.repay(context, &envelope, credits, slots).map(|()| false)
    }

    /// Credits and slots ride on other packets. Only where none goes that way do they need one of their own.
    #[inline(always)]
    pub(super) fn repay(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        credits: u32,
        slots: u32,
    ) -> Result<()> {
        let contact = self.contacts.of(envelope.peer.job_rank);
        contact.consumed = contact.consumed.wrapping_add(credits);
        contact.freed_slots |= slots;
        let unreported = contact.consumed.wrapping_sub(contact.reported);
        let is_overdue = 2 * unreported > self.credits
            || unreported + contact.withheld >= self.credits
            || slots != 0
                && (contact.are_slots_recalled || 2 * contact.freed_slots.count_ones() as usize >= SLOTS);
        if is_overdue { self.return_credits(context, envelope) } else { Ok(()) }
    }

    #[inline(never)]
    pub(super) fn return_credits(&mut self, context: &mut Context, envelope: &Envelope) -> Result<()> {
        self.contacts.widen(envelope.peer.job_rank);
        self.post_request(context, envelope, Kind::Credit, Body::default())
    }

    #[cold]
    fn acknowledge(
        &mut self,
        context: &mut Context,
        envelope: &Envelope,
        credits: u32,
        waker: Waker,
    ) -> Result<bool> {
        self.contacts.widen(envelope.peer.job_rank);
        let contact = self.contacts.of(envelope.peer.job_rank);
        contact.consumed = contact.consumed.wrapping_add(credits);
        let is_open = self.post_control(context, envelope, Kind::Ack, Body::default(), Owner::Step(waker))?;
        self.awaited += usize::from(is_open);
        Ok(is_open)
    }
}
