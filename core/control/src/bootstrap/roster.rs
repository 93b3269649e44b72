//! What rank 0 learns of every rank, and what follows from it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::different_versions;
use super::meeting::Listening;
use super::whereabouts::{Label, Whereabouts};
use crate::Settings;
use crate::overlay::{Contact, Control, Location, decode, encode};
use fabcoll_base::{Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    whereabouts: Whereabouts,
    listening: Listening,
    /// The values of [`Settings::agreed`], in its order.
    settings: Vec<String>,
}

impl Entry {
    pub fn new(settings: &Settings, whereabouts: Whereabouts, listening: Listening) -> Self {
        let settings = settings.agreed.iter().map(|(_, value)| value.clone()).collect();
        Self { whereabouts, listening, settings }
    }
}

pub(super) struct Roster(Vec<Entry>);

impl Roster {
    /// Collects the ranks' entries at rank 0, where it fails if their settings conflict.
    pub fn gather(control: &Control, mine: &Entry, settings: &Settings) -> Result<Option<Self>> {
        let Some(entries) = control.gather(encode(mine))? else { return Ok(None) };
        let entries = entries.into_iter().map(|bytes| decode(&bytes)).collect::<Result<_, _>>();
        let roster = Self(entries.map_err(|_| different_versions())?);
        roster.check_agreement(settings)?;
        Ok(Some(roster))
    }

    fn check_agreement(&self, settings: &Settings) -> Result<()> {
        let first = &self.0[0];
        let Some(rank) = self.0.iter().position(|entry| entry.settings != first.settings) else {
            return Ok(());
        };
        let other = &self.0[rank];
        let shown = |value: &String| if value.is_empty() { "unset".to_owned() } else { value.clone() };
        let (first_host, other_host) = (&first.whereabouts.host, &other.whereabouts.host);
        let conflicts: Vec<_> = settings
            .agreed
            .iter()
            .zip(first.settings.iter().map(shown).zip(other.settings.iter().map(shown)))
            .filter(|(_, (a, b))| a != b)
            .map(|((name, _), (a, b))| {
                format!("{name} is {a} at rank 0 on {first_host} but {b} at rank {rank} on {other_host}")
            })
            .collect();
        let message = format!("{}; give all ranks the same", conflicts.join("; "));
        Err(Error::new(ErrorKind::Config, message).blaming(rank))
    }

    /// Each rank's location, with nodes numbered in the order of their first ranks.
    fn locations(&self) -> Vec<Location> {
        let mut nodes = HashMap::new();
        let place = |Entry { whereabouts, .. }: &Entry| {
            let next = nodes.len() as u32;
            let node = *nodes.entry((whereabouts.node, whereabouts.rights)).or_insert(next);
            Location { node, numa: whereabouts.numa }
        };
        self.0.iter().map(place).collect()
    }

    /// A warning if ranks that are meant to share memory cannot.
    pub fn divided_node(&self) -> Option<String> {
        let mut firsts = HashMap::new();
        self.0.iter().enumerate().find_map(|(rank, Entry { whereabouts, .. })| {
            let (first, rights) = *firsts.entry(whereabouts.node).or_insert((rank, whereabouts.rights));
            let (obstacle, host) = (rights.obstacle(&whereabouts.rights)?, &whereabouts.host);
            Some(format!(
                "ranks {first} and {rank} on {host} cannot share memory, because {obstacle}. They use the \
                 slower network; if that is intended, give each its own FABCOLL_NODE"
            ))
        })
    }

    /// Keyed also by preferred address, since ranks of one host may be given different interfaces.
    fn proven_addresses(&self) -> HashMap<(Label, IpAddr), IpAddr> {
        let proofs =
            self.0.iter().rev().filter_map(|entry| Some((Self::route(entry), entry.listening.proven?)));
        proofs.collect()
    }

    fn route(entry: &Entry) -> (Label, IpAddr) {
        (entry.whereabouts.network, entry.listening.offered[0])
    }

    /// The address that other hosts reach. One rank's proof serves its whole host.
    fn address(entry: &Entry, proven: &HashMap<(Label, IpAddr), IpAddr>) -> IpAddr {
        proven.get(&Self::route(entry)).copied().unwrap_or(entry.listening.offered[0])
    }

    pub fn contacts(&self) -> Vec<Contact<'_>> {
        let (proven, crowding) = (self.proven_addresses(), self.crowding());
        let mut led_nodes = HashSet::new();
        let contacts = self.0.iter().zip(self.locations()).map(|(entry, location)| Contact {
            host: &entry.whereabouts.host,
            address: SocketAddr::new(Self::address(entry, &proven), entry.listening.port),
            offered: if led_nodes.insert(location.node) {
                entry.listening.offered.clone()
            } else {
                Vec::new()
            },
            location,
            ranks_per_core: crowding[&entry.whereabouts.machine],
        });
        contacts.collect()
    }

    /// The ranks per processor on each machine.
    fn crowding(&self) -> HashMap<Label, f64> {
        let mut machines: HashMap<Label, Masks> = HashMap::new();
        for Entry { whereabouts, .. } in &self.0 {
            *machines.entry(whereabouts.machine).or_default().entry(&whereabouts.cpus).or_default() += 1;
        }
        machines.iter().map(|(machine, masks)| (*machine, ranks_per_processor(masks))).collect()
    }
}

/// How many of a machine's ranks have each affinity mask.
type Masks<'a> = BTreeMap<&'a [(usize, usize)], usize>;

/// The load of the whole machine, or of the most crowded mask if that is worse.
fn ranks_per_processor(masks: &Masks) -> f64 {
    let processors =
        |mask: &[(usize, usize)]| mask.iter().flat_map(|&(first, last)| first..=last).collect::<Vec<_>>();
    let load = |ranks: usize, processors: usize| {
        if processors == 0 { 1.0 } else { ranks as f64 / processors as f64 }
    };
    let all: BTreeSet<usize> = masks.keys().flat_map(|mask| processors(mask)).collect();
    let loads = masks.iter().map(|(mask, &ranks)| load(ranks, processors(mask).len()));
    loads.fold(load(masks.values().sum(), all.len()), f64::max).max(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowding_follows_the_affinity_masks() {
        let load =
            |masks: &[(&[(usize, usize)], usize)]| ranks_per_processor(&masks.iter().copied().collect());
        assert_eq!(load(&[(&[(0, 0)], 1), (&[(1, 1)], 1)]), 1.0);
        assert_eq!(load(&[(&[(0, 63)], 2)]), 1.0);
        assert_eq!(load(&[(&[(0, 1)], 8)]), 4.0);
        assert_eq!(load(&[(&[(0, 0)], 3), (&[(1, 15)], 1)]), 3.0);
        assert_eq!(load(&[(&[(0, 0)], 1), (&[(1, 1)], 1), (&[(0, 1)], 1)]), 1.5);
        assert_eq!(load(&[(&[], 5)]), 1.0);
    }
}
