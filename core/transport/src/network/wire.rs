//! What the transport needs from a network: libfabric in a job, a seeded stand-in in tests.

use fabcoll_algorithms::Model;
use fabcoll_base::Result;
pub use fabcoll_fabric::{Posting, Remote};
use serde::{Deserialize, Serialize};

pub(super) const LONGEST_PACKET: usize = 1 << 20;
/// For memory that no peer writes to.
pub(super) const NOWHERE: Remote = Remote { address: 0, key: 0 };

/// An endpoint whose peers are numbered by their rank in the job.
///
/// Nothing is ordered: operations match and complete in any order. Any error is final, and the
/// transport answers it with [`abandon`](Self::abandon).
pub trait Wire: Send {
    /// What it can do and what it demands.
    fn abilities(&self) -> Abilities;

    /// The name of libfabric's provider.
    fn provider(&self) -> &str;

    /// The adapter of each rail.
    fn adapters(&self) -> Vec<String> {
        Vec::new()
    }

    /// The provider's costs and limits, for a job without a profile.
    fn costs(&self) -> Model;

    /// How many bytes the process may have registered, if that is limited.
    fn pinning_limit(&self) -> Option<usize> {
        None
    }

    /// Registers memory. A failure here is not final; its message names the limit that was hit.
    ///
    /// # Safety
    /// The memory stays mapped until it is deregistered or the wire is closed.
    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Registration>;

    /// Releases a region that no operation uses. Does nothing after `close`.
    fn deregister(&mut self, region: Registration) -> Result<()>;

    /// Lets receives that name `peer` match what it sends from now on. Sending to a peer does that too.
    fn expect_from(&mut self, _peer: usize) -> Result<()> {
        Ok(())
    }

    /// Sends a copy of at most `max_inject` bytes, with no `Event`. It may need later polls to leave.
    fn inject(&mut self, peer: usize, tag: u64, data: &[u8]) -> Result<Posting>;

    /// Posts a send under a tag of 48 bits. Once it is `Event::Done`, the message reaches the peer
    /// with no further call on this wire.
    ///
    /// # Safety
    /// `from` stays readable until `token` is done or the wire is closed.
    unsafe fn send(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting>;

    /// Like [`send`](Self::send), for a caller that will go on polling until the peer has answered.
    ///
    /// # Safety
    /// As for `send`.
    unsafe fn request(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting> {
        // SAFETY: the caller's promise.
        unsafe { self.send(peer, tag, from, token) }
    }

    /// Like [`send`](Self::send), for one message of two parts. It needs `Abilities::gathers`.
    ///
    /// # Safety
    /// As for `send`, for both parts.
    unsafe fn send_gathered(
        &mut self,
        peer: usize,
        tag: u64,
        parts: [LocalBuffer; 2],
        token: u32,
    ) -> Result<Posting>;

    /// Posts a receive for a message with exactly this tag, from `source` or else from any peer.
    ///
    /// # Safety
    /// `into` stays writable, and otherwise unused, until `token` is done or the wire is closed.
    unsafe fn receive(
        &mut self,
        source: Option<usize>,
        tag: u64,
        into: LocalBuffer,
        token: u32,
    ) -> Result<Posting>;

    /// Posts a one-sided write. A `notice` needs `Writes::WithNotice`, and is the peer's `Event::Landed`.
    ///
    /// # Safety
    /// As for `send`.
    unsafe fn write(
        &mut self,
        peer: usize,
        from: LocalBuffer,
        to: Remote,
        notice: Option<u32>,
        token: u32,
    ) -> Result<Posting>;

    /// Drives progress once and appends what happened. Allocates nothing.
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()>;

    /// Takes back every posted buffer and releases every region. May be called again.
    fn close(&mut self) -> Result<()>;

    /// Like `close`, for when transfers may have been cut short.
    fn abandon(&mut self) -> Result<()> {
        self.close()
    }
}

/// What a wire can do and what it demands.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Whether every [`LocalBuffer`] must name its region.
    pub needs_local_regions: bool,
    /// Whether read-only memory cannot be sent as it lies.
    pub needs_writable_sources: bool,
    pub writes: Writes,
    /// Whether a message arrives after the data of the writes that were posted to its peer before it.
    pub sends_follow_writes: bool,
    /// Whether a receive may name its source.
    pub matches_by_source: bool,
    /// Whether a long message that has no receive yet holds up those behind it.
    pub blocks_on_unexpected: bool,
    /// A message up to this long that has been accepted normally leaves without further polls.
    pub leaves_alone_up_to: usize,
    /// Whether a write of any length does.
    pub writes_leave_alone: bool,
    /// Whether a processor of this machine copies what is sent, and so wants that in its cache.
    pub copies_as_it_sends: bool,
    /// Whether a send may have two parts, which need no regions and may be read-only.
    pub gathers: bool,
    pub max_inject: usize,
    /// Longer data never travels inside a packet.
    pub longest_packet: usize,
    /// The longest send or write.
    pub max_message: usize,
    /// How many sends and writes may be open at once.
    pub max_transmits: usize,
    /// How many receives may be posted at once. The wire answers more with [`Posting::Later`].
    pub max_receives: usize,
    /// How many [`Event::Landed`] may be on their way here at once without overrunning the queue.
    pub max_notices: usize,
    /// The longest message that may be sent before its receive is posted.
    pub max_unexpected: usize,
    /// How many packets all peers together may have on their way here without being delayed.
    pub max_arrivals: usize,
    /// Whether first contact with a peer must be made while that peer is sure to poll.
    pub needs_greetings: bool,
}

/// How a peer learns that a write has landed. Each way can stand in for those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Writes {
    Unsupported,
    /// A message that is sent once the write is done arrives after the data.
    ThenSend,
    /// The wire can tell it.
    WithNotice,
}

/// Who may touch a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// This rank sends and writes from it. The memory may be read-only.
    Source,
    /// This rank also receives into it.
    Local,
    /// Peers may also write into it.
    Remote,
}

/// Registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    /// The wire's own handle.
    pub id: u32,
    /// What a peer writes to in order to reach the first byte.
    pub remote: Remote,
}

/// Memory of this rank that an operation uses.
#[derive(Clone, Copy, Debug)]
pub struct LocalBuffer {
    pub start: *mut u8,
    pub bytes: usize,
    /// The [`Registration::id`] that covers it.
    pub region: Option<u32>,
}

// SAFETY: the memory belongs to the transport, or is lent to it, and not to a thread.
unsafe impl Send for LocalBuffer {}

/// Something that [`Wire::poll`] saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// An operation ended. `bytes` is meaningful for receives only.
    Done { token: u32, bytes: usize },
    /// A peer's write is visible here.
    Landed(u32),
}

/// The place this many bytes further in.
pub(super) fn skip(place: Remote, bytes: usize) -> Remote {
    Remote { address: place.address + bytes as u64, ..place }
}
