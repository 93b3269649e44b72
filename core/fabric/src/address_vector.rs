//! The peers that an endpoint knows.

use std::num::NonZeroU32;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::{Domain, Error, Peer, Provider, Result};

static VECTORS_OPENED: AtomicU32 = AtomicU32::new(0);

#[derive(Debug)]
pub(super) struct AddressVector {
    pub handle: Handle<sys::fid_av>,
    serial: NonZeroU32,
    peers: u32,
}

impl AddressVector {
    /// # Safety
    /// It closes before `domain`.
    pub unsafe fn open(domain: &Domain, peers: usize) -> Result<Self> {
        let type_ = domain.provider.address_vector_type;
        let mut attributes = sys::fi_av_attr { type_, count: peers, ..Default::default() };
        // SAFETY: the domain is open and stays so.
        let handle = unsafe {
            Handle::open(&domain.provider, "fi_av_open", |out| {
                sys::fi_av_open(domain.handle.raw(), &mut attributes, out, null_mut())
            })
        }?;
        let serial = NonZeroU32::MIN.saturating_add(VECTORS_OPENED.fetch_add(1, Ordering::Relaxed));
        Ok(Self { handle, serial, peers: 0 })
    }

    /// Inserts names of one length, in one call.
    pub fn insert(&mut self, provider: &Provider, names: &[&[u8]]) -> Result<Vec<Peer>> {
        // libfabric takes no length, and reads as many bytes as its format or a name's own start implies.
        let joined = names.concat();
        let mut padded = vec![0u64; joined.len().div_ceil(8) + 32 * names.len()];
        bytemuck::cast_slice_mut(&mut padded)[..joined.len()].copy_from_slice(&joined);
        let mut addresses = vec![sys::FI_ADDR_UNSPEC; names.len()];
        // SAFETY: the vector is open, and the names are aligned, terminated and longer than any format.
        let inserted = unsafe {
            let (names, count) = (padded.as_ptr().cast(), names.len());
            sys::fi_av_insert(self.handle.raw(), names, count, addresses.as_mut_ptr(), 0, null_mut())
        };
        let is_short = (0..names.len() as i32).contains(&inserted);
        provider.check("fi_av_insert", if is_short { -sys::FI_EINVAL } else { inserted })?;
        let (indices, owner) = (self.peers.., self.serial);
        self.peers += names.len() as u32;
        Ok(addresses
            .into_iter()
            .zip(indices)
            .map(|(address, index)| Peer { address, index, owner })
            .collect())
    }

    #[inline]
    pub fn address_of(&self, peer: Peer) -> Result<sys::fi_addr_t> {
        if peer.owner == self.serial {
            Ok(peer.address)
        } else {
            Err(Error::invalid("the peer belongs to another endpoint; add it to this one"))
        }
    }
}
