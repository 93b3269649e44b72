//! Spreads a node's ranks over equally good adapters.
//!
//! Each rank takes the least loaded of the adapters nearest to it. Those with the fewest to pick from go
//! first, so that the others can even out the load. Where a node has several adapters for each rank, they then
//! take turns to pick the nearest of those that are left. Every rank works out the same assignment.

use std::collections::BTreeMap;

/// Orders the adapters for the rank `me`: its `share` of them, then the others by distance. `homes` and `ranks`
/// give the NUMA domain of each adapter and of each rank, where they have one. There is at least one adapter.
pub(super) fn order(
    homes: &[Option<u32>],
    ranks: &[Option<u32>],
    me: usize,
    share: usize,
    distances: &BTreeMap<(u32, u32), u32>,
) -> Vec<usize> {
    let distance = |rank: usize, adapter: usize| {
        ranks[rank].zip(homes[adapter]).and_then(|way| distances.get(&way).copied()).unwrap_or(u32::MAX)
    };
    let nearest = |rank| {
        let least = (0..homes.len()).map(|adapter| distance(rank, adapter)).min();
        (0..homes.len()).filter(move |adapter| Some(distance(rank, *adapter)) == least)
    };
    let mut turns: Vec<_> = (0..ranks.len()).collect();
    turns.sort_by_cached_key(|rank| nearest(*rank).count());

    let (mut loads, mut mine) = (vec![0_usize; homes.len()], Vec::new());
    for round in 0..share {
        for &rank in &turns {
            let taken = match round {
                0 => nearest(rank).min_by_key(|adapter| loads[*adapter]),
                _ => (0..homes.len()).min_by_key(|adapter| (loads[*adapter], distance(rank, *adapter))),
            };
            let taken = taken.unwrap_or(0);
            loads[taken] += 1;
            mine.extend((rank == me).then_some(taken));
        }
    }
    // Starting from its own, so that ranks differ in their next choices too.
    let mut others = Vec::from_iter((mine[0]..homes.len()).chain(0..mine[0]).filter(|it| !mine.contains(it)));
    others.sort_by_key(|adapter| distance(me, *adapter));
    [mine, others].concat()
}
