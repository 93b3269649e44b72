//! Binds a plan's blocks to bytes, for one call.

use std::ops::Range;

use super::{Buffer, Portion, Scratch, Span, Stage};

/// Blocks of a vector start on a cache line where they are long enough, so that two ranks seldom
/// write the same line.
const CACHE_LINE: usize = 64;

/// Where a buffer's blocks lie, in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A vector of this length. It is cut into segments and each segment into blocks, so consecutive
    /// blocks are always contiguous.
    Vector(usize),
    /// One block of this length, whatever number a step gives it.
    Single(usize),
    /// One block of this length per rank, back to back.
    Equal(usize),
    /// One block per rank, anywhere.
    Ragged(Vec<Range<usize>>),
}

/// The byte ranges behind every block in every segment of one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The input's blocks.
    pub input: Shape,
    /// The output's blocks.
    pub output: Shape,
    /// The plan's [`blocks`](super::Plan::blocks).
    pub blocks: usize,
    /// No element is ever cut. At least 1.
    pub element: usize,
    /// The most bytes of one block in one segment: a positive multiple of `element`.
    pub piece: usize,
    /// Set by [`enter`](Self::enter). By default, all blocks show.
    pub stage: Stage,
}

impl Geometry {
    /// The largest piece of whole elements within `segment` bytes, or one element if that is larger.
    pub fn piece_for(segment: usize, element: usize) -> usize {
        (segment - segment % element).max(element)
    }

    /// How many segments this rank runs: at least one, unless the phase is for short or long blocks and has none.
    #[inline]
    pub fn segments(&self) -> usize {
        let shown = |block| self.stage.shown(block).len();
        let of = |shape: &Shape| {
            let (bytes, per_segment) = match shape {
                Shape::Vector(bytes) => (*bytes, self.piece.saturating_mul(self.blocks)),
                Shape::Single(bytes) | Shape::Equal(bytes) => (shown(0..*bytes), self.piece),
                Shape::Ragged(blocks) => (blocks.iter().cloned().map(shown).max().unwrap_or(0), self.piece),
            };
            if bytes <= per_segment { usize::from(bytes > 0) } else { bytes.div_ceil(per_segment) }
        };
        of(&self.input).max(of(&self.output)).max(self.stage.least_segments())
    }

    /// The bytes in the blocks of the input or the output, whichever has more.
    pub(crate) fn longest_buffer(&self) -> usize {
        let of = |shape: &Shape| match shape {
            Shape::Vector(bytes) | Shape::Single(bytes) => *bytes,
            Shape::Equal(bytes) => bytes * self.blocks,
            Shape::Ragged(blocks) => blocks.iter().map(Range::len).sum(),
        };
        of(&self.input).max(of(&self.output))
    }

    /// Calls `visit` with the byte ranges of `span` in `segment`, in order. Some may be empty.
    ///
    /// Ranges of a scratch buffer count from the start of that buffer.
    #[inline]
    pub fn for_each_range(
        &self,
        scratch: &[Scratch],
        span: Span,
        segment: usize,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let (first, end) = (span.first as usize, (span.first + span.count) as usize);
        let shape = match span.buffer {
            Buffer::Input => &self.input,
            Buffer::Output => &self.output,
            Buffer::Scratch(index) => {
                let offset = |block| self.scratch_offset(scratch, index, block, segment);
                return visit(offset(span.first)..offset(span.first + span.count));
            }
        };
        match shape {
            Shape::Vector(bytes) => visit(self.vector_range(*bytes, first..end, segment)),
            Shape::Single(bytes) => (first..end).for_each(|_| visit(self.cut(0..*bytes, segment))),
            Shape::Equal(bytes) if self.cut(0..*bytes, segment).len() == *bytes => {
                visit(first * bytes..end * bytes)
            }
            Shape::Equal(bytes) => {
                (first..end).for_each(|block| visit(self.cut(block * bytes..(block + 1) * bytes, segment)));
            }
            Shape::Ragged(blocks) => {
                blocks[first..end].iter().for_each(|block| visit(self.cut(block.clone(), segment)));
            }
        }
    }

    /// The length of `spans` in `segment`.
    #[inline]
    pub fn bytes(&self, scratch: &[Scratch], spans: &[Span], segment: usize) -> usize {
        let mut bytes = 0;
        for span in spans {
            self.for_each_range(scratch, *span, segment, |range| bytes += range.len());
        }
        bytes
    }

    /// The length of `spans` over all segments, where the buffers have blocks of their own and no vector.
    pub fn whole_bytes(&self, scratch: &[Scratch], spans: &[Span]) -> usize {
        if matches!(self.stage.portion, Portion::Lengths | Portion::Short) {
            return self.bytes(scratch, spans, 0);
        }
        let blocks = spans
            .iter()
            .flat_map(|span| (span.first..span.first + span.count).map(|block| (span.buffer, block)));
        let lengths = blocks.map(|(buffer, block)| match buffer {
            Buffer::Scratch(index) => {
                let like = scratch[index as usize].like;
                self.block_bytes(like.buffer, like.first + block % like.count)
            }
            _ => self.block_bytes(buffer, block),
        });
        lengths.sum()
    }

    /// The whole length of a block of the input or the output.
    pub(super) fn block_bytes(&self, buffer: Buffer, block: u32) -> usize {
        match if buffer == Buffer::Input { &self.input } else { &self.output } {
            Shape::Vector(bytes) | Shape::Single(bytes) | Shape::Equal(bytes) => *bytes,
            Shape::Ragged(blocks) => blocks[block as usize].len(),
        }
    }

    /// Finds where each scratch buffer starts, and returns the room that they need together.
    pub fn place_scratch(&self, scratch: &[Scratch], starts: &mut impl Extend<usize>) -> usize {
        let (mut end, mut room) = (0, 0);
        for (index, buffer) in scratch.iter().enumerate() {
            if index > 0 && scratch[index - 1].phase != buffer.phase {
                end = 0;
            }
            starts.extend([end]);
            end += self.scratch_bytes(scratch, index).next_multiple_of(CACHE_LINE);
            room = room.max(end);
        }
        room
    }

    /// The room that the scratch buffer `index` needs. No segment is larger than the first.
    pub fn scratch_bytes(&self, scratch: &[Scratch], index: usize) -> usize {
        let Scratch { like, copies, .. } = scratch[index];
        self.scratch_offset(scratch, index as u32, like.count * copies, 0)
    }

    fn scratch_offset(&self, scratch: &[Scratch], index: u32, block: u32, segment: usize) -> usize {
        if block == 0 {
            return 0;
        }
        if let Some(offset) = self.stage.scratch_offset(index, block, segment) {
            return offset;
        }
        let Scratch { like, width, .. } = scratch[index as usize];
        let (copies, count) = (block / like.count, block % like.count);
        let before = self.run_bytes(like, segment) * copies as usize;
        (before + self.run_bytes(Span { count, ..like }, segment)) * width as usize
    }

    /// The length of blocks of the input or output, without visiting each where they are equal.
    fn run_bytes(&self, span: Span, segment: usize) -> usize {
        let blocks = span.first as usize..(span.first + span.count) as usize;
        match if span.buffer == Buffer::Input { &self.input } else { &self.output } {
            Shape::Vector(bytes) => self.vector_range(*bytes, blocks, segment).len(),
            Shape::Single(bytes) | Shape::Equal(bytes) => self.cut(0..*bytes, segment).len() * blocks.len(),
            Shape::Ragged(all) => {
                all[blocks].iter().map(|block| self.cut(block.clone(), segment).len()).sum()
            }
        }
    }

    #[inline]
    fn cut(&self, block: Range<usize>, segment: usize) -> Range<usize> {
        let block = self.stage.shown(block);
        let start = block.start.saturating_add(segment.saturating_mul(self.piece)).min(block.end);
        start..start.saturating_add(self.piece).min(block.end)
    }

    #[inline]
    fn vector_range(&self, bytes: usize, blocks: Range<usize>, segment: usize) -> Range<usize> {
        let full = self.piece.saturating_mul(self.blocks);
        let start = segment.saturating_mul(full).min(bytes);
        let length = full.min(bytes - start);
        if blocks.len() == self.blocks {
            return start..start + length;
        }
        let block = if length == full { self.piece } else { self.short_block(length) };
        start + (blocks.start * block).min(length)..start + (blocks.end * block).min(length)
    }

    /// The block length in a last, short segment. Its last blocks may be shorter still, or empty.
    fn short_block(&self, length: usize) -> usize {
        let even = length.div_ceil(self.blocks);
        let aligned = even >= 8 * CACHE_LINE && CACHE_LINE.is_multiple_of(self.element);
        even.next_multiple_of(if aligned { CACHE_LINE } else { self.element }).min(self.piece)
    }
}
