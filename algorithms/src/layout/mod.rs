//! Where the ranks of a communicator are.

mod level;
mod parse;

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

pub(crate) use level::Level;
pub use parse::LayoutError;

/// Where one rank runs. The numbers are arbitrary labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// Ranks with the same node share memory.
    pub node: u32,
    /// The NUMA domain within the node.
    pub numa: u32,
}

/// The ranks of a communicator, grouped by node and by NUMA domain.
///
/// Nodes are numbered from 0 in the order of their first ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) by_node: Level,
    /// Domains are numbered node after node.
    pub(crate) by_domain: Level,
    /// Each node's first domain, and the number of domains.
    first_domain: Vec<u32>,
    /// The most domains that one node has.
    pub(crate) most_domains: usize,
}

impl Layout {
    /// The layout in which rank `r` runs at `places[r]`.
    pub fn new(places: &[Place]) -> Self {
        let by_node = Level::new(number(places.iter().map(|place| place.node)));
        let mut domain_of = vec![0; places.len()];
        let numbers = number(by_node.order().iter().map(|&rank| places[rank as usize]));
        for (&rank, domain) in by_node.order().iter().zip(numbers) {
            domain_of[rank as usize] = domain;
        }
        let mut first_domain: Vec<u32> =
            (0..by_node.units()).map(|node| domain_of[by_node.members(node)[0] as usize]).collect();
        let by_domain = Level::new(domain_of);
        first_domain.push(by_domain.units() as u32);
        let most_domains = first_domain.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) as usize;
        Self { by_node, by_domain, first_domain, most_domains }
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.by_node.order().len()
    }

    /// How many nodes there are.
    pub fn nodes(&self) -> usize {
        self.by_node.units()
    }

    /// The node of `rank`, below [`nodes`](Self::nodes).
    pub fn node_of(&self, rank: usize) -> usize {
        self.by_node.unit_of(rank)
    }

    /// The ranks of `node`, ascending.
    pub fn ranks_on(&self, node: usize) -> &[u32] {
        self.by_node.members(node)
    }

    /// The NUMA domain of `rank`. Domains of different nodes have different numbers.
    pub fn domain_of(&self, rank: usize) -> usize {
        self.by_domain.unit_of(rank)
    }

    pub(crate) fn domains_on(&self, node: usize) -> Range<usize> {
        self.first_domain[node] as usize..self.first_domain[node + 1] as usize
    }

    /// Whether there are several nodes, and one of them has several ranks.
    pub(crate) fn is_cluster(&self) -> bool {
        self.nodes() > 1 && self.by_node.largest > 1
    }

    /// Whether all pairs of ranks are equally far apart, so that there is no hierarchy to exploit.
    pub(crate) fn is_flat(&self) -> bool {
        self.by_domain.units() == 1 || self.by_node.largest == 1
    }
}

/// Replaces labels by numbers from 0, in order of first appearance.
fn number<Label: Eq + Hash>(labels: impl Iterator<Item = Label>) -> Vec<u32> {
    let mut numbers = FxHashMap::default();
    labels
        .map(|label| {
            let next = numbers.len() as u32;
            *numbers.entry(label).or_insert(next)
        })
        .collect()
}
