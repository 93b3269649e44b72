//! Gets a table from rank 0 to all ranks, so that it enters each node once.
//!
//! A node's lowest rank is its leader. The leaders pass the bytes down one tree, and inside each node another
//! tree passes on only the name of the leader's copy. Each handover has a short connection of its own.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use fabcoll_base::system::memory_file::{self, FileName};
use fabcoll_base::system::{descriptors, sleep_on};
use fabcoll_base::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::dial::{TICK, dial};
use super::links::MESSAGE_LIMIT;
use super::{Connection, Contact, Control, Destination, Identity, LINGER, Purpose, Table, Topology, encode};

#[derive(Serialize, Deserialize)]
enum Handover {
    Bytes(Vec<u8>),
    File(FileName),
}

/// The ranks to which one hands a table.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Heirs {
    pub leaders: Vec<usize>,
    pub neighbours: Vec<usize>,
}

impl Heirs {
    /// `nodes` has each rank's, numbered in the order of their first ranks.
    pub fn of(rank: usize, nodes: &[u32]) -> Self {
        let mut leaders = Vec::new();
        for (other, node) in nodes.iter().enumerate() {
            if *node as usize == leaders.len() {
                leaders.push(other);
            }
        }
        let neighbours = Vec::from_iter((0..nodes.len()).filter(|other| nodes[*other] == nodes[rank]));
        let children_in = |team: &[usize]| match team.binary_search(&rank) {
            Ok(rank) => team[Topology { rank, size: team.len() }.children()].to_vec(),
            Err(_) => Vec::new(),
        };
        Self { leaders: children_in(&leaders), neighbours: children_in(&neighbours) }
    }
}

impl Control {
    /// Gives all ranks the `contacts` that rank 0 passes. It comes before any [`allgather`](Self::allgather).
    pub(crate) fn publish(&mut self, contacts: Option<Vec<Contact>>, patience: Duration) -> Result<()> {
        self.patience = patience;
        let rows = contacts.map(|contacts| Vec::from_iter(contacts.iter().map(encode)));
        let (file, table) = self.obtain(rows).map_err(|error| self.give_up(error))?;
        self.contacts = Some(table.clone());
        let nodes = Vec::from_iter(self.contacts().map(|contact| contact.location.node));
        self.heirs = Heirs::of(self.topology.rank, &nodes);
        self.hand_on(&file, &table).map_err(|error| self.give_up(error))
    }

    /// Every rank's bytes, of any lengths. For start-up only.
    pub fn allgather(&self, mine: Vec<u8>) -> Result<Table> {
        let shared = self.obtain(self.gather(mine)?);
        let table = shared.and_then(|(file, table)| self.hand_on(&file, &table).map(|()| table));
        let table = table.map_err(|error| self.give_up(error))?;
        // What the table says may make ranks fail. All are to find that cause, and not a peer's failure.
        self.barrier(&mut || {}).map(|()| table)
    }

    fn give_up(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::System {
            self.abort(&error);
        }
        self.await_failure().unwrap_or_else(|| self.fail_job(error))
    }

    fn obtain(&self, rows: Option<Vec<Vec<u8>>>) -> Result<(File, Table)> {
        if let Some(rows) = rows {
            return open(Handover::Bytes(Table::lay_out(&rows)));
        }
        let (giver, mut connection) = loop {
            if let Some(handover) = self.shared.watch(LINGER, |links| links.take_handover()) {
                break handover?;
            }
        };
        // A giver that dies takes its file along, before the news of its death is here.
        let opened = open(self.listen(&giver, &mut connection)?)
            .map_err(|error| self.await_failure().unwrap_or(error))?;
        // The giver keeps its file open until then.
        connection.send(&());
        Ok(opened)
    }

    fn hand_on(&self, file: &File, table: &Table) -> Result<()> {
        let Heirs { leaders, neighbours } = &self.heirs;
        leaders
            .iter()
            .try_for_each(|rank| self.hand_over(*rank, &Handover::Bytes(table.bytes().to_vec())))?;
        let name = || FileName::of(file).map(Handover::File).map_err(cannot_share);
        neighbours.iter().try_for_each(|rank| self.hand_over(*rank, &name()?))
    }

    fn hand_over(&self, rank: usize, handover: &Handover) -> Result<()> {
        let (heir, mut connection) = self.call_on(rank)?;
        connection.send(handover);
        self.listen(&heir, &mut connection)
    }

    fn call_on(&self, rank: usize) -> Result<(Identity, Connection)> {
        let contact = |rank| self.contact(rank).expect("it is a rank of the job");
        let (Contact { host, address, offered, .. }, own) =
            (contact(rank), contact(self.topology.rank).offered);
        // An address that this host has too would lead back here.
        let others = offered.into_iter().filter(|ip| *ip != address.ip() && !own.contains(ip));
        let addresses = [address.ip()].into_iter().chain(others).map(|ip| (ip, String::new())).collect();
        let listener = Identity { rank, host: host.to_owned() };
        let heir = Destination { listener, port: address.port(), addresses };
        let since = Instant::now();
        let keep_waiting = || !self.has_failed() && since.elapsed() < self.patience;
        let connection = dial(&heir, Purpose::Handover, &self.shared.credentials, &keep_waiting)?;
        Ok((heir.listener, connection))
    }

    fn listen<T: DeserializeOwned>(&self, peer: &Identity, connection: &mut Connection) -> Result<T> {
        let lost = |cause: io::Error| {
            let message = format!("{peer} was lost during start-up: {cause}");
            Error::new(ErrorKind::PeerFailed, message).blaming(peer.rank)
        };
        loop {
            if let Some(message) = connection.receive(MESSAGE_LIMIT).map_err(lost)? {
                return Ok(message);
            }
            self.check_usable()?;
            sleep_on(&mut [connection.interest().source()], Some(TICK));
        }
    }
}

fn open(handover: Handover) -> Result<(File, Table)> {
    let file = match handover {
        Handover::Bytes(bytes) => {
            memory_file::create().and_then(|mut file| file.write_all(&bytes).map(|()| file))
        }
        Handover::File(name) => name.open(),
    };
    file.and_then(|file| Table::map(&file).map(|table| (file, table))).map_err(cannot_share)
}

fn cannot_share(cause: io::Error) -> Error {
    let action =
        "share memory (ranks that may not open each other's files in /proc need a FABCOLL_NODE each)";
    descriptors::note_shortage(Error::system(action, cause))
}

#[cfg(test)]
mod tests {
    use super::super::tests::controls;
    use super::*;

    #[test]
    fn a_giver_that_dies_with_its_file_is_named() {
        let mut controls = controls(2);
        let (heir, giver) = (controls.pop().unwrap(), controls.pop().unwrap());
        let waiting = std::thread::spawn(move || heir.allgather(Vec::new()).err().unwrap());
        giver.gather(Vec::new()).unwrap();
        let (_, mut connection) = giver.call_on(1).unwrap();
        let gone = FileName::of(&memory_file::create().unwrap()).unwrap();
        connection.send(&Handover::File(gone));
        // Long enough for the heir to miss the file first, though the result is the same otherwise.
        std::thread::sleep(Duration::from_millis(20));
        drop((giver, connection));
        let error = waiting.join().unwrap();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(0)), "{error}");
    }
}
