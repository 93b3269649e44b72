//! Picks a provider and orders its adapters for one rank. It is a pure function of a described machine.

mod advice;
mod spread;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr};

pub(super) use advice::no_such_provider;
use fabcoll_base::names_in;

use super::Result;
use super::adapter::{Adapter, Addressing};
use super::machine::{Device, Machine};
use super::table::{Carrier, Chosen, FirstContact, answers_to};

/// One process cannot keep more adapters busy.
const MOST_RAILS: usize = 4;

/// What [`Provider::choose`](super::Provider::choose) should look for. The default is the fastest provider
/// on loopback.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// A provider's name, in any case. `verbs` stands for `verbs;ofi_rxm`, and `tcp` for the
    /// fastest TCP provider.
    pub provider: Option<String>,
    /// A network interface or an adapter, or several with commas between them.
    pub iface: Option<String>,
    /// This host's address as its peers reach it. If it is loopback, hardware is used only by name.
    pub address: IpAddr,
    /// How many processes there are in the job.
    pub peers: usize,
    /// This process's number on its node, which spreads the node's processes over its adapters.
    pub index_on_node: usize,
    /// The NUMA domain of each process on the node that is bound to one. If this process is not listed,
    /// all are taken to run where the calling thread does.
    pub numa_domains: Vec<Option<u32>>,
    /// Tells this job from others on psm2, psm3 and opx. It is no secret: opx names files after it.
    pub job_key: Option<[u8; 16]>,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            provider: None,
            iface: None,
            address: Ipv4Addr::LOCALHOST.into(),
            peers: 1,
            index_on_node: 0,
            numa_domains: Vec::new(),
            job_key: None,
        }
    }
}

impl Request {
    /// The provider's name as the table spells it.
    pub(super) fn wanted(&self) -> Option<String> {
        self.provider.as_deref().map(|name| name.trim().to_ascii_lowercase()).filter(|name| !name.is_empty())
    }
}

#[derive(Debug)]
pub(super) struct Choice {
    /// The positions of the suitable adapters, all of one provider. This rank's own come first, and then the
    /// nearer ones.
    pub rails: Vec<usize>,
    /// How many are its own.
    pub share: usize,
    pub explanation: Explanation,
}

/// Why a provider and an adapter were chosen.
#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// A line about the provider, and one about each of its adapters.
    pub reasons: Vec<String>,
    /// Set if a job would use a network interface and leave a hardware fabric idle, unasked.
    pub warning: Option<String>,
}

/// How good one provider's adapter is, wherever the rank runs. The fields count in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    is_up: bool,
    is_named: bool,
    /// For the kernel's sockets, whether start-up has found this address to work.
    is_proven: bool,
    has_usable_address: bool,
    /// An offer without a device leaves the choice to the provider.
    is_known: bool,
    /// This comes before distance, since a slower adapter is usually on another network.
    megabits: u64,
    /// Beside another fabric, Ethernet is for storage or management.
    is_off_ethernet: bool,
    addressing: Addressing,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subnet<'a> {
    Ip(u128),
    Named(&'a str),
    Prefix(u64),
}

struct Chooser<'a> {
    machine: &'a Machine,
    adapters: &'a [Adapter],
    request: &'a Request,
    wanted: Option<String>,
}

/// `request.numa_domains` lists this rank.
pub(super) fn choose(machine: &Machine, adapters: &[Adapter], request: &Request) -> Result<Choice> {
    let chooser = Chooser { machine, adapters, request, wanted: request.wanted() };
    let best = chooser.best_provider()?;
    let listed = chooser.listed(&best.offer.provider)?;
    let suitable = if listed.len() > 1 { listed } else { chooser.suitable(&best.offer.provider) };
    // The other hosts take the named one, and this one may be on another fabric.
    let stand_in =
        Some(&adapters[suitable[0]]).filter(|it| it.is_one_adapter(machine) && !chooser.is_named(it));
    if let (Some(named), Some(stand_in)) = (chooser.named_device(), stand_in) {
        return Err(chooser.no_such_rail(&stand_in.offer.provider, &named.name));
    }
    let can_stripe = best.row.contact != FirstContact::GreetAtStart && best.row.unit_variable.is_none();
    let should_stripe = match chooser.names().count() {
        0 => !best.row.crashes_on_cut_message,
        names => names > 1,
    };
    let most = if can_stripe && should_stripe { MOST_RAILS } else { 1 };
    let (rails, share) = if chooser.are_interchangeable(&suitable) {
        let homes: Vec<_> =
            suitable.iter().map(|at| adapters[*at].device.as_ref().and_then(|it| it.numa)).collect();
        let share = (suitable.len() / request.numa_domains.len()).clamp(1, most);
        let order =
            spread::order(&homes, &request.numa_domains, request.index_on_node, share, &machine.distances);
        (order.into_iter().map(|index| suitable[index]).collect(), share)
    } else {
        (suitable.clone(), suitable.len().min(most))
    };
    Ok(Choice { explanation: chooser.explain(&rails, share), rails, share })
}

impl<'a> Chooser<'a> {
    /// Some adapter of the best provider that has a usable one.
    fn best_provider(&self) -> Result<&'a Adapter> {
        let is_wanted = |adapter: &&Adapter| match &self.wanted {
            Some(name) => answers_to(&adapter.offer.provider, name),
            None => adapter.row.chosen != Chosen::ByName,
        };
        let wanted: Vec<_> = self.adapters.iter().filter(is_wanted).collect();
        if wanted.is_empty() {
            return Err(no_such_provider(self.wanted.as_deref(), self.adapters, self.machine));
        }
        let usable = wanted.iter().copied().filter(|adapter| self.admits(adapter));
        // Pretended nodes take an adapter only by its own name.
        let prefers_kernel = self.request.address.is_loopback() && self.named_device().is_none();
        let best = usable.min_by_key(|adapter| adapter.row.preference(prefers_kernel));
        let best = best.ok_or_else(|| self.no_such_adapter(&wanted))?;
        if self.request.peers > best.row.max_peers {
            return Err(self.too_many_peers(best));
        }
        Ok(best)
    }

    /// An adapter that the request names by its own name, and not by an interface's.
    fn named_device(&self) -> Option<&'a Device> {
        self.machine.devices.iter().find(|it| self.names().any(|name| it.name.eq_ignore_ascii_case(name)))
    }

    fn is_named(&self, adapter: &Adapter) -> bool {
        self.names().any(|name| adapter.answers_to(name, self.machine))
    }

    fn names(&self) -> impl Iterator<Item = &'a str> {
        self.request.iface.as_deref().into_iter().flat_map(names_in)
    }

    /// If the request has several names, the provider's adapter for each, in their order.
    fn listed(&self, provider: &str) -> Result<Vec<usize>> {
        let mut listed: Vec<usize> = Vec::new();
        for name in self.names().filter(|_| self.names().count() > 1) {
            let answers = |it: &Adapter| it.offer.provider == provider && it.answers_to(name, self.machine);
            let named = self.adapters.iter().enumerate().filter(|(_, it)| answers(it) && self.admits(it));
            let (at, adapter) = named
                .min_by_key(|(_, it)| Reverse(self.merit(it)))
                .ok_or_else(|| self.no_such_rail(provider, name))?;
            if listed.iter().all(|known| self.adapters[*known].name() != adapter.name()) {
                listed.push(at);
            }
        }
        Ok(listed)
    }

    /// Whether each of them reaches each of another host's. If not, ranks must pair them by position.
    fn are_interchangeable(&self, suitable: &[usize]) -> bool {
        let subnet = |at: &usize| self.subnet_of(&self.adapters[*at]);
        suitable.iter().all(|at| subnet(at) == subnet(&suitable[0]))
    }

    fn admits(&self, adapter: &Adapter) -> bool {
        let Request { iface, address, .. } = self.request;
        let is_at_address = adapter.offer.address == Some(*address);
        match adapter.row.carrier {
            Carrier::Memory => address.is_loopback(),
            // Beside a named fabric, the interface may be meant for the start-up sockets alone.
            Carrier::Adapter => {
                let is_asked_for = self.wanted.is_some() || self.is_named(adapter);
                !adapter.is_down() && (is_asked_for || iface.is_none() && adapter.has_usable_address())
            }
            Carrier::Kernel if iface.is_some() => {
                self.is_named(adapter) || is_at_address && !address.is_loopback()
            }
            Carrier::Kernel => {
                is_at_address
                    || address.is_loopback() && adapter.offer.address.is_some_and(|it| it.is_loopback())
            }
        }
    }

    fn merit(&self, adapter: &Adapter) -> Merit {
        let is_proven =
            adapter.row.carrier == Carrier::Kernel && adapter.offer.address == Some(self.request.address);
        Merit {
            is_up: !adapter.is_down(),
            is_named: self.is_named(adapter),
            is_proven,
            has_usable_address: adapter.has_usable_address(),
            is_known: adapter.device.is_some(),
            megabits: adapter.megabits(),
            is_off_ethernet: !adapter.is_on_ethernet(),
            addressing: adapter.addressing(),
        }
    }

    fn subnet_of(&self, adapter: &'a Adapter) -> Option<Subnet<'a>> {
        match adapter.offer.address {
            _ if adapter.row.fabric_is_subnet => Some(Subnet::Named(&adapter.offer.fabric)),
            Some(address) => self.machine.subnet_of(address).map(Subnet::Ip),
            None => adapter.port()?.subnet_prefix.map(Subnet::Prefix),
        }
    }

    /// The provider's best adapters on one subnet, by name. Hosts that are built alike pick the same subnet.
    fn suitable(&self, provider: &str) -> Vec<usize> {
        let adapters = self.adapters;
        let is_candidate =
            |at: &usize| adapters[*at].offer.provider == provider && self.admits(&adapters[*at]);
        let mut best: Vec<_> = (0..adapters.len()).filter(is_candidate).collect();
        let highest = best.iter().map(|at| self.merit(&adapters[*at])).max();
        best.retain(|at| Some(self.merit(&adapters[*at])) == highest);
        best.sort_by_key(|at| (self.subnet_of(&adapters[*at]), adapters[*at].name()));
        best.dedup_by_key(|at| (self.subnet_of(&adapters[*at]), adapters[*at].name()));

        // Storage has fewer adapters than the ranks' own fabric.
        let of_job = self.machine.subnet_of(self.request.address).map(Subnet::Ip);
        let subnets = best.chunk_by(|a, b| self.subnet_of(&adapters[*a]) == self.subnet_of(&adapters[*b]));
        let rank =
            |members: &&[usize]| (Reverse(members.len()), self.subnet_of(&adapters[members[0]]) != of_job);
        subnets.min_by_key(rank).unwrap_or_default().to_vec()
    }
}
