//! Runs a job's plans, segment by segment, on a model of processors and links.
//!
//! Each rank has one processor, which runs the ready steps of earlier segments first. Each node has one
//! link, on which its ranks' connections take turns. A message above the eager limit leaves only once the
//! receiving step is unblocked and its CTS has come, behind any data on the same connection. The
//! switches add latency and never congest, and all ranks enter the call together. There are no caches.
//!
//! In `ci/checks/model`, the selected algorithm's simulated time is within 7% of the measured one in 41 of 42
//! calls. The other is a broadcast of 1 MiB on `2+2+2+2`, which comes out 6% to 15% too fast from run to run. Of 489
//! pairs of algorithms that differ by over 15%, 488 come out in the right order. TCP often sends one long message
//! first instead of taking turns, so a `knomial` broadcast is overpriced by 14% at the median and 62% at worst.

mod agenda;
mod network;
mod prices;
mod run;

use crate::job::{Flaw, PlannedJob, Wiring};
use crate::timeline::{Activity, Slice};
use crate::{Layout, Model};

/// What a simulated call took.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// Until the last rank is done.
    pub seconds: f64,
    /// Each rank's segments, as [`Activity::Segment`]s of call 0.
    pub segments: Vec<Vec<Slice>>,
}

/// Runs `job` with at most `window` segments open on a rank. Fails if its plans cannot finish.
pub fn simulate(job: &PlannedJob, layout: &Layout, model: &Model, window: usize) -> Result<Simulation, Flaw> {
    let wiring = Wiring::new(job)?;
    let buffer_bytes = job.parts.iter().map(|part| part.geometry.longest_buffer()).max().unwrap_or(0);
    run::Run::new(prices::Prices { wiring: &wiring, layout, model, buffer_bytes }, window.max(1)).finish()
}

fn segment_slice(phase: usize, segment: usize, start: f64, end: f64) -> Slice {
    let [start, end] = [start, end].map(|seconds| (seconds * 1e9).round() as u64);
    Slice { start, end, activity: Activity::Segment { call: 0, phase, segment } }
}
