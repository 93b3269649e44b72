//! Alltoall and alltoallv.

mod bruck;
mod direct;
mod pairwise;
mod smp_direct;

use super::Entry;

pub(super) const ENTRIES: &[Entry] = &[direct::ENTRY, bruck::ENTRY, pairwise::ENTRY, smp_direct::ENTRY];
