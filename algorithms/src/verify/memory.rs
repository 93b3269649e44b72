//! Buffers that hold labels, stored as runs so that their length costs nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use super::label::Label;
use crate::plan::Widths;

/// The origins of accumulators start here, so that none can pass for a value.
const ACCUMULATORS: usize = 1 << (usize::BITS - 1);

/// Bytes that were all computed alike, from consecutive positions of the call's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub label: Label,
    /// The position of the first byte, in a numbering that all ranks share.
    pub origin: usize,
    pub bytes: usize,
}

impl Run {
    pub fn slice(self, range: Range<usize>) -> Run {
        Run { label: self.label, origin: self.origin + range.start, bytes: range.len() }
    }
}

/// The contents of an operand.
#[derive(Clone, Default)]
pub(super) struct Value(smallvec::SmallVec<[Run; 1]>);

impl Value {
    pub fn push(&mut self, run: Run) {
        match self.0.last_mut() {
            Some(last) if last.label == run.label && last.origin + last.bytes == run.origin => {
                last.bytes += run.bytes;
            }
            _ => self.0.push(run),
        }
    }

    /// What a step delivers that has computed this, unless its sources are not what it takes them for.
    pub fn converted(mut self, widths: Widths) -> Option<Value> {
        let start = |width| if width > 1 { ACCUMULATORS } else { 0 };
        for run in &mut self.0 {
            let origin = run.origin.checked_sub(start(widths.sources)).filter(|at| *at < ACCUMULATORS)?;
            if !origin.is_multiple_of(widths.sources) || !run.bytes.is_multiple_of(widths.sources) {
                return None;
            }
            run.origin = start(widths.destinations) + widths.result_bytes(origin);
            run.bytes = widths.result_bytes(run.bytes);
        }
        Some(self)
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { runs: &self.0, taken: 0 }
    }
}

/// Takes a value apart from front to back.
pub(super) struct Reader<'a> {
    runs: &'a [Run],
    taken: usize,
}

impl Reader<'_> {
    /// The next run, cut to at most `bytes`. The value must have some left.
    pub fn take(&mut self, bytes: usize) -> Run {
        let whole = self.runs[0];
        let run = whole.slice(self.taken..whole.bytes.min(self.taken + bytes));
        self.taken += run.bytes;
        if self.taken == whole.bytes {
            (self.runs, self.taken) = (&self.runs[1..], 0);
        }
        run
    }
}

/// One buffer: its runs by offset. Bytes in no run have not been written.
#[derive(Clone, Default)]
pub(super) struct Memory(BTreeMap<usize, Run>);

impl Memory {
    /// Appends the contents of `range` to `value`, or returns the first unwritten offset.
    pub fn read(&self, range: Range<usize>, value: &mut Value) -> Result<(), usize> {
        let mut at = range.start;
        while at < range.end {
            let (start, run) = self.run_at(at).ok_or(at)?;
            let part = run.slice(at - start..run.bytes.min(range.end - start));
            value.push(part);
            at += part.bytes;
        }
        Ok(())
    }

    pub fn write(&mut self, offset: usize, run: Run) {
        let end = offset + run.bytes;
        self.split_at(offset);
        self.split_at(end);
        while let Some((&start, _)) = self.0.range(offset..end).next() {
            self.0.remove(&start);
        }
        self.0.insert(offset, run);
    }

    fn run_at(&self, offset: usize) -> Option<(usize, Run)> {
        let (&start, &run) = self.0.range(..=offset).next_back()?;
        (offset < start + run.bytes).then_some((start, run))
    }

    fn split_at(&mut self, offset: usize) {
        if let Some((start, run)) = self.run_at(offset).filter(|&(start, _)| start < offset) {
            self.0.insert(start, run.slice(0..offset - start));
            self.0.insert(offset, run.slice(offset - start..run.bytes));
        }
    }
}
