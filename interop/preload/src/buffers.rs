//! Turns an MPI buffer into one of fabcoll's: the program's own memory where its datatype is dense,
//! and otherwise a packed copy. Either way the same bytes travel, so ranks need not agree on which.

use std::ffi::c_void;
use std::ops::Range;

use fabcoll::raw::{Buffer, Counts};
use fabcoll_host_mpi::{Basic, Mpi, Shape};

use crate::arguments::{Blocks, List, Side};
use crate::{INVALID, Result, Stop};

/// The storage for a buffer's counts and displacements.
#[derive(Default)]
pub struct Lists {
    /// In the call's units.
    counts: Vec<usize>,
    /// In bytes from the lowest block.
    displacements: Vec<usize>,
    /// Whether the displacements count. Otherwise the blocks are adjacent.
    is_placed: bool,
}

/// A checked buffer of the program's.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The address of the lowest block.
    address: *mut c_void,
    shape: &'a Shape,
    /// The bytes of the unit that fabcoll counts in.
    unit: usize,
    /// The units in the one block or in each; `None` if they are listed.
    each: Option<usize>,
    lists: &'a Lists,
    /// The bytes of data in all blocks.
    pub bytes: usize,
    /// For a dense shape, the bytes from `address` to the end of the highest block.
    reach: usize,
}

impl<'a> Region<'a> {
    /// Checks `side`. Reductions count whole elements, and other collectives bytes.
    ///
    /// # Safety
    /// The side's lists are null or have `ranks` entries.
    #[inline(always)]
    pub unsafe fn new(
        side: &Side,
        shape: &'a Shape,
        reduces: bool,
        ranks: usize,
        lists: &'a mut Lists,
    ) -> Result<Self> {
        let (unit, scale) = if reduces { (shape.size, 1) } else { (1, shape.size) };
        let units = |count: i64| {
            let typed = count == 0 || shape.datatype.0 != 0;
            usize::try_from(count).ok().filter(|_| typed)?.checked_mul(scale)
        };
        let equal = |count, blocks: usize| {
            let each = units(count)?;
            let bytes = each.checked_mul(blocks)?.checked_mul(unit)?;
            Some((Some(each), bytes, 0..bytes as isize))
        };
        let (each, bytes, span) = match side.blocks {
            Blocks::Unused => equal(0, 0),
            Blocks::One(count) => equal(count, 1),
            Blocks::PerRank(count) => equal(count, ranks),
            // SAFETY: the caller vouches for the lists.
            Blocks::Listed { counts, starts } => unsafe {
                let read = lists.read(ranks, |rank| units(counts.get(rank)?), starts, unit, shape.extent);
                read.map(|(bytes, span)| (None, bytes, span))
            },
        }
        .ok_or(Stop::Pass(INVALID))?;
        let address = side.address.wrapping_byte_offset(span.start);
        // MPI_IN_PLACE where it is not allowed is 1 or -1.
        if bytes > 0 && shape.dense && (address as isize).unsigned_abs() <= 1 {
            return Err(Stop::Pass(INVALID));
        }
        Ok(Self { address, shape, unit, each, lists, bytes, reach: span.len() })
    }

    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.shape.dense
    }

    /// Whether two dense regions share memory. MPI forbids that, but hosts tolerate it and programs do it.
    #[inline(always)]
    pub fn overlaps(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.address as usize, other.address as usize);
        mine < theirs.wrapping_add(other.reach) && theirs < mine.wrapping_add(self.reach)
    }

    /// The program's memory, or `packed` in its place.
    #[inline(always)]
    pub fn buffer(&self, packed: Option<&mut Vec<u8>>) -> Buffer<'a> {
        let Lists { counts, displacements, is_placed } = self.lists;
        let displacements = Some(&displacements[..]).filter(|_| *is_placed && packed.is_none());
        Buffer {
            layout: None,
            start: packed.map_or(self.address.cast(), |packed| packed.as_mut_ptr()),
            length: None,
            counts: self.each.map_or(Counts::Ragged { counts, displacements }, Counts::Each),
        }
    }

    /// Copies the blocks out, back to back.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn pack(&self, mpi: &Mpi) -> Result<Vec<u8>> {
        let (mut packed, shape) = (vec![0; self.bytes], self.packing_shape(mpi));
        // SAFETY: each block lies in the region.
        self.for_each_block(|address, range| unsafe { mpi.pack(&shape, address, &mut packed[range]) })?;
        Ok(packed)
    }

    /// The reverse of [`Self::pack`].
    ///
    /// # Safety
    /// The region is writable.
    pub unsafe fn unpack(&self, mpi: &Mpi, packed: &[u8]) -> Result<()> {
        let shape = self.packing_shape(mpi);
        // SAFETY: each block lies in the region.
        self.for_each_block(|address, range| unsafe { mpi.unpack(&shape, &packed[range], address) })
    }

    /// Dense data goes through the host too, as bytes, since it may lie on a GPU.
    fn packing_shape(&self, mpi: &Mpi) -> Shape {
        let datatype = mpi.datatype(Basic::Byte);
        let bytes = Shape { datatype, size: 1, extent: 1, first_byte: 0, span: 1, dense: true };
        if self.shape.dense { bytes } else { *self.shape }
    }

    /// Gives each block's address and its place in the packed form.
    fn for_each_block(
        &self,
        mut visit: impl FnMut(*mut c_void, Range<usize>) -> fabcoll_host_mpi::Result<()>,
    ) -> Result<()> {
        if self.each.is_some() || !self.lists.is_placed {
            return Ok(visit(self.address, 0..self.bytes)?);
        }
        let mut end = 0;
        for (count, &displacement) in self.lists.counts.iter().zip(&self.lists.displacements) {
            let start = end;
            end += count * self.unit;
            visit(self.address.wrapping_byte_add(displacement), start..end)?;
        }
        Ok(())
    }
}

impl Lists {
    /// Reads the program's lists, and returns the bytes of data and the offsets that they lie between.
    /// MPI's displacements may be negative, and an empty block's may be anything.
    #[inline(always)]
    unsafe fn read(
        &mut self,
        ranks: usize,
        units_of: impl Fn(usize) -> Option<usize>,
        starts: Option<List>,
        unit: usize,
        extent: isize,
    ) -> Option<(usize, Range<isize>)> {
        if self.counts.len() != ranks {
            (self.counts, self.displacements) = (vec![0; ranks], vec![0; ranks]);
        }
        self.is_placed = starts.is_some();
        let (mut bytes, mut lowest, mut highest) = (0_usize, isize::MAX, isize::MIN);
        for (rank, (count, displacement)) in self.counts.iter_mut().zip(&mut self.displacements).enumerate() {
            *count = units_of(rank)?;
            let length = count.checked_mul(unit)?;
            bytes = bytes.checked_add(length)?;
            let Some(starts) = starts else { continue };
            // SAFETY: the caller vouches for the list.
            let start = (unsafe { starts.get(rank) }? as isize).wrapping_mul(extent);
            *displacement = start as usize;
            if length > 0 {
                (lowest, highest) = (lowest.min(start), highest.max(start.checked_add_unsigned(length)?));
            }
        }
        let span = if lowest < highest { lowest..highest } else { 0..bytes as isize };
        if span.start != 0 {
            self.displacements.iter_mut().for_each(|at| *at = at.wrapping_sub(span.start as usize));
        }
        Some((bytes, span))
    }
}
