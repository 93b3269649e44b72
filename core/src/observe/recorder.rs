//! The engine's side of observing: it times calls and segments, and hands them to the [`Observer`].

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabcoll_algorithms::Algorithm;
use rustc_hash::FxHashMap;

use super::tally::{Handling, TimedCall};
use super::{CallName, Observer};
use crate::Collective;

/// The name for calls that the preload layer makes for itself, which neither the report nor the trace shows.
pub const UNRECORDED: &str = "";

/// An engine has none unless a report or a trace is wanted.
pub(crate) struct Recorder {
    observer: Arc<Observer>,
    calls: u64,
    /// What the report calls the next calls of a communicator, by its id, if not by their collective.
    names: FxHashMap<u16, &'static str>,
    /// How many [`UNRECORDED`] calls are running.
    unrecorded: usize,
    /// How long the rank has been idle, and when it last was.
    idle: (Duration, Instant),
    has_room_for_segments: bool,
}

/// What is remembered of a call while it runs.
#[derive(Default)]
pub(crate) struct Stopwatch {
    number: u64,
    name: Option<&'static str>,
    started: Option<Instant>,
    idle_before: Duration,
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

impl Recorder {
    pub fn new(observer: Arc<Observer>) -> Box<Self> {
        Box::new(Self {
            calls: 0,
            names: FxHashMap::default(),
            unrecorded: 0,
            idle: (Duration::ZERO, Instant::now()),
            has_room_for_segments: observer.setting.traces,
            observer,
        })
    }

    pub fn name_calls(&mut self, group: u16, name: &'static str) {
        self.names.insert(group, name);
    }

    #[cold]
    pub fn begin_call(&mut self, stopwatch: &mut Stopwatch, group: u16) {
        stopwatch.name = self.names.get(&group).copied();
        if stopwatch.name == Some(UNRECORDED) {
            self.unrecorded += 1;
            return;
        }
        (stopwatch.number, stopwatch.idle_before) = (self.calls, self.idle.0);
        stopwatch.started = Some(Instant::now());
        self.calls += 1;
    }

    #[cold]
    pub fn end_call(&mut self, stopwatch: &mut Stopwatch, name: CallName, subject: Subject) {
        if stopwatch.name.take_if(|name| *name == UNRECORDED).is_some() {
            self.unrecorded -= 1;
        }
        let Some(started) = stopwatch.started.take() else { return };
        let ended = Instant::now();
        let function = (subject.collective, stopwatch.name.unwrap_or(subject.collective.name()));
        let call = TimedCall {
            name: Some(name),
            bytes: subject.bytes,
            time: ended - started,
            idle: self.idle.0 - stopwatch.idle_before,
        };
        self.observer.records.with(|records| {
            records.idle = self.idle.0;
            records.tally.add(function, Handling::Handled(subject.algorithm), call);
            if let Some(tracer) = &mut records.tracer {
                tracer.add_call(stopwatch.number, subject, started..ended);
            }
        });
    }

    #[cold]
    pub fn begin_segment(&self, stopwatch: &mut Stopwatch) {
        if self.has_room_for_segments && stopwatch.started.is_some() {
            stopwatch.segments.push_back(Instant::now());
        }
    }

    /// Ends the call's oldest segment.
    #[cold]
    pub fn end_segment(&mut self, stopwatch: &mut Stopwatch, phase: usize, segment: usize) {
        if self.observer.setting.traces && stopwatch.started.is_some() {
            let during = stopwatch.segments.pop_front().map(|started| started..Instant::now());
            self.has_room_for_segments = self.observer.records.with(|records| {
                let tracer = records.tracer.as_mut();
                tracer.is_some_and(|tracer| tracer.add_segment(stopwatch.number, phase, segment, during))
            });
        }
    }

    /// Notes that the rank is still idle, without the cost of asking for whom. Waits of a few microseconds are
    /// all spinning, and in many programs they add up to much of the time in collectives.
    #[cold]
    pub fn spin(&mut self, since: &mut Option<Instant>) {
        if self.unrecorded == 0 {
            self.add_idle(since);
        }
    }

    /// Returns the idle stretch, which starts now if it has not yet.
    fn add_idle(&mut self, since: &mut Option<Instant>) -> Range<Instant> {
        let now = Instant::now();
        let since = *since.get_or_insert(now);
        self.idle = (self.idle.0 + (now - since.max(self.idle.1)), now);
        since..now
    }

    /// Notes that the rank has been idle from `since` until now, waiting for these ranks of the job.
    pub fn idle(&mut self, since: &mut Option<Instant>, awaited: impl Iterator<Item = (Collective, u32)>) {
        if self.unrecorded == 0 {
            let stretch = self.add_idle(since);
            self.observer.records.with(|records| {
                records.idle = self.idle.0;
                records.waits.add(stretch, awaited);
            });
        }
    }
}
