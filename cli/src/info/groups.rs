//! Which hosts are alike.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::print::sections;
use super::survey::Survey;

pub struct Node {
    pub host: String,
    pub ranks: usize,
    pub survey: Survey,
}

impl Node {
    pub fn alone(survey: Survey) -> Self {
        Self { host: fabcoll_base::system::host_name(), ranks: 1, survey }
    }
}

pub struct Group {
    /// In the order of their ranks.
    pub hosts: Vec<String>,
    pub ranks: usize,
    /// That of the first host.
    pub survey: Survey,
}

impl Group {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(String::as_str)
    }
}

/// The largest group first, and then those on which a job would fail.
pub fn of(nodes: Vec<Node>) -> Vec<Group> {
    let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
    let mut listed = BTreeSet::new();
    for Node { host, ranks, survey } in nodes {
        let position = *positions.entry(likeness(&survey)).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Group { hosts: Vec::new(), ranks: 0, survey });
        }
        groups[position].ranks += ranks;
        if listed.insert((position, host.clone())) {
            groups[position].hosts.push(host);
        }
    }
    let works = |group: &Group| group.survey.fault(true).is_none();
    groups.sort_by_key(|group| (Reverse(group.hosts.len()), !works(group)));
    if let [_, others @ ..] = &mut groups[..] {
        others.sort_by_key(works);
    }
    groups
}

/// The survey's [`sections`], without what must differ from host to host.
pub fn likeness(survey: &Survey) -> Vec<String> {
    let mut addresses = Vec::from_iter(survey.addresses().map(|ip| (ip.to_string(), ip.is_ipv4())));
    // One address may be the beginning of another.
    addresses.sort_by_key(|(text, _)| (Reverse(text.len()), text.clone()));
    addresses.dedup();

    // A software provider is offered on every interface, even on those that containers name at random.
    let mut survey = survey.clone();
    for offer in survey.providers.iter_mut().filter(|offer| !offer.hardware) {
        (offer.adapter, offer.address) = (String::new(), None);
    }
    let mut seen = BTreeSet::new();
    survey.providers.retain(|offer| offer.hardware || seen.insert(offer.provider.clone()));

    let masked = |section: String| {
        addresses
            .iter()
            .fold(section, |text, (ip, is_v4)| text.replace(ip, if *is_v4 { "IPv4" } else { "IPv6" }))
    };
    sections(&survey).into_iter().map(masked).collect()
}
