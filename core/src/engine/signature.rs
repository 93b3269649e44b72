//! The arguments that all ranks of a call must give alike.

use bytemuck::{Pod, Zeroable};

use crate::{Collective, Error, ErrorKind};
use fabcoll_kernels::{operator_name, type_name};

/// Travels whole, not as a hash, so that an error can name the field that differs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Signature {
    /// The vector, or all blocks together. Where counts are private it is 0, except in a
    /// header, where it is the length of the transfer over all its segments.
    pub bytes: u64,
    /// The root; or a digest of the counts, which the collectives that share them do not have.
    pub root_or_counts: u32,
    collective: u8,
    element: u8,
    operator: u8,
    unused: u8,
}

impl PartialEq for Signature {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        bytemuck::cast::<_, u128>(*self) == bytemuck::cast::<_, u128>(*other)
    }
}

impl Signature {
    pub fn new(collective: Collective, bytes: usize, root_or_counts: u32, codes: (u8, u8)) -> Self {
        let (element, operator) = codes;
        Self {
            bytes: bytes as u64,
            root_or_counts,
            collective: collective as u8,
            element,
            operator,
            unused: 0,
        }
    }

    pub fn collective(&self) -> Option<Collective> {
        Collective::ALL.get(self.collective as usize).copied()
    }

    pub fn has_private_counts(&self) -> bool {
        self.collective().is_some_and(Collective::has_private_counts)
    }

    /// Without what only the two ends of a transfer know.
    pub fn shared(self) -> Self {
        if self.has_private_counts() { Self { bytes: 0, ..self } } else { self }
    }

    pub fn name(&self) -> &'static str {
        self.collective().map_or("an unknown collective", Collective::name)
    }

    /// The error for the first field in which `rank`'s signature differs from `peer`'s.
    #[cold]
    pub fn difference(&self, rank: usize, theirs: &Self, peer: usize) -> Option<Error> {
        let (ours, theirs) = (self.fields(), theirs.fields());
        let ((field, ours), (_, theirs)) = ours.into_iter().zip(theirs).find(|(a, b)| a != b)?;
        let message = format!(
            "ranks differ in {field}: rank {rank} has {ours} and rank {peer} has {theirs}; \
             all ranks must make the same calls in the same order"
        );
        Some(Error::new(ErrorKind::Mismatch, message).blaming(peer))
    }

    /// In an order in which each field makes sense only if the ones before agree.
    fn fields(&self) -> [(&'static str, String); 5] {
        let bytes = ("count", format!("{} bytes", self.bytes));
        let [fourth, fifth] = if self.collective().is_some_and(Collective::has_root) {
            [("root", format!("root {}", self.root_or_counts)), bytes]
        } else {
            [bytes, ("counts", format!("counts with digest {:08x}", self.root_or_counts))]
        };
        [
            ("collective", self.name().to_owned()),
            ("type", type_name(self.element).to_string()),
            ("operator", operator_name(self.operator).to_string()),
            fourth,
            fifth,
        ]
    }
}
