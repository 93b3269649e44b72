//! The receiver's side of a transfer between nodes.

use super::mail::Draft;
use super::message::{Delivery, Grant, Message, cost, data_tag};
use super::operations::{Action, Owner, Token};
use super::{NetworkLink, Outgoing, Reach};
use crate::Result;
use crate::engine::header::{Envelope, Kind};
use crate::engine::memory::Memory;
use crate::engine::pool::Block;

/// How far a receive has come.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Incoming(State);

#[derive(Clone, Copy)]
enum State {
    AwaitingInline,
    /// These two hold the data's destination, if it can go there directly.
    AwaitingReady(Option<Reach>),
    AwaitingRoom(Option<Reach>),
    /// Without a token, the sender will say when the data is placed.
    Granted {
        token: Option<Token>,
        landing: Option<Block>,
        /// Where the pieces after this one go.
        rest: Reach,
    },
    /// A message in the work pool.
    Inline {
        block: Block,
        wants_receipt: bool,
    },
    Landed(Option<Block>),
}

impl Incoming {
    /// Where data that has arrived is, unless it went straight to its destination.
    pub fn data(&self) -> Option<*const u8> {
        match self.0 {
            State::Inline { block, .. } => Some(block.start.wrapping_add(size_of::<Message>())),
            State::Landed(Some(block)) => Some(block.start),
            _ => None,
        }
    }
}

/// Where only the two ends know a transfer's length, one may think it short and the other long. If each
/// then waited for the other to speak, neither would notice.
pub(super) fn sender_speaks_first(envelope: &Envelope) -> bool {
    envelope.signature.has_private_counts() && envelope.address.segment == 0
}

impl NetworkLink {
    /// Begins to receive.
    ///
    /// # Safety
    /// `destination` is reserved for the transfer until it has arrived or the link is closed.
    pub(in crate::engine) unsafe fn receive(
        &mut self,
        envelope: &Envelope,
        destination: Option<Reach>,
        memory: &mut Memory,
    ) -> Result<Incoming> {
        // A grant to a sender that is not ready may stay open for as long as other transfers take. So
        // half the room is kept for senders that are ready, whose grants always end.
        Ok(Incoming(if self.is_short(envelope.length) {
            State::AwaitingInline
        } else if sender_speaks_first(envelope) {
            State::AwaitingReady(destination)
        } else if self.grants_open < self.most_grants() / 2 {
            self.grant(envelope, destination, memory)?
        } else {
            self.send_request(envelope.peer, Draft::new(envelope, Kind::ASK, &[]), memory)?;
            State::AwaitingReady(destination)
        }))
    }

    /// Takes a receive as far as it can go, and says whether the data has arrived.
    pub(in crate::engine) fn advance_receive(
        &mut self,
        Incoming(state): &mut Incoming,
        envelope: &Envelope,
        memory: &mut Memory,
    ) -> Result<bool> {
        loop {
            *state = match *state {
                State::AwaitingInline => {
                    let Some(mail) = self.claim(envelope, true)? else { return Ok(false) };
                    let block = mail.block.ok_or_else(|| envelope.disagreement(&mail.header))?;
                    State::Inline { block, wants_receipt: mail.header.ticket != 0 }
                }
                State::AwaitingReady(destination) => match self.claim(envelope, true)? {
                    Some(_ready) => State::AwaitingRoom(destination),
                    None => return Ok(false),
                },
                State::AwaitingRoom(_) if self.grants_open >= self.most_grants() => return Ok(false),
                State::AwaitingRoom(destination) => self.grant(envelope, destination, memory)?,
                State::Granted { token, landing, rest } => {
                    let arrived = match token {
                        Some(token) => self.operations.collect(token, &mut memory.work).is_some(),
                        None => self.claim(envelope, true)?.is_some(),
                    };
                    if !arrived {
                        return Ok(false);
                    }
                    self.grants_open -= 1;
                    match rest.local.bytes {
                        0 => State::Landed(landing),
                        _ => self.grant_piece(envelope, landing, rest, memory)?,
                    }
                }
                State::Inline { .. } | State::Landed(_) => return Ok(true),
            };
        }
    }

    /// Frees data that has arrived and been read. Returns the receipt, if the sender wants one.
    #[inline(never)]
    pub(in crate::engine) fn consume(
        &mut self,
        Incoming(state): Incoming,
        envelope: &Envelope,
        memory: &mut Memory,
    ) -> Result<Option<Outgoing>> {
        match state {
            State::Inline { block, wants_receipt } => {
                memory.work.give_back(block);
                if wants_receipt {
                    let receipt = Draft::new(envelope, Kind::RECEIPT, &[]);
                    return Ok(Some(Outgoing::leaving(self.send_message(envelope.peer, receipt, memory)?)));
                }
                self.peers.entry(envelope.peer).or_default().credits_owed += cost(envelope.length);
            }
            State::Landed(Some(block)) => memory.landing.give_back(block),
            _ => {}
        }
        Ok(None)
    }

    fn most_grants(&self) -> usize {
        match self.delivery {
            Delivery::TAGGED => self.abilities.max_receives.saturating_sub(self.inboxes).max(1),
            Delivery::WRITE_WITH_NOTICE => self.abilities.max_notices.max(1),
            _ => usize::MAX,
        }
    }

    fn grant(
        &mut self,
        envelope: &Envelope,
        destination: Option<Reach>,
        memory: &mut Memory,
    ) -> Result<State> {
        let (landing, whole) = match destination {
            Some(reach) => (None, reach),
            None => self.take_landing(envelope.length, memory).map(|(block, reach)| (Some(block), reach))?,
        };
        self.grant_piece(envelope, landing, whole, memory)
    }

    fn grant_piece(
        &mut self,
        envelope: &Envelope,
        landing: Option<Block>,
        mut rest: Reach,
        memory: &mut Memory,
    ) -> Result<State> {
        let Reach { local, remote } = rest.take_front(self.abilities.max_message);
        let action = match self.delivery {
            Delivery::TAGGED => {
                Some(Action::Receive { tag: data_tag(self.operations.next_token()), into: local })
            }
            Delivery::WRITE_WITH_NOTICE => Some(Action::AwaitNotice),
            _ => None,
        };
        // SAFETY: the transfer holds the landing block, and the caller of `receive` vouched for the rest.
        let token = action
            .map(|action| unsafe { self.operations.submit(action, Owner::Transfer(None)) })
            .transpose()?;
        let grant = Grant {
            address: remote.address,
            key: remote.key,
            token: token.unwrap_or(0),
            delivery: self.delivery,
        };
        self.send_request(
            envelope.peer,
            Draft::new(envelope, Kind::GRANT, bytemuck::bytes_of(&grant)),
            memory,
        )?;
        self.grants_open += 1;
        Ok(State::Granted { token, landing, rest })
    }
}
