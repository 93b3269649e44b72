//! Plans written out step by step, since the builder refuses to make most broken ones.

use std::collections::HashMap;

use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::plan::{Buffer, Operand, Phase, Plan, Scratch, Span, Step, Transfer};
use fabcoll_algorithms::{Collective, OperatorClass};

pub fn block(buffer: Buffer, first: u32) -> Operand {
    Operand::Local([Span { buffer, first, count: 1 }].into())
}

pub fn input(first: u32) -> Operand {
    block(Buffer::Input, first)
}

pub fn output(first: u32) -> Operand {
    block(Buffer::Output, first)
}

pub fn scratch() -> Operand {
    block(Buffer::Scratch(0), 0)
}

pub fn peer(peer: u32) -> Operand {
    Operand::Peer(Transfer { peer, channel: 0 })
}

pub fn step(sources: impl Into<Vec<Operand>>, destinations: impl Into<Vec<Operand>>) -> Step {
    Step { sources: sources.into(), destinations: destinations.into(), waits_for: 0, unblocks: Vec::new() }
}

/// A phase in which no step waits for another.
pub fn together(steps: impl Into<Vec<Step>>) -> Phase {
    Phase { steps: steps.into(), portion: Default::default() }
}

/// A phase in which each step waits for the one before.
pub fn in_turn(steps: impl Into<Vec<Step>>) -> Phase {
    let mut steps = steps.into();
    for later in 1..steps.len() {
        steps[later - 1].unblocks.push(later as u32);
        steps[later].waits_for = 1;
    }
    Phase { steps, portion: Default::default() }
}

/// Numbers the channels, and gives the plan a scratch block if it uses one.
pub fn plan(blocks: usize, phases: impl Into<Vec<Phase>>) -> Plan {
    let mut phases = phases.into();
    let (mut channels, mut buffers) = (HashMap::new(), Vec::new());
    for step in phases.iter_mut().flat_map(|phase| &mut phase.steps) {
        let sources = step.sources.iter_mut().map(|operand| (operand, false));
        for (operand, sends) in sources.chain(step.destinations.iter_mut().map(|operand| (operand, true))) {
            if *operand == scratch() {
                buffers = vec![Scratch {
                    like: Span { buffer: Buffer::Input, first: 0, count: 1 },
                    copies: 1,
                    width: 1,
                    phase: 0,
                }];
            } else if let Operand::Peer(transfer) = operand {
                let next = channels.entry((transfer.peer, sends)).or_insert(0);
                transfer.channel = *next;
                *next += 1;
            }
        }
    }
    Plan { blocks, scratch: buffers, phases, relay: None }
}

/// A job rooted at rank 0 that has three segments, the last one short.
pub fn job(
    collective: Collective,
    operator: OperatorClass,
    plans: impl IntoIterator<Item = Plan>,
) -> PlannedJob {
    let bytes = if collective == Collective::Barrier { 0 } else { 40 };
    let plans = plans.into_iter().map(|plan| (plan, false));
    PlannedJob::bind((collective, 0, operator), plans, &Sizes::Uniform(bytes), 4, 16)
}
