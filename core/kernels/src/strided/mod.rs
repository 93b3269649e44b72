//! Data that lies in memory in nested strides, and copies of any part of it.
//!
//! A [`Strided`] maps the bytes of a packed stream to addresses. Finding a byte costs a division for
//! each stride and a binary search for each list, so a copy may start anywhere and keeps no cursor.
//! The representation is the "dataloop" of Ross, Miller and Gropp, "Implementing Fast and Reusable
//! Datatype Processing" (2003).

mod copy;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

pub use copy::Cursor;

/// Where the bytes of a packed stream lie, relative to some address. A clone is cheap.
///
/// The constructors merge what is adjacent or evenly spaced, so data without holes is always one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    offset: isize,
    bytes: usize,
    /// `None` for one run of bytes.
    form: Option<Arc<Form>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Form {
    Padding,
    /// Two or more items, as many as hold the layout's bytes.
    Repeat {
        stride: isize,
        item: Strided,
    },
    /// Two or more parts, none empty, with the place in the stream at which each ends.
    Sequence {
        parts: Vec<Strided>,
        ends: Vec<usize>,
    },
}

impl Strided {
    /// Adjacent bytes.
    pub const fn run(bytes: usize) -> Self {
        Self { offset: 0, bytes, form: None }
    }

    /// Bytes of the stream that lie nowhere: they are packed as zeros, and dropped by unpacking.
    pub fn padding(bytes: usize) -> Self {
        Self { offset: 0, bytes, form: (bytes > 0).then(|| Arc::new(Form::Padding)) }
    }

    /// The same data, `distance` bytes further on.
    #[must_use]
    pub fn shifted(self, distance: isize) -> Self {
        Self { offset: self.offset.wrapping_add(distance), ..self }
    }

    /// `count` copies, each `stride` bytes after the one before.
    #[must_use]
    pub fn repeat(self, count: usize, stride: isize) -> Self {
        let (offset, bytes) = (self.offset, self.bytes.saturating_mul(count));
        if bytes == 0 {
            return Self::run(0);
        }
        if count == 1 || self.seamless_stride() == Some(stride) {
            return Self { bytes, ..self };
        }
        Self {
            offset,
            bytes,
            form: Some(Arc::new(Form::Repeat { stride, item: Self { offset: 0, ..self } })),
        }
    }

    /// The stride at which a further copy would only continue this one.
    fn seamless_stride(&self) -> Option<isize> {
        match self.form.as_deref() {
            None => self.bytes.try_into().ok(),
            Some(Form::Repeat { stride, item }) => stride.checked_mul((self.bytes / item.bytes) as isize),
            Some(_) => None,
        }
    }

    /// Each of `parts` after the one before it in the stream, wherever they lie in memory.
    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut merged: Vec<Self> = Vec::new();
        for part in parts.into_iter().filter(|part| part.bytes > 0) {
            match merged.last_mut() {
                Some(last) if last.is_continued_by(&part) => last.bytes += part.bytes,
                _ => merged.push(part),
            }
        }
        let stride = |pair: &[Self]| pair[1].offset.wrapping_sub(pair[0].offset);
        let is_regular = |pair: &[Self]| {
            (pair[0].bytes, stride(pair), &pair[0].form) == (pair[1].bytes, stride(&merged), &pair[1].form)
        };
        match &merged[..] {
            [] => Self::run(0),
            [only] => only.clone(),
            all if all.windows(2).all(is_regular) => all[0].clone().repeat(all.len(), stride(all)),
            all => {
                let mut bytes = 0;
                let ends = all.iter().map(|part| {
                    bytes += part.bytes;
                    bytes
                });
                let form = Form::Sequence { ends: ends.collect(), parts: merged };
                Self { offset: 0, bytes, form: Some(Arc::new(form)) }
            }
        }
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        self.as_run().is_some_and(|start| next.as_run() == Some(start.wrapping_add_unsigned(self.bytes)))
    }

    /// The length of the stream.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where the data starts, if it lies in memory just as in the stream.
    #[inline]
    pub fn as_run(&self) -> Option<isize> {
        self.form.is_none().then_some(self.offset)
    }

    /// From the lowest byte of data to the end of the highest, if there is any.
    pub fn bounds(&self) -> Option<Range<isize>> {
        let Range { start, end } = match self.form.as_deref() {
            None => (self.bytes > 0).then_some(0..self.bytes as isize)?,
            Some(Form::Padding) => return None,
            Some(Form::Repeat { stride, item }) => {
                let (first, to_last) =
                    (item.bounds()?, stride.wrapping_mul((self.bytes / item.bytes - 1) as isize));
                first.start.wrapping_add(to_last.min(0))..first.end.wrapping_add(to_last.max(0))
            }
            Some(Form::Sequence { parts, .. }) => {
                parts.iter().filter_map(Self::bounds).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?
            }
        };
        Some(start.wrapping_add(self.offset)..end.wrapping_add(self.offset))
    }

    /// Byte `position` of the stream, for data whose offsets count from `base`.
    #[inline]
    pub fn at(&self, base: *mut u8, position: usize) -> Cursor<'_> {
        Cursor { layout: self, base, position }
    }
}
