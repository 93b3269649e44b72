//! Short transfers for a caller that has nothing else to wait for. It reads a packet where that has arrived,
//! so no receive is posted and nothing is woken.

use fabcoll_algorithms::LONGEST_EXPRESS_SLOT;
use fabcoll_base::Result;

use crate::context::Peek;
use crate::envelope::{Envelope, Waker};
use crate::node::{INLINE_BYTES, SHORT_BYTES};
use crate::span::Span;
use crate::transport::Transport;

impl Transport {
    /// Whether a transfer's data can be found by [`peek`](Self::peek).
    pub fn is_short(&self, envelope: &Envelope) -> bool {
        match (envelope.peer.on_node, &self.network) {
            (None, Some(network)) => network.is_eager(envelope),
            _ => envelope.bytes() <= LONGEST_EXPRESS_SLOT,
        }
    }

    /// Whether [short](Self::is_short) data is best copied as it is sent to each of these, with no reservation. Several
    /// readers on the node would rather share one slot.
    pub fn is_copied(&self, peers: &[Envelope]) -> bool {
        let mut in_slots = peers.iter().filter(|to| to.peer.on_node.is_some() && to.bytes() > INLINE_BYTES);
        in_slots.next().is_none_or(|only| only.bytes() < SHORT_BYTES) && in_slots.next().is_none()
    }

    /// Sends data that [is copied](Self::is_copied), and says whether `waker` will be woken when that is over. Until then
    /// the data must not change, since the provider may be the one that copies it.
    #[inline(always)]
    pub fn send_copy(&mut self, envelope: &Envelope, data: Span, waker: Waker) -> Result<bool> {
        match envelope.peer.on_node {
            Some(peer) if data.bytes() <= INLINE_BYTES => {
                self.node.send_inline(&mut self.context, peer, envelope, data, waker)
            }
            Some(peer) => self.node.send_short(&mut self.context, peer, envelope, data, waker),
            None => {
                let (network, context) = self.network();
                network.send(context, envelope, data, None, waker)
            }
        }
    }

    /// Comes between a send to this rank of the node and the first look for an answer, and waits briefly if it is far.
    /// A look takes the mailbox's line from a peer that is just about to write it, which costs both a further miss.
    #[inline(always)]
    pub fn hold_off(&mut self, peer: u16) {
        self.node.hold_off(peer);
    }

    /// Looks for a short transfer's data, up to `tries` times.
    #[inline(always)]
    pub fn peek(&mut self, envelope: &Envelope, tries: u32) -> Result<Peek> {
        match envelope.peer.on_node {
            Some(peer) => self.node.peek(peer, envelope, tries),
            None => {
                let (network, context) = self.network();
                network.peek(context, envelope, tries)
            }
        }
    }

    /// Frees data that `peek` has found.
    #[inline(always)]
    pub fn consume(&mut self, envelope: &Envelope) -> Result<()> {
        match envelope.peer.on_node {
            Some(peer) => self.node.consume(&mut self.context, peer),
            None => {
                let (network, context) = self.network();
                network.consume(context, envelope)
            }
        }
    }

    /// Takes in the packets that `peek` has passed over, without polling. Only then do they count as unclaimed.
    pub fn take_in_passed_over(&mut self) -> Result<()> {
        self.network.as_mut().map_or(Ok(()), |network| network.open_filled(&mut self.context).map(drop))
    }

    /// Whether the node's other ranks can reach a span directly.
    #[inline]
    pub fn is_shared(&self, span: Span) -> bool {
        self.context.memory.origin(span) == Some(crate::memory::Origin::Heap)
    }
}
