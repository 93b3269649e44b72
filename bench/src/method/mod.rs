//! The method of measurement, which is the same for everything that is timed.
//!
//! Before each call the send buffer is rewritten and the ranks pass a barrier. A sample is the
//! slowest rank's time for one call, and the figure is the median sample. Results are checked.

mod barrier;
mod buffers;
mod case;
mod pattern;
mod sampler;

pub use barrier::Barrier;
pub use buffers::{Buffer, Buffers};
pub use case::{Blocks, Case, Shape};
pub use sampler::{Contender, Effort, Sampler, Values};
