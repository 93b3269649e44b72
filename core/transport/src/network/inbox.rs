//! The receives for packets, which are always posted. A packet stays in its inbox until it is opened or read.

use fabcoll_base::Result;

use super::Network;
use super::operations::{FIRST_TOKEN, Token};
use super::packet::{Header, PACKET_TAG};
use super::wire::{LocalBuffer, Posting};
use crate::context::Context;
use crate::envelope::Envelope;
use crate::memory::{Block, Pool};
use crate::span::Span;

/// What the inboxes may hold together, and the limits on their number.
const INBOX_BYTES: usize = 1 << 20;
const INBOXES: (usize, usize) = (8, FIRST_TOKEN as usize);

/// Each one's token is its index, and its bit in the sets. Those of other operations come after.
pub(super) struct Inboxes {
    bytes: usize,
    all: Vec<Inbox>,
    posted: usize,
    /// Those that hold an eager packet.
    filled: u64,
    /// Those that wait to be posted.
    empty: u64,
    /// Whether posting them would delay nothing, since the latest poll found nothing or an answer is on its way.
    pub is_lull: bool,
}

const _: () = assert!(FIRST_TOKEN <= u64::BITS);

#[derive(Clone, Copy, Default)]
struct Inbox {
    /// None at first, and after a packet has been kept with its block.
    room: Option<(Block, LocalBuffer)>,
    packet: Span,
}

impl Inboxes {
    /// They are filled in turn, so a few stay warmer than many.
    pub fn new(bytes: usize, ranks: usize, max_receives: usize) -> Self {
        let count = (INBOX_BYTES / bytes.next_power_of_two())
            .min(2 * ranks)
            .clamp(INBOXES.0, INBOXES.1)
            .min(max_receives / 2)
            .max(1);
        let (all, empty) = (vec![Inbox::default(); count], u64::MAX >> (u64::BITS as usize - count));
        Self { bytes, all, posted: 0, filled: 0, empty, is_lull: false }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    #[inline(always)]
    fn are_scarce(&self) -> bool {
        2 * self.posted <= self.count()
    }

    /// Whether packets that were left take up too many.
    #[inline(always)]
    pub fn are_clogged(&self) -> bool {
        self.filled != 0 && self.empty == 0 && self.are_scarce()
    }

    #[inline(always)]
    pub fn should_be_posted(&self) -> bool {
        self.empty != 0 && (self.is_lull || self.are_scarce())
    }

    /// Follows the end of an operation, and returns the packet if that was an inbox's. It must then be
    /// [left](Self::leave) there or [cleared](Self::clear).
    #[inline(always)]
    pub fn end(&mut self, token: Token, bytes: usize) -> Option<Span> {
        let inbox = self.all.get_mut(token as usize)?;
        let packet = inbox.room.as_ref()?.0.front(bytes.min(self.bytes));
        (inbox.packet, self.posted) = (packet, self.posted - 1);
        Some(packet)
    }

    #[inline(always)]
    pub fn leave(&mut self, token: Token) {
        self.filled |= 1 << token;
    }

    /// Any packet that was left.
    #[inline(always)]
    pub fn first_filled(&self) -> Option<(Token, Span)> {
        tokens_in(self.filled).next().map(|token| (token, self.all[token as usize].packet))
    }

    /// The packet that was left for exactly this transfer.
    #[inline(always)]
    pub fn find(&self, envelope: &Envelope) -> Option<(Token, Span)> {
        for token in tokens_in(self.filled) {
            let packet = self.all[token as usize].packet;
            if Header::leads(packet.read(), envelope) {
                return Some((token, packet));
            }
        }
        None
    }

    /// Its packet is good until the next poll.
    #[inline(always)]
    pub fn clear(&mut self, token: Token) {
        self.filled &= !(1 << token);
        self.empty |= 1 << token;
    }

    /// For a packet that is to outlive that.
    #[inline(always)]
    pub fn take_block(&mut self, token: Token) -> Block {
        self.all[token as usize].room.take().expect("an inbox with a packet has a block").0
    }
}

#[inline(always)]
fn tokens_in(mut set: u64) -> impl Iterator<Item = Token> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(lowest)
    })
}

impl Network {
    #[inline(always)]
    pub(super) fn post_inboxes(&mut self, context: &mut Context) -> Result<()> {
        for token in tokens_in(self.inboxes.empty) {
            let into = match self.inboxes.all[token as usize].room {
                Some((_, into)) => into,
                None => self.furnish_inbox(context, token)?,
            };
            // SAFETY: the inbox holds the block until the receive has ended.
            if unsafe { self.operations.wire.receive(None, PACKET_TAG, into, token)? } == Posting::Later {
                break;
            }
            self.inboxes.empty &= !(1 << token);
            self.inboxes.posted += 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn furnish_inbox(&mut self, context: &mut Context, token: Token) -> Result<LocalBuffer> {
        let block = context.memory.take(Pool::Work, self.inboxes.bytes)?;
        let into = self.local(context, block.front(self.inboxes.bytes))?;
        self.inboxes.all[token as usize].room = Some((block, into));
        Ok(into)
    }
}
