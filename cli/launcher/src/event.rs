//! What the supervisor is told of.

use std::fmt;

use nix::sys::signal::Signal;

pub(super) enum Event {
    Ended(usize, Ending),
    Caught(Signal),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Exited(u8),
    Killed(i32),
    /// The system kept no status, as when SIGCHLD is ignored.
    Unknown,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Killed(number) => match Signal::try_from(number) {
                Ok(signal) => write!(f, "was killed by {signal}"),
                Err(_) => write!(f, "was killed by signal {number}"),
            },
            Self::Unknown => write!(f, "ended with an unknown status, because SIGCHLD is ignored"),
        }
    }
}
