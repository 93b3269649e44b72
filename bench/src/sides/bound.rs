//! The least time in which links of a given rate can carry a collective.

use fabcoll::Collective;

/// In microseconds, for the collectives whose bound is known. `bytes` is the vector or one block.
pub fn link_bound(
    collective: Collective,
    bytes: usize,
    ranks_per_node: &[usize],
    bits_per_second: f64,
) -> Option<f64> {
    let nodes = ranks_per_node.len() as f64;
    let copies = match collective {
        Collective::Bcast | Collective::Reduce | Collective::Scan | Collective::Exscan => 1.0,
        Collective::Allreduce => 2.0 * (nodes - 1.0) / nodes,
        // The smallest node has the most blocks to receive, or to send.
        Collective::Allgather | Collective::Allgatherv | Collective::ReduceScatter => {
            (ranks_per_node.iter().sum::<usize>() - ranks_per_node.iter().min()?) as f64
        }
        _ => return None,
    };
    (nodes > 1.0 && bytes > 0).then(|| copies * bytes as f64 * 8e6 / bits_per_second)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_for_8_mib_at_a_gigabit() {
        let milliseconds = |collective, nodes: &[usize]| {
            link_bound(collective, 8 << 20, nodes, 1e9).map(|us| (us / 1e3).round())
        };
        assert_eq!(milliseconds(Collective::Bcast, &[1; 6]), Some(67.0));
        assert_eq!(milliseconds(Collective::Allreduce, &[2; 4]), Some(101.0));
        assert_eq!(milliseconds(Collective::Allgatherv, &[3, 2, 1]), Some(336.0));
        assert_eq!(milliseconds(Collective::ReduceScatter, &[4; 4]), Some(805.0));
        assert_eq!(milliseconds(Collective::Scan, &[4; 4]), Some(67.0));
        assert_eq!(milliseconds(Collective::Allreduce, &[4]), None);
    }
}
