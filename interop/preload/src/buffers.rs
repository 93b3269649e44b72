//! Turns an MPI buffer into one of fabcoll's. Whatever its datatype, the packed bytes travel, so ranks need
//! not describe them alike.

use std::ops::Range;

use fabcoll::raw::{Buffer, Counts, Strided};
use fabcoll_host_mpi::{Datatype, Mpi};

use crate::arguments::{Blocks, List, Side};
use crate::datatypes::{self, Description, LatestDatatype};
use crate::outcome::{INVALID, Result, Stop};

/// What a buffer needed in its communicator's latest call, so that one like it neither asks nor allocates.
#[derive(Default)]
pub struct LatestBuffer {
    datatype: LatestDatatype,
    lists: Lists,
    /// Each block of an alltoallw, and then all of them.
    parts: Vec<Strided>,
    layout: Option<Strided>,
}

#[derive(Default)]
struct Lists {
    /// In the call's units.
    counts: Vec<usize>,
    /// In packed bytes from the lowest block.
    displacements: Vec<usize>,
}

/// A checked buffer of the program's.
#[derive(Clone, Copy)]
pub struct CheckedBuffer<'a> {
    pub buffer: Buffer<'a>,
    /// The bytes of data in all blocks.
    pub bytes: usize,
    /// If it is dense, the bytes from its start to the end of the highest block.
    reach: usize,
    /// Whether only the host can pack it, so that `buffer` gives nothing but its counts.
    pub needs_host: bool,
    /// A null or uncommitted datatype of which it has no elements. Some hosts refuse that.
    pub doubtful: Option<Datatype>,
}

/// `MPI_IN_PLACE`, where it is not allowed, is 1 or -1.
#[inline(always)]
fn is_no_address(address: *mut u8) -> bool {
    (address as isize).unsigned_abs() <= 1
}

impl<'a> CheckedBuffer<'a> {
    const UNUSED: Self = Self { buffer: Buffer::NONE, bytes: 0, reach: 0, needs_host: false, doubtful: None };

    /// Checks `side`. A reduction counts in elements of `reduced`, and any other collective in bytes.
    ///
    /// # Safety
    /// The side's lists are null or have `ranks` entries.
    #[inline(always)]
    pub unsafe fn new(
        mpi: &Mpi,
        side: &Side,
        reduced: Option<&'a Description>,
        ranks: usize,
        latest: &'a mut LatestBuffer,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the lists.
        unsafe {
            let datatype = match (side.blocks, reduced) {
                (Blocks::Unused, _) => return Ok(Self::UNUSED),
                (Blocks::Typed { counts, offsets, datatypes }, _) => {
                    return Self::typed(
                        mpi,
                        side.address.cast(),
                        [counts, offsets],
                        datatypes,
                        ranks,
                        latest,
                    );
                }
                (_, Some(reduced)) => reduced,
                (_, None) => latest.datatype.describe(mpi, side.datatype)?,
            };
            match Self::uniform(side, datatype, reduced.is_some(), ranks, &mut latest.lists) {
                Some(checked) => Ok(checked),
                None => Err(Stop::Pass(INVALID)),
            }
        }
    }

    /// Blocks of one datatype are stretches of one array of it.
    #[inline(always)]
    unsafe fn uniform(
        side: &Side,
        datatype: &'a Description,
        reduces: bool,
        ranks: usize,
        lists: &'a mut Lists,
    ) -> Option<Self> {
        let (shape, mut address) = (&datatype.shape, side.address.cast::<u8>());
        let (unit, scale) = if reduces { (shape.size, 1) } else { (1, shape.size) };
        let units = |count: i64| {
            usize::try_from(count).ok().filter(|_| count == 0 || datatype.is_valid)?.checked_mul(scale)
        };
        let equal = |count, blocks: usize| {
            let each = units(count)?;
            let bytes = each.checked_mul(blocks)?.checked_mul(unit)?;
            Some((Counts::Each(each), bytes, 0..bytes as isize))
        };
        let (counts, bytes, span) = match side.blocks {
            // SAFETY: the caller vouches for the lists.
            Blocks::Listed { counts, starts } => unsafe {
                let start = |rank| starts.map_or(Some(0), |starts| starts.get(rank));
                let block = |rank| {
                    Some((
                        units(counts.get(rank)?)?,
                        (start(rank)? as isize).wrapping_mul(shape.size as isize),
                    ))
                };
                lists.read(ranks, unit, starts.is_some(), block)
            },
            Blocks::PerRank(count) => equal(count, ranks),
            Blocks::One(count) => equal(count, 1),
            Blocks::Unused | Blocks::Typed { .. } => None,
        }?;
        if span.start != 0 {
            address = address.wrapping_offset((span.start / shape.size as isize).wrapping_mul(shape.extent));
        }
        if bytes > 0 && is_no_address(address.wrapping_offset(shape.first_byte)) {
            return None;
        }
        let mut checked = Self {
            buffer: Buffer { start: address, length: None, counts, layout: None },
            bytes,
            doubtful: (!datatype.is_valid).then_some(shape.datatype),
            ..Self::UNUSED
        };
        let Some(layouts) = &datatype.layouts else { return Some(Self { needs_host: true, ..checked }) };
        let layout = if span.len() <= shape.size { &layouts.element } else { &layouts.array };
        match layout.as_run() {
            Some(offset) => {
                (checked.buffer.start, checked.reach) = (address.wrapping_offset(offset), span.len())
            }
            None => checked.buffer.layout = Some(layout),
        }
        Some(checked)
    }

    /// Blocks that each have a datatype are one layout together, unless every one of them is dense.
    #[inline(never)]
    unsafe fn typed(
        mpi: &Mpi,
        address: *mut u8,
        [counts, offsets]: [List; 2],
        datatypes: *const Datatype,
        ranks: usize,
        LatestBuffer { datatype: latest, lists, parts, layout }: &'a mut LatestBuffer,
    ) -> Result<Self> {
        let mut checked = Self::UNUSED;
        parts.clear();
        for rank in 0..ranks {
            // SAFETY: the caller vouches for the lists.
            let (count, offset, handle) = unsafe {
                let handle = (!datatypes.is_null()).then(|| Datatype(mpi.abi().read_handle(datatypes, rank)));
                (counts.get(rank).and_then(|count| usize::try_from(count).ok()), offsets.get(rank), handle)
            };
            let ((count, offset), handle) = count.zip(offset).zip(handle).ok_or(Stop::Pass(INVALID))?;
            if count == 0 {
                checked.doubtful = checked.doubtful.or(datatypes::is_null(mpi, handle).then_some(handle));
                parts.push(Strided::run(0));
                continue;
            }
            let Description { shape, is_valid, layouts, .. } = &**latest.describe(mpi, handle)?;
            let first_byte = address.wrapping_offset(shape.first_byte.wrapping_add(offset as isize));
            if !is_valid || shape.size > 0 && (is_no_address(first_byte) || address.cast() == mpi.in_place())
            {
                return Err(Stop::Pass(INVALID));
            }
            checked.needs_host |= layouts.is_none();
            parts.push(match layouts {
                Some(layouts) => layouts.element.clone().repeat(count, shape.extent).shifted(offset as isize),
                None => Strided::run(shape.size.saturating_mul(count)),
            });
        }
        let is_dense = parts.iter().all(|part| part.as_run().is_some());
        let block = |rank: usize| Some((parts[rank].bytes(), parts[rank].as_run().unwrap_or(0)));
        let (counts, bytes, span) = lists.read(ranks, 1, is_dense, block).ok_or(Stop::Pass(INVALID))?;
        *layout = (!is_dense).then(|| Strided::sequence(parts.drain(..)));
        let buffer = Buffer {
            start: address.wrapping_offset(span.start),
            length: None,
            counts,
            layout: layout.as_ref(),
        };
        Ok(Self { buffer, bytes, reach: if is_dense { span.len() } else { 0 }, ..checked })
    }

    /// Whether two dense buffers have memory in common, or blocks among each other's.
    #[inline(always)]
    pub fn meets(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.buffer.start.addr(), other.buffer.start.addr());
        mine < theirs.wrapping_add(other.reach) && theirs < mine.wrapping_add(self.reach)
    }

    /// The addresses of a block that is counted in bytes and has a place of its own, if the buffer is dense.
    pub fn dense_block(&self, block: usize) -> Option<Range<usize>> {
        let (start, bytes) = match self.buffer.counts {
            Counts::Ragged { counts, displacements } => (displacements?[block], counts[block]),
            _ => (0, self.bytes),
        };
        let start = self.buffer.start.addr().wrapping_add(start);
        (self.reach > 0).then(|| start..start.wrapping_add(bytes))
    }

    /// The same blocks, back to back in `packed`.
    pub fn packed_in(&self, packed: &mut [u8]) -> Buffer<'a> {
        let counts = match self.buffer.counts {
            Counts::Ragged { counts, .. } => Counts::Ragged { counts, displacements: None },
            each => each,
        };
        Buffer { start: packed.as_mut_ptr(), length: None, counts, layout: None }
    }
}

impl Lists {
    /// Takes each block's count and place, and returns the bytes of data and the places that they lie between.
    /// MPI's displacements may be negative, and an empty block's may be anything.
    #[inline(always)]
    fn read(
        &mut self,
        ranks: usize,
        unit: usize,
        is_placed: bool,
        block: impl Fn(usize) -> Option<(usize, isize)>,
    ) -> Option<(Counts<'_>, usize, Range<isize>)> {
        if self.counts.len() != ranks {
            (self.counts, self.displacements) = (vec![0; ranks], vec![0; ranks]);
        }
        let (mut bytes, mut lowest, mut highest) = (0_usize, isize::MAX, isize::MIN);
        for (rank, (count, displacement)) in self.counts.iter_mut().zip(&mut self.displacements).enumerate() {
            let start;
            (*count, start) = block(rank)?;
            let length = count.checked_mul(unit)?;
            (bytes, *displacement) = (bytes.checked_add(length)?, start as usize);
            if is_placed && length > 0 {
                (lowest, highest) = (lowest.min(start), highest.max(start.checked_add_unsigned(length)?));
            }
        }
        let span = if lowest < highest { lowest..highest } else { 0..bytes as isize };
        if span.start != 0 {
            self.displacements.iter_mut().for_each(|at| *at = at.wrapping_sub(span.start as usize));
        }
        let displacements = is_placed.then_some(&self.displacements[..]);
        Some((Counts::Ragged { counts: &self.counts, displacements }, bytes, span))
    }
}
