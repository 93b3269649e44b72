//! A call's buffers, operator and members: what turns a plan's blocks into addresses, and its ranks into peers.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use fabcoll_algorithms::plan::{Buffer, Geometry, Plan, Relay, Scratch, Shape, Span, Stage};
use fabcoll_base::Result;
use fabcoll_transport::{self as transport, Block, LoanTerms, Member, Signature, StridedBuffer, Transport};

use super::plan_cache::Program;
use fabcoll_kernels::Reduction;

pub(super) struct Binding {
    pub geometry: Geometry,
    pub input: CallBuffer,
    pub output: CallBuffer,
    pub reduction: Option<Reduction>,
    pub members: Arc<[Member]>,
    pub rank: usize,
    pub signature: Signature,
    pub sequence: u64,
    pub is_persistent: bool,
    /// Whether the transport has the buffers.
    is_lent: bool,
    /// The block of the output that an in-place reduce_scatter finally moves to the start.
    pub moves_to_start: Option<Range<usize>>,
    /// Where each scratch buffer starts within a segment's one block of `scratch_bytes`.
    scratch_offsets: Vec<usize>,
    pub scratch_bytes: usize,
    pub segments: usize,
}

/// The input or output of one call.
pub(super) struct CallBuffer {
    pub start: *mut u8,
    /// Up to the end of its last block.
    pub bytes: usize,
    pub is_written: bool,
    /// The same memory, while it is lent to the transport.
    pub span: transport::Span,
    /// The memory of a buffer that has a layout, with the `bytes` of its stream. It has no other, and lends none.
    pub strided: Option<(StridedBuffer, usize)>,
}

// SAFETY: the caller has lent the memory for the length of the call, and not to one thread.
unsafe impl Send for CallBuffer {}

impl CallBuffer {
    pub const NONE: Self = Self {
        start: std::ptr::null_mut(),
        bytes: 0,
        is_written: false,
        span: transport::Span::EMPTY,
        strided: None,
    };

    #[inline(always)]
    pub fn meets(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.start.addr(), other.start.addr());
        ours < theirs + other.bytes && theirs < ours + self.bytes
    }

    /// Up to the end of its last block, as if it were packed.
    pub fn packed_bytes(&self) -> usize {
        self.strided.as_ref().map_or(self.bytes, |(_, bytes)| *bytes)
    }
}

impl Default for Binding {
    fn default() -> Self {
        Self {
            geometry: Geometry {
                input: Shape::Single(0),
                output: Shape::Single(0),
                blocks: 1,
                element: 1,
                piece: 1,
                stage: Stage::default(),
            },
            input: CallBuffer::NONE,
            output: CallBuffer::NONE,
            reduction: None,
            members: Arc::default(),
            rank: 0,
            signature: Signature::zeroed(),
            sequence: 0,
            is_persistent: false,
            is_lent: false,
            moves_to_start: None,
            scratch_offsets: Vec::new(),
            scratch_bytes: 0,
            segments: 0,
        }
    }
}

impl Binding {
    /// Gives the transport the buffers, unless it has kept them since the call's last run.
    #[inline(always)]
    pub fn lend(&mut self, transport: &mut Transport) {
        if !std::mem::replace(&mut self.is_lent, true) {
            for CallBuffer { start, bytes, is_written, span, .. } in [&mut self.input, &mut self.output] {
                let loan = LoanTerms { is_written: *is_written, is_persistent: self.is_persistent };
                // SAFETY: the promise of `Engine::attach`. The loan ends when the call does, or is released.
                *span = unsafe { transport.lend(*start, *bytes, loan) };
            }
        }
    }

    #[inline(always)]
    pub fn take_back(&mut self, transport: &mut Transport) -> Result<()> {
        if !std::mem::take(&mut self.is_lent) {
            return Ok(());
        }
        transport.take_back(self.input.span).and(transport.take_back(self.output.span))
    }

    pub fn strided(&self, buffer: BufferKind) -> Option<&StridedBuffer> {
        let buffer = [Some(&self.input), Some(&self.output), None][buffer as usize]?;
        buffer.strided.as_ref().map(|(strided, _)| strided)
    }

    /// Cuts the buffers as `program` wants them.
    pub fn fit(&mut self, program: &Program, element: usize) {
        (self.geometry.blocks, self.geometry.element, self.geometry.piece) =
            (program.plan.blocks, element, program.piece);
        self.enter(&program.plan, 0);
    }

    /// Turns to a phase. Only in a plan with a [`Relay`] do they differ.
    pub fn enter(&mut self, plan: &Plan, phase: usize) {
        self.geometry.enter(plan, phase);
        self.segments = self.geometry.segments();
        self.scratch_offsets.clear();
        self.scratch_bytes = self.geometry.place_scratch(&plan.scratch, &mut self.scratch_offsets);
    }

    /// Writes this rank's lengths into the scratch of the phase that moves them.
    pub fn announce(&self, relay: &Relay, scratch: Block) {
        let table = scratch.front(self.scratch_bytes);
        // SAFETY: the block is the frame's own, and none of its steps has begun.
        self.geometry
            .announce(relay, unsafe { std::slice::from_raw_parts_mut(table.start(), table.bytes()) });
    }

    /// Takes in the lengths that have arrived there.
    pub fn learn(&mut self, plan: &Plan, relay: &Relay, scratch: Block) -> Result<()> {
        let table = scratch.front(self.geometry.scratch_bytes(&plan.scratch, 0));
        // SAFETY: the block is the frame's own, and all of its steps are complete.
        let learnt =
            self.geometry.learn(relay, unsafe { std::slice::from_raw_parts(table.start(), table.bytes()) });
        let Err(block) = learnt else { return Ok(()) };
        let [ours, theirs] = [block.expected, block.sent].map(|bytes| self.signature.with_bytes(bytes));
        let [rank, peer] = [self.rank, block.sender].map(|rank| self.members[rank].job_rank as usize);
        ours.difference(rank, &theirs, peer).map_or(Ok(()), Err)
    }
}

/// Where a segment's contiguous bytes start, wherever the call's buffers are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub buffer: BufferKind,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BufferKind {
    Input,
    Output,
    /// The segment's one block that holds all scratch buffers.
    Scratch,
}

impl Position {
    pub fn is_output(self) -> bool {
        self.buffer == BufferKind::Output
    }

    pub fn is_scratch(self) -> bool {
        self.buffer == BufferKind::Scratch
    }
}

/// One segment's view of a call's buffers.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub binding: &'a Binding,
    pub scratch: &'a [Scratch],
    pub segment: usize,
}

impl View<'_> {
    #[inline]
    pub fn bytes(&self, spans: &[Span]) -> usize {
        self.binding.geometry.bytes(self.scratch, spans, self.segment)
    }

    /// Where `spans` are, if they are contiguous.
    pub fn locate(&self, spans: &[Span]) -> Option<Position> {
        let (mut first, mut end, mut contiguous) = (None, None, true);
        self.for_each_run(spans, |run, bytes| {
            contiguous &= end.is_none_or(|end| run == end) && self.binding.strided(run.buffer).is_none();
            first.get_or_insert(run);
            end = Some(Position { offset: run.offset + bytes, ..run });
        });
        contiguous.then(|| first.unwrap_or(Position { buffer: BufferKind::Output, offset: 0 }))
    }

    /// Visits the byte ranges of `spans` that are not empty.
    #[inline]
    pub fn for_each_run(&self, spans: &[Span], mut visit: impl FnMut(Position, usize)) {
        let Binding { geometry, scratch_offsets, .. } = self.binding;
        for span in spans {
            let (buffer, base) = match span.buffer {
                Buffer::Input => (BufferKind::Input, 0),
                Buffer::Output => (BufferKind::Output, 0),
                Buffer::Scratch(index) => (BufferKind::Scratch, scratch_offsets[index as usize]),
            };
            geometry.for_each_range(self.scratch, *span, self.segment, |range| {
                if !range.is_empty() {
                    visit(Position { buffer, offset: base + range.start }, range.len());
                }
            });
        }
    }
}
