//! The control channel: what ranks tell each other outside the fabric.
//!
//! libfabric reports no dead peer. So each rank keeps at most 11 TCP connections, watched by one
//! sleeping thread, and the first failure that any rank sees or causes is flooded over them. The
//! same overlay carries the gathers of start-up and the barriers of closing.

mod connection;
mod dial;
mod door;
mod findings;
mod handover;
mod handshake;
mod links;
mod notice;
#[cfg(test)]
mod outage_tests;
mod questions;
mod sweep;
mod table;
#[cfg(test)]
mod tests;
mod topology;
mod watcher;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use connection::Connection;
pub use connection::{decode, encode};
pub(crate) use dial::{Destination, describe, introduce};
pub(crate) use door::Door;
pub(crate) use handshake::{Credentials, Identity, Purpose, Secret};
pub use table::Table;
pub(crate) use topology::Topology;

use self::handover::Heirs;
use self::links::Links;
use self::questions::Question;
use self::watcher::{Shared, Watcher};
use fabcoll_base::system::{self, JoinHandle, lock};
use fabcoll_base::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// How long a rank that leaves waits for its neighbours to have heard why.
const LINGER: Duration = Duration::from_secs(1);

/// How long the sign of a death waits for the news of who died.
const NEWS_DELAY: Duration = Duration::from_millis(500);

/// What must be done for the launcher when the job ends well.
pub(crate) type Farewell = Box<dyn FnOnce() -> Result<()> + Send>;

/// Where a rank runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Location {
    /// Ranks with the same number can open each other's `/proc/PID/fd/N`.
    pub node: u32,
    /// The NUMA domain that the rank is bound to, if there is one.
    pub numa: Option<u32>,
}

/// What every rank knows of every other.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contact<'a> {
    pub host: &'a str,
    /// Where it listens.
    pub address: SocketAddr,
    /// All addresses of a node's leader, since not every other leader may reach that one.
    pub offered: Vec<IpAddr>,
    pub location: Location,
    /// How crowded its machine is.
    pub ranks_per_core: f64,
}

/// This rank's end of the control channel. To drop it without [`close`](Self::close) is to die.
pub struct Control {
    topology: Topology,
    shared: Arc<Shared>,
    /// Once they have been published.
    contacts: Option<Table>,
    heirs: Heirs,
    /// How long an heir may take to answer.
    patience: Duration,
    thread: Mutex<Option<JoinHandle>>,
    farewell: Mutex<Option<Farewell>>,
    /// A forked child has a copy of all this, but neither the thread nor the sockets.
    process: u32,
}

impl Control {
    /// Starts to admit neighbours at `door`. A job of one rank has none.
    pub(crate) fn start(topology: Topology, credentials: Credentials, door: Option<Door>) -> Result<Self> {
        let shared = Arc::new(Shared::new(credentials, topology)?);
        let watcher = door.map(|door| Watcher::new(shared.clone(), door));
        let thread = watcher.map(|watcher| system::spawn("fabcoll-control", || watcher.run())).transpose()?;
        Ok(Self {
            topology,
            shared,
            contacts: None,
            heirs: Heirs::default(),
            patience: Duration::ZERO,
            thread: Mutex::new(thread),
            farewell: Mutex::new(None),
            process: std::process::id(),
        })
    }

    /// Opens one of this rank's outgoing links, and returns the address of this end.
    pub(crate) fn call(
        &self,
        peer: &Destination,
        purpose: Purpose,
        patience: Duration,
    ) -> Result<Option<IpAddr>> {
        let deadline = Instant::now() + patience;
        // After a failure a peer still gets a moment to answer, so that it can be told.
        let hasty_deadline = Instant::now() + LINGER / 4;
        let keep_waiting = || Instant::now() < if self.has_failed() { hasty_deadline } else { deadline };
        let connection = dial::dial(peer, purpose, &self.shared.credentials, &keep_waiting)?;
        let local = connection.socket().local_addr().ok().and_then(|local| local.as_socket());
        self.shared.update(|links| links.add(peer.listener.clone(), purpose, connection));
        Ok(local.map(|local| local.ip()))
    }

    /// Waits until the incoming links are open.
    pub(crate) fn await_neighbours(&self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        let is_over = |links: &mut Links| links.first_awaited().is_none() || links.failure().is_some();
        while self.shared.watch(LINGER, |links| is_over(links).then_some(())).is_none() {
            let missing = lock(&self.shared.links).first_awaited();
            if let Some(rank) = missing.filter(|_| Instant::now() >= deadline) {
                let message =
                    format!("rank {rank} did not connect within FABCOLL_STARTUP_TIMEOUT ({patience:?})");
                self.fail_job(Error::new(ErrorKind::Startup, message).blaming(rank));
            }
        }
        self.check_usable()
    }

    pub(crate) fn contact(&self, rank: usize) -> Option<Contact<'_>> {
        let contacts = self.contacts.as_ref().filter(|contacts| rank < contacts.ranks())?;
        postcard::from_bytes(contacts.row(rank)).ok()
    }

    /// In rank order.
    pub(crate) fn contacts(&self) -> impl Iterator<Item = Contact<'_>> {
        (0..).map_while(|rank| self.contact(rank))
    }

    pub(crate) fn set_farewell(&mut self, farewell: Farewell) {
        *lock(&self.farewell) = Some(farewell);
    }

    /// The name of a rank's host.
    pub fn host_of(&self, rank: usize) -> &str {
        self.contact(rank).map_or("an unknown host", |contact| contact.host)
    }

    /// Where this rank takes questions.
    pub fn port(&self) -> u16 {
        self.contact(self.topology.rank).map_or(0, |contact| contact.address.port())
    }

    /// Whether any rank is known to have failed. It is cheap enough to spin on.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.shared.failed.load(Ordering::Relaxed)
    }

    /// The first death or abort seen anywhere in the job.
    pub fn failure(&self) -> Option<Error> {
        self.has_failed().then(|| self.check_usable().err()).flatten()
    }

    /// Waits briefly for news of a failure. A broken connection or a vanished arena is more often the
    /// sign of a death than its cause.
    pub fn await_failure(&self) -> Option<Error> {
        let since = Instant::now();
        while !self.has_failed() && since.elapsed() < NEWS_DELAY {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.failure()
    }

    /// Whether this process is only a forked copy of the rank.
    pub fn is_forked_child(&self) -> bool {
        self.process != std::process::id()
    }

    fn check_usable(&self) -> Result<()> {
        if self.is_forked_child() {
            let message = "a forked child cannot use its parent's communicators";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        lock(&self.shared.links).failure().cloned().map_or(Ok(()), Err)
    }

    /// Tells all ranks that this one has failed. A mismatch reaches them as it is; any other error
    /// as the failure of this rank.
    pub fn abort(&self, error: &Error) {
        if !self.is_forked_child() {
            self.shared.abort(error);
        }
    }

    /// Gives every rank `error` as it is, and returns the job's first failure, which may be another.
    pub fn fail_job(&self, error: Error) -> Error {
        self.shared.update(|links| links.fail(error.clone(), (&error).into()));
        self.failure().unwrap_or(error)
    }

    /// Sets what answers other ranks' questions, on the control thread. Earlier ones go unanswered.
    #[allow(clippy::type_complexity)]
    pub fn set_responder(&self, responder: Box<dyn Fn(usize, &[u8]) -> Vec<u8> + Send + Sync>) {
        lock(&self.shared.desk).responder = Some(responder.into());
    }

    /// Sends another rank a question of at most 4 KiB, without waiting. It may go unanswered.
    pub fn ask(&self, rank: usize, question: Vec<u8>) {
        if let Some(Contact { address, .. }) = self.contact(rank).filter(|_| !self.is_forked_child()) {
            lock(&self.shared.desk).leave_question(Question { peer: rank, address, text: question });
            self.shared.bell.ring();
        }
    }

    /// The answers that have come since the last call, each with its sender.
    pub fn take_answers(&self) -> Vec<(usize, Vec<u8>)> {
        if self.is_forked_child() {
            return Vec::new();
        }
        lock(&self.shared.desk).answers.drain(..).collect()
    }

    /// Leaves the job in good order. To be called after the last barrier.
    pub fn close(&self) -> Result<()> {
        if self.is_forked_child() {
            return Ok(());
        }
        self.shared.update(Links::say_goodbye);
        self.stop();
        let farewell = lock(&self.farewell).take();
        farewell.map_or(Ok(()), |farewell| farewell())
    }

    fn stop(&self) {
        self.shared.leave_by.get_or_init(|| Instant::now() + LINGER);
        self.shared.bell.ring();
        let thread = lock(&self.thread).take();
        if let Some(thread) = thread {
            thread.join();
        }
        self.shared.update(Links::hang_up);
        let responder = lock(&self.shared.desk).responder.take();
        drop(responder);
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        if self.is_forked_child() {
            // The handle names a thread that this process does not have.
            std::mem::forget(std::mem::take(&mut self.thread));
        } else {
            self.stop();
        }
    }
}
