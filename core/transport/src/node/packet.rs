//! What goes through a mailbox.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::mailbox::{HEADER_WORDS, WORDS};
use super::slots::{Slot, SlotKind};
use crate::envelope::{Envelope, Label};
use crate::span::CACHE_LINE;

/// The most data that travels inside a packet, and how much of it shares the flag's cache line.
pub(crate) const INLINE_BYTES: usize = WORDS * 8 - size_of::<Header>();
pub(super) const FIRST_LINE_BYTES: usize = CACHE_LINE - size_of::<Header>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// Left to the mailbox.
    stamp: u8,
    pub kind: Kind,
    /// If not 0, the sender wants an acknowledgement when the data has been read.
    pub ticket: u16,
    pub length: u32,
    pub label: Label,
}

impl Header {
    #[inline(always)]
    pub fn new(envelope: &Envelope, kind: Kind, ticket: u16) -> Self {
        Self { stamp: 0, kind, ticket, length: envelope.length, label: envelope.outgoing() }
    }

    #[inline(always)]
    pub fn in_cell(cell: &[AtomicU64; WORDS]) -> Self {
        let mut words = [0; HEADER_WORDS];
        (0..HEADER_WORDS).for_each(|word| words[word] = cell[word].load(Relaxed));
        bytemuck::cast(words)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Kind(u8);

impl Kind {
    /// The data follows the header.
    pub const INLINE: Self = Self(1);
    /// The data is in a slot of the sender's arena.
    pub const STAGED: Self = Self(2);
    /// The data is in a shared buffer of the sender's.
    pub const LENT: Self = Self(3);
    /// The data is at an address of the sender's process.
    pub const EXPOSED: Self = Self(4);
    /// The data is already in its destination.
    pub const PLACED: Self = Self(5);
    /// From the receiver: the sender may, if it likes, write straight into this shared buffer.
    pub const OFFER: Self = Self(6);
    /// The data is in a slot of the sender's, which the receiver may [keep](super::trade).
    pub const LOANED: Self = Self(7);
    /// The data is in a slot that the sender had kept.
    pub const RETURNED: Self = Self(8);

    #[inline]
    pub fn has_slot(self) -> bool {
        matches!(self, Self::STAGED | Self::LOANED | Self::RETURNED)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(super) struct Packet {
    pub header: Header,
    /// The data, or where it is.
    pub body: [u8; INLINE_BYTES],
}

/// The body of a packet whose data is elsewhere.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pointer {
    /// An offset in the sender's arena or in a returned slot, or an address in the sender's process.
    pub position: u64,
    /// The length of a loaned slot, from the start of the data's page.
    pub room: u32,
    /// The owner's ticket for a loaned or returned slot.
    pub loan: u16,
    pub slot_kind: u8,
    /// 1 if a staged packet is for this rank alone.
    pub has_one_reader: u8,
}

impl Pointer {
    #[inline(always)]
    pub fn to(position: u64) -> Self {
        Self { position, ..Self::zeroed() }
    }

    #[inline(always)]
    pub fn to_slot(slot: Slot) -> Self {
        Self {
            slot_kind: slot.kind as u8,
            has_one_reader: slot.has_one_reader.into(),
            ..Self::to(slot.offset)
        }
    }

    #[inline(always)]
    pub fn in_cell(cell: &[AtomicU64; WORDS]) -> Self {
        bytemuck::cast([0, 1].map(|word| cell[HEADER_WORDS + word].load(Relaxed)))
    }

    /// How its slot was written.
    #[inline]
    pub fn slot_kind(self) -> SlotKind {
        let is_written = |kind: &SlotKind| *kind as u8 == self.slot_kind;
        [SlotKind::Ring, SlotKind::Streamed].into_iter().find(is_written).unwrap_or(SlotKind::Cached)
    }
}

impl Packet {
    #[inline]
    pub fn new(header: Header, body: &[u8]) -> Self {
        let mut packet = Self { header, body: [0; INLINE_BYTES] };
        packet.body[..body.len()].copy_from_slice(body);
        packet
    }

    #[inline]
    pub fn pointer(&self) -> Pointer {
        bytemuck::pod_read_unaligned(&self.body[..size_of::<Pointer>()])
    }

    /// As much of the body as has to travel.
    #[inline]
    pub fn body(&self) -> &[u8] {
        let is_inline = self.header.kind == Kind::INLINE;
        &self.body[..if is_inline { self.header.length as usize } else { size_of::<Pointer>() }]
    }
}
