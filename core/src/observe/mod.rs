//! What `FABCOLL_REPORT` and `FABCOLL_TRACE` show.
//!
//! Each rank records on its own while the job runs, so observing adds no messages. When the job closes,
//! the ranks hand their [`Findings`] to rank 0 over the control channel.

mod report;
mod tally;
mod trace;
pub(crate) mod units;
mod waits;

use std::collections::VecDeque;
use std::time::Instant;

use fabcoll_algorithms::Algorithm;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use tally::note_passed;
use tally::{Route, Tally};
use trace::{Log, TraceFile, Tracer};
use waits::{Waited, Waits};

use crate::{Collective, Config, Error, ErrorKind, Result};
use fabcoll_control::{Control, decode, encode};

/// One rank's records. An engine has none unless a report or a trace is wanted.
pub(crate) struct Recorder {
    calls: u64,
    /// What the report calls the next calls of a communicator, by its id, if not by their collective.
    names: FxHashMap<u16, &'static str>,
    report: Option<(Tally, Waits)>,
    tracer: Option<Tracer>,
    /// Only rank 0 has it.
    file: Option<TraceFile>,
}

/// What is remembered of a call while it runs.
#[derive(Default)]
pub(crate) struct Stopwatch {
    number: u64,
    name: Option<&'static str>,
    started: Option<Instant>,
    /// When the segments in flight began, oldest first.
    segments: VecDeque<Instant>,
}

/// What a call was.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub collective: Collective,
    /// There is none if the call had nothing to move.
    pub algorithm: Option<Algorithm>,
    pub bytes: u64,
}

/// What each rank tells rank 0.
#[derive(Serialize, Deserialize)]
struct Findings {
    waited: Vec<Waited>,
    log: Option<Log>,
}

impl Recorder {
    /// Creates the trace's file at once, so that a wrong path does not cost a whole run.
    pub fn new(config: &Config, rank: usize, ranks: usize) -> Result<Option<Box<Self>>> {
        let file = config.trace.as_deref().filter(|_| rank == 0).map(TraceFile::create).transpose()?;
        let report = config.report.then(Default::default);
        let tracer = config.trace.is_some().then(|| Tracer::new(ranks));
        Ok((report.is_some() || tracer.is_some())
            .then(|| Box::new(Self { calls: 0, names: FxHashMap::default(), report, tracer, file })))
    }

    pub fn name_calls(&mut self, group: u16, name: &'static str) {
        self.names.insert(group, name);
    }

    #[cold]
    pub fn begin_call(&mut self, stopwatch: &mut Stopwatch, group: u16) {
        stopwatch.name = self.names.get(&group).copied();
        (stopwatch.number, stopwatch.started) = (self.calls, Some(Instant::now()));
        self.calls += 1;
    }

    #[cold]
    pub fn end_call(&mut self, stopwatch: &mut Stopwatch, subject: Subject) {
        let Some(started) = stopwatch.started.take() else { return };
        let ended = Instant::now();
        if let Some((tally, _)) = &mut self.report {
            let function = (subject.collective, stopwatch.name.unwrap_or(subject.collective.name()));
            tally.add(function, Route::Handled(subject.algorithm), subject.bytes, ended - started);
        }
        if let Some(tracer) = &mut self.tracer {
            tracer.add_call(stopwatch.number, subject, started..ended);
        }
    }

    #[cold]
    pub fn begin_segment(&self, stopwatch: &mut Stopwatch) {
        if self.tracer.as_ref().is_some_and(Tracer::has_room_for_segments) {
            stopwatch.segments.push_back(Instant::now());
        }
    }

    /// Ends the call's oldest segment.
    #[cold]
    pub fn end_segment(&mut self, stopwatch: &mut Stopwatch, phase: usize, segment: usize) {
        if let Some(tracer) = &mut self.tracer {
            let during = stopwatch.segments.pop_front().map(|started| started..Instant::now());
            tracer.add_segment(stopwatch.number, phase, segment, during);
        }
    }

    /// Notes that the rank has been idle from `since` until now, waiting for these ranks of the job.
    pub fn idle(&mut self, since: Instant, awaited: impl Iterator<Item = (Collective, u32)>) {
        if let Some((_, waits)) = &mut self.report {
            waits.add(since..Instant::now(), awaited);
        }
    }

    /// Has rank 0 print the report and write the trace. Every rank must call it.
    pub fn publish(self, control: &Control) -> Result<()> {
        let (tally, waits) = self.report.unzip();
        let waited = waits.map(Waits::summarise).unwrap_or_default();
        let ours = Findings { waited, log: self.tracer.map(Tracer::into_log) };
        let Some(all) = control.gather(encode(&ours))? else { return Ok(()) };
        let all: Vec<Findings> =
            all.into_iter().map(|bytes| decode(&bytes)).collect::<Result<_, _>>().map_err(|cause| {
                Error::new(ErrorKind::System, format!("cannot read a rank's report or trace: {cause}"))
            })?;
        let (waited, logs): (Vec<_>, Vec<_>) = all.into_iter().map(|found| (found.waited, found.log)).unzip();
        let host_of = |rank| control.host_of(rank);
        if let Some(tally) = tally {
            fabcoll_base::system::print_error(&report::text(&tally.with_passed(), &waited, host_of));
        }
        // The job has done its work by now, so a lost trace does not fail it.
        if let Some(Err(error)) =
            self.file.map(|file| file.write(logs.into_iter().flatten().collect(), host_of))
        {
            fabcoll_base::system::warn(error);
        }
        Ok(())
    }
}
