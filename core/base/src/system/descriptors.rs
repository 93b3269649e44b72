//! The process's table of descriptors, which the library shares with the program.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;

use nix::fcntl::{OFlag, open};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::Mode;

/// Takes the lowest free number. Reading and writing it fail, as if it were closed.
fn placeholder() -> io::Result<OwnedFd> {
    Ok(open(c"/", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?)
}

/// The flags of the descriptor `number`, if it is open.
fn flags(number: RawFd) -> Option<c_int> {
    // SAFETY: the call only looks at the number.
    Some(unsafe { libc::fcntl(number, libc::F_GETFD) }).filter(|&flags| flags >= 0)
}

/// Whether `number` is open, and may have been so since before this program was executed.
pub fn is_inherited(number: RawFd) -> bool {
    flags(number).is_some_and(|flags| flags & libc::FD_CLOEXEC == 0)
}

/// Whether `number` is an open socket.
pub fn is_socket(number: RawFd) -> bool {
    std::fs::metadata(format!("/proc/self/fd/{number}")).is_ok_and(|file| file.file_type().is_socket())
}

/// Fills those of standard input, output and error that are closed.
///
/// A new socket, ours or libfabric's, would otherwise get that number, and with it what the program prints.
pub fn reserve_standard() {
    for _ in (0..=libc::STDERR_FILENO).filter(|&number| flags(number).is_none()) {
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
