//! The events of a simulated call.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::{FxHashMap, FxHashSet};

use super::agenda::{Agenda, Resource};
use super::network::{Connection, Network};
use super::prices::{Prices, Route};
use super::{Simulation, segment_slice};
use crate::job::{Flaw, FlawKind, Wiring};
use crate::timeline::Slice;

/// A step in one segment. Tasks sort in the order in which a processor prefers them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Task {
    segment: usize,
    node: usize,
}

/// A transfer between nodes in one segment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Message {
    segment: usize,
    link: usize,
    bytes: usize,
}

/// What crosses the network for a message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cargo {
    Data(Message),
    Cts(Message),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The rank's processor looks for a ready task.
    Wake {
        rank: usize,
    },
    /// The message's data is ready, or its CTS has been read.
    Clear(Message),
    /// A processor hands this to the network.
    Post(Cargo),
    /// The node's link is free.
    Serve {
        node: usize,
    },
    Arrive(Cargo),
    /// One of the task's sources has arrived whole.
    Feed(Task),
    /// The task's work is done, or one of its messages has left.
    Settle(Task),
}

#[derive(Default)]
struct Rank {
    processor: Resource,
    ready: BinaryHeap<Reverse<Task>>,
    awake: bool,
    phase: usize,
    next_segment: usize,
    /// For each open segment, when it opened and how many of its tasks are incomplete.
    open: BTreeMap<usize, (f64, usize)>,
    closed: Vec<Slice>,
}

pub(super) struct Run<'a> {
    wiring: &'a Wiring<'a>,
    prices: Prices<'a>,
    window: usize,
    agenda: Agenda<Event>,
    ranks: Vec<Rank>,
    network: Network<'a, Cargo>,
    /// For each task that follows others, how many of those are incomplete.
    blockers: FxHashMap<Task, u32>,
    /// The sources that each task still waits for. Data that comes before it is unblocked makes this negative.
    missing: FxHashMap<Task, isize>,
    /// For each task that has fired, the `Settle` events to come.
    unsettled: FxHashMap<Task, usize>,
    /// Messages that have their data or their CTS, but not both.
    half_cleared: FxHashSet<Message>,
}

impl<'a> Run<'a> {
    pub fn new(prices: Prices<'a>, window: usize) -> Self {
        Run {
            wiring: prices.wiring,
            prices,
            window,
            agenda: Agenda::new(),
            ranks: prices.wiring.job.parts.iter().map(|_| Rank::default()).collect(),
            network: Network::new(prices.layout, prices.model, prices.latency(Route::Network)),
            blockers: FxHashMap::default(),
            missing: FxHashMap::default(),
            unsettled: FxHashMap::default(),
            half_cleared: FxHashSet::default(),
        }
    }

    pub fn finish(mut self) -> Result<Simulation, Flaw> {
        (0..self.ranks.len()).for_each(|rank| self.fill_window(rank));
        while let Some(event) = self.agenda.advance() {
            match event {
                Event::Wake { rank } => self.wake(rank),
                Event::Clear(message) => self.clear(message),
                Event::Post(cargo) => self.post(cargo),
                Event::Serve { node } => self.serve(node),
                Event::Arrive(cargo) => self.receive(cargo),
                Event::Feed(task) => self.await_more(task, -1),
                Event::Settle(task) => self.settle(task),
            }
        }
        if let Some(rank) = self.ranks.iter().position(|rank| !rank.open.is_empty()) {
            return Err(FlawKind::Deadlock.on_rank(rank, "it never finishes"));
        }
        let segments = self.ranks.into_iter().map(|rank| rank.closed).collect();
        Ok(Simulation { seconds: self.agenda.now, segments })
    }

    fn fill_window(&mut self, rank: usize) {
        let state = &mut self.ranks[rank];
        let segments = |phase| self.wiring.geometry(rank, phase).segments();
        while state.open.is_empty() && state.next_segment == segments(state.phase) {
            (state.phase, state.next_segment) = (state.phase + 1, 0);
        }
        let Some(nodes) = self.wiring.phases[rank].get(state.phase) else { return };
        let first = state.next_segment;
        let oldest = state.open.first_key_value().map_or(first, |(&segment, _)| segment);
        state.next_segment = segments(state.phase).min(oldest.saturating_add(self.window));
        for segment in first..state.next_segment {
            self.ranks[rank].open.insert(segment, (self.agenda.now, nodes.len()));
            for node in nodes.clone().filter(|&node| self.wiring.nodes[node].step.waits_for == 0) {
                self.open(Task { segment, node });
            }
        }
    }

    /// Begins a task that no other blocks.
    fn open(&mut self, task: Task) {
        let (node, bytes) = (&self.wiring.nodes[task.node], self.wiring.bytes(task.node, task.segment));
        let sources = if self.wiring.travels(task.node, task.segment) { &node.incoming[..] } else { &[] };
        for link in sources.iter().map(|&link| link as usize) {
            if self.prices.needs_cts(self.prices.route(link), task.segment, bytes) {
                let sent = self.compute(node.rank, self.prices.overhead(Route::Network));
                let cts = Cargo::Cts(Message { segment: task.segment, link, bytes });
                self.agenda.add(sent, Event::Post(cts));
            }
        }
        self.await_more(task, sources.len() as isize);
    }

    fn await_more(&mut self, task: Task, change: isize) {
        let missing = self.missing.entry(task).or_default();
        *missing += change;
        if *missing == 0 {
            self.missing.remove(&task);
            let rank = self.wiring.nodes[task.node].rank;
            self.ranks[rank].ready.push(Reverse(task));
            if !std::mem::replace(&mut self.ranks[rank].awake, true) {
                self.agenda.add(self.agenda.now, Event::Wake { rank });
            }
        }
    }

    /// A task follows the messages that have arrived by now, and goes before later ones.
    fn wake(&mut self, rank: usize) {
        let state = &mut self.ranks[rank];
        let Some(Reverse(task)) = state.ready.pop() else { return state.awake = false };
        self.fire(task);
        self.agenda.add(self.ranks[rank].processor.free_at, Event::Wake { rank });
    }

    fn fire(&mut self, task: Task) {
        let (node, bytes) = (&self.wiring.nodes[task.node], self.wiring.bytes(task.node, task.segment));
        let (mut done, mut unsettled) = (self.compute(node.rank, 0.0), 1);
        if self.wiring.travels(task.node, task.segment) {
            done = self.compute(node.rank, self.prices.work(node, task.segment, bytes));
            for link in node.outgoing.clone() {
                let route = self.prices.route(link);
                done = self.compute(node.rank, self.prices.transfer_overhead(route, task.segment, bytes));
                if route == Route::Network {
                    unsettled += 1;
                    self.agenda.add(done, Event::Clear(Message { segment: task.segment, link, bytes }));
                } else {
                    let reader = Task { node: self.wiring.links[link].to, ..task };
                    self.agenda.add(done + self.prices.latency(route), Event::Feed(reader));
                }
            }
        }
        self.unsettled.insert(task, unsettled);
        self.agenda.add(done, Event::Settle(task));
    }

    fn clear(&mut self, message: Message) {
        let needs_cts = self.prices.needs_cts(Route::Network, message.segment, message.bytes);
        if needs_cts && !self.half_cleared.remove(&message) {
            self.half_cleared.insert(message);
            return;
        }
        self.post(Cargo::Data(message));
    }

    /// The tasks that send and receive a message.
    fn ends(&self, Message { segment, link, .. }: Message) -> [Task; 2] {
        let link = self.wiring.links[link];
        [link.from, link.to].map(|node| Task { segment, node })
    }

    fn connection(&self, cargo: Cargo) -> Connection {
        let (Cargo::Data(message) | Cargo::Cts(message)) = cargo;
        let [sender, receiver] = self.ends(message).map(|task| self.wiring.nodes[task.node].rank);
        match cargo {
            Cargo::Data(_) => Connection { from: sender, to: receiver },
            Cargo::Cts(_) => Connection { from: receiver, to: sender },
        }
    }

    fn post(&mut self, cargo: Cargo) {
        let bytes = if let Cargo::Data(message) = cargo { message.bytes } else { 0 };
        if let Some(node) = self.network.post(self.connection(cargo), bytes, cargo) {
            self.agenda.add(self.agenda.now, Event::Serve { node });
        }
    }

    fn serve(&mut self, node: usize) {
        let Some(piece) = self.network.serve(node, self.agenda.now) else { return };
        let streaming = self.prices.streaming(piece.bytes);
        self.compute(piece.connection.from, streaming);
        self.compute(piece.connection.to, streaming);
        if let Some(Cargo::Data(message)) = piece.completes {
            self.agenda.add(piece.leaves, Event::Settle(self.ends(message)[0]));
        }
        if let Some(cargo) = piece.completes {
            self.agenda.add(piece.arrives, Event::Arrive(cargo));
        }
        self.agenda.add(piece.leaves, Event::Serve { node });
    }

    fn receive(&mut self, cargo: Cargo) {
        let (overhead, event) = match cargo {
            Cargo::Data(message @ Message { segment, bytes, .. }) => (
                self.prices.transfer_overhead(Route::Network, segment, bytes),
                Event::Feed(self.ends(message)[1]),
            ),
            Cargo::Cts(message) => (self.prices.overhead(Route::Network), Event::Clear(message)),
        };
        let read = self.compute(self.connection(cargo).to, overhead);
        self.agenda.add(read, event);
    }

    fn settle(&mut self, task: Task) {
        let unsettled = self.unsettled.entry(task).or_default();
        *unsettled -= 1;
        if *unsettled == 0 {
            self.unsettled.remove(&task);
            self.wiring.unblocked_by(task.node).for_each(|node| self.unblock(Task { node, ..task }));
            self.count_complete(self.wiring.nodes[task.node].rank, task.segment);
        }
    }

    fn unblock(&mut self, task: Task) {
        let blockers = self.blockers.entry(task).or_insert(self.wiring.nodes[task.node].step.waits_for);
        *blockers -= 1;
        if *blockers == 0 {
            self.blockers.remove(&task);
            self.open(task);
        }
    }

    fn count_complete(&mut self, rank: usize, segment: usize) {
        let state = &mut self.ranks[rank];
        let (opened, incomplete) = state.open.entry(segment).or_default();
        *incomplete -= 1;
        if *incomplete == 0 {
            state.closed.push(segment_slice(state.phase, segment, *opened, self.agenda.now));
            state.open.remove(&segment);
            self.fill_window(rank);
        }
    }

    /// Gives the processor of `rank` this much to do, and returns when it will be done.
    fn compute(&mut self, rank: usize, seconds: f64) -> f64 {
        self.ranks[rank].processor.occupy(self.agenda.now, seconds)
    }
}
