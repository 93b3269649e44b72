//! Who exchanges data with whom. A collective may send only from one rank of a node, and so miss adapters.

use fabcoll_algorithms::Layout;

/// The ranks beside this one on its node, and its counterparts on the nodes beside its own. It is mutual.
pub fn of(layout: &Layout, rank: usize) -> Vec<usize> {
    let beside = |index: usize, count: usize| [(index + 1) % count, (index + count - 1) % count];
    let node = layout.node_of(rank);
    let own = layout.ranks_on(node);
    let index = own.iter().take_while(|other| **other as usize != rank).count();
    let mut partners = Vec::from(beside(index, own.len()).map(|index| own[index] as usize));
    for other in beside(node, layout.nodes()).map(|node| layout.ranks_on(node)) {
        let turns = (index..own.len().max(other.len())).step_by(own.len());
        partners.extend(turns.map(|turn| other[turn % other.len()] as usize));
    }
    partners.retain(|partner| *partner != rank);
    partners.sort_unstable();
    partners.dedup();
    partners
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_are_mutual_and_every_rank_has_one_on_another_node() {
        for text in ["1", "5", "1+1", "7+1", "2+5+3", "0,1,2,0,1,0", "6x128"] {
            let layout: Layout = text.parse().unwrap();
            for rank in 0..layout.ranks() {
                let partners = of(&layout, rank);
                assert!(partners.iter().all(|partner| of(&layout, *partner).contains(&rank)), "{text}");
                let leaves = partners.iter().any(|partner| layout.node_of(*partner) != layout.node_of(rank));
                assert_eq!(leaves, layout.nodes() > 1, "{text}");
                assert!(text != "6x128" || partners.len() == 4);
            }
        }
    }
}
