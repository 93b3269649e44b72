//! The rendezvous protocol: the data waits for the receiver's CTS, and then flows as a tagged message or a
//! one-sided write.
//!
//! It applies to whatever no other protocol takes. It costs two messages and two latencies, and no copy where
//! the fabric can reach both buffers. One that it cannot is staged, which is cheaper than registering it for
//! one call unless the model says otherwise. Data longer than the provider's longest message goes in pieces,
//! each under a CTS of its own.
//!
//! The receiver speaks first where it can: its CTS then travels while the sender still works. The sender
//! opens with an RTS where it might have used another protocol, or where the receiver asks for one.

use fabcoll_algorithms::WireProtocol;
use fabcoll_base::{Error, ErrorKind, Result};

use super::operations::{Action, Operation, Owner};
use super::packet::{Body, Kind, token_tag};
use super::receive::{Arrival, News};
use super::run::{self, Fate};
use super::wire::{Remote, Writes};
use super::{Network, direct};
use crate::context::Context;
use crate::envelope::Envelope;
use crate::matching::Match;
use crate::signature::Signature;

/// A packet from a receiver about a transfer.
#[derive(Clone, Copy)]
pub(super) struct Reply {
    pub signature: Signature,
    pub kind: Kind,
    pub body: Body,
}

/// The writes that one CTS has allowed. A notice is its number, above the index of a segment.
pub(super) struct Clearance {
    first: Match,
    signature: Signature,
    length: u32,
    /// A bit for each segment that has yet to land.
    open: u64,
}

/// Where only the two ends know a transfer's length, one may think it short and the other long. If each then
/// waited for the other to speak, neither would notice.
fn lengths_may_differ(envelope: &Envelope) -> bool {
    envelope.label.signature.has_private_counts() && envelope.label.key.segment == 0
}

/// The receiver's side.
impl Network {
    /// How many posted receives or notices the transfers may take up.
    fn room(&self) -> usize {
        match self.abilities.writes {
            _ if !self.limits.one_sided => {
                self.abilities.max_receives.saturating_sub(self.inboxes.count()).max(1)
            }
            Writes::WithNotice => self.abilities.max_notices.max(1),
            _ => self.abilities.max_receives.max(2 * run::LONGEST as usize),
        }
    }

    /// A place for a sender that is not ready may stay open for as long as other transfers take. So half the
    /// room is kept for senders that are ready, whose transfers always end.
    pub(super) fn has_room_to_spare(&self, wanted: usize) -> bool {
        self.room_used + wanted <= self.room() / 2
    }

    /// A quarter is kept for direct data that is on its way, behind which cleared data may queue.
    fn has_room(&self) -> bool {
        self.room_used < (3 * self.room()).div_ceil(4)
    }

    /// Begins a receive whose sender has not spoken.
    pub(super) fn invite(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let envelope = self.receives[id as usize].envelope;
        if !lengths_may_differ(&envelope) {
            if self.has_room_to_spare(1) {
                return self.clear(context, id, true);
            }
            self.post_request(context, &envelope, Kind::Ask, Body::default())?;
        }
        self.arrivals.posted.insert(Match::of(&envelope), id);
        Ok(())
    }

    pub(super) fn answer_rts(&mut self, context: &mut Context, id: u32, takes_run: bool) -> Result<()> {
        let envelope = self.receives[id as usize].envelope;
        match self.protocol(&envelope) {
            WireProtocol::Direct if self.receives[id as usize].cleared > 0 => {
                return self.clear_direct(context, id);
            }
            WireProtocol::Ring if !takes_run => self.consider_ring(context, &envelope)?,
            _ => {}
        }
        if self.has_room() {
            return self.clear(context, id, takes_run);
        }
        self.starved.push_back(id);
        Ok(())
    }

    fn clear(&mut self, context: &mut Context, id: u32, may_open_run: bool) -> Result<()> {
        self.choose_target(context, id)?;
        let stride = if may_open_run { self.open_run(id) } else { None };
        self.clear_piece(context, id, stride)
    }

    fn clear_piece(&mut self, context: &mut Context, id: u32, stride: Option<u32>) -> Result<()> {
        let (piece, envelope) = (self.next_piece(context, id)?, self.receives[id as usize].envelope);
        let segments = if stride.is_some() { run::segments(&envelope) } else { 1 };
        self.room_used += segments as usize;
        let body = if self.limits.one_sided {
            let (first, signature, length) =
                (Match::of(&envelope), envelope.label.signature, envelope.length);
            let open = u64::MAX >> (u64::BITS - segments);
            let number =
                self.clearances.insert(Clearance { first, signature, length, open }) as u32 * run::LONGEST;
            self.arrivals.posted.insert(first, id);
            let Remote { address, key } = piece.remote;
            Body { address, key, number, stride: stride.unwrap_or(0), ..Body::default() }
        } else {
            let tag = token_tag(self.operations.next_token());
            let action = Action::Receive { source: None, tag, into: piece.local };
            self.post_data_receive(action, id)?;
            Body { address: tag, ..Body::default() }
        };
        self.post_request(context, &envelope, Kind::Cts, body)
    }

    pub(super) fn post_data_receive(&mut self, action: Action, id: u32) -> Result<()> {
        let token = self.operations.add(Operation::new(action, Owner::Receive(id)));
        self.operations.post(token).map(drop)
    }

    pub(super) fn end_tagged_receive(&mut self, context: &mut Context, id: u32) -> Result<()> {
        self.contacts.of(self.receives[id as usize].envelope.peer.job_rank).count_received();
        self.room_used -= 1;
        self.end_piece(context, id)?;
        self.feed_starved(context)
    }

    /// Follows the notice of a write, which came on the write itself or in a packet.
    #[inline(never)]
    pub(super) fn land(&mut self, context: &mut Context, notice: u32, is_on_write: bool) -> Result<()> {
        let (number, index) = ((notice / run::LONGEST) as usize, notice % run::LONGEST);
        let clearance = self.clearances.get_mut(number).filter(|clearance| clearance.open >> index & 1 == 1);
        let unknown = || Error::new(ErrorKind::Fabric, "the fabric reported a write that nothing awaits");
        let Clearance { first, signature, length, open } = clearance.ok_or_else(unknown)?;
        let (from, arrival) = (
            first.later(index as u16),
            Arrival { signature: *signature, length: *length, news: News::Landed },
        );
        *open &= !(1 << index);
        if *open == 0 {
            self.clearances.remove(number);
        }
        if is_on_write {
            self.contacts.of(from.peer).count_received();
        }
        self.room_used -= 1;
        self.arrive(context, from, arrival)?;
        self.feed_starved(context)
    }

    pub(super) fn end_piece(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let receive = &self.receives[id as usize];
        if (1..receive.envelope.length).contains(&receive.cleared) {
            return self.clear_piece(context, id, None);
        }
        self.settle_receive(context, id);
        Ok(())
    }

    fn feed_starved(&mut self, context: &mut Context) -> Result<()> {
        while self.has_room()
            && let Some(id) = self.starved.pop_front()
        {
            self.clear(context, id, false)?;
        }
        Ok(())
    }
}

/// The sender's side.
impl Network {
    pub(super) fn begin_rendezvous(&mut self, context: &mut Context, id: u32) -> Result<()> {
        self.sends[id as usize].holds += 1;
        self.seek_clearance(context, id)
    }

    fn seek_clearance(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let (envelope, asks_for_run) = (self.sends[id as usize].envelope, self.asks_for_run(id));
        match self.runs.fate_of_send(&envelope) {
            Some(Fate::Cleared(body)) => return self.deliver(context, id, body),
            // The CTS for the run's first segment will decide.
            None if asks_for_run && run::index(&envelope) > 0 => {}
            _ if self.protocol(&envelope) == WireProtocol::Rendezvous && !lengths_may_differ(&envelope) => {}
            _ => {
                let kind = if asks_for_run { Kind::RtsForRun } else { Kind::Rts };
                self.post_request(context, &envelope, kind, Body::default())?;
            }
        }
        self.await_reply(context, id)
    }

    /// Whether the receiver stays silent about the send's later segments, so that a run is the sender's to ask.
    fn asks_for_run(&self, id: u32) -> bool {
        let send = &self.sends[id as usize];
        send.wants_zero_copy && self.protocol(&send.envelope) == WireProtocol::Ring
    }

    pub(super) fn await_reply(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let wanted = Match::of(&self.sends[id as usize].envelope);
        match self.replies.unexpected.take(wanted) {
            Some(reply) => self.follow_reply(context, id, reply),
            None => {
                self.replies.posted.insert(wanted, id);
                Ok(())
            }
        }
    }

    pub(super) fn take_reply(&mut self, context: &mut Context, from: Match, reply: Reply) -> Result<()> {
        match self.replies.posted.take(from) {
            Some(id) => self.follow_reply(context, id, reply),
            None => {
                self.replies.unexpected.insert(from, reply);
                Ok(())
            }
        }
    }

    fn follow_reply(&mut self, context: &mut Context, id: u32, reply: Reply) -> Result<()> {
        let (envelope, waker) = (self.sends[id as usize].envelope, self.sends[id as usize].waker);
        context.check(&envelope, waker, &reply.signature, reply.body.length)?;
        match reply.kind {
            Kind::Ask => {
                self.post_request(context, &envelope, Kind::Rts, Body::default())?;
                self.await_reply(context, id)
            }
            Kind::Cts => {
                let decides_run =
                    run::index(&envelope) == 0 && (reply.body.stride > 0 || self.asks_for_run(id));
                self.deliver(context, id, reply.body)?;
                if decides_run { self.decide_run(context, &envelope, reply.body) } else { Ok(()) }
            }
            _ => {
                self.settle_send(context, id);
                Ok(())
            }
        }
    }

    /// Lets the later segments that have been waiting for the first one's CTS go on.
    fn decide_run(&mut self, context: &mut Context, first: &Envelope, cts: Body) -> Result<()> {
        self.runs.decide(first, cts);
        for index in 1..run::segments(first) {
            if let Some(id) = self.replies.posted.take(Match::of(first).later(index as u16)) {
                self.seek_clearance(context, id)?;
            }
        }
        Ok(())
    }

    fn deliver(&mut self, context: &mut Context, id: u32, cts: Body) -> Result<()> {
        if self.limits.one_sided {
            self.post_write(
                context,
                id,
                Remote { address: cts.address, key: cts.key },
                Kind::Fin,
                cts.number,
            )?;
        } else {
            self.post_tagged(context, id, cts.address)?;
        }
        let awaits_ack = !self.limits.one_sided && direct::is_direct(cts.address);
        if self.sends[id as usize].rest.bytes() > 0 || awaits_ack {
            return self.await_reply(context, id);
        }
        self.settle_send(context, id);
        Ok(())
    }
}
