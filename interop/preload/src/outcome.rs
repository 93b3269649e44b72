//! Why the layer does not complete a call.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Stop>;

#[derive(Debug, thiserror::Error)]
pub enum Stop {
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

/// Every rank of a valid call finds the same reason, or none.
pub type Reason = &'static str;

pub const SKIPPED: Reason = "named in FABCOLL_MPI_SKIP";
pub const GPU_RUNTIME: Reason = "a GPU runtime is loaded";
pub const INTERCOMMUNICATOR: Reason = "intercommunicator";
pub const OTHER_JOB: Reason = "ranks outside MPI_COMM_WORLD";
pub const UNKNOWN_COMMUNICATOR: Reason = "communicator of unknown origin";
pub const NOT_SET_UP: Reason = "no blocking collective since MPI_Comm_idup";
pub const SESSION: Reason = "request that may outlive MPI_Finalize";
pub const TOO_MANY: Reason = "too many communicators and persistent calls";
pub const NESTED: Reason = "part of one of the host's own collectives";
pub const INVALID: Reason = "invalid arguments";
pub const UNDEFINED_OPERATOR: Reason = "operator not defined for the datatype";
pub const LARGE_ELEMENT: Reason = "user operator on very large elements";
pub const HOST_OPERATOR: Reason = "operator that only the host can apply";

/// Writes a line to standard error in one piece, so that ranks' lines do not mix. Never panics.
pub fn tell(message: impl Display) {
    fabcoll_base::system::print_error(&format!("fabcoll: {message}\n"));
}
