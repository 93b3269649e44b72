//! Plays the tournament, and measures again whatever stands out before it is believed.
//!
//! Noise and other pairs' traffic only ever make a pair slower, so its best figures count.

use std::cmp::Reverse;

use anyhow::Result;

use super::blame::{Finding, Judge, Tolerance};
use super::schedule::Round;
use crate::links::Pair;

/// A pair that is slow this many times is slow.
const TRIES: usize = 3;
/// A host is slow if so many of its pairs are.
const WITNESSES: usize = 3;
/// A round of second tries has one pair for so many nodes, so that the pairs do not compete.
const NODES_PER_RETRY: usize = 16;
/// Enough to measure all pairs of a few nodes again.
const SPARE_ROUNDS: usize = 30;

/// `play` measures the pairs of some rounds, in their order.
pub fn survey(
    nodes: usize,
    rounds: &[Round],
    tolerance: Tolerance,
    mut play: impl FnMut(&[Round]) -> Result<Vec<Pair>>,
) -> Result<Vec<Pair>> {
    let mut pairs = play(rounds)?;
    for _ in 0..rounds.len() + SPARE_ROUNDS {
        let places = retries(nodes, &pairs, &Judge::new(nodes, &pairs, tolerance).findings());
        if places.is_empty() {
            break;
        }
        let again = play(&[places.iter().map(|&place| pairs[place].nodes).collect()])?;
        for (place, new) in places.into_iter().zip(again) {
            let pair = &mut pairs[place];
            pair.latency_us = pair.latency_us.min(new.latency_us);
            pair.mb_per_s = [0, 1].map(|end| pair.mb_per_s[end].max(new.mb_per_s[end]));
            pair.tries += 1;
        }
    }
    pairs.sort_by_key(|pair| pair.nodes);
    Ok(pairs)
}

/// Whether it has stood out in enough tries to be believed. There may not have been rounds for all of them.
pub fn is_confirmed(finding: &Finding, pairs: &[Pair]) -> bool {
    let witnesses = finding.pairs.iter().filter(|&&place| pairs[place].tries >= TRIES).count();
    witnesses >= WITNESSES.min(finding.pairs.len())
}

/// The places of the pairs for one more round. The widest findings come first, so that congestion hides no slow host.
/// Then come the pairs with the fewest tries, since a second try clears most of what is not really slow.
fn retries(nodes: usize, pairs: &[Pair], findings: &[Finding]) -> Vec<usize> {
    let witnesses = findings.iter().flat_map(|finding| {
        let mut places = finding.pairs.clone();
        places.sort_by_key(|&place| Reverse(pairs[place].tries));
        places.into_iter().take(WITNESSES).map(|place| (finding.pairs.len(), place))
    });
    let mut wanted = Vec::from_iter(witnesses.filter(|&(_, place)| pairs[place].tries < TRIES));
    wanted.sort_by_key(|&(width, place)| (Reverse(width), pairs[place].tries));
    let mut is_free = vec![true; nodes];
    let playable = wanted.into_iter().map(|(_, place)| place).filter(|&place| {
        let fits = pairs[place].nodes.iter().all(|&node| is_free[node]);
        pairs[place].nodes.iter().for_each(|&node| is_free[node] &= !fits);
        fits
    });
    playable.take(nodes.div_ceil(NODES_PER_RETRY)).collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::schedule::tournament;
    use super::*;
    use crate::statistics::normal;

    const TOLERANCE: Tolerance = Tolerance { latency: 2.0, bandwidth: 1.5 };
    const SOUND: [f64; 2] = [1.0; 2];

    /// Surveys a fat tree with 32 nodes on a switch, between which latency is 1.6 times as long. Every figure
    /// scatters by 4%, and one in 200 is five times worse. `fault` gives the factors by which latency and bandwidth
    /// are worse from one node to another.
    fn slow_lines(nodes: usize, seed: u64, fault: impl Fn(usize, usize) -> [f64; 2]) -> Vec<String> {
        let mut random = Rng::with_seed(seed);
        let mut noise = || (0.04 * normal(&mut random)).exp() * if random.f64() < 0.005 { 5.0 } else { 1.0 };
        let mut measure = |&[a, b]: &[usize; 2]| Pair {
            nodes: [a, b],
            latency_us: if a / 32 == b / 32 { 1.0 } else { 1.6 }
                * fault(a, b)[0].max(fault(b, a)[0])
                * noise(),
            mb_per_s: [fault(a, b), fault(b, a)].map(|[_, factor]| 12e3 / factor / noise()),
            tries: 1,
        };
        let (rounds, mut played) = (tournament(nodes, None), 0);
        let pairs = survey(nodes, &rounds, TOLERANCE, |rounds| {
            played += rounds.len();
            Ok(rounds.iter().flatten().map(&mut measure).collect())
        });
        assert!(played <= 2 * nodes + SPARE_ROUNDS);
        let (pairs, names) = (pairs.unwrap(), Vec::from_iter((0..nodes).map(|node| format!("n{node}"))));
        let judge = Judge::new(nodes, &pairs, TOLERANCE);
        let confirmed = judge.findings().into_iter().filter(|finding| is_confirmed(finding, &pairs));
        confirmed.map(|finding| judge.describe(&finding, &names)).collect()
    }

    #[test]
    fn pairs_that_only_met_in_a_switch_are_not_slow_and_hide_no_slow_host() {
        for (slow_host, expected) in [(None, &[][..]), (Some(200), &["host n200"])] {
            let measured = std::cell::RefCell::new(std::collections::HashSet::new());
            let collides_at_first = |a: usize, b: usize| {
                let times = (0..).find(|time| measured.borrow_mut().insert((a, b, *time))).unwrap();
                let usual = if times < 2 && (a + b).is_multiple_of(4) { [1.0, 2.0] } else { SOUND };
                if [Some(a), Some(b)].contains(&slow_host) { [1.0, 100.0] } else { usual }
            };
            assert_eq!(culprits(256, 1, collides_at_first), expected);
        }
    }

    /// The lines up to their first punctuation.
    fn culprits(nodes: usize, seed: u64, fault: impl Fn(usize, usize) -> [f64; 2]) -> Vec<String> {
        slow_lines(nodes, seed, fault)
            .iter()
            .map(|line| line.split([',', ':']).next().unwrap().into())
            .collect()
    }

    fn at_hosts(hosts: &[usize], factors: [f64; 2]) -> impl Fn(usize, usize) -> [f64; 2] {
        move |a, b| if hosts.contains(&a) || hosts.contains(&b) { factors } else { SOUND }
    }

    #[test]
    fn a_sound_fabric_has_nothing_slow() {
        for (nodes, seeds) in [(2, 50), (3, 50), (4, 200), (33, 20), (256, 2), (700, 2), (5000, 1)] {
            for seed in 0..seeds {
                assert_eq!(culprits(nodes, seed, |_, _| SOUND), [""; 0], "{nodes} nodes, seed {seed}");
            }
        }
    }

    #[test]
    fn a_slow_host_is_named_and_none_of_its_partners() {
        for (nodes, seeds) in [(3, 30), (4, 100), (5, 30), (64, 5), (300, 1), (2000, 1)] {
            for seed in 0..seeds {
                let host = seed as usize * 7 % nodes;
                for factors in [[1.0, 2.0], [5.0, 1.0], [30.0, 100.0]] {
                    let found = culprits(nodes, seed, at_hosts(&[host], factors));
                    assert_eq!(found, [format!("host n{host}")], "{nodes} nodes, seed {seed}, {factors:?}");
                }
            }
        }
    }

    #[test]
    fn up_to_half_of_the_hosts_may_be_slow() {
        for (nodes, step) in [(4, 2), (9, 3), (200, 2), (900, 7)] {
            let hosts = Vec::from_iter((1..nodes).step_by(step));
            let names = Vec::from_iter(hosts.iter().map(|host| format!("host n{host}")));
            assert_eq!(culprits(nodes, 1, at_hosts(&hosts, [1.0, 4.0])), names, "{nodes} nodes");
        }
    }

    #[test]
    fn a_host_at_the_edge_or_slow_with_some_partners_takes_the_blame_alone() {
        assert_eq!(culprits(200, 2, at_hosts(&[17], [1.0, 1.48])), ["host n17"]);
        let patchy = |a: usize, b: usize| if a == 17 && b.is_multiple_of(10) { [1.0, 3.0] } else { SOUND };
        assert_eq!(culprits(200, 2, patchy), ["host n17"]);
    }

    #[test]
    fn a_line_says_which_way_is_slow() {
        let lines =
            slow_lines(
                40,
                3,
                |a, b| if a == 5 || b == 9 || [a, b] == [30, 20] { [1.0, 10.0] } else { SOUND },
            );
        let words = lines.iter().map(|line| {
            Vec::from_iter(
                line.split([' ', ')']).filter(|word| !word.is_empty() && word.parse::<f64>().is_err()),
            )
            .join(" ")
        });
        let expected = [
            "host n5, with of partners: sends MB/s (usual",
            "host n9, with of partners: receives MB/s (usual",
            "pair n20 and n30: MB/s from n30 (usual",
        ];
        assert_eq!(Vec::from_iter(words), expected);
    }

    #[test]
    fn a_slow_route_is_blamed_on_neither_end() {
        for nodes in [3, 4, 256] {
            let route = |a, b| if [a, b] == [1, 2] { [6.0, 1.0] } else { SOUND };
            assert_eq!(culprits(nodes, 4, route), ["pair n1 and n2"], "{nodes} nodes");
        }
        let between_two_switches = |a, b| if a / 32 == 1 && b / 32 == 3 { [1.0, 3.0] } else { SOUND };
        let found = culprits(256, 4, between_two_switches);
        assert!(
            found.len() == 32 * 32 && found.iter().all(|line| line.starts_with("pair")),
            "{}",
            found.len()
        );
    }
}
