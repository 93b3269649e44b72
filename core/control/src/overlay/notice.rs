//! News of a failure, in the form in which it travels.

use std::io;

use serde::{Deserialize, Serialize};

use super::connection::OUTAGE_LIMIT;
use super::handshake::Identity;
use fabcoll_base::{Error, ErrorKind};

/// Characters of a message that travel.
const MESSAGE_LIMIT: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Notice {
    kind: Kind,
    rank: Option<usize>,
    message: String,
    /// Set if the news is that a host does not answer.
    silence: Option<Silence>,
}

/// Who has lost contact with which host. The news may yet reach that host, by another way or later.
#[derive(Clone, Serialize, Deserialize)]
struct Silence {
    witness: Identity,
    host: String,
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
        let message = error.to_string().chars().take(MESSAGE_LIMIT).collect();
        Self { kind, rank: error.rank(), message, silence: None }
    }
}

impl Notice {
    /// What `me` can tell from the end of its connection to `peer`.
    pub fn of_loss(me: &Identity, peer: &Identity, cause: &io::Error) -> Self {
        use io::ErrorKind::{ConnectionReset, InvalidData, UnexpectedEof};
        let mut silence = None;
        let fate = match cause.kind() {
            // A kernel that has given a connection up resets it when the network is back.
            ConnectionReset if peer.host != me.host => format!("died, or lost contact with {}", me.host),
            UnexpectedEof | ConnectionReset => "died, or exited without closing its communicator".to_owned(),
            InvalidData => format!("sent what cannot be read: {cause}"),
            _ => {
                silence = Some(Silence { witness: me.clone(), host: peer.host.clone() });
                format!("is unreachable: {cause}; check that host and its network link")
            }
        };
        Self { kind: Kind::PeerFailed, rank: Some(peer.rank), message: format!("{peer} {fate}"), silence }
    }

    /// The news as it looks from `me`.
    pub fn to_error(&self, me: &Identity) -> Error {
        if let Some(Silence { witness, host }) = &self.silence
            && (self.rank == Some(me.rank) || *host == me.host && witness.host != me.host)
        {
            let message = format!(
                "{witness} lost contact with {host} for over {} s; check the network between them",
                OUTAGE_LIMIT.as_secs()
            );
            return Error::new(ErrorKind::PeerFailed, message).blaming(witness.rank);
        }
        let kind = match self.kind {
            Kind::PeerFailed => ErrorKind::PeerFailed,
            Kind::Mismatch => ErrorKind::Mismatch,
            Kind::Config => ErrorKind::Config,
            Kind::Startup => ErrorKind::Startup,
        };
        self.rank.into_iter().fold(Error::new(kind, &self.message), Error::blaming)
    }
}
