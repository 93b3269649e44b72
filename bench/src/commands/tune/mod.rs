//! `tune`: races the likeliest algorithms, fits the cost model to their times, and writes a profile.
//!
//! A fitted model may favour ways that were never timed, so each round races the favourites of the
//! model from the round before.

mod fit;
mod verdict;

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fabcoll::tools::{Origin, Profile};
use fabcoll::{Collective, Op, raw};
use fabcoll_algorithms::{Choice, Layout, Model, Problem, Selector};
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::Tune;
use crate::job::BenchJob;
use crate::method::{Buffers, Case, Effort, Sampler};
use crate::report::columns::{Value, size};
use crate::results::Machine;
use crate::sides::ours::Ours;
use crate::statistics::{Ratio, geometric_mean};
use fit::{Race, fit, pinned};
use verdict::{beats_default, mean_gain};

const ROUNDS: usize = 3;
const COLLECTIVES: [Collective; 6] = {
    use Collective::*;
    [Allreduce, Bcast, Reduce, Allgather, Alltoall, ReduceScatter]
};
/// Ascending, so that one size's time tells whether the next is affordable.
const SIZES: [usize; 6] = [8, 1 << 10, 16 << 10, 128 << 10, 1 << 20, 8 << 20];
const LARGEST_BUFFER: usize = 64 << 20;
const FAVOURITES: usize = 4;

struct Tuner<'a> {
    job: &'a BenchJob,
    layout: &'a Layout,
    sampler: Sampler<'a>,
    default: Selector,
    progress: ProgressBar,
    /// For each undisturbed race of the latest round, the time of the default's choice over that of the model's,
    /// unless they are the same.
    gains: Vec<Option<Ratio>>,
}

pub fn run(job: &BenchJob, options: &Tune) -> Result<()> {
    let default = Selector { model: raw::selector(&job.world).model, ..Selector::default() };
    if job.rank() == 0 {
        super::check_writable(&options.output)?;
    }
    let (layout, sampler) = (&raw::layout(&job.world), Sampler::new(job, Effort::of(Duration::ZERO))?);
    let machine = super::machine(job, sampler.barrier.name())?;
    let mut tuner = Tuner { job, layout, sampler, default, progress: progress_bar(job)?, gains: Vec::new() };

    let mut model = tuner.default.model.clone();
    let mut races = Vec::new();
    for _ in 1..ROUNDS {
        races.extend(tuner.round(&model, options.time / ROUNDS as u32)?);
        model = job
            .allgather(&(job.rank() == 0).then(|| fit(&tuner.default.model, &races)))?
            .swap_remove(0)
            .unwrap_or(model);
    }
    // The last round judges the model, on times that it was not fitted to.
    let trial = tuner.round(&model, options.time / ROUNDS as u32)?;
    tuner.progress.finish_and_clear();
    raw::set_selector(&job.world, tuner.default.clone());
    if job.rank() == 0 {
        let gain = mean_gain(&tuner.gains);
        let kept = if beats_default(gain) { &model } else { &tuner.default.model };
        Profile::new(kept.clone(), Some(origin(machine, layout))).write(&options.output)?;
        tuner.summarise(&trial, &model, gain, &options.output)?;
    }
    Ok(())
}

fn origin(Machine { fabcoll, processor, provider, .. }: Machine, layout: &Layout) -> Origin {
    let host = fabcoll_base::system::host_name();
    Origin { fabcoll, host, processor, provider, nodes: layout.nodes(), ranks: layout.ranks() }
}

fn progress_bar(job: &BenchJob) -> Result<ProgressBar> {
    if job.rank() != 0 {
        return Ok(ProgressBar::hidden());
    }
    let style =
        ProgressStyle::with_template("tuning [{bar:30}] {percent:>3}% {msg:24}")?.progress_chars("=> ");
    Ok(ProgressBar::new((ROUNDS * COLLECTIVES.len() * SIZES.len()) as u64).with_style(style))
}

impl<'a> Tuner<'a> {
    fn round(&mut self, model: &Model, time: Duration) -> Result<Vec<Race<'a>>> {
        let started = Instant::now();
        let mut races = Vec::new();
        self.gains.clear();
        for (done, &collective) in COLLECTIVES.iter().enumerate() {
            let deadline = time.as_secs_f64() * (done + 1) as f64 / COLLECTIVES.len() as f64;
            let mut least_seconds = 0.0;
            for (index, bytes) in SIZES.into_iter().enumerate() {
                self.progress.set_message(format!("{collective} {}", size(bytes)));
                let left = (deadline - self.job.max(&[started.elapsed().as_secs_f64()])?[0]).max(0.0);
                let case = Case::plain(collective, bytes);
                if least_seconds <= left
                    && let Some(race) = self.race(case, model, left / (SIZES.len() - index) as f64)?
                {
                    // Every way makes at least two calls, each perhaps eight times as long as these.
                    least_seconds = 16.0 * race.seconds.iter().map(|&(_, seconds)| seconds).sum::<f64>();
                    races.push(race);
                }
                self.progress.inc(1);
            }
        }
        Ok(races)
    }

    /// `None` if the buffers would be too large.
    fn race(&mut self, case: Case, model: &Model, seconds: f64) -> Result<Option<Race<'a>>> {
        let shape = case.shape(self.job.rank(), self.job.size());
        let ours = Ours::new(&self.job.world, &shape, Op::Sum)?;
        let problem = ours.problem(self.layout);
        if problem.bytes > LARGEST_BUFFER {
            return Ok(None);
        }
        let choices = self.entrants(model, &problem)?;
        let entrant =
            |choice: &Choice| ours.selected_by(&choice.algorithm.to_string(), pinned(model, choice));
        let mut contenders = Vec::from_iter(choices.iter().map(entrant));
        self.sampler.effort = Effort::of(Duration::from_secs_f64(seconds / choices.len() as f64));
        let buffers = &mut Buffers::new(self.job, &shape, false)?;
        let samples = self.sampler.measure(&shape, buffers, &mut contenders, |_| true)?;
        if !samples.is_disturbed {
            let usual = self.default.select(&problem)?;
            let place = choices.iter().position(|choice| runs_alike(choice, &usual));
            self.gains.push(place.filter(|&place| place != 0).map(|place| samples.ratio(place, 0)));
        }
        let seconds = choices.into_iter().zip((0..).map(|place| samples.median(place) / 1e6)).collect();
        Ok(Some(Race { problem, seconds }))
    }

    /// The model's favourites, its first one with other segment sizes, and the default's choice.
    fn entrants(&self, model: &Model, problem: &Problem) -> Result<Vec<Choice>> {
        let selector = Selector { model: model.clone(), ..Selector::default() };
        let first = selector.select(problem)?;
        let resized = [first.segment / 4, first.segment * 4].into_iter();
        let resized =
            resized.filter(|&segment| segment >= 4096 && segment.min(first.segment) < problem.largest_block);
        let resized = resized.map(|segment| {
            Selector { segment: Some(segment), ..selector.clone() }.evaluate(first.algorithm, problem)
        });
        let mut entrants = vec![first];
        for choice in selector
            .candidates(problem)
            .into_iter()
            .take(FAVOURITES)
            .chain(resized)
            .chain([self.default.select(problem)?])
        {
            if !entrants.iter().any(|entrant| runs_alike(entrant, &choice)) {
                entrants.push(choice);
            }
        }
        Ok(entrants)
    }

    fn summarise(&self, races: &[Race], tuned: &Model, gain: Ratio, path: &Path) -> Result<()> {
        let mut out = io::stdout();
        writeln!(
            out,
            "Selected time over the best time of any way that was tried, at {} points:",
            races.len()
        )?;
        for (name, model) in [("default", &self.default.model), ("tuned", tuned)] {
            let regrets = regrets(races, model);
            let worst = regrets.iter().copied().fold(1.0, f64::max);
            writeln!(out, "  {name:8} mean {:.2}x, worst {worst:.2}x", geometric_mean(&regrets))?;
        }
        if self.gains.len() < races.len() {
            let disturbed = races.len() - self.gains.len();
            writeln!(
                out,
                "Something else took a rank's core at {disturbed} of them, so those do not count; tune on idle cores."
            )?;
        }
        if self.layout.nodes() == 1 {
            writeln!(out, "All ranks were on one node, so the network's parameters are not tuned.")?;
        }
        let (speedup, path) = (Value::Ratio(gain), path.display());
        if beats_default(gain) {
            writeln!(out, "The fit beats the default, with a speed-up of {speedup}.")?;
            writeln!(out, "Wrote {path}. Set FABCOLL_PROFILE to its path to use it.")?;
        } else {
            writeln!(out, "The fit does not beat the default: its speed-up is {speedup}.")?;
            writeln!(
                out,
                "Wrote the default's costs to {path}, so there is no need to set FABCOLL_PROFILE."
            )?;
        }
        Ok(())
    }
}

fn runs_alike(a: &Choice, b: &Choice) -> bool {
    (a.algorithm, a.segment, a.window) == (b.algorithm, b.segment, b.window)
}

/// In each race, the time of the model's choice over the best time.
fn regrets(races: &[Race], model: &Model) -> Vec<f64> {
    let selector = Selector { model: model.clone(), ..Selector::default() };
    Vec::from_iter(races.iter().filter_map(|race| {
        let selected = selector.select(&race.problem).ok()?;
        Some(race.seconds.iter().find(|(choice, _)| runs_alike(choice, &selected))?.1 / race.best_seconds())
    }))
}
