//! A process that outlives the launcher just long enough to end the job.
//!
//! The kernel can kill a dead parent's children, but not theirs, and ranks are often started
//! through a script. So each rank leads a process group and writes its id into a pipe. When the
//! pipe closes, however the launcher ended, the keeper kills those groups.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, RawFd};

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};

use fabcoll_base::{Error, Result};

pub(super) struct Keeper {
    process: Pid,
    pipe: PipeWriter,
}

impl Keeper {
    pub fn start(ranks: usize) -> Result<Self> {
        let mut groups = vec![0; ranks];
        let mut start = || -> io::Result<Self> {
            let (reader, pipe) = io::pipe()?;
            // SAFETY: the child makes only async-signal-safe calls, allocates nothing and never returns.
            match unsafe { fork() }? {
                ForkResult::Parent { child } => Ok(Self { process: child, pipe }),
                ForkResult::Child => {
                    drop(pipe);
                    keep(reader, &mut groups)
                }
            }
        };
        start().map_err(|cause| Error::system("start the process that cleans up after the job", cause))
    }

    /// Where a rank writes its process id, as native bytes, before it executes its program.
    pub fn pipe(&self) -> RawFd {
        self.pipe.as_raw_fd()
    }
}

fn keep(mut pipe: PipeReader, groups: &mut [libc::pid_t]) -> ! {
    // Neither step can fail in a new child. Together they put it beyond the terminal's signals.
    let _ = SigSet::all().thread_block();
    let _ = setsid();
    // Other threads' pipes and sockets would stay open through our copies. Linux before 5.9 lacks the call.
    for (first, last) in [(0, pipe.as_raw_fd() - 1), (pipe.as_raw_fd() + 1, RawFd::MAX)] {
        // SAFETY: this process never again runs the code that owns those descriptors.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    let mut id = [0; size_of::<libc::pid_t>()];
    let mut count = 0;
    while pipe.read_exact(&mut id).is_ok() {
        if let Some(group) = groups.get_mut(count) {
            *group = libc::pid_t::from_ne_bytes(id);
            count += 1;
        }
    }
    for &group in &groups[..count] {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    // SAFETY: ends the process without running the exit handlers, which are the parent's.
    unsafe { libc::_exit(0) }
}

impl Drop for Keeper {
    /// The launcher is alive and ends the ranks itself.
    fn drop(&mut self) {
        let _ = nix::sys::signal::kill(self.process, Signal::SIGKILL);
        let _ = waitpid(self.process, None);
    }
}
