//! Drives the wire, and hands each packet and each completion to the transfer that it is about.

use fabcoll_base::{Error, ErrorKind, Result};

use super::Network;
use super::operations::{FIRST_TOKEN, Operation, Owner, Token};
use super::packet::{self, Body, Kind, PACKET_TAG};
use super::receive::{Arrival, News};
use super::rendezvous::Reply;
use super::wire::{Event, Posting, Remote};
use crate::context::Context;
use crate::matching::Match;
use crate::memory::{Block, Pool};

/// What the receives for packets may hold together, and the limits on their number.
const INBOX_BYTES: usize = 1 << 20;
const INBOXES: (usize, usize) = (8, FIRST_TOKEN as usize);

/// The receives for packets. Each one's token is its index; those of other operations come after.
pub(super) struct Inboxes {
    bytes: usize,
    /// The block of each that is posted.
    blocks: Vec<Option<Block>>,
    /// Those that are not.
    missing: Vec<Token>,
    /// Whether the latest poll found nothing.
    is_idle: bool,
}

impl Inboxes {
    /// They are filled in turn, so a few stay warmer than many.
    pub fn new(bytes: usize, ranks: usize, max_receives: usize) -> Self {
        let count =
            (INBOX_BYTES / bytes).min(2 * ranks).clamp(INBOXES.0, INBOXES.1).min(max_receives / 2).max(1);
        Self { bytes, blocks: vec![None; count], missing: (0..count as Token).collect(), is_idle: false }
    }

    pub fn count(&self) -> usize {
        self.blocks.len()
    }
}

impl Network {
    /// Drives the fabric once, and says whether anything happened.
    #[inline(never)]
    pub(crate) fn poll(&mut self, context: &mut Context) -> Result<bool> {
        self.wants_news = false;
        // Replacing inboxes waits until there is nothing better to do, unless they run short.
        let missing = self.inboxes.missing.len();
        if missing > 0 && (2 * missing >= self.inboxes.count() || self.inboxes.is_idle) {
            self.replace_inboxes(context)?;
        }
        self.events.clear();
        self.operations.wire.poll(&mut self.events)?;
        let mut index = 0;
        while let Some(&event) = self.events.get(index) {
            index += 1;
            match event {
                Event::Done { token, bytes } => {
                    match self.inboxes.blocks.get_mut(token as usize).and_then(Option::take) {
                        Some(block) => {
                            self.inboxes.missing.push(token);
                            self.open_packet(context, block, bytes)?;
                        }
                        None => self.end_operation(context, token)?,
                    }
                }
                Event::Landed(notice) => self.land(context, notice, true)?,
            }
        }
        self.inboxes.is_idle = index == 0;
        Ok((index > 0) | (self.operations.has_deferred() && self.operations.retry()?))
    }

    /// The same for a caller that has nothing else to do, and so has time for a receive that was held.
    #[inline(always)]
    pub(crate) fn poll_at_leisure(&mut self, context: &mut Context) -> Result<bool> {
        Ok(self.poll(context)? || self.operations.post_held()?)
    }

    #[inline(never)]
    fn replace_inboxes(&mut self, context: &mut Context) -> Result<()> {
        while let Some(&token) = self.inboxes.missing.last() {
            let block = context.memory.take(Pool::Work, self.inboxes.bytes)?;
            let into = self.local(context, block.front(self.inboxes.bytes))?;
            // SAFETY: the inbox holds the block until the receive has ended.
            if unsafe { self.operations.wire.receive(None, PACKET_TAG, into, token)? } == Posting::Later {
                context.memory.give_back(block);
                break;
            }
            self.inboxes.blocks[token as usize] = Some(block);
            self.inboxes.missing.pop();
        }
        Ok(())
    }

    #[inline(never)]
    fn end_operation(&mut self, context: &mut Context, token: Token) -> Result<()> {
        let Operation { owner, block, next, .. } = self.operations.end(token)?;
        match owner {
            Owner::Nobody => self.unattended -= 1,
            Owner::Send(id) => self.settle_send(context, id),
            Owner::Receive(id) => self.end_tagged_receive(context, id)?,
            Owner::Step(waker) => self.wake(context, Some(waker)),
        }
        block.into_iter().for_each(|block| context.memory.give_back(block));
        next.map_or(Ok(()), |next| self.operations.post(next).map(drop))
    }

    #[inline(always)]
    fn open_packet(&mut self, context: &mut Context, block: Block, bytes: usize) -> Result<()> {
        let span = block.front(bytes.min(self.inboxes.bytes));
        let parsed = packet::parse(span.read())
            .filter(|(header, ..)| (header.source() as usize) < self.contacts.ranks());
        let (header, kind, rest) = parsed.ok_or_else(|| malformed(bytes))?;
        let from = Match { peer: header.source(), key: header.label.key };
        let contact = self.contacts.of(from.peer);
        contact.credits.hear(header.consumed);
        contact.count_received();
        contact.has_spoken = true;
        self.packet_balance = self.packet_balance.wrapping_sub(1);

        let signature = header.label.signature;
        if matches!(kind, Kind::Eager | Kind::EagerSync) {
            let (length, wants_ack) = (rest.len() as u32, kind == Kind::EagerSync);
            // Made twice, so that the first stays in registers.
            let arrival = || Arrival { signature, length, news: News::Eager { block, wants_ack } };
            // An express call posts no receive, and is about to look for it.
            if self.arrivals.posted.is_empty() && self.arrivals.unexpected.has_few() {
                self.arrivals.unexpected.insert(from, arrival());
                return Ok(());
            }
            return self.arrive(context, from, arrival());
        }
        let body = bytemuck::pod_read_unaligned(rest);
        context.memory.give_back(block);
        self.take_control(context, from, Reply { signature, kind, body })
    }

    #[inline(never)]
    fn take_control(&mut self, context: &mut Context, from: Match, packet: Reply) -> Result<()> {
        let Reply { signature, kind, body: Body { address, key, length, number, freed_slots, .. } } = packet;
        self.contacts.of(from.peer).slots.give_back(freed_slots);
        if freed_slots != 0 && !self.awaiting_tags.is_empty() {
            self.resume_direct(context, from.peer)?;
        }
        let news = match kind {
            Kind::InRing => News::InRing { slots: number },
            Kind::Direct => News::Direct { slots: number, absorbed: None },
            Kind::Rts | Kind::RtsForRun => News::Rts { takes_run: kind == Kind::RtsForRun },
            Kind::Fin => return self.land(context, number, false),
            Kind::Cts | Kind::Ask | Kind::Ack => return self.take_reply(context, from, packet),
            Kind::Ring => {
                self.contacts.of(from.peer).their_ring = Some(Remote { address, key });
                return Ok(());
            }
            Kind::Recall => return self.answer_recall(context, from, signature),
            Kind::Credit | Kind::Eager | Kind::EagerSync => return Ok(()),
        };
        self.arrive(context, from, Arrival { signature, length, news })
    }
}

#[cold]
pub(super) fn malformed(bytes: usize) -> Error {
    Error::new(ErrorKind::Fabric, format_args!("a malformed message of {bytes} bytes came over the fabric"))
}
