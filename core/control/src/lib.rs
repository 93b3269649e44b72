//! How ranks find each other, and what they tell each other outside the fabric.
//!
//! [`join`] takes a process from its launcher to a job. The [`Control`] channel that it opens then reports
//! deaths, and carries aborts, questions and the barriers of closing. This crate is outside the
//! compatibility promise.

mod bootstrap;
mod overlay;
mod settings;

pub use bootstrap::interfaces::offered as offered_addresses;
pub use bootstrap::launcher::{Store, describe_launcher};
pub use bootstrap::{Exchange, Joined, Source, decline, join};
pub use overlay::{Control, Location, Table, decode, encode};
pub use settings::Settings;
