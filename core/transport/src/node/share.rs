//! Finds the readers on the node the cheapest way to a step's result.

use fabcoll_base::Result;

use super::race::{self, Heat, Leg, Way};
use super::slots::{SHORT_BYTES, SHORT_SLOTS, Slot, SlotKind, SlotRequest};
use super::trade::Trade;
use super::{Node, WORTH_SHARING};
use crate::context::Context;
use crate::envelope::Envelope;
use crate::memory::{Memory, Origin};
use crate::span::{Pass, Span};

/// Slots that may be unread before senders wait. It keeps a pipeline inside the processor's cache.
pub(super) const BUFFERED_BYTES: usize = 512 << 10;
/// Slots that are written through the cache are quickest if the same few are used again and again.
const WARM_SLOTS: usize = 4;

/// Where the node's other ranks find a result.
#[derive(Clone, Copy)]
pub(crate) enum Sharing {
    /// None has to fetch it.
    Nothing,
    Staged(Slot),
    Traded(Trade),
    /// At this offset of this rank's arena.
    Lent(u64),
    /// Where it lies in this process.
    Exposed,
}

impl Node {
    /// Adds to `pass` the offered buffers, and one slot for all other readers unless they can read `lasting`.
    #[inline(never)]
    pub(crate) fn share(
        &mut self,
        context: &mut Context,
        pass: &mut Pass,
        peers: &mut [Envelope],
        mut readers: usize,
        lasting: Option<Span>,
    ) -> Result<Sharing> {
        let bytes = peers[0].bytes();
        let shared = lasting
            .filter(|span| bytes >= WORTH_SHARING && context.memory.origin(*span) == Some(Origin::Heap));
        if shared.is_some() && pass.combines() {
            readers -= self.take_offers(context, pass, peers)?;
        }
        if readers == 0 {
            return Ok(Sharing::Nothing);
        }
        let mut neighbours = peers.iter().filter_map(|envelope| envelope.peer.on_node);
        let heat = Heat { bytes, is_near: neighbours.all(|peer| self.is_near(peer)), is_answer: false };
        // The next call would have to overwrite a result that a far peer has read.
        if let Some(span) =
            shared.filter(|_| !(pass.combines() && self.slot_kind(heat, pass) == SlotKind::Streamed))
            && let Some(offset) = context.memory.offset(span)
        {
            pass.keep_in_cache(span);
            return Ok(Sharing::Lent(offset));
        }
        let only_reader = if let [only] = peers { only.peer.on_node } else { None };
        let partner = only_reader.filter(|peer| self.count_answer(*peer, bytes));
        let heat = Heat { is_answer: partner.is_some(), ..heat };
        let may_expose = lasting.is_some()
            && !pass.is_streaming()
            && only_reader.is_some_and(|peer| !self.neighbours[peer as usize].has_refused);
        // Only a plain copy shows what a way costs.
        let is_timed =
            self.policy.slots.is_none() && bytes >= SHORT_BYTES && !pass.has_targets() && !pass.combines();
        let way = match self.policy.single_copy {
            Some(true) if may_expose && bytes >= WORTH_SHARING => Way::SingleCopy,
            _ if is_timed => self.race.pick(heat, may_expose && self.is_raced(&peers[0])),
            _ => Way::Slot(self.slot_kind(heat, pass)),
        };
        let Way::Slot(kind) = way else { return Ok(Sharing::Exposed) };
        let skew = if bytes < SHORT_BYTES { 0 } else { pass.skew() };
        context.counters.staged_bytes += bytes as u64;
        let request = SlotRequest { bytes, readers, skew, kind };
        if let Some(peer) = partner
            && let Some(trade) = self.trade(peer, request, pass, &mut context.memory)?
        {
            if is_timed {
                self.race.start_write(heat, SlotKind::Cached);
            }
            pass.write(trade.span);
            return Ok(Sharing::Traded(trade));
        }
        let slot = self.take_slot(request, &mut context.memory)?;
        if is_timed && !slot.is_taken_over {
            self.race.start_write(heat, kind);
        }
        if kind == SlotKind::Streamed {
            pass.stream(slot.span)
        } else {
            pass.write(slot.span)
        }
        Ok(Sharing::Staged(slot))
    }

    /// Follows the sends of a result, while this rank would otherwise only wait.
    #[inline]
    pub(crate) fn end_sharing(&mut self, context: &Context, sharing: Sharing) {
        self.race.stop();
        if let Sharing::Staged(slot) = sharing {
            self.slots.warm_next(slot.span.bytes(), &context.memory);
        }
    }

    /// Has the pass write to the buffers that readers have offered, and returns how many.
    fn take_offers(
        &mut self,
        context: &mut Context,
        pass: &mut Pass,
        peers: &mut [Envelope],
    ) -> Result<usize> {
        let mut taken = 0;
        for envelope in peers {
            let Some(peer) = envelope.peer.on_node else { continue };
            while self.take_packet(context, peer)? {}
            let neighbour = &mut self.neighbours[peer as usize];
            let Some(offer) = neighbour.offers.take(&envelope.label.key) else { continue };
            envelope.check(context.rank, &offer.header.label.signature, offer.header.length)?;
            let target = neighbour.locate(offer.pointer().position, envelope.bytes())?;
            if pass.is_streaming()
                || self.slot_kind(
                    Heat { bytes: target.bytes(), is_near: self.is_near(peer), is_answer: false },
                    pass,
                ) == SlotKind::Streamed
            {
                pass.stream(target)
            } else {
                pass.write(target)
            }
            envelope.is_placed = true;
            taken += 1;
        }
        Ok(taken)
    }

    #[inline]
    pub(super) fn is_near(&self, peer: u16) -> bool {
        self.neighbours[peer as usize].outbox.distance.verdict() == Some(true)
    }

    #[inline]
    fn slot_kind(&self, heat: Heat, pass: &Pass) -> SlotKind {
        match self.policy.slots {
            _ if heat.bytes < SHORT_BYTES => SlotKind::Cached,
            Some(forced) => forced,
            None if !heat.is_near
                && pass.combines()
                && heat.bytes >= self.policy.streams_results_from
                && !self.race.writes_stay_local(heat) =>
            {
                SlotKind::Streamed
            }
            None => self.race.leading_slot(heat),
        }
    }

    /// Whether a transfer's time counts towards the choice between slots and single copies. A single copy cannot
    /// be streamed, so it is no candidate where the call's data outgrows the cache.
    #[inline]
    fn is_raced(&self, envelope: &Envelope) -> bool {
        race::is_open_to(envelope)
            && self.policy.single_copy.is_none()
            && !self.streams(envelope.label.signature.bytes())
    }

    /// Times a receive that [is raced](Self::is_raced).
    #[inline]
    pub(super) fn time_receive(&mut self, peer: u16, envelope: Envelope, leg: Leg) {
        if self.is_raced(&envelope) {
            self.race.start(self.heat_of_read(peer, &envelope), leg);
        }
    }

    #[inline]
    pub(super) fn heat_of_read(&self, peer: u16, envelope: &Envelope) -> Heat {
        self.race.heat_of_read(envelope.bytes(), self.neighbours[peer as usize].outbox.distance.verdict())
    }

    /// A slot with a copy of `data`, for one reader.
    #[inline(always)]
    pub(super) fn stage_copy(&mut self, context: &mut Context, data: Span) -> Result<Slot> {
        let request = SlotRequest { bytes: data.bytes(), readers: 1, skew: 0, kind: SlotKind::Cached };
        context.counters.staged_bytes += data.bytes() as u64;
        self.take_slot(request, &mut context.memory).inspect(|slot| slot.span.copy_from(data))
    }

    #[inline(always)]
    fn take_slot(&mut self, request: SlotRequest, memory: &mut Memory) -> Result<Slot> {
        // Acknowledgements are read only now and then, since each look costs a cache miss.
        if self.slots.bytes_in_use() + request.bytes > BUFFERED_BYTES {
            self.reclaim(memory);
        }
        if request.kind == SlotKind::Ring
            && let Some(slot) = self.slots.take_from_ring(request, memory)?
        {
            return Ok(slot);
        }
        let turn = if request.is_short() { SHORT_SLOTS } else { WARM_SLOTS };
        let has_cooled = request.kind != SlotKind::Streamed && self.slots.count_in_use() % turn == turn - 1;
        if has_cooled || !self.slots.has_free(request, memory) {
            self.reclaim(memory);
            // Where results are streamed beside cached copies, blocks would change kind all the time.
            if request.bytes < self.policy.streams_results_from
                && !self.slots.has_free(request, memory)
                && let Some(slot) = self.slots.take_over(request, memory)
            {
                return Ok(slot);
            }
        }
        self.slots.take_from_pool(request, memory)
    }
}
