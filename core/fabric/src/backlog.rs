//! Makes sure that a complete TCP send has left the process.
//!
//! When a socket is full, the TCP providers keep the rest of a send in a buffer of their own and
//! report it complete; it would stay there until our next poll, however far off. We normally turn
//! that buffer off. Where it is too late for that, a send that might end up there asks the peer for
//! an acknowledgement.

use super::table::Sent;
use super::{Peer, Provider};

/// What a connection's kernel buffers take at the least.
const KERNEL_ROOM: u64 = 48 << 10;
/// A bound on the provider's header.
const HEADER: u64 = 64;

#[derive(Debug)]
pub(super) struct Backlog {
    streams: Vec<Stream>,
    /// Only shorter sends can be kept back.
    kept_below: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Stream {
    posted: u64,
    acknowledged: u64,
}

impl Backlog {
    /// `None` if the provider keeps nothing back, or if every send is acknowledged anyway.
    pub fn needed_by(provider: &Provider) -> Option<Self> {
        let kept_below = (provider.row().staging?.bytes)(&provider.settings);
        (kept_below > 0 && provider.sent == Sent::Injected)
            .then_some(Self { streams: Vec::new(), kept_below })
    }

    pub fn add_peers(&mut self, count: usize) {
        self.streams.resize(self.streams.len() + count, Stream::default());
    }

    /// If `bytes` more need an acknowledgement, the position in the stream that it would confirm.
    pub fn mark_for(&self, peer: Peer, bytes: usize) -> Option<u64> {
        let stream = self.streams[peer.index()];
        let end = stream.posted + bytes as u64 + HEADER;
        (bytes < self.kept_below && end - stream.acknowledged > KERNEL_ROOM).then_some(end)
    }

    pub fn posted(&mut self, peer: Peer, bytes: usize) {
        self.streams[peer.index()].posted += bytes as u64 + HEADER;
    }

    pub fn acknowledged(&mut self, peer: Peer, mark: u64) {
        let stream = &mut self.streams[peer.index()];
        stream.acknowledged = stream.acknowledged.max(mark);
    }
}
