//! Memory that steps and transfers work on.
//!
//! Only the transport makes a [`Span`], and only of memory that stays mapped until the span's owner gives
//! it back. A step touches a span only while its plan gives it the right to, and the verifier shows that no
//! two steps then conflict. Every access in this file rests on these two facts.

use fabcoll_algorithms::plan::Widths;
use fabcoll_base::Result;
use fabcoll_kernels::{Cursor, Reduction, Strided, copy};

pub(crate) const CACHE_LINE: usize = 64;
/// The smallest page of any system. Every shared buffer starts on such a boundary.
pub const PAGE: usize = 4096;

/// Names the mapping, or the lent buffer, that a span lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AreaId(pub u32);

impl AreaId {
    /// For memory that no peer and no adapter will ever reach.
    pub const NONE: Self = Self(u32::MAX);
}

/// Contiguous bytes.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: *mut u8,
    bytes: usize,
    pub(crate) area: AreaId,
}

// SAFETY: the memory belongs to the transport, or is lent to it, and not to a thread.
unsafe impl Send for Span {}

impl Default for Span {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Span {
    /// No bytes.
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), bytes: 0, area: AreaId::NONE };

    /// # Safety
    /// The memory is initialised, and stays mapped for as long as the span or a copy of it is used.
    #[inline]
    pub(crate) unsafe fn new(start: *mut u8, bytes: usize, area: AreaId) -> Self {
        Self { start, bytes, area }
    }

    /// The first byte.
    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The length.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// # Panics
    /// If the part is not inside the span: whatever a plan says, no other memory is touched.
    #[inline]
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(
            offset <= self.bytes && bytes <= self.bytes - offset,
            "a step names bytes outside its buffer"
        );
        Self { start: self.start.wrapping_add(offset), bytes, area: self.area }
    }

    /// The same bytes, as memory that no peer and no adapter can reach.
    #[inline]
    pub fn unshared(self) -> Self {
        Self { area: AreaId::NONE, ..self }
    }

    /// Removes up to `most` bytes from the front, and returns them.
    pub(crate) fn take_front(&mut self, most: usize) -> Self {
        let front = self.part(0, self.bytes.min(most));
        *self = self.part(front.bytes, self.bytes - front.bytes);
        front
    }

    /// Copies a span of the same length, which may overlap this one.
    #[inline]
    pub fn copy_from(self, source: Self) {
        assert_eq!(self.bytes, source.bytes);
        // SAFETY: see the top of the file.
        unsafe {
            if self.start.addr().abs_diff(source.start.addr()) >= self.bytes {
                copy(source.start, self.start, self.bytes, false)
            } else {
                self.start.copy_from(source.start, self.bytes)
            }
        }
    }

    /// Combines two spans of the same length, each of which is this one or apart from it.
    #[inline(always)]
    pub fn combine(self, [left, right]: [Self; 2], reduction: &Reduction) -> Result<()> {
        assert!(left.bytes == self.bytes && right.bytes == self.bytes);
        // SAFETY: see the top of the file.
        unsafe { reduction.apply(&[left.start, right.start], &[self.start], self.bytes, 0) }
    }

    /// Faults in the pages of fresh memory, which places them in this thread's NUMA domain.
    pub fn fault_in(self) {
        // SAFETY: see the top of the file. Fresh memory holds zeros.
        (0..self.bytes).step_by(4096).for_each(|at| unsafe { self.start.add(at).write_volatile(0) });
    }

    /// The bytes, for a caller that has the right to read them.
    #[inline]
    pub(crate) fn read(&self) -> &[u8] {
        // SAFETY: see the top of the file.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }

    /// The bytes, for a caller that has the right to write them.
    #[inline]
    pub(crate) fn write(&mut self) -> &mut [u8] {
        // SAFETY: see the top of the file.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

/// A caller's buffer that has holes. Steps copy parts of it; no peer and no adapter ever reaches it.
pub struct StridedBuffer {
    base: *mut u8,
    layout: Strided,
}

// SAFETY: as for `Span`.
unsafe impl Send for StridedBuffer {}

impl StridedBuffer {
    /// # Safety
    /// As for [`Transport::lend`](crate::Transport::lend), of the layout's bytes from `base`, whenever it is copied.
    pub unsafe fn new(base: *mut u8, layout: Strided) -> Self {
        Self { base, layout }
    }

    /// So many bytes of its packed stream, from `position` on.
    pub fn part(&self, position: usize, bytes: usize) -> Stretch<'_> {
        Stretch(Location::Strided(self.layout.at(self.base, position), bytes))
    }
}

/// A span, or part of a strided buffer.
#[derive(Clone, Copy)]
pub struct Stretch<'a>(Location<'a>);

#[derive(Clone, Copy)]
enum Location<'a> {
    Contiguous(Span),
    Strided(Cursor<'a>, usize),
}

impl From<Span> for Stretch<'_> {
    fn from(span: Span) -> Self {
        Self(Location::Contiguous(span))
    }
}

impl Stretch<'_> {
    /// The length.
    pub fn bytes(&self) -> usize {
        match self.0 {
            Location::Contiguous(Span { bytes, .. }) | Location::Strided(_, bytes) => bytes,
        }
    }

    /// Copies a stretch of the same length, past the cache if `is_streamed`. It is this one, or apart from it.
    pub fn copy_from(self, source: Stretch, is_streamed: bool) {
        use Location::{Contiguous, Strided};
        let bytes = self.bytes();
        assert_eq!(bytes, source.bytes());
        // SAFETY: see the top of the file.
        unsafe {
            match (source.0, self.0) {
                (Contiguous(from), Contiguous(to)) if from.start == to.start => {}
                (Contiguous(from), Contiguous(to)) => copy(from.start, to.start, bytes, is_streamed),
                (Contiguous(from), Strided(to, _)) => to.unpack(from.start, bytes, is_streamed),
                (Strided(from, _), Contiguous(to)) => from.pack(to.start, bytes, is_streamed),
                (Strided(from, _), Strided(to, _)) => from.copy_to(to, bytes, is_streamed),
            }
        }
    }
}

/// One pass over memory, which reads a step's sources where they lie and writes the result to every place
/// that needs it. A target is either exactly a source or apart from all of them.
#[derive(Default)]
pub struct Pass {
    bytes: usize,
    sources: Vec<*const u8>,
    targets: Vec<*mut u8>,
    /// How many of the first targets are written past the cache.
    streamed: usize,
}

// SAFETY: as for `Span`.
unsafe impl Send for Pass {}

impl Pass {
    /// Starts anew, for spans of this length.
    #[inline]
    pub fn begin(&mut self, bytes: usize) {
        (self.bytes, self.streamed) = (bytes, 0);
        self.sources.clear();
        self.targets.clear();
    }

    /// Adds the next source.
    #[inline]
    pub fn read(&mut self, source: Span) {
        assert_eq!(source.bytes, self.bytes);
        self.sources.push(source.start);
    }

    /// Adds a target, after all sources.
    #[inline]
    pub fn write(&mut self, target: Span) {
        assert_eq!(target.bytes, self.bytes);
        self.targets.push(target.start);
    }

    /// Adds a target that is better written past the cache. It is, unless it is also a source or starts
    /// elsewhere in a line than another such target: only whole lines can be streamed.
    #[inline]
    pub fn stream(&mut self, target: Span) {
        self.write(target);
        let fits = self.streamed == 0
            || target.start.addr().abs_diff(self.targets[0].addr()).is_multiple_of(CACHE_LINE);
        if fits && !self.sources.contains(&target.start.cast_const()) {
            self.targets[self.streamed..].rotate_right(1);
            self.streamed += 1;
        }
    }

    pub(crate) fn is_streaming(&self) -> bool {
        self.streamed > 0
    }

    pub(crate) fn has_targets(&self) -> bool {
        !self.targets.is_empty()
    }

    pub(crate) fn combines(&self) -> bool {
        self.sources.len() > 1
    }

    /// Whether it combines `source` into a result of the same length.
    pub(crate) fn can_overwrite(&self, source: Span) -> bool {
        self.combines() && source.bytes == self.bytes && self.sources.contains(&source.start.cast_const())
    }

    /// Where in its page a further target best starts. Passes are quickest on operands that all start alike, and a
    /// program's long buffers usually do.
    pub(crate) fn skew(&self) -> usize {
        let model = self.targets.first().map(|target| target.addr());
        model.or(self.sources.first().map(|source| source.addr())).unwrap_or(0) % PAGE
    }

    /// For a result that will be read from `span`.
    #[inline]
    pub(crate) fn keep_in_cache(&mut self, span: Span) {
        if self.is_streaming() && self.targets[0] == span.start {
            self.targets[..self.streamed].rotate_left(1);
            self.streamed -= 1;
        }
    }

    /// Follows the sources of a step that adds up accumulators, or turns values into them or back.
    pub fn resize_result(&mut self, widths: Widths) {
        self.bytes = widths.result_bytes(self.bytes);
    }

    /// Runs such a pass, with the same `widths`.
    pub fn accumulate(&mut self, reduction: &Reduction, widths: Widths) -> Result<()> {
        let (bytes, first) = (self.bytes / widths.destinations * widths.sources, self.targets[0]);
        // SAFETY: see the top of the file. The sources have that length, and the targets the pass's.
        unsafe { reduction.accumulate(&self.sources, first, bytes, widths) };
        self.sources.clear();
        self.sources.push(first);
        self.run(None)
    }

    /// Runs a pass that has no source: `fill` writes the result to a target, past the cache if it is told to.
    pub fn run_with(&mut self, fill: impl Fn(Span, bool)) -> Result<()> {
        let span = |start: &*mut u8| Span { start: *start, bytes: self.bytes, area: AreaId::NONE };
        let Some(cached) = self.targets.get(self.streamed).map(span) else {
            self.targets.iter().for_each(|target| fill(span(target), true));
            return Ok(());
        };
        fill(cached, false);
        self.read(cached);
        self.run(None)
    }

    /// Combines the sources, or copies the only one. It fails only if a user's operator does.
    #[inline(always)]
    pub fn run(&self, reduction: Option<&Reduction>) -> Result<()> {
        let Self { bytes, sources, targets, streamed } = self;
        // SAFETY: see the top of the file. Every span has the pass's length.
        unsafe {
            match (&sources[..], reduction) {
                _ if targets.is_empty() => {}
                ([_, _, ..], Some(reduction)) => return reduction.apply(sources, targets, *bytes, *streamed),
                _ => {
                    for (index, &target) in targets.iter().enumerate() {
                        if target.cast_const() != sources[0] {
                            copy(sources[0], target, *bytes, index < *streamed);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
