//! Collective algorithms as pure functions that return [plans](plan).
//!
//! A [`Selector`] picks an [`Algorithm`] for a [`Problem`], and the algorithm gives each rank its plan.
//!
//! ```
//! use fabcoll_algorithms::{Collective, Layout, OperatorClass, Problem, Selector};
//!
//! let layout: Layout = "2".parse()?;
//! let problem = Problem {
//!     collective: Collective::Allreduce,
//!     layout: &layout,
//!     root: 0,
//!     operator: OperatorClass::Rounding,
//!     element: 8,
//!     bytes: 8,
//!     largest_block: 8,
//! };
//! let choice = Selector::default().select(&problem)?;
//! let plan = choice.algorithm.plan(&problem, 0, false);
//! assert_eq!(plan.phases[0].steps.len(), 2); // send, reduce
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate does no I/O. It is an implementation detail of `fabcoll`, and its interface is outside
//! that crate's compatibility promise.

#![forbid(unsafe_code)]

mod catalogue;
mod collective;
mod cost;
mod graph;
mod group;
pub mod job;
mod lane;
mod layout;
pub mod plan;
mod problem;
mod select;
pub mod simulate;
pub mod timeline;
pub mod tree;
pub mod verify;

pub use catalogue::Algorithm;
pub use collective::{Collective, OperatorClass, UnknownCollective};
pub use cost::{
    HEADER_BYTES, LONGEST_BUFFERED, Model, ModelError, ProtocolLimits, WireProtocol, lower_bound,
};
pub use graph::{Grid, GridError, Neighbors};
pub use layout::{Layout, LayoutError, Place};
pub use problem::Problem;
pub use select::{Choice, Forced, ForcedError, LONGEST_EXPRESS_SLOT, LONGEST_TRAIN, SelectError, Selector};
pub use tree::TreeShape;
