//! fabcoll as a contender.

use anyhow::Result;
use fabcoll::raw::{self, Buffer, Call, Choice, Counts, ElementType, Reduction, Selector};
use fabcoll::{Collective, Communicator, Op};
use fabcoll_algorithms::{Layout, OperatorClass, Problem};

use crate::method::{Blocks, Buffers, Contender, Shape, Values};

const ELEMENT: usize = size_of::<f32>();

/// One rank's call, apart from its buffers.
#[derive(Clone)]
pub struct Ours<'a> {
    world: &'a Communicator,
    shape: &'a Shape,
    pub reduction: Reduction,
    is_exact: bool,
    input: Counts<'a>,
    output: Counts<'a>,
}

impl<'a> Ours<'a> {
    pub fn new(world: &'a Communicator, shape: &'a Shape, op: Op) -> Result<Self> {
        use Collective::*;
        let each = |blocks: &Blocks| Counts::Each(blocks.counts.first().copied().unwrap_or(shape.case.count));
        let ragged = |blocks: &'a Blocks| Counts::Ragged {
            counts: &blocks.counts,
            displacements: Some(&blocks.displacements),
        };
        let (input, output) = match shape.case.collective {
            Allgatherv | Gatherv => (each(&shape.input), ragged(&shape.output)),
            Scatterv => (ragged(&shape.input), each(&shape.output)),
            ReduceScatterv => {
                (Counts::Ragged { counts: &shape.input.counts, displacements: None }, each(&shape.output))
            }
            Alltoallv => (ragged(&shape.input), ragged(&shape.output)),
            _ => (each(&shape.input), each(&shape.output)),
        };
        let is_exact = op == Op::ExactSum && shape.case.collective.reduces();
        Ok(Self {
            world,
            shape,
            reduction: Reduction::builtin(ElementType::F32, op)?,
            is_exact,
            input,
            output,
        })
    }

    #[inline]
    fn call(&self, buffers: &Buffers) -> Call<'_> {
        let input = Buffer {
            start: buffers.input.start(),
            length: Some(self.shape.input.len),
            counts: self.input,
            layout: None,
        };
        Call {
            collective: self.shape.case.collective,
            root: self.shape.case.root,
            element: ELEMENT,
            reduction: Some(&self.reduction),
            input: (self.shape.case.collective != Collective::Bcast).then_some(input),
            output: Buffer {
                layout: None,
                start: buffers.output.start(),
                length: Some(self.shape.output.len),
                counts: self.output,
            },
        }
    }

    fn contender(&self, name: &str, call: impl FnMut(&mut Buffers) -> Result<()> + 'a) -> Contender<'a> {
        Contender {
            values: if self.is_exact { Values::Rounding } else { Values::Integers },
            ..Contender::new(name, call)
        }
    }

    pub fn blocking(&self, name: &str) -> Contender<'a> {
        let ours = self.clone();
        self.contender(name, move |buffers| {
            // SAFETY: the buffers were made for the shape, and stay borrowed until the call returns.
            Ok(unsafe { raw::run(ours.world, &ours.call(buffers)) }?)
        })
    }

    /// Starts the call, runs `meanwhile`, and waits.
    pub fn non_blocking(&self, name: &str, mut meanwhile: impl FnMut() + 'a) -> Contender<'a> {
        let ours = self.clone();
        self.contender(name, move |buffers| {
            // SAFETY: the buffers outlive the request, whose drop waits for it.
            let mut request = unsafe { raw::prepare(ours.world, &ours.call(buffers), false) }?;
            request.start()?;
            meanwhile();
            Ok(request.wait()?)
        })
    }

    /// A blocking call whose algorithm `selector` chooses. The job keeps that selector afterwards.
    pub fn selected_by(&self, name: &str, selector: Selector) -> Contender<'a> {
        let world = self.world;
        let enter = move || {
            raw::set_selector(world, selector.clone());
            Ok(())
        };
        Contender { enter: Box::new(enter), ..self.blocking(name) }
    }

    /// What the call runs as now, unless it moves no data.
    pub fn choice(&self, buffers: &Buffers) -> Result<Option<Choice>> {
        // SAFETY: the request is never started.
        let _request = unsafe { raw::prepare(self.world, &self.call(buffers), false) }?;
        Ok(raw::last_choice(self.world))
    }

    /// What selection knows of the call if its blocks are equal.
    pub fn problem<'b>(&self, layout: &'b Layout) -> Problem<'b> {
        let case = self.shape.case;
        let block = if case.collective.has_private_counts() { 0 } else { case.count * ELEMENT };
        let (operator, element) = match (case.collective.reduces(), self.is_exact) {
            (false, _) => (OperatorClass::Exact, 1),
            (true, false) => (OperatorClass::Rounding, ELEMENT),
            (true, true) => (OperatorClass::Whole, ELEMENT),
        };
        let bytes = if case.collective.has_vector() { block } else { block * layout.ranks() };
        let root = if case.collective.has_root() { case.root } else { 0 };
        Problem { collective: case.collective, layout, root, operator, element, bytes, largest_block: block }
    }
}
