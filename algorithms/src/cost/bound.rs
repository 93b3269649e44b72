//! The time that no algorithm can beat.

use super::Model;
use crate::{Collective, Problem};

/// A lower bound, in seconds, on any algorithm's time for `problem` under `model`.
///
/// It is the longest of three times: that of the rounds which join one rank to all others, the busiest link's,
/// and the busiest rank's. Blocks are taken to be equal. On a graph, it is the time of one block along one edge.
pub fn lower_bound(problem: &Problem, model: &Model) -> f64 {
    if problem.ranks() <= 1 {
        return 0.0;
    }
    if problem.collective.follows_graph() {
        let copying = problem.largest_block as f64 / model.copy_bandwidth;
        return if problem.layout.nodes() > 1 { on_link(problem, model) } else { model.hand_off + copying };
    }
    rounds(problem, model).max(on_link(problem, model)).max(on_rank(problem, model))
}

/// A message without data: how long it keeps a processor from the next one, and how long it takes in all.
#[derive(Clone, Copy)]
struct Signal {
    gap: f64,
    hop: f64,
}

/// In every collective, some rank must reach all others or hear from them all, which takes equally long.
fn rounds(problem: &Problem, model: &Model) -> f64 {
    let (layout, node) = (problem.layout, problem.layout.by_node.largest);
    let near = Signal { gap: model.hand_off / 4.0, hop: model.hand_off };
    if layout.nodes() == 1 {
        return near.spread(node, 1);
    }
    let gap = model.step + model.message_overhead;
    let far = Signal { gap, hop: model.latency + 2.0 * gap };
    // Every message is granted the better figures, except that the ranks of other nodes are a far hop away.
    let best = Signal { gap: near.gap.min(far.gap), hop: near.hop.min(far.hop) };
    let to_all_ranks = best.spread(layout.ranks() - node + 1, 1) + far.hop - best.hop;
    far.spread(layout.nodes(), node).max(to_all_ranks)
}

impl Signal {
    /// The time until `count` members know what one did, if each keeps telling `ports` others at once from the
    /// moment that it knows (Karp, Sahay, Santos and Schauser's broadcast, 1993). Hops are rounded down to gaps.
    fn spread(self, count: usize, ports: usize) -> f64 {
        if self.gap == 0.0 {
            return self.hop;
        }
        let delay = ((self.hop / self.gap) as usize).max(1);
        // How many know after the first hop, and after each further gap.
        let mut knowing = vec![1 + ports];
        while let Some(&known) = knowing.last().filter(|&&known| known < count) {
            let senders = knowing.len().checked_sub(delay).map_or(1, |then| knowing[then]);
            knowing.push(known + ports * senders);
        }
        self.hop + (knowing.len() - 1) as f64 * self.gap
    }
}

/// One latency, and the bytes that the busiest link must carry in one direction.
fn on_link(problem: &Problem, model: &Model) -> f64 {
    use Collective::*;
    let (layout, bytes) = (problem.layout, problem.bytes as f64);
    let outside = |ranks: usize| bytes * (1.0 - ranks as f64 / layout.ranks() as f64);
    let carried = match problem.collective {
        _ if layout.nodes() == 1 => return 0.0,
        Barrier => 0.0,
        Bcast | Reduce | Scan | Exscan => bytes,
        Allreduce => 2.0 * bytes * (1.0 - 1.0 / layout.nodes() as f64),
        Allgather | Allgatherv | ReduceScatter | ReduceScatterv => outside(layout.by_node.smallest),
        Gather | Gatherv | Scatter | Scatterv => outside(layout.ranks_on(layout.node_of(problem.root)).len()),
        Alltoall | Alltoallv => outside(layout.by_node.largest) * layout.by_node.largest as f64,
        NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv | Sendrecv => {
            problem.largest_block as f64
        }
    };
    model.latency + (carried - model.link_burst).max(0.0) / model.link_bandwidth
}

/// One hand-off, and the longer of a rank's time for the bytes that it must read or write for the others, and for
/// its share of the combining.
fn on_rank(problem: &Problem, model: &Model) -> f64 {
    use Collective::*;
    let (layout, ranks, bytes) = (problem.layout, problem.ranks() as f64, problem.bytes as f64);
    let moved = if problem.collective.has_vector() { bytes } else { bytes - bytes / ranks };
    let only_root_moves = matches!(problem.collective, Gather | Gatherv | Scatter | Scatterv);
    let movers = if only_root_moves { 1 } else { layout.by_node.largest };
    // What a link carries, in either direction, a rank need not copy.
    let links = if layout.nodes() > 1 { 2.0 / movers as f64 } else { 0.0 };
    let bandwidth = model.copy_bandwidth.max(model.reduce_bandwidth) + links * model.link_bandwidth;
    let moving = (moved - links * model.link_burst) / bandwidth;
    let combinations = match problem.collective {
        Exscan => ranks - 2.0,
        collective if collective.reduces() => ranks - 1.0,
        _ => 0.0,
    };
    let combining = combinations / ranks * bytes / model.reduce_bandwidth;
    model.hand_off.min(model.latency) + moving.max(combining)
}

#[cfg(test)]
mod tests {
    use super::Signal;

    #[test]
    fn news_doubles_in_each_round_or_grows_as_fibonacci_numbers_do() {
        let spread = |hop, count| Signal { gap: 1.0, hop }.spread(count, 1);
        assert_eq!(
            [2, 3, 4, 5, 1024, 1025].map(|count| spread(1.0, count)),
            [1.0, 2.0, 2.0, 3.0, 10.0, 11.0]
        );
        assert_eq!([2, 3, 5, 8, 9].map(|count| spread(2.0, count)), [2.0, 3.0, 4.0, 5.0, 6.0]);
    }
}
