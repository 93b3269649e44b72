//! This rank's connections to its neighbours on the overlay, and what they have said.

use std::collections::VecDeque;
use std::io;

use serde::{Deserialize, Serialize};

use super::connection::{Connection, Interest};
use super::handshake::{Hello, Identity, Purpose};
use super::notice::Notice;
use super::topology::Topology;
use fabcoll_base::system::descriptors::note_shortage;
use fabcoll_base::{Error, ErrorKind, Result};

/// Room for a table of 2 KiB from each of 131,072 ranks.
pub(super) const MESSAGE_LIMIT: usize = 256 << 20;

/// Contributions to a gather, by rank. A barrier's parcel is empty.
pub(super) type Parcel = Vec<(usize, Vec<u8>)>;

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Parcel(Parcel),
    Failure(Notice),
    Goodbye,
    Findings(Vec<u8>),
}

struct Link {
    peer: Identity,
    purpose: Purpose,
    /// `None` once the peer has gone, with a goodbye or without.
    connection: Option<Connection>,
    parcels: VecDeque<Parcel>,
    findings: Option<Vec<u8>>,
    knows_of_failure: bool,
}

pub(super) struct Links {
    me: Identity,
    links: Vec<Link>,
    /// Links that other ranks have yet to open.
    awaited: Vec<(usize, Purpose)>,
    /// The rank that has called to hand a table over.
    handover: Option<(Identity, Connection)>,
    awaits_handover: bool,
    /// The first failure: as this rank reports it, and as the others are told.
    failure: Option<(Error, Notice)>,
    /// Neighbours hang up on a rank that has said goodbye, which is no failure.
    has_said_goodbye: bool,
}

impl Links {
    pub fn new(me: Identity, topology: Topology) -> Self {
        Self {
            me,
            links: Vec::new(),
            awaited: topology.incoming().collect(),
            handover: None,
            awaits_handover: false,
            failure: None,
            has_said_goodbye: false,
        }
    }

    pub fn add(&mut self, peer: Identity, purpose: Purpose, mut connection: Connection) {
        if let Some((_, notice)) = &self.failure {
            connection.send(&Message::Failure(notice.clone()));
        }
        let connection = Some(connection);
        self.links.push(Link {
            peer,
            purpose,
            connection,
            parcels: VecDeque::new(),
            findings: None,
            knows_of_failure: false,
        });
    }

    /// Adds a link that a neighbour opened. One that is not awaited is closed.
    pub fn accept(&mut self, hello: Hello, connection: Connection) {
        if hello.purpose == Purpose::Handover {
            self.handover = Some((hello.caller, connection));
        } else if let Some(index) =
            self.awaited.iter().position(|&link| link == (hello.caller.rank, hello.purpose))
        {
            self.awaited.remove(index);
            self.add(hello.caller, hello.purpose, connection);
        }
    }

    /// The connection on which a table comes, or the reason why none will.
    pub fn take_handover(&mut self) -> Option<Result<(Identity, Connection)>> {
        self.awaits_handover = self.handover.is_none();
        self.failure().cloned().map(Err).or_else(|| self.handover.take().map(Ok))
    }

    /// Whether start-up cannot go on until another rank has called.
    pub fn awaits_a_call(&self) -> bool {
        self.awaits_handover || !self.awaited.is_empty()
    }

    pub fn first_awaited(&self) -> Option<usize> {
        self.awaited.first().map(|&(peer, _)| peer)
    }

    pub fn interests(&self) -> Vec<Interest> {
        self.links.iter().filter_map(|link| link.connection.as_ref()).map(Connection::interest).collect()
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref().map(|(error, _)| error)
    }

    /// Records a failure and passes it on to every neighbour, unless one is known already.
    pub fn fail(&mut self, error: Error, notice: Notice) {
        if self.failure.is_none() {
            self.tell_all(&Message::Failure(notice.clone()));
            self.failure = Some((note_shortage(error), notice));
        }
    }

    pub fn say_goodbye(&mut self) {
        self.has_said_goodbye = true;
        self.tell_all(&Message::Goodbye);
    }

    pub fn hang_up(&mut self) {
        self.links.iter_mut().for_each(|link| link.connection = None);
    }

    fn tell_all(&mut self, message: &Message) {
        for connection in self.links.iter_mut().filter_map(|link| link.connection.as_mut()) {
            connection.send(message);
        }
    }

    fn tree_link(&mut self, peer: usize) -> &mut Link {
        let link = self.links.iter_mut().find(|link| link.peer.rank == peer && link.purpose == Purpose::Tree);
        link.expect("start-up ends only when every link is open")
    }

    pub fn send_parcel(&mut self, peer: usize, parcel: &Parcel) {
        if let Some(connection) = &mut self.tree_link(peer).connection {
            connection.send(&Message::Parcel(parcel.clone()));
        }
    }

    /// The next parcel from `peer`, or the reason why none will come.
    pub fn take_parcel(&mut self, peer: usize) -> Option<Result<Parcel>> {
        let failure = self.failure().cloned();
        let link = self.tree_link(peer);
        let left = || {
            let message = format!("{} has already left the job", link.peer);
            link.connection.is_none().then(|| Error::new(ErrorKind::PeerFailed, message).blaming(peer))
        };
        link.parcels.pop_front().map(Ok).or_else(|| failure.or_else(left).map(Err))
    }

    pub fn send_findings(&mut self, peer: usize, findings: Vec<u8>) {
        if let Some(connection) = &mut self.tree_link(peer).connection {
            connection.send(&Message::Findings(findings));
        }
    }

    /// The findings of `peer`, or `Some(None)` if none will come.
    pub fn take_findings(&mut self, peer: usize) -> Option<Option<Vec<u8>>> {
        let has_failed = self.failure.is_some();
        let link = self.tree_link(peer);
        (link.findings.is_some() || has_failed || link.connection.is_none()).then(|| link.findings.take())
    }

    /// Sends and receives whatever is possible without waiting.
    pub fn serve(&mut self) {
        let mut told = None;
        let mut seen = None;
        for link in &mut self.links {
            if let Err(cause) = link.read(&mut told) {
                link.connection = None;
                seen.get_or_insert_with(|| Notice::of_loss(&self.me, &link.peer, &cause));
            }
        }
        // A neighbour that vanished may only have left because of what the others tell.
        if let Some(notice) = told.or(seen).filter(|_| !self.has_said_goodbye) {
            self.fail(notice.to_error(&self.me), notice);
        }
    }

    /// Whether this rank can go without leaving a neighbour to guess why.
    pub fn may_leave(&self) -> bool {
        let mut open = self.links.iter().filter_map(|link| Some((link, link.connection.as_ref()?)));
        let Some(failure) = self.failure() else {
            return open.all(|(_, connection)| connection.is_flushed());
        };
        let is_lost = |peer| failure.kind() == ErrorKind::PeerFailed && failure.rank() == Some(peer);
        self.awaited.iter().all(|&(peer, _)| is_lost(peer))
            && open.all(|(link, _)| link.knows_of_failure || is_lost(link.peer.rank))
    }
}

impl Link {
    fn read(&mut self, told: &mut Option<Notice>) -> io::Result<()> {
        while let Some(connection) = &mut self.connection {
            match connection.receive(MESSAGE_LIMIT)? {
                None => break,
                Some(Message::Parcel(parcel)) => self.parcels.push_back(parcel),
                Some(Message::Findings(findings)) => self.findings = Some(findings),
                Some(Message::Goodbye) => self.connection = None,
                Some(Message::Failure(notice)) => {
                    self.knows_of_failure = true;
                    told.get_or_insert(notice);
                }
            }
        }
        Ok(())
    }
}
