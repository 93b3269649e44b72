//! The control thread. It sleeps until a socket or the program needs it, and never touches libfabric.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::connection::Interest;
use super::door::Door;
use super::handshake::{Credentials, Purpose};
use super::links::Links;
use super::notice::Notice;
use super::questions::{Conversations, Desk};
use super::topology::Topology;
use fabcoll_base::system::{Bell, lock, sleep_on};
use fabcoll_base::{Error, ErrorKind, Result};

/// What the control thread shares with the program's threads.
pub(super) struct Shared {
    pub credentials: Credentials,
    pub links: Mutex<Links>,
    pub desk: Mutex<Desk>,
    /// Set only after the neighbours were told, since the program may exit as soon as it sees this.
    pub failed: AtomicBool,
    /// Once set, the thread ends as soon as it may, and by this time at the latest.
    pub leave_by: OnceLock<Instant>,
    pub bell: Bell,
    changed: Condvar,
}

impl Shared {
    pub fn new(credentials: Credentials, topology: Topology) -> Result<Self> {
        Ok(Self {
            links: Mutex::new(Links::new(credentials.me.clone(), topology)),
            credentials,
            desk: Mutex::default(),
            failed: AtomicBool::new(false),
            leave_by: OnceLock::new(),
            bell: Bell::new()?,
            changed: Condvar::new(),
        })
    }

    /// Changes the links from a thread of the program.
    pub fn update(&self, change: impl FnOnce(&mut Links)) {
        self.change_links(change);
        self.bell.ring();
    }

    fn change_links(&self, change: impl FnOnce(&mut Links)) {
        let mut links = lock(&self.links);
        change(&mut links);
        if links.failure().is_some() {
            self.failed.store(true, Ordering::Release);
        }
        self.changed.notify_all();
    }

    /// Asks `find` now, and again when the links have changed or `nap` has passed.
    pub fn watch<T>(&self, nap: Duration, mut find: impl FnMut(&mut Links) -> Option<T>) -> Option<T> {
        let mut links = lock(&self.links);
        find(&mut links).or_else(|| {
            find(&mut self.changed.wait_timeout(links, nap).unwrap_or_else(PoisonError::into_inner).0)
        })
    }

    /// Fails the job because of something that went wrong on this rank.
    pub fn abort(&self, error: &Error) {
        let me = &self.credentials.me;
        let notice = match error.kind() {
            ErrorKind::Mismatch => Notice::from(error),
            _ => {
                let message = format!("{me} failed: {error}");
                Notice::from(&Error::new(ErrorKind::PeerFailed, message).blaming(me.rank))
            }
        };
        self.update(|links| links.fail(error.clone(), notice));
    }
}

pub(super) struct Watcher {
    shared: Arc<Shared>,
    door: Door,
    conversations: Conversations,
}

impl Watcher {
    pub fn new(shared: Arc<Shared>, door: Door) -> Self {
        Self { shared, door, conversations: Conversations::default() }
    }

    pub fn run(mut self) {
        loop {
            self.shared.bell.take();
            let now = Instant::now();
            self.admit(now);
            self.shared.change_links(Links::serve);
            // The responder takes the engine's locks, so it runs under none of ours.
            let responder = lock(&self.shared.desk).responder.clone();
            self.conversations.answer(responder.as_ref(), now);
            drop(responder);
            self.conversations.ask(&mut lock(&self.shared.desk), &self.shared.credentials, now);
            if self.is_finished() {
                return;
            }
            self.sleep();
        }
    }

    fn admit(&mut self, now: Instant) {
        let admitted = self.door.admit(|hello, connection| match hello.purpose {
            Purpose::Question => self.conversations.accept(hello.caller.rank, connection, now),
            _ => lock(&self.shared.links).accept(hello, connection),
        });
        if let Err(cause) = admitted {
            if lock(&self.shared.links).awaits_a_call() {
                self.shared.abort(&Error::system("accept a neighbour", cause));
            }
            // The listener stays readable for as long as descriptors are lacking.
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn is_finished(&self) -> bool {
        let leave_by = self.shared.leave_by.get();
        leave_by.is_some_and(|&deadline| lock(&self.shared.links).may_leave() || Instant::now() >= deadline)
    }

    fn sleep(&self) {
        let mut interests = lock(&self.shared.links).interests();
        interests.extend(self.conversations.interests());
        let connections = interests.iter().map(Interest::source);
        let mut sources: Vec<_> = connections.chain(self.door.sources()).collect();
        sources.push(self.shared.bell.source());
        let deadlines = [self.conversations.next_deadline(), self.shared.leave_by.get().copied()];
        let deadline = deadlines.into_iter().flatten().min();
        sleep_on(&mut sources, deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())));
    }
}
