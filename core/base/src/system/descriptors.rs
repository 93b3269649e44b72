//! The process's table of descriptors, which the library shares with the program.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;

use nix::fcntl::{OFlag, open};
use nix::poll::{PollTimeout, poll};
use nix::sys::socket::sockopt::AcceptConn;
use nix::sys::socket::{SockaddrStorage, getsockname, getsockopt};
use nix::sys::stat::Mode;

use crate::remedy::{descriptor_limit, remedy};
use crate::{Error, ErrorKind};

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

/// Fails if no descriptor is free while a connection waits to be accepted, at another port than `ignored`.
pub fn check_accepting(ignored: u16) -> io::Result<()> {
    let has_a_caller = |number| {
        // SAFETY: the descriptor is only looked at, and one that is closed meanwhile gives errors.
        let socket = unsafe { BorrowedFd::borrow_raw(number) };
        getsockopt(&socket, AcceptConn) == Ok(true)
            && getsockname::<SockaddrStorage>(number)
                .is_ok_and(|address| port_of(&address).is_some_and(|port| port != ignored))
            && poll(&mut [super::readable(&socket)], PollTimeout::ZERO) == Ok(1)
    };
    match check_free(1) {
        Err(cause)
            if cause.raw_os_error() == Some(libc::EMFILE) && (0..descriptor_limit()).any(has_a_caller) =>
        {
            Err(cause)
        }
        _ => Ok(()),
    }
}

fn port_of(address: &SockaddrStorage) -> Option<u16> {
    address.as_sockaddr_in().map(|v4| v4.port()).or(address.as_sockaddr_in6().map(|v6| v6.port()))
}

/// Adds the remedy to an error that a lack of descriptors may have caused, as libfabric does not say so.
pub fn note_shortage(error: Error) -> Error {
    /// More than libfabric gives back when it fails to open an endpoint.
    const FEW: usize = 16;
    let is_possible = !matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Mismatch);
    match check_free(FEW).err().as_ref().and_then(remedy) {
        Some(remedy) if is_possible && !error.to_string().contains(&remedy) => {
            error.followed_by(format_args!("this process has few descriptors left: {remedy}"))
        }
        _ => error,
    }
}
