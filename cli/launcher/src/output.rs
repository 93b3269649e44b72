//! Passing on the ranks' output in whole lines, so that no two ranks' words are mixed.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ChildStdin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

use fabcoll_base::system::{self, Bell, JoinHandle, readable, sleep_on};
use fabcoll_base::{Error, Result};

/// An unfinished line is passed on once it is this old or this long, so that a prompt shows.
const LINE_PATIENCE: Duration = Duration::from_millis(500);
const LINE_LIMIT: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) enum Sink {
    Stdout,
    Stderr,
}

/// The first failure to write, other than a reader's leaving. The job's output is incomplete then.
pub(super) type Loss = Arc<OnceLock<Error>>;

pub(super) struct Pipe {
    source: File,
    sink: Sink,
    loss: Loss,
    held: Vec<u8>,
    held_since: Instant,
}

impl Pipe {
    pub fn new(source: OwnedFd, sink: Sink, loss: &Loss) -> Self {
        Self { source: source.into(), sink, loss: loss.clone(), held: Vec::new(), held_since: Instant::now() }
    }

    /// Reads if `is_ready`, and passes on what is due. Fails once either end is closed.
    fn advance(&mut self, is_ready: bool, buffer: &mut [u8]) -> io::Result<()> {
        if is_ready {
            let count = self.source.read(buffer)?;
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if self.held.is_empty() {
                self.held_since = Instant::now();
            }
            self.held.extend_from_slice(&buffer[..count]);
            self.pass_on(self.held.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1))?;
        }
        let is_overdue = self.held.len() >= LINE_LIMIT || self.held_since.elapsed() >= LINE_PATIENCE;
        self.pass_on(if is_overdue { self.held.len() } else { 0 })
    }

    fn pass_on(&mut self, count: usize) -> io::Result<()> {
        if count == 0 {
            return Ok(());
        }
        let bytes = self.held.drain(..count);
        let written = match self.sink {
            Sink::Stdout => write_patiently(io::stdout().lock(), bytes.as_slice()),
            Sink::Stderr => write_patiently(io::stderr().lock(), bytes.as_slice()),
        };
        if let Some(cause) = written.err().filter(|&cause| cause != Errno::EPIPE) {
            self.loss.get_or_init(|| Error::system("pass on the ranks' output", cause.into()));
        }
        self.held_since = Instant::now();
        Ok(written?)
    }
}

/// Another program may have made the stream non-blocking, and then a slow reader must not cost output.
fn write_patiently(stream: impl AsFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&stream, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::EAGAIN | Errno::EINTR) => {
                sleep_on(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], None);
            }
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.pass_on(self.held.len());
    }
}

/// The thread that reads all the ranks' pipes.
pub(super) struct Relay {
    stop: Arc<Bell>,
    thread: JoinHandle,
}

impl Relay {
    pub fn start(pipes: Vec<Pipe>) -> Result<Self> {
        let stop = Arc::new(Bell::new()?);
        let bell = stop.clone();
        Ok(Self { stop, thread: system::spawn("fabcoll-output", move || relay(pipes, &bell))? })
    }

    /// Passes on what the ranks have left in their pipes.
    pub fn finish(self) {
        self.stop.ring();
        self.thread.join();
    }
}

fn relay(mut pipes: Vec<Pipe>, stop: &Bell) {
    let mut buffer = vec![0; LINE_LIMIT];
    let mut pass = |pipes: &mut Vec<Pipe>, timeout| {
        let mut sources: Vec<_> =
            pipes.iter().map(|pipe| readable(&pipe.source)).chain([stop.source()]).collect();
        sleep_on(&mut sources, timeout);
        let ready: Vec<bool> = sources.iter().map(|source| source.any() == Some(true)).collect();
        let mut is_ready = ready.iter();
        pipes.retain_mut(|pipe| pipe.advance(is_ready.next() == Some(&true), &mut buffer).is_ok());
    };
    while !stop.take() {
        let timeout = pipes.iter().any(|pipe| !pipe.held.is_empty()).then_some(LINE_PATIENCE);
        pass(&mut pipes, timeout);
    }
    // A pipe holds 1 MiB at most. Its end is not awaited, since a daemon may have inherited it.
    for _ in 0..=(1 << 20) / LINE_LIMIT {
        pass(&mut pipes, Some(Duration::ZERO));
    }
}

/// Copies the terminal's input to rank 0, for as long as both are there.
pub(super) fn relay_input(mut rank: ChildStdin) -> Result<()> {
    let copy = move || {
        // With signals blocked, reading from the background fails where it would stop the launcher.
        while io::copy(&mut io::stdin(), &mut rank)
            .is_err_and(|error| error.raw_os_error() == Some(libc::EIO))
        {
            std::thread::sleep(LINE_PATIENCE);
        }
    };
    system::spawn("fabcoll-input", copy).map(drop)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_full_non_blocking_stream_loses_nothing() {
        let (writer, mut reader) = UnixStream::pair().unwrap();
        writer.set_nonblocking(true).unwrap();
        let writing = std::thread::spawn(move || write_patiently(writer, &vec![1; 8 << 20]));
        assert_eq!(io::copy(&mut reader, &mut io::sink()).unwrap(), 8 << 20);
        writing.join().unwrap().unwrap();
    }
}
