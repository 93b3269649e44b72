//! Short sends that are reported complete, get lost, and are sent again only when their sender polls.

use std::collections::VecDeque;
use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

#[derive(Default)]
pub(super) struct Losses {
    lost: VecDeque<Message>,
    /// Each is its own context.
    resent: Vec<Vec<u8>>,
}

struct Message {
    data: Vec<u8>,
    peer: sys::fi_addr_t,
    tag: u64,
}

impl Losses {
    /// Longer sends are complete only once they are acknowledged.
    pub const LONGEST: usize = 1024;

    pub fn lose(&mut self, data: &[u8], peer: sys::fi_addr_t, tag: u64) {
        // Even an empty one needs an address of its own.
        let mut copy = Vec::with_capacity(data.len() + 1);
        copy.extend(data);
        self.lost.push_back(Message { data: copy, peer, tag });
    }

    /// Later sends wait behind them, as on a fabric that keeps packets in order.
    pub fn are_pending(&self) -> bool {
        !self.lost.is_empty()
    }

    /// # Safety
    /// `endpoint` is the real one, is open, and closes before this is dropped.
    pub unsafe fn resend(&mut self, endpoint: *mut sys::fid_ep) {
        while let Some(mut message) = self.lost.pop_front() {
            let buffer =
                sys::iovec { iov_base: message.data.as_mut_ptr().cast(), iov_len: message.data.len() };
            let tagged = sys::fi_msg_tagged {
                msg_iov: &buffer,
                desc: null_mut(),
                iov_count: 1,
                addr: message.peer,
                tag: message.tag,
                context: buffer.iov_base,
                ..Default::default()
            };
            // SAFETY: the caller's promise, and the data is kept until its completion.
            match unsafe { sys::fi_tsendmsg(endpoint, &tagged, sys::FI_COMPLETION) } {
                0 => self.resent.push(message.data),
                _ => return self.lost.push_front(message),
            }
        }
    }

    /// Takes a real completion if it is that of a message that was sent again.
    pub fn absorb(&mut self, entry: &sys::fi_cq_tagged_entry) -> bool {
        let position = self.resent.iter().position(|data| data.as_ptr().addr() == entry.op_context.addr());
        position.map(|position| self.resent.swap_remove(position)).is_some()
    }
}
