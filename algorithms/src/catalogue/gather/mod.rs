//! Gather and gatherv.

mod direct;
pub(super) mod knomial;
pub(super) mod smp_knomial;

use super::Entry;

pub(super) const ENTRIES: &[Entry] = &[direct::ENTRY, knomial::ENTRY, smp_knomial::ENTRY];
