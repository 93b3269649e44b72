//! fabcoll as a contender.

use std::ops::Range;

use anyhow::Result;
use fabcoll::raw::{self, Buffer, Call, Choice, Counts, Reduction, Selector};
use fabcoll::{Collective, Communicator, Op};
use fabcoll_algorithms::{Layout, OperatorClass, Problem};

use crate::method::{Blocks, Buffers, Contender, Mode, Shape, Shift};

/// One rank's call, apart from its buffers.
#[derive(Clone)]
pub struct Ours<'a> {
    world: &'a Communicator,
    shape: &'a Shape,
    pub op: Op,
    pub reduction: Reduction,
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
            Allgatherv | Gatherv | NeighborAllgatherv => (each(&shape.input), ragged(&shape.output)),
            Scatterv => (ragged(&shape.input), each(&shape.output)),
            ReduceScatterv => {
                (Counts::Ragged { counts: &shape.input.counts, displacements: None }, each(&shape.output))
            }
            Alltoallv | NeighborAlltoallv => (ragged(&shape.input), ragged(&shape.output)),
            _ => (each(&shape.input), each(&shape.output)),
        };
        let scatters = matches!(shape.case.collective, Scatter | Scatterv | ReduceScatter | ReduceScatterv);
        let output = if shape.is_in_place && scatters { input } else { output };
        let reduction = Reduction::builtin(shape.case.element_type, op)?;
        Ok(Self { world, shape, op, reduction, input, output })
    }

    /// The same call with another operator.
    pub fn with(&self, op: Op) -> Result<Self> {
        Self::new(self.world, self.shape, op)
    }

    /// Gives `act` the one call, or a sendrecv for each direction of a halo.
    #[inline]
    fn for_each_call(
        &self,
        buffers: &Buffers,
        mut act: impl FnMut(&Call) -> fabcoll::Result<()>,
    ) -> Result<()> {
        Ok(match self.shape.case.collective {
            Collective::Sendrecv => {
                self.shape.shifts().try_for_each(|shift| act(&self.sendrecv(buffers, shift)))
            }
            _ => act(&self.call(buffers)),
        }?)
    }

    #[inline]
    fn sendrecv(&self, buffers: &Buffers, shift: Shift) -> Call<'_> {
        let element = self.reduction.element_size();
        let message = |start: *mut u8, range: Range<usize>, peer| Buffer {
            start: start.wrapping_add(range.start * element),
            length: Some(range.len()),
            counts: Counts::Message { count: range.len(), peer },
            layout: None,
        };
        Call {
            collective: Collective::Sendrecv,
            root: 0,
            element,
            reduction: None,
            input: Some(message(buffers.input.start(), shift.sent, shift.to)),
            output: message(buffers.output.start(), shift.received, shift.from),
        }
    }

    #[inline]
    fn call(&self, buffers: &Buffers) -> Call<'_> {
        let Shape { case, input, output, is_in_place, .. } = self.shape;
        let describe = |start, len, counts| Buffer { start, length: Some(len), counts, layout: None };
        let input = describe(buffers.input.start(), input.len, self.input);
        let output = describe(buffers.output.start(), output.len, self.output);
        Call {
            collective: case.collective,
            root: case.root,
            element: self.reduction.element_size(),
            reduction: Some(&self.reduction),
            input: (case.collective != Collective::Bcast && !is_in_place).then_some(input),
            output: if self.shape.stays_in_input() { input } else { output },
        }
    }

    /// The call in the case's mode.
    pub fn contender(&self, name: &str) -> Contender<'a> {
        if self.shape.case.mode == Mode::Blocking { self.blocking(name) } else { self.around(name, || ()) }
    }

    pub fn blocking(&self, name: &str) -> Contender<'a> {
        let ours = self.clone();
        Contender::new(name, Some(self.op), move |buffers| {
            // SAFETY: the buffers were made for the shape, and stay borrowed until the call returns.
            ours.for_each_call(buffers, |call| unsafe { raw::run(ours.world, call) })
        })
    }

    /// Starts the call, runs `meanwhile`, and waits. A persistent request is made by the first call, which is not
    /// timed.
    pub fn around(&self, name: &str, mut meanwhile: impl FnMut() + 'a) -> Contender<'a> {
        let (ours, is_persistent) = (self.clone(), self.shape.case.mode == Mode::Persistent);
        let mut requests = Vec::new();
        Contender::new(name, Some(self.op), move |buffers| {
            if requests.is_empty() {
                ours.for_each_call(buffers, |call| {
                    // SAFETY: a contender gets the same buffers for every call, and is dropped before them. A
                    // request runs only while they are borrowed, or is waited for when it is dropped.
                    let mut request = unsafe { raw::prepare(ours.world, call, is_persistent) }?;
                    request.start().map(|()| requests.push(request))
                })?;
            } else {
                requests.iter_mut().try_for_each(raw::Request::start)?;
            }
            meanwhile();
            requests.iter_mut().try_for_each(raw::Request::wait)?;
            if !is_persistent {
                requests.clear();
            }
            Ok(())
        })
    }

    /// A call whose algorithm `selector` chooses. The job keeps that selector afterwards.
    pub fn selected_by(&self, name: &str, selector: Selector) -> Contender<'a> {
        let world = self.world;
        let enter = move || {
            raw::set_selector(world, selector.clone());
            Ok(())
        };
        Contender { enter: Box::new(enter), ..self.contender(name) }
    }

    /// What the call runs as now, unless it moves no data.
    pub fn choice(&self, buffers: &Buffers) -> Result<Option<Choice>> {
        // SAFETY: the request is never started.
        self.for_each_call(buffers, |call| unsafe { raw::prepare(self.world, call, false) }.map(drop))?;
        Ok(raw::last_choice(self.world))
    }

    /// What selection knows of the call if its blocks are equal.
    pub fn problem<'b>(&self, layout: &'b Layout) -> Problem<'b> {
        let case = self.shape.case;
        let block = if case.collective.has_private_counts() { 0 } else { case.bytes() };
        let (operator, element) = if case.collective.reduces() {
            (self.reduction.class(), case.element())
        } else {
            (OperatorClass::Exact, 1)
        };
        let bytes = if case.collective.has_vector() || case.collective == Collective::Sendrecv {
            block
        } else {
            block * layout.ranks()
        };
        let root = if case.collective.has_root() { case.root } else { 0 };
        Problem { collective: case.collective, layout, root, operator, element, bytes, largest_block: block }
    }
}
