//! Start-up without a launcher's server: rank 0 serves PMI-1 at an agreed address until the ranks have met.
//!
//! A rank needs `FABCOLL_SECRET` and `WORLD_SIZE` to be admitted. Once it has connected, its death is reported at once.

use std::io;
use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::master::{Master, RETRY_INTERVAL};
use super::pmi::Client;
use super::words::Channel;
use super::{Launcher, Store};
use crate::Settings;
use crate::bootstrap::startup_error;
use crate::overlay::{Credentials, Door, Identity, Purpose, Secret, Topology, introduce};
use fabcoll_base::system::descriptors::is_socket;
use fabcoll_base::system::{self, Bell, JoinHandle, host_name, sleep_on};
use fabcoll_base::{Error, ErrorKind, Result};

/// A wrong answer may come from the job before, which is still closing. So many mean that it stays.
pub(super) const REJECTIONS: usize = 20;
/// How long rank 0 goes on serving after it is done, so that the others can learn why.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Rendezvous {
    client: Client,
    /// Dropped after the client, whose leaving it waits for.
    _server: Option<Server>,
}

impl Rendezvous {
    pub fn attend(master: &Master, topology: Topology, settings: &Settings) -> Result<Self> {
        let secret = Secret::derived_from(&(&settings.secret, &master.secret, topology.size));
        let credentials = Credentials { me: Identity { rank: topology.rank, host: host_name() }, secret };
        let patience = settings.patience;
        let (socket, server) = if topology.rank == 0 {
            Server::start(master, topology.size, credentials, patience)
                .map(|(socket, server)| (socket, Some(server)))?
        } else {
            (call(master, &credentials, patience)?, None)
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

fn call(master: &Master, credentials: &Credentials, patience: Duration) -> Result<Socket> {
    let mut rejections = 0;
    master.call(patience, |connection, deadline| {
        let greeted = introduce(connection, 0, Purpose::Rendezvous, credentials, &|| Instant::now() < deadline);
        // A proxy accepts and hangs up until rank 0 listens, so only a wrong answer counts.
        rejections += usize::from(greeted.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::InvalidData));
        match greeted {
            Err(cause) if rejections == REJECTIONS => Ok(Err(startup_error(format_args!(
                "{master} does not admit this rank ({cause}); FABCOLL_SECRET and the number of ranks must be the \
                 same as at rank 0, and no other program may use {}",
                master.variables[1]
            )))),
            greeted => greeted.map(Ok),
        }
    })
}

fn open_door(master: &Master, credentials: Credentials) -> Result<Door> {
    let port_of = |socket: &Socket| Some(socket.local_addr().ok()?.as_socket()?.port());
    let reserved = master.listener.filter(|&number| is_socket(number)).and_then(|number| {
        // SAFETY: the descriptor is open, and is only copied.
        let copy = Socket::from(unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned().ok()?);
        (port_of(&copy) == Some(master.port.get())).then_some(copy)
    });
    let door = match reserved {
        Some(listener) => Door::at(listener, credentials),
        None => Door::open(master.listening_address()?, credentials),
    };
    door.map_err(|cause| match cause.raw_os_error() {
        Some(libc::EMFILE) => Error::system(format_args!("listen on {master}"), cause),
        _ => startup_error(format_args!(
            "cannot listen on {master}: {cause}; set {} to a free port",
            master.variables[1]
        )),
    })
}

struct Server {
    stop: Arc<Bell>,
    thread: Option<JoinHandle>,
}

impl Server {
    /// Starts to serve, and returns rank 0's own connection.
    fn start(
        master: &Master,
        size: usize,
        credentials: Credentials,
        patience: Duration,
    ) -> Result<(Socket, Self)> {
        let door = open_door(master, credentials.clone())?;
        let (mine, served) = Socket::pair(Domain::UNIX, Type::STREAM, None)
            .map_err(|cause| Error::system("create a socket pair", cause))?;
        let mut guests =
            Guests { store: Store::new(size, patience), seats: (0..size).map(|_| None).collect() };
        guests.seat(credentials.me, &served);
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
    seats: Vec<Option<(Arc<Channel>, JoinHandle)>>,
}

impl Guests {
    /// A rank that has no seat, such as a second one with the same number, is hung up on.
    fn seat(&mut self, Identity { rank, host }: Identity, socket: &Socket) {
        let Some(seat @ None) = self.seats.get_mut(rank) else { return };
        let channel = socket.set_nonblocking(false).and_then(|()| socket.try_clone());
        let channel = channel.map(|socket| Arc::new(Channel::new(socket))).map_err(cannot_accept);
        match channel
            .and_then(|channel| Ok((channel.clone(), self.store.serve_channel(rank, host, channel)?)))
        {
            Ok(served) => *seat = Some(served),
            Err(error) => self.give_up(&error),
        }
    }

    fn give_up(&self, error: &Error) {
        self.store.fail(format!("rank 0 needs a descriptor and a thread for each of the ranks, and {error}"));
    }

    fn admit(&mut self, door: &mut Door) {
        let admitted = door.admit(|hello, connection| self.seat(hello.caller, connection.socket()));
        if let Err(cause) = admitted {
            self.give_up(&cannot_accept(cause));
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
        for (channel, _) in self.seats.iter().flatten() {
            let _ = channel.0.shutdown(Shutdown::Both);
        }
    }
}

fn cannot_accept(cause: io::Error) -> Error {
    Error::system("accept one more", cause)
}
