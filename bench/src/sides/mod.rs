//! What can be timed, and what it is held against.

pub mod bare;
pub mod bound;
mod mpi;
pub mod ours;

pub use mpi::{check_mpi_can, in_mpi};
