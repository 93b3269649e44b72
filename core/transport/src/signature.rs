//! The arguments that all ranks of a call must give alike.

use bytemuck::{Pod, Zeroable};
use fabcoll_algorithms::Collective;
use fabcoll_base::{Error, ErrorKind};
use fabcoll_kernels::{operator_name, type_name};

/// Beyond any machine's memory, so only sums over all ranks' blocks can reach it.
const MOST_BYTES: usize = (1 << 48) - 1;

/// Travels whole, not as a hash, so that an error can name the field that differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Signature {
    /// From the top: 5 bits of collective, 6 of type, 5 of operator, and 48 of [`bytes`](Self::bytes).
    fields: u64,
    /// The root; or a digest of the counts, which the collectives that share them do not have.
    root_or_counts: u32,
}

const _: () = assert!(Collective::ALL.len() <= 32);

impl Signature {
    /// `codes` are those of the type and the operator, or 0.
    pub fn new(collective: Collective, bytes: usize, root_or_counts: u32, codes: (u8, u8)) -> Self {
        let kind = (collective as u64) << 11 | u64::from(codes.0) << 5 | u64::from(codes.1);
        Self { fields: kind << 48, root_or_counts }.with_bytes(bytes)
    }

    /// The vector, or all blocks together. Where counts are private it is 0, except on a packet, where it
    /// is the length of the transfer over all its segments.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.fields as usize & MOST_BYTES
    }

    /// The same with other [`bytes`](Self::bytes).
    pub fn with_bytes(self, bytes: usize) -> Self {
        Self { fields: self.fields & !(MOST_BYTES as u64) | bytes.min(MOST_BYTES) as u64, ..self }
    }

    /// `None` on a damaged packet.
    pub fn collective(&self) -> Option<Collective> {
        Collective::ALL.get((self.fields >> 59) as usize).copied()
    }

    pub(crate) fn has_private_counts(&self) -> bool {
        self.collective().is_some_and(Collective::has_private_counts)
    }

    /// Without what only the two ends of a transfer know.
    pub fn shared(self) -> Self {
        if self.has_private_counts() { self.with_bytes(0) } else { self }
    }

    /// The collective's name.
    pub fn name(&self) -> &'static str {
        self.collective().map_or("an unknown collective", Collective::name)
    }

    /// The error for the first field in which `rank`'s signature differs from `peer`'s.
    #[cold]
    pub fn difference(&self, rank: usize, theirs: &Self, peer: usize) -> Option<Error> {
        if self == theirs {
            return None;
        }
        let advice = match self.collective() {
            Some(Collective::Sendrecv) => {
                "a message must have the same length at both ends, which take them in order"
            }
            _ => "all ranks must make the same calls in the same order",
        };
        let (ours, theirs) = (self.describe(), theirs.describe());
        let ((field, ours), (_, theirs)) = ours.into_iter().zip(theirs).find(|(a, b)| a != b)?;
        let message =
            format!("ranks differ in {field}: rank {rank} has {ours} and rank {peer} has {theirs}; {advice}");
        Some(Error::new(ErrorKind::Mismatch, message).blaming(peer))
    }

    /// In an order in which each field makes sense only if the ones before agree.
    fn describe(&self) -> [(&'static str, String); 5] {
        let bytes = ("count", format!("{} bytes", self.bytes()));
        let [fourth, fifth] = if self.collective().is_some_and(Collective::has_root) {
            [("root", format!("root {}", self.root_or_counts)), bytes]
        } else {
            [bytes, ("counts", format!("counts with digest {:08x}", self.root_or_counts))]
        };
        [
            ("collective", self.name().to_owned()),
            ("type", type_name((self.fields >> 53) as u8 & 63).to_string()),
            ("operator", operator_name((self.fields >> 48) as u8 & 31).to_string()),
            fourth,
            fifth,
        ]
    }
}
