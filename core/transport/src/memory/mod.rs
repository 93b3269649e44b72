//! The memory that a rank owns or has borrowed, as areas that peers and the adapter can be told of.

mod arena;
mod extents;
mod heap;
mod pool;

use fabcoll_base::{Error, Result};
use slab::Slab;

pub use self::arena::Arena;
use self::arena::Extent;
pub(crate) use self::arena::GRAIN;
use self::heap::Heap;
pub use self::pool::Block;
use self::pool::FreeLists;
pub(crate) use self::pool::Pool;
use crate::USUAL_ENTRIES;
use crate::span::{AreaId, Span};

pub(crate) struct Memory {
    arena: Arena,
    areas: Slab<Area>,
    free: FreeLists,
    heap: Heap,
    /// Blocks that several sends read, each with the number of its holders.
    staged: Slab<(Block, u32)>,
}

/// What is registered in one piece.
pub(crate) struct Area {
    pub whole: Span,
    pub origin: Origin,
    /// There is none for a lent buffer.
    extent: Option<Extent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Pool(Pool),
    Heap,
    Lent(LoanTerms),
}

/// The terms on which a caller lends a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoanTerms {
    /// Otherwise the memory may be read-only.
    pub is_written: bool,
    /// Whether it serves many calls.
    pub is_persistent: bool,
}

/// One hold on a staging buffer.
#[derive(Clone, Copy)]
pub(crate) struct StagingId(u32);

impl Memory {
    pub fn new(arena: Arena) -> Self {
        Self {
            arena,
            areas: Slab::with_capacity(2 * USUAL_ENTRIES),
            free: FreeLists::default(),
            heap: Heap::default(),
            staged: Slab::new(),
        }
    }

    /// A new area of at least `bytes` in the arena.
    pub fn map(&mut self, bytes: usize, origin: Origin) -> Result<Span> {
        let taken = self.arena.take(bytes);
        let extent = taken.map_err(|cause| Error::system(format_args!("allocate {bytes} bytes"), cause))?;
        // SAFETY: the area keeps the extent, whose bytes start as zeros.
        Ok(unsafe { self.add_area(extent.start(), extent.bytes(), origin, Some(extent)) })
    }

    /// The area of a caller's buffer, which gets one of its own if it `may_be_registered` and is in none.
    ///
    /// # Safety
    /// As for [`Span::new`].
    #[inline(never)]
    pub unsafe fn borrow(
        &mut self,
        start: *mut u8,
        bytes: usize,
        loan: LoanTerms,
        may_be_registered: bool,
    ) -> AreaId {
        match self.heap.holder_of(start.addr(), bytes) {
            None if may_be_registered => {
                // SAFETY: the caller's promise.
                unsafe { self.add_area(start, bytes, Origin::Lent(loan), None) }.area
            }
            area => area.unwrap_or(AreaId::NONE),
        }
    }

    /// # Safety
    /// As for [`Span::new`].
    unsafe fn add_area(
        &mut self,
        start: *mut u8,
        bytes: usize,
        origin: Origin,
        extent: Option<Extent>,
    ) -> Span {
        // SAFETY: the caller's promise.
        let whole = unsafe { Span::new(start, bytes, AreaId(self.areas.vacant_key() as u32)) };
        self.areas.insert(Area { whole, origin, extent });
        whole
    }

    /// Forgets the area of `span`, which is not registered, and frees its pages if they are the arena's.
    pub fn remove_area(&mut self, span: Span) {
        if let Some(extent) = self.areas.remove(span.area.0 as usize).extent {
            self.arena.give_back(extent);
        }
    }

    #[inline]
    pub fn area(&self, span: Span) -> Option<&Area> {
        self.areas.get(span.area.0 as usize)
    }

    #[inline]
    pub fn origin(&self, span: Span) -> Option<Origin> {
        self.area(span).map(|area| area.origin)
    }

    /// Where the node's other ranks find a span of the arena.
    #[inline]
    pub fn offset(&self, span: Span) -> Option<u64> {
        let extent = self.area(span)?.extent.as_ref()?;
        Some(extent.offset() + (span.start().addr() - extent.start().addr()) as u64)
    }

    /// Faults in the pages of the area of `span`, which places them in this rank's NUMA domain.
    pub fn touch(&self, span: Span) {
        self.area(span).and_then(|area| area.extent.as_ref()).inspect(|extent| extent.touch());
    }

    /// Makes sure that no rank of the node can still write to `span`.
    pub fn withdraw(&self, span: Span) -> Result<()> {
        let extent = self.area(span).and_then(|area| area.extent.as_ref());
        let withdrawn = extent.map_or(Ok(()), |extent| self.arena.make_private(extent));
        withdrawn.map_err(|cause| Error::system("remap a shared buffer", cause))
    }

    #[inline]
    pub fn pooled_bytes(&self) -> usize {
        self.free.bytes
    }

    /// A staging buffer with one holder.
    #[inline]
    pub fn stage(&mut self, bytes: usize) -> Result<(StagingId, Span)> {
        let block = self.take(Pool::Work, bytes)?;
        Ok((StagingId(self.staged.insert((block, 1)) as u32), block.front(bytes)))
    }

    pub fn hold(&mut self, id: StagingId) {
        self.staged[id.0 as usize].1 += 1;
    }

    #[inline]
    pub fn let_go(&mut self, id: StagingId) {
        self.staged[id.0 as usize].1 -= 1;
        if self.staged[id.0 as usize].1 == 0 {
            let (block, _) = self.staged.remove(id.0 as usize);
            self.give_back(block);
        }
    }
}
