//! A queue of short packets from one rank to another, with acknowledgements coming back.
//!
//! A packet's first byte is its flag, so a reader that finds a short packet has fetched all of it. Each
//! line has one writer, and the writer looks at the reader's lines only when it seems to be out of room.
//! The file stands alone, so that `loom` can check it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU8, AtomicU64};

#[cfg(not(loom))]
use fabcoll_kernels::prefetch_for_writing;
#[cfg(loom)]
use loom::sync::atomic::{AtomicU8, AtomicU64};

/// The words in a packet: two cache lines, of which a short packet uses one.
pub const WORDS: usize = 16;
pub const HEADER_WORDS: usize = 4;
const WORDS_IN_LINE: usize = 8;
const CELLS: usize = if cfg!(loom) { 2 } else { 64 };
/// Tickets are reused lowest first, so all but the first page of acknowledgements normally stays untouched.
pub const TICKETS: usize = if cfg!(loom) { 2 } else { (24 << 10) - 128 };

/// The low byte of the first word: the lap of the ring, and whether the second line is in use.
const LAP: u64 = 0x7f;
const LONG: u64 = 0x80;

/// How a reader signs a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ack {
    /// It has read the data.
    Read = 1,
    /// It has read the data from the sender's process, and would have been quicker with a slot.
    ReadSlowly,
    /// It could not reach the data.
    Refused,
}

/// The shared part. All zeros is its empty state.
#[repr(C)]
pub struct Mailbox {
    cells: [Cell; CELLS],
    progress: Progress,
    acks: [AtomicU8; TICKETS],
}

#[repr(C, align(128))]
struct Cell([AtomicU64; WORDS]);

#[repr(C, align(128))]
struct Progress {
    /// Packets that the reader has moved out of the ring.
    taken: AtomicU64,
    /// Packets whose data it has finished with.
    consumed: AtomicU64,
}

/// The writer's private part.
#[derive(Default)]
pub struct Writer {
    posted: u64,
    taken: u64,
}

/// The reader's private part.
#[derive(Default)]
pub struct Reader {
    taken: u64,
    consumed: u64,
}

#[inline]
fn lap_of(position: u64) -> u64 {
    (position / CELLS as u64 + 1) & LAP
}

/// Triangular numbers visit every cell once a lap, in an order that the reader's prefetcher cannot follow.
/// It would otherwise take the next cell away from the writer just before it is written.
#[inline]
fn cell_of(position: u64) -> usize {
    let step = position as usize % CELLS;
    step * (step + 1) / 2 % CELLS
}

impl Writer {
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// Posts a packet, unless the ring is full. Its first byte is lost.
    #[inline(always)]
    pub fn post(&mut self, mailbox: &Mailbox, header: [u64; HEADER_WORDS], body: &[u8]) -> bool {
        if self.posted - self.taken == CELLS as u64 {
            self.taken = mailbox.progress.taken.load(Acquire);
            if self.posted - self.taken == CELLS as u64 {
                return false;
            }
        }
        let cell = &mailbox.cells[cell_of(self.posted)].0;
        let (words, rest) = body.as_chunks();
        let is_long = body.len() > (WORDS_IN_LINE - HEADER_WORDS) * 8;
        // Backwards, so that the line that the reader watches is written last, and all at once.
        if !rest.is_empty() {
            let last = rest.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
            cell[HEADER_WORDS + words.len()].store(last, Relaxed);
        }
        for (to, word) in cell[HEADER_WORDS..][..words.len()].iter().zip(words).rev() {
            to.store(u64::from_le_bytes(*word), Relaxed);
        }
        (1..HEADER_WORDS).for_each(|word| cell[word].store(header[word], Relaxed));
        let stamp = lap_of(self.posted) | if is_long { LONG } else { 0 };
        cell[0].store(header[0] & !(LAP | LONG) | stamp, Release);
        self.posted += 1;
        #[cfg(not(loom))]
        (0..=usize::from(is_long)).for_each(|line| {
            prefetch_for_writing(&mailbox.cells[cell_of(self.posted)].0[line * WORDS_IN_LINE])
        });
        true
    }
}

impl Reader {
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// The cell of the next packet, if there is one. It stays as it is until [`pop`](Self::pop).
    #[inline]
    pub fn peek<'a>(&self, mailbox: &'a Mailbox) -> Option<&'a [AtomicU64; WORDS]> {
        self.watch(mailbox, 1, false)
    }

    /// Peeks up to `looks` times. If the packet `is_long`, each look asks for both its lines, so that the second does
    /// not have to be fetched after the first.
    #[inline(always)]
    pub fn watch<'a>(
        &self,
        mailbox: &'a Mailbox,
        looks: u32,
        is_long: bool,
    ) -> Option<&'a [AtomicU64; WORDS]> {
        let (cell, lap) = (&mailbox.cells[cell_of(self.taken)].0, lap_of(self.taken));
        for _ in 0..looks {
            if is_long {
                std::hint::black_box(cell[WORDS_IN_LINE].load(Relaxed));
            }
            if cell[0].load(Acquire) & LAP == lap {
                return Some(cell);
            }
        }
        None
    }

    /// Gives the next packet's cell back to the writer.
    #[inline]
    pub fn pop(&mut self, mailbox: &Mailbox) {
        self.taken += 1;
        mailbox.progress.taken.store(self.taken, Release);
    }

    /// Moves the next packet, if there is one, into `packet`.
    #[inline]
    pub fn take(&mut self, mailbox: &Mailbox, packet: &mut [u64; WORDS]) -> bool {
        let Some(cell) = self.peek(mailbox) else { return false };
        (0..WORDS_IN_LINE).for_each(|word| packet[word] = cell[word].load(Relaxed));
        if packet[0] & LONG != 0 {
            (WORDS_IN_LINE..WORDS).for_each(|word| packet[word] = cell[word].load(Relaxed));
        }
        self.pop(mailbox);
        true
    }

    /// Says that a packet's data has been read, and signs its ticket if it has one.
    #[inline]
    pub fn consume(&mut self, mailbox: &Mailbox, ticket: Option<u16>, how: Ack) {
        self.consumed += 1;
        mailbox.progress.consumed.store(self.consumed, Relaxed);
        ticket.into_iter().for_each(|ticket| mailbox.sign(ticket, how));
    }
}

impl Mailbox {
    /// How much of it is in use, unless thousands of tickets are open.
    pub const USUAL_BYTES: usize = std::mem::offset_of!(Self, acks) + 1;

    /// How many packets the reader has consumed. It orders no memory: only an acknowledgement does.
    pub fn consumed(&self) -> u64 {
        self.progress.consumed.load(Relaxed)
    }

    /// For a reader that is done with the memory that `ticket` stands for.
    #[inline]
    pub fn sign(&self, ticket: u16, how: Ack) {
        if let Some(ack) = self.acks.get(ticket as usize) {
            ack.store(how as u8, Release);
        }
    }

    /// How the reader has signed `ticket`, if it has. Then the ticket and the memory it stood for are free.
    #[inline]
    pub fn collect_ack(&self, ticket: u16) -> Option<Ack> {
        let ack = &self.acks[ticket as usize];
        let how = match ack.load(Acquire) {
            0 => return None,
            1 => Ack::Read,
            2 => Ack::ReadSlowly,
            _ => Ack::Refused,
        };
        ack.store(0, Relaxed);
        Some(how)
    }

    /// An empty mailbox outside shared memory.
    #[cfg(loom)]
    pub fn empty() -> Self {
        Self {
            cells: std::array::from_fn(|_| Cell(Default::default())),
            progress: Progress { taken: Default::default(), consumed: Default::default() },
            acks: Default::default(),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_comes_back_once_and_as_it_was_signed() {
        // SAFETY: all zeros is the empty state.
        let mailbox: Mailbox = unsafe { std::mem::zeroed() };
        for how in [Ack::Read, Ack::ReadSlowly, Ack::Refused] {
            Reader::default().consume(&mailbox, Some(7), how);
            assert_eq!([8, 7, 7].map(|ticket| mailbox.collect_ack(ticket)), [None, Some(how), None]);
        }
    }
}
