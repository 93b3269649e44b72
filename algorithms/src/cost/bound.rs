//! The time that no algorithm can beat.

use super::Model;
use crate::{Collective, Problem};

/// A lower bound, in seconds, on any algorithm's time for `problem` under `model`.
///
/// It is one latency, plus the longer of two times: the busiest link's for the bytes that must cross it,
/// and one rank's for the bytes that it must take from its node's other ranks.
pub fn lower_bound(problem: &Problem, model: &Model) -> f64 {
    let layout = problem.layout;
    match (layout.ranks(), layout.nodes()) {
        (0 | 1, _) => 0.0,
        (_, 1) => model.hand_off + rank_bytes(problem) / model.copy_bandwidth.max(model.reduce_bandwidth),
        _ => model.latency + (link_bytes(problem) - model.link_burst).max(0.0) / model.link_bandwidth,
    }
}

/// What the busiest link must carry in one direction. Blocks are taken to be equal.
fn link_bytes(problem: &Problem) -> f64 {
    use Collective::*;
    let (layout, bytes) = (problem.layout, problem.bytes as f64);
    let outside = |ranks: usize| bytes * (1.0 - ranks as f64 / layout.ranks() as f64);
    match problem.collective {
        Barrier => 0.0,
        Bcast | Reduce | Scan | Exscan => bytes,
        Allreduce => 2.0 * bytes * (1.0 - 1.0 / layout.nodes() as f64),
        Allgather | Allgatherv | ReduceScatter | ReduceScatterv => outside(layout.by_node.smallest),
        Gather | Gatherv | Scatter | Scatterv => outside(layout.ranks_on(layout.node_of(problem.root)).len()),
        Alltoall | Alltoallv => outside(layout.by_node.largest) * layout.by_node.largest as f64,
    }
}

/// What the busiest rank of a single node must read or write for the others.
fn rank_bytes(problem: &Problem) -> f64 {
    let bytes = problem.bytes as f64;
    if problem.collective.has_vector() { bytes } else { bytes - bytes / problem.ranks() as f64 }
}
