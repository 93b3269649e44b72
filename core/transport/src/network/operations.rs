//! The operations that are on the wire, or waiting for room on it.

use std::collections::VecDeque;

use fabcoll_base::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::packet::PACKET_TAG;
use super::wire::{LocalBuffer, Posting, Remote, Wire};
use crate::envelope::Waker;
use crate::memory::Block;

/// Names an operation until it has ended.
pub(super) type Token = u32;
/// Those below are the inboxes'.
pub(super) const FIRST_TOKEN: Token = 64;

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// If the peer's answer will be waited for, the wire need not confirm that the message has left.
    Send {
        peer: u32,
        tag: u64,
        from: LocalBuffer,
        is_answered: bool,
    },
    /// A packet whose header and data lie apart.
    Gather {
        peer: u32,
        parts: [LocalBuffer; 2],
    },
    Write {
        peer: u32,
        from: LocalBuffer,
        to: Remote,
        notice: Option<u32>,
    },
    Receive {
        source: Option<u32>,
        tag: u64,
        into: LocalBuffer,
    },
}

/// Who hears of an operation's end.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Nobody,
    Send(u32),
    Receive(u32),
    Step(Waker),
}

pub(super) struct Operation {
    pub action: Action,
    pub owner: Owner,
    /// Holds its packet.
    pub block: Option<Block>,
    /// Is posted when this one has ended.
    pub next: Option<Token>,
}

pub(super) struct Operations {
    pub wire: Box<dyn Wire>,
    open: Slab<Operation>,
    /// What the wire has put off, by peer and oldest first. A peer that is still connecting holds up no
    /// other. `None` stands for receives.
    deferred: FxHashMap<Option<u32>, VecDeque<Token>>,
    spare_queues: Vec<VecDeque<Token>>,
}

impl Operation {
    pub fn new(action: Action, owner: Owner) -> Self {
        Self { action, owner, block: None, next: None }
    }
}

impl Action {
    fn target(&self) -> Option<u32> {
        match *self {
            Self::Send { peer, .. } | Self::Gather { peer, .. } | Self::Write { peer, .. } => Some(peer),
            Self::Receive { .. } => None,
        }
    }
}

impl Operations {
    pub fn new(wire: Box<dyn Wire>) -> Self {
        let (open, deferred, spare_queues) = Default::default();
        Self { wire, open, deferred, spare_queues }
    }

    /// The token that the next operation will get.
    pub fn next_token(&self) -> Token {
        self.open.vacant_key() as Token + FIRST_TOKEN
    }

    /// Records an operation, without posting it.
    #[inline]
    pub fn add(&mut self, operation: Operation) -> Token {
        self.open.insert(operation) as Token + FIRST_TOKEN
    }

    pub fn get(&mut self, token: Token) -> &mut Operation {
        &mut self.open[index_of(token)]
    }

    /// Whether anything for this peer has been put off. Nothing may overtake that.
    #[inline]
    pub fn is_behind(&self, target: Option<u32>) -> bool {
        self.has_deferred() && self.deferred.contains_key(&target)
    }

    #[inline]
    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Posts an operation as soon as the wire has room, and says whether that was now.
    #[inline]
    pub fn post(&mut self, token: Token) -> Result<bool> {
        let action = self.open[index_of(token)].action;
        let is_posted = !self.is_behind(action.target()) && start(&mut *self.wire, action, token)?;
        if !is_posted {
            let new_queue = || self.spare_queues.pop().unwrap_or_default();
            self.deferred.entry(action.target()).or_insert_with(new_queue).push_back(token);
        }
        Ok(is_posted)
    }

    /// Posts what was put off, as far as the wire has room, and says whether it had any.
    pub fn retry(&mut self) -> Result<bool> {
        let mut moved = false;
        for queue in self.deferred.values_mut() {
            while let Some(&token) = queue.front()
                && start(&mut *self.wire, self.open[index_of(token)].action, token)?
            {
                moved = true;
                queue.pop_front();
            }
        }
        self.spare_queues
            .extend(self.deferred.extract_if(|_, queue| queue.is_empty()).map(|(_, queue)| queue));
        Ok(moved)
    }

    #[inline]
    pub fn end(&mut self, token: Token) -> Result<Operation> {
        let unknown = || Error::new(ErrorKind::Fabric, "the fabric ended an operation that nothing awaits");
        self.open.try_remove(index_of(token)).ok_or_else(unknown)
    }

    /// The steps that wait for an operation of their own, with its peer.
    pub fn awaited(&self) -> impl Iterator<Item = (Waker, u32)> {
        self.open.iter().filter_map(|(_, operation)| match operation.owner {
            Owner::Step(waker) => Some((waker, operation.action.target()?)),
            _ => None,
        })
    }
}

fn index_of(token: Token) -> usize {
    token.wrapping_sub(FIRST_TOKEN) as usize
}

#[inline]
fn start(wire: &mut dyn Wire, action: Action, token: Token) -> Result<bool> {
    // SAFETY: a `LocalBuffer` is made of a span, which the operation or its owner holds until the end.
    let posting = unsafe {
        match action {
            Action::Send { peer, tag, from, is_answered: true } => {
                wire.request(peer as usize, tag, from, token)
            }
            Action::Send { peer, tag, from, .. } => wire.send(peer as usize, tag, from, token),
            Action::Gather { peer, parts } => wire.send_gathered(peer as usize, PACKET_TAG, parts, token),
            Action::Write { peer, from, to, notice } => wire.write(peer as usize, from, to, notice, token),
            Action::Receive { source, tag, into } => {
                wire.receive(source.map(|rank| rank as usize), tag, into, token)
            }
        }
    };
    Ok(posting? == Posting::Accepted)
}
