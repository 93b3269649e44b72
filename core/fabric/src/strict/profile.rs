//! The strictest form of each provider, from its manual page and source in libfabric 1.17 to 2.6.

use fabcoll_fabric_sys::{
    FI_ASYNC_IOV, FI_CONTEXT, FI_CONTEXT2, FI_MR_ALLOCATED, FI_MR_ENDPOINT, FI_MR_LOCAL, FI_MR_PROV_KEY,
    FI_MR_VIRT_ADDR, FI_RMA,
};

use crate::info::Attributes;

#[derive(Debug)]
pub(super) struct Profile {
    pub name: &'static str,
    pub mr_mode: i32,
    pub mode: u64,
    pub key_bytes: usize,
    pub tag_bits: u32,
    /// What it reports, which need not mean that writes can carry any.
    pub cq_data_bytes: usize,
    pub has_write_with_data: bool,
    pub has_rma: bool,
    pub max_message: usize,
    /// No more than TCP underneath can take.
    pub max_inject: usize,
    /// The depth of the transmit queue and of the receive queue.
    pub depth: usize,
}

const LENIENT: Profile = Profile {
    name: "",
    mr_mode: 0,
    mode: 0,
    key_bytes: 8,
    tag_bits: 63,
    cq_data_bytes: 4,
    has_write_with_data: true,
    has_rma: true,
    max_message: u32::MAX as usize,
    max_inject: 64,
    depth: 256,
};

pub(super) static PROFILES: [Profile; 6] = [
    Profile {
        name: "cxi",
        mr_mode: FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
        tag_bits: 48,
        cq_data_bytes: 8,
        has_write_with_data: false,
        ..LENIENT
    },
    Profile {
        name: "efa",
        mr_mode: FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
        mode: FI_CONTEXT2,
        key_bytes: 4,
        ..LENIENT
    },
    Profile {
        name: "psm3",
        mode: FI_CONTEXT,
        tag_bits: 60,
        cq_data_bytes: 0,
        has_write_with_data: false,
        ..LENIENT
    },
    Profile {
        name: "opx",
        mode: FI_CONTEXT2 | FI_ASYNC_IOV,
        key_bytes: 2,
        max_inject: 16,
        has_write_with_data: false,
        ..LENIENT
    },
    Profile { name: "lnx", has_rma: false, has_write_with_data: false, ..LENIENT },
    // No real provider: every duty that can hold at once, with small queues and short messages.
    Profile {
        name: "cramped",
        mr_mode: FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_ENDPOINT,
        mode: FI_CONTEXT2 | FI_ASYNC_IOV,
        key_bytes: 2,
        tag_bits: 48,
        max_message: 256 << 10,
        depth: 32,
        ..LENIENT
    },
];

impl Profile {
    pub fn disguise(&self, attributes: Attributes) {
        if !self.has_rma {
            *attributes.caps &= !FI_RMA;
        }
        *attributes.mode = self.mode;
        attributes.domain.mr_mode = self.mr_mode;
        attributes.domain.mr_key_size = self.key_bytes;
        attributes.domain.cq_data_size = self.cq_data_bytes;
        attributes.endpoint.mem_tag_format = (1 << self.tag_bits) - 1;
        attributes.endpoint.max_msg_size = self.max_message;
        attributes.transmit.msg_order = 0;
        attributes.transmit.inject_size = self.max_inject;
        attributes.transmit.size = self.depth;
        attributes.receive.size = self.depth;
    }

    pub fn demands(&self, duty: i32) -> bool {
        self.mr_mode & duty != 0
    }

    /// How much of an operation's context the provider may overwrite.
    pub fn scratch_bytes(&self) -> usize {
        match self.mode {
            mode if mode & FI_CONTEXT2 != 0 => usize::BITS as usize,
            mode if mode & FI_CONTEXT != 0 => 4 * size_of::<usize>(),
            _ => 0,
        }
    }
}
