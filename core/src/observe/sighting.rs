//! One call's times on its ranks, which show without a common clock how long they waited for each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Names a call alike on all its ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CallName {
    /// Its communicator's first rank in the job.
    pub leader: u32,
    pub ranks: u32,
    pub sequence: u64,
}

/// One call, on some of its ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sighting {
    pub name: CallName,
    pub ranks: u32,
    pub time: Duration,
    pub idle: Duration,
    pub quickest: Duration,
}

impl Sighting {
    pub fn on_one_rank(name: CallName, time: Duration, idle: Duration) -> Self {
        Self { name, ranks: 1, time, idle, quickest: time }
    }

    /// `other` is the same call on further ranks.
    pub fn merge(&mut self, other: &Self) {
        (self.time, self.idle) = (self.time + other.time, self.idle + other.idle);
        (self.ranks, self.quickest) = (self.ranks + other.ranks, self.quickest.min(other.quickest));
    }

    pub fn is_seen_by_all(&self) -> bool {
        self.ranks == self.name.ranks
    }

    pub fn busy(&self) -> Duration {
        self.time.saturating_sub(self.idle)
    }

    /// The last rank to arrive waits for nobody, so its time is what the call needed.
    pub fn waiting(&self) -> Duration {
        self.idle.min(self.time - self.quickest * self.ranks)
    }

    pub fn need(&self) -> Duration {
        self.time - self.waiting()
    }
}
