//! Finds the readers on the node the cheapest way to a step's result.

use fabcoll_base::Result;

use super::slots::{SHORT_BYTES, Slot, SlotRequest};
use super::{Node, WORTH_SHARING};
use crate::context::Context;
use crate::envelope::Envelope;
use crate::memory::{Memory, Origin};
use crate::span::{Pass, Span};

/// Slots that may be unread before senders wait. It keeps a pipeline inside the processor's cache.
pub(super) const BUFFERED_BYTES: usize = 512 << 10;
/// Slots that are written through the cache are quickest if the same few are used again and again.
const WARM_SLOTS: usize = 4;
/// Short ones are warmed ahead of their use, so their acknowledgements can be read less often.
const SHORT_SLOTS: usize = 16;
/// Shorter slots are quicker warm than from the ring.
const WORTH_RING: usize = 8 << 10;

/// Where the node's other ranks find a result.
#[derive(Clone, Copy)]
pub(crate) enum Sharing {
    /// None has to fetch it.
    Nothing,
    Staged(Slot),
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
        let neighbours = || peers.iter().filter_map(|envelope| envelope.peer.on_node);
        let is_streamed = bytes >= SHORT_BYTES && neighbours().any(|peer| self.is_far(peer));
        // The next call would have to overwrite a result that a far peer has read.
        if let Some(span) = shared.filter(|_| !(pass.combines() && is_streamed))
            && let Some(offset) = context.memory.offset(span)
        {
            pass.keep_in_cache(span);
            return Ok(Sharing::Lent(offset));
        }
        if let Some(span) = lasting.filter(|_| bytes >= self.policy.single_copy_from && !pass.combines())
            && peers.iter().all(|envelope| {
                envelope.peer.on_node.is_some_and(|peer| !self.neighbours[peer as usize].has_refused)
            })
        {
            pass.keep_in_cache(span);
            return Ok(Sharing::Exposed);
        }
        let slot = self
            .take_slot(SlotRequest { bytes, readers, skew: pass.skew(), is_streamed }, &mut context.memory)?;
        context.counters.staged_bytes += bytes as u64;
        if is_streamed {
            pass.stream(slot.span)
        } else {
            pass.write(slot.span)
        }
        Ok(Sharing::Staged(slot))
    }

    /// Follows the sends of a result, while this rank would otherwise only wait.
    #[inline]
    pub(crate) fn end_sharing(&self, context: &Context, sharing: Sharing) {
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
            let target = neighbour.locate(&offer)?;
            if pass.is_streaming() || self.is_far(peer) {
                pass.stream(target)
            } else {
                pass.write(target)
            }
            envelope.is_placed = true;
            taken += 1;
        }
        Ok(taken)
    }

    /// Whether the peer may be on another chiplet.
    #[inline]
    fn is_far(&self, peer: u16) -> bool {
        self.policy.has_chiplets && !self.neighbours[peer as usize].outbox.distance.is_near()
    }

    /// A slot with a copy of `data`, for one reader.
    pub(super) fn stage_copy(&mut self, context: &mut Context, data: Span) -> Result<Slot> {
        let request = SlotRequest { bytes: data.bytes(), readers: 1, skew: 0, is_streamed: false };
        context.counters.staged_bytes += data.bytes() as u64;
        self.take_slot(request, &mut context.memory).inspect(|slot| slot.span.copy_from(data))
    }

    #[inline]
    fn take_slot(&mut self, request: SlotRequest, memory: &mut Memory) -> Result<Slot> {
        // Acknowledgements are read only now and then, since each look costs a cache miss.
        if self.slots.bytes_in_use() + request.bytes > BUFFERED_BYTES {
            self.reclaim(memory);
        }
        if request.bytes >= WORTH_RING
            && !request.is_streamed
            && let Some(slot) = self.slots.take_from_ring(request, memory)?
        {
            return Ok(slot);
        }
        let turn = if request.is_short() { SHORT_SLOTS } else { WARM_SLOTS };
        let has_cooled = !request.is_streamed && self.slots.count_in_use() % turn == turn - 1;
        if has_cooled || !self.slots.has_free(request, memory) {
            self.reclaim(memory);
        }
        self.slots.take_from_pool(request, memory)
    }
}
