//! The blocks that algorithms hand to the builder.

use std::ops::Range;

use super::{Buffer, Span, Spans};
use crate::layout::Level;

/// A sequence of blocks, in any buffers. Adjacent spans are merged, so equal sequences compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Data(pub(super) Spans);

impl Data {
    pub(super) fn new(buffer: Buffer, blocks: Range<usize>) -> Self {
        Self::from_iter([Span { buffer, first: blocks.start as u32, count: blocks.len() as u32 }])
    }

    pub fn blocks(&self) -> usize {
        self.0.iter().map(|span| span.count as usize).sum()
    }

    /// The blocks at these positions of the sequence.
    pub fn slice(&self, positions: Range<usize>) -> Self {
        let (mut skip, mut take) = (positions.start as u32, positions.len() as u32);
        let cut = |span: &Span| {
            let skipped = skip.min(span.count);
            let count = take.min(span.count - skipped);
            (skip, take) = (skip - skipped, take - count);
            Span { first: span.first + skipped, count, ..*span }
        };
        self.0.iter().map(cut).collect()
    }

    pub fn block(&self, position: usize) -> Self {
        self.slice(position..position + 1)
    }

    /// Every `stride`th block, from position `first` on.
    pub fn every(&self, stride: usize, first: usize) -> Self {
        (first..self.blocks()).step_by(stride).map(|position| self.block(position)).collect()
    }

    /// Of a block per rank, those of `ranks`.
    pub fn of_ranks(&self, ranks: &[u32]) -> Self {
        ranks.iter().map(|&rank| self.block(rank as usize)).collect()
    }

    /// These blocks, followed by `rest`.
    pub fn then(mut self, rest: &Self) -> Self {
        rest.0.iter().for_each(|span| self.push(*span));
        self
    }

    /// Cuts the sequence into `count` parts of equally many blocks.
    pub fn split(&self, count: usize) -> Parts<'static> {
        Parts { data: self.clone(), count, starts: Starts::Every(self.blocks() / count) }
    }

    /// Groups a block per rank into a part per unit of `level`.
    pub fn grouped_by<'a>(&self, level: &'a Level) -> Parts<'a> {
        Parts::at(if level.consecutive { self.clone() } else { self.of_ranks(level.order()) }, level.starts())
    }

    fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            _ if span.count == 0 => {}
            Some(last) if last.buffer == span.buffer && last.first + last.count == span.first => {
                last.count += span.count;
            }
            _ => self.0.push(span),
        }
    }
}

impl FromIterator<Span> for Data {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut data = Self::default();
        spans.into_iter().for_each(|span| data.push(span));
        data
    }
}

impl FromIterator<Data> for Data {
    fn from_iter<I: IntoIterator<Item = Data>>(sequences: I) -> Self {
        sequences.into_iter().flat_map(|data| data.0).collect()
    }
}

/// Blocks cut into one part for each member of a group.
#[derive(Clone, Debug)]
pub(crate) struct Parts<'a> {
    data: Data,
    count: usize,
    starts: Starts<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Starts<'a> {
    Every(usize),
    At(&'a [u32]),
}

impl<'a> Parts<'a> {
    /// `starts` has each part's first position, and then the end of the last.
    pub fn at(data: Data, starts: &'a [u32]) -> Self {
        Self { data, count: starts.len() - 1, starts: Starts::At(starts) }
    }

    pub fn part(&self, member: usize) -> Data {
        self.run(member, 1)
    }

    /// The parts of `length` members from `first` on, wrapping around after the last.
    pub fn run(&self, first: usize, length: usize) -> Data {
        let first = first % self.count;
        let end = (first + length).min(self.count);
        let wrapped = self.data.slice(0..self.start(first + length - end));
        self.data.slice(self.start(first)..self.start(end)).then(&wrapped)
    }

    fn start(&self, member: usize) -> usize {
        match self.starts {
            Starts::Every(blocks) => member * blocks,
            Starts::At(starts) => starts[member] as usize,
        }
    }
}
