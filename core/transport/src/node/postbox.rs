//! Views of an arena: its postbox, and a peer's slots and buffers.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use fabcoll_base::system::memory_file::FileName;
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::mailbox::Mailbox;
use crate::memory::GRAIN;
use crate::span::{AreaId, Span};

/// The [`ArenaOwner`] has a page to itself; the mailboxes follow.
const FIRST_MAILBOX: usize = 4096;
/// Enough for a peer's slots, so that only shared buffers make a view grow.
const FIRST_VIEW: usize = 32 << 20;

/// The start of an arena: what its owner tells all, and a mailbox to each rank of the node.
pub(crate) struct Postbox {
    map: MmapRaw,
    readers: usize,
}

/// What a rank tells all of its node.
#[repr(C)]
pub(super) struct ArenaOwner {
    /// Set once it has failed, and so no longer vouches for memory that it lent.
    pub aborted: AtomicBool,
    /// Its process id, as it knows it.
    pub process: AtomicU32,
    /// The address, in its process, of the field after this one.
    pub nonce_address: AtomicU64,
    pub nonce: AtomicU64,
}

impl Postbox {
    pub(super) fn bytes(readers: usize) -> usize {
        (FIRST_MAILBOX + readers * size_of::<Mailbox>()).next_multiple_of(GRAIN)
    }

    pub(super) fn map(file: &File, readers: usize) -> io::Result<Self> {
        if file.metadata()?.len() < Self::bytes(readers) as u64 {
            return Err(io::Error::other("the arena is too short"));
        }
        Ok(Self { map: MmapOptions::new().len(Self::bytes(readers)).map_raw(file)?, readers })
    }

    #[inline]
    pub(super) fn owner(&self) -> &ArenaOwner {
        // SAFETY: the page is mapped for as long as `self`, and only ever used as these atomics.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// Maps the pages that the packets to `reader` will use. Before Linux 5.14 they come at their first use.
    pub fn warm_up(&self, reader: usize) {
        let start = FIRST_MAILBOX + reader * size_of::<Mailbox>();
        let _ = self.map.advise_range(Advice::PopulateWrite, start, Mailbox::USUAL_BYTES);
    }

    #[inline]
    pub fn mailbox(&self, reader: usize) -> &Mailbox {
        assert!(reader < self.readers);
        // SAFETY: the mapping is page-aligned and holds `readers` mailboxes. They consist of atomic
        // integers, so any contents and any sharing are valid.
        unsafe { &*self.map.as_ptr().add(FIRST_MAILBOX).cast::<Mailbox>().add(reader) }
    }
}

/// The arena of another rank of this node.
pub(crate) struct PeerArena {
    name: FileName,
    view: MmapRaw,
    /// Smaller views that pointers in use may still lead into.
    outgrown: Vec<MmapRaw>,
}

impl PeerArena {
    pub fn open(name: FileName, readers: usize) -> io::Result<(Self, Postbox)> {
        let file = name.open()?;
        let view = MmapOptions::new().len(FIRST_VIEW).map_raw(&file)?;
        Ok((Self { name, view, outgrown: Vec::new() }, Postbox::map(&file, readers)?))
    }

    /// The `bytes` that the peer has at `offset`. The span is valid for as long as `self`.
    #[inline]
    pub fn locate(&mut self, offset: u64, bytes: usize) -> io::Result<Span> {
        let end = (offset as usize).saturating_add(bytes);
        if end > self.view.len() {
            self.grow(end)?;
        }
        // SAFETY: the range is inside the view, and no view is unmapped before `self` is dropped.
        Ok(unsafe { Span::new(self.view.as_mut_ptr().add(offset as usize), bytes, AreaId::NONE) })
    }

    #[cold]
    fn grow(&mut self, end: usize) -> io::Result<()> {
        // Opened anew, since a descriptor kept for each of 128 peers would eat into the program's limit.
        let file = self.name.open()?;
        let length = file.metadata()?.len() as usize;
        if end > length {
            return Err(io::Error::other("the range lies outside the arena"));
        }
        let view = MmapOptions::new().len(length.next_power_of_two()).map_raw(&file)?;
        self.outgrown.push(std::mem::replace(&mut self.view, view));
        Ok(())
    }
}
