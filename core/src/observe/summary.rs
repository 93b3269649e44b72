//! The report's figures, as `FABCOLL_REPORT_JSON` has them. Times are in seconds, and are means over the ranks
//! unless they name one. Counts are totals.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use super::Setting;
use super::ending::Ending;
use super::findings::{Extreme, Findings};
use super::ledger::Verdict;
use super::tally::{Kind, Totals};
use crate::Collective;

const VERSION: u32 = 1;
/// Late ranks beyond these are only counted.
const RANKS_NAMED: usize = 3;
/// A difference below this many standard deviations may be chance.
const DEVIATIONS: f64 = 2.0;
/// Skipping a function is advised if the host is quicker by this share, and by what it costs to record each call.
const LEAST_GAIN: f64 = 0.05;
const RECORDING_COST: f64 = 150e-9;

#[derive(Serialize)]
pub(super) struct Summary<'a> {
    version: u32,
    pub ending: Ending,
    pub ranks: usize,
    pub ranks_reporting: usize,
    pub nodes: usize,
    pub provider: Option<&'a str>,
    pub adapters: &'a BTreeMap<String, usize>,
    pub start_up: f64,
    pub wall: f64,
    pub collectives: Share<'a>,
    pub functions: Vec<Function<'a>>,
    pub late: Vec<Late<'a>>,
    pub crosscheck: Option<Crosscheck<'a>>,
}

/// The time in collectives, and its three parts.
#[derive(Serialize)]
pub(super) struct Share<'a> {
    pub time: f64,
    pub waiting: f64,
    pub moving: f64,
    pub passed_on: f64,
    pub least: OnRank<'a>,
    pub most: OnRank<'a>,
}

#[derive(Serialize)]
pub(super) struct OnRank<'a> {
    pub rank: usize,
    pub host: &'a str,
    pub time: f64,
}

#[derive(Serialize)]
pub(super) struct Function<'a> {
    pub name: &'a str,
    pub collective: &'static str,
    pub handled: u64,
    pub passed: u64,
    pub time: f64,
    pub routes: Vec<Row<'a>>,
}

#[derive(Serialize)]
pub(super) struct Row<'a> {
    pub passed_on: bool,
    /// The algorithm, or the reason to pass the calls on.
    pub route: &'a str,
    pub calls: u64,
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub time: f64,
}

#[derive(Serialize)]
pub(super) struct Late<'a> {
    pub collective: &'static str,
    pub ranks: Vec<OnRank<'a>>,
    pub more: usize,
}

#[derive(Serialize)]
pub(super) struct Crosscheck<'a> {
    pub compared: u64,
    pub differed: u64,
    pub undecided: u64,
    /// What the cross-check has added to the wall time.
    pub cost: f64,
    pub functions: Vec<Race<'a>>,
    pub saved: f64,
    pub noise: f64,
    /// The value to give `FABCOLL_MPI_SKIP`, if another is advised, and what that would save as well.
    pub skip: Option<String>,
    pub saved_by_skip: f64,
}

/// One function in both libraries.
#[derive(Serialize)]
pub(super) struct Race<'a> {
    pub name: &'a str,
    pub calls: u64,
    pub fabcoll: f64,
    pub host: f64,
    /// A difference below this may be chance.
    pub noise: f64,
}

impl<'a> Summary<'a> {
    pub fn new(
        setting: &'a Setting,
        ending: Ending,
        all: &'a Findings,
        host_of: &dyn Fn(usize) -> &'a str,
    ) -> Self {
        let on_rank = |(time, rank): Extreme| OnRank { rank, host: host_of(rank), time: time.as_secs_f64() };
        let sum = |part: &dyn Fn(&Kind, &Totals) -> Duration| all.kinds.iter().map(|(k, t)| part(k, t)).sum();
        let passed_on = sum(&|kind, totals| if kind.is_passed { totals.time } else { Duration::ZERO });
        let waiting = all.idle.saturating_sub(sum(&|_, totals| totals.idle - totals.waiting(all.ranks)));
        let late = |&collective: &Collective| {
            let late = all.lateness.late_ranks(collective);
            let ranks = late.iter().take(RANKS_NAMED).map(|&(rank, time)| on_rank((time, rank))).collect();
            let more = late.len().saturating_sub(RANKS_NAMED);
            (!late.is_empty()).then(|| Late { collective: collective.name(), ranks, more })
        };
        Self {
            version: VERSION,
            ending,
            ranks: setting.ranks,
            ranks_reporting: all.ranks,
            nodes: setting.nodes,
            provider: setting.provider.as_deref(),
            adapters: &all.adapters,
            start_up: all.start_up.as_secs_f64(),
            wall: all.wall.as_secs_f64(),
            collectives: Share {
                time: mean(all.inside + passed_on, all.ranks),
                waiting: mean(waiting, all.ranks),
                moving: mean(all.inside - waiting, all.ranks),
                passed_on: mean(passed_on, all.ranks),
                least: on_rank(all.least),
                most: on_rank(all.most),
            },
            functions: functions(&all.kinds, all.ranks),
            late: Collective::ALL.iter().filter_map(late).collect(),
            crosscheck: setting.crosschecks.then(|| Crosscheck::new(all, &setting.skipped)),
        }
    }
}

fn mean(time: Duration, ranks: usize) -> f64 {
    time.as_secs_f64() / ranks.max(1) as f64
}

/// The calls of so many ranks, in the order of [`Collective::ALL`].
pub(super) fn functions<'a>(kinds: &'a BTreeMap<Kind, Totals>, ranks: usize) -> Vec<Function<'a>> {
    let row = |sizes: &[(&'a Kind, &Totals)]| {
        let (kind, mut totals) = (sizes[0].0, Totals::default());
        sizes.iter().for_each(|(_, other)| totals.merge(other));
        let Totals { calls, least_bytes, most_bytes, time, .. } = totals;
        Row {
            passed_on: kind.is_passed,
            route: &kind.route,
            calls,
            least_bytes,
            most_bytes,
            time: mean(time, ranks),
        }
    };
    let kinds = Vec::from_iter(kinds);
    let functions = kinds.chunk_by(|a, b| a.0.name == b.0.name).map(|kinds| {
        let mut routes = Vec::from_iter(kinds.chunk_by(|a, b| a.0.route == b.0.route).map(row));
        routes.sort_by_key(|row| (row.passed_on, row.least_bytes));
        let calls = |passed| routes.iter().filter(|row| row.passed_on == passed).map(|row| row.calls).sum();
        Function {
            name: &kinds[0].0.name,
            collective: Collective::ALL[kinds[0].0.collective as usize].name(),
            handled: calls(false),
            passed: calls(true),
            time: routes.iter().map(|row| row.time).sum(),
            routes,
        }
    });
    functions.collect()
}

impl<'a> Crosscheck<'a> {
    fn new(all: &'a Findings, skipped: &[String]) -> Self {
        let ranks = all.ranks as f64;
        let functions = Vec::from_iter(all.timed.iter().map(|(name, timed)| Race {
            name,
            calls: timed.calls,
            fabcoll: timed.fabcoll / ranks,
            host: timed.host / ranks,
            noise: DEVIATIONS * timed.noise / ranks,
        }));
        let losers = Vec::from_iter(functions.iter().filter(|race| {
            let margin = LEAST_GAIN * race.fabcoll + RECORDING_COST * race.calls as f64 / ranks;
            race.fabcoll - race.host > margin.max(race.noise)
        }));
        let skip = BTreeSet::from_iter(
            losers.iter().map(|race| race.name).chain(skipped.iter().map(|name| &**name)),
        );
        Self {
            compared: all.verdicts.iter().sum(),
            differed: all.verdicts[Verdict::Differed as usize],
            undecided: all.verdicts[Verdict::Undecided as usize],
            cost: mean(all.auditing, all.ranks),
            saved: functions.iter().fold(0.0, |sum, race| sum + race.host - race.fabcoll),
            noise: functions.iter().fold(0.0, |sum, race| race.noise.hypot(sum)),
            skip: (!losers.is_empty()).then(|| Vec::from_iter(skip).join(",")),
            saved_by_skip: losers.iter().fold(0.0, |sum, race| sum + race.fabcoll - race.host),
            functions,
        }
    }
}
