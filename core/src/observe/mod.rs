//! What `FABCOLL_REPORT`, `FABCOLL_REPORT_JSON` and `FABCOLL_TRACE` show.
//!
//! Each rank records on its own while the job runs, so observing adds no messages. When the job ends, the ranks'
//! [`Findings`] travel to rank 0 over the control channel. None of that needs the engine, whose lock may be held by
//! a thread that a signal has stopped.

pub(crate) mod ending;
mod findings;
mod histogram;
mod ledger;
mod longest;
mod output;
mod presence;
mod recorder;
mod report;
mod sample;
mod sighting;
mod summary;
mod tally;
#[cfg(test)]
mod tests;
mod trace;
pub(crate) mod units;
mod waits;

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use fabcoll_algorithms::Place;
use fabcoll_base::system::{lock, print_error, warn};
use fabcoll_control::{Control, decode, encode};
use rustc_hash::FxHashSet;

pub(crate) use self::recorder::{Recorder, Stopwatch, Subject};
pub(crate) use self::sighting::CallName;
use ending::{Ending, Guarded};
use findings::Findings;
use ledger::{LEDGER, Ledger};
pub use ledger::{Verdict, note_passed, note_timed, note_verdict, note_waiting};
use output::Output;
use presence::Presence;
pub use recorder::UNRECORDED;
use summary::Summary;
use tally::Tally;
use trace::Tracer;
use waits::Waits;

use crate::{Config, Result};

/// How long rank 0 waits for ranks that a signal reaches later, or never.
const PATIENCE: Duration = Duration::from_secs(1);

/// One rank's records. A job has none unless a report or a trace is wanted.
pub(crate) struct Observer {
    setting: Setting,
    records: Guarded<Records>,
    /// How many [`Visit`]s there are.
    visits: AtomicU32,
    has_tested_in_vain: AtomicBool,
    /// Taken by whoever publishes.
    files: Mutex<Option<Files>>,
    is_published: AtomicBool,
}

/// What the job is, and what is wanted of it.
#[derive(Default)]
pub(crate) struct Setting {
    rank: usize,
    ranks: usize,
    nodes: usize,
    pub provider: Option<String>,
    /// This rank's.
    pub adapters: Vec<String>,
    prints: bool,
    traces: bool,
    crosschecks: bool,
    skipped: Vec<String>,
}

struct Records {
    start_up: Duration,
    /// When start-up ended.
    ready: Instant,
    presence: Presence,
    idle: Duration,
    tally: Tally,
    waits: Waits,
    tracer: Option<Tracer>,
}

/// Only rank 0 has any.
pub(crate) struct Files {
    json: Option<Output>,
    trace: Option<Output>,
    /// The slices in the trace's latest draft.
    drafted: Option<usize>,
}

/// A stretch of time that the report counts as spent in collectives. Overlapping ones count once.
pub struct Visit<'a>(&'a Observer);

impl Setting {
    pub fn new(config: &Config, rank: usize, places: &[Place]) -> Self {
        Self {
            rank,
            ranks: places.len(),
            nodes: FxHashSet::from_iter(places.iter().map(|place| place.node)).len(),
            prints: config.report,
            traces: config.trace.is_some(),
            crosschecks: config.report && config.crosscheck,
            skipped: config.mpi_skipped().into_iter().map(String::from).collect(),
            ..Self::default()
        }
    }
}

impl Files {
    /// Creates them at once, so that a wrong path does not cost a whole run. `None` if nothing is to be observed.
    pub fn create(config: &Config, rank: usize) -> Result<Option<Self>> {
        let create = |variable, subject, path: &Option<std::path::PathBuf>| {
            path.as_deref()
                .filter(|_| rank == 0)
                .map(|path| Output::create(variable, subject, path))
                .transpose()
        };
        let json = create("FABCOLL_REPORT_JSON", "report", &config.report_json)?;
        let trace = create("FABCOLL_TRACE", "trace", &config.trace)?;
        let is_wanted = config.report || config.report_json.is_some() || config.trace.is_some();
        Ok(is_wanted.then_some(Self { json, trace, drafted: None }))
    }
}

impl Records {
    fn new(began: Instant, tracer: Option<Tracer>) -> Self {
        let (presence, idle, tally, waits) = Default::default();
        Self { start_up: began.elapsed(), ready: Instant::now(), presence, idle, tally, waits, tracer }
    }
}

impl Observer {
    /// Start-up `began` then, and is over.
    pub fn new(setting: Setting, files: Files, began: Instant) -> Self {
        let tracer = setting.traces.then(|| Tracer::new(setting.rank, setting.ranks));
        Self {
            setting,
            records: Guarded::new(Records::new(began, tracer)),
            visits: AtomicU32::new(0),
            has_tested_in_vain: AtomicBool::new(false),
            files: Mutex::new(Some(files)),
            is_published: AtomicBool::new(false),
        }
    }

    /// Counts all the time since `began` as start-up.
    pub fn end_start_up(&self, began: Instant) {
        self.records.with(|records| (records.start_up, records.ready) = (began.elapsed(), Instant::now()));
    }

    pub fn visit(&self) -> Visit<'_> {
        if self.visits.fetch_add(1, SeqCst) == 0 {
            let now = Instant::now();
            self.records.with(|records| records.presence.enter(now));
        }
        Visit(self)
    }

    pub fn note_idle_test(&self) {
        self.has_tested_in_vain.store(self.visits.load(Relaxed) == 1, Relaxed);
    }

    pub fn is_published(&self) -> bool {
        self.is_published.load(SeqCst)
    }

    fn findings(&self) -> Findings {
        let Setting { rank, adapters, .. } = &self.setting;
        let of = |records: &_, ledger: &_| Findings::of_rank(*rank, adapters, records, ledger);
        let own = self.records.read(|records| LEDGER.read(|ledger| of(records, ledger))).flatten();
        // The findings of the ranks below this one must still get through.
        own.unwrap_or_else(|| Findings {
            ranks: 0,
            ..of(&Records::new(Instant::now(), None), &Ledger::new())
        })
    }

    /// Has rank 0 write its own part so far, in case that it gets no chance later.
    pub fn draft(&self, control: &Control) {
        let mut files = lock(&self.files);
        let Some(Files { json, trace, drafted }) = files.as_mut() else { return };
        let [json, trace] = [json, trace].map(|file| file.as_ref().filter(|file| file.takes_drafts()));
        if json.is_some() || trace.is_some() {
            let own = self.findings();
            let slices = Some(own.logs.iter().map(trace::Log::slice_count).sum());
            let trace = trace.filter(|_| std::mem::replace(drafted, slices) != slices);
            // Whatever keeps it from being written will be said at the end.
            drop(self.write(control, Ending::Running, &own, [json, trace]));
        }
    }

    /// Has rank 0 print the report and write the files. Only the first call does anything. If the job is closed,
    /// every rank must make it.
    pub fn publish(&self, control: &Control, ending: Ending) {
        ending::uninterrupted(|| self.publish_at_ending(control, ending));
    }

    /// The same, for the thread that a signal does not stop.
    pub fn publish_at_ending(&self, control: &Control, ending: Ending) {
        let Some(files) = lock(&self.files).take() else { return };
        let patience = match ending {
            Ending::Closed => None,
            Ending::Signalled => Some(PATIENCE),
            _ => Some(Duration::ZERO),
        };
        let mut all = self.findings();
        let own = all.kinds.clone();
        for bytes in control.collect_findings(patience) {
            match decode(&bytes) {
                Ok(theirs) => all.merge(theirs),
                Err(cause) => warn(format_args!("cannot read a rank's report or trace: {cause}")),
            }
        }
        if self.setting.rank == 0 {
            if self.setting.prints {
                let summary = Summary::new(&self.setting, ending, &all, &|rank| control.host_of(rank));
                print_error(&report::text(&summary, &summary::functions(&own, 1)));
            }
            // The job has done its work by now, so a lost file does not fail it.
            self.write(control, ending, &all, [files.json.as_ref(), files.trace.as_ref()])
                .iter()
                .for_each(warn);
        } else {
            control.pass_findings_up(encode(&all));
        }
        self.is_published.store(true, SeqCst);
        ending::wake();
    }

    fn write(
        &self,
        control: &Control,
        ending: Ending,
        findings: &Findings,
        [json, trace]: [Option<&Output>; 2],
    ) -> Vec<crate::Error> {
        let host_of = |rank| control.host_of(rank);
        let json = json.map(|file| {
            let summary = Summary::new(&self.setting, ending, findings, &host_of);
            file.write(&|out| writeln!(out, "{}", serde_json::to_string_pretty(&summary)?))
        });
        let trace = trace.map(|file| file.write(&|out| trace::write(out, &findings.logs, host_of)));
        [json, trace].into_iter().flatten().filter_map(Result::err).collect()
    }
}

impl Drop for Visit<'_> {
    #[cold]
    fn drop(&mut self) {
        let Observer { visits, records, has_tested_in_vain, .. } = self.0;
        if visits.fetch_sub(1, SeqCst) == 1 {
            let (now, was_idle) = (Instant::now(), has_tested_in_vain.load(Relaxed));
            has_tested_in_vain.store(false, Relaxed);
            records.with(|records| records.presence.leave(now, was_idle));
        }
    }
}
