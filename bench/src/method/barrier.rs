//! The barrier that starts every timed call.
//!
//! A loose barrier adds its skew to the sample, and a library's own barrier favours that library.
//! So ranks on one machine, test hosts included, use flags in shared memory that belong to neither.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use memmap2::MmapRaw;

use super::sampler::Hook;
use crate::job::BenchJob;

/// Two cache lines, because processors fetch them in pairs.
const FLAG_SPACING: usize = 128;
const NUDGE_AFTER: Duration = Duration::from_micros(50);
const SLEEP_AFTER: Duration = Duration::from_millis(2);

pub struct Barrier<'a> {
    job: &'a BenchJob,
    flags: Option<Flags>,
}

impl<'a> Barrier<'a> {
    pub fn new(job: &'a BenchJob) -> Result<Self> {
        Ok(Self { job, flags: Flags::share(job)? })
    }

    pub fn name(&self) -> &'static str {
        match (&self.flags, self.job.mpi()) {
            (Some(_), _) => "shared flags",
            (None, Some(_)) => "the MPI's",
            (None, None) => "fabcoll's",
        }
    }

    /// Lets all ranks go as nearly together as possible.
    #[inline]
    pub fn start(&mut self) -> Result<()> {
        let Some(flags) = &mut self.flags else { return self.job.barrier() };
        flags.pass(|| self.job.idle())
    }

    /// Waits until all ranks have left the call, so that nobody's preparation for the next one
    /// competes with it. A call may return with a send still queued, so this keeps the MPI going, and
    /// calls the contender's own `progress`.
    pub fn finish(&mut self, mut progress: Option<&mut Hook>) -> Result<()> {
        let Some(flags) = &mut self.flags else {
            return progress.map_or_else(|| self.job.barrier(), |progress| self.job.barrier_while(progress));
        };
        let since = Instant::now();
        flags.pass(|| {
            let waited = since.elapsed();
            if waited > NUDGE_AFTER {
                self.job.mpi().inspect(|mpi| mpi.progress());
                progress.as_mut().map(|progress| progress()).transpose()?;
            }
            if self.job.is_crowded() && waited > SLEEP_AFTER {
                std::thread::sleep(SLEEP_AFTER / 10);
            }
            self.job.idle()
        })
    }
}

/// One counter per rank, of the barriers that it has entered.
struct Flags {
    memory: MmapRaw,
    rank: usize,
    entered: u64,
}

impl Flags {
    fn share(job: &BenchJob) -> Result<Option<Self>> {
        let memory = job.share_memory(job.size() * FLAG_SPACING)?;
        Ok(memory.map(|memory| Self { memory, rank: job.rank(), entered: 0 }))
    }

    #[inline]
    fn pass(&mut self, mut idle: impl FnMut() -> Result<()>) -> Result<()> {
        self.entered += 1;
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only accessed atomically.
        let words: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / 8) };
        words[self.rank * FLAG_SPACING / 8].store(self.entered, Ordering::Release);
        for flag in words.iter().step_by(FLAG_SPACING / 8) {
            while flag.load(Ordering::Acquire) < self.entered {
                idle()?;
            }
        }
        Ok(())
    }
}
