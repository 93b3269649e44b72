//! The price of one round of transfers.

use super::{Cost, Model, Price};

/// A rank sends some messages and receives some, all of one length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Round {
    sent: f64,
    received: f64,
    bytes: f64,
    published: bool,
    reducing: bool,
    /// What writing a slot takes, as a share of a copy.
    copied: f64,
    packed: bool,
}

impl Round {
    pub fn new(sent: usize, received: usize, bytes: f64) -> Self {
        let (sent, received) = (sent as f64, received as f64);
        Self { sent, received, bytes, published: false, reducing: false, copied: 1.0, packed: false }
    }

    /// As many messages each way.
    pub fn exchange(peers: usize, bytes: f64) -> Self {
        Self::new(peers, peers, bytes)
    }

    /// All peers are sent the same data.
    pub fn published(self) -> Self {
        Self { published: true, ..self }
    }

    /// What arrives is combined with a local value.
    pub fn reducing(self) -> Self {
        Self { reducing: true, ..self }
    }

    /// What is sent is the result of that combination, which is written straight to where it leaves from.
    pub fn relayed(self) -> Self {
        Self { copied: if self.received > 0.0 { 0.0 } else { 1.0 }, ..self.reducing() }
    }

    /// What is sent is a result that the rank also keeps. It is written over the message that it is made from, which
    /// takes a copy's stores but not its loads.
    pub fn overwriting(self) -> Self {
        Self { copied: 0.5, ..self }
    }

    /// The messages are not contiguous.
    pub fn packed(self) -> Self {
        Self { packed: true, ..self }
    }
}

/// The counterpart of a group in costs: how many ranks, and what lies between them.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pub size: usize,
    pub(super) model: &'a Model,
    pub(super) medium: Medium,
    /// The length of the call's buffers.
    pub(super) buffer_bytes: usize,
    /// What the operands from a leader's own node add to its step in a tree of leaders, in seconds.
    pub(super) for_own_node: f64,
    /// How many times as long as the data the partial results are that it combines.
    pub(super) partial_width: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Medium {
    /// Shared memory, read this many times slower than within a NUMA domain.
    Memory { distance: f64 },
    /// The network, where a link carries `sharing` times one rank's traffic, and the model's `contention`
    /// applies or is 0.
    Network { sharing: f64, contention: f64 },
    /// A ring through all ranks, node after node, of whose edges this share crosses the network.
    Ring { crossing: f64 },
}

impl Team<'_> {
    /// The same team, where a link carries `sharing` times one rank's traffic.
    pub fn sharing_links(mut self, sharing: f64) -> Self {
        if let Medium::Network { contention, .. } = self.medium {
            self.medium = Medium::Network { sharing, contention };
        }
        self
    }

    /// The same team, where each rank only ever sends to the next, so that a link has one peer.
    pub fn in_line(mut self) -> Self {
        if let Medium::Network { contention, .. } = &mut self.medium {
            *contention = 0.0;
        }
        self
    }

    pub fn round(&self, mut round: Round) -> Cost {
        if round.reducing {
            round.bytes *= self.partial_width;
        }
        match self.medium {
            _ if round.sent + round.received == 0.0 => Cost::default(),
            Medium::Memory { distance } => self.through_memory(round, distance),
            Medium::Network { sharing, contention } => self.through_network(round, sharing, contention),
            Medium::Ring { crossing } => {
                let (near, far) = (self.through_memory(round, 1.0), self.through_network(round, 1.0, 0.0));
                Cost { path: near.path * (1.0 - crossing) + far.path * crossing, ..near.max(far) }
            }
        }
    }

    /// A round whose senders and receivers are different ranks.
    pub fn one_way(&self, round: Round) -> Cost {
        let sending = self.round(Round { received: 0.0, ..round });
        self.round(round).with_load(sending.max(self.round(Round { sent: 0.0, ..round })))
    }

    /// What one more source, which has long arrived, adds to a step that combines `bytes`.
    pub(super) fn late_operand(&self, bytes: f64) -> f64 {
        match self.medium {
            Medium::Memory { .. } => self.round(Round::new(0, 1, bytes).reducing()).processor,
            _ => self.work(bytes / self.model.reduce_bandwidth).processor,
        }
    }

    /// A local copy.
    pub fn copy(&self, bytes: f64) -> Cost {
        self.work(self.model.step + bytes / self.model.copy_bandwidth)
    }

    /// A local reduction of `sources` operands.
    pub fn reduce(&self, sources: usize, bytes: f64) -> Cost {
        self.work(self.model.step + (sources - 1) as f64 * bytes / self.model.reduce_bandwidth)
    }

    pub(super) fn work(&self, seconds: f64) -> Cost {
        let seconds = seconds * self.model.ranks_per_core;
        Cost { path: seconds, lifetime: seconds, processor: seconds, ..Cost::default() }
    }

    /// A rank that shares its core sees a message only when its turn comes.
    fn wait(&self, latency: f64) -> Cost {
        let seconds = latency + self.model.context_switch * (self.model.ranks_per_core - 1.0);
        Cost { path: seconds, lifetime: seconds, ..Cost::default() }
    }

    fn through_memory(&self, round: Round, distance: f64) -> Cost {
        let (model, Round { sent, received, bytes, .. }) = (self.model, round);
        let written = if round.published { sent.min(1.0) } else { sent };
        let read_bandwidth = if round.reducing { model.reduce_bandwidth } else { model.copy_bandwidth };
        // Each flag's line moves between cores, but several such moves overlap.
        let flag = model.hand_off * distance / 4.0;
        let start = model.step + model.slot_start(bytes);
        let writing = written * (start + round.copied * bytes / model.copy_bandwidth) + sent * flag;
        let reading = received * (start + flag + bytes * distance / read_bandwidth);
        let slots = (written + received) * bytes;
        self.work(writing + reading)
            + self.wait(model.hand_off * distance)
            + Cost { slots, memory: written.max(received) * bytes, ..Cost::default() }
    }

    fn through_network(&self, round: Round, sharing: f64, contention: f64) -> Cost {
        let (model, Round { sent, received, bytes, .. }) = (self.model, round);
        let Price { messages, setup, has_handshake, is_copied_in, is_copied_out, pinning } =
            model.price(bytes as usize, true, self.buffer_bytes);
        let overhead =
            self.work((sent + received) * (messages * (model.step + model.message_overhead) + setup));
        let streaming = self.work((sent + received) * bytes / model.injection_bandwidth).processor;
        let on_link = sent.max(received) * bytes * sharing / model.link_bandwidth;
        let packed = if round.packed { (sent + received) * bytes } else { 0.0 };
        let reduced = if round.reducing { received * bytes } else { 0.0 };
        // One staging buffer serves all peers, but each has a packet of its own. A reduction needs no copy out.
        let copies_in = if round.published && messages > 1.0 { sent.min(1.0) } else { sent };
        let staged = if is_copied_in { copies_in * bytes } else { 0.0 }
            + if is_copied_out { received * bytes - reduced } else { 0.0 };
        let registering = (copies_in + received) * bytes * pinning;
        // Both ends stream while the link does.
        let transfer = (on_link - model.head_start()).max(streaming / 2.0);
        let data = Cost {
            path: transfer,
            lifetime: transfer,
            processor: streaming,
            link: on_link * (1.0 + contention) + overhead.processor,
            slots: 0.0,
            memory: (sent * bytes).max(packed) + reduced,
        };
        // The first message is under way while the others are sent.
        let hidden = (sent.min(received) - 1.0).max(0.0) * model.message_overhead;
        let latency = (model.latency - hidden).max(0.0);
        overhead
            + data
            + self.wait(if has_handshake { latency + model.latency } else { latency })
            + self.work(
                (packed + staged) / model.copy_bandwidth + registering + reduced / model.reduce_bandwidth,
            )
    }
}
