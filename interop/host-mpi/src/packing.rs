//! `MPI_Pack` and `MPI_Unpack`, for any number of elements.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use crate::{Datatype, Error, Mpi, Result, Shape};

/// The most bytes that one call of `MPI_Pack` can count.
const PACK_LIMIT: usize = c_int::MAX as usize;

/// Elements in their own layout, as `MPI_Pack` and `MPI_Unpack` are told of them.
#[derive(Clone, Copy)]
struct Batch {
    address: *mut c_void,
    count: c_int,
    datatype: Datatype,
}

impl Mpi {
    /// Packs as many elements from `from` as fill `packed`.
    ///
    /// # Safety
    /// `from` is the address of that many readable elements of `shape`.
    pub unsafe fn pack(&self, shape: &Shape, from: *const c_void, packed: &mut [u8]) -> Result<()> {
        let to = packed.as_mut_ptr();
        self.in_batches(shape, from.cast_mut(), packed.len(), |batch, range| {
            let (to, room) = (to.wrapping_add(range.start).cast(), range.len() as c_int);
            // SAFETY: the batch lies within both buffers.
            unsafe {
                (self.support.pack)(
                    batch.address,
                    batch.count,
                    batch.datatype,
                    to,
                    room,
                    &mut 0,
                    self.alone(),
                )
            }
        })
    }

    /// Unpacks all the elements of `packed` to `to`, leaving its holes alone.
    ///
    /// # Safety
    /// `to` is the address of that many writable elements of `shape`.
    pub unsafe fn unpack(&self, shape: &Shape, packed: &[u8], to: *mut c_void) -> Result<()> {
        self.in_batches(shape, to, packed.len(), |batch, range| {
            let (from, length) = (packed[range.start..].as_ptr().cast(), range.len() as c_int);
            // SAFETY: the batch lies within both buffers.
            unsafe {
                (self.support.unpack)(
                    from,
                    length,
                    &mut 0,
                    batch.address,
                    batch.count,
                    batch.datatype,
                    self.alone(),
                )
            }
        })
    }

    /// Hands `convert` batches whose packed bytes fit an `int`, each with its place in the packed form.
    fn in_batches(
        &self,
        shape: &Shape,
        address: *mut c_void,
        bytes: usize,
        convert: impl Fn(Batch, Range<usize>) -> c_int,
    ) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        if shape.size > PACK_LIMIT {
            return Err(Error::TooLargeToPack(shape.size));
        }
        let (elements, most) = (bytes / shape.size, PACK_LIMIT / shape.size);
        (0..elements).step_by(most).try_for_each(|first| {
            let count = most.min(elements - first);
            let address = address.wrapping_byte_offset(first as isize * shape.extent);
            let batch = Batch { address, count: count as c_int, datatype: shape.datatype };
            let range = first * shape.size..(first + count) * shape.size;
            if !address.is_null() {
                return self.check(convert(batch, range));
            }
            let batch = self.off_bottom(batch)?;
            let converted = self.check(convert(batch, range));
            self.free_datatype(batch.datatype)?;
            converted
        })
    }

    /// Describes elements at `MPI_BOTTOM` from another address, since MPICH 4 refuses to pack from null.
    /// The caller frees the new datatype.
    fn off_bottom(&self, batch: Batch) -> Result<Batch> {
        const SHIFT: isize = 4096;
        let datatype = self.block_of(batch.datatype, batch.count, -SHIFT)?;
        Ok(Batch { address: batch.address.wrapping_byte_offset(SHIFT), count: 1, datatype })
    }
}
