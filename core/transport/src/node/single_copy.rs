//! Reads another process's memory with `process_vm_readv`, which containers and Yama may forbid.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;

use super::postbox::ArenaOwner;
use crate::span::Span;

/// Lets the node's other ranks find this process.
pub(super) fn introduce(owner: &ArenaOwner) {
    owner.process.store(std::process::id(), Relaxed);
    owner.nonce.store(RandomState::new().hash_one(0), Relaxed);
    owner.nonce_address.store(owner.nonce.as_ptr().addr() as u64, Relaxed);
}

/// The owner's process id, if it can be read by that. In another PID namespace the id names another process.
pub(super) fn identify(owner: &ArenaOwner) -> Option<u32> {
    let (process, mut nonce) = (owner.process.load(Relaxed), [0; 8]);
    let is_read = read_bytes(process, owner.nonce_address.load(Relaxed), &mut nonce);
    (is_read && u64::from_ne_bytes(nonce) == owner.nonce.load(Relaxed)).then_some(process)
}

/// Fills `into` from `address` of `process`, and says whether that worked.
pub(super) fn read(process: u32, address: u64, mut into: Span) -> bool {
    read_bytes(process, address, into.write())
}

fn read_bytes(process: u32, address: u64, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
    // SAFETY: the call writes only to `into`, and the kernel checks the other process's range.
    unsafe { libc::process_vm_readv(process as libc::pid_t, &local, 1, &remote, 1, 0) == into.len() as isize }
}
