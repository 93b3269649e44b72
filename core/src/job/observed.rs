//! The thread that leaves a report and a trace if the process ends before its job is closed.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Job;
use crate::Result;
use crate::observe::ending::{Ending, GRACE, Watch};
use crate::observe::{Observer, Visit};

/// Drafts are written at twice the age of the one before, within these limits.
const DRAFT_INTERVALS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));

impl Job {
    pub(super) fn watch_for_ending(self: &Arc<Self>) -> Result<()> {
        let Some(observer) = self.observer.clone() else { return Ok(()) };
        observer.draft(&self.control);
        let (job, watch) = (Arc::downgrade(self), Watch::new());
        fabcoll_base::system::spawn("fabcoll-observe", move || run(&job, &observer, watch)).map(drop)
    }

    pub fn observer(&self) -> Option<&Observer> {
        self.observer.as_deref()
    }

    /// Counts the time until it is dropped as spent in collectives.
    #[inline(always)]
    pub fn time_visit(&self) -> Option<Visit<'_>> {
        self.observer().and_then(|observer| self.visit_of(observer))
    }

    #[cold]
    fn visit_of<'a>(&self, observer: &'a Observer) -> Option<Visit<'a>> {
        self.process.is_current().then(|| observer.visit())
    }

    /// Notes that a test has found nothing to do.
    #[inline(always)]
    pub(super) fn note_idle_test(&self) {
        self.observer().inspect(|observer| observer.note_idle_test());
    }

    /// Leaves what report and trace there are, if the job has failed.
    pub fn publish_if_failed(&self) {
        if let Some(observer) =
            self.observer().filter(|_| self.process.is_current() && self.control.has_failed())
        {
            observer.publish(&self.control, Ending::Failed);
        }
    }
}

fn run(job: &Weak<Job>, observer: &Observer, watch: Watch) {
    let started = Instant::now();
    loop {
        let nap = started.elapsed().clamp(DRAFT_INTERVALS.0, DRAFT_INTERVALS.1);
        let ending = watch.sleep(nap, || observer.is_published());
        let Some(job) = job.upgrade().filter(|_| !observer.is_published()) else { return };
        if ending == Ending::Running {
            // Writing takes the core from the rank, so it is done only where there may be no time later.
            if watch.is_bypassed() {
                observer.draft(&job.control);
            }
            continue;
        }
        let since = Instant::now();
        // A launcher may kill this rank before the others' parts have arrived and been written.
        if ending == Ending::Signalled {
            observer.draft(&job.control);
        }
        observer.publish_at_ending(&job.control, ending);
        // A launcher kills every rank when the first has ended, so that one should be rank 0.
        let awaits_root = || ending == Ending::Signalled && job.rank != 0 && !job.control.has_failed();
        while (!observer.is_published() || awaits_root()) && since.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
        // Dropping the job here would close what the stopped threads were using.
        return std::mem::forget(job);
    }
}
