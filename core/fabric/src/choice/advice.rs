//! Puts a choice, or the lack of one, into words.

use std::cmp::Reverse;

use super::{Chooser, Explanation, Merit};
use crate::Error;
use crate::adapter::Adapter;
use crate::machine::{Device, Machine};
use crate::table::{Carrier, Chosen, ETHERNET_REMEDY, KERNEL_ALIAS, Row, core_of};

impl Chooser<'_> {
    pub(super) fn explain(&self, rails: &[usize], share: usize) -> Explanation {
        let chosen = &self.adapters[rails[0]];
        let provider = &chosen.offer.provider;
        let mut reasons = vec![match (&self.wanted, &self.request.iface) {
            (Some(_), _) => format!("FABCOLL_PROVIDER asks for {provider}"),
            (None, Some(iface)) => format!("{provider} is the best provider on {}", iface.trim()),
            (None, None) => format!("{provider} is the best provider that can be used"),
        }];
        match chosen.row.carrier {
            Carrier::Adapter => reasons.extend(self.verdicts(rails)),
            _ if self.is_named(chosen) => reasons.push(format!("FABCOLL_IFACE names {}", chosen.name())),
            _ => reasons.push(format!("{} has the address by which the ranks meet", chosen.name())),
        }
        if share > 1 {
            let names = Vec::from_iter(rails[..share].iter().map(|rail| self.adapters[*rail].name()));
            reasons.push(format!("this rank's long transfers are striped over {}", names.join(", ")));
        }
        Explanation { reasons, warning: self.warning(chosen) }
    }

    /// One line for each of the provider's adapters, which is judged by its best address.
    fn verdicts(&self, rails: &[usize]) -> Vec<String> {
        let chosen = &self.adapters[rails[0]];
        let mut others: Vec<_> =
            self.adapters.iter().filter(|it| it.offer.provider == chosen.offer.provider).collect();
        others.retain(|other| rails.iter().all(|rail| self.adapters[*rail].name() != other.name()));
        others.sort_by_key(|other| (other.name(), Reverse(self.merit(other))));
        others.dedup_by_key(|other| other.name().to_owned());

        let taken = match rails {
            _ if self.is_named(chosen) => "FABCOLL_IFACE names it",
            [_] if others.is_empty() => "it is the only one",
            [_] => "it is the best",
            _ => "no other is better or nearer",
        };
        let line = |adapter: &Adapter, verdict: &str| match &adapter.device {
            Some(device) => format!("{device}: {verdict}"),
            None => format!("{}: {verdict}", adapter.name()),
        };
        let equals = rails[1..]
            .iter()
            .map(|rail| line(&self.adapters[*rail], "as good, for other ranks or as a further rail"));
        let worse =
            others.iter().map(|other| line(other, shortcoming(self.merit(other), self.merit(chosen))));
        [line(chosen, &format!("taken, as {taken}"))].into_iter().chain(equals).chain(worse).collect()
    }

    fn warning(&self, chosen: &Adapter) -> Option<String> {
        let is_on_loopback = chosen.offer.address.is_some_and(|address| address.is_loopback());
        if chosen.row.carrier != Carrier::Kernel || self.wanted.is_some() || is_on_loopback {
            return None;
        }
        let offered = |device: &Device| -> Vec<&Adapter> {
            self.adapters.iter().filter(|adapter| adapter.device.as_ref() == Some(device)).collect()
        };
        let is_up = |device: &&Device| !device.is_down && !offered(device).iter().any(|it| it.is_down());
        if let Some(named) = self.named_device().filter(|named| !is_up(named)) {
            return Some(format!("the job uses {chosen}, because the link of {} is down", named.name));
        }
        let speed = |device: &&Device| Reverse(device.port.as_ref().map_or(u64::MAX, |port| port.megabits));
        let idle = self.machine.devices.iter().filter(is_up).min_by_key(speed)?;
        let best =
            offered(idle).into_iter().min_by_key(|it| (it.row.preference(false), !it.has_usable_address()));
        let mut cause = match (best, &self.request.iface, &self.machine.provider_filter) {
            (None, _, Some(filter)) => format!("FI_PROVIDER={filter:?} may hide its provider, so unset that"),
            (None, ..) => "this libfabric has no provider for it, so load the site's".to_owned(),
            (Some(best), ..) if !best.has_usable_address() => {
                "it has no IP address, so give it one".to_owned()
            }
            (Some(best), Some(iface), _) if best.row.chosen == Chosen::ByDefault && !self.is_named(best) => {
                format!(
                    "FABCOLL_IFACE={} is not on it, so unset that or add FABCOLL_PROVIDER={:?}",
                    iface.trim(),
                    best.offer.provider
                )
            }
            (Some(best), ..) => format!("it is used only with FABCOLL_PROVIDER={:?}", best.offer.provider),
        };
        if idle.is_on_ethernet() && best.is_none_or(|best| best.row.chosen != Chosen::ByDefault) {
            cause += &format!("; {ETHERNET_REMEDY}");
        }
        Some(format!(
            "the job uses {chosen}, although this host has {idle}: {cause}; FABCOLL_PROVIDER={KERNEL_ALIAS} \
             says that TCP is intended"
        ))
    }

    pub(super) fn no_such_adapter(&self, wanted: &[&Adapter]) -> Error {
        if let Some(local) = wanted.iter().find(|adapter| adapter.row.carrier == Carrier::Memory) {
            return Error::NoProvider(format!(
                "libfabric's provider {:?} cannot reach other nodes; it joins only the pretended nodes of one \
                 machine, so unset FABCOLL_PROVIDER",
                local.offer.provider
            ));
        }
        let request = self.request;
        let place = request.iface.as_ref().map_or(request.address.to_string(), |iface| format!("{iface:?}"));
        let remedy = match listed(wanted.iter().filter(|it| !it.is_down()).map(|it| it.name().to_owned())) {
            None => format!("every link is down: bring one up, or set FABCOLL_PROVIDER={KERNEL_ALIAS}"),
            Some(names) => format!("set FABCOLL_IFACE to one of {names}"),
        };
        Error::NoProvider(format!("libfabric has no usable provider on {place}; {remedy}"))
    }

    pub(super) fn no_such_rail(&self, provider: &str, name: &str) -> Error {
        let usable = self.adapters.iter().filter(|it| it.offer.provider == provider && !it.is_down());
        let usable = listed(usable.map(|it| it.name().to_owned())).unwrap_or_default();
        Error::NoProvider(format!(
            "FABCOLL_IFACE names {name:?}, which is down or has no provider {provider:?}; choose from {usable}"
        ))
    }

    pub(super) fn too_many_peers(&self, adapter: &Adapter) -> Error {
        Error::NoProvider(format!(
            "libfabric's provider {:?} joins at most {} ranks, and the job has {}; unset FABCOLL_PROVIDER",
            adapter.offer.provider, adapter.row.max_peers, self.request.peers
        ))
    }
}

/// The first respect in which an adapter falls short of the chosen one.
fn shortcoming(it: Merit, chosen: Merit) -> &'static str {
    let respects = [
        (!it.is_up, "its link is down"),
        (it.is_named != chosen.is_named, "FABCOLL_IFACE names another"),
        (it.has_usable_address != chosen.has_usable_address, "it has no usable IP address"),
        (it.is_known != chosen.is_known, "it stands for no one adapter"),
        (it.megabits != chosen.megabits, "it is slower"),
        (it.is_off_ethernet != chosen.is_off_ethernet, "it is on Ethernet"),
        (it.addressing != chosen.addressing, "it lacks an IP address of the same kind"),
    ];
    respects
        .into_iter()
        .find_map(|(differs, text)| differs.then_some(text))
        .unwrap_or("it is on another subnet")
}

pub(crate) fn no_such_provider(wanted: Option<&str>, adapters: &[Adapter], machine: &Machine) -> Error {
    let mut message = match wanted {
        Some(name) if Row::of(name).chosen == Chosen::Never => {
            format!("libfabric's provider {name:?} cannot reach other nodes")
        }
        Some(name) => format!("libfabric has no usable provider {name:?} on this host"),
        None => "libfabric has no usable provider on this host".to_owned(),
    };
    let names = listed(adapters.iter().map(|adapter| format!("{:?}", adapter.offer.provider)));
    if let Some(names) = &names {
        message += &format!("; set FABCOLL_PROVIDER to one of {names}, or unset it");
    }
    let is_under_another_layer = |it: &&Adapter| Some(core_of(&it.offer.provider)) == wanted;
    if let Some(adapter) = adapters.iter().filter(is_under_another_layer).find(|it| it.is_on_ethernet()) {
        message += &format!("; for {}, {ETHERNET_REMEDY}", adapter.name());
    }
    match &machine.provider_filter {
        Some(filter) => {
            message += &format!("; FI_PROVIDER={filter:?} hides all others, so correct or unset it")
        }
        None if names.is_none() => message += "; FI_LOG_LEVEL=info makes libfabric say why",
        None => {}
    }
    Error::NoProvider(message)
}

/// Each name once and in order, or `None` if there are none.
fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    let names = Vec::from_iter(names.collect::<std::collections::BTreeSet<_>>());
    (!names.is_empty()).then(|| names.join(", "))
}
