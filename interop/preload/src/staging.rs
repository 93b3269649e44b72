//! Packed copies of whole buffers, for the few calls that fabcoll cannot run in the program's own.

use std::ffi::c_void;
use std::sync::Arc;

use fabcoll::raw::Call;
use fabcoll_host_mpi::{Basic, Datatype, Mpi, Result, Shape};

use crate::arguments::{Blocks, Side};
use crate::checked::Checked;
use crate::datatypes::{self, Description};
use crate::gpu;
use crate::tick::Tick;

/// The copies that stand in for a call's buffers.
pub struct Staging {
    pub input: Option<Packed>,
    pub output: Option<Packed>,
    reads_output: bool,
    writes_output: bool,
}

impl Staging {
    /// Copies what needs it, or else `everything`.
    ///
    /// # Safety
    /// The call's lists are still there. Its buffers stay as long as this is used.
    pub unsafe fn new(call: &Checked, everything: bool) -> Result<Self> {
        // The peers cannot know of a runtime loaded since they last asked, so this rank stays with them, and
        // lets the host reach its buffers.
        let everything = everything || gpu::may_hold_buffers(Tick::now());
        let (input, output) = (call.input.zip(call.roles.input), call.output);
        let mut copies_output = everything || output.needs_host;
        let mut copies_input = everything || input.is_some_and(|(input, _)| input.needs_host);
        if call.overlaps && !copies_input && !copies_output {
            copies_input = input.is_some_and(|(input, _)| input.bytes < output.bytes);
            copies_output = !copies_input;
        }
        let packed = |side: Option<Side>, blocks| {
            // SAFETY: the caller's promise.
            side.map(|side| unsafe { Packed::new(call, side, blocks) }).transpose()
        };
        Ok(Self {
            input: packed(call.roles.input.filter(|_| copies_input), call.blocks[0])?,
            output: packed(copies_output.then_some(call.roles.output), call.blocks[1])?,
            reads_output: call.roles.reads_output,
            writes_output: call.roles.writes_output,
        })
    }

    /// The call on these copies.
    pub fn raw<'a>(&mut self, call: &Checked<'a>) -> Call<'a> {
        let mut raw = call.raw();
        if let Some((region, packed)) = call.input.zip(self.input.as_mut()) {
            raw.input = Some(region.packed_in(&mut packed.bytes));
        }
        if let Some(packed) = &mut self.output {
            raw.output = call.output.packed_in(&mut packed.bytes);
        }
        raw
    }

    /// Copies in what the call reads.
    pub fn fill(&mut self) -> Result<()> {
        self.input
            .iter_mut()
            .chain(self.output.as_mut().filter(|_| self.reads_output))
            .try_for_each(Packed::fill)
    }

    /// Copies out what the call wrote.
    pub fn drain(&self) -> Result<()> {
        self.output
            .as_ref()
            .filter(|_| self.writes_output)
            .map_or(Ok(()), |output| output.write(&output.bytes))
    }
}

/// A buffer of the program's, and room for its blocks back to back. It needs none of the call's handles.
pub struct Packed {
    mpi: &'static Mpi,
    blocks: Vec<Block>,
    pub bytes: Vec<u8>,
}

struct Block {
    address: *mut c_void,
    bytes: usize,
    datatype: Arc<Description>,
    /// A copy of the datatype, which the program may free, if the host is to do the packing.
    for_host: Option<Shape>,
}

impl Packed {
    /// # Safety
    /// As for [`Staging::new`]; `side` is one of the call's roles, and has so many `blocks`.
    pub unsafe fn new(call: &Checked, side: Side, blocks: usize) -> Result<Self> {
        let mut packed = Self { mpi: call.mpi, blocks: Vec::new(), bytes: Vec::new() };
        let (mpi, is_placed) = (call.mpi, side.lists()[1].is_some());
        // SAFETY: the caller vouches for the lists.
        let place_of = |rank| unsafe {
            match side.blocks {
                _ if is_placed => (side.start_of(rank), side.count_of(rank)),
                Blocks::One(count) => (0, count),
                _ => (0, side.start_of(blocks)),
            }
        };
        for rank in 0..if is_placed { blocks } else { 1 } {
            let (start, count @ 1..) = place_of(rank) else { continue };
            let (datatype, is_typed) = match (side.blocks, call.bound) {
                (_, Some(bound)) => (bound.datatype.clone(), false),
                (Blocks::Typed { datatypes, .. }, _) => {
                    // SAFETY: as above.
                    let handle = Datatype(unsafe { mpi.abi().read_handle(datatypes, rank) });
                    (datatypes::describe(mpi, handle)?.0, true)
                }
                _ => (datatypes::describe(mpi, side.datatype)?.0, false),
            };
            let Shape { size, extent, .. } = datatype.shape;
            let address =
                side.address.wrapping_byte_offset(start as isize * if is_typed { 1 } else { extent });
            packed.blocks.push(Block::new(mpi, address, count as usize * size, datatype)?);
        }
        packed.bytes = vec![0; packed.blocks.iter().map(|block| block.bytes).sum()];
        Ok(packed)
    }

    pub fn fill(&mut self) -> Result<()> {
        let mut rest = &mut self.bytes[..];
        self.blocks.iter().try_for_each(|block| {
            let packed = rest.split_off_mut(..block.bytes).unwrap_or_default();
            // SAFETY: `new` was promised the buffer.
            unsafe { block.pack(self.mpi, packed) }
        })
    }

    /// Copies packed blocks to the program's buffer, which the call must be allowed to write.
    pub fn write(&self, mut bytes: &[u8]) -> Result<()> {
        self.blocks.iter().try_for_each(|block| {
            // SAFETY: `new` was promised the buffer.
            unsafe { block.unpack(self.mpi, bytes.split_off(..block.bytes).unwrap_or_default()) }
        })
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        for shape in self.blocks.iter().filter_map(|block| block.for_host) {
            self.mpi.free_datatype(shape.datatype).ok();
        }
    }
}

impl Block {
    fn new(mpi: &Mpi, address: *mut c_void, bytes: usize, datatype: Arc<Description>) -> Result<Self> {
        let mut block = Self { address, bytes, datatype, for_host: None };
        let original = match block.datatype.layouts.as_ref().map(|layouts| layouts.array.as_run()) {
            Some(_) if !gpu::may_hold_buffers(Tick::now()) => return Ok(block),
            // As bytes, an element may be of any length.
            Some(Some(offset)) => {
                block.address = address.wrapping_byte_offset(offset);
                mpi.datatype(Basic::Byte)
            }
            _ => block.datatype.shape.datatype,
        };
        block.for_host = Some(Shape { datatype: mpi.block_of(original, 1, 0)?, ..mpi.shape(original)? });
        Ok(block)
    }

    unsafe fn pack(&self, mpi: &Mpi, packed: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the block. Padded elements have their datatype's own layout.
        unsafe {
            match &self.for_host {
                None => self.datatype.pack(mpi, self.address, packed),
                Some(shape) if self.datatype.is_padded => {
                    self.convey(mpi, shape, self.address, packed.as_mut_ptr().cast())
                }
                Some(shape) => mpi.pack(shape, self.address, packed),
            }
        }
    }

    unsafe fn unpack(&self, mpi: &Mpi, packed: &[u8]) -> Result<()> {
        // SAFETY: as in `pack`.
        unsafe {
            match &self.for_host {
                None => self.datatype.unpack(mpi, packed, self.address),
                Some(shape) if self.datatype.is_padded => {
                    self.convey(mpi, shape, packed.as_ptr().cast(), self.address)
                }
                Some(shape) => mpi.unpack(shape, packed, self.address),
            }
        }
    }

    /// Has the host copy this block's elements, without their padding.
    unsafe fn convey(&self, mpi: &Mpi, shape: &Shape, from: *const c_void, to: *mut c_void) -> Result<()> {
        let mut between = vec![0; self.bytes / self.datatype.shape.size * shape.size];
        // SAFETY: the caller vouches for both arrays.
        unsafe {
            mpi.pack(shape, from, &mut between)?;
            mpi.unpack(shape, &between, to)
        }
    }
}
