//! Makes seeded calls, and compares every element with what a sequential program works out.

mod case;
mod operation;
mod sample;
mod sweep;
mod trial;

pub use sweep::{Sweep, on_two_communicators};

/// The first `usual` seeds, or those that `SEEDS=FIRST..END` names.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else { return 0..usual };
    let parsed = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    parsed.expect("SEEDS should be a range such as 100..200")
}

/// Bits that depend only on `key`.
fn scramble(key: u64) -> u64 {
    fastrand::Rng::with_seed(key).u64(..)
}
