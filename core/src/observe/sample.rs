//! A sample of calls that all ranks draw alike, with no message: those whose names have the lowest hashes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::longest::Longest;
use super::sighting::Sighting;

/// How many are kept, which keeps what a rank sends short.
const KEPT: usize = 128;

/// By hash. A call that survives every merge was kept by each of its ranks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sample(BTreeMap<u64, Sighting>);

impl Sample {
    pub fn add(&mut self, call: &Sighting) {
        let hash = FxBuildHasher.hash_one(call.name);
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
        let seconds: f64 = calls.iter().map(|call| (call.time - call.waiting()).as_secs_f64()).sum();
        let ranks: f64 = calls.iter().map(|call| f64::from(call.ranks)).sum();
        (is_representative && !calls.is_empty()).then(|| seconds / ranks)
    }
}
