//! Sums that are computed exactly and rounded once, so that their bits depend on nothing but the terms.

mod accumulator;
mod format;
pub(crate) mod kernel;
pub(crate) mod partial;
mod sums;
#[cfg(test)]
mod tests;

pub use format::ExactFloat;
pub use sums::{exact_dot, exact_sum};
