//! What the model charges for a step and for a message, in seconds.

use crate::cost::Price;
use crate::job::{Node, Wiring};
use crate::plan::{Operand, Span};
use crate::{Layout, Model};

#[derive(Clone, Copy)]
pub(super) struct Prices<'a> {
    pub wiring: &'a Wiring<'a>,
    pub layout: &'a Layout,
    pub model: &'a Model,
    /// The length of the call's buffers.
    pub buffer_bytes: usize,
}

/// How a transfer travels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// Through shared memory, this many times slower than within a NUMA domain.
    Memory {
        distance: f64,
    },
    Network,
}

impl Prices<'_> {
    pub fn route(&self, link: usize) -> Route {
        let link = self.wiring.links[link];
        let (from, to) = (self.wiring.nodes[link.from].rank, self.wiring.nodes[link.to].rank);
        if self.layout.node_of(from) != self.layout.node_of(to) {
            return Route::Network;
        }
        let same_domain = self.layout.domain_of(from) == self.layout.domain_of(to);
        Route::Memory { distance: if same_domain { 1.0 } else { self.model.numa_factor } }
    }

    fn price(&self, segment: usize, bytes: usize) -> Price {
        self.model.price(bytes, segment == 0, self.buffer_bytes)
    }

    pub fn needs_cts(&self, route: Route, segment: usize, bytes: usize) -> bool {
        route == Route::Network && self.price(segment, bytes).has_handshake
    }

    /// Processor time for one end of a transfer, with the packet beside medium data but without a CTS.
    pub fn transfer_overhead(&self, route: Route, segment: usize, bytes: usize) -> f64 {
        if route != Route::Network {
            return self.overhead(route);
        }
        let Price { messages, setup, has_handshake, .. } = self.price(segment, bytes);
        self.overhead(route) * if has_handshake { 1.0 } else { messages } + self.on_shared_core(setup)
    }

    /// Processor time for one end of a message, whatever its length.
    pub fn overhead(&self, route: Route) -> f64 {
        self.on_shared_core(match route {
            Route::Memory { distance } => self.flag(distance),
            Route::Network => self.model.step + self.model.message_overhead,
        })
    }

    /// From a message's departure until the receiver can notice it.
    pub fn latency(&self, route: Route) -> f64 {
        let turn = self.model.context_switch * (self.model.ranks_per_core - 1.0);
        match route {
            Route::Memory { distance } => turn + self.model.hand_off * distance,
            Route::Network => turn + self.model.latency,
        }
    }

    /// Processor time to feed or drain the link while it carries a message.
    pub fn streaming(&self, bytes: usize) -> f64 {
        self.on_shared_core(bytes as f64 / self.model.injection_bandwidth)
    }

    /// Processor time to read a step's sources and write its result to buffers and shared slots.
    pub fn work(&self, node: &Node, segment: usize, bytes: usize) -> f64 {
        let Price { messages, is_copied_in, is_copied_out, pinning, .. } = self.price(segment, bytes);
        let (model, bytes) = (self.model, bytes as f64);
        let incoming = || node.incoming.iter().map(|&link| self.route(link as usize));
        let reductions = node.step.sources.len() - 1;
        let bandwidth = if reductions > 0 { model.reduce_bandwidth } else { model.copy_bandwidth };
        let read = |route| match route {
            Route::Memory { distance } => {
                model.step
                    + model.slot_start(bytes)
                    + self.flag(distance)
                    + bytes * (distance - 1.0) / bandwidth
            }
            Route::Network => 0.0,
        };
        let reading: f64 = incoming().map(read).sum();

        let publishes = node.outgoing.clone().any(|link| self.route(link) != Route::Network);
        let writes =
            node.step.destinations.iter().filter_map(Operand::local).count() + usize::from(publishes);
        let received = incoming().filter(|route| *route == Route::Network).count();
        let sent = node.outgoing.clone().filter(|&link| self.route(link) == Route::Network).count();
        // One staging buffer serves all peers, but each has a packet of its own.
        let copies_in = if messages > 1.0 { sent.min(1) } else { sent };
        // A reduction, or a transfer that is not staged, delivers the first copy of the result.
        let delivered = reductions > 0 || !is_copied_out && received > 0;
        let copies = writes.saturating_sub(usize::from(delivered))
            + if is_copied_in { copies_in } else { 0 }
            + self.packed_operands(node, segment);
        let writing = reductions as f64 / model.reduce_bandwidth + copies as f64 / model.copy_bandwidth;
        let part = &self.wiring.job.parts[node.rank];
        let (widths, items) = (node.step.widths(&part.plan.scratch), bytes / part.geometry.element as f64);
        let accumulating = match widths.destinations > widths.sources {
            true => model.accumulating((reductions + 1) as f64 * items, widths.destinations as f64 * bytes),
            false => 0.0,
        };
        let start = accumulating + model.step + if publishes { model.slot_start(bytes) } else { 0.0 };
        self.on_shared_core(start + reading + bytes * (writing + (copies_in + received) as f64 * pinning))
    }

    /// Each flag's line moves between cores, but several such moves overlap.
    fn flag(&self, distance: f64) -> f64 {
        self.model.hand_off * distance / 4.0
    }

    /// Reductions and the network take contiguous bytes, so scattered blocks are copied on their way in or out.
    fn packed_operands(&self, node: &Node, segment: usize) -> usize {
        if node.step.sources.len() > 1 {
            let operands = node.step.operands().filter_map(Operand::local);
            return operands.filter(|spans| self.is_scattered(node, spans, segment)).count();
        }
        let mut links = node.incoming.iter().map(|&link| link as usize).chain(node.outgoing.clone());
        let leaves_node = links.any(|link| self.route(link) == Route::Network);
        usize::from(leaves_node && self.is_scattered(node, node.step.extent(), segment))
    }

    fn is_scattered(&self, node: &Node, spans: &[Span], segment: usize) -> bool {
        let geometry = self.wiring.geometry(node.rank, node.phase);
        let scratch = &self.wiring.job.parts[node.rank].plan.scratch;
        let (mut end, mut scattered) = (None, false);
        for &span in spans {
            geometry.for_each_range(scratch, span, segment, |range| {
                if !range.is_empty() {
                    let previous = end.replace((span.buffer, range.end));
                    scattered |= previous.is_some_and(|previous| previous != (span.buffer, range.start));
                }
            });
        }
        scattered
    }

    fn on_shared_core(&self, seconds: f64) -> f64 {
        seconds * self.model.ranks_per_core
    }
}
