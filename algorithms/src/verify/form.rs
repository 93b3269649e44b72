//! The invariants that the plan format states for phases, steps and transfers.

use rustc_hash::FxHashMap;

use super::place;
use crate::job::{Flaw, FlawKind, PlannedJob};
use crate::plan::{Operand, Phase, Span, Step};

pub(super) fn check(job: &PlannedJob, rank: usize) -> Result<(), Flaw> {
    let plan = &job.parts[rank].plan;
    let (mut receives, mut sends) = (Channels::default(), Channels::default());
    for (number, phase) in plan.phases.iter().enumerate() {
        if phase.steps.is_empty() {
            return Err(FlawKind::Malformed.on_rank(rank, format_args!("phase {number} is empty")));
        }
        let flaw = |index, detail| FlawKind::Malformed.at(place(rank, number, index), detail);
        check_waits(phase).map_err(|(index, detail)| flaw(index, detail))?;
        for (index, step) in phase.steps.iter().enumerate() {
            check_operands(step)
                .and_then(|()| receives.check(&step.sources, rank, job.parts.len()))
                .and_then(|()| sends.check(&step.destinations, rank, job.parts.len()))
                .map_err(|detail| flaw(index, detail))?;
        }
    }
    Ok(())
}

fn check_waits(phase: &Phase) -> Result<(), (usize, &'static str)> {
    let mut waits = vec![0; phase.steps.len()];
    for (index, step) in phase.steps.iter().enumerate() {
        if step.waits_for != waits[index] {
            return Err((index, "waits_for is not the number of steps that unblock it"));
        }
        let mut previous = index;
        for later in step.unblocks.iter().map(|&later| later as usize) {
            if later <= previous || later >= waits.len() {
                return Err((index, "unblocks is not an ascending list of later steps"));
            }
            waits[later] += 1;
            previous = later;
        }
    }
    Ok(())
}

fn check_operands(step: &Step) -> Result<(), &'static str> {
    if step.sources.is_empty() || step.destinations.is_empty() {
        return Err("a step needs a source and a destination");
    }
    if step.sources.iter().chain(&step.destinations).all(|operand| operand.local().is_none()) {
        return Err("no operand is local");
    }
    let written = || step.destinations.iter().filter_map(Operand::local);
    let read_only = step.sources.iter().filter_map(Operand::local).filter(|s| written().all(|d| d != *s));
    let mut spans: Vec<(Span, bool)> = written().flatten().map(|&span| (span, true)).collect();
    if spans.is_empty() {
        return Ok(());
    }
    spans.extend(read_only.flatten().map(|&span| (span, false)));
    if any_write_overlaps(spans) { Err("a destination overlaps another operand") } else { Ok(()) }
}

/// Whether a span that is marked as written shares a block with any other.
fn any_write_overlaps(mut spans: Vec<(Span, bool)>) -> bool {
    spans.retain(|(span, _)| span.count > 0);
    spans.sort_unstable_by_key(|(span, _)| (span.buffer, span.first));
    let (mut used_to, mut written_to) = (None, None);
    spans.into_iter().any(|(span, written)| {
        let start = Some((span.buffer, span.first));
        let end = Some((span.buffer, span.first.saturating_add(span.count)));
        let overlaps = start < if written { used_to } else { written_to };
        used_to = used_to.max(end);
        if written {
            written_to = written_to.max(end);
        }
        overlaps
    })
}

/// How many transfers in one direction each peer has had so far.
#[derive(Default)]
struct Channels(FxHashMap<u32, u32>);

impl Channels {
    fn check(&mut self, operands: &[Operand], rank: usize, ranks: usize) -> Result<(), &'static str> {
        for transfer in operands.iter().filter_map(Operand::transfer) {
            if transfer.peer as usize == rank || transfer.peer as usize >= ranks {
                return Err("a peer is not another rank");
            }
            let next = self.0.entry(transfer.peer).or_default();
            if transfer.channel != *next {
                return Err("a channel does not count the earlier transfers with its peer");
            }
            *next += 1;
        }
        Ok(())
    }
}
