//! Counts calls by the way they went, and by their size.

use std::time::Duration;

use fabcoll_algorithms::Algorithm;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::longest::Longest;
use super::sample::Sample;
use super::sighting::{CallName, Sighting};
use crate::Collective;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Handling {
    /// By this algorithm, or by none because there was nothing to move.
    Handled(Option<Algorithm>),
    /// To the host MPI, for this reason.
    Passed(&'static str),
}

/// A collective, and the name that the report gives this form of it.
pub(super) type FunctionName = (Collective, &'static str);

/// Calls that should take about equally long, in the form in which they travel.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Kind {
    pub collective: u8,
    pub name: String,
    pub is_passed: bool,
    /// The algorithm, or the reason to pass them on.
    pub route: String,
    /// The bits in their size.
    pub size_class: u32,
}

#[derive(Clone, Copy)]
pub(super) struct TimedCall {
    /// There is none if it was passed on.
    pub name: Option<CallName>,
    pub bytes: u64,
    pub time: Duration,
    /// The part of `time` in which the rank had nothing to do.
    pub idle: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Totals {
    pub calls: u64,
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub time: Duration,
    pub idle: Duration,
    times: Histogram,
    longest: Longest,
    sample: Sample,
}

impl Default for Totals {
    fn default() -> Self {
        let (time, times, longest, sample) = Default::default();
        Self { calls: 0, least_bytes: u64::MAX, most_bytes: 0, time, idle: time, times, longest, sample }
    }
}

impl Totals {
    fn add(&mut self, TimedCall { name, bytes, time, idle }: TimedCall) {
        self.calls += 1;
        (self.time, self.idle) = (self.time + time, self.idle + idle);
        (self.least_bytes, self.most_bytes) = (self.least_bytes.min(bytes), self.most_bytes.max(bytes));
        self.times.add(time);
        if let Some(call) = name.map(|name| Sighting::on_one_rank(name, time, idle)) {
            self.longest.add(&call);
            self.sample.add(&call);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        (self.time, self.idle) = (self.time + other.time, self.idle + other.idle);
        self.least_bytes = self.least_bytes.min(other.least_bytes);
        self.most_bytes = self.most_bytes.max(other.most_bytes);
        self.times.merge(&other.times);
        self.longest.merge(&other.longest);
        self.sample.merge(&other.sample);
    }

    /// How long calls of one [`Kind`] on so many ranks waited for late ones. A rank is also idle while its data is on
    /// the wire. But the last rank to arrive has nobody to wait for, so its time is what a call needs (Mao and
    /// others, "Catching idlers with ease", 2014). That time is known for the longest calls, and a sample gives its
    /// mean over the rest. Failing that, one time in `ranks` is a last rank's, and the quickest stand for those. A rank
    /// that was busy for longer than that was held up, as by a page fault, and did not wait.
    pub fn waiting(&self, ranks: usize) -> Duration {
        let (mut calls, mut time, mut idle, mut known) = (self.calls, self.time, self.idle, Duration::ZERO);
        for long in self.longest.seen_by_all() {
            (calls, time, idle) = (calls - u64::from(long.ranks), time - long.time, idle - long.idle);
            known += long.waiting();
        }
        let quickest = || self.times.mean_of_least(calls.div_ceil(ranks.max(1) as u64));
        let each = self.sample.mean_need(&self.longest).unwrap_or_else(quickest);
        let need = |calls: u64| Duration::from_secs_f64(each * calls as f64);
        let held_up =
            self.longest.seen_by_some().map(|long| long.busy().saturating_sub(need(long.ranks.into())));
        known + idle.min(time.saturating_sub(need(calls) + held_up.sum()))
    }
}

/// One rank's calls.
#[derive(Default)]
pub(super) struct Tally(FxHashMap<(FunctionName, Handling, u32), Totals>);

impl Tally {
    pub const fn new() -> Self {
        Self(FxHashMap::with_hasher(FxBuildHasher))
    }

    pub fn add(&mut self, function: FunctionName, route: Handling, call: TimedCall) {
        let size_class = u64::BITS - call.bytes.leading_zeros();
        self.0.entry((function, route, size_class)).or_default().add(call);
    }

    pub fn kinds(&self) -> impl Iterator<Item = (Kind, Totals)> {
        self.0.iter().map(|(&((collective, name), route, size_class), totals)| {
            let (is_passed, route) = match route {
                Handling::Handled(Some(algorithm)) => (false, algorithm.to_string()),
                Handling::Handled(None) => (false, "nothing to move".into()),
                Handling::Passed(reason) => (true, reason.into()),
            };
            (
                Kind { collective: collective as u8, name: name.into(), is_passed, route, size_class },
                totals.clone(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each call is its seconds, and how many of them were idle.
    fn waiting(ranks: usize, calls: &[(u64, u64)]) -> Duration {
        let mut totals = Totals::default();
        for &(time, idle) in calls {
            totals.add(TimedCall {
                name: None,
                bytes: 8,
                time: Duration::from_secs(time),
                idle: Duration::from_secs(idle),
            });
        }
        totals.waiting(ranks)
    }

    #[test]
    fn idle_time_that_even_the_quickest_call_had_is_not_waiting() {
        assert_eq!(waiting(2, &[(10, 9), (10, 9)]), Duration::ZERO);
        assert_eq!(waiting(3, &[(10, 9), (10, 9), (25, 24)]), Duration::from_secs(15));
        assert_eq!(waiting(2, &[(1000, 900), (1001, 901)]), Duration::from_secs(1));
    }

    #[test]
    fn a_call_that_is_slow_but_busy_has_not_waited() {
        assert_eq!(waiting(2, &[(1, 0), (30, 2)]), Duration::from_secs(2));
    }

    /// Over 100 calls of two ranks, given the seconds of each by its number and rank, and how many were idle.
    fn waiting_of_pair(seconds: fn(u64, usize) -> (u64, u64)) -> Duration {
        let [mut all, other] = [0, 1].map(|rank| {
            let mut totals = Totals::default();
            for sequence in 0..100 {
                let (time, idle) = seconds(sequence, rank);
                totals.add(TimedCall {
                    name: Some(CallName { leader: 0, ranks: 2, sequence }),
                    bytes: 8,
                    time: Duration::from_secs(time),
                    idle: Duration::from_secs(idle),
                });
            }
            totals
        });
        all.merge(&other);
        all.waiting(2)
    }

    #[test]
    fn a_rank_that_is_held_up_inside_a_call_is_not_late() {
        // Rank 1 is busy for 500 s in call 40, and comes 70 s late for call 60.
        let waiting = waiting_of_pair(|sequence, rank| match (sequence, rank) {
            (40, 0) => (501, 500),
            (40, _) => (501, 0),
            (60, 0) => (71, 70),
            _ => (1, 0),
        });
        assert_eq!(waiting, Duration::from_secs(70));
    }

    #[test]
    fn a_rank_that_is_held_up_after_its_peer_has_left_has_not_waited() {
        let waiting =
            waiting_of_pair(|sequence, rank| if (sequence, rank) == (99, 1) { (510, 0) } else { (10, 9) });
        assert_eq!(waiting, Duration::ZERO);
    }

    /// The share of waiting in all idle time, over 5,000 calls that each rank makes with the `ranks` of its group.
    fn share_of_waiting(groups: u32, ranks: u32, seconds: impl Fn(u64, u32) -> u64) -> f64 {
        let mut all = Totals::default();
        for rank in 0..groups * ranks {
            let mut totals = Totals::default();
            for sequence in 0..5000 {
                let name = Some(CallName { leader: rank / ranks * ranks, ranks, sequence });
                let time = Duration::from_secs(seconds(sequence, rank % ranks));
                totals.add(TimedCall { name, bytes: 8, time, idle: time });
            }
            all.merge(&totals);
        }
        all.waiting((groups * ranks) as usize).div_duration_f64(all.idle)
    }

    #[test]
    fn calls_that_vary_in_length_on_all_ranks_alike_have_not_waited() {
        for period in [2, 3, 16, 44, 100, 5000] {
            for groups in [1, 8] {
                let need = |sequence: u64| if sequence % period < period / 2 { 30 } else { 10 };
                let need_in_all: u64 = (0..5000).map(need).sum();
                for earlier in [0, 40] {
                    let seconds = |sequence, rank| need(sequence) + if rank == 0 { earlier } else { 0 };
                    let waited = (5000 * earlier) as f64;
                    let expected = waited / (waited + 4.0 * need_in_all as f64);
                    let share = share_of_waiting(groups, 4, seconds);
                    assert!((share - expected).abs() < 0.1, "{share}, not {expected}: {period}, {groups}");
                }
            }
        }
    }

    #[test]
    fn one_lucky_call_does_not_turn_the_others_time_on_the_wire_into_waiting() {
        // The last ranks took 2 and 10 s, and in each call the other came 20 s earlier.
        assert_eq!(waiting(2, &[(2, 1), (22, 21), (10, 9), (30, 29)]), Duration::from_secs(40));
    }
}
