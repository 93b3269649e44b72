//! Who measures with whom. In one round no node has two partners.

/// All pairs of up to 256 nodes. More nodes get a sample of about as many.
const MOST_PAIRS: usize = 256 * 256 / 2;
/// Enough to tell a slow host from slow partners.
const LEAST_PARTNERS: usize = 16;

pub type Round = Vec<[usize; 2]>;

/// The rounds of a round-robin tournament, or as many of them as are `wanted`, drawn with a fixed seed.
pub fn tournament(nodes: usize, wanted: Option<usize>) -> Vec<Round> {
    // With an even count, the last node takes the partner that would otherwise sit out.
    let circle = nodes - 1 + nodes % 2;
    let mut numbers = Vec::from_iter(0..circle);
    let random = &mut fastrand::Rng::with_seed(0);
    random.shuffle(&mut numbers);
    numbers.truncate(wanted.unwrap_or((2 * MOST_PAIRS / nodes).max(LEAST_PARTNERS)));
    // Neighbours in rank order are neighbours in the fabric, and a round should load it like any other.
    let mut seats = Vec::from_iter(0..nodes);
    random.shuffle(&mut seats);
    let round = |number: usize| {
        let across =
            (1..=circle / 2).map(|step| [(number + step) % circle, (number + circle - step) % circle]);
        let pairs = across.chain((circle < nodes).then_some([number, circle]));
        pairs.map(|[a, b]| [seats[a].min(seats[b]), seats[a].max(seats[b])]).collect()
    };
    numbers.into_iter().map(round).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// How many partners each node has. No pair may come twice, and no node twice in a round.
    fn partners(nodes: usize, rounds: &[Round]) -> Vec<usize> {
        let (mut seen, mut counts) = (BTreeSet::new(), vec![0; nodes]);
        for round in rounds {
            assert_eq!(BTreeSet::from_iter(round.as_flattened()).len(), nodes / 2 * 2);
            assert!(round.iter().all(|pair| seen.insert(pair)));
            round.as_flattened().iter().for_each(|&node| counts[node] += 1);
        }
        counts
    }

    #[test]
    fn all_pairs_meet_in_as_many_rounds_as_there_are_nodes() {
        for nodes in (2..=20).chain([255, 256]) {
            let rounds = tournament(nodes, None);
            assert!(rounds.len() <= nodes);
            assert_eq!(partners(nodes, &rounds), vec![nodes - 1; nodes]);
        }
    }

    #[test]
    fn many_nodes_get_a_sample_that_leaves_none_out() {
        for (nodes, wanted, count) in [(1024, None, 64), (10_001, None, 16), (100, Some(5), 5)] {
            let rounds = tournament(nodes, wanted);
            assert_eq!(rounds.len(), count);
            assert!(partners(nodes, &rounds).iter().all(|&partners| partners >= count - 1));
        }
    }
}
