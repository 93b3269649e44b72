//! A TCP connection that carries length-prefixed messages and never blocks.
//!
//! Every message has a limit on its length, and takes memory only as its bytes arrive.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{Domain, Socket, TcpKeepalive, Type};

use fabcoll_base::system::descriptors;
use fabcoll_base::system::fork::Uninherited;

/// An outage shorter than this is survived.
pub(super) const OUTAGE_LIMIT: Duration = Duration::from_secs(12);

/// The other host's kernel answers the probes, even while the rank is stopped. An outage may begin just
/// before the first probe, so the probes alone must outlast it, with a second to find the route again.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(3))
    .with_interval(Duration::from_secs(1))
    .with_retries(OUTAGE_LIMIT.as_secs() as u32 + 2);

const PREFIX: usize = size_of::<u32>();

/// The bytes in which a message travels.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("our messages hold only types that can be encoded")
}

/// Reads what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(|error| io::Error::new(ErrorKind::InvalidData, error.to_string()))
}

pub(crate) struct Connection {
    socket: Arc<Uninherited<Socket>>,
    /// The start of one message, never more.
    received: Vec<u8>,
    unsent: VecDeque<u8>,
}

/// What to wait for on a connection. It keeps the socket open, so no lock need be held meanwhile.
pub(crate) struct Interest(Arc<Uninherited<Socket>>, PollFlags);

impl Interest {
    pub fn source(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), self.1)
    }
}

impl Connection {
    pub fn new(socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self { socket: Arc::new(Uninherited::new(socket)), received: Vec::new(), unsent: VecDeque::new() })
    }

    /// Connects, waiting at most `timeout` for the other host's kernel.
    pub fn open(address: SocketAddr, timeout: Duration) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.connect_timeout(&address.into(), timeout)?;
        // TCP lets a socket connect to itself, when nobody listens and it is given that very port.
        if socket.local_addr()?.as_socket() == Some(address) {
            return Err(ErrorKind::ConnectionRefused.into());
        }
        Self::new(socket)
    }

    /// Starts to connect. A failure shows when the connection is read.
    pub fn begin(address: SocketAddr) -> io::Result<Self> {
        descriptors::reserve_standard();
        let connection = Self::new(Socket::new(Domain::for_address(address), Type::STREAM, None)?)?;
        match connection.socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(connection),
        }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    pub fn interest(&self) -> Interest {
        let writing = if self.is_flushed() { PollFlags::empty() } else { PollFlags::POLLOUT };
        Interest(self.socket.clone(), PollFlags::POLLIN | writing)
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = encode(message);
        // A length that does not fit is past every receiver's limit, and is refused there.
        self.unsent.extend(u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_le_bytes());
        self.unsent.extend(bytes);
        self.flush();
    }

    fn flush(&mut self) {
        while !self.unsent.is_empty() {
            match self.socket.send_with_flags(self.unsent.make_contiguous(), libc::MSG_NOSIGNAL) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Reading reports the broken connection, after the peer's last words.
                Err(_) => break,
            }
        }
        self.unsent = VecDeque::new();
    }

    /// Sends what is waiting, and returns the next message if all of it has arrived.
    pub fn receive<T: DeserializeOwned>(&mut self, limit: usize) -> io::Result<Option<T>> {
        self.flush();
        if !self.read_up_to(PREFIX)? {
            return Ok(None);
        }
        let length = self.received.first_chunk().map_or(0, |&prefix| u32::from_le_bytes(prefix) as usize);
        if length > limit {
            let message = format!("a message of {length} bytes, where {limit} is the limit");
            return Err(io::Error::new(ErrorKind::InvalidData, message));
        }
        if !self.read_up_to(PREFIX + length)? {
            return Ok(None);
        }
        decode(&std::mem::take(&mut self.received)[PREFIX..]).map(Some)
    }

    /// Whether `total` bytes have been received. Memory is taken only for bytes that have arrived.
    fn read_up_to(&mut self, total: usize) -> io::Result<bool> {
        let missing = total.saturating_sub(self.received.len());
        let socket: &Socket = &self.socket;
        match socket.take(missing as u64).read_to_end(&mut self.received) {
            Ok(count) if count == missing => Ok(true),
            Ok(_) => Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) => Err(error),
        }
    }
}
