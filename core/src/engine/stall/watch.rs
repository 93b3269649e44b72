//! When a call that is not getting further asks its peers, warns and times out. Time is an argument here.
//!
//! A call has stalled for as long as its rank has been there to see it stand still. If all that it waits for have
//! arrived, the data may only be queueing, so it has stalled only since anything last moved here or at them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// Between two looks that are further apart than this, the rank was computing or stopped.
const LONGEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

/// How long a call may make no progress before each thing happens.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub warning: Duration,
    pub timeout: Option<Duration>,
}

/// What is due after a look.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Due {
    pub questions: bool,
    pub warning: bool,
    pub timeout: bool,
}

/// One stretch in which no call of a queue has advanced.
pub(in crate::engine) struct Watch {
    /// Tells the stretch from others.
    pub(super) mark: (u64, u64),
    looked_at: Instant,
    /// How much of the stretch the rank has seen.
    seen: Duration,
    /// When anything is last known to have moved, here or at a rank that the call waits for.
    pub(super) moved_at: Instant,
    /// When the last round of questions was, and how much had been seen by then.
    asked_at: (Instant, Duration),
    pub(super) rounds: usize,
    has_warned: bool,
    /// The ranks that were asked in the last round.
    asked: Vec<usize>,
    /// For each rank that was asked, the ranks that it is known to be missing: itself, if it has let a
    /// round pass in silence. Any sooner, and its name would go round among ranks that wait for each other.
    missing: BTreeMap<usize, Vec<usize>>,
}

impl Patience {
    /// Questions start after a second, or in time to explain the first report.
    fn first_question(&self) -> Duration {
        (self.warning.min(self.timeout.unwrap_or(Duration::MAX)) / 5).min(Duration::from_secs(1))
    }
}

impl Watch {
    pub(super) fn new(mark: (u64, u64), now: Instant) -> Self {
        Self {
            mark,
            looked_at: now,
            seen: Duration::ZERO,
            moved_at: now,
            asked_at: (now, Duration::ZERO),
            rounds: 0,
            has_warned: false,
            asked: Vec::new(),
            missing: BTreeMap::new(),
        }
    }

    /// `moved_at` is when this rank last moved anything.
    pub(super) fn look(&mut self, now: Instant, moved_at: Instant, patience: Patience) -> Due {
        self.seen += now.saturating_duration_since(self.looked_at).min(LONGEST_GAP);
        (self.looked_at, self.moved_at) = (now, self.moved_at.max(moved_at));
        let stalled = self.stalled();
        // A rank may be late by hours, so the rounds thin out.
        let interval = (stalled / 8).clamp(patience.first_question(), LONGEST_INTERVAL);
        let warning = !self.has_warned && stalled >= patience.warning;
        self.has_warned |= warning;
        Due {
            questions: self.seen >= self.asked_at.1 + interval,
            warning,
            timeout: patience.timeout.is_some_and(|timeout| stalled >= timeout),
        }
    }

    /// For how long, as of the last look.
    pub(super) fn stalled(&self) -> Duration {
        let is_anyone_missing = self.missing.values().any(|missing| !missing.is_empty());
        if is_anyone_missing {
            self.seen
        } else {
            self.seen.min(self.looked_at.saturating_duration_since(self.moved_at))
        }
    }

    /// Begins a round of questions to these ranks.
    pub(super) fn ask(&mut self, ranks: Vec<usize>) {
        for rank in std::mem::replace(&mut self.asked, ranks) {
            self.missing.entry(rank).or_insert_with(|| vec![rank]);
        }
        (self.asked_at, self.rounds) = ((self.looked_at, self.seen), self.rounds + 1);
    }

    /// Takes in whom `peer` is missing, and for how long all has stood still there if it is in the call.
    pub(super) fn hear(&mut self, peer: usize, missing: Vec<usize>, still: Option<Duration>) {
        self.missing.insert(peer, missing);
        // Counted from the question, or ranks that wait for each other would keep each other's clocks young.
        if let Some(moved_at) = still.and_then(|still| self.asked_at.0.checked_sub(still)) {
            self.moved_at = self.moved_at.max(moved_at);
        }
    }

    pub(super) fn missing(&self) -> BTreeSet<usize> {
        self.missing.values().flatten().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LOOK: Duration = Duration::from_millis(10);
    const PATIENCE: Patience =
        Patience { warning: Duration::from_secs(2), timeout: Some(Duration::from_secs(3)) };

    /// The seconds at which the warnings come and the call times out, within an hour. `world` is given the time
    /// and whether questions have just been asked, and returns when this rank last moved anything.
    fn fate(
        gap: impl Fn(Duration) -> Duration,
        mut world: impl FnMut(&mut Watch, Duration, bool) -> Duration,
    ) -> (Vec<u64>, Option<u64>) {
        let start = Instant::now();
        let (mut watch, mut warnings) = (Watch::new((0, 0), start), Vec::new());
        let (mut time, mut moved) = (Duration::ZERO, Duration::ZERO);
        while time < 3600 * SECOND {
            time += gap(time);
            let due = watch.look(start + time, start + moved, PATIENCE);
            warnings.extend(due.warning.then_some(time.as_secs()));
            if due.timeout {
                return (warnings, Some(time.as_secs()));
            }
            if due.questions {
                watch.ask(vec![1]);
            }
            moved = world(&mut watch, time, due.questions);
        }
        (warnings, None)
    }

    #[test]
    fn a_late_peer_is_reported_once_and_times_out_whatever_else_moves() {
        let late = |watch: &mut Watch, time, _| {
            watch.hear(1, vec![1], None);
            time
        };
        assert_eq!(fate(|_| LOOK, late), (vec![2], Some(3)));
    }

    #[test]
    fn a_silent_peer_counts_as_missing() {
        assert_eq!(fate(|_| LOOK, |_, time, _| time), (vec![2], Some(3)));
    }

    #[test]
    fn a_call_has_not_stalled_while_data_moves_here() {
        let busy = |watch: &mut Watch, time: Duration, _| {
            watch.hear(1, Vec::new(), None);
            time.min(100 * SECOND)
        };
        assert_eq!(fate(|_| LOOK, busy), (vec![102], Some(103)));
    }

    #[test]
    fn a_call_has_not_stalled_while_data_moves_at_its_peer() {
        let busy_peer = |watch: &mut Watch, time: Duration, was_asked| {
            if was_asked {
                watch.hear(1, Vec::new(), Some(time.saturating_sub(100 * SECOND)));
            }
            Duration::ZERO
        };
        assert_eq!(fate(|_| LOOK, busy_peer), (vec![102], Some(103)));
    }

    #[test]
    fn the_time_that_its_own_rank_computes_does_not_count() {
        let computing = |time| if time == SECOND { 1000 * SECOND } else { LOOK };
        assert_eq!(fate(computing, |_, _, _| Duration::ZERO), (vec![1001], Some(1002)));
    }
}
