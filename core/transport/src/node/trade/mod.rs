//! Two ranks that answer each other send their data back in the slots that they have just read.
//!
//! A read can move a slot's lines into the reader's cache. Its owner would have to fetch them back before it could
//! write again, while the reader can write at once. So the owner *loans* the slot, and the reader keeps it until it
//! *returns* it with data of its own, or gives it up by signing the loan's ticket. Nothing ever waits for a loan.

use fabcoll_base::{Error, ErrorKind, Result};

use super::Node;
use super::mailbox::Ack;
use super::packet::{Header, Kind, Pointer};
use super::receive::Receive;
use super::slots::{SHORT_BYTES, SlotKind, SlotRequest};
use crate::USUAL_ENTRIES;
use crate::memory::{Block, Memory, Pool};
use crate::span::{PAGE, Span};

/// What a rank keeps of all its peers' slots. More would have left its own cache.
const KEPT_BYTES: usize = 512 << 10;
/// Peers that have fallen silent may hold all of it. This rank then trades only in the slots of others.
const LOANED_BYTES: usize = 2 * KEPT_BYTES;
/// After a refusal, so many loans are not tried, since looking for slots that were given up costs cache misses.
const RESPITE: u8 = 16;
/// How far a peer's sends may run ahead of the answers that they lead to.
const MOST_UNANSWERED: u8 = 8;

pub(super) struct Trades {
    loans: Vec<Loan>,
    loaned_bytes: usize,
    /// Oldest first.
    kept: Vec<Kept>,
    kept_bytes: usize,
    respite: u8,
    /// The receive whose slot the running step reads.
    pub reading: Option<u32>,
}

struct Loan {
    peer: u16,
    ticket: u16,
    block: Block,
    bytes: usize,
}

struct Kept {
    peer: u16,
    ticket: u16,
    room: Span,
    bytes: usize,
}

/// A slot to fill, and what tells its reader of it.
#[derive(Clone, Copy)]
pub(crate) struct Trade {
    pub(super) span: Span,
    pub(super) kind: Kind,
    pub(super) pointer: Pointer,
}

impl Trades {
    pub fn new() -> Self {
        let (loans, kept) = (Vec::with_capacity(USUAL_ENTRIES), Vec::with_capacity(USUAL_ENTRIES));
        Self { loans, loaned_bytes: 0, kept, kept_bytes: 0, respite: 0, reading: None }
    }
}

impl Trade {
    fn returning(span: Span, ticket: u16) -> Self {
        let pointer = Pointer { loan: ticket, ..Pointer::to((span.start().addr() % PAGE) as u64) };
        Self { span, kind: Kind::RETURNED, pointer }
    }
}

impl Loan {
    fn offer(&self, skew: usize, bytes: usize, memory: &Memory) -> Trade {
        let (room, span) = (self.block.span().bytes() as u32, self.block.span().part(skew, bytes));
        debug_assert_eq!(span.start().addr() % PAGE, skew);
        let position = memory.offset(span).expect("slots are in the arena");
        Trade {
            span,
            kind: Kind::LOANED,
            pointer: Pointer { loan: self.ticket, room, ..Pointer::to(position) },
        }
    }
}

/// The sender's side.
impl Node {
    /// Counts a send to one peer as an answer if that has lately sent this rank a slot, and says whether it did.
    #[inline]
    pub(super) fn count_answer(&mut self, peer: u16, bytes: usize) -> bool {
        let unanswered = &mut self.neighbours[peer as usize].unanswered;
        let is_answer = *unanswered > 0
            && is_tradable(bytes)
            && self.policy.slots.is_none_or(|forced| forced == SlotKind::Cached);
        *unanswered -= u8::from(is_answer);
        is_answer
    }

    /// A slot for an answer: the one that it `is_computed` from, another of the peer's, or else a loan unless streaming
    /// is wanted.
    pub(super) fn trade(
        &mut self,
        peer: u16,
        request: SlotRequest,
        is_computed: bool,
        memory: &mut Memory,
    ) -> Result<Option<Trade>> {
        let SlotRequest { bytes, skew, kind, .. } = request;
        let in_place = if is_computed { self.answer_in_place(peer, bytes, memory)? } else { None };
        match in_place.or_else(|| self.take_kept(peer, skew, bytes)) {
            None if kind != SlotKind::Streamed => self.loan(peer, skew, bytes, memory),
            found => Ok(found),
        }
    }

    /// The slot that the running step reads, if the peer has traded it. Each line is then written while it is in the
    /// first-level cache.
    fn answer_in_place(&mut self, peer: u16, bytes: usize, memory: &Memory) -> Result<Option<Trade>> {
        let Some(id) = self.trades.reading else { return Ok(None) };
        let Receive { peer: from, packet, .. } = &self.receives[id as usize];
        let (kind, read) = (packet.header.kind, packet.pointer());
        if *from != peer || packet.header.length as usize != bytes {
            return Ok(None);
        }
        let skew = read.position as usize % PAGE;
        let trade = match kind {
            Kind::LOANED => {
                Trade::returning(self.neighbours[peer as usize].locate(read.position, bytes)?, read.loan)
            }
            Kind::RETURNED => self.trades.loans[self.find_loan(peer, read)?].offer(skew, bytes, memory),
            _ => return Ok(None),
        };
        self.receives[id as usize].packet.header.kind = Kind::ANSWERED;
        Ok(Some(trade))
    }

    /// The latest of the peer's slots that has room for `bytes` from `skew` on.
    fn take_kept(&mut self, peer: u16, skew: usize, bytes: usize) -> Option<Trade> {
        let Trades { kept, kept_bytes, .. } = &mut self.trades;
        let latest = kept.iter().rposition(|kept| kept.peer == peer && skew + bytes <= kept.room.bytes())?;
        let Kept { ticket, room, bytes: held, .. } = kept.remove(latest);
        *kept_bytes -= held;
        Some(Trade::returning(room.part(skew, bytes), ticket))
    }

    /// A slot of this rank's that the peer may keep, unless too many are out.
    fn loan(&mut self, peer: u16, skew: usize, bytes: usize, memory: &mut Memory) -> Result<Option<Trade>> {
        if self.trades.respite > 0 {
            self.trades.respite -= 1;
            return Ok(None);
        }
        if self.trades.loaned_bytes + bytes > LOANED_BYTES || memory.next_free(Pool::Slots, bytes).is_none() {
            self.reclaim(memory);
            self.reclaim_loans(memory);
        }
        if self.trades.loaned_bytes + bytes > LOANED_BYTES {
            self.trades.respite = RESPITE;
            return Ok(None);
        }
        let ticket = self.neighbours[peer as usize].outbox.take_ticket()?;
        let loan = Loan { peer, ticket, block: memory.take(Pool::Slots, bytes)?, bytes };
        let trade = loan.offer(skew, bytes, memory);
        self.trades.loans.push(loan);
        self.trades.loaned_bytes += bytes;
        Ok(Some(trade))
    }

    /// Frees the slots that peers have given up.
    fn reclaim_loans(&mut self, memory: &mut Memory) {
        let Trades { loans, loaned_bytes, .. } = &mut self.trades;
        loans.retain(|&Loan { peer, ticket, block, bytes }| {
            let outbox = &mut self.neighbours[peer as usize].outbox;
            let is_given_up = outbox.collect_ack(self.postbox.mailbox(peer as usize), ticket).is_some();
            if is_given_up {
                *loaned_bytes -= bytes;
                memory.give_back(block);
            }
            !is_given_up
        });
    }
}

/// The reader's side.
impl Node {
    /// The data in a slot that has been returned.
    #[inline(never)]
    pub(super) fn returned(&self, peer: u16, pointer: Pointer, bytes: usize) -> Result<Span> {
        let loan = &self.trades.loans[self.find_loan(peer, pointer)?];
        Ok(loan.block.span().part(pointer.position as usize, bytes))
    }

    /// Follows the read of any packet's data.
    #[inline(always)]
    pub(super) fn settle_trade(
        &mut self,
        peer: u16,
        header: Header,
        pointer: Pointer,
        memory: &mut Memory,
    ) -> Result<()> {
        let bytes = header.length as usize;
        if is_tradable(bytes) { self.settle(peer, header.kind, pointer, bytes, memory) } else { Ok(()) }
    }

    #[inline(never)]
    fn settle(
        &mut self,
        peer: u16,
        kind: Kind,
        pointer: Pointer,
        bytes: usize,
        memory: &mut Memory,
    ) -> Result<()> {
        match kind {
            Kind::LOANED => self.keep(peer, pointer, bytes)?,
            Kind::RETURNED => {
                let Loan { ticket, block, bytes, .. } =
                    self.trades.loans.remove(self.find_loan(peer, pointer)?);
                self.neighbours[peer as usize].outbox.free_ticket(ticket);
                self.trades.loaned_bytes -= bytes;
                memory.give_back(block);
            }
            Kind::STAGED if pointer.has_one_reader == 1 => {}
            Kind::ANSWERED => {}
            _ => return Ok(()),
        }
        let unanswered = &mut self.neighbours[peer as usize].unanswered;
        *unanswered = MOST_UNANSWERED.min(*unanswered + 1);
        Ok(())
    }

    fn keep(&mut self, peer: u16, pointer: Pointer, bytes: usize) -> Result<()> {
        let start = pointer.position / PAGE as u64 * PAGE as u64;
        let room = self.neighbours[peer as usize].locate(start, pointer.room as usize)?;
        let Trades { kept, kept_bytes, .. } = &mut self.trades;
        kept.push(Kept { peer, ticket: pointer.loan, room, bytes });
        *kept_bytes += bytes;
        while *kept_bytes > KEPT_BYTES {
            let oldest = kept.remove(0);
            *kept_bytes -= oldest.bytes;
            self.neighbours[oldest.peer as usize].postbox.mailbox(self.index).sign(oldest.ticket, Ack::Read);
        }
        Ok(())
    }

    fn find_loan(&self, peer: u16, pointer: Pointer) -> Result<usize> {
        let found =
            self.trades.loans.iter().rposition(|loan| (loan.peer, loan.ticket) == (peer, pointer.loan));
        found.ok_or_else(|| {
            Error::new(ErrorKind::System, "a rank of this node returned a slot that it did not have")
        })
    }
}

/// A short slot is fetched back ahead of its use.
#[inline]
fn is_tradable(bytes: usize) -> bool {
    (SHORT_BYTES..=KEPT_BYTES / 2).contains(&bytes)
}

#[cfg(test)]
mod tests;
