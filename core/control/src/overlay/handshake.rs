//! How both ends of a connection show that they belong to the job.
//!
//! The caller sends a [`Hello`] and the listener a [`Welcome`]. Each holds a keyed hash of the two
//! ranks, so a call to a wrong address does not give the job's secret away.
//! The hash is SipHash-2-4. An eavesdropper can replay a greeting.

use std::{fmt, io};

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher24;

use super::connection::{Connection, encode};
use fabcoll_base::{Error, Result};

/// The longest message read from a connection that has proved nothing yet.
pub(super) const HANDSHAKE_LIMIT: usize = 512;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Secret(pub [u8; 16]);

impl Secret {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)
            .map_err(|cause| Error::system("draw random bytes", io::Error::other(cause.to_string())))?;
        Ok(Self(bytes))
    }

    /// A secret that everybody who knows `words` arrives at.
    pub fn derived_from(words: &impl Serialize) -> Self {
        Self(Self([0; 16]).sign(words).to_le_bytes())
    }

    /// Names the job, and does not give the secret away.
    pub fn job_key(&self) -> [u8; 16] {
        self.sign(&"job key").to_le_bytes()
    }

    fn sign(&self, words: &impl Serialize) -> u128 {
        SipHasher24::new_with_key(&self.0).hash(&encode(words)).as_u128()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Tree,
    Ring,
    Question,
    Rendezvous,
    Handover,
}

/// A rank, as messages name it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub rank: usize,
    pub host: String,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub caller: Identity,
    pub purpose: Purpose,
    proof: u128,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Welcome(u128);

/// Who this rank is, and its means to prove it.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub me: Identity,
    pub secret: Secret,
}

impl Credentials {
    /// Introduces this rank to `peer`, and returns the answer that only `peer` can give.
    pub fn greet(&self, connection: &mut Connection, peer: usize, purpose: Purpose) -> Welcome {
        let proof = self.secret.sign(&(&self.me, peer, purpose));
        connection.send(&Hello { caller: self.me.clone(), purpose, proof });
        Welcome(self.secret.sign(&proof))
    }

    /// The answer to `hello`, if it comes from the job and is meant for this rank.
    pub(super) fn welcome(&self, hello: &Hello) -> Option<Welcome> {
        let proof = self.secret.sign(&(&hello.caller, self.me.rank, hello.purpose));
        (hello.proof == proof).then(|| Welcome(self.secret.sign(&proof)))
    }
}

impl Welcome {
    /// Tells a caller that another job listens here, which hanging up would not.
    pub(super) const REFUSAL: Self = Self(0);

    /// Whether this answer has come. Any other is an error.
    pub fn has_arrived(self, connection: &mut Connection) -> io::Result<bool> {
        match connection.receive::<Self>(HANDSHAKE_LIMIT)? {
            Some(answer) if answer != self => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "another job or program listens there"))
            }
            answer => Ok(answer.is_some()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_key_depends_on_the_secret_without_being_it() {
        let secrets = [Secret([1; 16]), Secret([2; 16])];
        assert!(secrets.iter().all(|secret| secret.job_key() != secret.0));
        assert_ne!(secrets[0].job_key(), secrets[1].job_key());
    }
}
