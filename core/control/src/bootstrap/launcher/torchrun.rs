//! A client of PyTorch's `TCPStore`, which torchrun serves at `MASTER_PORT`.
//!
//! A request is a command's byte and its arguments. Numbers are native, and a text or value is its
//! length in 8 bytes and its bytes.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use super::Launcher;
use super::master::Master;
use super::words::Channel;
use crate::bootstrap::startup_error;
use crate::overlay::{Secret, Topology};
use fabcoll_base::{Error, Result};

const VALIDATE: u8 = 0;
const SET: u8 = 1;
const GET: u8 = 3;
const ADD: u8 = 4;
const CHECK: u8 = 5;
const WAIT: u8 = 6;
/// The argument of `VALIDATE`, with which every connection begins.
const MAGIC: u32 = 0x3C85_F7CE;
/// The answer to `CHECK` and `WAIT` if the keys exist.
const PRESENT: u8 = 0;

pub(super) struct Client {
    channel: Channel,
    server: String,
    topology: Topology,
    patience: Duration,
    /// What sets this job's keys apart.
    job: String,
    round: usize,
}

impl Client {
    pub fn connect(master: &Master, topology: Topology, patience: Duration) -> Result<Self> {
        let server = format!("torchrun's store on {master}");
        let socket = master.call(patience, |connection, _| Ok(Ok(connection)))?;
        let channel = Channel::with_timeout(socket, patience)
            .map_err(|cause| Error::system(format_args!("use the connection to {server}"), cause))?;
        let mut client = Self { channel, server, topology, patience, job: String::new(), round: 0 };
        let fresh = hex::encode(Secret::random()?.0);
        let enrol = || {
            client.send(VALIDATE, &[&MAGIC.to_ne_bytes()])?;
            if topology.rank == 0 { client.open_job(fresh) } else { client.find_job() }
        };
        client.job = enrol().map_err(|cause| client.breakdown(&cause))?;
        Ok(client)
    }

    /// The store outlives a job, and keeps the keys of those that torchrun has restarted. So rank 0 names
    /// a new job, and opens it once all others have enrolled. An old one is full, or will never open.
    fn open_job(&self, job: String) -> io::Result<String> {
        self.set(&self.latest_job(), job.as_bytes())?;
        self.wait(&format!("{job}/full"))?;
        self.set(&format!("{job}/open"), &[1])?;
        Ok(job)
    }

    fn find_job(&self) -> io::Result<String> {
        let (since, mut job, mut has_place) = (Instant::now(), String::new(), false);
        while since.elapsed() < self.patience {
            let latest = String::from_utf8_lossy(&self.get(&self.latest_job())?).into_owned();
            if latest != job {
                job = latest;
                has_place = self.count_in(&format!("{job}/full"), self.topology.size - 1)?;
            }
            if has_place && self.has(CHECK, &format!("{job}/open"))? {
                return Ok(job);
            }
            // Thousands of ranks may be asking.
            std::thread::sleep((since.elapsed() / 4).min(Duration::from_secs(1)));
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn latest_job(&self) -> String {
        format!("latest-of-{}", self.topology.size)
    }

    /// Sets `key` if this is the last of `expected` callers, and says whether it is one of them.
    fn count_in(&self, key: &str, expected: usize) -> io::Result<bool> {
        self.send(ADD, &[&named(&format!("{key}/count")), &1_i64.to_ne_bytes()])?;
        let count = usize::from_ne_bytes(self.receive()?);
        if count == expected {
            self.set(key, &[1])?;
        }
        Ok(count <= expected)
    }

    fn set(&self, key: &str, value: &[u8]) -> io::Result<()> {
        self.send(SET, &[&named(key), &counted(value)])
    }

    fn get(&self, key: &str) -> io::Result<Vec<u8>> {
        self.wait(key)?;
        self.send(GET, &[&named(key)])?;
        let length = usize::from_ne_bytes(self.receive()?);
        if length > super::VALUE_LIMIT {
            return Err(io::Error::other("a value is too long"));
        }
        let mut value = vec![0; length];
        (&*self.channel.0).read_exact(&mut value).map(|()| value)
    }

    fn wait(&self, key: &str) -> io::Result<()> {
        self.has(WAIT, key)?.then_some(()).ok_or_else(|| io::Error::other("an answer is not the store's"))
    }

    fn has(&self, command: u8, key: &str) -> io::Result<bool> {
        self.send(command, &[&1_usize.to_ne_bytes(), &named(key)])?;
        Ok(self.receive()? == [PRESENT])
    }

    fn send(&self, command: u8, arguments: &[&[u8]]) -> io::Result<()> {
        self.channel.send_bytes(&[&[command], &arguments.concat()[..]].concat())
    }

    fn receive<const BYTES: usize>(&self) -> io::Result<[u8; BYTES]> {
        let mut bytes = [0; BYTES];
        (&*self.channel.0).read_exact(&mut bytes).map(|()| bytes)
    }

    fn breakdown(&self, cause: &io::Error) -> Error {
        if cause.kind() == io::ErrorKind::WouldBlock {
            return super::no_reply(&self.server, self.patience);
        }
        startup_error(format_args!(
            "lost the connection to {}: {cause}; if torchrun did not start this program, unset \
             TORCHELASTIC_USE_AGENT_STORE",
            self.server
        ))
    }

    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}/{}/{name}", self.job, self.round)
    }
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&bytes.len().to_ne_bytes(), bytes].concat()
}

fn named(key: &str) -> Vec<u8> {
    counted(format!("/fabcoll/{key}").as_bytes())
}

impl Launcher for Client {
    fn share(&mut self, value: &[u8]) -> Result<()> {
        self.round += 1;
        let share = || {
            self.set(&self.key(self.topology.rank), value)?;
            self.count_in(&self.key("all"), self.topology.size)?;
            self.wait(&self.key("all"))
        };
        share().map_err(|cause| self.breakdown(&cause))
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        self.get(&self.key(rank)).map_err(|cause| self.breakdown(&cause))
    }
}
