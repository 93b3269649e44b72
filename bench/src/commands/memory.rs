//! `memory`: how far a rank's resident memory has grown beyond the caller's buffers.

use std::fs;

use anyhow::{Context, Result};

use super::session::Trial;
use crate::results::Point;

const MIB: f64 = (1 << 20) as f64;

pub struct Gauge {
    before_start: f64,
}

impl Gauge {
    /// Must be made before fabcoll starts.
    pub fn new() -> Result<Self> {
        Ok(Self { before_start: status_mib("VmRSS:")? })
    }

    pub fn take(&self, trial: &mut Trial) -> Result<Point> {
        fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak of resident memory")?;
        let mut point = trial.run(trial.ours.contender("fabcoll"), Vec::new())?;
        let buffers = (trial.buffers.input.len() + trial.buffers.output.len()) as f64 / MIB;
        let growth = status_mib("VmHWM:")? - self.before_start - buffers;
        point.figures.insert("peak beyond buffers MiB".into(), trial.job.max(&[growth])?[0]);
        Ok(point)
    }
}

fn status_mib(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("cannot read /proc/self/status")?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok());
    Ok(kib.with_context(|| format!("/proc/self/status has no {field}"))? / 1024.0)
}
