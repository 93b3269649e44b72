//! One rank's process, with everything that it starts in turn.

use std::io::{self, IsTerminal};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpid};
use socket2::{Domain, Socket, Type};

use super::Launch;
use super::event::{Ending, Event};
use super::keeper::Keeper;
use super::output::{Loss, Pipe, Sink, relay_input};
use fabcoll_base::system::{self, host_name};
use fabcoll_base::{Error, Result};
use fabcoll_control::Store;

/// What the launcher provides for one rank.
pub(super) struct Seat<'a> {
    pub number: usize,
    pub cpus: Option<CpuSet>,
    pub mask: SigSet,
    pub keeper: &'a Keeper,
    pub store: &'a Arc<Store>,
    pub loss: &'a Loss,
}

/// The process is reaped only when this is dropped, so until then its id cannot mean another.
pub(super) struct Rank(Child);

impl Rank {
    /// Starts the rank, and adds its output to `pipes`. Its end is reported to `events`.
    pub fn start(job: &Launch, seat: Seat, events: Sender<Event>, pipes: &mut Vec<Pipe>) -> Result<Self> {
        let Seat { number, store, loss, .. } = seat;
        let start = || -> io::Result<_> {
            let (served, inherited) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
            let kept = served.try_clone()?;
            Ok((Self(command(job, &seat, inherited.as_raw_fd()).spawn()?), served, kept))
        };
        let (mut rank, served, kept) = start().map_err(|cause| {
            Error::system(format_args!("start {:?} as rank {number}", job.program), cause)
        })?;
        store.serve(number, host_name(), served)?;
        pipes.extend(rank.0.stdout.take().map(|pipe| Pipe::new(pipe.into(), Sink::Stdout, loss)));
        pipes.extend(rank.0.stderr.take().map(|pipe| Pipe::new(pipe.into(), Sink::Stderr, loss)));
        rank.0.stdin.take().map(relay_input).transpose()?;
        let process = rank.0.id();
        system::spawn("fabcoll-wait", move || {
            let _ = events.send(Event::Ended(number, wait_without_reaping(process)));
            // One of its children may still hold the other end.
            let _ = kept.shutdown(Shutdown::Both);
        })?;
        Ok(rank)
    }

    pub fn signal(&self, signal: Signal) {
        // This fails only if the whole group has ended.
        let _ = killpg(Pid::from_raw(self.0.id() as libc::pid_t), signal);
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        self.kill();
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn command(job: &Launch, seat: &Seat, pmi: RawFd) -> Command {
    let mut command = Command::new(&job.program);
    command.args(&job.arguments).envs(job.environment.iter().cloned()).process_group(0);
    command.env("PMI_FD", pmi.to_string());
    command.env("PMI_RANK", seat.number.to_string()).env("PMI_SIZE", job.ranks.to_string());
    if let Some(nodes) = &job.nodes {
        command.env("FABCOLL_NODE", nodes[seat.number].to_string());
    }
    connect_streams(&mut command, seat.number);

    let (cpus, mask, keeper, launcher) = (seat.cpus, seat.mask, seat.keeper.pipe(), getpid());
    let prepare = move || {
        // SAFETY: the launcher keeps both descriptors open until the child has been started.
        let (pmi, keeper) = unsafe { (BorrowedFd::borrow_raw(pmi), BorrowedFd::borrow_raw(keeper)) };
        nix::unistd::write(keeper, &getpid().as_raw().to_ne_bytes())?;
        // For the case that the launcher and the keeper are killed together.
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        if nix::unistd::getppid() != launcher {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        fcntl(pmi, FcntlArg::F_SETFD(FdFlag::empty()))?;
        cpus.map(|cpus| sched_setaffinity(Pid::from_raw(0), &cpus)).transpose()?;
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: `prepare` only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
    command
}

/// Rank 0 gets the input, and writes straight to a terminal so that it can draw progress bars. It
/// cannot read one itself, because its process group is not in the foreground.
fn connect_streams(command: &mut Command, rank: usize) {
    let direct_if = |condition| if rank == 0 && condition { Stdio::inherit() } else { Stdio::piped() };
    command.stdin(if rank == 0 { direct_if(!io::stdin().is_terminal()) } else { Stdio::null() });
    command.stdout(direct_if(io::stdout().is_terminal())).stderr(direct_if(io::stderr().is_terminal()));
}

fn wait_without_reaping(process: u32) -> Ending {
    // SAFETY: `siginfo_t` is plain data, and `waitid` fills in the fields of a child's change.
    // This thread blocks all signals, so the call is not interrupted.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        match libc::waitid(libc::P_PID, process, &mut info, libc::WEXITED | libc::WNOWAIT) {
            0 if info.si_code == libc::CLD_EXITED => Ending::Exited(info.si_status() as u8),
            0 => Ending::Killed(info.si_status()),
            _ => Ending::Unknown,
        }
    }
}
