//! Numbers all ranks' steps, and joins the two ends of every transfer.

use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::stages::{self, Stages};
use super::{Flaw, FlawKind, PlannedJob};
use crate::plan::{Geometry, Operand, Portion, Span, Step};

/// A job as a graph: its steps are the nodes, and its transfers the links.
pub(crate) struct Wiring<'a> {
    pub job: &'a PlannedJob,
    pub nodes: Vec<Node<'a>>,
    pub links: Vec<Link>,
    /// The nodes of each rank's phases.
    pub phases: Vec<Vec<Range<usize>>>,
    /// Of each rank whose plan learns lengths.
    stages: Vec<Option<Stages>>,
}

pub(crate) struct Node<'a> {
    pub step: &'a Step,
    pub rank: usize,
    pub phase: usize,
    /// The step's place in its phase.
    pub index: usize,
    /// The links behind its peer sources, in their order.
    pub incoming: smallvec::SmallVec<[u32; 4]>,
    /// The links behind its peer destinations, in their order.
    pub outgoing: Range<usize>,
}

/// A transfer, as the nodes at its ends.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub from: usize,
    pub to: usize,
}

impl<'a> Wiring<'a> {
    pub fn new(job: &'a PlannedJob) -> Result<Self, Flaw> {
        let mut wiring =
            Wiring { job, nodes: Vec::new(), links: Vec::new(), phases: Vec::new(), stages: Vec::new() };
        (0..job.parts.len()).for_each(|rank| wiring.add_steps(rank));
        wiring.join_ends()?;
        wiring.stages = stages::geometries(&wiring)?;
        Ok(wiring)
    }

    pub fn geometry(&self, rank: usize, phase: usize) -> &Geometry {
        let part = &self.job.parts[rank];
        match (&self.stages[rank], part.plan.phases.get(phase).map(|phase| phase.portion)) {
            (Some(stages), Some(Portion::Lengths)) => &stages.lengths,
            (Some(stages), Some(Portion::Short)) => &stages.short,
            (Some(stages), Some(Portion::Long)) => &stages.long,
            _ => &part.geometry,
        }
    }

    /// The length of one of a node's operands in `segment`.
    pub fn bytes_of(&self, node: &Node, spans: &[Span], segment: usize) -> usize {
        self.geometry(node.rank, node.phase).bytes(&self.job.parts[node.rank].plan.scratch, spans, segment)
    }

    /// The length of a node's operands in `segment`.
    pub fn bytes(&self, node: usize, segment: usize) -> usize {
        let node = &self.nodes[node];
        self.bytes_of(node, node.step.extent(), segment)
    }

    /// Whether a node's transfers take place in `segment`.
    pub fn travels(&self, node: usize, segment: usize) -> bool {
        self.geometry(self.nodes[node].rank, self.nodes[node].phase)
            .travels(self.bytes(node, segment), segment)
    }

    /// The nodes of the same phase that wait for `node`.
    pub fn unblocked_by(&self, node: usize) -> impl Iterator<Item = usize> + use<'a> {
        let first = node - self.nodes[node].index;
        self.nodes[node].step.unblocks.iter().map(move |&index| first + index as usize)
    }

    fn add_steps(&mut self, rank: usize) {
        let mut phases = Vec::new();
        for (phase, steps) in self.job.parts[rank].plan.phases.iter().map(|phase| &phase.steps).enumerate() {
            phases.push(self.nodes.len()..self.nodes.len() + steps.len());
            for (index, step) in steps.iter().enumerate() {
                let (from, first) = (self.nodes.len(), self.links.len());
                let sends = step.destinations.iter().filter_map(Operand::transfer);
                self.links.extend(sends.map(|_| Link { from, to: from }));
                let outgoing = first..self.links.len();
                self.nodes.push(Node { step, rank, phase, index, incoming: Default::default(), outgoing });
            }
        }
        self.phases.push(phases);
    }

    fn join_ends(&mut self) -> Result<(), Flaw> {
        let mut sends = FxHashMap::with_capacity_and_hasher(self.links.len(), Default::default());
        for node in &self.nodes {
            let transfers = node.step.destinations.iter().filter_map(Operand::transfer);
            for (transfer, link) in transfers.zip(node.outgoing.clone()) {
                sends.insert((node.rank as u32, transfer.peer, transfer.channel), link as u32);
            }
        }
        for (to, node) in self.nodes.iter_mut().enumerate() {
            for transfer in node.step.sources.iter().filter_map(Operand::transfer) {
                let Some(link) = sends.remove(&(transfer.peer, node.rank as u32, transfer.channel)) else {
                    let detail = format!("rank {} never sends what this step receives", transfer.peer);
                    return Err(FlawKind::Unmatched.at(node, detail));
                };
                self.links[link as usize].to = to;
                node.incoming.push(link);
            }
        }
        match sends.into_iter().min() {
            Some(((_, peer, _), link)) => Err(FlawKind::Unmatched.at(
                &self.nodes[self.links[link as usize].from],
                format_args!("rank {peer} never receives what this step sends"),
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}, phase {}, step {}", self.rank, self.phase, self.index)
    }
}
