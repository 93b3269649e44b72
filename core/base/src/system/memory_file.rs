//! Files in memory, which the processes of a node open through each other's descriptors. They have no name to
//! leak and no `/dev/shm` limit.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

/// An empty file.
pub fn create() -> io::Result<File> {
    Ok(memfd_create(c"fabcoll", MFdFlags::MFD_CLOEXEC)?.into())
}

/// What another process of the node needs to open a file, for as long as this one has it open.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileName {
    process: u32,
    descriptor: i32,
    inode: u64,
}

impl FileName {
    /// The name of an open file.
    pub fn of(file: &File) -> io::Result<Self> {
        let inode = file.metadata()?.ino();
        // Not `getpid`: in a PID namespace, /proc may still number processes as the host does.
        let link = std::fs::read_link("/proc/self")
            .map_err(|cause| io::Error::new(cause.kind(), "/proc is not mounted"))?;
        let process = link.to_string_lossy().parse().map_err(io::Error::other)?;
        Ok(Self { process, descriptor: file.as_raw_fd(), inode })
    }

    /// Opens it for reading and writing.
    pub fn open(self) -> io::Result<File> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::other("its process has gone"));
        }
        Ok(file)
    }
}
