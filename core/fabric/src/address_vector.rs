//! The peers that an endpoint knows.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::handle::Handle;
use super::{Domain, Error, Provider, Result};

/// A peer in one endpoint's address vector. Peers are numbered from 0 in the order they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer(u32);

impl Peer {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug)]
pub(super) struct AddressVector {
    pub handle: Handle<sys::fid_av>,
    addresses: Vec<sys::fi_addr_t>,
}

impl AddressVector {
    /// # Safety
    /// It closes before `domain`.
    pub unsafe fn open(domain: &Domain, peers: usize) -> Result<Self> {
        let mut attributes = sys::fi_av_attr { type_: sys::FI_AV_TABLE, count: peers, ..Default::default() };
        // SAFETY: the domain is open and stays so.
        let handle = unsafe {
            Handle::open(&domain.provider, "fi_av_open", |out| {
                sys::fi_av_open(domain.handle.raw(), &mut attributes, out, null_mut())
            })
        }?;
        Ok(Self { handle, addresses: Vec::new() })
    }

    pub fn insert(&mut self, provider: &Provider, name: &[u8]) -> Result<Peer> {
        // libfabric takes no length, and reads as many bytes as the name's own start implies.
        let mut padded = vec![0u64; name.len().div_ceil(8) + 32];
        bytemuck::cast_slice_mut(&mut padded)[..name.len()].copy_from_slice(name);
        let mut address = sys::FI_ADDR_UNSPEC;
        // SAFETY: the vector is open, and the name is aligned, terminated and longer than any format.
        let inserted = unsafe {
            sys::fi_av_insert(self.handle.raw(), padded.as_ptr().cast(), 1, &mut address, 0, null_mut())
        };
        provider.check("fi_av_insert", if inserted == 0 { -sys::FI_EINVAL } else { inserted })?;
        self.addresses.push(address);
        Ok(Peer(self.addresses.len() as u32 - 1))
    }

    #[inline]
    pub fn address_of(&self, peer: Peer) -> Result<sys::fi_addr_t> {
        let address = self.addresses.get(peer.index()).copied();
        address.ok_or_else(|| Error::invalid("the peer belongs to another endpoint; add it to this one"))
    }
}
