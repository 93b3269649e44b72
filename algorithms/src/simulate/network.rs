//! The links between nodes. Adapters and kernels serve their connections in turn, and each in order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::agenda::Resource;
use crate::{Layout, Model};

/// A connection's turn carries this much of a message, or an eighth if that is more. Real turns are
/// shorter, but more events would change little.
const LEAST_PIECE: usize = 32 << 10;
const MOST_PIECES: usize = 8;

/// From one rank to one of another node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Connection {
    pub from: usize,
    pub to: usize,
}

/// What one turn has carried.
pub(super) struct Piece<Cargo> {
    pub connection: Connection,
    pub bytes: usize,
    /// When its last byte leaves the sending node, and when it is in the receiving one.
    pub leaves: f64,
    pub arrives: f64,
    /// The message that it completes.
    pub completes: Option<Cargo>,
}

pub(super) struct Network<'a, Cargo> {
    layout: &'a Layout,
    model: &'a Model,
    latency: f64,
    links: Vec<NodeLink>,
    /// Of each connection that is in its node's `turns` or is being `served`.
    queues: FxHashMap<Connection, VecDeque<Queued<Cargo>>>,
}

struct Queued<Cargo> {
    cargo: Cargo,
    bytes: usize,
    unsent: usize,
}

#[derive(Clone, Default)]
struct NodeLink {
    sending: Direction,
    receiving: Direction,
    turns: VecDeque<Connection>,
    served: Option<Connection>,
}

#[derive(Clone, Copy)]
struct Direction {
    wire: Resource,
    /// The node at the other end of the last data.
    peer: Option<usize>,
}

impl<'a, Cargo> Network<'a, Cargo> {
    pub fn new(layout: &'a Layout, model: &'a Model, latency: f64) -> Self {
        let links = vec![NodeLink::default(); layout.nodes()];
        Self { layout, model, latency, links, queues: FxHashMap::default() }
    }

    /// Queues a message, and returns the sender's node if its link needs a call of [`Self::serve`].
    pub fn post(&mut self, connection: Connection, bytes: usize, cargo: Cargo) -> Option<usize> {
        let node = self.layout.node_of(connection.from);
        let link = &mut self.links[node];
        let was_idle = link.served.is_none() && link.turns.is_empty();
        let queue = self.queues.entry(connection).or_insert_with(|| {
            link.turns.push_back(connection);
            VecDeque::new()
        });
        queue.push_back(Queued { cargo, bytes, unsent: bytes });
        was_idle.then_some(node)
    }

    /// Gives the node's next connection its turn. It must be called again when the piece has left.
    pub fn serve(&mut self, node: usize, now: f64) -> Option<Piece<Cargo>> {
        let link = &mut self.links[node];
        match link.served {
            Some(last) if self.queues[&last].is_empty() => drop(self.queues.remove(&last)),
            last => link.turns.extend(last),
        }
        link.served = link.turns.pop_front();
        let connection = link.served?;
        let queue = self.queues.get_mut(&connection)?;
        let first = queue.front_mut()?;
        let bytes = first.unsent.min(first.bytes.div_ceil(MOST_PIECES).max(LEAST_PIECE));
        first.unsent -= bytes;
        let completes = if first.unsent == 0 { queue.pop_front().map(|sent| sent.cargo) } else { None };

        let to = self.layout.node_of(connection.to);
        let leaves = link.sending.carry(self.model, to, bytes, now);
        let taken_in = self.links[to].receiving.carry(self.model, node, bytes, now + self.latency);
        Some(Piece { connection, bytes, leaves, arrives: taken_in.max(leaves + self.latency), completes })
    }
}

impl Default for Direction {
    fn default() -> Self {
        Self { wire: Resource { free_at: f64::MIN }, peer: None }
    }
}

impl Direction {
    /// When bytes to or from `peer` that are ready `now` will have passed.
    fn carry(&mut self, model: &Model, peer: usize, bytes: usize, now: f64) -> f64 {
        let is_contended = bytes > 0 && self.peer.replace(peer).is_some_and(|last| last != peer);
        let slowdown = if is_contended { 1.0 + model.contention } else { 1.0 };
        self.wire.occupy(now - model.head_start(), bytes as f64 * slowdown / model.link_bandwidth).max(now)
    }
}
