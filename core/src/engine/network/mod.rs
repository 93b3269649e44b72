//! Transfers between nodes.
//!
//! Short data travels inside a message, at once. With credit the send is then complete; without, it
//! waits for a receipt. Long data waits for the receiver's grant, and then flows as a tagged message or
//! a one-sided write, straight from buffer to buffer where the fabric can reach both. Data longer than
//! the provider's longest message goes in pieces, each under a grant of its own.

mod allowance;
pub(crate) mod fabric_wire;
mod mail;
#[cfg(any(test, feature = "test-support"))]
pub(crate) mod memory_wire;
mod message;
mod operations;
mod receive;
mod regions;
mod send;
pub(crate) mod wire;
#[cfg(test)]
mod wire_tests;

use fabcoll_algorithms::Model;
use rustc_hash::FxHashMap;

use allowance::Allowance;
use mail::Peer;
use message::{Delivery, Message};
use operations::Operations;
pub(super) use receive::Incoming;
pub(super) use regions::Reach;
pub(super) use send::Outgoing;
use wire::{Abilities, Wire, Writes};

use super::pool::Block;
use crate::config::Protocol;
use crate::{Error, ErrorKind, Result};

/// This rank's connection to the ranks of other nodes.
pub(crate) struct NetworkLink {
    operations: Operations,
    abilities: Abilities,
    allowance: Allowance,
    /// How this rank asks for long data to be delivered.
    delivery: Delivery,
    /// The longest data that travels inside a message.
    inline_bytes: usize,
    credits: u32,
    /// Receives for messages that should be posted, and how many of them are not.
    inboxes: usize,
    inboxes_missing: usize,
    grants_open: usize,
    pub(super) message_balance: u64,
    /// Made on first contact.
    peers: FxHashMap<u32, Peer>,
    fresh_messages: Vec<(Block, usize)>,
}

impl NetworkLink {
    pub fn new(wire: Box<dyn Wire>, protocol: Protocol, credits: usize) -> Result<Self> {
        let abilities = wire.abilities();
        let wants_writes = protocol == Protocol::Write || protocol == Protocol::Auto && abilities.hardware;
        let delivery = match abilities.writes {
            Writes::WithNotice if wants_writes => Delivery::WRITE_WITH_NOTICE,
            Writes::ThenSend if wants_writes => Delivery::WRITE_THEN_SEND,
            Writes::Unsupported if protocol == Protocol::Write => {
                let message = "this provider has no one-sided writes; set FABCOLL_PROTOCOL to auto or tagged";
                return Err(Error::new(ErrorKind::Config, message));
            }
            _ => Delivery::TAGGED,
        };
        let inline_bytes = match (protocol, abilities.hardware) {
            // Whoever forces writes wants to see them carry the data.
            (Protocol::Write, _) => 128,
            // What providers over verbs send without a handshake of their own.
            (_, true) => Model::infiniband().eager_limit - size_of::<Message>(),
            // Up to here two copies cost less than the grant's trip through the kernel.
            (_, false) => Model::tcp().eager_limit,
        };
        let inboxes = (if abilities.hardware { 64 } else { 8 }).min(abilities.max_receives / 2).max(1);
        Ok(Self {
            allowance: Allowance::new(wire.pinning_limit()),
            operations: Operations::new(wire),
            abilities,
            delivery,
            inline_bytes: inline_bytes.min(abilities.max_message - size_of::<Message>()),
            credits: credits as u32,
            inboxes,
            inboxes_missing: inboxes,
            message_balance: 0,
            grants_open: 0,
            peers: FxHashMap::default(),
            fresh_messages: Vec::new(),
        })
    }

    pub fn is_hardware(&self) -> bool {
        self.abilities.hardware
    }

    /// Whether data of this length travels inside a message.
    pub(super) fn is_short(&self, bytes: usize) -> bool {
        bytes <= self.inline_bytes
    }

    /// Takes back every buffer that is posted.
    pub(super) fn close(&mut self) -> Result<()> {
        self.operations.wire.close()
    }
}
