//! Turns an algorithm's transfers and reductions into a plan.

use std::collections::BTreeMap;
use std::mem::take;

use super::hazards::Hazards;
use super::{Buffer, Data, Operand, Phase, Plan, Portion, Relay, Scratch, Span, Step, Transfer};
use crate::{Collective, Neighbors, Problem};

/// A source or destination, as algorithms name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Local(Data),
    Peer(usize),
}

impl From<&Data> for End {
    fn from(data: &Data) -> Self {
        Self::Local(data.clone())
    }
}

/// Collects one rank's steps.
///
/// An algorithm adds them as if they ran one after the other. The builder keeps only the order that
/// their reads and writes demand. Transfers between two ranks pair up in the order in which they are added.
pub(crate) struct Builder<'a> {
    pub problem: Problem<'a>,
    pub rank: usize,
    pub neighbors: &'a Neighbors,
    in_place: bool,
    plan: Plan,
    steps: Vec<Step>,
    portion: Portion,
    hazards: Hazards,
    sent_to: Channels,
    received_from: Channels,
}

impl<'a> Builder<'a> {
    pub fn new(
        problem: Problem<'a>,
        rank: usize,
        neighbors: &'a Neighbors,
        in_place: bool,
        blocks: usize,
    ) -> Self {
        Self {
            problem,
            rank,
            neighbors,
            in_place,
            plan: Plan { blocks, scratch: Vec::new(), phases: Vec::new(), relay: None },
            steps: Vec::new(),
            portion: Portion::All,
            hazards: Hazards::default(),
            sent_to: Channels::default(),
            received_from: Channels::default(),
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.in_place
    }

    /// The caller's input. In place, these are blocks of the output buffer.
    pub fn input(&self) -> Data {
        use Collective::*;
        if let (Portion::Lengths, Some(relay)) = (self.portion, self.plan.relay) {
            return Data::new(Relay::BUFFER, 0..relay.given.count as usize);
        }
        let buffer = if self.in_place { Buffer::Output } else { Buffer::Input };
        let single = matches!(self.problem.collective, Allgather | Allgatherv | Gather | Gatherv);
        self.blocks_of(buffer, single || self.problem.collective.gathers_from_neighbors())
    }

    /// The caller's output.
    pub fn output(&self) -> Data {
        use Collective::*;
        if let (Portion::Lengths, Some(relay)) = (self.portion, self.plan.relay) {
            return Data::new(Relay::BUFFER, relay.given.count as usize..relay.own_blocks());
        }
        let single = matches!(self.problem.collective, Scatter | Scatterv | ReduceScatter | ReduceScatterv);
        self.blocks_of(Buffer::Output, single)
    }

    fn blocks_of(&self, buffer: Buffer, single: bool) -> Data {
        let blocks = match buffer {
            _ if single => self.rank..self.rank + 1,
            _ if !self.problem.collective.follows_graph() => 0..self.plan.blocks,
            Buffer::Input => 0..self.neighbors.destinations().len(),
            _ => 0..self.neighbors.sources().len(),
        };
        Data::new(buffer, blocks)
    }

    /// Fresh scratch whose blocks are as long as those of `like`.
    pub fn scratch(&mut self, like: &Data) -> Data {
        self.scratch_of_width(like, like.0.first().map_or(1, |span| span.width(&self.plan.scratch)))
    }

    /// Fresh scratch for partial results of `like`.
    pub fn scratch_for_partials(&mut self, like: &Data) -> Data {
        self.scratch_of_width(like, self.problem.partial_width())
    }

    fn scratch_of_width(&mut self, like: &Data, width: usize) -> Data {
        // Equal blocks share one buffer wherever their originals lie, so that they travel without packing.
        let is_one_run = matches!(like.0[..], [Span { buffer: Buffer::Input | Buffer::Output, .. }]);
        if self.problem.collective == Collective::ReduceScatter && !is_one_run {
            return self.add_scratch(self.output().0[0], like.blocks(), width);
        }
        like.0.iter().map(|span| self.add_scratch(*span, 1, width)).collect()
    }

    /// Fresh scratch with room for `copies` of `like`, which must be consecutive blocks.
    pub fn scratch_copies(&mut self, like: &Data, copies: usize) -> Data {
        like.0.first().map_or_else(Data::default, |span| self.add_scratch(*span, copies, 1))
    }

    fn add_scratch(&mut self, mut like: Span, copies: usize, width: usize) -> Data {
        if copies == 0 {
            return Data::default();
        }
        if matches!(self.portion, Portion::Lengths | Portion::Short) {
            let first = self.plan.scratch[0].copies;
            self.plan.scratch[0].copies += like.count * copies as u32;
            return Data::new(Relay::BUFFER, first as usize..self.plan.scratch[0].copies as usize);
        }
        if let Buffer::Scratch(index) = like.buffer {
            let original = self.plan.scratch[index as usize].like;
            like = Span { first: original.first + like.first, count: like.count, ..original };
        }
        let buffer = Buffer::Scratch(self.plan.scratch.len() as u32);
        self.plan.scratch.push(Scratch {
            like,
            copies: copies as u32,
            width: width as u32,
            phase: self.phase(),
        });
        Data::new(buffer, 0..like.count as usize * copies)
    }

    fn phase(&self) -> u32 {
        self.plan.phases.len() as u32
    }

    pub fn send(&mut self, data: &Data, peer: usize) {
        self.publish(data, [peer]);
    }

    /// Sends the same blocks to any number of peers.
    pub fn publish(&mut self, data: &Data, peers: impl IntoIterator<Item = usize>) {
        self.step([data.into()], peers.into_iter().map(End::Peer));
    }

    pub fn receive(&mut self, peer: usize, data: &Data) {
        self.step([End::Peer(peer)], [data.into()]);
    }

    pub fn copy(&mut self, from: &Data, to: &Data) {
        self.step([from.into()], [to.into()]);
    }

    /// Combines `sources` into `result` without waiting for the peers that are being sent `in_flight`.
    ///
    /// Ranks that overwrote what they send each other would each wait for the other to read first.
    pub fn step_beside(&mut self, in_flight: &Data, sources: impl IntoIterator<Item = End>, result: &Data) {
        let staging = if in_flight == result { self.scratch(result) } else { result.clone() };
        self.step(sources, [End::from(&staging)]);
        self.copy(&staging, result);
    }

    /// Combines `sources`, left to right, into every destination. A step that changes nothing, or has no
    /// blocks, is dropped.
    pub fn step(
        &mut self,
        sources: impl IntoIterator<Item = End>,
        destinations: impl IntoIterator<Item = End>,
    ) {
        let (sources, destinations) = (Vec::from_iter(sources), Vec::from_iter(destinations));
        if sources.iter().chain(&destinations).any(|end| matches!(end, End::Local(data) if data.0.is_empty()))
        {
            return;
        }
        let sources: Vec<_> = sources.into_iter().map(|end| self.received_from.operand(end)).collect();
        let mut destinations: Vec<_> =
            destinations.into_iter().map(|end| self.sent_to.operand(end)).collect();
        if let [source @ Operand::Local(_)] = &sources[..] {
            destinations.retain(|destination| destination != source);
        }
        if !destinations.is_empty() {
            let waits_for = self.link_to_earlier_steps(&sources, &destinations);
            self.steps.push(Step { sources, destinations, waits_for, unblocks: Vec::new() });
        }
    }

    fn link_to_earlier_steps(&mut self, sources: &[Operand], destinations: &[Operand]) -> u32 {
        let step = self.steps.len() as u32;
        let mut earlier = Vec::new();
        for span in sources.iter().filter_map(Operand::local).flatten() {
            self.hazards.read(*span, step, &mut earlier);
        }
        for span in destinations.iter().filter_map(Operand::local).flatten() {
            self.hazards.write(*span, step, &mut earlier);
        }
        earlier.retain(|&other| other != step);
        earlier.sort_unstable();
        earlier.dedup();
        earlier.iter().for_each(|&other| self.steps[other as usize].unblocks.push(step));
        earlier.len() as u32
    }

    /// Starts a new phase: later steps begin when the earlier ones are done with all segments.
    /// They cannot use the scratch that was taken before.
    pub fn fence(&mut self) {
        if !self.steps.is_empty() {
            debug_assert!(self.uses_only_own_scratch());
            self.plan.phases.push(Phase { steps: take(&mut self.steps), portion: self.portion });
            self.hazards = Hazards::default();
        }
    }

    fn uses_only_own_scratch(&self) -> bool {
        let operands = self.steps.iter().flat_map(Step::operands);
        operands.filter_map(Operand::local).flatten().all(|span| match span.buffer {
            Buffer::Scratch(index) => self.plan.scratch[index as usize].phase == self.phase(),
            _ => true,
        })
    }

    /// Makes the whole plan a [`Relay`], from the steps for `short` blocks and those for `long` ones.
    pub fn relay(&mut self, short: impl Fn(&mut Self), long: impl Fn(&mut Self)) {
        let Problem { collective, root, .. } = self.problem;
        let only_at_root = |blocks: Data, of: Collective| match blocks.0[0] {
            span if collective == of && self.rank != root => Span { count: 0, ..span },
            span => span,
        };
        let given = only_at_root(self.input(), Collective::Scatterv);
        let taken = only_at_root(self.output(), Collective::Gatherv);
        let sender = (collective == Collective::Scatterv).then_some(root);
        let relay =
            *self.plan.relay.insert(Relay { given, taken, sender, limit: Relay::limit_for(&self.problem) });
        let like = Span { count: 1, ..if given.count > 0 { given } else { taken } };
        for portion in [Portion::Lengths, Portion::Short] {
            (self.portion, self.plan.scratch) = (
                portion,
                vec![Scratch { like, copies: relay.own_blocks() as u32, width: 1, phase: self.phase() }],
            );
            short(self);
            self.fence();
        }
        self.portion = Portion::Long;
        long(self);
    }

    pub fn finish(mut self) -> Plan {
        self.fence();
        self.plan
    }
}

/// Counts the transfers in one direction, by peer.
#[derive(Default)]
struct Channels(BTreeMap<u32, u32>);

impl Channels {
    fn operand(&mut self, end: End) -> Operand {
        match end {
            End::Local(data) => Operand::Local(data.0),
            End::Peer(peer) => {
                let count = self.0.entry(peer as u32).or_default();
                *count += 1;
                Operand::Peer(Transfer { peer: peer as u32, channel: *count - 1 })
            }
        }
    }
}
