//! Times contenders in turn, in the same processes and on the same buffers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytemuck::{cast_slice, cast_slice_mut};

use super::case::POISON;
use super::pattern::Pattern;
use super::{Barrier, Buffers, Shape};
use crate::job::Job;
use crate::results::Timing;

/// A drift in the machine's speed hits all contenders alike only if they take many short turns.
const TURNS: f64 = 10.0;
const LONGEST_TURN: usize = 100;
const MOST_SAMPLES: usize = 20_000;
/// A turn opens with an untimed call, so that no contender inherits another's cache. Calls that
/// take longer than this many seconds overrun the caches anyway.
const LEAD_IN_BELOW: f64 = 0.02;

/// One way to make the call.
pub struct Contender<'a> {
    pub name: String,
    pub values: Values,
    /// Runs untimed before each turn.
    pub enter: Box<Hook<'a>>,
    pub call: Box<Call<'a>>,
    /// Sends what the call may have left queued, until all ranks have left it.
    pub progress: Option<Box<Hook<'a>>>,
}

type Call<'a> = dyn FnMut(&mut Buffers) -> Result<()> + 'a;
pub type Hook<'a> = dyn FnMut() -> Result<()> + 'a;

/// What a contender is given, and held to.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// Integers, whose sums have the same bits in any order.
    Integers,
    /// Values that only an exact sum gets right.
    Rounding,
    /// It is no collective and has no result.
    Unchecked,
}

impl<'a> Contender<'a> {
    pub fn new(name: &str, call: impl FnMut(&mut Buffers) -> Result<()> + 'a) -> Self {
        Self {
            name: name.to_string(),
            values: Values::Integers,
            enter: Box::new(|| Ok(())),
            call: Box::new(call),
            progress: None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Effort {
    /// The wall time to spend on each contender.
    pub time: Duration,
    /// Taken even if that exceeds `time`.
    pub least_samples: usize,
    /// Otherwise only the first and the last call are checked.
    pub check_all: bool,
    /// Whether the output is read before the clock stops.
    pub read_result: bool,
}

pub struct Sampler<'a> {
    job: &'a Job,
    pub barrier: Barrier<'a>,
    pub effort: Effort,
    calls: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Check {
    None,
    /// Leaves the caches alone until the call has been timed.
    Afterwards,
    /// Also poisons the output first.
    Fully,
}

impl<'a> Sampler<'a> {
    pub fn new(job: &'a Job, effort: Effort) -> Result<Self> {
        Ok(Self { job, barrier: Barrier::new(job)?, effort, calls: 0 })
    }

    /// Every rank gets the same timings, one per contender.
    pub fn measure(
        &mut self,
        shape: &Shape,
        buffers: &mut Buffers,
        contenders: &mut [Contender],
    ) -> Result<Vec<Timing>> {
        let mut first_calls = Vec::new();
        for contender in contenders.iter_mut() {
            (contender.enter)()?;
            first_calls.push(self.call(shape, buffers, contender, Check::Fully)?);
        }
        let mut times = vec![Vec::new(); contenders.len()];
        let mut order = Vec::from_iter(0..contenders.len());
        let mut pace = Pace::new(
            self.effort,
            self.job.max(&first_calls)?.into_iter().fold(f64::INFINITY, f64::min) / 1e6,
        );
        while let Some(turn) = pace.next_turn() {
            let started = Instant::now();
            for &index in &order {
                self.take_turn(turn, shape, buffers, &mut contenders[index], &mut times[index])?;
            }
            order.reverse();
            pace.record(turn, self.job.max(&[started.elapsed().as_secs_f64()])?[0] / contenders.len() as f64);
        }
        // The first tenth is warm-up.
        times.iter().map(|own| Ok(Timing::of(&self.job.max(&own[own.len() / 10..])?))).collect()
    }

    fn take_turn(
        &mut self,
        turn: Turn,
        shape: &Shape,
        buffers: &mut Buffers,
        contender: &mut Contender,
        times: &mut Vec<f64>,
    ) -> Result<()> {
        let usual = if self.effort.check_all { Check::Fully } else { Check::None };
        (contender.enter)()?;
        if turn.has_lead_in {
            self.call(shape, buffers, contender, usual)?;
        }
        for remaining in (0..turn.samples).rev() {
            let check = if turn.is_last && remaining == 0 && usual == Check::None {
                Check::Afterwards
            } else {
                usual
            };
            times.push(self.call(shape, buffers, contender, check)?);
        }
        Ok(())
    }

    /// This rank's time for one call, in microseconds.
    fn call(
        &mut self,
        shape: &Shape,
        buffers: &mut Buffers,
        contender: &mut Contender,
        check: Check,
    ) -> Result<f64> {
        self.calls = self.calls.wrapping_add(1);
        let pattern = Pattern { stamp: self.calls, rounding: contender.values == Values::Rounding };
        if check == Check::Fully {
            cast_slice_mut(&mut buffers.output).fill(POISON);
        }
        shape.fill(pattern, cast_slice_mut(&mut buffers.input), cast_slice_mut(&mut buffers.output));

        self.barrier.start()?;
        let started = Instant::now();
        (contender.call)(buffers)?;
        if self.effort.read_result {
            black_box(buffers.output.iter().fold(0, |all, byte| all ^ byte));
        }
        let elapsed = started.elapsed();
        self.barrier.finish(contender.progress.as_deref_mut())?;

        if check != Check::None && contender.values != Values::Unchecked {
            let (name, case, rank) = (&contender.name, shape.case, self.job.rank());
            shape.verify(pattern, cast_slice(&buffers.input), cast_slice(&buffers.output)).with_context(
                || {
                    format!(
                        "wrong result from {name} on rank {rank} in {} of {} values",
                        case.collective, case.count
                    )
                },
            )?;
        }
        Ok(elapsed.as_nanos().max(1) as f64 / 1e3)
    }
}

#[derive(Clone, Copy)]
struct Turn {
    samples: usize,
    has_lead_in: bool,
    is_last: bool,
}

/// Sizes the turns to fill the time. It sees only what the ranks have agreed on, so all decide alike.
struct Pace {
    effort: Effort,
    seconds_per_call: f64,
    spent: f64,
    samples: usize,
    is_done: bool,
}

impl Pace {
    fn new(effort: Effort, seconds_per_call: f64) -> Self {
        Self { effort, seconds_per_call, spent: 0.0, samples: 0, is_done: false }
    }

    fn next_turn(&self) -> Option<Turn> {
        let time = self.effort.time.as_secs_f64();
        // The first estimate lacks the time to rewrite the buffer, so the first turn is a single call.
        let longest = if self.samples == 0 { 1 } else { LONGEST_TURN };
        let samples = ((time / TURNS / self.seconds_per_call) as usize).clamp(1, longest);
        let taken = self.samples + samples;
        let is_enough = self.spent + samples as f64 * self.seconds_per_call >= time || taken >= MOST_SAMPLES;
        let is_last = is_enough && taken - taken / 10 >= self.effort.least_samples;
        (!self.is_done).then_some(Turn {
            samples,
            has_lead_in: self.seconds_per_call < LEAD_IN_BELOW,
            is_last,
        })
    }

    fn record(&mut self, turn: Turn, seconds: f64) {
        self.seconds_per_call = seconds / (turn.samples + usize::from(turn.has_lead_in)) as f64;
        self.spent += seconds;
        self.samples += turn.samples;
        self.is_done = turn.is_last;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples taken, and the seconds spent, for calls of a given length in a budget of one second.
    fn pace(seconds_per_call: f64) -> (usize, f64) {
        let effort =
            Effort { time: Duration::from_secs(1), least_samples: 5, check_all: false, read_result: false };
        let mut pace = Pace::new(effort, seconds_per_call);
        while let Some(turn) = pace.next_turn() {
            pace.record(turn, (turn.samples + usize::from(turn.has_lead_in)) as f64 * seconds_per_call);
        }
        (pace.samples, pace.spent)
    }

    #[test]
    fn the_time_bounds_the_samples_between_a_least_and_a_most() {
        assert!((1.0..1.15).contains(&pace(1e-3).1));
        assert_eq!(pace(2.0), (5, 10.0));
        assert!((MOST_SAMPLES..MOST_SAMPLES + LONGEST_TURN).contains(&pace(1e-6).0));
    }
}
