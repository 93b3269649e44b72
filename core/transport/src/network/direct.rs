//! The direct protocol: the data goes at once, as a tagged message of its own, to a receive that was posted
//! straight into its destination. A packet beside it carries the signature, without which it is not accepted.
//!
//! It applies up to the model's `medium_limit`, where data is not written and the provider matches by source. Later
//! segments go this way only if they are offloaded to the provider's own rendezvous: shorter ones would soon fill
//! the receiver's room, and the window hides their CTS. It costs two messages, one latency and no copy. A sender
//! that is out of slots waits for a CTS, and then for an acknowledgement.
//!
//! Both ends work the tag out from the key and the length, so no data can meet too short a receive. The tag
//! has only the low bits of the call's and the segment's numbers. That is enough, since a rank has only
//! [`CALL_WINDOW`] calls of a queue and a window of segments in flight, and a sender does not use a tag again
//! before the receiver has freed its slots or acknowledged the data.
//! So data that is never received, on a communicator whose id is then reused, stalls the later transfer
//! and cannot pass for it.

use fabcoll_base::Result;

use super::Network;
use super::operations::{Action, Owner};
use super::packet::{Body, Kind, TAG_BITS};
use super::receive::{Arrival, News, Receive};
use crate::context::Context;
use crate::envelope::{CALL_WINDOW, Envelope, Key, Label};
use crate::matching::Match;
use crate::signature::Signature;

/// Absorbing costs a copy. A segment often comes in the very poll that makes room for it in the window, and its step
/// then asks for it a turn or two later.
const POLLS_BEFORE_ABSORBING: u32 = 4;

/// How many bits a tag has for each of its fields, below the two of its `class`.
#[derive(Clone, Copy)]
struct TagLayout {
    class: u64,
    group: u32,
    sequence: u32,
    channel: u32,
    segment: u32,
    length: u32,
}

/// A short first segment leaves room for many communicators and channels.
const FIRST: TagLayout =
    TagLayout { class: 0b10, group: 10, sequence: 8, channel: 9, segment: 0, length: 19 };
/// It tells apart the segments of the longest window. What exceeds its narrower fields takes a rendezvous.
const ANY: TagLayout = TagLayout { class: 0b11, group: 6, sequence: 7, channel: 5, segment: 8, length: 20 };
pub(super) const LONGEST: usize = 1 << ANY.length;

const _: () = assert!(FIRST.is_sound() && ANY.is_sound());

impl TagLayout {
    const fn is_sound(self) -> bool {
        2 + self.group + self.sequence + self.channel + self.segment + self.length == TAG_BITS
            && 2 * CALL_WINDOW <= 1 << self.sequence
    }

    fn of(key: Key, length: u32) -> Self {
        if key.segment == 0 && length <= 1 << FIRST.length { FIRST } else { ANY }
    }
}

/// It looks at both ends' ids for the communicator, so that both come to the same answer. The highest channel
/// of a tag is that of messages.
pub(super) fn fits_a_tag(envelope: &Envelope) -> bool {
    let (key, layout) = (envelope.label.key, TagLayout::of(envelope.label.key, envelope.length));
    (key.group | envelope.peer.group) >> layout.group == 0
        && key.channel.wrapping_add(1) >> layout.channel == 0
}

/// `key` is the receiver's. No length is 0, so that stands for the longest.
fn tag(key: Key, length: u32) -> u64 {
    let layout = TagLayout::of(key, length);
    let fields = [
        (key.group.into(), layout.group),
        (key.sequence, layout.sequence),
        (key.channel, layout.channel),
        (key.segment.into(), layout.segment),
        (length, layout.length),
    ];
    fields
        .into_iter()
        .fold(layout.class, |tag, (value, bits)| tag << bits | u64::from(value) & ((1 << bits) - 1))
}

pub(super) fn is_direct(tag: u64) -> bool {
    tag >> (TAG_BITS - 1) == 1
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

    /// Notes data that no step has asked for yet, and that may hold up other data.
    pub(super) fn note_unasked(&mut self, from: Match) {
        self.unasked.push((from, POLLS_BEFORE_ABSORBING));
        // If the program leaves now, the watchdog must poll.
        self.has_unconfirmed = true;
    }

    /// Takes in all such data now, since the next poll may be far off.
    pub(crate) fn absorb_all(&mut self, context: &mut Context) -> Result<()> {
        self.absorb_overdue(context, POLLS_BEFORE_ABSORBING)
    }

    /// Counts so many polls, and takes in the data whose step has had its time.
    #[cold]
    pub(super) fn absorb_overdue(&mut self, context: &mut Context, polls: u32) -> Result<()> {
        self.unasked.iter_mut().for_each(|(_, left)| *left = left.saturating_sub(polls));
        while let Some(&(from, 0)) = self.unasked.first() {
            self.unasked.remove(0);
            if let Some(Arrival { signature, length, news }) = self.arrivals.unexpected.get_mut(from)
                && let News::Direct { slots, absorbed: absorbed @ None } = news
            {
                let label = Label { key: from.key, signature: *signature };
                let envelope = Envelope::unasked(from.peer, label, (*length).min(LONGEST as u32));
                let (id, slots) =
                    (self.receives.insert(Receive::new(&envelope, None, None, None)) as u32, *slots);
                *absorbed = Some(id);
                self.accept_direct(context, id, slots)?;
            }
        }
        Ok(())
    }

    /// Hands an [absorbing](Self::absorb_overdue) receive to the step that has now asked for its data.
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::envelope::MESSAGE_CHANNEL;

    #[test]
    fn all_transfers_that_can_be_in_flight_together_have_tags_of_their_own() {
        let mut tags = HashSet::new();
        for (group, channel) in [(0, 0), (63, 0), (0, 30), (0, MESSAGE_CHANNEL)] {
            for length in [1, 1 << 19, (1 << 19) + 1, LONGEST as u32] {
                for sequence in (0..2 * CALL_WINDOW as u32).map(|call| call.wrapping_sub(9)) {
                    for segment in [0, 1, 2, 128, 255] {
                        let tag = tag(Key { group, segment, channel, sequence }, length);
                        assert!(is_direct(tag) && tag >> TAG_BITS == 0 && tags.insert(tag));
                    }
                }
            }
        }
    }
}
