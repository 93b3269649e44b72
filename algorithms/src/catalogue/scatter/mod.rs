//! Scatter and scatterv.

mod direct;
mod knomial;
mod smp_knomial;

use super::Entry;

pub(super) const ENTRIES: &[Entry] = &[direct::ENTRY, knomial::ENTRY, smp_knomial::ENTRY];
