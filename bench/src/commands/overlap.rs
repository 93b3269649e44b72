//! `overlap`: a non-blocking call around a computation that takes as long as the call.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;

use super::session::Trial;
use crate::method::{Buffers, Contender};
use crate::results::{Kind, Point};

const CALIBRATION_STEPS: u64 = 1 << 20;

pub fn take(trial: &mut Trial) -> Result<Point> {
    let ours = trial.ours.clone();
    let call_us = trial.run(ours.blocking("fabcoll"), Vec::new())?.timing.median_us;
    let computation = |steps| {
        let call = move |_: &mut Buffers| {
            compute(steps);
            Ok(())
        };
        Contender::new("computation alone", None, call)
    };
    // Timed on all ranks at once, because they may share cores.
    let guess = (call_us / step_us()) as u64;
    let guess_us = trial.run(computation(guess), Vec::new())?.timing.median_us;
    let steps = (guess as f64 * call_us / guess_us) as u64;

    let apart = vec![(Kind::Part, ours.blocking("call alone")), (Kind::Part, computation(steps))];
    let mut point = trial.run(ours.around("fabcoll", move || compute(steps)), apart)?;
    let [call, computation] = [0, 1].map(|index| point.baselines[index].timing.median_us);
    let hidden = (call + computation - point.timing.median_us) / call;
    point.baselines.retain(|baseline| baseline.kind == Kind::Part);
    point.figures.insert("hidden %".into(), 100.0 * hidden);
    Ok(point)
}

/// A fixed amount of work, not of time, so that cycles lost to the progress thread count.
fn compute(steps: u64) {
    black_box((0..steps).fold(black_box(0.5_f64), |x, _| 3.9 * x * (1.0 - x)));
}

fn step_us() -> f64 {
    let started = Instant::now();
    compute(CALIBRATION_STEPS);
    started.elapsed().as_secs_f64() * 1e6 / CALIBRATION_STEPS as f64
}
