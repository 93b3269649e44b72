//! Divides the sums of `Op::Average`.
//!
//! No step knows whether its sum is the final one, so the plan is that of a sum. Each rank divides its own copy
//! once a segment's steps are all complete: then no peer reads that part of the output any more, and it is still
//! in the cache.

use fabcoll_algorithms::Collective;
use fabcoll_algorithms::plan::{self, Buffer, Shape};
use fabcoll_base::Result;
use fabcoll_kernels::Reduction;
use fabcoll_transport::{Span, Stretch, Transport};

use super::binding::{Binding, BufferKind, View};
use super::plan_cache::Program;

impl Binding {
    /// Whether the plan leaves sums in the output that have yet to be divided.
    #[inline(always)]
    pub fn divides(&self) -> bool {
        self.reduction.as_ref().is_some_and(Reduction::needs_division)
    }

    /// Divides the results of a segment whose last phase is over.
    #[cold]
    pub fn divide(&self, program: &Program, segment: usize, transport: &mut Transport) -> Result<()> {
        let contributions = match program.choice.algorithm.collective() {
            Collective::Scan => self.rank + 1,
            Collective::Exscan => self.rank,
            _ => self.members.len(),
        };
        let Some(reduction) = self.reduction.as_ref().filter(|_| contributions > 1) else { return Ok(()) };
        // SAFETY: the span is scratch or output that no step and no peer uses any more, and holds whole elements.
        let divide = |sums: Span| unsafe { reduction.divide(sums.start(), sums.bytes(), contributions) };

        let (first, count) = match self.geometry.output {
            Shape::Vector(_) => (0, program.plan.blocks as u32),
            _ => (self.rank as u32, 1),
        };
        let results = [plan::Span { buffer: Buffer::Output, first, count }];
        let (view, mut run) = (View { binding: self, scratch: &[], segment }, None);
        view.for_each_run(&results, |position, bytes| run = Some((position.offset, bytes)));
        let Some((offset, bytes)) = run else { return Ok(()) };
        match self.strided(BufferKind::Output) {
            None => divide(self.output.span.part(offset, bytes)),
            Some(output) => {
                let block = transport.scratch(bytes)?;
                let (sums, packed) = (output.part(offset, bytes), block.front(bytes));
                Stretch::from(packed).copy_from(sums, false);
                divide(packed);
                sums.copy_from(packed.into(), false);
                transport.give_back(block);
            }
        }
        Ok(())
    }
}
