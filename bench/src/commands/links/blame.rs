//! Finds the pairs that stand out, and the hosts that explain them.
//!
//! A slow host makes all its pairs slow, and so one pair of every other host. Hosts are therefore taken in order of
//! their share of slow pairs, and the pairs of one that is blamed count against no other.

use crate::links::{Pair, Usual};
use crate::report::columns::three_digits;
use crate::statistics::median;

/// How many times worse than usual a pair must be to stand out.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub latency: f64,
    pub bandwidth: f64,
}

/// A host or a pair that stands out.
#[derive(Debug)]
pub struct Finding {
    pub nodes: Vec<usize>,
    /// The places of the slow pairs that it explains.
    pub pairs: Vec<usize>,
}

/// A figure of a pair, as one of its ends sees it.
#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Latency,
    Sending,
    Receiving,
}

const ASPECTS: [Aspect; 3] = [Aspect::Latency, Aspect::Sending, Aspect::Receiving];

impl Aspect {
    fn figure(self, pair: &Pair, host: usize) -> f64 {
        match self {
            Self::Latency => pair.latency_us,
            _ => pair.mb_per_s[usize::from((pair.nodes[0] == host) != (self == Self::Sending))],
        }
    }

    /// Higher is worse.
    fn cost(self, figure: f64) -> f64 {
        if self == Self::Latency { figure } else { figure.recip() }
    }

    fn usual(self, usual: Usual) -> f64 {
        if self == Self::Latency { usual.latency_us } else { usual.mb_per_s }
    }

    fn tolerance(self, tolerance: Tolerance) -> f64 {
        if self == Self::Latency { tolerance.latency } else { tolerance.bandwidth }
    }
}

pub struct Judge<'a> {
    pairs: &'a [Pair],
    /// The places of each host's pairs.
    of_host: Vec<Vec<usize>>,
    tolerance: Tolerance,
    pub usual: Usual,
}

impl<'a> Judge<'a> {
    /// There is at least one pair.
    pub fn new(nodes: usize, pairs: &'a [Pair], tolerance: Tolerance) -> Self {
        let mut of_host = vec![Vec::new(); nodes];
        for (place, pair) in pairs.iter().enumerate() {
            pair.nodes.iter().for_each(|&host| of_host[host].push(place));
        }
        Self { usual: usual(pairs, &of_host, tolerance), pairs, of_host, tolerance }
    }

    /// Above 1 for a figure beyond the tolerance, and 0 for the usual one.
    fn excess(&self, aspect: Aspect, place: usize, host: usize) -> f64 {
        let cost = aspect.cost(aspect.figure(&self.pairs[place], host));
        (cost / aspect.cost(aspect.usual(self.usual))).ln() / aspect.tolerance(self.tolerance).ln()
    }

    /// Hosts first, and then the pairs that no host explains.
    pub fn findings(&self) -> Vec<Finding> {
        let worst = |(place, pair): (usize, &Pair)| {
            ASPECTS.map(|aspect| self.excess(aspect, place, pair.nodes[0])).into_iter().fold(0.0, f64::max)
        };
        // That of a pair is taken away once a host explains it.
        let mut excesses = Vec::from_iter(self.pairs.iter().enumerate().map(worst).map(Some));
        let beyond = |excesses: &[Option<f64>], host: usize, limit: f64| {
            Vec::from_iter(self.of_host[host].iter().copied().filter(|&place| excesses[place] > Some(limit)))
        };
        let share = |host| beyond(&excesses, host, 1.0).len() as f64 / self.of_host[host].len().max(1) as f64;
        let mut hosts = Vec::from_iter((0..self.of_host.len()).map(|host| (host, share(host))));
        hosts.sort_by(|a, b| b.1.total_cmp(&a.1));

        let mut findings = Vec::new();
        for (host, _) in hosts {
            let count = |host, limit| beyond(&excesses, host, limit).len();
            let slow = beyond(&excesses, host, 1.0);
            // A host at the edge of the tolerance has only some of its pairs beyond it.
            let is_slow_throughout = slow.len() >= 2 && 2 * count(host, 0.5) > count(host, f64::MIN);
            let partners = slow.iter().map(|&place| self.pairs[place].nodes.iter().sum::<usize>() - host);
            let sound_partners = partners.filter(|&partner| 3 * count(partner, 1.0) <= slow.len()).count();
            if is_slow_throughout || 2 * sound_partners > slow.len() {
                self.of_host[host].iter().for_each(|&place| excesses[place] = None);
                findings.push(Finding { nodes: vec![host], pairs: slow });
            }
        }
        findings.sort_by_key(|finding| finding.nodes[0]);
        let hosts = findings.len();
        let left = (0..self.pairs.len()).filter(|&place| excesses[place] > Some(1.0));
        findings
            .extend(left.map(|place| Finding { nodes: self.pairs[place].nodes.into(), pairs: vec![place] }));
        findings[hosts..].sort_by(|a, b| a.nodes.cmp(&b.nodes));
        findings
    }

    /// Names the culprit and no other host.
    pub fn describe(&self, finding: &Finding, names: &[String]) -> String {
        let host = finding.nodes[0];
        let symptom = |aspect: Aspect| {
            let slow = finding.pairs.iter().filter(|&&place| self.excess(aspect, place, host) > 1.0);
            let figures = Vec::from_iter(slow.map(|&place| aspect.figure(&self.pairs[place], host)));
            // One of three aspects holds for a third of the pairs; a rarer one may be a partner's fault.
            if 3 * figures.len() < finding.pairs.len() {
                return None;
            }
            let (found, usual) = (three_digits(median(figures)), three_digits(aspect.usual(self.usual)));
            let sender = |end: usize| &names[finding.nodes[end]];
            Some(match (aspect, finding.nodes.len()) {
                (Aspect::Latency, _) => format!("latency {found} us (usual {usual})"),
                (Aspect::Sending, 1) => format!("sends {found} MB/s (usual {usual})"),
                (_, 1) => format!("receives {found} MB/s (usual {usual})"),
                _ => format!(
                    "{found} MB/s from {} (usual {usual})",
                    sender(usize::from(aspect == Aspect::Receiving))
                ),
            })
        };
        let symptoms = Vec::from_iter(ASPECTS.into_iter().filter_map(symptom)).join(", ");
        match finding.nodes[..] {
            [a, b] => format!("pair {} and {}: {symptoms}", names[a], names[b]),
            _ => {
                let (slow, all) = (finding.pairs.len(), self.of_host[host].len());
                format!("host {}, with {slow} of {all} partners: {symptoms}", names[host])
            }
        }
    }
}

/// One slow host in four has half of the pairs, so a median over all would be off. A host's better pairs show what it
/// can do, and those that are slow even there are left out.
fn usual(pairs: &[Pair], of_host: &[Vec<usize>], tolerance: Tolerance) -> Usual {
    let mut is_sound = vec![true; of_host.len()];
    for aspect in ASPECTS {
        let costs = |host: usize| {
            of_host[host].iter().map(move |&place| aspect.cost(aspect.figure(&pairs[place], host)))
        };
        let at_best = Vec::from_iter((0..of_host.len()).map(|host| quantile(costs(host), 4)));
        let limit =
            quantile(at_best.iter().flatten().copied(), 2).map(|cost| cost * aspect.tolerance(tolerance));
        is_sound.iter_mut().zip(at_best).for_each(|(is_sound, cost)| *is_sound &= cost <= limit);
    }
    let mut sound = Vec::from_iter(pairs.iter().filter(|pair| pair.nodes.iter().all(|&host| is_sound[host])));
    if sound.is_empty() {
        sound.extend(pairs);
    }
    Usual {
        latency_us: median(sound.iter().map(|pair| pair.latency_us)),
        mb_per_s: median(sound.iter().flat_map(|pair| pair.mb_per_s)),
    }
}

/// The value that ends the lowest of so many `parts`, rounded down.
fn quantile(values: impl Iterator<Item = f64>, parts: usize) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let place = values.len().checked_sub(1)? / parts;
    Some(*values.select_nth_unstable_by(place, f64::total_cmp).1)
}
