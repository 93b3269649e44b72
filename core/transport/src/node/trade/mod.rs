//! Two ranks that answer each other send their data back in the slots that they have just read.
//!
//! A read can move a slot's lines into the reader's cache. Its owner would have to fetch them back before it could
//! write again, while the reader can write at once. So the owner *loans* the slot, and the reader keeps it until it
//! *returns* it with data of its own, or gives it up by signing the loan's ticket. Nothing ever waits for a loan.

use fabcoll_base::{Error, ErrorKind, Result};

use super::Node;
use super::mailbox::Ack;
use super::packet::{Header, Kind, Pointer};
use super::slots::{SHORT_BYTES, SlotKind, SlotRequest};
use crate::USUAL_ENTRIES;
use crate::memory::{Block, Memory, Pool};
use crate::span::{PAGE, Pass, Span};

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
    reading: Option<Reading>,
}

/// The traded slot that was located last, until it has been read.
struct Reading {
    peer: u16,
    kind: Kind,
    ticket: u16,
    span: Span,
    is_answered: bool,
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
    /// Counts a send to one peer as an answer if the peer has lately sent this rank a slot, and says whether it did.
    #[inline]
    pub(super) fn count_answer(&mut self, peer: u16, bytes: usize) -> bool {
        let unanswered = &mut self.neighbours[peer as usize].unanswered;
        let is_answer = *unanswered > 0
            && is_tradable(bytes)
            && self.policy.slots.is_none_or(|forced| forced == SlotKind::Cached);
        *unanswered -= u8::from(is_answer);
        is_answer
    }

    /// A slot for an answer: the one that the pass combines, another of the peer's, or else a loan unless streaming is
    /// wanted.
    pub(super) fn trade(
        &mut self,
        peer: u16,
        request: SlotRequest,
        pass: &Pass,
        memory: &mut Memory,
    ) -> Result<Option<Trade>> {
        let SlotRequest { bytes, skew, kind, .. } = request;
        let source = self.answer_over_source(peer, pass, memory)?;
        match source.or_else(|| self.take_kept(peer, skew, bytes)) {
            None if kind != SlotKind::Streamed => self.loan(peer, skew, bytes, memory),
            found => Ok(found),
        }
    }

    /// The peer's traded slot, if the pass combines it into a result. Each line is then written while it is in the
    /// first-level cache.
    fn answer_over_source(&mut self, peer: u16, pass: &Pass, memory: &Memory) -> Result<Option<Trade>> {
        let is_source = |read: &&mut Reading| read.peer == peer && pass.can_overwrite(read.span);
        let Some(read) = self.trades.reading.as_mut().filter(is_source) else { return Ok(None) };
        read.is_answered = true;
        let Reading { kind, ticket, span, .. } = *read;
        if kind == Kind::LOANED {
            return Ok(Some(Trade::returning(span, ticket)));
        }
        let loan = &self.trades.loans[self.find_loan(peer, ticket)?];
        Ok(Some(loan.offer(span.start().addr() % PAGE, span.bytes(), memory)))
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
    /// The data in a slot that has been loaned or returned.
    #[inline(never)]
    pub(super) fn locate_traded(
        &mut self,
        peer: u16,
        kind: Kind,
        pointer: Pointer,
        bytes: usize,
    ) -> Result<Span> {
        let span = if kind == Kind::LOANED {
            self.neighbours[peer as usize].locate(pointer.position, bytes)?
        } else {
            let loan = &self.trades.loans[self.find_loan(peer, pointer.loan)?];
            loan.block.span().part(pointer.position as usize, bytes)
        };
        self.trades.reading = Some(Reading { peer, kind, ticket: pointer.loan, span, is_answered: false });
        Ok(span)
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
        let is_this = |read: &mut Reading| (read.peer, read.kind, read.ticket) == (peer, kind, pointer.loan);
        match kind {
            _ if self.trades.reading.take_if(is_this).is_some_and(|read| read.is_answered) => {}
            Kind::LOANED => self.keep(peer, pointer, bytes)?,
            Kind::RETURNED => {
                let Loan { ticket, block, bytes, .. } =
                    self.trades.loans.remove(self.find_loan(peer, pointer.loan)?);
                self.neighbours[peer as usize].outbox.free_ticket(ticket);
                self.trades.loaned_bytes -= bytes;
                memory.give_back(block);
            }
            Kind::STAGED if pointer.has_one_reader == 1 => {}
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

    fn find_loan(&self, peer: u16, ticket: u16) -> Result<usize> {
        let found = self.trades.loans.iter().rposition(|loan| (loan.peer, loan.ticket) == (peer, ticket));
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
