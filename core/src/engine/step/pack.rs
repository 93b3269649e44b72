//! Operands whose blocks are not contiguous in a segment. Passes and transfers work on packed copies of them.

use fabcoll_algorithms::plan::{Operand, Spans};
use fabcoll_base::Result;
use fabcoll_transport::Span;

use super::{Runner, Source, Task};
use crate::engine::binding::View;

impl Runner<'_> {
    /// Copies each scattered source into a block, and finds the result a place if it needs one and has none.
    #[inline(never)]
    pub(super) fn pack(
        &mut self,
        step: u32,
        segment: usize,
        task: &mut Task,
        sources: &mut [Source],
    ) -> Result<()> {
        let is_lone = sources.len() == 1;
        // A lone source is the result. One from a peer is unpacked from where it lies.
        if task.lasting.is_none() && !(is_lone && task.receives)
            || is_lone && matches!(sources[0], Source::Scattered(_))
        {
            task.held = Some(self.tools.transport.scratch(task.bytes)?);
        }
        for (operand, source) in self.steps[step as usize].sources.iter().zip(sources) {
            let (Operand::Local(spans), Source::Scattered(packed)) = (operand, source) else { continue };
            let block = match task.held.filter(|_| is_lone) {
                Some(held) => held,
                None => *packed.insert(self.tools.transport.scratch(task.bytes)?),
            };
            self.for_each_run(spans, segment, block.span(), |run, packed| packed.copy_from(run));
        }
        Ok(())
    }

    /// Copies the result to each scattered destination, and frees the packed sources.
    #[inline(never)]
    pub(super) fn unpack(&mut self, step: u32, segment: usize, result: Span, sources: &mut [Source]) {
        for operand in &self.steps[step as usize].destinations {
            if let Operand::Local(spans) = operand
                && self.view(segment).locate(spans).is_none()
            {
                self.for_each_run(spans, segment, result, |run, packed| run.copy_from(packed));
            }
        }
        for source in sources {
            if let Source::Scattered(packed) = source {
                packed.take().into_iter().for_each(|block| self.tools.transport.give_back(block));
            }
        }
    }

    fn view(&self, segment: usize) -> View<'_> {
        View { binding: self.binding, scratch: &self.program.plan.scratch, segment }
    }

    /// Visits each run of `spans`, with its part of `packed`.
    fn for_each_run(&self, spans: &Spans, segment: usize, packed: Span, mut visit: impl FnMut(Span, Span)) {
        let mut at = 0;
        self.view(segment).for_each_run(spans, |position, bytes| {
            visit(self.span(position, bytes), packed.part(at, bytes));
            at += bytes;
        });
    }
}
