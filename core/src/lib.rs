//! Collective operations over shared memory and libfabric.

pub mod call;
mod communicator;
mod config;
mod engine;
mod init;
mod job;
mod observe;
#[doc(hidden)]
pub mod raw;
pub mod testing;
#[doc(hidden)]
pub mod tools;

pub use communicator::{Communicator, SharedBuffer};
pub use config::{Config, ForcedAlgorithms, NodeCopy, Passphrase, Protocol};
pub use fabcoll_algorithms::{Collective, Grid, Neighbors, UnknownCollective};
pub use fabcoll_base::{Error, ErrorKind, Result};
#[doc(inline)]
pub use fabcoll_fabric as fabric;
pub use fabcoll_kernels::{Element, ExactFloat, Loc, LocValue, Op, Operator, UserOp};
pub use fabcoll_transport::Counters;
pub use half::{bf16, f16};
pub use init::{init, init_with, init_with_allgather};
pub use num_complex::Complex;

/// The manual's snippets are doctests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/api.md")]
#[doc = include_str!("../../docs/reproducibility.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
