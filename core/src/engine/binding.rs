//! A call's buffers, operator and members: what turns a plan's blocks into addresses, and its ranks into peers.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use fabcoll_algorithms::plan::{Buffer, Geometry, Scratch, Shape, Span};

use super::group::Member;
use super::memory::CallBuffer;
use super::plan_cache::Program;
use super::signature::Signature;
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
    pub persistent: bool,
    /// The block of the output that an in-place reduce_scatter finally moves to the start.
    pub moves_to_start: Option<Range<usize>>,
    /// Where each scratch buffer starts within a segment's one block of `scratch_bytes`.
    scratch_offsets: Vec<usize>,
    pub scratch_bytes: usize,
    pub segments: usize,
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
            },
            input: CallBuffer::NONE,
            output: CallBuffer::NONE,
            reduction: None,
            members: Arc::default(),
            rank: 0,
            signature: Signature::zeroed(),
            sequence: 0,
            persistent: false,
            moves_to_start: None,
            scratch_offsets: Vec::new(),
            scratch_bytes: 0,
            segments: 0,
        }
    }
}

impl Binding {
    /// Cuts the buffers as `program` wants them.
    pub fn fit(&mut self, program: &Program, element: usize) {
        (self.geometry.blocks, self.geometry.element, self.geometry.piece) =
            (program.plan.blocks, element, program.piece);
        self.segments = self.geometry.segments();
        self.scratch_offsets.clear();
        self.scratch_bytes = 0;
        for scratch in &program.plan.scratch {
            self.scratch_offsets.push(self.scratch_bytes);
            self.scratch_bytes += self.geometry.scratch_bytes(scratch).next_multiple_of(64);
        }
    }
}

/// Where a segment's contiguous bytes start, wherever the call's buffers are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spot {
    pub area: Area,
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    Input,
    Output,
    /// The segment's one block that holds all scratch buffers.
    Scratch,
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
    pub fn locate(&self, spans: &[Span]) -> Option<Spot> {
        let (mut first, mut end, mut contiguous) = (None, None, true);
        self.for_each_run(spans, |run, bytes| {
            contiguous &= end.is_none_or(|end| run == end);
            first.get_or_insert(run);
            end = Some(Spot { offset: run.offset + bytes, ..run });
        });
        contiguous.then(|| first.unwrap_or(Spot { area: Area::Output, offset: 0 }))
    }

    /// Visits the byte ranges of `spans` that are not empty.
    #[inline]
    pub fn for_each_run(&self, spans: &[Span], mut visit: impl FnMut(Spot, usize)) {
        let Binding { geometry, input, output, scratch_offsets, scratch_bytes, .. } = self.binding;
        for span in spans {
            let (area, base, room) = match span.buffer {
                Buffer::Input => (Area::Input, 0, input.bytes),
                Buffer::Output => (Area::Output, 0, output.bytes),
                Buffer::Scratch(index) => (Area::Scratch, scratch_offsets[index as usize], *scratch_bytes),
            };
            geometry.for_each_range(self.scratch, *span, self.segment, |range| {
                if !range.is_empty() {
                    // Whatever a plan says, memory outside the buffers is never touched.
                    assert!(base + range.end <= room, "a plan names bytes outside its buffer");
                    visit(Spot { area, offset: base + range.start }, range.len());
                }
            });
        }
    }
}
