//! What both back ends work with.

use fabcoll_base::Result;

use crate::counters::Counters;
use crate::envelope::{Envelope, Waker};
use crate::memory::Memory;
use crate::signature::Signature;
use crate::span::Span;

pub(crate) struct Context {
    /// This rank, in the job.
    pub rank: u32,
    pub memory: Memory,
    pub counters: Counters,
    pub woken: Vec<Waker>,
    /// What waited for the transfer that the latest error is about.
    pub culprit: Option<Waker>,
}

impl Context {
    /// Refuses a packet that has the transfer's key but comes from a different call.
    #[inline]
    pub fn check(
        &mut self,
        envelope: &Envelope,
        waker: Option<Waker>,
        signature: &Signature,
        length: u32,
    ) -> Result<()> {
        envelope.check(self.rank, signature, length).inspect_err(|_| self.culprit = waker)
    }
}

/// What [`Transport::peek`](crate::Transport::peek) has found.
pub enum Peek {
    /// The data, which is good until it is [consumed](crate::Transport::consume), a peek finds nothing or
    /// the transport is polled.
    Here(Span),
    /// Nothing yet.
    NotYet,
    /// Something that only a [posted receive](crate::Transport::receive) can deal with.
    Unusual,
}

/// Something that waits for a peer.
#[derive(Clone, Copy, Debug)]
pub struct Awaited {
    /// What will be woken.
    pub waker: Waker,
    /// In the job.
    pub peer: u32,
    /// Whether it waits for something that the peer has to send, and not only for the fabric.
    pub needs_word: bool,
}

/// How many packets and pieces of data have passed between two ranks. Both totals wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// To the peer, even if they have yet to leave.
    pub sent: u32,
    /// From the peer.
    pub received: u32,
}
