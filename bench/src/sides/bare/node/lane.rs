//! The shared memory of a bare exchange: for each rank a ring of cells, and room for slots.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use fabcoll_kernels::prefetch_for_writing;
use memmap2::MmapRaw;
use nix::unistd::Pid;

use super::single_copy::readable_peer;
use crate::job::BenchJob;

pub const PAGE: usize = 4 << 10;
const LINE: usize = 64;
/// The most data that follows the flag in a cell.
pub const CELL_DATA: usize = PAGE - LINE;
pub const LONGEST_SLOT: usize = 256 << 10;
pub const RING_BYTES: usize = 4 << 20;
const CELLS: u64 = 16;

// Where the parts of a rank's half start. Cells have a page each, or a prefetcher would take the next from its writer.
const TAKEN: usize = CELLS as usize * PAGE;
const TRADED: usize = TAKEN + PAGE;
const RING: usize = TRADED + LONGEST_SLOT + PAGE;
const HALF: usize = RING + RING_BYTES;

/// So many looks at a flag pass between two checks that the peer lives.
const LOOKS: u32 = 256;

/// Which slot a rank fills next.
#[derive(Clone, Copy, Debug)]
pub enum Slots {
    /// The one that it read last. Both ranks must send and receive by turns.
    Traded,
    /// The next of so many of its own, which are written through the cache or past it.
    Own { count: u64, are_streamed: bool },
}

impl Slots {
    #[inline]
    pub fn are_streamed(self) -> bool {
        matches!(self, Self::Own { are_streamed: true, .. })
    }
}

pub struct Lane<'job> {
    pub job: &'job BenchJob,
    pub readable_peer: Option<Pid>,
    memory: MmapRaw,
    /// The offsets of this rank's half and of its peer's.
    own: usize,
    theirs: usize,
    sent: u64,
    received: u64,
    /// How many of this rank's messages the peer is known to have read.
    taken: u64,
    traded: usize,
}

impl<'job> Lane<'job> {
    pub fn open(job: &'job BenchJob) -> Result<Option<Self>> {
        let (own, theirs, readable_peer) = (job.rank() * HALF, (1 - job.rank()) * HALF, readable_peer(job)?);
        let (sent, received, taken, traded) = (0, 0, 0, own + TRADED);
        let lane = |memory| Self { job, readable_peer, memory, own, theirs, sent, received, taken, traded };
        Ok(job.share_memory(2 * HALF)?.map(lane))
    }

    /// Follows a barrier, before which all was read.
    #[inline]
    pub fn begin_call(&mut self) {
        self.taken = self.sent;
    }

    /// Where the next message holds so many bytes, up to [`CELL_DATA`].
    #[inline]
    pub fn cell_room(&self, bytes: usize) -> *mut u8 {
        self.at(cell(self.own, self.sent) + data_offset(bytes))
    }

    #[inline]
    pub fn post(&mut self) {
        self.word(cell(self.own, self.sent)).store(self.sent + 1, Release);
        self.sent += 1;
    }

    /// Takes the next cell out of the peer's cache.
    #[inline]
    pub fn warm_next(&self, bytes: usize) {
        let start = self.at(cell(self.own, self.sent));
        (0..data_offset(bytes) + bytes)
            .step_by(LINE)
            .for_each(|at| prefetch_for_writing(start.wrapping_add(at)));
    }

    /// Waits for the peer's next message, and returns its data, which has so many bytes.
    #[inline]
    pub fn receive(&mut self, bytes: usize, pauses: bool) -> Result<*const u8> {
        let cell = cell(self.theirs, self.received);
        self.received += 1;
        self.wait_for(cell, self.received, pauses)?;
        Ok(self.at(cell + data_offset(bytes)))
    }

    /// The slot for the next message. It starts where `like` does in a page, which suits string instructions.
    #[inline]
    pub fn slot_room(&self, slots: Slots, segment: usize, like: *const u8) -> *mut u8 {
        let start = match slots {
            Slots::Traded => self.traded,
            Slots::Own { count, .. } => self.own + RING + (self.sent % count) as usize * slot_stride(segment),
        };
        self.at(start + like.addr() % PAGE)
    }

    #[inline]
    pub fn post_slot(&mut self, slot: *const u8) {
        let offset = slot.addr() - self.memory.as_ptr().addr();
        self.word(cell(self.own, self.sent) + data_offset(8)).store(offset as u64, Release);
        self.post();
    }

    #[inline]
    pub fn receive_slot(&mut self, slots: Slots) -> Result<*const u8> {
        self.receive(8, false)?;
        let offset = self.word(cell(self.theirs, self.received - 1) + data_offset(8)).load(Acquire) as usize;
        if let Slots::Traded = slots {
            self.traded = offset / PAGE * PAGE;
        }
        Ok(self.at(offset))
    }

    /// Holds a one-way flow back until the next cell and slot are free. In an exchange the answers do that.
    #[inline]
    pub fn wait_for_room(&mut self, slots: u64) -> Result<()> {
        let needed = (self.sent + 1).saturating_sub(slots.min(CELLS));
        if self.taken < needed {
            self.taken = self.wait_for(self.theirs + TAKEN, needed, false)?;
        }
        Ok(())
    }

    /// Tells a one-way flow that all that has been received has been read.
    #[inline]
    pub fn give_room(&self) {
        self.word(self.own + TAKEN).store(self.received, Release);
    }

    /// Returns when both ranks have come here.
    #[inline]
    pub fn meet(&mut self) -> Result<()> {
        self.post();
        self.receive(0, false).map(drop)
    }

    #[inline]
    fn wait_for(&self, offset: usize, least: u64, pauses: bool) -> Result<u64> {
        loop {
            for _ in 0..LOOKS {
                match self.word(offset).load(Acquire) {
                    count if count >= least => return Ok(count),
                    _ if pauses => std::hint::spin_loop(),
                    _ => {}
                }
            }
            self.job.idle()?;
        }
    }

    #[inline]
    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.as_mut_ptr().wrapping_add(offset)
    }

    #[inline]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: every caller names an aligned word of a cell or a counter, which lives as long as the mapping.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }
}

/// The room that a slot takes in the ring.
#[inline]
pub fn slot_stride(segment: usize) -> usize {
    segment.next_multiple_of(PAGE) + PAGE
}

#[inline]
fn cell(half: usize, position: u64) -> usize {
    half + (position % CELLS) as usize * PAGE
}

/// Data shares the flag's line if it fits there.
#[inline]
fn data_offset(bytes: usize) -> usize {
    if bytes <= LINE - 8 { 8 } else { LINE }
}
