//! What some of a job's ranks have recorded. Each rank merges its children's findings with its own and hands them
//! up the control channel's tree. Only the trace, which is bounded, and the lateness grow with the ranks.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Records;
use super::ledger::{Ledger, Timed};
use super::tally::{Kind, Totals};
use super::trace::Log;
use super::waits::Lateness;

/// Hosts may each have a name of their own for their adapter.
const ADAPTERS_NAMED: usize = 16;

/// A time, and the rank that had it.
pub(super) type Extreme = (Duration, usize);

/// Times are sums over the ranks, unless they say otherwise.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Findings {
    pub ranks: usize,
    /// The longest of any rank.
    pub start_up: Duration,
    /// The longest of any rank.
    pub wall: Duration,
    /// How many ranks use each.
    pub adapters: BTreeMap<String, usize>,
    /// In collectives that fabcoll ran, without `auditing`.
    pub inside: Duration,
    /// The part of `inside` with nothing to do.
    pub idle: Duration,
    pub auditing: Duration,
    /// In all collectives.
    pub least: Extreme,
    pub most: Extreme,
    pub kinds: BTreeMap<Kind, Totals>,
    pub lateness: Lateness,
    pub verdicts: [u64; 3],
    pub timed: BTreeMap<String, Timed>,
    pub logs: Vec<Log>,
}

impl Findings {
    pub fn of_rank(rank: usize, adapters: &[String], records: &Records, ledger: &Ledger) -> Self {
        let kinds: BTreeMap<_, _> = records.tally.kinds().chain(ledger.passed.kinds()).collect();
        let passed: Duration =
            kinds.iter().filter(|(kind, _)| kind.is_passed).map(|(_, totals)| totals.time).sum();
        let inside = records.presence.time().saturating_sub(ledger.auditing);
        Self {
            ranks: 1,
            start_up: records.start_up,
            wall: records.ready.elapsed(),
            adapters: adapters.iter().map(|name| (name.clone(), 1)).collect(),
            inside,
            idle: inside.min(records.idle + records.presence.idle + ledger.waiting),
            auditing: ledger.auditing,
            least: (inside + passed, rank),
            most: (inside + passed, rank),
            kinds,
            lateness: records.waits.lateness(rank),
            verdicts: ledger.verdicts,
            timed: ledger.timed.iter().map(|(name, timed)| (name.to_string(), *timed)).collect(),
            logs: records.tracer.iter().map(|tracer| tracer.log().clone()).collect(),
        }
    }

    pub fn merge(&mut self, other: Self) {
        if other.ranks > 0 {
            self.least = if self.ranks > 0 { self.least.min(other.least) } else { other.least };
        }
        self.ranks += other.ranks;
        (self.start_up, self.wall) = (self.start_up.max(other.start_up), self.wall.max(other.wall));
        (self.inside, self.idle) = (self.inside + other.inside, self.idle + other.idle);
        self.auditing += other.auditing;
        self.most = self.most.max(other.most);
        for (name, ranks) in other.adapters {
            let has_room = self.adapters.len() < ADAPTERS_NAMED || self.adapters.contains_key(&name);
            *self.adapters.entry(if has_room { name } else { "others".into() }).or_default() += ranks;
        }
        for (kind, totals) in other.kinds {
            self.kinds.entry(kind).or_default().merge(&totals);
        }
        self.lateness.merge(other.lateness);
        self.verdicts = std::array::from_fn(|verdict| self.verdicts[verdict] + other.verdicts[verdict]);
        for (name, Timed { calls, fabcoll, host, noise }) in other.timed {
            let ours = self.timed.entry(name).or_default();
            (ours.calls, ours.noise) = (ours.calls + calls, ours.noise + noise);
            (ours.fabcoll, ours.host) = (ours.fabcoll + fabcoll, ours.host + host);
        }
        self.logs.extend(other.logs);
    }
}
