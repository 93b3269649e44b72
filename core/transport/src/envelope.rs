//! What names a transfer, at either of its ends.

use bytemuck::{Pod, Zeroable};
use fabcoll_base::{Error, ErrorKind, Result};

use crate::signature::Signature;

const _: () = assert!(cfg!(target_endian = "little"), "headers travel as they lie in memory");

/// A call may use the transport only once the call this many before it in its communicator has ended. So a
/// few bits of a sequence number tell the calls in flight apart.
pub const CALL_WINDOW: u64 = 64;

/// The [channel](Key::channel) of a message. Its sequence number counts the messages from one rank to the other.
pub const MESSAGE_CHANNEL: u32 = u32::MAX;

/// One rank of a communicator.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// Its rank in the job.
    pub job_rank: u32,
    /// The id that it gave the communicator.
    pub group: u16,
    /// Its index on this node, if it is here.
    pub on_node: Option<u16>,
}

/// Names one segment of one transfer, among all between two ranks in one direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Key {
    /// The id that the packet's addressee gave the communicator.
    pub group: u16,
    /// It wraps, which is safe because credits and the window keep a sender less than a lap ahead.
    pub segment: u16,
    /// Tells the call's transfers between the two ranks apart.
    pub channel: u32,
    /// The low bits of the call's number in its communicator. It is stored just before the key is read, and comes last
    /// so that it is read by itself: a wider load would wait until all earlier stores had reached their peers.
    pub sequence: u32,
}

/// What every packet about a transfer carries.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    /// What the packet is matched by.
    pub key: Key,
    /// What it is checked by.
    pub signature: Signature,
}

/// A packet that no transfer has claimed.
#[derive(Clone, Copy, Debug)]
pub struct Unclaimed {
    /// The job rank that it came from.
    pub peer: u32,
    /// What it is about.
    pub label: Label,
    /// Whether it comes from the transfer's receiver.
    pub is_reply: bool,
}

/// What a rank knows of one segment of one transfer, whichever end it is.
#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    /// The other end.
    pub peer: Member,
    /// As on packets to this rank.
    pub label: Label,
    /// The bytes in this segment.
    pub length: u32,
    /// How many segments, from this one on, are as long as the transfer's first.
    pub alike: u32,
    /// Whether the data that is about to be sent has been written into its destination already.
    pub(crate) is_placed: bool,
}

/// Names what waits for a transfer. [`Transport::woken`](crate::Transport::woken) hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waker(pub u64);

impl Envelope {
    /// For a transfer to or from `peer`.
    pub fn new(peer: Member, label: Label, length: u32, alike: u32) -> Self {
        Self { peer, label, length, alike, is_placed: false }
    }

    /// For a transfer with a job rank of another node that no step has asked for.
    pub(crate) fn unasked(peer: u32, label: Label, length: u32) -> Self {
        Self::new(Member { job_rank: peer, group: 0, on_node: None }, label, length, 0)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.length as usize
    }

    /// The label of a packet to the peer.
    #[inline(always)]
    pub(crate) fn outgoing(&self) -> Label {
        Label { key: Key { group: self.peer.group, ..self.label.key }, ..self.label }
    }

    /// Whether a packet that has the right key comes from the same call.
    #[inline(always)]
    pub(crate) fn agrees(&self, signature: &Signature, length: u32) -> bool {
        *signature == self.label.signature && length == self.length
    }

    /// Refuses a packet that has the right key but comes from a different call. `rank` is this one.
    #[inline]
    pub(crate) fn check(&self, rank: u32, signature: &Signature, length: u32) -> Result<()> {
        if self.agrees(signature, length) {
            Ok(())
        } else {
            Err(self.disagreement(rank as usize, signature, length))
        }
    }

    #[cold]
    fn disagreement(&self, rank: usize, signature: &Signature, theirs: u32) -> Error {
        let (peer, ours) = (self.peer.job_rank as usize, self.length);
        self.label.signature.difference(rank, signature, peer).unwrap_or_else(|| {
            let message = format!(
                "ranks differ in count: a piece has {ours} bytes on rank {rank} and {theirs} on rank {peer}"
            );
            Error::new(ErrorKind::Mismatch, message).blaming(peer)
        })
    }
}
