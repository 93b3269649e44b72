//! A row of bytes for each rank, in memory that all ranks of a node share.
//!
//! It is laid out as the offset at which each row starts, that of the end, and the rows.

use std::fs::File;
use std::io;
use std::sync::Arc;

use memmap2::Mmap;

const OFFSET: usize = size_of::<u64>();

/// What the ranks have told each other at start-up. Clones share the memory.
#[derive(Clone)]
pub struct Table(Arc<Mmap>);

impl Table {
    pub(super) fn lay_out(rows: &[Vec<u8>]) -> Vec<u8> {
        let mut end = (rows.len() + 1) * OFFSET;
        let mut bytes = (end as u64).to_le_bytes().to_vec();
        for row in rows {
            end += row.len();
            bytes.extend((end as u64).to_le_bytes());
        }
        bytes.extend(rows.iter().flatten());
        bytes
    }

    /// `file` holds what a rank of the job has [laid out](Self::lay_out).
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the rank that made the file has filled it before any other could open it, and none writes to it.
        unsafe { Mmap::map(file) }.map(|map| Self(Arc::new(map)))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn offset(&self, index: usize) -> usize {
        self.0[index * OFFSET..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes) as usize)
    }

    /// How many rows it has.
    pub fn ranks(&self) -> usize {
        self.offset(0) / OFFSET - 1
    }

    /// The row of a rank of the job.
    pub fn row(&self, rank: usize) -> &[u8] {
        &self.0[self.offset(rank)..self.offset(rank + 1)]
    }

    /// In rank order.
    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ranks()).map(|rank| self.row(rank))
    }
}
