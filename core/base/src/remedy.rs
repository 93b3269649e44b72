//! What a user can do about a failed system call.

use std::io;
use std::os::fd::RawFd;

use nix::sys::resource::{Resource, getrlimit};

/// What to do about `cause`, if it is a lack of descriptors.
pub(crate) fn remedy(cause: &io::Error) -> Option<String> {
    let is_shortage = cause.raw_os_error() == Some(libc::EMFILE);
    is_shortage.then(|| format!("raise `ulimit -n`, which is {}", descriptor_limit()))
}

pub(crate) fn descriptor_limit() -> RawFd {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft.try_into().unwrap_or(RawFd::MAX))
}
