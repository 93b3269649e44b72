//! Blocks of bytes to and from rank 0, for start-up.

use std::ffi::c_int;

use crate::{Basic, Comm, Mpi, Result};

impl Mpi {
    /// Gathers every rank's `mine`, all of one length, into rank 0's `all`.
    ///
    /// # Panics
    /// If that does not hold exactly one block per rank, or a block exceeds 2 GiB.
    pub fn gather_bytes(&self, comm: Comm, mine: &[u8], all: &mut [u8]) -> Result<()> {
        let (count, byte) = (self.block_count(comm, mine, all)?, self.datatype(Basic::Byte));
        let (from, to) = (mine.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: the lengths were just checked.
        self.check(unsafe { (self.collectives.gather)(from, count, byte, to, count, byte, 0, comm) })
    }

    /// The reverse of [`gather_bytes`](Self::gather_bytes), with the same conditions.
    pub fn scatter_bytes(&self, comm: Comm, all: &[u8], mine: &mut [u8]) -> Result<()> {
        let (count, byte) = (self.block_count(comm, mine, all)?, self.datatype(Basic::Byte));
        let (from, to) = (all.as_ptr().cast(), mine.as_mut_ptr().cast());
        // SAFETY: the lengths were just checked.
        self.check(unsafe { (self.collectives.scatter)(from, count, byte, to, count, byte, 0, comm) })
    }

    fn block_count(&self, comm: Comm, mine: &[u8], all: &[u8]) -> Result<c_int> {
        assert!(self.rank(comm)? > 0 || all.len() == mine.len() * self.size(comm)?);
        Ok(c_int::try_from(mine.len()).expect("a block of under 2 GiB"))
    }
}
