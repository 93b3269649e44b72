//! PMI-1's wire format: lines of `key=value` words.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use socket2::Socket;

use fabcoll_base::system::fork::Uninherited;

const LINE_LIMIT: u64 = 8192;

pub(super) struct Line(pub String);

impl Line {
    /// The value of `key`. Launchers differ in the order of the words, and add their own.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        hex::decode(self.get(key)?).ok()
    }
}

/// A blocking socket that carries one line at a time in each direction.
pub(super) struct Channel(pub Uninherited<Socket>);

impl Channel {
    pub fn new(socket: Socket) -> Self {
        Self(Uninherited::new(socket))
    }

    /// A client's end, whose reads fail with `WouldBlock` after `timeout`.
    pub fn with_timeout(socket: Socket, timeout: Duration) -> io::Result<Self> {
        socket.set_cloexec(true)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(timeout))?;
        Ok(Self::new(socket))
    }

    pub fn send(&self, line: &str) -> io::Result<()> {
        self.send_bytes(format!("{line}\n").as_bytes())
    }

    pub fn send_bytes(&self, mut rest: &[u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match self.0.send_with_flags(rest, libc::MSG_NOSIGNAL) {
                Ok(sent) => rest = &rest[sent..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads a line. Requests and replies alternate, so nothing follows it that a buffer could lose.
    pub fn receive(&self) -> io::Result<Line> {
        let mut line = String::new();
        BufReader::new((&*self.0).take(LINE_LIMIT)).read_line(&mut line)?;
        match line.strip_suffix('\n') {
            Some(line) => Ok(Line(line.to_owned())),
            None if line.len() as u64 == LINE_LIMIT => Err(io::Error::other("a line is too long")),
            None => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        }
    }
}
