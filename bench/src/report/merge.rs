//! Merges repeats of an experiment. Only ratios taken within one run are ever combined.

use std::collections::BTreeMap;

use crate::results::{Kind, Point, Results, Setting};
use crate::statistics::{Interval, NOISY_BEYOND, Ratio, median};

/// The spread of fewer runs says too little of the spread of all that might be made.
const RUNS_FOR_A_SPREAD: usize = 5;

/// One collective in one setting, by ascending size.
pub struct Series {
    pub setting: Setting,
    pub collective: String,
    pub rows: Vec<Row>,
}

/// One size, over all runs.
pub struct Row {
    pub bytes: usize,
    pub algorithm: String,
    pub median_us: f64,
    pub p99_us: f64,
    pub rivals: Vec<Rival>,
    pub figures: BTreeMap<String, f64>,
}

/// One baseline, over the runs that had it. Noisy runs count only if there are no others.
pub struct Rival {
    pub kind: Kind,
    pub name: String,
    pub way: Option<String>,
    pub median_us: f64,
    /// The median over runs of the baseline's time divided by fabcoll's.
    pub speedup: Ratio,
    pub runs: usize,
}

type PointsBySize<'a> = BTreeMap<usize, Vec<&'a Point>>;

pub fn merge(runs: &[Results]) -> Vec<Series> {
    // In order of first appearance.
    let mut groups: Vec<((&Setting, &str), PointsBySize)> = Vec::new();
    for run in runs {
        for point in &run.points {
            let key = (&run.setting, point.collective.as_str());
            let index = groups.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
                groups.push((key, BTreeMap::new()));
                groups.len() - 1
            });
            groups[index].1.entry(point.bytes).or_default().push(point);
        }
    }
    Vec::from_iter(groups.into_iter().map(|((setting, collective), sizes)| Series {
        setting: setting.clone(),
        collective: collective.to_string(),
        rows: Vec::from_iter(sizes.values().map(|repeats| Row::new(repeats))),
    }))
}

impl Row {
    /// `repeats` are one or more runs' points for the same size.
    pub fn new(repeats: &[&Point]) -> Self {
        let mut runs: BTreeMap<(Kind, &str, Option<&str>), Vec<Run>> = BTreeMap::new();
        let mut figures: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for point in repeats {
            for baseline in &point.baselines {
                let (median_us, speedup) = (baseline.timing.median_us, point.speedup(baseline));
                let run = Run { median_us, speedup, is_disturbed: point.disturbed };
                // A bare exchange is one rival, whichever way won in each run.
                let way = baseline.way.as_deref().filter(|_| baseline.kind == Kind::Mpi);
                runs.entry((baseline.kind, &baseline.name, way)).or_default().push(run);
            }
            for (name, &value) in &point.figures {
                figures.entry(name).or_default().push(value);
            }
        }
        let rivals = runs.into_iter().map(|((kind, name, way), runs)| Rival {
            way: way.map(String::from),
            ..Rival::new(kind, name, runs)
        });
        Self {
            bytes: repeats[0].bytes,
            algorithm: repeats[0].algorithm.clone(),
            median_us: median(repeats.iter().map(|point| point.timing.median_us)),
            p99_us: median(repeats.iter().map(|point| point.timing.p99_us)),
            rivals: rivals.collect(),
            figures: figures.into_iter().map(|(name, values)| (name.to_string(), median(values))).collect(),
        }
    }

    pub fn rivals(&self, kind: Kind) -> impl Iterator<Item = &Rival> {
        self.rivals.iter().filter(move |rival| rival.kind == kind)
    }

    /// The rival of a kind over which fabcoll gains least.
    pub fn best(&self, kind: Kind) -> Option<&Rival> {
        self.rivals(kind).min_by(|a, b| a.speedup.value.total_cmp(&b.speedup.value))
    }

    /// The best MPI for each way in which the MPIs made the call.
    pub fn best_mpis(&self) -> impl Iterator<Item = &Rival> {
        let mut best: BTreeMap<&Option<String>, &Rival> = BTreeMap::new();
        for mpi in self.rivals(Kind::Mpi) {
            let so_far = best.entry(&mpi.way).or_insert(mpi);
            if mpi.speedup.value < so_far.speedup.value {
                *so_far = mpi;
            }
        }
        best.into_values()
    }
}

/// One baseline in one run.
struct Run {
    median_us: f64,
    speedup: Ratio,
    is_disturbed: bool,
}

impl Rival {
    fn new(kind: Kind, name: &str, mut runs: Vec<Run>) -> Self {
        if runs.iter().any(|run| !run.speedup.is_noisy) {
            runs.retain(|run| !run.speedup.is_noisy);
        }
        let median_us = median(runs.iter().map(|run| run.median_us));
        Self {
            kind,
            name: name.to_string(),
            way: None,
            median_us,
            speedup: speedup_over(&runs),
            runs: runs.len(),
        }
    }
}

/// Runs differ by more than their own intervals show, since each has its own placement in memory and on cores.
fn speedup_over(runs: &[Run]) -> Ratio {
    let values = Vec::from_iter(runs.iter().map(|run| run.speedup.value));
    let value = median(values.iter().copied());
    let Some(own) = runs.iter().filter_map(|run| run.speedup.interval).reduce(Interval::hull) else {
        return Ratio { is_noisy: runs[0].speedup.is_noisy, ..Ratio::bare(value) };
    };
    let interval = Interval::from_parts(value, &values)
        .filter(|_| runs.len() >= RUNS_FOR_A_SPREAD)
        .unwrap_or_else(|| values.iter().fold(own, |hull, &value| hull.hull(Interval(value, value))));
    let is_noisy = !interval.is_within(NOISY_BEYOND) || runs.iter().any(|run| run.is_disturbed);
    Ratio { value, interval: Some(interval), is_noisy }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::normal;

    /// A run whose own interval reaches 2% to each side.
    fn run(value: f64, is_disturbed: bool) -> Run {
        let interval = Some(Interval(value / 1.02, value * 1.02));
        Run { median_us: value, speedup: Ratio { value, interval, is_noisy: is_disturbed }, is_disturbed }
    }

    fn merged(runs: impl IntoIterator<Item = Run>) -> Rival {
        Rival::new(Kind::Mpi, "any", runs.into_iter().collect())
    }

    #[test]
    fn runs_that_disagree_are_noisy_however_sure_each_is() {
        let speedup = merged([14.8, 1.8, 2.6, 1.4].map(|value| run(value, false))).speedup;
        assert_eq!((speedup.interval, speedup.is_noisy), (Some(Interval(1.4 / 1.02, 14.8 * 1.02)), true));
        assert!(!merged([1.9, 1.8, 2.0].map(|value| run(value, false))).speedup.is_noisy);
    }

    #[test]
    fn disturbed_runs_count_only_if_there_are_no_others() {
        let rival = merged([run(9.0, true), run(2.0, false), run(8.0, true)]);
        assert_eq!((rival.speedup.value, rival.speedup.is_noisy, rival.runs), (2.0, false, 1));
        assert!(merged((0..6).map(|_| run(9.0, true))).speedup.is_noisy);
    }

    #[test]
    fn nine_intervals_in_ten_contain_the_ratio_around_which_runs_scatter() {
        let random = &mut fastrand::Rng::with_seed(3);
        for runs in [4, 5, 10, 30] {
            let covers = |_: &usize| {
                let rival = merged((0..runs).map(|_| run(2.0 * (0.1 * normal(random)).exp(), false)));
                rival.speedup.interval.is_some_and(|Interval(low, high)| (low..=high).contains(&2.0))
            };
            let covered = (0..1000).filter(covers).count();
            assert!(covered >= 900, "{covered} of 1000 with {runs} runs");
        }
    }
}
