//! The process's table of descriptors, which the library shares with the program.

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};

use nix::fcntl::{OFlag, open};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;

/// Takes the lowest free number. Reading and writing it fail, as if it were closed.
fn placeholder() -> io::Result<OwnedFd> {
    Ok(open(c"/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?)
}

/// Fills those of standard input, output and error that are closed.
///
/// A new socket, ours or libfabric's, would otherwise get that number, and with it what the program prints.
pub fn reserve_standard() {
    // SAFETY: the call only looks at the number.
    let is_closed = |number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0;
    for _ in (0..=libc::STDERR_FILENO).filter(|&number| is_closed(number)) {
        // Another thread may have taken the number meanwhile.
        let _ =
            placeholder().ok().filter(|new| new.as_raw_fd() <= libc::STDERR_FILENO).map(OwnedFd::into_raw_fd);
    }
}

/// Fails unless the process can open `count` more descriptors.
pub fn check_free(count: usize) -> io::Result<()> {
    (0..count).map(|_| placeholder()).collect::<io::Result<Vec<_>>>().map(drop)
}

/// What to do about `cause`, if it is a lack of descriptors.
pub(crate) fn remedy(cause: &io::Error) -> Option<String> {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    (cause.raw_os_error() == Some(libc::EMFILE)).then(|| format!("raise `ulimit -n`, which is {limit}"))
}
