//! Inclusive and exclusive scan.

mod chain;
mod dissemination;
mod double_binary_tree;
mod in_order;
mod smp_double_binary_tree;

use super::Entry;

pub(super) const ENTRIES: &[Entry] =
    &[chain::ENTRY, dissemination::ENTRY, double_binary_tree::ENTRY, smp_double_binary_tree::ENTRY];
