//! Names the other end of an operation.

use std::num::NonZeroU32;

use fabcoll_fabric_sys as sys;

/// A peer in one endpoint's address vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    pub(super) address: sys::fi_addr_t,
    /// Counts from 0, in the order in which peers were added.
    pub(super) index: u32,
    /// The serial number of its vector.
    pub(super) owner: NonZeroU32,
}

impl Peer {
    pub(super) fn index(self) -> usize {
        self.index as usize
    }
}
