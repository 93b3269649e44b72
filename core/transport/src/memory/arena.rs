//! This rank's shared memory.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use fabcoll_base::system::memory_file::{self, FileName};
use memmap2::{MmapOptions, MmapRaw};

use super::extents::Extents;

/// A multiple of every page size in use.
pub(crate) const GRAIN: usize = 64 << 10;

/// A file that starts with this rank's mailboxes and grows to hold its slots and shared buffers.
pub struct Arena {
    file: File,
    length: u64,
    extents: Extents,
}

/// A zeroed, mapped part of this rank's arena.
pub(super) struct Extent {
    map: MmapRaw,
    offset: u64,
    is_private: Cell<bool>,
}

impl Arena {
    /// Makes an arena whose first `reserved` bytes are never handed out.
    pub(crate) fn new(reserved: usize) -> io::Result<Self> {
        let file = memory_file::create()?;
        let length = reserved as u64;
        file.set_len(length)?;
        Ok(Self { file, length, extents: Extents::starting_at(length) })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// What peers open it by.
    pub fn name(&self) -> io::Result<FileName> {
        FileName::of(&self.file)
    }

    /// Maps at least `bytes`. Pages appear as they are first touched.
    pub(super) fn take(&mut self, bytes: usize) -> io::Result<Extent> {
        // The file is sparse, so the kernel would agree to any size and kill the process later.
        if bytes / system_value(libc::_SC_PAGESIZE) > system_value(libc::_SC_PHYS_PAGES) {
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, "the machine has less memory than that"));
        }
        let bytes = bytes.max(1).next_multiple_of(system_value(libc::_SC_PAGESIZE));
        let offset = self.extents.take(bytes as u64);
        let map = self.map(offset, bytes).inspect_err(|_| self.extents.give_back(offset, bytes as u64))?;
        Ok(Extent { map, offset, is_private: Cell::new(false) })
    }

    fn map(&mut self, offset: u64, bytes: usize) -> io::Result<MmapRaw> {
        let end = offset + bytes as u64;
        if end > self.length {
            self.file.set_len(end)?;
            self.length = end;
        }
        MmapOptions::new().offset(offset).len(bytes).map_raw(&self.file)
    }

    /// Frees the pages, in every process that maps them.
    pub(super) fn give_back(&mut self, extent: Extent) {
        let (offset, bytes) = (extent.offset, extent.bytes() as u64);
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the call takes no pointer, and the range is the extent's, which we own.
        let punched = unsafe { libc::fallocate(self.file.as_raw_fd(), mode, offset as _, bytes as _) };
        // A range that could not be cleared is not handed out again.
        if punched == 0 {
            self.extents.give_back(offset, bytes);
        }
    }

    /// Swaps the extent's pages for private copies, so that no peer can write to them any more.
    pub(super) fn make_private(&self, extent: &Extent) -> io::Result<()> {
        // A second mapping would show the file again, with whatever peers have written since.
        if extent.is_private.replace(true) {
            return Ok(());
        }
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
        let (start, file) = (extent.start().cast(), self.file.as_raw_fd());
        // SAFETY: this replaces the extent's own mapping, in one step, by one with the same contents.
        let mapped =
            unsafe { libc::mmap(start, extent.bytes(), protection, flags, file, extent.offset as _) };
        if mapped == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // A private page follows the file until it is written to.
        extent.touch();
        Ok(())
    }
}

impl Extent {
    pub fn start(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    /// Where peers find the first byte.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Writes to every page without changing it, which places it in this rank's NUMA domain.
    pub fn touch(&self) {
        for page in (0..self.bytes()).step_by(4096) {
            // SAFETY: the byte is inside the mapping, and an atomic exchange loses no other write.
            let byte = unsafe { std::sync::atomic::AtomicU8::from_ptr(self.start().add(page)) };
            let order = std::sync::atomic::Ordering::Relaxed;
            let _ = byte.fetch_update(order, order, Some);
        }
    }
}

fn system_value(name: i32) -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) as usize }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn a_private_extent_never_shows_a_peers_write() {
        let mut arena = Arena::new(0).unwrap();
        let extent = arena.take(1).unwrap();
        arena.make_private(&extent).unwrap();
        arena.file.write_all_at(&[1], extent.offset()).unwrap();
        arena.make_private(&extent).unwrap();
        // SAFETY: the extent is mapped, and nothing writes to it.
        assert_eq!(unsafe { extent.start().read() }, 0);
    }
}
