//! What can go wrong in the wrapper.

use super::Peer;
use fabcoll_base::ErrorKind;

/// The result of a call into libfabric.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call into libfabric failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library could not be loaded. This holds the dynamic loader's message.
    #[error(
        "cannot load libfabric, which carries traffic between nodes: {0}; install it (libfabric1 on \
         Debian and Ubuntu, libfabric on RHEL) or add its directory to LD_LIBRARY_PATH"
    )]
    Load(String),

    /// No provider fits the request. The text says what there is instead.
    #[error("{0}")]
    NoProvider(String),

    /// libfabric refused a call, or reported that an operation failed.
    #[error("{call} failed on libfabric provider {provider}: {text}")]
    #[non_exhaustive]
    Call {
        /// The C function.
        call: &'static str,
        /// The provider's name.
        provider: String,
        /// The positive `FI_E...` code.
        code: i32,
        /// libfabric's own words, and a remedy where one is known.
        text: String,
        /// The token of the operation that has ended with this error, if it is known.
        token: Option<u64>,
        /// The peer that the operation was aimed at, if it is known.
        peer: Option<Peer>,
    },

    /// The arguments are wrong, and libfabric was not called.
    #[error("{0}")]
    InvalidArgument(String),
}

impl Error {
    #[cold]
    pub(super) fn invalid(message: impl std::fmt::Display) -> Self {
        Self::InvalidArgument(message.to_string())
    }

    /// Adds to libfabric's own words.
    pub(super) fn noting(mut self, note: impl std::fmt::Display) -> Self {
        if let Self::Call { text, .. } = &mut self {
            *text = format!("{text}; {note}");
        }
        self
    }

    /// Says which operation failed.
    pub(super) fn concerning(mut self, operation: Option<u64>, target: Option<Peer>) -> Self {
        if let Self::Call { token, peer, .. } = &mut self {
            (*token, *peer) = (operation, target);
        }
        self
    }
}

impl From<Error> for fabcoll_base::Error {
    fn from(error: Error) -> Self {
        Self::new(ErrorKind::Fabric, error)
    }
}
