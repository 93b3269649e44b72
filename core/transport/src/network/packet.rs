//! What travels between nodes. `PROTOCOL_VERSION` covers it.
//!
//! Every packet goes under [`PACKET_TAG`], to receives that are always posted. It is a [`Header`], followed by
//! the data of an eager packet or by the [`Body`] of any other. Nothing relies on the order of packets.
//!
//! A tag has 48 bits, of which the top two tell packets, [cleared data](token_tag) and
//! [direct data](super::direct) apart.

use bytemuck::{Pod, Zeroable};
use fabcoll_base::{Error, ErrorKind};

use crate::envelope::{Envelope, Label};

pub(super) const TAG_BITS: u32 = 48;
pub(super) const PACKET_TAG: u64 = 0;

/// The receiver chose the token, and uses it for nothing else until the data is there.
pub(super) fn token_tag(token: u32) -> u64 {
    1 << (TAG_BITS - 2) | u64::from(token)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// The sender's rank in the job, above 8 bits of [`Kind`].
    source_and_kind: u32,
    /// The running total of the addressee's credits that the sender has consumed.
    pub consumed: u32,
    pub label: Label,
}

const _: () = assert!(size_of::<Header>() == fabcoll_algorithms::HEADER_BYTES);

impl Header {
    #[inline]
    pub fn new(source: u32, kind: Kind, consumed: u32, label: Label) -> Self {
        Self { source_and_kind: source << 8 | kind as u32, consumed, label }
    }

    #[inline]
    pub fn source(&self) -> u32 {
        self.source_and_kind >> 8
    }

    /// `None` if the packet is too short.
    #[inline(always)]
    pub fn of(packet: &[u8]) -> Option<Self> {
        packet.get(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }

    /// Whether its kind is [`Kind::Eager`].
    #[inline(always)]
    pub fn is_eager(&self) -> bool {
        self.source_and_kind as u8 == Kind::Eager as u8
    }

    /// Whether an eager packet has the data of exactly this transfer.
    #[inline(always)]
    pub fn leads(packet: &[u8], envelope: &Envelope) -> bool {
        let Some(header) = Self::of(packet) else { return false };
        header.label.key == envelope.label.key
            && header.source() == envelope.peer.job_rank
            && envelope.agrees(&header.label.signature, (packet.len() - size_of::<Self>()) as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The data follows.
    Eager,
    /// The same, from a sender that is out of credit and waits for an `Ack`.
    EagerSync,
    /// The data is in these `slots` of the ring.
    InRing,
    /// The data is on its way under its direct tag, and holds these `slots`.
    Direct,
    /// Ready to send: the sender waits for a `Cts`.
    Rts,
    /// The same, and the `Cts` may cover a run of segments.
    RtsForRun,
    /// The write with this `notice` has landed.
    Fin,

    /// Clear to send, to this `address` and `key`. With a `stride` it covers a run.
    Cts,
    /// The receiver is short of room, and will clear the sender once that is ready.
    Ask,
    Ack,
    /// It only gives credits and slots back.
    Credit,
    /// The addressee has a ring at this `address` and `key`.
    Ring,
    /// The sender waits for its slots, which should go back as soon as they are free.
    Recall,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Body {
    /// A remote address, or a tag.
    pub address: u64,
    pub key: u64,
    /// The bytes of the segment that the packet is about.
    pub length: u32,
    pub stride: u32,
    /// A set of slots, or a notice.
    pub number: u32,
    /// The addressee's slots that the sender has freed.
    pub freed_slots: u32,
}

/// Checks that a packet is as long as its kind demands, and returns what follows the header.
#[inline]
pub(super) fn parse(received: &[u8]) -> Option<(Header, Kind, &[u8])> {
    use Kind::*;
    const KINDS: [Kind; 13] =
        [Eager, EagerSync, InRing, Direct, Rts, RtsForRun, Fin, Cts, Ask, Ack, Credit, Ring, Recall];
    let (header, rest) = (Header::of(received)?, &received[size_of::<Header>()..]);
    let kind = *KINDS.get(header.source_and_kind as u8 as usize)?;
    (matches!(kind, Eager | EagerSync) || rest.len() == size_of::<Body>()).then_some((header, kind, rest))
}

#[cold]
pub(super) fn malformed(bytes: usize) -> Error {
    Error::new(ErrorKind::Fabric, format_args!("a malformed message of {bytes} bytes came over the fabric"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_leads_a_transfer_only_if_all_but_its_credits_agree() {
        let label = bytemuck::cast([1_u32, 2, 3, 4, 5, 6]);
        let envelope = Envelope::unasked(7, label, 8);
        let packet = [bytemuck::bytes_of(&Header::new(7, Kind::Eager, 9, label)), &[0; 8]].concat();
        let leads =
            |packet: &[u8]| Header::leads(packet, &envelope) && Header::of(packet).unwrap().is_eager();
        assert!((0..=packet.len()).filter(|bytes| leads(&packet[..*bytes])).eq([packet.len()]));
        for byte in 0..size_of::<Header>() {
            let mut other = packet.clone();
            other[byte] ^= 1;
            assert_eq!(leads(&other), (4..8).contains(&byte), "byte {byte}");
        }
    }

    #[test]
    fn only_packets_of_their_kinds_length_parse() {
        for number in 0..=u8::MAX {
            let header = Header { source_and_kind: number.into(), ..Header::zeroed() };
            for rest in 0..40 {
                let bytes = [bytemuck::bytes_of(&header), &vec![0xff; rest]].concat();
                assert!(parse(&bytes[..rest.min(size_of::<Header>() - 1)]).is_none());
                let is_valid = number < 2 || number < 13 && rest == size_of::<Body>();
                assert_eq!(parse(&bytes).map(|(_, kind, _)| kind as u8), is_valid.then_some(number));
            }
        }
    }
}
