//! Transfers between the ranks of one node.
//!
//! Each is announced by a [`Letter`] in the pair's mailbox. The data is inside the letter, in a slot of
//! the sender's, in a shared buffer that the sender lends, or already in a shared buffer that the
//! receiver offered. Sending never waits. A send with credit is complete at once; any other carries a
//! ticket and is complete when the receiver signs it, which is all that a plan may count on.

mod distance;
mod inbox;
mod letter;
mod outbox;
mod ring;
mod slots;

use std::sync::atomic::{Ordering, fence};

use inbox::Inbox;
pub(super) use letter::{INLINE_BYTES, Letter};
use outbox::Outbox;
use slots::Slots;
pub(super) use slots::{SHORT_BYTES, Slot, Staging};

use super::Caches;
use super::header::{Envelope, Header, Kind};
use crate::shm::{Arena, ArenaName, PeerArena, Postbox};
use crate::{Error, ErrorKind, Result};

/// Slots that may be unread before senders wait. It keeps a pipeline inside the processor's cache.
const BUFFERED_BYTES: usize = 512 << 10;
/// Slots that are written through the cache are quickest if the same few are used again and again.
const WARM_SLOTS: usize = 4;
/// Short ones are warmed ahead of their use, so their receipts can be read less often.
const SHORT_SLOTS: usize = 16;
/// Shorter slots are quicker warm than from the ring.
const WORTH_RING: usize = 8 << 10;
/// On a node with more ranks than this, most pairs never exchange a letter.
const WARM_MAILBOXES: usize = 16;
pub(super) const CACHE_LINE: usize = 64;

/// This rank's connections to the ranks of its node, which are numbered from 0 in job order.
pub(crate) struct NodeLink {
    index: usize,
    postbox: Postbox,
    peers: Vec<Peer>,
    slots: Slots,
    /// Sends that are complete, but whose slots are still unread.
    buffered: Vec<Pending>,
    credits: u64,
    /// Whether it matters how far away a peer is.
    has_chiplets: bool,
}

struct Peer {
    rank: usize,
    arena: PeerArena,
    postbox: Postbox,
    inbox: Inbox,
    outbox: Outbox,
}

/// Where a send's data is.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Inline(&'a [u8]),
    Staged(Slot),
    /// At this offset of this rank's arena, which must not change until the send is complete.
    Lent(u64),
    Placed,
}

/// A send whose ticket has not been signed yet.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    peer: u16,
    ticket: u16,
    slot: Option<Slot>,
}

impl NodeLink {
    /// `ranks` has the job rank and arena of everyone on the node, and this rank is at `index`.
    pub fn open(
        postbox: Postbox,
        index: usize,
        ranks: &[(usize, ArenaName)],
        credits: usize,
        caches: Caches,
    ) -> Result<Self> {
        let open = |&(rank, name): &(usize, ArenaName)| {
            let (arena, postbox) =
                PeerArena::open(name, ranks.len()).map_err(|cause| unmappable(rank, cause))?;
            Ok(Peer { rank, arena, postbox, inbox: Inbox::default(), outbox: Outbox::default() })
        };
        let peers = ranks.iter().map(open).collect::<Result<_>>()?;
        Ok(Self {
            index,
            postbox,
            peers,
            slots: Slots::new(caches.ring_bytes),
            buffered: Vec::new(),
            credits: credits as u64,
            has_chiplets: caches.has_chiplets,
        })
    }

    /// Touches the pages that the first sends would otherwise wait for.
    pub(super) fn warm_up(&mut self, arena: &mut Arena) -> Result<()> {
        if self.peers.len() <= WARM_MAILBOXES {
            for index in (0..self.peers.len()).filter(|index| *index != self.index) {
                self.postbox.warm_up(index);
                self.peers[index].postbox.warm_up(self.index);
            }
        }
        if self.peers.len() > 1 { self.slots.warm_up(arena) } else { Ok(()) }
    }

    /// Whether the peer may be on another chiplet.
    #[inline]
    pub(super) fn is_far(&self, peer: u16) -> bool {
        self.has_chiplets && !self.peers[peer as usize].outbox.distance.is_near()
    }

    /// A slot that the sends to all its readers will share.
    #[inline]
    pub(super) fn stage(&mut self, staging: Staging, arena: &mut Arena) -> Result<Slot> {
        // Receipts are read only now and then, since each look costs a cache miss.
        if self.slots.bytes_in_use() + staging.bytes > BUFFERED_BYTES {
            self.reclaim();
        }
        if staging.bytes >= WORTH_RING
            && !staging.is_streamed
            && let Some(slot) = self.slots.take_from_ring(staging, arena)?
        {
            return Ok(slot);
        }
        let turn = if staging.is_short() { SHORT_SLOTS } else { WARM_SLOTS };
        let has_cooled = !staging.is_streamed && self.slots.count_in_use() % turn == turn - 1;
        if has_cooled || !self.slots.has_free(staging) {
            self.reclaim();
        }
        self.slots.take_from_pool(staging, arena)
    }

    /// Follows the sends of a slot, while this rank would otherwise only wait.
    #[inline]
    pub(super) fn expect_another_slot(&self, bytes: usize) {
        self.slots.warm_next(bytes);
    }

    /// Posts a send, and returns what to wait for unless it is already complete.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        peer: u16,
        envelope: &Envelope,
        payload: Payload,
    ) -> Result<Option<Pending>> {
        let (outbox, mailbox) = (&mut self.peers[peer as usize].outbox, self.postbox.mailbox(peer as usize));
        let has_credit = outbox.spend_credit(mailbox, self.credits);
        let (slot, completes) = match payload {
            Payload::Inline(_) | Payload::Placed => (None, has_credit),
            Payload::Staged(slot) => (Some(slot), has_credit && self.slots.bytes_in_use() <= BUFFERED_BYTES),
            Payload::Lent(_) => (None, false),
        };
        let ticket = if completes && slot.is_none() { 0 } else { outbox.take_ticket()? };
        let letter = match payload {
            Payload::Inline(data) => Letter::holding(envelope.header(Kind::INLINE, ticket), data),
            Payload::Staged(slot) => Letter::pointing(envelope.header(Kind::STAGED, ticket), slot.offset),
            Payload::Lent(offset) => Letter::pointing(envelope.header(Kind::LENT, ticket), offset),
            Payload::Placed => Letter::pointing(envelope.header(Kind::PLACED, ticket), 0),
        };
        if !outbox.post(mailbox, &letter) {
            // It moves on only while a step waits for it.
            return Ok(Some(Pending { peer, ticket: outbox.hold_back(letter)?, slot }));
        }
        if ticket != 0 && self.has_chiplets {
            outbox.gauge_distance(mailbox);
        }
        let pending = Pending { peer, ticket, slot };
        if completes && slot.is_some() {
            self.buffered.push(pending);
        }
        Ok((!completes).then_some(pending))
    }

    /// Whether the receiver has consumed a send. Once it says so, `pending` is spent.
    #[inline]
    pub(super) fn is_complete(&mut self, pending: Pending) -> bool {
        let peer = pending.peer as usize;
        let signed = self.peers[peer].outbox.collect_receipt(self.postbox.mailbox(peer), pending.ticket);
        if let Some(slot) = pending.slot.filter(|_| signed) {
            self.slots.release(slot);
        }
        signed
    }

    fn reclaim(&mut self) {
        let mut buffered = std::mem::take(&mut self.buffered);
        buffered.retain(|pending| !self.is_complete(*pending));
        self.buffered = buffered;
    }

    /// Moves the transfer's letter into `letter`, if it has come.
    #[inline(always)]
    pub(super) fn receive(&mut self, peer: u16, envelope: &Envelope, letter: &mut Letter) -> Result<bool> {
        let Peer { inbox, postbox, .. } = &mut self.peers[peer as usize];
        if !inbox.find(postbox.mailbox(self.index), &envelope.address, letter) {
            return Ok(false);
        }
        envelope.check(&letter.header).map(|()| true)
    }

    /// Where a received letter's data is, unless it is already in place. Valid until `consume`.
    #[inline(always)]
    pub(super) fn data(&mut self, peer: u16, letter: &Letter) -> Result<Option<*const u8>> {
        match letter.header.kind {
            Kind::INLINE => Ok(Some(letter.body.as_ptr())),
            Kind::PLACED => Ok(None),
            _ => self.locate(peer, letter).map(|start| Some(start.cast_const())),
        }
    }

    /// Follows the read of a letter's data. A lender that fails gets its buffer back at once, and may
    /// have changed it meanwhile.
    #[inline(always)]
    pub(super) fn check_lender(&self, peer: u16, letter: &Letter) -> Result<()> {
        if letter.header.kind == Kind::LENT {
            let Peer { rank, postbox, .. } = &self.peers[peer as usize];
            fence(Ordering::Acquire);
            if postbox.aborted().load(Ordering::Relaxed) {
                return Err(Error::peer_failed(*rank));
            }
        }
        Ok(())
    }

    /// Tells the sender that a letter's data has been read.
    #[inline(always)]
    pub(super) fn consume(&mut self, peer: u16, letter: &Letter) {
        let Peer { inbox, postbox, .. } = &mut self.peers[peer as usize];
        inbox.consume(postbox.mailbox(self.index), letter);
    }

    /// Lets the sender write the transfer at `offset` of this rank's arena. It may not notice in time.
    #[inline(never)]
    pub(super) fn offer(&mut self, peer: u16, envelope: &Envelope, offset: u64) {
        let letter = Letter::pointing(envelope.header(Kind::OFFER, 0), offset);
        self.peers[peer as usize].outbox.post(self.postbox.mailbox(peer as usize), &letter);
    }

    /// Where the receiver has offered to have the transfer written, if we have seen such an offer.
    #[inline]
    pub(super) fn take_offer(&mut self, peer: u16, envelope: &Envelope) -> Result<Option<*mut u8>> {
        let Peer { inbox, postbox, .. } = &mut self.peers[peer as usize];
        let Some(letter) = inbox.take_offer(postbox.mailbox(self.index), &envelope.address) else {
            return Ok(None);
        };
        envelope.check(&letter.header)?;
        self.locate(peer, &letter).map(Some)
    }

    #[inline]
    fn locate(&mut self, peer: u16, letter: &Letter) -> Result<*mut u8> {
        let Peer { rank, arena, .. } = &mut self.peers[peer as usize];
        arena.locate(letter.offset(), letter.header.length as usize).map_err(|cause| unmappable(*rank, cause))
    }

    /// Moves every letter out of the mailboxes, so that [`unclaimed`](Self::unclaimed) sees them.
    pub(super) fn drain(&mut self) {
        for Peer { inbox, postbox, .. } in &mut self.peers {
            inbox.drain(postbox.mailbox(self.index));
        }
    }

    /// The sender and header of each letter that no step has claimed yet.
    pub(super) fn unclaimed(&self) -> impl Iterator<Item = (usize, &Header)> {
        self.peers.iter().flat_map(|peer| peer.inbox.unclaimed().map(|header| (peer.rank, header)))
    }

    pub(super) fn slot_pool(&mut self) -> &mut super::pool::Pool {
        &mut self.slots.pool
    }

    /// Withdraws this rank's word for the memory it has lent.
    pub(super) fn abort(&self) {
        self.postbox.aborted().store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }
}

#[cold]
fn unmappable(rank: usize, cause: std::io::Error) -> Error {
    let message = format!(
        "cannot map the shared memory of rank {rank}: {cause}; if ranks may not open each other's files in \
         /proc, give each its own FABCOLL_NODE"
    );
    Error::new(ErrorKind::System, message).blaming(rank)
}
