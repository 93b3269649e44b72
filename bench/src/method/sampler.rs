//! Times contenders in turn, in the same processes and on the same buffers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fabcoll::Op;

use super::case::POISON;
use super::conditions::{CoreWait, clock_tick};
use super::pace::{Pace, Turn};
use super::{Barrier, Buffers, Samples, Shape};
use crate::job::BenchJob;

/// A rank that waits for its core for more than this share of the time has a competitor.
const DISTURBED_BEYOND: f64 = 0.05;

/// One way to make the call.
pub struct Contender<'a> {
    pub name: String,
    /// How it makes the call, where there is a choice.
    pub way: Option<String>,
    /// The operator that its result is held to. `None` if it is no collective and has no result.
    pub op: Option<Op>,
    /// Whether two blocks from one neighbour may have each other's places. MPI long left their order open.
    pub may_cross: bool,
    /// Runs untimed before each turn.
    pub enter: Box<Hook<'a>>,
    pub call: Box<Call<'a>>,
    /// Sends what the call may have left queued, until all ranks have left it.
    pub progress: Option<Box<Hook<'a>>>,
}

type Call<'a> = dyn FnMut(&mut Buffers) -> Result<()> + 'a;
pub type Hook<'a> = dyn FnMut() -> Result<()> + 'a;

impl<'a> Contender<'a> {
    pub fn new(name: &str, op: Option<Op>, call: impl FnMut(&mut Buffers) -> Result<()> + 'a) -> Self {
        Self {
            name: name.to_string(),
            way: None,
            op,
            may_cross: false,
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
    /// What that may grow to while the samples leave the outcome open.
    pub most_time: Duration,
    /// Taken even if that exceeds `time`.
    pub least_samples: usize,
    /// Otherwise only the first and the last call are checked.
    pub check_all: bool,
    /// Whether the output is read before the clock stops.
    pub read_result: bool,
}

impl Effort {
    /// So much time and no more.
    pub fn of(time: Duration) -> Self {
        Self { time, most_time: time, least_samples: 1, check_all: false, read_result: false }
    }
}

pub struct Sampler<'a> {
    job: &'a BenchJob,
    pub barrier: Barrier<'a>,
    pub effort: Effort,
    calls: u32,
    tick: f64,
    /// Not where the job's own ranks or threads compete for cores.
    has_cores_to_itself: bool,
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
    pub fn new(job: &'a BenchJob, effort: Effort) -> Result<Self> {
        let has_cores_to_itself = !job.is_crowded() && !job.config.progress_thread;
        let tick = job.max(&[clock_tick()])?[0];
        Ok(Self { job, barrier: Barrier::new(job)?, effort, calls: 0, tick, has_cores_to_itself })
    }

    /// Goes on beyond the effort's `time` until the samples suffice. Every rank gets the same ones.
    pub fn measure(
        &mut self,
        shape: &Shape,
        buffers: &mut Buffers,
        contenders: &mut [Contender],
        suffice: impl Fn(&Samples) -> bool,
    ) -> Result<Samples> {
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
        let (mut round_ends, core_wait) = (Vec::new(), CoreWait::start());
        loop {
            while let Some(turn) = pace.next_turn() {
                let started = Instant::now();
                for &index in &order {
                    self.take_turn(turn, shape, buffers, &mut contenders[index], &mut times[index])?;
                }
                order.reverse();
                round_ends.push(times[0].len());
                pace.record(
                    turn,
                    self.job.max(&[started.elapsed().as_secs_f64()])?[0] / contenders.len() as f64,
                );
            }
            let is_disturbed = self.job.max(&[core_wait.share()])?[0] > DISTURBED_BEYOND;
            let slowest = times.iter().map(|own| self.job.max(own)).collect::<Result<_>>()?;
            let samples =
                Samples::new(slowest, &round_ends, self.tick, is_disturbed && self.has_cores_to_itself);
            // Logarithms may round differently from node to node.
            if !pace.extend() || !self.job.any(!suffice(&samples))? {
                return Ok(samples);
            }
        }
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
        let mut pattern = shape.pattern(contender.op.unwrap_or(Op::Sum));
        pattern.stamp = self.calls;
        if check == Check::Fully {
            buffers.output.fill(POISON);
        }
        shape.fill(pattern, &mut buffers.input, &mut buffers.output);

        self.barrier.start()?;
        let started = Instant::now();
        (contender.call)(buffers)?;
        if self.effort.read_result {
            black_box(buffers.output.iter().fold(0, |all, byte| all ^ byte));
        }
        let elapsed = started.elapsed();
        self.barrier.finish(contender.progress.as_deref_mut())?;

        if check != Check::None && contender.op.is_some() {
            let (name, case, rank) = (&contender.name, shape.case, self.job.rank());
            let Buffers { input, output } = buffers;
            if !(contender.may_cross && shape.verify_crossed(pattern, input, output).is_ok()) {
                shape.verify(pattern, input, output).with_context(|| {
                    let way = contender.way.as_ref().map(|way| format!(" ({way})")).unwrap_or_default();
                    format!(
                        "wrong result from {name}{way} on rank {rank} in {} of {} values",
                        case.collective, case.count
                    )
                })?;
            }
        }
        Ok(elapsed.as_nanos().max(1) as f64 / 1e3)
    }
}
