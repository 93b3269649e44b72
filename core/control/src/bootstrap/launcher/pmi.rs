//! A client of PMI-1, which Hydra, `srun --mpi=pmi2`, Flux and `fabcoll run` serve.

use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use socket2::Socket;

use super::Launcher;
use super::words::{Channel, Line};
use crate::bootstrap::startup_error;
use crate::overlay::Farewell;
use fabcoll_base::{Error, ErrorKind, Result};

/// Added to the time allowed for a reply, so that a server with the same limit can say who is late.
const SLACK: Duration = Duration::from_secs(1);

pub(super) struct Client {
    channel: Arc<Channel>,
    /// Who is at the other end, for messages.
    server: String,
    patience: Duration,
    space: String,
    rank: usize,
    round: usize,
}

impl Client {
    /// Takes over the socket that the launcher left at `descriptor`. To be called once per process.
    pub fn inherit(descriptor: RawFd, rank: usize, patience: Duration) -> Result<Self> {
        /// Hydra kills the job as soon as this closes, and the program has yet to print why it failed.
        static OPEN_UNTIL_EXIT: OnceLock<Arc<Channel>> = OnceLock::new();
        // SAFETY: detection found the socket open, the launcher made it for us, and it is taken only once.
        let socket = unsafe { Socket::from_raw_fd(descriptor) };
        let client = Self::new(socket, "the launcher".into(), rank, patience)?;
        OPEN_UNTIL_EXIT.get_or_init(|| client.channel.clone());
        Ok(client)
    }

    pub fn new(socket: Socket, server: String, rank: usize, patience: Duration) -> Result<Self> {
        let channel = Channel::with_timeout(socket, patience + SLACK)
            .map_err(|cause| Error::system(format_args!("use the connection to {server}"), cause))?;
        let mut client =
            Self { channel: channel.into(), server, patience, space: String::new(), rank, round: 0 };
        client.request("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        let reply = client.request("cmd=get_my_kvsname", "my_kvsname")?;
        client.space = reply.get("kvsname").ok_or_else(|| client.refusal(&reply))?.to_owned();
        Ok(client)
    }

    fn request(&self, request: &str, expected: &str) -> Result<Line> {
        let reply = self.channel.send(request).and_then(|()| self.channel.receive());
        let reply = reply.map_err(|cause| self.breakdown(&cause))?;
        if reply.get("cmd") != Some(expected) || reply.get("rc").is_some_and(|code| code != "0") {
            return Err(self.refusal(&reply));
        }
        Ok(reply)
    }

    fn breakdown(&self, cause: &io::Error) -> Error {
        if cause.kind() == io::ErrorKind::WouldBlock {
            return super::no_reply(&self.server, self.patience);
        }
        Error::new(ErrorKind::PeerFailed, format_args!("lost the connection to {}: {cause}", self.server))
    }

    /// Our own server adds the words `why` and `dead`.
    fn refusal(&self, reply: &Line) -> Error {
        let Some(why) = reply.bytes("why") else {
            let shown: String = reply.0.chars().take(200).collect();
            return startup_error(format_args!("{} gave an unusable PMI-1 reply: {shown:?}", self.server));
        };
        let why = String::from_utf8_lossy(&why);
        match reply.get("dead").and_then(|rank| rank.parse().ok()) {
            Some(rank) => Error::new(ErrorKind::PeerFailed, why).blaming(rank),
            None => startup_error(why),
        }
    }

    fn key(&self, rank: usize) -> String {
        format!("kvsname={} key=fabcoll-{}-{rank}", self.space, self.round)
    }
}

impl Launcher for Client {
    fn share(&mut self, value: &[u8]) -> Result<()> {
        self.round += 1;
        self.request(&format!("cmd=put {} value={}", self.key(self.rank), hex::encode(value)), "put_result")?;
        self.request("cmd=barrier_in", "barrier_out").map(drop)
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        let reply = self.request(&format!("cmd=get {}", self.key(rank)), "get_result")?;
        reply.bytes("value").ok_or_else(|| self.refusal(&reply))
    }

    fn into_farewell(self: Box<Self>) -> Option<Farewell> {
        Some(Box::new(move || self.request("cmd=finalize", "finalize_ack").map(drop)))
    }
}
