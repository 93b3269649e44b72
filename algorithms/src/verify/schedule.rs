//! Finds an order in which all steps can fire with no buffering, one segment at a time.

use crate::job::{Flaw, FlawKind, Wiring};

/// One node firing in one segment.
#[derive(Clone, Copy)]
pub(super) struct Firing {
    pub node: usize,
    pub segment: usize,
}

pub(super) fn run(wiring: &Wiring) -> Result<Vec<Firing>, Flaw> {
    let mut schedule = Schedule {
        wiring,
        positions: wiring.job.parts.iter().map(|_| Position::default()).collect(),
        states: vec![State::Idle; wiring.nodes.len()],
        offers: vec![0; wiring.nodes.len()],
        ready: Vec::new(),
    };
    (0..schedule.positions.len()).for_each(|rank| schedule.open_segment(rank));
    let mut firings = Vec::new();
    while let Some(node) = schedule.ready.pop() {
        firings.push(schedule.fire(node));
    }
    schedule.deadlock().map_or(Ok(firings), Err)
}

struct Schedule<'a> {
    wiring: &'a Wiring<'a>,
    positions: Vec<Position>,
    states: Vec<State>,
    /// How many of each node's peer sources have fired and wait for it.
    offers: Vec<usize>,
    ready: Vec<usize>,
}

/// How far a rank has come.
#[derive(Default)]
struct Position {
    phase: usize,
    segment: usize,
    segments: usize,
    incomplete: usize,
}

#[derive(Clone, Copy)]
enum State {
    /// Complete, or in a phase that is not running.
    Idle,
    Waiting {
        steps: u32,
        offers: usize,
    },
    Ready,
    Fired {
        untaken: usize,
    },
}

impl Schedule<'_> {
    fn open_segment(&mut self, rank: usize) {
        let Position { phase, segment, .. } = self.positions[rank];
        let Some(nodes) = self.wiring.phases[rank].get(phase) else { return };
        self.positions[rank].segments = self.wiring.geometry(rank, phase).segments().max(1);
        self.positions[rank].incomplete = nodes.len();
        for id in nodes.clone() {
            let node = &self.wiring.nodes[id];
            let offers = if self.wiring.travels(id, segment) { node.incoming.len() } else { 0 };
            self.states[id] = State::Waiting { steps: node.step.waits_for, offers };
            self.queue_if_ready(id);
        }
    }

    fn queue_if_ready(&mut self, node: usize) {
        if matches!(self.states[node], State::Waiting { steps: 0, offers } if offers == self.offers[node]) {
            self.states[node] = State::Ready;
            self.ready.push(node);
        }
    }

    fn fire(&mut self, id: usize) -> Firing {
        let (wiring, node) = (self.wiring, &self.wiring.nodes[id]);
        let segment = self.positions[node.rank].segment;
        // The extra one keeps the node open until its own sources have been released.
        self.states[id] = State::Fired { untaken: 1 };
        if wiring.travels(id, segment) {
            self.states[id] = State::Fired { untaken: 1 + node.outgoing.len() };
            self.offers[id] = 0;
            for link in &wiring.links[node.outgoing.clone()] {
                self.offers[link.to] += 1;
                self.queue_if_ready(link.to);
            }
            node.incoming.iter().for_each(|&link| self.release(wiring.links[link as usize].from));
        }
        self.release(id);
        Firing { node: id, segment }
    }

    fn release(&mut self, node: usize) {
        match &mut self.states[node] {
            State::Fired { untaken: 1 } => self.complete(node),
            State::Fired { untaken } => *untaken -= 1,
            _ => unreachable!("only a node that has fired makes offers"),
        }
    }

    fn complete(&mut self, node: usize) {
        self.states[node] = State::Idle;
        for later in self.wiring.unblocked_by(node) {
            if let State::Waiting { steps, .. } = &mut self.states[later] {
                *steps -= 1;
            }
            self.queue_if_ready(later);
        }
        let rank = self.wiring.nodes[node].rank;
        let position = &mut self.positions[rank];
        position.incomplete -= 1;
        if position.incomplete == 0 {
            position.segment = (position.segment + 1) % position.segments;
            position.phase += usize::from(position.segment == 0);
            self.open_segment(rank);
        }
    }

    fn deadlock(&self) -> Option<Flaw> {
        let stuck = self.states.iter().position(|state| !matches!(state, State::Idle))?;
        let node = &self.wiring.nodes[stuck];
        let waits = match self.states[stuck] {
            State::Fired { .. } => "for a peer to take its result",
            _ => "for a peer's data",
        };
        let segment = self.positions[node.rank].segment;
        Some(FlawKind::Deadlock.at(node, format_args!("in segment {segment} it waits for ever {waits}")))
    }
}
