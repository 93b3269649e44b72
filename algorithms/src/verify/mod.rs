//! Proves that a job's plans perform their collective, by running them on labels instead of numbers.
//!
//! The proof holds for every timing. Steps that share a block wait for each other, and transfers are
//! paired by the plans and not by arrival, so all runs compute the same values. The run that is
//! checked has no buffering and a window of one segment; more of either only lets steps start sooner.

mod barrier;
mod blocks;
mod evaluate;
mod form;
mod label;
mod lengths;
mod memory;
mod outcome;
mod races;
mod schedule;

use crate::Collective;
use crate::job::{Flaw, PlannedJob, Wiring};

/// Returns the first flaw in `job`, if it has any. [`FlawKind`](crate::job::FlawKind) lists the rules.
pub fn verify(job: &PlannedJob) -> Result<(), Flaw> {
    for (rank, part) in job.parts.iter().enumerate() {
        form::check(job, rank)?;
        blocks::check(job, rank)?;
        races::check(&part.plan, rank)?;
    }
    let wiring = Wiring::new(job)?;
    lengths::check(&wiring)?;
    let firings = schedule::run(&wiring)?;
    if job.collective == Collective::Barrier {
        return barrier::check(&wiring, &firings);
    }
    let expected = outcome::Outcome::new(job);
    let (memories, labels) = evaluate::run(&wiring, &firings, &expected)?;
    expected.check(&memories, &labels)
}

/// Names a step in a flaw, before there is a [`Wiring`].
fn place(rank: usize, phase: usize, step: usize) -> String {
    format!("rank {rank}, phase {phase}, step {step}")
}
