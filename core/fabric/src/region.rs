//! Names for registered memory. They are plain values; the endpoint checks each use.

use std::ops::Range;

use fabcoll_fabric_sys as sys;

/// Who may do what with a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// This process sends and writes from it. The memory may be read-only, except on verbs while
    /// libfabric's registration cache is on, on `efa` with libfabric 1.18.1 to 2.4, and on `cxi` before 2.2.
    Source,
    /// This process also receives and reads into it.
    Local,
    /// As `Local`, and peers may read it.
    RemoteRead,
    /// As `Local`, and peers may write it.
    RemoteWrite,
    /// As `Local`, and peers may read and write it.
    RemoteReadWrite,
}

impl Access {
    pub(super) fn is_remote(self) -> bool {
        !matches!(self, Self::Source | Self::Local)
    }

    pub(super) fn flags(self) -> u64 {
        const SOURCE: u64 = sys::FI_SEND | sys::FI_WRITE;
        const LOCAL: u64 = SOURCE | sys::FI_RECV | sys::FI_READ;
        match self {
            Self::Source => SOURCE,
            Self::Local => LOCAL,
            Self::RemoteRead => LOCAL | sys::FI_REMOTE_READ,
            Self::RemoteWrite => LOCAL | sys::FI_REMOTE_WRITE,
            Self::RemoteReadWrite => LOCAL | sys::FI_REMOTE_READ | sys::FI_REMOTE_WRITE,
        }
    }
}

/// Memory that is registered with an [`Endpoint`](super::Endpoint).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    #[doc(hidden)]
    pub id: u32,
    /// Tells it from all other regions with this id, of any endpoint.
    pub(super) serial: u64,
    pub(super) start: usize,
    pub(super) remote: Remote,
}

impl Region {
    /// A part of the region, for an operation to use. The operation checks the bounds.
    pub fn buffer(&self, range: Range<usize>) -> Buffer {
        let start = self.start.saturating_add(range.start);
        Buffer { start, bytes: range.len(), region: Some(self.id), serial: Some(self.serial) }
    }

    /// What a peer needs in order to reach the first byte.
    pub fn remote(&self) -> Remote {
        self.remote
    }
}

/// A place in a peer's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// A pointer or an offset, as the provider wants it. Add to it to reach later bytes.
    pub address: u64,
    /// The region's key.
    pub key: u64,
}

/// The local memory of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub(super) start: usize,
    pub(super) bytes: usize,
    pub(super) region: Option<u32>,
    /// The region's, unless the buffer's maker has vouched for the memory.
    pub(super) serial: Option<u64>,
}

impl Buffer {
    /// Memory outside any region, for providers that do not [need one](super::Limits::needs_local_regions).
    ///
    /// # Safety
    /// Until each operation on it has completed or the endpoint has closed, the memory stays
    /// readable; and writable and otherwise unused, if it is received or read into. See
    /// [`close`](super::Endpoint::close) for when an endpoint has not closed.
    #[inline]
    pub unsafe fn unregistered(start: *mut u8, bytes: usize) -> Self {
        Self { start: start.expose_provenance(), bytes, region: None, serial: None }
    }

    /// Says which region covers it.
    #[doc(hidden)]
    #[inline]
    pub fn within(self, region: Option<u32>) -> Self {
        Self { region, ..self }
    }

    #[inline]
    pub(super) fn pointer(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }
}
