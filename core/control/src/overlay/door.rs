//! A listener that admits only the job.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use nix::poll::{PollFd, PollTimeout};
use socket2::{Domain, Socket, Type};

use super::connection::Connection;
use super::handshake::{Credentials, HANDSHAKE_LIMIT, Hello, Purpose, Welcome};
use fabcoll_base::system::fork::Uninherited;
use fabcoll_base::system::{descriptors, readable};

/// How many connections may wait without having introduced themselves. One more ends the oldest,
/// so idle connections cannot lock a rank out.
pub(super) const STRANGERS: usize = 32;

/// The kernel cuts this to its own limit.
const BACKLOG: i32 = 4096;

pub(crate) struct Door {
    listener: Uninherited<Socket>,
    strangers: VecDeque<Connection>,
    credentials: Credentials,
    port: u16,
}

impl Door {
    pub fn open(address: SocketAddr, credentials: Credentials) -> io::Result<Self> {
        let listener = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            listener.set_only_v6(false)?;
        }
        // A fixed port may still have the closing connections of the job before.
        listener.set_reuse_address(address.port() != 0)?;
        listener.bind(&address.into())?;
        Self::at(listener, credentials)
    }

    /// Listens on a socket that is bound already.
    pub fn at(listener: Socket, credentials: Credentials) -> io::Result<Self> {
        let listener = Uninherited::new(listener);
        listener.set_nonblocking(true)?;
        listener.listen(BACKLOG)?;
        let port = listener.local_addr()?.as_socket().map_or(0, |address| address.port());
        Ok(Self { listener, strangers: VecDeque::new(), credentials, port })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let strangers = self.strangers.iter().map(Connection::socket);
        strangers.chain([&*self.listener]).map(readable)
    }

    /// Hands `admit` each connection that has proved itself. Fails if the process is out of descriptors.
    pub fn admit(&mut self, mut admit: impl FnMut(Hello, Connection)) -> io::Result<()> {
        for stranger in std::mem::take(&mut self.strangers) {
            self.examine(stranger, &mut admit);
        }
        // Bounded, so that a flood of connections leaves time for the caller's other work.
        for _ in 0..STRANGERS {
            // Without a free descriptor, `accept` fails even if nobody is calling.
            if nix::poll::poll(&mut [readable(&*self.listener)], PollTimeout::ZERO) == Ok(0) {
                break;
            }
            descriptors::reserve_standard();
            match self.listener.accept().and_then(|(socket, _)| Connection::new(socket)) {
                Ok(stranger) => self.examine(stranger, &mut admit),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    self.strangers.pop_front().ok_or(error)?;
                }
                // That one connection broke while it waited.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn examine(&mut self, mut stranger: Connection, admit: &mut impl FnMut(Hello, Connection)) {
        match stranger.receive::<Hello>(HANDSHAKE_LIMIT) {
            Ok(Some(hello)) => match self.credentials.welcome(&hello) {
                Some(welcome) => {
                    stranger.send(&welcome);
                    admit(hello, stranger);
                }
                None if hello.purpose == Purpose::Rendezvous => stranger.send(&Welcome::REFUSAL),
                None => {}
            },
            Ok(None) => {
                if self.strangers.len() == STRANGERS {
                    self.strangers.pop_front();
                }
                self.strangers.push_back(stranger);
            }
            Err(_) => {}
        }
    }
}
