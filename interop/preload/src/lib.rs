//! `libfabcoll_mpi.so`: takes over the blocking collectives of an unmodified MPI program.
//!
//! A call enters in `exports`, which describes it as `arguments`. `intercept` decides whether to take
//! it, from facts that all ranks share; `buffers` then turns MPI's buffers into fabcoll's. Every other
//! call goes back to the host MPI through `host`.

mod arguments;
mod buffers;
mod code;
mod communicators;
mod crosscheck;
mod datatypes;
mod exports;
mod gpu;
mod host;
mod intercept;
mod layer;
mod narrow;
mod operators;

/// Why the layer did not complete a call.
#[derive(Debug, thiserror::Error)]
enum Stop {
    /// It is left to the host MPI, for a reason that the report shows.
    #[error("{0}")]
    Pass(Reason),
    #[error(
        "some ranks have not started libfabcoll_mpi.so; give every rank LD_PRELOAD, as in \
         `mpirun env LD_PRELOAD=... PROGRAM`"
    )]
    Absentees,
    #[error(transparent)]
    Fabcoll(#[from] fabcoll::Error),
    #[error(transparent)]
    Host(Box<fabcoll_host_mpi::Error>),
}

impl From<fabcoll_host_mpi::Error> for Stop {
    fn from(error: fabcoll_host_mpi::Error) -> Self {
        Self::Host(Box::new(error))
    }
}

type Result<T> = std::result::Result<T, Stop>;

/// Every rank of a valid call finds the same reason, or none.
type Reason = &'static str;

const SKIPPED: Reason = "named in FABCOLL_MPI_SKIP";
const GPU_RUNTIME: Reason = "a GPU runtime is loaded";
const INTERCOMMUNICATOR: Reason = "intercommunicator";
const OTHER_JOB: Reason = "ranks outside MPI_COMM_WORLD";
const INVALID: Reason = "invalid arguments";
const UNDEFINED_OPERATOR: Reason = "operator not defined for the datatype";
const LARGE_ELEMENT: Reason = "user operator on very large elements";

/// Writes a line to standard error in one piece, so that ranks' lines do not mix. Never panics.
fn tell(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("fabcoll: {message}\n").as_bytes());
}
