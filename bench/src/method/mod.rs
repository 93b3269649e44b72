//! The method of measurement, which is the same for everything that is timed.
//!
//! Before each call the send buffer is rewritten and the ranks pass a barrier. A sample is the
//! slowest rank's time for one call, and the figure is the median sample. Results are checked.

mod barrier;
mod buffers;
mod case;
mod conditions;
mod number;
mod pace;
mod pattern;
mod sampler;
mod samples;

pub use barrier::Barrier;
pub use buffers::{Buffer, Buffers};
pub use case::{Blocks, Case, Mode, Shape, Shift};
pub use conditions::warn_of_placement;
pub use number::TYPES;
pub use pattern::OPERATORS;
pub use sampler::{Contender, Effort, Sampler};
pub use samples::Samples;
