//! The results of one run, and the JSON file that holds them. See docs/benchmarking.md.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::links::Links;
use crate::statistics::{Interval, Ratio, median};

/// Raised only for a change that an older reader would misread; new fields are ignored.
const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 64 << 20;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    version: u32,
    pub setting: Setting,
    pub machine: Machine,
    pub points: Vec<Point>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub links: Option<Links>,
}

/// What must be equal for two runs to be repeats of one experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub command: String,
    pub label: Option<String>,
    pub ranks_per_node: Vec<usize>,
    /// The options that change what is measured, as they are typed.
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub fabcoll: String,
    pub processor: String,
    pub provider: Option<String>,
    pub barrier: String,
    /// What was wrong with the ranks' places.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One collective at one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub collective: String,
    pub bytes: usize,
    pub algorithm: String,
    #[serde(flatten)]
    pub timing: Timing,
    /// Whether something else took a rank's core.
    #[serde(default)]
    pub disturbed: bool,
    /// What was timed in turn with fabcoll, or computed for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub baselines: Vec<Baseline>,
    /// Results that are not times; each name ends in its unit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub kind: Kind,
    pub name: String,
    /// Which of the MPI's functions made a halo exchange, in which case the name ends in it too, or how a bare exchange
    /// moved its data inside a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way: Option<String>,
    #[serde(flatten)]
    pub timing: Timing,
    /// Of its time divided by fabcoll's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Interval>,
    #[serde(default)]
    pub noisy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// The host MPI.
    Mpi,
    /// fabcoll with one algorithm forced.
    Forced,
    /// fabcoll selecting by a profile.
    Tuned,
    /// A yardstick, such as a bare exchange or the link's bound.
    Reference,
    /// One of the things that the timed call overlaps.
    Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Zero for a time that was computed.
    pub samples: usize,
    pub median_us: f64,
    pub p99_us: f64,
}

impl Timing {
    pub fn of(microseconds: &[f64]) -> Self {
        let mut sorted = microseconds.to_vec();
        sorted.sort_by(f64::total_cmp);
        let nearest_rank = (sorted.len() * 99).div_ceil(100);
        Self { samples: sorted.len(), p99_us: sorted[nearest_rank - 1], median_us: median(sorted) }
    }

    pub fn computed(microseconds: f64) -> Self {
        Self { samples: 0, median_us: microseconds, p99_us: microseconds }
    }
}

impl Point {
    /// The baseline's time divided by fabcoll's.
    pub fn speedup(&self, baseline: &Baseline) -> Ratio {
        let value = baseline.timing.median_us / self.timing.median_us;
        Ratio { value, interval: baseline.interval, is_noisy: baseline.noisy }
    }
}

impl Setting {
    pub fn title(&self) -> String {
        let ranks: usize = self.ranks_per_node.iter().fold(0, |sum, &count| sum.saturating_add(count));
        let place = match &self.ranks_per_node[..] {
            [1] => "1 rank".to_string(),
            [_] => format!("{ranks} ranks on one node"),
            [each, rest @ ..] if rest.iter().all(|count| count == each) => {
                format!("{} nodes x {each}", rest.len() + 1)
            }
            uneven => format!("nodes of {}", Vec::from_iter(uneven.iter().map(usize::to_string)).join("+")),
        };
        Vec::from_iter(self.label.iter().chain([&place]).chain(&self.options).map(String::as_str)).join(", ")
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fabcoll, processor, provider, barrier, .. } = self;
        let provider = provider.as_deref().unwrap_or("none");
        write!(f, "fabcoll {fabcoll} on {processor}; provider: {provider}; barrier: {barrier}")
    }
}

impl Results {
    pub fn new(setting: Setting, machine: Machine) -> Self {
        Self { version: VERSION, setting, machine, points: Vec::new(), links: None }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&text).with_context(|| format!("{} is not a file from --json", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        ensure!(text.len() as u64 <= LARGEST_FILE, "it is longer than {} MiB", LARGEST_FILE >> 20);
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(text)?;
        ensure!(version == VERSION, "it has version {version}, and this program reads version {VERSION}");
        let results: Self = serde_json::from_str(text)?;
        for point in &results.points {
            let mut timings = point.baselines.iter().map(|baseline| &baseline.timing).chain([&point.timing]);
            ensure!(
                timings.all(|timing| (1e-6..1e15).contains(&timing.median_us)),
                "{} of {} bytes has a median_us outside 1e-6 to 1e15",
                point.collective,
                point.bytes
            );
            let mut intervals = point.baselines.iter().filter_map(|baseline| baseline.interval);
            ensure!(
                intervals.all(|Interval(low, high)| 1e-30 < low && low <= high && high < 1e30),
                "{} of {} bytes has an interval whose ends are not positive and in order",
                point.collective,
                point.bytes
            );
        }
        results.links.iter().try_for_each(Links::validate)?;
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timing_takes_the_median_and_the_nearest_rank_percentile() {
        let descending = Vec::from_iter((1..=200).rev().map(f64::from));
        assert_eq!(Timing::of(&descending), Timing { samples: 200, median_us: 100.5, p99_us: 198.0 });
        assert_eq!(Timing::of(&[9.0, 1.0, 2.0]), Timing { samples: 3, median_us: 2.0, p99_us: 9.0 });
    }

    #[test]
    fn titles_name_the_layout() {
        let title = |ranks_per_node: &[usize]| {
            let (ranks_per_node, options) = (ranks_per_node.to_vec(), vec!["--alloc".into()]);
            Setting { command: "compare".into(), label: None, ranks_per_node, options }.title()
        };
        assert_eq!(title(&[2]), "2 ranks on one node, --alloc");
        assert_eq!(title(&[2, 2, 2]), "3 nodes x 2, --alloc");
        assert_eq!(title(&[3, 2, 1]), "nodes of 3+2+1, --alloc");
    }
}
