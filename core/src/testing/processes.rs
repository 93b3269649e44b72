//! Ranks as processes, for this crate's own tests.
//!
//! Each rank runs the calling test again, in a new copy of the test binary. There it skips the test's
//! earlier jobs, plays its part in this one, and exits. So a test must start its jobs from its own
//! thread and in the same order every time.

use std::cell::Cell;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use socket2::{Domain, Socket, Type};

use super::{Ranks, expect, live};
use crate::{Communicator, Config, Result};
use fabcoll_base::system::host_name;
use fabcoll_control::Store;

/// Which of the test's jobs this process is a rank of.
const JOB_VARIABLE: &str = "FABCOLL_TEST_JOB";
const POLL_INTERVAL: Duration = Duration::from_millis(2);

thread_local! {
    static JOBS_STARTED: Cell<usize> = const { Cell::new(0) };
}

impl Ranks {
    /// Like [`run`](Self::run), with a process for each rank.
    #[track_caller]
    pub fn run_processes(&self, body: impl FnOnce(&Communicator) -> Result<()>) {
        if let Some(mut processes) = self.spawn(&[], |_, config| live(crate::init_with(config)?, body)) {
            processes.expect_success();
        }
    }

    /// Starts a process for each rank with `variables` added to its environment, under a launcher that
    /// kills nobody. Each calls `main` with its rank and its settings, and exits with 0 or prints the
    /// error and exits with 1.
    ///
    /// Returns `None` in the ranks of the test's later jobs.
    #[track_caller]
    pub fn spawn(
        &self,
        variables: &[(&str, &str)],
        main: impl FnOnce(usize, Config) -> Result<()>,
    ) -> Option<Processes> {
        assert!(self.seed.is_none(), "the in-memory network joins only threads");
        let job = JOBS_STARTED.replace(JOBS_STARTED.get() + 1).to_string();
        match env::var(JOB_VARIABLE) {
            Err(_) => Some(expect(Processes::start(self, &job, variables))),
            Ok(wanted) if wanted != job => None,
            Ok(_) => {
                let rank = expect(expect(env::var("PMI_RANK")).parse());
                let result = main(rank, self.config_of(rank)).inspect_err(|error| eprintln!("{error}"));
                std::process::exit(result.is_err().into())
            }
        }
    }
}

/// The running ranks. Dropping this kills them.
pub struct Processes {
    /// Each with the file that takes its standard output and error.
    ranks: Vec<(Child, File)>,
    deadline: Instant,
}

impl Processes {
    fn start(ranks: &Ranks, job: &str, variables: &[(&str, &str)]) -> io::Result<Self> {
        let test = thread::current().name().unwrap_or_default().to_owned();
        let store = Store::new(ranks.size(), ranks.time_limit);
        let mut processes = Self { ranks: Vec::new(), deadline: Instant::now() + ranks.time_limit };
        for rank in 0..ranks.size() {
            let (served, inherited) = Socket::pair(Domain::UNIX, Type::STREAM, None)?;
            let output = File::from(memfd_create("output", MFdFlags::MFD_CLOEXEC)?);
            fcntl(&output, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
            let mut command = Command::new(env::current_exe()?);
            command.args(["--exact", &test, "--include-ignored", "--nocapture", "--quiet"]);
            command.envs(variables.iter().copied()).env(JOB_VARIABLE, job).env("PMI_FD", "0");
            command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", ranks.size().to_string());
            command.stdin(OwnedFd::from(inherited)).stdout(output.try_clone()?).stderr(output.try_clone()?);
            // SAFETY: the closure makes one system call.
            unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
            processes.ranks.push((command.spawn()?, output));
            store.serve(rank, host_name(), served).map_err(io::Error::other)?;
        }
        Ok(processes)
    }

    /// The process id of `rank`.
    pub fn id(&self, rank: usize) -> u32 {
        self.ranks[rank].0.id()
    }

    /// Sends `rank` a signal, such as `libc::SIGKILL`, unless it has ended.
    pub fn signal(&mut self, rank: usize, signal: i32) {
        if expect(self.ranks[rank].0.try_wait()).is_none() {
            expect(kill(Pid::from_raw(self.id(rank) as i32), expect(Signal::try_from(signal))));
        }
    }

    /// What `rank` has printed so far.
    pub fn output(&self, rank: usize) -> String {
        let bytes = expect(fs::read(format!("/proc/self/fd/{}", self.ranks[rank].1.as_raw_fd())));
        String::from_utf8_lossy(&bytes).replacen("\nrunning 1 test\n", "", 1)
    }

    /// What all ranks have printed so far, under headings.
    pub fn transcript(&self) -> String {
        (0..self.ranks.len()).map(|rank| format!("\n--- rank {rank}\n{}", self.output(rank))).collect()
    }

    /// Waits until `rank` has printed `text`.
    #[track_caller]
    pub fn await_output(&mut self, rank: usize, text: &str) {
        self.poll(|all| {
            let has_ended = expect(all.ranks[rank].0.try_wait()).is_some();
            let is_there = all.output(rank).contains(text);
            assert!(is_there || !has_ended, "rank {rank} never printed {text:?}{}", all.transcript());
            is_there.then_some(())
        });
    }

    /// Waits until `rank` has ended.
    #[track_caller]
    pub fn wait(&mut self, rank: usize) -> ExitStatus {
        self.poll(|all| expect(all.ranks[rank].0.try_wait()))
    }

    /// Waits until all ranks have ended, and panics unless all succeeded.
    #[track_caller]
    pub fn expect_success(&mut self) {
        let statuses: Vec<_> = (0..self.ranks.len()).map(|rank| self.wait(rank)).collect();
        if let Some(rank) = statuses.iter().position(|status| !status.success()) {
            panic!("rank {rank} failed ({}){}", statuses[rank], self.transcript());
        }
    }

    #[track_caller]
    fn poll<T>(&mut self, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        loop {
            if let Some(found) = look(self) {
                return found;
            }
            assert!(Instant::now() < self.deadline, "the job overran its time limit{}", self.transcript());
            thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for (process, _) in &mut self.ranks {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
