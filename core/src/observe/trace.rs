//! The timeline of `FABCOLL_TRACE`.
//!
//! A call's slice lasts until the library completes it, and a segment's while it is in the window. Slices that
//! overlap go on separate rows, so the number of segment rows shows the window in use.

use std::io::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use fabcoll_algorithms::Algorithm;
use fabcoll_algorithms::timeline::{Activity, Slice, TimelineWriter, track};
use serde::{Deserialize, Serialize};

use super::Subject;
use crate::Collective;

/// A trace keeps this many calls, and as many segments. More would be beyond a viewer.
const MOST_PER_RANK: usize = 100_000;
const MOST_PER_JOB: usize = 1 << 20;

/// Keeps a rank's first calls and first segments.
pub(super) struct Tracer {
    origin: Instant,
    room: usize,
    /// In the order of the log's `kinds`.
    kinds: Vec<(Collective, Option<Algorithm>)>,
    log: Log,
}

/// One rank's track, in the form in which it travels. Times are nanoseconds from `origin`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Log {
    rank: usize,
    /// By the host's wall clock, since 1970.
    origin: Duration,
    /// Each collective that was used, with the name of an algorithm.
    kinds: Vec<(u8, String)>,
    calls: Vec<CallEvent>,
    segments: Vec<SegmentEvent>,
    calls_left_out: u64,
    segments_left_out: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct CallEvent {
    during: Range<u64>,
    call: u64,
    kind: usize,
    bytes: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct SegmentEvent {
    during: Range<u64>,
    call: u64,
    phase: usize,
    segment: usize,
}

impl Tracer {
    pub fn new(rank: usize, ranks: usize) -> Self {
        let log =
            Log { rank, origin: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), ..Log::default() };
        Self { origin: Instant::now(), room: MOST_PER_RANK.min(MOST_PER_JOB / ranks), kinds: Vec::new(), log }
    }

    pub fn add_call(&mut self, call: u64, subject: Subject, during: Range<Instant>) {
        if self.log.calls.len() == self.room {
            self.log.calls_left_out += 1;
            return;
        }
        let Subject { collective, algorithm, bytes } = subject;
        let kind = self.kinds.iter().position(|kind| *kind == (collective, algorithm)).unwrap_or_else(|| {
            self.kinds.push((collective, algorithm));
            let name = algorithm.map_or("none".into(), |algorithm| algorithm.to_string());
            self.log.kinds.push((collective as u8, name));
            self.kinds.len() - 1
        });
        self.log.calls.push(CallEvent { during: self.nanoseconds(during), call, kind, bytes });
    }

    fn has_room_for_segments(&self) -> bool {
        self.log.segments.len() < self.room
    }

    /// `during` is `None` for a segment that began when there was no room. Says whether there is room for more.
    pub fn add_segment(
        &mut self,
        call: u64,
        phase: usize,
        segment: usize,
        during: Option<Range<Instant>>,
    ) -> bool {
        match during.filter(|_| self.has_room_for_segments()).map(|during| self.nanoseconds(during)) {
            Some(during) => self.log.segments.push(SegmentEvent { during, call, phase, segment }),
            None => self.log.segments_left_out += 1,
        }
        self.has_room_for_segments()
    }

    fn nanoseconds(&self, during: Range<Instant>) -> Range<u64> {
        (during.start - self.origin).as_nanos() as u64..(during.end - self.origin).as_nanos() as u64
    }

    pub fn log(&self) -> &Log {
        &self.log
    }
}

impl Log {
    pub fn slice_count(&self) -> usize {
        self.calls.len() + self.segments.len()
    }

    fn remark(&self, host: &str) -> String {
        match (self.calls_left_out, self.segments_left_out) {
            (0, 0) => host.into(),
            (calls, segments) => {
                format!("{host}; the last {calls} calls and {segments} segments are left out")
            }
        }
    }

    /// With times from `origin`, which is no later than its own.
    fn slices(&self, origin: Duration) -> Vec<Slice> {
        let shift = (self.origin - origin).as_nanos() as u64;
        let slice = |during: &Range<u64>, activity| Slice {
            start: shift + during.start,
            end: shift + during.end,
            activity,
        };
        let calls = self.calls.iter().map(|&CallEvent { ref during, call, kind, bytes }| {
            let (collective, algorithm) = self.kinds[kind].clone();
            slice(
                during,
                Activity::Call { call, collective: Collective::ALL[collective as usize], algorithm, bytes },
            )
        });
        let segments = self.segments.iter().map(|&SegmentEvent { ref during, call, phase, segment }| {
            slice(during, Activity::Segment { call, phase, segment })
        });
        calls.chain(segments).collect()
    }
}

pub(super) fn write<'a>(out: impl Write, logs: &[Log], host_of: impl Fn(usize) -> &'a str) -> io::Result<()> {
    let origin = logs.iter().map(|log| log.origin).min().unwrap_or_default();
    let (mut writer, mut logs) = (TimelineWriter::new(out)?, Vec::from_iter(logs));
    logs.sort_by_key(|log| log.rank);
    for log in logs {
        writer.add(track(log.rank, &log.remark(host_of(log.rank)), log.slices(origin)).as_bytes())?;
    }
    writer.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_trace_stops_growing_and_says_what_it_left_out() {
        let mut tracer = Tracer::new(0, MOST_PER_JOB / 8);
        let (subject, now) =
            (Subject { collective: Collective::Bcast, algorithm: None, bytes: 0 }, Instant::now());
        for call in 0..10 {
            (0..3).for_each(|segment| _ = tracer.add_segment(call, 0, segment, Some(now..now)));
            tracer.add_call(call, subject, now..now);
        }
        let log = tracer.log();
        assert_eq!(log.slices(log.origin).len(), 16);
        assert_eq!(log.remark("n1"), "n1; the last 2 calls and 22 segments are left out");
    }
}
