//! Allgather and allgatherv.
//!
//! Each `run` takes this member's part as `mine`, which may already be its part of `output`.

pub(super) mod bruck;
pub(super) mod circulant;
pub(super) mod direct;
mod neighbor_exchange;
pub(super) mod ring;
mod smp_bruck;
pub(super) mod smp_ring;

use super::Entry;

pub(super) const ENTRIES: &[Entry] = &[
    direct::ENTRY,
    ring::ENTRY,
    bruck::ENTRY,
    circulant::ENTRY,
    smp_ring::ENTRY,
    smp_bruck::ENTRY,
    neighbor_exchange::ENTRY,
];
