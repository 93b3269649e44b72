//! The longest calls, kept one by one so that the ranks' times for the same call can be compared.
//!
//! A rank that is held up inside a call, as by a page fault, leaves its peers idle just as a late one does. But then
//! the call is long on every rank, whereas a late rank's own call is short.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How many are kept, which keeps what a rank sends short.
const KEPT: usize = 32;

/// Names a call alike on all its ranks.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallName {
    /// Its communicator's first rank in the job.
    pub leader: u32,
    pub ranks: u32,
    pub sequence: u64,
}

/// One call, on some of its ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    name: CallName,
    pub ranks: u32,
    pub time: Duration,
    pub idle: Duration,
    quickest: Duration,
}

impl Sighting {
    pub fn busy(&self) -> Duration {
        self.time.saturating_sub(self.idle)
    }

    /// The last rank to arrive waits for nobody, so its time is what the call needed.
    pub fn waiting(&self) -> Duration {
        self.idle.min(self.time - self.quickest * self.ranks)
    }
}

/// Those that most ranks have seen come first, and among them the longest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Longest(Vec<Sighting>);

impl Longest {
    pub fn add(&mut self, name: CallName, time: Duration, idle: Duration) {
        if self.0.get(KEPT - 1).is_none_or(|last| time > last.time) {
            self.0.truncate(KEPT - 1);
            let place = self.0.partition_point(|other| other.time >= time);
            self.0.insert(place, Sighting { name, ranks: 1, time, idle, quickest: time });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for theirs in &other.0 {
            let Some(ours) = self.0.iter_mut().find(|ours| ours.name == theirs.name) else {
                self.0.push(*theirs);
                continue;
            };
            (ours.time, ours.idle) = (ours.time + theirs.time, ours.idle + theirs.idle);
            (ours.ranks, ours.quickest) = (ours.ranks + theirs.ranks, ours.quickest.min(theirs.quickest));
        }
        self.0.sort_by_key(|call| Reverse((call.ranks, call.quickest)));
        self.0.truncate(KEPT);
    }

    pub fn seen_by_all(&self) -> impl Iterator<Item = &Sighting> {
        self.0.iter().filter(|call| call.ranks == call.name.ranks)
    }

    pub fn seen_by_some(&self) -> impl Iterator<Item = &Sighting> {
        self.0.iter().filter(|call| call.ranks != call.name.ranks)
    }
}
