//! Transfers between nodes.
//!
//! A transfer's length decides its protocol, so both ends know it: `eager`, `direct` or `ring`, or
//! `rendezvous`. Each has a file, which says when it applies and what it costs. `fabcoll_algorithms` has the
//! same costs as numbers, from which the limits between the protocols follow.

mod allowance;
mod contacts;
mod direct;
mod eager;
mod express;
mod fabric_wire;
mod inbox;
#[cfg(feature = "test-support")]
mod memory_wire;
mod operations;
mod outbox;
mod packet;
mod progress;
mod rails;
mod receive;
mod registration;
mod rendezvous;
mod ring;
mod run;
mod send;
mod slots;
mod wire;
#[cfg(test)]
mod wire_tests;

use std::collections::VecDeque;

use fabcoll_algorithms::{HEADER_BYTES, LONGEST_BUFFERED, Model, ProtocolLimits, WireProtocol};
use fabcoll_base::{Error, ErrorKind, Result};
use slab::Slab;

use self::contacts::Contacts;
pub use self::fabric_wire::{Directory, EndpointRecord, OpenEndpoint};
use self::inbox::Inboxes;
#[cfg(feature = "test-support")]
pub use self::memory_wire::{LOWEST_REGION_LIMIT, MemoryNetwork, Posted};
use self::operations::Operations;
#[cfg(feature = "test-support")]
pub use self::rails::join_rails;
use self::receive::{Arrival, Receive};
use self::registration::Registrations;
use self::rendezvous::{Clearance, Reply};
use self::run::Runs;
use self::send::Send;
use self::slots::SLOTS_FOR_LONGEST;
pub use self::wire::Wire;
use self::wire::{Abilities, Event, Writes};
use crate::USUAL_ENTRIES;
use crate::context::{Awaited, Traffic};
use crate::envelope::{Envelope, Label, Unclaimed};
use crate::matching::{Match, Matcher};
use crate::span::CACHE_LINE;

/// Under forced writes, the longest packet that still carries data.
const SHORTEST_EAGER_LIMIT: usize = 160;

/// This rank's connection to the ranks of other nodes.
pub struct Network {
    operations: Operations,
    abilities: Abilities,
    limits: ProtocolLimits,
    /// The longest data that is copied into its packet. Longer eager data is gathered from where it lies.
    longest_copied: usize,
    /// How many a sender has for each peer.
    credits: u32,
    contacts: Contacts,
    registrations: Registrations,
    inboxes: Inboxes,
    events: Vec<Event>,
    /// Room to put an injected packet together.
    injected: Box<[u8]>,

    receives: Slab<Receive>,
    arrivals: Matcher<Arrival>,
    sends: Slab<Send>,
    replies: Matcher<Reply>,
    /// How many direct sends are open, and those that wait for the receiver to free their tag.
    open_direct: usize,
    awaiting_tags: Vec<u32>,
    /// Direct data that is to be absorbed after so many polls, unless a step asks for it first.
    unasked: Vec<(Match, u32)>,
    /// The writes that peers have been cleared for.
    clearances: Slab<Clearance>,
    /// How many posted receives or notices the transfers take up.
    room_used: usize,
    /// Receives whose senders are ready, and that wait for room.
    starved: VecDeque<u32>,
    runs: Runs,
    rings: usize,

    /// How many wakers have yet to be woken.
    awaited: usize,
    /// Operations that nothing waits for, and that hold memory.
    unattended: usize,
    /// Whether a sender is about to run out of credits or slots.
    wants_news: bool,
    has_unconfirmed: bool,
    packet_balance: u64,
}

impl Network {
    /// `one_sided` forces long data to be written, or to be sent in tagged messages. `model` gives the limits
    /// between the protocols, and is changed to price what will really run.
    pub fn new(
        wire: Box<dyn Wire>,
        ranks: usize,
        one_sided: Option<bool>,
        credits: usize,
        model: &mut Model,
    ) -> Result<Self> {
        let abilities = wire.abilities();
        let has_writes = abilities.writes != Writes::Unsupported;
        if one_sided == Some(true) && !has_writes {
            let message = "this provider has no one-sided writes; set FABCOLL_PROTOCOL to auto or tagged";
            return Err(Error::new(ErrorKind::Config, message));
        }
        let provider = wire.costs();
        model.one_sided = one_sided.unwrap_or(provider.one_sided && has_writes);
        model.registers = abilities.needs_local_regions || model.one_sided;
        model.gathers = abilities.gathers;
        model.fill_in_from(&provider);
        let longest_unasked = abilities.max_unexpected.min(abilities.max_message);
        // Whoever forces writes wants to see them carry the data.
        let longest = if one_sided == Some(true) { SHORTEST_EAGER_LIMIT } else { abilities.longest_packet };
        model.eager_limit = model.eager_limit.clamp(SHORTEST_EAGER_LIMIT, longest).min(longest_unasked);
        let longest_medium = match (model.one_sided, abilities.matches_by_source) {
            (true, _) => abilities.max_message.min(LONGEST_BUFFERED),
            (false, true) => {
                longest_unasked.min(provider.medium_limit.clamp(LONGEST_BUFFERED, direct::LONGEST))
            }
            (false, false) => 0,
        };
        model.medium_limit = model.medium_limit.min(longest_medium);
        let limits = model.protocol_limits();
        // A short copy frees its source at once, and so spares its step the wait for a completion.
        let longest_assembled = match abilities.gathers {
            true => abilities.max_inject.max(abilities.leaves_alone_up_to).min(model.eager_limit),
            false => model.eager_limit,
        };
        Ok(Self {
            abilities,
            limits,
            longest_copied: longest_assembled.saturating_sub(HEADER_BYTES),
            credits: credits as u32,
            contacts: Contacts::new(ranks, credits as u32, abilities.max_arrivals),
            registrations: Registrations::new(wire.pinning_limit()),
            inboxes: Inboxes::new(model.eager_limit, ranks, abilities.max_receives),
            events: Vec::new(),
            injected: vec![0; abilities.max_inject.min(model.eager_limit)].into(),
            operations: Operations::new(wire),
            receives: Slab::new(),
            arrivals: Matcher::default(),
            sends: Slab::new(),
            replies: Matcher::default(),
            open_direct: 0,
            awaiting_tags: Vec::new(),
            unasked: Vec::with_capacity(USUAL_ENTRIES),
            clearances: Slab::new(),
            room_used: 0,
            starved: VecDeque::new(),
            runs: Runs::default(),
            rings: 0,
            awaited: 0,
            unattended: 0,
            wants_news: false,
            has_unconfirmed: false,
            packet_balance: 0,
        })
    }

    #[inline]
    fn protocol(&self, envelope: &Envelope) -> WireProtocol {
        match self.limits.protocol(envelope.bytes(), envelope.label.key.segment == 0) {
            WireProtocol::Direct if !direct::fits_a_tag(envelope) => WireProtocol::Rendezvous,
            protocol => protocol,
        }
    }

    fn slot_bytes(&self) -> usize {
        self.limits
            .medium_limit
            .min(LONGEST_BUFFERED)
            .div_ceil(SLOTS_FOR_LONGEST)
            .next_multiple_of(CACHE_LINE)
    }

    /// Whether data of this length is read by a processor as it is sent. An adapter reads memory as fast
    /// as it reads a cache.
    #[inline]
    pub(crate) fn reads_back(&self, bytes: usize) -> bool {
        self.abilities.copies_as_it_sends || self.limits.is_eager(bytes)
    }

    #[inline]
    pub(crate) fn is_offloaded(&self, envelope: &Envelope) -> bool {
        self.limits.is_offloaded(envelope.bytes()) && direct::fits_a_tag(envelope)
    }

    /// Whether an open send, or data of this length, waits for a handshake that goes on only when this rank polls.
    #[inline]
    pub(crate) fn has_handshakes(&self, bytes: usize) -> bool {
        !self.limits.is_offloaded(bytes) || !self.replies.posted.is_empty()
    }

    /// Whether a step waits for the network.
    #[inline]
    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited > 0
    }

    #[inline]
    pub(crate) fn needs_upkeep(&self) -> bool {
        const MOST_UNATTENDED: usize = 8;
        self.wants_news || self.unattended >= MOST_UNATTENDED
    }

    #[inline]
    pub(crate) fn has_unconfirmed(&self) -> bool {
        self.has_unconfirmed
    }

    pub(crate) fn doubt_delivery(&mut self) {
        self.has_unconfirmed = true;
    }

    pub(crate) fn take_unconfirmed(&mut self) -> bool {
        std::mem::take(&mut self.has_unconfirmed) || self.unattended > 0
    }

    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = Unclaimed> {
        let arrivals =
            self.arrivals.unexpected.iter().map(|(from, arrival)| (from, arrival.signature, false));
        let replies = self.replies.unexpected.iter().map(|(from, reply)| (from, reply.signature, true));
        arrivals.chain(replies).map(|(from, signature, is_reply)| Unclaimed {
            peer: from.peer,
            label: Label { key: from.key, signature },
            is_reply,
        })
    }

    pub(crate) fn awaited(&self) -> impl Iterator<Item = Awaited> {
        let receives = self.receives.iter().map(|(_, receive)| (receive.waker, &receive.envelope, true));
        let needs_reply = |send: &Send| {
            let lacks_ack = || self.replies.posted.get(Match::of(&send.envelope)).is_some();
            send.rest.bytes() > 0 || self.limits.is_eager(send.envelope.bytes()) && lacks_ack()
        };
        let sends = self.sends.iter().map(move |(_, send)| (send.waker, &send.envelope, needs_reply(send)));
        let transfers = receives.chain(sends).filter_map(|(waker, envelope, needs_word)| {
            Some(Awaited { waker: waker?, peer: envelope.peer.job_rank, needs_word })
        });
        transfers.chain(self.operations.awaited().map(|(waker, peer)| Awaited {
            waker,
            peer,
            needs_word: false,
        }))
    }

    pub(crate) fn traffic(&self, peer: u32) -> Traffic {
        self.contacts.get(peer).map(|contact| contact.traffic).unwrap_or_default()
    }

    pub(crate) fn packet_balance(&self) -> u64 {
        self.packet_balance
    }

    /// Takes back every buffer that is posted.
    pub(crate) fn close(&mut self) -> Result<()> {
        self.operations.wire.close()
    }

    pub(crate) fn abandon(&mut self) -> Result<()> {
        self.operations.wire.abandon()
    }
}
