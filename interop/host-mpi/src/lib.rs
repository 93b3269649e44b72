//! Binds an MPI library at run time, so that one binary serves Open MPI, the MPICH family and the
//! MPI-5 standard ABI without being linked to any of them.
//!
//! Find a [`Library`], then [`Mpi::bind`] it. Every handle travels as a pointer-sized integer, which
//! the 64-bit little-endian Linux calling conventions pass just as they pass MPICH's `int`.
//!
//! This crate serves fabcoll's own binaries and libraries, and is outside its compatibility promise.

mod abi;
mod communicators;
mod constructors;
mod datatypes;
mod functions;
mod launcher;
mod library;
mod mpi;
mod packing;
mod predefined;
mod requests;
mod root;
mod topology;

pub use abi::{Abi, Comm, Datatype, ErrorClass, Op, Request};
pub use communicators::{Group, Keyval};
pub use constructors::{Block, Constructor, Dimension, Made};
pub use datatypes::Shape;
pub use functions::{Collectives, OnFree};
pub use library::Library;
pub use mpi::Mpi;
pub use predefined::{Basic, Operator};
pub use requests::Nudge;
pub use topology::{Axis, Topology};

const _: () = assert!(cfg!(all(target_endian = "little", target_pointer_width = "64")));

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an MPI could not be bound, or why one of its calls failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process holds no shared MPI library.
    #[error("no shared MPI library is loaded in this process")]
    NotLoaded,
    /// No ancestor of the process is an MPI's launcher.
    #[error("not started by Open MPI's mpirun or Hydra's mpiexec: use one, or name the MPI library by path")]
    NoLauncher,
    /// The launcher was recognised, but its library was not found.
    #[error("found no MPI library that belongs to {0}: name the library by path")]
    LauncherWithoutLibrary(String),
    /// The dynamic loader refused the library.
    #[error("cannot load the MPI library: {0}")]
    Load(String),
    /// The library lacks a function or object.
    #[error("{library} has no {symbol}: an MPI 3.0 library or newer is needed")]
    Missing {
        /// The library's path.
        library: String,
        /// What it lacks.
        symbol: String,
    },
    /// The library's handles and constants are unknown.
    #[error("{0} has none of the Open MPI, MPICH and MPI-5 standard ABIs")]
    UnknownAbi(String),
    /// An MPI call returned an error.
    #[error("MPI error {code}: {text}")]
    Call {
        /// MPI's error code.
        code: i32,
        /// MPI's description of it.
        text: String,
    },
    /// One element of a datatype is more than `MPI_Pack` can count.
    #[error("cannot pack a datatype of {0} bytes: MPI_Pack stops at 2 GiB an element")]
    TooLargeToPack(usize),
}
