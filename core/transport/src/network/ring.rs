//! The ring protocol: the sender writes the data, unasked, into slots of a registered ring that the receiver
//! keeps for it, and a packet says which.
//!
//! It applies up to the model's `medium_limit`, where data is written. It costs a write, a message and one
//! latency. The receiver copies the data out or reduces straight from the ring, and the sender copies only
//! what is not registered. Rings go to the first peers that prove frequent. Any other peer, and one whose ring
//! is full, falls back to a rendezvous.

use fabcoll_base::Result;

use super::Network;
use super::packet::malformed;
use super::packet::{Body, Kind};
use super::slots::SLOTS;
use super::wire::skip;
use crate::context::Context;
use crate::envelope::Envelope;
use crate::memory::{Origin, Pool};

/// A peer gets a ring at this many rendezvous that one would have spared.
const FREQUENT: u32 = 3;
/// What a rank's rings may hold together, unless an eighth of the locked-memory limit is less.
const RING_BYTES: usize = 6 << 20;

impl Network {
    /// Says whether the data has been sent.
    pub(super) fn try_ring(&mut self, context: &mut Context, id: u32) -> Result<bool> {
        let envelope = self.sends[id as usize].envelope;
        let Some(ring) = self.contacts.of(envelope.peer.job_rank).their_ring else { return Ok(false) };
        let Some(slots) = self.take_room(&envelope, None) else { return Ok(false) };
        let to = skip(ring, slots.trailing_zeros() as usize * self.slot_bytes());
        let leaves_alone =
            self.post_write(context, id, to, Kind::InRing, slots)? && self.abilities.writes_leave_alone;
        let send = &mut self.sends[id as usize];
        if leaves_alone && send.staging.is_some() {
            send.waker = None;
            self.unattended += 1;
            context.counters.completions_awaited -= 1;
        }
        Ok(true)
    }

    pub(super) fn accept_from_ring(&mut self, context: &mut Context, id: u32, slots: u32) -> Result<()> {
        let offset = slots.trailing_zeros() as usize * self.slot_bytes();
        let receive = &mut self.receives[id as usize];
        let bytes = receive.envelope.bytes();
        let ring = self.contacts.of(receive.envelope.peer.job_rank).our_ring;
        receive.data = ring
            .filter(|ring| offset + bytes <= ring.bytes())
            .ok_or_else(|| malformed(bytes))?
            .part(offset, bytes);
        (receive.credits, receive.slots) = (1, slots);
        context.counters.staged_bytes += bytes as u64;
        self.settle_receive(context, id);
        Ok(())
    }

    /// Follows an RTS for data that would have gone through a ring.
    pub(super) fn consider_ring(&mut self, context: &mut Context, envelope: &Envelope) -> Result<()> {
        let (bytes, contact) = (SLOTS * self.slot_bytes(), self.contacts.of(envelope.peer.job_rank));
        contact.ring_requests = contact.ring_requests.saturating_add(1);
        if contact.ring_requests != FREQUENT {
            return Ok(());
        }
        let budget =
            self.operations.wire.pinning_limit().map_or(RING_BYTES, |limit| RING_BYTES.min(limit / 8));
        if (self.rings + 1) * bytes > budget {
            return Ok(());
        }
        let ring = context.memory.map(bytes, Origin::Pool(Pool::Landing))?;
        // The job can do without a ring, so a failure to register one is not final.
        let Ok(Some(reachable)) = self.as_target(context, ring) else {
            context.memory.remove_area(ring);
            return Ok(());
        };
        self.rings += 1;
        self.contacts.of(envelope.peer.job_rank).our_ring = Some(ring);
        let body = Body { address: reachable.remote.address, key: reachable.remote.key, ..Body::default() };
        self.post_request(context, envelope, Kind::Ring, body)
    }
}
