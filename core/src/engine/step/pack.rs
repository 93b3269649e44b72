//! Operands that are not contiguous in a segment: their blocks lie apart, or in a buffer that has a layout.
//!
//! A lone source is packed straight into the step's targets, such as a slot or a staging buffer, and a result is
//! unpacked from wherever it lies. Only a reduction works on packed copies.

use fabcoll_algorithms::plan::{self, Operand};
use fabcoll_base::Result;
use fabcoll_transport::{Span, Stretch};

use super::{Runner, Source, Task};
use crate::engine::binding::{BufferKind, View};

/// A segment of a call's buffers.
#[derive(Clone, Copy)]
struct Segment<'a> {
    view: View<'a>,
    /// By [`BufferKind`].
    buffers: [Span; 3],
}

impl<'a> Runner<'a> {
    fn segment(&self, segment: usize) -> Segment<'a> {
        let view = View { binding: self.binding, scratch: &self.program.plan.scratch, segment };
        Segment { view, buffers: self.buffers }
    }

    /// Copies a reduction's scattered sources into blocks, and finds the result a place if it needs one.
    pub(super) fn pack(&mut self, step: u32, segment: usize, task: &mut Task) -> Result<()> {
        let (step, segment) = (&self.steps[step as usize], self.segment(segment));
        let is_one_stretch =
            |operand: &Operand| operand.local().is_none_or(|spans| segment.whole(spans).is_some());
        let computes = step.sources.len() > 1 || task.widths.is_some();
        let needs_place = task.has_scattered_target
            && task.lasting.is_none()
            && (computes
                || matches!(task.sources[..], [Source::Scattered(_)])
                    && !step.operands().all(is_one_stretch));
        if needs_place {
            task.held = Some(self.tools.transport.scratch(task.result_bytes())?);
        }
        for (operand, source) in step.sources.iter().zip(&mut task.sources).filter(|_| computes) {
            if let (Operand::Local(spans), Source::Scattered(packed)) = (operand, source) {
                segment.pack(spans, packed.insert(self.tools.transport.scratch(task.bytes)?).span(), false);
            }
        }
        Ok(())
    }

    /// Runs the pass, copies its `result` to each scattered destination, and frees the packed sources.
    pub(super) fn run_scattered(
        &mut self,
        step: u32,
        segment: usize,
        task: &mut Task,
        result: Option<Span>,
    ) -> Result<()> {
        let (step, segment) = (&self.steps[step as usize], self.segment(segment));
        let lone = step.sources[0].local().filter(|_| matches!(task.sources[..], [Source::Scattered(None)]));
        let (pass, reduction) = (&mut self.tools.pass, self.binding.reduction.as_ref());
        match (lone, reduction.zip(task.widths)) {
            (Some(spans), _) => {
                pass.run_with(|target, is_streamed| segment.pack(spans, target, is_streamed))?
            }
            (_, Some((reduction, widths))) => pass.accumulate(reduction, widths)?,
            _ => pass.run(reduction)?,
        }
        let streams =
            step.unblocks.is_empty() && self.tools.transport.streams(self.binding.output.packed_bytes());
        let targets =
            step.destinations.iter().filter(|_| task.has_scattered_target).filter_map(Operand::local);
        for spans in targets.filter(|spans| segment.view.locate(spans).is_none()) {
            segment.for_each_stretch(spans, |buffer, stretch, at| {
                let source = result.map(|result| result.part(at, stretch.bytes()).into());
                let source =
                    source.or_else(|| segment.whole(lone?)).expect("a result has a place, or is one stretch");
                stretch.copy_from(source, streams && buffer == BufferKind::Output);
            });
        }
        for source in &mut task.sources {
            if let Source::Scattered(packed) = source {
                packed.take().into_iter().for_each(|block| self.tools.transport.give_back(block));
            }
        }
        Ok(())
    }
}

impl<'a> Segment<'a> {
    fn pack(&self, spans: &[plan::Span], packed: Span, is_streamed: bool) {
        self.for_each_stretch(spans, |_, stretch, at| {
            Stretch::from(packed.part(at, stretch.bytes())).copy_from(stretch, is_streamed);
        });
    }

    /// All of `spans`, if they are one stretch.
    fn whole(&self, spans: &[plan::Span]) -> Option<Stretch<'a>> {
        let mut whole = None;
        self.for_each_stretch(spans, |_, stretch, at| whole = (at == 0).then_some(stretch));
        whole
    }

    /// Visits each stretch of `spans`, with its buffer and its offset when they are packed.
    fn for_each_stretch(&self, spans: &[plan::Span], mut visit: impl FnMut(BufferKind, Stretch<'a>, usize)) {
        let mut at = 0;
        self.view.for_each_run(spans, |position, bytes| {
            let stretch = match self.view.binding.strided(position.buffer) {
                Some(strided) => strided.part(position.offset, bytes),
                None => self.buffers[position.buffer as usize].part(position.offset, bytes).into(),
            };
            visit(position.buffer, stretch, at);
            at += bytes;
        });
    }
}
