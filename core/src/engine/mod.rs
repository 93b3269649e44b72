//! The one engine that runs every plan.
//!
//! A call is checked and bound to a cached plan (`prepare`), and then advanced
//! (`call`) a segment (`frame`) and a step (`step`) at a time. Steps reach their peers through `node` or
//! `network`. Nothing here waits, sleeps or locks: that is left to `job`.
//!
//! A short call usually follows a computation that has emptied the caches, so its time goes into fetching
//! code. What such a call runs on one node is therefore inlined into one function, and all else kept out.

mod arguments;
mod binding;
mod buffers;
mod caches;
mod call;
mod counters;
mod fingerprint;
mod frame;
mod group;
mod header;
mod life;
mod memory;
pub(crate) mod network;
mod node;
mod observed;
mod plan_cache;
mod pool;
mod prepare;
mod signature;
mod stall;
mod step;

use std::ops::Range;

use fabcoll_algorithms::Selector;

pub(crate) use caches::Caches;
use call::OpenCall;
pub use counters::Counters;
pub(crate) use group::{GroupId, Groups, Member, later};
pub(crate) use header::PROTOCOL_VERSION;
use life::Life;
use memory::Memory;
use network::NetworkLink;
pub(crate) use node::NodeLink;
pub(crate) use stall::{Patience, Stall};

use crate::Result;
use crate::observe::Recorder;
use crate::shm::Arena;

/// How often, in calls, a rank looks for messages that no call will ever claim. That is soon enough
/// to remember the call that they were meant for, and so to say what differed.
const AUDIT_INTERVAL: u64 = group::HISTORY as u64 / 2;

/// Names a prepared call until it is released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId(usize);

pub(crate) struct Engine {
    /// In the job.
    rank: usize,
    pub groups: Groups,
    pub selector: Selector,
    links: Links,
    calls: Vec<OpenCall>,
    /// Latest last.
    released: Vec<CallId>,
    /// The call that was prepared last.
    latest: Option<CallId>,
    /// Oldest first.
    running: Vec<CallId>,
    spare_blocks: Vec<Vec<Range<usize>>>,
    life: Life,
}

// SAFETY: the pointers inside lead to mappings that the engine owns, and to buffers that callers have lent
// it for the length of a call. Neither belongs to a thread.
unsafe impl Send for Engine {}

/// What steps work with, apart from their own call.
struct Links {
    node: NodeLink,
    /// There is none in a job on one node.
    network: Option<NetworkLink>,
    memory: Memory,
    counters: Counters,
    recorder: Option<Box<Recorder>>,
    caches: Caches,
    /// Whether a step has begun a long send in this turn. Its data leaves in an extra turn, when the steps
    /// beside it have sent their grants. Those would otherwise queue behind the data, and the two
    /// directions of an exchange would run one after the other.
    holds_long_data: bool,
    /// The addresses of the step that is firing.
    sources: Vec<*const u8>,
    targets: Vec<*mut u8>,
}

impl Links {
    #[inline]
    fn fabric(&mut self) -> (&mut NetworkLink, &mut Memory, &mut Counters) {
        let network = self.network.as_mut().expect("a job on several nodes has a network");
        (network, &mut self.memory, &mut self.counters)
    }
}

impl Engine {
    pub fn new(
        rank: usize,
        arena: Arena,
        node: NodeLink,
        network: Option<NetworkLink>,
        selector: Selector,
        caches: Caches,
    ) -> Self {
        let (memory, counters) = (Memory::new(arena), Counters::default());
        Self {
            rank,
            groups: Groups::default(),
            selector,
            links: Links {
                node,
                network,
                memory,
                counters,
                recorder: None,
                caches,
                holds_long_data: false,
                sources: Vec::new(),
                targets: Vec::new(),
            },
            calls: Vec::new(),
            released: Vec::new(),
            latest: None,
            running: Vec::new(),
            spare_blocks: Vec::new(),
            life: Life::default(),
        }
    }

    /// Numbers a call that is not running, and lets `progress` run it.
    #[inline(always)]
    pub fn start(&mut self, id: CallId) -> Result<()> {
        let call = &mut self.calls[id.0];
        let sequence = self.groups.number(call.group, call.binding.signature);
        (call.binding.sequence, call.has_failed) = (sequence, false);
        if let Some(recorder) = &mut self.links.recorder {
            call.record_start(recorder);
        }
        if !call.is_empty {
            call.rewind();
            self.running.push(id);
        }
        if sequence % AUDIT_INTERVAL == AUDIT_INTERVAL - 1 { self.audit() } else { Ok(()) }
    }

    /// Gives every running call a turn, and says whether anything happened.
    #[inline]
    pub fn progress(&mut self) -> Result<bool> {
        let (mut turn, mut moved, mut needs_network) = (0, false, false);
        while let Some(&id) = self.running.get(turn) {
            let call = &mut self.calls[id.0];
            match call.advance(&mut self.links) {
                Ok(advanced) => moved |= advanced,
                Err(error) => return Err(error.within(self.describe(id))),
            }
            if call.is_running {
                needs_network |= call.uses_network();
                turn += usize::from(!std::mem::take(&mut self.links.holds_long_data));
            } else {
                if turn + 1 == self.running.len() {
                    self.running.pop();
                } else {
                    self.running.remove(turn);
                }
                self.finish(id)?;
            }
        }
        Ok(moved | (needs_network && self.poll_network()?))
    }

    #[inline(never)]
    pub fn poll_network(&mut self) -> Result<bool> {
        let Links { network, memory, .. } = &mut self.links;
        network.as_mut().filter(|_| self.life.is_usable()).map_or(Ok(false), |network| network.poll(memory))
    }

    #[inline]
    fn finish(&mut self, id: CallId) -> Result<()> {
        if let Some(recorder) = &mut self.links.recorder {
            self.calls[id.0].record_end(recorder);
        }
        let binding = &mut self.calls[id.0].binding;
        if let Some(block) = binding.moves_to_start.clone().filter(|block| !block.is_empty()) {
            // SAFETY: the block is within the output, which is the call's until it ends.
            unsafe { binding.output.start.copy_from(binding.output.start.add(block.start), block.len()) };
        }
        if binding.persistent { Ok(()) } else { self.links.unregister(binding) }
    }

    #[inline]
    pub fn is_running(&self, id: CallId) -> bool {
        self.calls[id.0].is_running
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn counters(&self) -> Counters {
        self.links.counters
    }

    /// A running call, in words.
    #[cold]
    fn describe(&mut self, id: CallId) -> String {
        let call = &self.calls[id.0];
        let ordinal = self.groups.ordinal(call.group, call.binding.sequence);
        format!("{} (call {ordinal} on its communicator)", call.binding.signature.name())
    }
}
