//! What the preload layer adds to the report. It belongs to the process: many calls have no communicator here.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ending::Guarded;
use super::tally::{Handling, Tally, TimedCall};
use crate::Collective;

pub(super) static LEDGER: Guarded<Ledger> = Guarded::new(Ledger::new());

pub(super) struct Ledger {
    pub passed: Tally,
    pub waiting: Duration,
    pub auditing: Duration,
    /// By [`Verdict`].
    pub verdicts: [u64; 3],
    pub timed: BTreeMap<&'static str, Timed>,
}

impl Ledger {
    pub const fn new() -> Self {
        let (waiting, auditing) = (Duration::ZERO, Duration::ZERO);
        Self { passed: Tally::new(), waiting, auditing, verdicts: [0; 3], timed: BTreeMap::new() }
    }
}

/// How a call's result compares with the host MPI's.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// It is the same, or differs by rounding.
    Agreed,
    /// It differs by more.
    Differed,
    /// It differs, in a type that the layer cannot read.
    Undecided,
}

/// The calls of one function that both libraries have made from a common start, in seconds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Timed {
    pub calls: u64,
    pub fabcoll: f64,
    pub host: f64,
    /// The standard deviation that `host - fabcoll` would have if each call's winner were chance. Ranks make the
    /// same calls, so theirs add up in full.
    pub noise: f64,
}

/// Counts, for `FABCOLL_REPORT`, a call of the function `name` that was left to the host MPI for `reason`,
/// and took `time` there.
pub fn note_passed(
    collective: Collective,
    name: &'static str,
    reason: &'static str,
    bytes: usize,
    time: Duration,
) {
    let call = TimedCall { name: None, bytes: bytes as u64, time, idle: Duration::ZERO };
    LEDGER.with(|ledger| ledger.passed.add((collective, name), Handling::Passed(reason), call));
}

/// Notes a part of a [visit](crate::raw::time_visit) that the preload layer spent waiting for late ranks.
pub fn note_waiting(time: Duration) {
    LEDGER.with(|ledger| ledger.waiting += time);
}

/// Notes what a call of the function `name` took in each library, and what the cross-check added to the visit.
pub fn note_timed(name: &'static str, fabcoll: Duration, host: Duration, auditing: Duration) {
    let (fabcoll, host) = (fabcoll.as_secs_f64(), host.as_secs_f64());
    LEDGER.with(|ledger| {
        ledger.auditing += auditing;
        let timed = ledger.timed.entry(name).or_default();
        *timed = Timed {
            calls: timed.calls + 1,
            fabcoll: timed.fabcoll + fabcoll,
            host: timed.host + host,
            noise: timed.noise.hypot(host - fabcoll),
        };
    });
}

/// Counts a call whose result was compared with the host MPI's.
pub fn note_verdict(verdict: Verdict) {
    LEDGER.with(|ledger| ledger.verdicts[verdict as usize] += 1);
}
