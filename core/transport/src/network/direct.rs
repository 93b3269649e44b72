//! The direct protocol: the data goes at once, as a tagged message of its own, to a receive that was posted
//! straight into its destination. A packet beside it carries the signature, without which it is not accepted.
//!
//! It applies to a transfer's first segment, up to the model's `medium_limit`, where data is not written and the
//! provider matches by source. (For later segments the window hides a rendezvous.) It costs two messages, one
//! latency and no copy. A sender that is out of slots waits for a CTS, and then for an acknowledgement.
//!
//! Both ends work the tag out from the key and the length, so no data can meet too short a receive. The tag
//! has only the sequence number's low bits. That is enough, since a rank has only [`CALL_WINDOW`] calls of a
//! queue in flight, and a sender does not use a tag again before the receiver has freed its slots or acknowledged
//! the data. So data that is never received, on a communicator whose id is then reused, stalls the later transfer
//! and cannot pass for it.

use fabcoll_base::Result;

use super::Network;
use super::operations::{Action, Owner};
use super::packet::{Body, Kind, TAG_BITS};
use super::receive::Receive;
use crate::context::Context;
use crate::envelope::{CALL_WINDOW, Envelope, Key, Label};
use crate::matching::Match;
use crate::signature::Signature;

const GROUP_BITS: u32 = 10;
const SEQUENCE_BITS: u32 = 8;
const CHANNEL_BITS: u32 = 9;
const LENGTH_BITS: u32 = 19;
pub(super) const LONGEST: usize = (1 << LENGTH_BITS) - 1;

const _: () = assert!(2 + GROUP_BITS + SEQUENCE_BITS + CHANNEL_BITS + LENGTH_BITS == TAG_BITS);
const _: () = assert!(2 * CALL_WINDOW <= 1 << SEQUENCE_BITS);

/// It looks at both ends' ids for the communicator, so that both come to the same answer. The highest channel
/// of a tag is that of messages.
pub(super) fn fits_a_tag(envelope: &Envelope) -> bool {
    let Key { group, channel, .. } = envelope.label.key;
    (group | envelope.peer.group) >> GROUP_BITS == 0 && channel.wrapping_add(1) >> CHANNEL_BITS == 0
}

/// `key` is the receiver's.
fn tag(key: Key, length: u32) -> u64 {
    let fields = [
        (key.group.into(), GROUP_BITS),
        (key.sequence, SEQUENCE_BITS),
        (key.channel, CHANNEL_BITS),
        (length, LENGTH_BITS),
    ];
    fields.into_iter().fold(0b10, |tag, (value, bits)| tag << bits | u64::from(value) & ((1 << bits) - 1))
}

pub(super) fn is_direct(tag: u64) -> bool {
    tag >> (TAG_BITS - 2) == 0b10
}

impl Network {
    /// Says whether the data has been sent, or waits for its tag.
    pub(super) fn try_direct(&mut self, context: &mut Context, id: u32) -> Result<bool> {
        let envelope = self.sends[id as usize].envelope;
        let tag = tag(envelope.outgoing().key, envelope.length);
        let contact = self.contacts.of(envelope.peer.job_rank);
        if contact.slots.holds(tag) {
            self.awaiting_tags.push(id);
            return self.post_request(context, &envelope, Kind::Recall, Body::default()).map(|()| true);
        }
        // A provider matches by source only if it knew the sender when the message came. It may keep a send open until
        // that is matched, and such sends must leave room for those that their receivers wait for first.
        if !contact.has_spoken || self.open_direct >= self.abilities.max_transmits / 2 {
            return Ok(false);
        }
        let Some(slots) = self.take_room(&envelope, Some(tag)) else { return Ok(false) };
        (self.sends[id as usize].is_direct, self.open_direct) = (true, self.open_direct + 1);
        // The header goes first, for a provider on which unexpected data holds up what follows.
        let body = Body { number: slots, ..Body::default() };
        let is_open = self.post_control(context, &envelope, Kind::Direct, body, Owner::Send(id))?;
        self.sends[id as usize].holds += u32::from(is_open);
        self.post_tagged(context, id, tag).map(|()| true)
    }

    /// Follows the return of slots from `peer`.
    #[cold]
    pub(super) fn resume_direct(&mut self, context: &mut Context, peer: u32) -> Result<()> {
        let resumed =
            self.awaiting_tags.extract_if(.., |id| self.sends[*id as usize].envelope.peer.job_rank == peer);
        for id in Vec::from_iter(resumed) {
            if !self.try_direct(context, id)? {
                self.begin_rendezvous(context, id)?;
            }
        }
        Ok(())
    }

    /// Answers a sender that waits for a tag.
    #[cold]
    pub(super) fn answer_recall(
        &mut self,
        context: &mut Context,
        from: Match,
        signature: Signature,
    ) -> Result<()> {
        let contact = self.contacts.of(from.peer);
        contact.are_slots_recalled = true;
        if contact.freed_slots == 0 {
            Ok(())
        } else {
            self.return_credits(context, &Envelope::unasked(from.peer, Label { key: from.key, signature }, 0))
        }
    }

    /// Posts the receive ahead of the sender, if there is room for that.
    pub(super) fn expect_direct(&mut self, context: &mut Context, id: u32) -> Result<()> {
        if self.has_room_to_spare(1) { self.post_direct_receive(context, id) } else { Ok(()) }
    }

    fn post_direct_receive(&mut self, context: &mut Context, id: u32) -> Result<()> {
        self.choose_target(context, id)?;
        let into = self.next_piece(context, id)?.local;
        let Receive { envelope, missing, .. } = &mut self.receives[id as usize];
        *missing += 1;
        self.room_used += 1;
        let action = Action::Receive {
            source: Some(envelope.peer.job_rank),
            tag: tag(envelope.label.key, envelope.length),
            into,
        };
        self.post_data_receive(action, id)
    }

    /// Follows the header of data that is on its way.
    pub(super) fn accept_direct(&mut self, context: &mut Context, id: u32, slots: u32) -> Result<()> {
        let receive = &mut self.receives[id as usize];
        (receive.credits, receive.slots) = (1, slots);
        if receive.cleared == 0 {
            self.post_direct_receive(context, id)?;
        }
        self.settle_receive(context, id);
        Ok(())
    }

    /// Answers the RTS of a sender whose direct receive has been posted.
    pub(super) fn clear_direct(&mut self, context: &mut Context, id: u32) -> Result<()> {
        let envelope = self.receives[id as usize].envelope;
        let body = Body { address: tag(envelope.label.key, envelope.length), ..Body::default() };
        self.receives[id as usize].wants_ack = true;
        self.settle_receive(context, id);
        self.post_request(context, &envelope, Kind::Cts, body)
    }

    /// Takes in data that no step has asked for yet, and returns the receive.
    pub(super) fn absorb(
        &mut self,
        context: &mut Context,
        from: Match,
        signature: Signature,
        length: u32,
        slots: u32,
    ) -> Result<u32> {
        let envelope =
            Envelope::unasked(from.peer, Label { key: from.key, signature }, length.min(LONGEST as u32));
        let id = self.receives.insert(Receive::new(&envelope, None, None, None)) as u32;
        self.accept_direct(context, id, slots).map(|()| id)
    }

    /// Hands an [absorbing](Self::absorb) receive to the step that has now asked for its data.
    pub(super) fn adopt(&mut self, context: &mut Context, id: u32, wanted: Receive) -> u32 {
        let receive = &mut self.receives[id as usize];
        receive.envelope = wanted.envelope;
        match receive.missing {
            0 => self.wake(context, wanted.waker),
            _ => receive.waker = wanted.waker,
        }
        id
    }
}
