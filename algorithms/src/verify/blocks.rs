//! A plan names only blocks that its rank has, and writes only those it may.

use std::ops::Range;

use super::place;
use crate::Collective;
use crate::job::{Blocks, Flaw, FlawKind, PlannedJob};
use crate::plan::{Buffer, Operand, Scratch, Span, Step};

pub(super) fn check(job: &PlannedJob, rank: usize) -> Result<(), Flaw> {
    let part = &job.parts[rank];
    let (input, output) = job.role(rank).buffers(job.has_single_buffer(rank));
    let buffers = Buffers { job, rank, input, output };
    let expected = match input.max(output) {
        Blocks::Vector => part.geometry.blocks,
        _ if job.collective.follows_graph() => 1,
        _ => job.parts.len(),
    };
    if part.plan.blocks != expected.max(1) {
        let detail = format!("the plan has {} blocks instead of {expected}", part.plan.blocks);
        return Err(FlawKind::Malformed.on_rank(rank, detail));
    }
    if let Some(scratch) = part.plan.scratch.iter().find(|scratch| !buffers.can_size(scratch)) {
        let detail = format!("{scratch:?} takes its lengths from blocks that the rank lacks");
        return Err(FlawKind::MissingBlock.on_rank(rank, detail));
    }
    for (number, phase) in part.plan.phases.iter().enumerate() {
        for (index, step) in phase.steps.iter().enumerate() {
            buffers.check_step(step).map_err(|(kind, detail)| kind.at(place(rank, number, index), detail))?;
        }
    }
    Ok(())
}

struct Buffers<'a> {
    job: &'a PlannedJob,
    rank: usize,
    input: Blocks,
    output: Blocks,
}

impl Buffers<'_> {
    fn check_step(&self, step: &Step) -> Result<(), (FlawKind, String)> {
        if let Some(span) = spans(&step.sources).chain(spans(&step.destinations)).find(|s| !self.has(s)) {
            return Err((FlawKind::MissingBlock, format!("the rank lacks {span:?}")));
        }
        match spans(&step.destinations).find(|span| self.is_read_only(span.buffer) || self.lacks_source(span))
        {
            Some(span) => Err((FlawKind::ReadOnly, format!("{span:?} may only be read"))),
            None => Ok(()),
        }
    }

    fn has(&self, span: &Span) -> bool {
        let numbers = self.block_numbers(span.buffer);
        let first = span.first as usize;
        numbers.start <= first && first + span.count as usize <= numbers.end
    }

    fn block_numbers(&self, buffer: Buffer) -> Range<usize> {
        let plan = &self.job.parts[self.rank].plan;
        let blocks = match buffer {
            Buffer::Input => self.input,
            Buffer::Output => self.output,
            Buffer::Scratch(index) => {
                let count = |scratch: &Scratch| scratch.like.count as usize * scratch.copies as usize;
                return 0..plan.scratch.get(index as usize).map_or(0, count);
            }
        };
        self.job.block_numbers(self.rank, blocks, plan.blocks)
    }

    fn can_size(&self, scratch: &Scratch) -> bool {
        match scratch.like.buffer {
            Buffer::Scratch(_) => false,
            Buffer::Input => self.input == Blocks::Own || self.has(&scratch.like),
            Buffer::Output => self.output == Blocks::Own || self.has(&scratch.like),
        }
    }

    /// Whether `span` has a block of the output that lies at the edge of a grid.
    fn lacks_source(&self, span: &Span) -> bool {
        let sources = self.job.parts[self.rank].neighbors.sources().iter();
        span.buffer == Buffer::Output
            && sources.skip(span.first as usize).take(span.count as usize).any(Option::is_none)
    }

    /// Besides the input, that is an output in which the call has nothing to change.
    fn is_read_only(&self, buffer: Buffer) -> bool {
        let is_root = self.rank == self.job.root;
        match (buffer, self.job.collective) {
            (Buffer::Input, _) => true,
            (Buffer::Scratch(_), _) => false,
            (_, Collective::Bcast) => is_root,
            (_, Collective::Exscan) => self.rank == 0,
            (_, Collective::Scatter | Collective::Scatterv) => is_root && self.job.parts[self.rank].in_place,
            _ => self.job.role(self.rank).gets == Blocks::None,
        }
    }
}

fn spans(operands: &[Operand]) -> impl Iterator<Item = &Span> {
    operands.iter().filter_map(Operand::local).flatten()
}
