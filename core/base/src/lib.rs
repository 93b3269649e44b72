//! What all of fabcoll's layers share: the error type, and the operating system's services.
//!
//! Only what the crate `fabcoll` exports again is covered by the compatibility promise.

mod error;
mod remedy;
#[cfg(feature = "test-support")]
mod seeded;
pub mod system;

pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "test-support")]
pub use seeded::seeded;

/// The names in a setting that lists them, with commas or spaces between.
pub fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(|it: char| it == ',' || it.is_whitespace()).filter(|name| !name.is_empty())
}
