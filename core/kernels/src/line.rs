//! The units in which a processor moves memory.

/// The bytes of a cache line, and of the widest vector.
pub(super) const LINE: usize = 64;
/// Addresses that are a multiple of this apart look alike to parts of a processor.
pub(super) const PAGE: usize = 4096;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Line(pub(super) [u8; LINE]);
