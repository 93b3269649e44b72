//! A sample of calls that all ranks draw alike, with no message: those whose names have the lowest hashes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::longest::Longest;
use super::sighting::Sighting;

/// How many are kept. With 128, the mean is sometimes a tenth off; with more, a rank sends more.
const KEPT: usize = 512;
/// One in so many, the slowest, is left out: a rare stall would otherwise stand for thousands of calls.
const TRIMMED: usize = 128;

/// By hash. A call that survives every merge was kept by each of its ranks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sample(BTreeMap<u64, Sighting>);

impl Sample {
    pub fn add(&mut self, call: &Sighting) {
        // This hasher is linear in the sequence number, so alone it would keep in step with a program's loops.
        let hash = fastrand::Rng::with_seed(FxBuildHasher.hash_one(call.name)).u64(..);
        if self.0.len() < KEPT || self.0.last_key_value().is_some_and(|(highest, _)| hash <= *highest) {
            self.0.entry(hash).and_modify(|ours| ours.merge(call)).or_insert(*call);
        }
        if self.0.len() > KEPT {
            self.0.pop_last();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.values().for_each(|call| self.add(call));
    }

    /// The mean seconds that a rank spent in a call without waiting, over calls that are not among the `longest`.
    /// It is unknown if most calls lack some ranks, as when their sizes differ from rank to rank.
    pub fn mean_need(&self, longest: &Longest) -> Option<f64> {
        let mut calls = Vec::from_iter(self.0.values().filter(|call| call.is_seen_by_all()));
        let is_representative = 2 * calls.len() > self.0.len();
        calls.retain(|call| !longest.contains(call.name));
        calls.sort_by_key(|call| call.need() / call.ranks);
        calls.truncate(calls.len() - calls.len() / TRIMMED);
        let seconds: f64 = calls.iter().map(|call| call.need().as_secs_f64()).sum();
        let ranks: f64 = calls.iter().map(|call| f64::from(call.ranks)).sum();
        (is_representative && !calls.is_empty()).then(|| seconds / ranks)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::Duration;

    use super::*;
    use crate::observe::CallName;

    fn sample_of(calls: u64, seconds: impl Fn(u64) -> u64) -> Sample {
        let mut sample = Sample::default();
        for sequence in 0..calls {
            let (name, time) =
                (CallName { leader: 0, ranks: 1, sequence }, Duration::from_secs(seconds(sequence)));
            sample.add(&Sighting::on_one_rank(name, time, Duration::ZERO));
        }
        sample
    }

    #[test]
    fn every_place_in_a_short_loop_is_sampled() {
        let sample = sample_of(4000, |_| 1);
        for period in 2..=16 {
            let places = BTreeSet::from_iter(sample.0.values().map(|call| call.name.sequence % period));
            assert_eq!(places.len() as u64, period);
        }
    }

    #[test]
    fn a_rare_stall_that_is_sampled_stands_for_no_other_call() {
        let sampled = sample_of(4000, |_| 1).0.values().next().unwrap().name.sequence;
        let sample = sample_of(4000, |sequence| if sequence == sampled { 1000 } else { 1 });
        assert_eq!(sample.mean_need(&Longest::default()), Some(1.0));
    }
}
