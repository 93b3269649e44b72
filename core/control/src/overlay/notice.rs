//! News of a failure, in the form in which it travels.

use serde::{Deserialize, Serialize};

use fabcoll_base::{Error, ErrorKind};

/// Characters of a message that travel.
const MESSAGE_LIMIT: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    kind: Kind,
    rank: Option<usize>,
    message: String,
}

/// The kinds of error that can be true of a whole job.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    PeerFailed,
    Mismatch,
    Config,
    Startup,
}

impl From<&Error> for Notice {
    fn from(error: &Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Mismatch => Kind::Mismatch,
            ErrorKind::Config => Kind::Config,
            ErrorKind::Startup => Kind::Startup,
            _ => Kind::PeerFailed,
        };
        Self { kind, rank: error.rank(), message: error.to_string().chars().take(MESSAGE_LIMIT).collect() }
    }
}

impl Notice {
    pub fn to_error(&self) -> Error {
        let kind = match self.kind {
            Kind::PeerFailed => ErrorKind::PeerFailed,
            Kind::Mismatch => ErrorKind::Mismatch,
            Kind::Config => ErrorKind::Config,
            Kind::Startup => ErrorKind::Startup,
        };
        self.rank.into_iter().fold(Error::new(kind, &self.message), Error::blaming)
    }
}
