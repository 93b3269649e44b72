//! Ranks as threads, under a time limit.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::table::Table;
use super::{Ranks, live};
use crate::job::{self, Interconnect, Job};
use crate::{Communicator, Error, ErrorKind, Result};
use fabcoll_base::system::lock;
use fabcoll_control::Source;

/// How long ranks get to return once their calls have been failed.
const GRACE: Duration = Duration::from_secs(10);
/// As much as a program's main thread usually has.
const STACK_BYTES: usize = 8 << 20;
/// What a Rust test binary exits with when a test fails.
const TEST_FAILED: i32 = 101;

type Body<'a, T> = &'a (dyn Fn(&Communicator) -> Result<T> + Sync);

struct Run {
    table: Table,
    jobs: Mutex<Vec<Weak<Job>>>,
    running: Mutex<Vec<usize>>,
    ended: Condvar,
    /// Later panics are mostly its consequences.
    first_panic: Mutex<Option<Box<dyn Any + Send>>>,
}

#[track_caller]
pub(super) fn run<T: Send>(ranks: &Ranks, body: Body<T>) -> Vec<Result<T>> {
    let run = &Run {
        table: Table::new(ranks.size()),
        jobs: Mutex::default(),
        running: Mutex::new((0..ranks.size()).collect()),
        ended: Condvar::new(),
        first_panic: Mutex::default(),
    };
    let (late, results) = thread::scope(|scope| {
        let spawn = |(rank, network)| {
            let builder = thread::Builder::new().name(format!("rank {rank}")).stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, move || run.rank(ranks, rank, network, body)).unwrap_or_else(
                |cause| {
                    run.table.leave(rank);
                    panic!("cannot start a thread for rank {rank}: {cause}")
                },
            )
        };
        let threads: Vec<_> = ranks.networks().into_iter().enumerate().map(spawn).collect();
        let late = run.enforce(ranks.time_limit);
        (late, threads.into_iter().filter_map(|thread| thread.join().ok().flatten()).collect())
    });
    assert!(late.is_empty(), "ranks {late:?} were still running at the time limit of {:?}", ranks.time_limit);
    if let Some(panic) = lock(&run.first_panic).take() {
        resume_unwind(panic);
    }
    results
}

impl Run {
    /// Returns nothing if the rank panicked.
    fn rank<T>(&self, ranks: &Ranks, rank: usize, network: Interconnect, body: Body<T>) -> Option<Result<T>> {
        let result = self.catch(|| {
            let exchange = &mut |mine: &[u8], all: &mut [u8]| self.table.allgather(rank, mine, all);
            let source = Source::Allgather { rank, size: ranks.size(), exchange };
            let world = job::start(&ranks.config_of(rank), source, network).map(Communicator::of_job)?;
            lock(&self.jobs).push(world.weak_job());
            // Caught here, so that the panic is on record before the other ranks hear of it.
            let panicked = || Err(Error::new(ErrorKind::System, "it panicked"));
            live(world, |world| self.catch(|| body(world)).unwrap_or_else(panicked))
        });
        self.table.leave(rank);
        lock(&self.running).retain(|other| *other != rank);
        self.ended.notify_all();
        result
    }

    fn catch<T>(&self, body: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(body))
            .map_err(|panic| _ = lock(&self.first_panic).get_or_insert(panic))
            .ok()
    }

    /// Waits for all ranks, and returns those that overran `limit`.
    fn enforce(&self, limit: Duration) -> Vec<usize> {
        let late = self.running_after(limit);
        let since = Instant::now();
        let mut stuck = late.clone();
        // Again and again, because a rank may still have been starting.
        while !stuck.is_empty() {
            for job in lock(&self.jobs).iter().filter_map(Weak::upgrade) {
                job.interrupt(Error::new(ErrorKind::Timeout, "the test has reached its time limit"));
            }
            if since.elapsed() > GRACE {
                fabcoll_base::system::warn(format_args!(
                    "ranks {stuck:?} ignore the test's time limit of {limit:?}"
                ));
                std::process::exit(TEST_FAILED);
            }
            stuck = self.running_after(GRACE / 100);
        }
        late
    }

    fn running_after(&self, wait: Duration) -> Vec<usize> {
        let waited = self.ended.wait_timeout_while(lock(&self.running), wait, |running| !running.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.clone()
    }
}
