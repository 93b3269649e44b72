//! The operations that the executor sees. Each goes to the back end that reaches the peer.

use fabcoll_base::Result;

use crate::context::{Awaited, Context, Traffic};
use crate::counters::Counters;
use crate::envelope::{Envelope, Member, Unclaimed, Waker};
use crate::memory::{Arena, Memory, StagingId};
use crate::network::Network;
use crate::node::{INLINE_BYTES, Node, Sharing};
use crate::span::{Pass, Span};

/// While only the node is waited for, the network gets one poll in so many.
const POLLS_FOR_IDLE_NETWORK: u32 = 64;

/// One rank's way to all others.
pub struct Transport {
    pub(crate) context: Context,
    pub(crate) node: Node,
    /// There is none in a job on one node.
    pub(crate) network: Option<Box<Network>>,
    polls: u32,
}

/// Names a receive until it is released.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReceiveId {
    index: u32,
    is_on_node: bool,
}

/// Where a step's result is, from [`Transport::reserve`] until [`Transport::send`].
#[must_use]
pub struct Payload {
    /// Empty if every peer gets the result in another way.
    result: Span,
    /// Keeps `result`, if that is not the step's own memory.
    staging: Option<StagingId>,
    sharing: Sharing,
}

impl Transport {
    /// `rank` is this one, in the job.
    pub fn new(rank: usize, arena: Arena, node: Node, network: Option<Network>) -> Self {
        let (memory, counters) = (Memory::new(arena), Counters::default());
        let context = Context { rank: rank as u32, memory, counters, woken: Vec::new(), culprit: None };
        Self { context, node, network: network.map(Box::new), polls: 0 }
    }

    /// Makes first contact with `peers` of other nodes, if the provider would block in a later one. All ranks
    /// must then poll until all have returned from this.
    pub fn greet(&mut self, peers: impl Iterator<Item = u32>) -> Result<()> {
        self.network.as_mut().map_or(Ok(()), |network| network.greet(&mut self.context, peers))
    }

    #[inline]
    pub(crate) fn network(&mut self) -> (&mut Network, &mut Context) {
        (self.network.as_mut().expect("a job on several nodes has a network"), &mut self.context)
    }

    /// Begins to receive. `waker` is woken once, when the data is there.
    ///
    /// The data may go straight to `destination`. With a `stride`, the segments that are
    /// [`alike`](Envelope::alike) have theirs that far apart, and may be written from now on.
    #[inline(always)]
    pub fn receive(
        &mut self,
        envelope: &Envelope,
        destination: Option<Span>,
        stride: Option<u32>,
        waker: Waker,
    ) -> Result<ReceiveId> {
        let index = match envelope.peer.on_node {
            Some(peer) => self.node.receive(&mut self.context, peer, envelope, destination, waker)?,
            None => {
                let (network, context) = self.network();
                network.receive(context, envelope, destination, stride, waker)?
            }
        };
        Ok(ReceiveId { index, is_on_node: envelope.peer.on_node.is_some() })
    }

    /// Whether the provider fetches this from its sender once the receive is posted. It then usually needs no CTS, and
    /// no copy if it comes just before its receive.
    #[inline]
    pub fn is_offloaded(&self, envelope: &Envelope) -> bool {
        envelope.peer.on_node.is_none()
            && self.network.as_ref().is_some_and(|network| network.is_offloaded(envelope))
    }

    /// Where data that has arrived is. The span is good until the next receive is begun or released.
    #[inline(always)]
    pub fn data(&mut self, id: ReceiveId) -> Result<Span> {
        if id.is_on_node { self.node.data(id.index) } else { Ok(self.network().0.data(id.index)) }
    }

    /// Frees data that has been read. It comes before sending what was made of the data, since it fails if
    /// that may be spoilt. Returns whether `waker` will be woken once more, when the sender has been told.
    #[inline(always)]
    pub fn release(&mut self, id: ReceiveId, waker: Waker) -> Result<bool> {
        if id.is_on_node {
            return self.node.release(&mut self.context, id.index).map(|()| false);
        }
        let (network, context) = self.network();
        network.release(context, id.index, waker)
    }

    /// Adds to `pass` the targets from which its result will leave for these peers. `lasting` is a source or
    /// target that holds the result, and stays as it is until the sends are over. A pass that combines may be made to
    /// overwrite a source that was received.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        pass: &mut Pass,
        peers: &mut [Envelope],
        lasting: Option<Span>,
    ) -> Result<Payload> {
        let (bytes, mut readers) = (peers[0].bytes(), 0);
        let (mut is_read_back, mut needs_staging) = (false, false);
        for envelope in &*peers {
            match (envelope.peer.on_node, lasting) {
                (Some(_), _) if bytes > INLINE_BYTES => readers += 1,
                (_, None) => needs_staging = true,
                (Some(_), Some(_)) => is_read_back = true,
                (None, Some(span)) => {
                    let (network, context) = self.network();
                    is_read_back |= network.reads_back(bytes);
                    needs_staging |= !network.can_send_from(context, span)?;
                }
            }
        }
        let mut payload =
            Payload { result: lasting.unwrap_or_default(), staging: None, sharing: Sharing::Nothing };
        if needs_staging {
            let (staging, span) = self.context.memory.stage(bytes)?;
            (payload.staging, payload.result) = (Some(staging), span);
            pass.write(span);
        } else if is_read_back {
            pass.keep_in_cache(payload.result);
        }
        if readers > 0 {
            payload.sharing = self.node.share(&mut self.context, pass, peers, readers, lasting)?;
        }
        Ok(payload)
    }

    /// Whether these peers are better sent an output that is streamed than the input that it is a copy of. The
    /// input then needs no registration.
    #[inline]
    pub fn prefers_output(&self, peers: &[Envelope]) -> bool {
        let is_remote = |envelope: &Envelope| envelope.peer.on_node.is_none();
        peers.iter().all(is_remote)
            && peers
                .first()
                .zip(self.network.as_ref())
                .is_some_and(|(first, network)| !network.reads_back(first.bytes()))
    }

    /// Sends the result of a pass that has run. Returns how many times `waker` will be woken before the sends
    /// are over.
    #[inline(always)]
    pub fn send(&mut self, peers: &mut [Envelope], payload: Payload, waker: Waker) -> Result<u32> {
        let mut open = 0;
        for envelope in peers {
            let is_open = match envelope.peer.on_node {
                Some(peer) => self.node.send(
                    &mut self.context,
                    peer,
                    envelope,
                    payload.result,
                    payload.sharing,
                    waker,
                )?,
                None => {
                    let (network, context) = self.network();
                    network.send(context, envelope, payload.result, payload.staging, waker)?
                }
            };
            open += u32::from(is_open);
        }
        self.node.end_sharing(&self.context, payload.sharing);
        if let Some(staging) = payload.staging {
            self.context.memory.let_go(staging);
        }
        Ok(open)
    }

    /// Looks at the peers that something waits for, and says whether anything happened.
    #[inline(always)]
    pub fn poll(&mut self) -> Result<bool> {
        let moved = self.node.poll(&mut self.context)?;
        let Some(network) = &mut self.network else { return Ok(moved) };
        self.polls = self.polls.wrapping_add(1);
        let is_due = network.is_awaited() || !moved && self.polls.is_multiple_of(POLLS_FOR_IDLE_NETWORK);
        Ok(moved | (is_due && network.poll(&mut self.context)?))
    }

    /// Answers the network's peers before the caller works on so many bytes, so that their data moves meanwhile.
    #[inline(always)]
    pub fn poll_before(&mut self, bytes: usize) -> Result<()> {
        const LONG_WORK: usize = 32 << 10;
        if let Some(network) = self
            .network
            .as_mut()
            .filter(|network| bytes >= LONG_WORK && network.is_awaited() && network.has_handshakes(bytes))
        {
            network.poll(&mut self.context)?;
        }
        Ok(())
    }

    /// Drives the network although nothing may wait for it, and says whether anything happened.
    #[inline(never)]
    pub fn poll_network(&mut self) -> Result<bool> {
        let Some(network) = &mut self.network else { return Ok(false) };
        let moved = network.poll(&mut self.context)?;
        network.absorb_all(&mut self.context).map(|()| moved)
    }

    /// Whether the network should be polled although nothing waits for it, to get credits or buffers back.
    #[inline]
    pub fn needs_upkeep(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.needs_upkeep())
    }

    /// Whether something has been sent since the last call that may yet need this rank to poll.
    pub fn take_unconfirmed(&mut self) -> bool {
        self.network.as_mut().is_some_and(|network| network.take_unconfirmed())
    }

    /// Has [`take_unconfirmed`](Self::take_unconfirmed) say so again, since a peer may lack something.
    pub fn doubt_delivery(&mut self) {
        self.network.iter_mut().for_each(|network| network.doubt_delivery());
    }

    /// Whether [`take_unconfirmed`](Self::take_unconfirmed) would say so.
    #[inline]
    pub fn has_unconfirmed(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.has_unconfirmed())
    }

    /// What has become ready, oldest first. The caller empties it.
    #[inline]
    pub fn woken(&mut self) -> &mut Vec<Waker> {
        &mut self.context.woken
    }

    /// What waited for the transfer that the latest error is about, if that is known.
    pub fn culprit(&self) -> Option<Waker> {
        self.context.culprit
    }

    /// The running totals, to which the executor adds its own.
    #[inline]
    pub fn counters(&mut self) -> &mut Counters {
        &mut self.context.counters
    }

    /// Takes in all that the node's ranks have sent or acknowledged so far, awaited or not.
    pub fn sweep(&mut self) -> Result<()> {
        self.node.sweep(&mut self.context)
    }

    /// The packets that no transfer has claimed.
    pub fn unclaimed(&self) -> impl Iterator<Item = Unclaimed> {
        let on_node = self.node.unclaimed().map(|(peer, label)| Unclaimed { peer, label, is_reply: false });
        on_node.chain(self.network.iter().flat_map(|network| network.unclaimed()))
    }

    /// All that waits for a peer.
    pub fn awaited(&self) -> impl Iterator<Item = Awaited> {
        self.node.awaited().chain(self.network.iter().flat_map(|network| network.awaited()))
    }

    /// What has passed between this rank and `peer`.
    pub fn traffic(&self, peer: Member) -> Traffic {
        match (peer.on_node, &self.network) {
            (Some(peer), _) => self.node.traffic(peer),
            (None, network) => {
                network.as_ref().map(|network| network.traffic(peer.job_rank)).unwrap_or_default()
            }
        }
    }

    /// Packets sent over the fabric less those received, wrapping. The job's sum is those in flight.
    pub fn packet_balance(&self) -> u64 {
        self.network.as_ref().map_or(0, |network| network.packet_balance())
    }

    /// Ends every transfer. Afterwards nothing, here or elsewhere, writes to lent buffers or to `outputs`.
    pub fn abort(&mut self, outputs: impl IntoIterator<Item = Span>) -> Result<()> {
        self.node.abort();
        let closed = self.network.as_mut().map_or(Ok(()), |network| network.abandon());
        outputs.into_iter().fold(closed, |result, output| result.and(self.context.memory.withdraw(output)))
    }

    /// Closes the endpoint, once no peer needs it any more.
    pub fn close(&mut self) -> Result<()> {
        self.network.as_mut().map_or(Ok(()), |network| network.close())
    }
}
