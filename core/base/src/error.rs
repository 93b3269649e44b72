//! The one error type of the collectives.

use std::fmt::Display;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    rank: Option<usize>,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// This rank's arguments are wrong in themselves.
    InvalidArgument,
    /// A setting is wrong, or the ranks' settings conflict.
    Config,
    /// The ranks could not find each other.
    Startup,
    /// libfabric is missing or reported a failure.
    Fabric,
    /// The operating system refused a resource.
    System,
    /// Another rank died, became unreachable or failed.
    PeerFailed,
    /// Ranks made different calls.
    Mismatch,
    /// A call made no progress for as long as `FABCOLL_TIMEOUT` allows.
    Timeout,
    /// A bug in fabcoll.
    Internal,
}

impl Error {
    #[cold]
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Details { kind, rank: None, message: message.to_string() }))
    }

    /// A failed system call; `action` completes "cannot ...".
    #[cold]
    #[doc(hidden)]
    pub fn system(action: impl Display, cause: std::io::Error) -> Self {
        let error = Self::new(ErrorKind::System, format_args!("cannot {action}: {cause}"));
        crate::remedy::remedy(&cause).into_iter().fold(error, Self::followed_by)
    }

    /// A peer's failure whose cause this rank does not know.
    #[cold]
    #[doc(hidden)]
    pub fn peer_failed(rank: usize) -> Self {
        Self::new(ErrorKind::PeerFailed, format_args!("rank {rank} failed")).blaming(rank)
    }

    /// What the peers of a rank whose program panics are told.
    #[cold]
    #[doc(hidden)]
    pub fn panicked() -> Self {
        Self::new(ErrorKind::System, "it panicked")
    }

    #[doc(hidden)]
    pub fn blaming(mut self, rank: usize) -> Self {
        self.0.rank = Some(rank);
        self
    }

    /// Says first where the error happened.
    #[cold]
    #[doc(hidden)]
    pub fn within(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn followed_by(mut self, remark: impl Display) -> Self {
        self.0.message = format!("{}; {remark}", self.0.message);
        self
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rank that the error is about, numbered as in the whole job.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }
}
