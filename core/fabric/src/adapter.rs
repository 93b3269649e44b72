//! What libfabric offers, joined with what the kernel knows of the same hardware.

use std::fmt;
use std::net::IpAddr;

use super::machine::{Device, Machine, Port};
use super::table::{Carrier, Chosen, Row};

/// What libfabric says of one way to use one adapter or interface.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offer {
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    pub address: Option<IpAddr>,
    /// As sysfs writes it.
    pub pci_address: Option<String>,
    /// 0 if it is unknown.
    pub megabits: u64,
    pub is_down: bool,
}

/// A provider on one adapter or interface, at one address.
#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub offer: Offer,
    pub row: &'static Row,
    pub device: Option<Device>,
}

/// What peers would reach an adapter by. Later is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Addressing {
    /// It connects by IP address over Ethernet, and has none.
    Missing,
    /// This means nothing without a scope, which differs from host to host.
    LinkLocal,
    /// The fabric's own addresses.
    Native,
    Ipv6,
    Ipv4,
}

impl Adapter {
    /// The usable adapters behind `offers`, each with its offer's position. A provider lists its variants
    /// on an address best first, so only the first counts. But one with no PCI address gives way to one that has:
    /// psm2 first offers "any adapter", under the name of its last.
    pub fn behind(offers: impl IntoIterator<Item = Offer>, machine: &Machine) -> Vec<(usize, Self)> {
        let mut adapters: Vec<(usize, Self)> = Vec::new();
        for (position, offer) in offers.into_iter().enumerate() {
            let row = Row::of(&offer.provider);
            if row.chosen == Chosen::Never || (row.is_unusable_domain)(&offer.domain) {
                continue;
            }
            for device in devices_behind(&offer, row, machine) {
                let adapter = Self { offer: offer.clone(), row, device: device.cloned() };
                match adapters.iter_mut().find(|(_, known)| known.to_string() == adapter.to_string()) {
                    None => adapters.push((position, adapter)),
                    Some(first) if first.1.offer.pci_address.is_none() && offer.pci_address.is_some() => {
                        *first = (position, adapter);
                    }
                    Some(_) => {}
                }
            }
        }
        adapters
    }

    /// The name that users know it by.
    pub fn name(&self) -> &str {
        self.device.as_ref().map_or(&self.offer.domain, |device| &device.name)
    }

    /// Whether it is a fabric's offer of one adapter or interface, and leaves no choice to the provider.
    pub fn is_one_adapter(&self, machine: &Machine) -> bool {
        let is_interface = machine.interfaces.iter().any(|interface| interface.name == self.offer.domain);
        self.device.is_some() || self.row.carrier == Carrier::Adapter && is_interface
    }

    /// Its number among the provider's adapters.
    pub fn unit(&self) -> Option<u32> {
        [self.name(), &self.offer.domain].iter().find_map(|name| name.rsplit_once('_')?.1.parse().ok())
    }

    pub fn is_down(&self) -> bool {
        self.offer.is_down || self.device.as_ref().is_some_and(|device| device.is_down)
    }

    pub fn port(&self) -> Option<&Port> {
        self.device.as_ref()?.port.as_ref()
    }

    pub fn is_on_ethernet(&self) -> bool {
        self.device.as_ref().is_some_and(Device::is_on_ethernet)
    }

    /// libfabric 1 has no figure for links that are newer than it is, so an unknown one counts as fastest.
    pub fn megabits(&self) -> u64 {
        let figures = [self.port().map_or(0, |port| port.megabits), self.offer.megabits];
        figures.into_iter().find(|megabits| *megabits > 0).unwrap_or(u64::MAX)
    }

    pub fn addressing(&self) -> Addressing {
        match self.offer.address {
            Some(IpAddr::V4(_)) => Addressing::Ipv4,
            Some(IpAddr::V6(address)) if address.is_unicast_link_local() => Addressing::LinkLocal,
            Some(IpAddr::V6(_)) => Addressing::Ipv6,
            None if self.row.connects_by_ip && self.is_on_ethernet() => Addressing::Missing,
            None => Addressing::Native,
        }
    }

    pub fn has_usable_address(&self) -> bool {
        self.addressing() >= Addressing::Native
    }

    /// What must be alike in two of a provider's adapters if they are to talk.
    pub fn network(&self) -> Vec<&str> {
        let format = match self.offer.address {
            Some(address) => address.is_ipv6().then_some("IPv6"),
            None => self.row.connects_by_ip.then_some("no IP address"),
        };
        let link_layer = self.port().filter(|_| self.row.connects_by_ip).map(|port| port.link_layer.as_str());
        link_layer.into_iter().chain(format).collect()
    }

    /// Whether `name` is its own, or that of a network interface on it.
    pub fn answers_to(&self, name: &str, machine: &Machine) -> bool {
        let interface = machine.interfaces.iter().find(|interface| interface.name.eq_ignore_ascii_case(name));
        let pci_address = self.device.as_ref().map_or(&self.offer.pci_address, |device| &device.pci_address);
        let is_on_it = interface.is_some_and(|interface| match self.offer.address {
            Some(address) => interface.addresses.iter().any(|(known, _)| *known == address),
            None => pci_address.is_some() && interface.pci_address == *pci_address,
        });
        is_on_it || [self.name(), &self.offer.domain].iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.offer.provider, self.name())?;
        self.offer.address.map_or(Ok(()), |address| write!(f, " ({address})"))
    }
}

/// At least one entry, which is `None` if the device is unknown.
fn devices_behind<'a>(offer: &Offer, row: &Row, machine: &'a Machine) -> Vec<Option<&'a Device>> {
    let devices = || machine.devices.iter().filter(|_| row.carrier == Carrier::Adapter);
    // A domain is named after its device, perhaps with an ending such as `-rdm`.
    let by_name = devices().find(|device| offer.domain.split('-').next() == Some(&device.name));
    let by_bus =
        || devices().find(|device| device.pci_address.is_some() && device.pci_address == offer.pci_address);
    match by_name.or_else(by_bus) {
        // Its one domain stands for all its adapters, among which a variable picks.
        None if row.unit_variable.is_some() && devices().any(|device| device.serves(row)) => {
            devices().filter(|device| device.serves(row)).map(Some).collect()
        }
        device => vec![device],
    }
}
