//! Counts calls by the way they went, and by their size.

use std::time::Duration;

use fabcoll_algorithms::Algorithm;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::Collective;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Route {
    /// By this algorithm, or by none because there was nothing to move.
    Handled(Option<Algorithm>),
    /// To the host MPI, for this reason.
    Passed(&'static str),
}

/// A collective, and the name that the report gives this form of it.
pub(super) type Function = (Collective, &'static str);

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

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Totals {
    pub calls: u64,
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub time: Duration,
    /// The part of `time` in which the rank had nothing to do.
    pub idle: Duration,
    quickest: Duration,
}

impl Totals {
    pub fn of_call(bytes: u64, time: Duration, idle: Duration) -> Self {
        Self { calls: 1, least_bytes: bytes, most_bytes: bytes, time, idle, quickest: time }
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        (self.time, self.idle) = (self.time + other.time, self.idle + other.idle);
        self.least_bytes = self.least_bytes.min(other.least_bytes);
        self.most_bytes = self.most_bytes.max(other.most_bytes);
        self.quickest = self.quickest.min(other.quickest);
    }

    /// How long calls of one [`Kind`] waited for late ranks. A rank is also idle while its data is on the wire. But
    /// the quickest call on any rank shows how much time that needs at least, since it had nobody to wait for (Mao
    /// and others, "Catching idlers with ease", 2014).
    pub fn waiting(&self) -> Duration {
        let needed = self.quickest.as_secs_f64() * self.calls as f64;
        self.idle.min(self.time.saturating_sub(Duration::from_secs_f64(needed)))
    }
}

/// One rank's calls.
#[derive(Default)]
pub(super) struct Tally(FxHashMap<(Function, Route, u32), Totals>);

impl Tally {
    pub const fn new() -> Self {
        Self(FxHashMap::with_hasher(FxBuildHasher))
    }

    pub fn add(&mut self, function: Function, route: Route, call: Totals) {
        let size_class = u64::BITS - call.most_bytes.leading_zeros();
        self.0.entry((function, route, size_class)).and_modify(|totals| totals.merge(&call)).or_insert(call);
    }

    pub fn kinds(&self) -> impl Iterator<Item = (Kind, Totals)> {
        self.0.iter().map(|(&((collective, name), route, size_class), &totals)| {
            let (is_passed, route) = match route {
                Route::Handled(Some(algorithm)) => (false, algorithm.to_string()),
                Route::Handled(None) => (false, "nothing to move".into()),
                Route::Passed(reason) => (true, reason.into()),
            };
            (Kind { collective: collective as u8, name: name.into(), is_passed, route, size_class }, totals)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_that_even_the_quickest_call_had_is_not_waiting() {
        let call = |time, idle| Totals::of_call(8, Duration::from_secs(time), Duration::from_secs(idle));
        let mut totals = call(10, 9);
        totals.merge(&call(10, 9));
        assert_eq!(totals.waiting(), Duration::ZERO);
        totals.merge(&call(25, 24));
        assert_eq!(totals.waiting(), Duration::from_secs(15));
        // A call that is slow but busy has not waited.
        let mut totals = call(1, 0);
        totals.merge(&call(30, 2));
        assert_eq!(totals.waiting(), Duration::from_secs(2));
    }
}
