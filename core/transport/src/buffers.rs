//! How the executor gets memory from the transport, and lends it the caller's.

use fabcoll_base::Result;
use fabcoll_base::system::memory_file::FileName;

use crate::memory::{Block, LoanTerms, Origin, Pool};
use crate::node::WORTH_SHARING;
use crate::span::{AreaId, Span};
use crate::transport::Transport;

/// Calls of many sizes leave large blocks of many sizes behind. Past this total, the idle ones go.
const POOLED_BYTES: usize = 24 << 20;

impl Transport {
    /// Borrows a caller's buffer. Nothing is remembered by its address once it is taken back.
    ///
    /// # Safety
    /// The memory is initialised and stays mapped, and writable if the loan says so, until it is taken back
    /// or the transport has aborted. While a step or a transfer uses it, nothing else does.
    #[inline(always)]
    pub unsafe fn lend(&mut self, start: *mut u8, bytes: usize, loan: LoanTerms) -> Span {
        let mut area = AreaId::NONE;
        if bytes >= WORTH_SHARING {
            let may_be_registered =
                self.network.as_ref().is_some_and(|network| network.may_register(bytes, loan));
            // SAFETY: the caller's promise.
            area = unsafe { self.context.memory.borrow(start, bytes, loan, may_be_registered) };
        }
        // SAFETY: the caller's promise.
        unsafe { Span::new(start, bytes, area) }
    }

    /// Ends a loan, whose spans must not be used again.
    #[inline(always)]
    pub fn take_back(&mut self, lent: Span) -> Result<()> {
        let has_own_area =
            lent.area != AreaId::NONE && matches!(self.context.memory.origin(lent), Some(Origin::Lent(_)));
        if has_own_area { self.discard(lent) } else { Ok(()) }
    }

    /// Memory for the executor's own use, until it is given back.
    #[inline]
    pub fn scratch(&mut self, bytes: usize) -> Result<Block> {
        self.context.memory.take(Pool::Work, bytes)
    }

    /// Frees scratch.
    #[inline]
    pub fn give_back(&mut self, block: Block) {
        self.context.memory.give_back(block);
    }

    /// Zeroed memory that peers and the adapter can reach. Its pages appear as they are touched.
    pub fn allocate(&mut self, bytes: usize) -> Result<Span> {
        self.context.memory.allocate(bytes)
    }

    /// Frees what `allocate` returned.
    pub fn deallocate(&mut self, start: *mut u8) -> Result<()> {
        self.context.memory.deallocate(start.addr()).map_or(Ok(()), |area| self.discard(area))
    }

    /// The file and offset at which the node's other processes find an address in what `allocate` returned.
    pub fn shared_place(&self, address: *const u8) -> Option<(FileName, u64)> {
        self.context.memory.heap_place(address.addr())
    }

    /// Whether an output of this length is better written past the cache.
    #[inline]
    pub fn streams(&self, output_bytes: usize) -> bool {
        self.node.streams(output_bytes)
    }

    /// Sets up now the shared memory whose page faults would otherwise delay early calls.
    pub fn warm_up(&mut self) -> Result<()> {
        self.node.warm_up(&mut self.context.memory)
    }

    /// Gives idle memory back to the system if there is much of it.
    #[inline]
    pub fn trim(&mut self) -> Result<()> {
        if self.context.memory.pooled_bytes() > POOLED_BYTES { self.shed() } else { Ok(()) }
    }

    #[cold]
    fn shed(&mut self) -> Result<()> {
        while let Some(area) = self.context.memory.shed() {
            self.discard(area)?;
        }
        Ok(())
    }

    fn discard(&mut self, area: Span) -> Result<()> {
        let released = self.network.as_mut().map_or(Ok(()), |network| network.deregister(area));
        self.context.memory.remove_area(area);
        released
    }
}
