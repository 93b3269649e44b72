//! Start-up without a launcher: rank 0 serves PMI-1 at `MASTER_ADDR` until the ranks have met.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::pmi::Client;
use super::{Launcher, Store};
use crate::Settings;
use crate::bootstrap::{interfaces, startup_error};
use crate::overlay::{Connection, Credentials, Door, Purpose, Secret, Topology, introduce};
use fabcoll_base::system::{self, Bell, JoinHandle, host_name, sleep_on};
use fabcoll_base::{Error, ErrorKind, Result};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A wrong answer may come from the job before, which is still closing. So many mean that it stays.
const REJECTIONS: usize = 20;
/// How long rank 0 goes on serving after it is done, so that the others can learn why.
const LINGER: Duration = Duration::from_secs(1);

/// Where rank 0 listens.
#[derive(Debug, PartialEq)]
pub(crate) struct Master {
    pub host: String,
    pub port: NonZeroU16,
    pub hosts_all_ranks: bool,
}

impl Master {
    /// The loopback address to use, if the whole job is known to be on this machine. A host name
    /// proves nothing, since many hosts resolve their own name to loopback.
    fn loopback(&self) -> Option<SocketAddr> {
        let literal = self.host.parse().ok().filter(IpAddr::is_loopback);
        let is_local = self.hosts_all_ranks || self.host.eq_ignore_ascii_case("localhost");
        let ip = literal.or(is_local.then_some(Ipv4Addr::LOCALHOST.into()))?;
        Some(SocketAddr::new(ip, self.port.get()))
    }

    /// `MASTER_ADDR` may be a proxy's address, so rank 0 listens on all of its own.
    fn listening_address(&self) -> Result<SocketAddr> {
        let has_ipv6 = interfaces::all()?.iter().any(|(ip, _)| ip.is_ipv6() && !ip.is_loopback());
        let any: IpAddr = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
        Ok(self.loopback().unwrap_or(SocketAddr::new(any, self.port.get())))
    }

    fn connect(&self) -> io::Result<Connection> {
        if let Some(address) = self.loopback() {
            return Connection::open(address, CONNECT_TIMEOUT);
        }
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in (self.host.as_str(), self.port.get()).to_socket_addrs()? {
            outcome = outcome.or_else(|_| Connection::open(address, CONNECT_TIMEOUT));
        }
        outcome
    }
}

impl fmt::Display for Master {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.host, self.port)
    }
}

pub(super) struct Rendezvous {
    client: Client,
    /// Dropped after the client, whose leaving it waits for.
    _server: Option<Server>,
}

impl Rendezvous {
    pub fn attend(master: &Master, topology: Topology, settings: &Settings) -> Result<Self> {
        let passphrase = settings.secret.as_ref();
        let secret = Secret::derived_from(&(passphrase, topology.size));
        let me = Credentials { rank: topology.rank, host: host_name(), secret };
        let patience = settings.patience;
        let (socket, server) = if topology.rank == 0 {
            Server::start(master, topology.size, me, patience)
                .map(|(socket, server)| (socket, Some(server)))?
        } else {
            (call(master, &me, patience)?, None)
        };
        let client = Client::new(socket, format!("rank 0 on {master}"), topology.rank, patience);
        Ok(Self { client: client.map_err(blame_master)?, _server: server })
    }
}

impl Launcher for Rendezvous {
    fn share(&mut self, value: &[u8]) -> Result<()> {
        self.client.share(value).map_err(blame_master)
    }

    fn read(&mut self, rank: usize) -> Result<Vec<u8>> {
        self.client.read(rank).map_err(blame_master)
    }
}

/// A failure that names no rank is the loss of the server.
fn blame_master(error: Error) -> Error {
    if error.kind() == ErrorKind::PeerFailed && error.rank().is_none() { error.blaming(0) } else { error }
}

/// Calls rank 0 until it answers. It may start late, and its name may not resolve until then.
fn call(master: &Master, me: &Credentials, patience: Duration) -> Result<Socket> {
    let deadline = Instant::now() + patience;
    let keep_waiting = || Instant::now() < deadline;
    let mut rejections = 0;
    loop {
        let attempt = master.connect().and_then(|connection| {
            // A proxy accepts and hangs up until rank 0 listens, so only a wrong answer counts.
            introduce(connection, 0, Purpose::Rendezvous, me, &keep_waiting)
                .inspect_err(|cause| rejections += usize::from(cause.kind() == io::ErrorKind::InvalidData))
        });
        match attempt.and_then(|connection| connection.socket().try_clone()) {
            Ok(socket) => return Ok(socket),
            Err(cause) if !keep_waiting() => {
                return Err(startup_error(format_args!(
                    "cannot reach rank 0 on {master} within FABCOLL_STARTUP_TIMEOUT ({patience:?}): {cause}; \
                     check MASTER_ADDR, and that no other program uses MASTER_PORT"
                )));
            }
            Err(cause) if rejections == REJECTIONS => {
                return Err(startup_error(format_args!(
                    "{master} does not admit this rank ({cause}); FABCOLL_SECRET and WORLD_SIZE must be the \
                     same as at rank 0, and no other program may use MASTER_PORT"
                )));
            }
            Err(_) => sleep(RETRY_INTERVAL),
        }
    }
}

struct Server {
    stop: Arc<Bell>,
    thread: Option<JoinHandle>,
}

impl Server {
    /// Starts to serve, and returns rank 0's own connection.
    fn start(master: &Master, size: usize, me: Credentials, patience: Duration) -> Result<(Socket, Self)> {
        let door = Door::open(master.listening_address()?, me.clone()).map_err(|cause| {
            startup_error(format_args!("cannot listen on {master}: {cause}; set MASTER_PORT to a free port"))
        })?;
        let (mine, served) = Socket::pair(Domain::UNIX, Type::STREAM, None)
            .map_err(|cause| Error::system("create a socket pair", cause))?;
        let mut guests =
            Guests { store: Store::new(size, patience), seats: (0..size).map(|_| None).collect() };
        guests.seat(0, me.host, &served);
        let stop = Arc::new(Bell::new()?);
        let bell = stop.clone();
        let thread = system::spawn("fabcoll-master", move || guests.serve(door, &bell))?;
        Ok((mine, Self { stop, thread: Some(thread) }))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.ring();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The ranks that have arrived, each with the thread that serves it.
struct Guests {
    store: Arc<Store>,
    seats: Vec<Option<(Socket, JoinHandle)>>,
}

impl Guests {
    /// A rank that has no seat, such as a second one with the same number, is hung up on.
    fn seat(&mut self, rank: usize, host: String, socket: &Socket) {
        let Some(seat @ None) = self.seats.get_mut(rank) else { return };
        let serve = || -> io::Result<_> {
            socket.set_nonblocking(false)?;
            let (kept, served) = (socket.try_clone()?, socket.try_clone()?);
            Ok((kept, self.store.serve(rank, host, served).map_err(io::Error::other)?))
        };
        match serve() {
            Ok(served) => *seat = Some(served),
            Err(cause) => self.give_up(&cause),
        }
    }

    fn give_up(&self, cause: &io::Error) {
        self.store.fail(format!("rank 0 cannot accept all ranks: {cause}; raise its `ulimit -n` and `-u`"));
    }

    fn admit(&mut self, door: &mut Door) {
        let admitted = door.admit(|hello, connection| self.seat(hello.rank, hello.host, connection.socket()));
        if let Err(cause) = admitted {
            self.give_up(&cause);
            sleep(RETRY_INTERVAL);
        }
    }

    fn serve(mut self, mut door: Door, stop: &Bell) {
        while !stop.take() {
            sleep_on(&mut door.sources().chain([stop.source()]).collect::<Vec<_>>(), None);
            self.admit(&mut door);
        }
        let deadline = Instant::now() + LINGER;
        let has_left =
            |seat: &Option<(_, JoinHandle)>| seat.as_ref().is_some_and(|(_, thread)| thread.is_finished());
        while !self.seats.iter().all(has_left) && Instant::now() < deadline {
            sleep(Duration::from_millis(2));
            self.admit(&mut door);
        }
        for (socket, _) in self.seats.iter().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}
