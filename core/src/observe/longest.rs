//! The longest calls, kept one by one so that the ranks' times for the same call can be compared.
//!
//! A rank that is held up inside a call, as by a page fault, leaves its peers idle just as a late one does. But then
//! the call is long on every rank, whereas a late rank's own call is short.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::sighting::{CallName, Sighting};

/// How many are kept, which keeps what a rank sends short.
const KEPT: usize = 32;

/// Those that most ranks have seen come first, and among them the longest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Longest(Vec<Sighting>);

impl Longest {
    pub fn add(&mut self, call: &Sighting) {
        if self.0.get(KEPT - 1).is_none_or(|last| call.time > last.time) {
            self.0.truncate(KEPT - 1);
            let place = self.0.partition_point(|other| other.time >= call.time);
            self.0.insert(place, *call);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for theirs in &other.0 {
            match self.0.iter_mut().find(|ours| ours.name == theirs.name) {
                Some(ours) => ours.merge(theirs),
                None => self.0.push(*theirs),
            }
        }
        self.0.sort_by_key(|call| Reverse((call.ranks, call.quickest)));
        self.0.truncate(KEPT);
    }

    pub fn contains(&self, name: CallName) -> bool {
        self.0.iter().any(|call| call.name == name)
    }

    pub fn seen_by_all(&self) -> impl Iterator<Item = &Sighting> {
        self.0.iter().filter(|call| call.is_seen_by_all())
    }

    pub fn seen_by_some(&self) -> impl Iterator<Item = &Sighting> {
        self.0.iter().filter(|call| !call.is_seen_by_all())
    }
}
