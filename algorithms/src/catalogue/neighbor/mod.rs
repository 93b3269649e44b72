//! The neighbour collectives, and the single message, whose graph has one edge.

mod direct;

use super::Entry;

pub(super) const ENTRIES: &[Entry] = &[direct::ENTRY];
