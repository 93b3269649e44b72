//! A description of a machine's adapters, interfaces and NUMA domains, and how sysfs gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use nix::sys::socket::SockaddrStorage;

use super::table::{ROWS, Row};

/// All that the choice of an adapter needs to know beyond what libfabric offers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Machine {
    pub devices: Vec<Device>,
    pub interfaces: Vec<Interface>,
    /// From one NUMA domain to another.
    pub distances: BTreeMap<(u32, u32), u32>,
    /// The value of `FI_PROVIDER`.
    pub provider_filter: Option<String>,
}

/// An adapter, as the kernel knows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Device {
    pub name: String,
    pub class: &'static str,
    pub driver: String,
    pub pci_address: Option<String>,
    pub numa: Option<u32>,
    /// Its first active port.
    pub port: Option<Port>,
    /// Whether it has ports and none is active.
    pub is_down: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Port {
    pub megabits: u64,
    /// Such as `InfiniBand` or `Ethernet`.
    pub link_layer: String,
    /// The upper half of its first GID, which tells one fabric from another unless both keep the default.
    pub subnet_prefix: Option<u64>,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Interface {
    pub name: String,
    pub pci_address: Option<String>,
    /// Each with the bits of its subnet's prefix.
    pub addresses: Vec<(IpAddr, u32)>,
}

impl Machine {
    /// This machine. What cannot be read is left out.
    pub fn read() -> Self {
        let mut machine = Self::from_sysfs(Path::new("/sys"));
        machine.provider_filter = env::var("FI_PROVIDER").ok();
        for found in nix::ifaddrs::getifaddrs().into_iter().flatten() {
            let prefix = found.netmask.and_then(ip_in).map(|mask| bits_of(mask).leading_ones());
            if let Some(address) = found.address.and_then(ip_in).zip(prefix) {
                machine.add_address(&found.interface_name, address);
            }
        }
        machine
    }

    /// A label such as `ib0:1` is not in sysfs, and becomes an interface beside the one that it is on.
    fn add_address(&mut self, label: &str, address: (IpAddr, u32)) {
        if let Some(owner) = self.interfaces.iter_mut().find(|known| known.name == label) {
            return owner.addresses.push(address);
        }
        let base = self.interfaces.iter().find(|known| label.split(':').next() == Some(&known.name));
        let pci_address = base.and_then(|base| base.pci_address.clone());
        self.interfaces.push(Interface { name: label.to_owned(), pci_address, addresses: vec![address] });
    }

    fn from_sysfs(root: &Path) -> Self {
        let devices = adapter_folders(root).map(|(class, at)| Device::read(class, &at));
        let interfaces = entries(&root.join("class/net")).into_iter().map(|at| Interface {
            name: last_name(&at),
            pci_address: link_target(&at.join("device")),
            addresses: Vec::new(),
        });
        Self {
            devices: devices.collect(),
            interfaces: interfaces.collect(),
            distances: distances(&root.join("devices/system/node")),
            provider_filter: None,
        }
    }

    /// Whether the provider has an adapter here, or needs none that we know of.
    pub fn may_have(&self, row: &Row) -> bool {
        row.devices.is_none() || self.devices.iter().any(|device| device.serves(row))
    }

    /// The first address of the subnet that this machine's `address` is in, at the top of 128 bits.
    pub fn subnet_of(&self, address: IpAddr) -> Option<u128> {
        let mut addresses = self.interfaces.iter().flat_map(|interface| &interface.addresses);
        let (_, prefix) = addresses.find(|(known, _)| *known == address)?;
        Some(bits_of(address) & !u128::MAX.checked_shr(*prefix).unwrap_or(0))
    }
}

impl Device {
    pub fn is_on_ethernet(&self) -> bool {
        self.port.as_ref().is_some_and(|port| port.link_layer == "Ethernet")
    }

    fn read(class: &'static str, folder: &Path) -> Self {
        let ports = entries(&folder.join("ports"));
        // Their files read "4: ACTIVE" and "200 Gb/sec (4X HDR)".
        let active = ports.iter().find(|port| text(&port.join("state")).ends_with(" ACTIVE"));
        let gigabits = |port: &Path| text(&port.join("rate")).split(' ').next()?.parse::<f64>().ok();
        let gid = |port: &Path| text(&port.join("gids/0")).parse::<Ipv6Addr>().ok();
        Self {
            name: last_name(folder),
            class,
            driver: link_target(&folder.join("device/driver")).unwrap_or_default(),
            pci_address: link_target(&folder.join("device")),
            numa: text(&folder.join("device/numa_node")).parse().ok(),
            port: active.map(|port| Port {
                megabits: gigabits(port).map_or(0, |gigabits| (1000.0 * gigabits) as u64),
                link_layer: text(&port.join("link_layer")),
                subnet_prefix: gid(port).map(|gid| (gid.to_bits() >> 64) as u64),
            }),
            is_down: active.is_none() && !ports.is_empty(),
        }
    }

    pub fn serves(&self, row: &Row) -> bool {
        row.devices.is_some_and(|devices| {
            devices.class == self.class && devices.driver.is_none_or(|driver| driver == self.driver)
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self
            .port
            .as_ref()
            .map(|port| format!("{} Gb/s {}", port.megabits as f64 / 1000.0, port.link_layer));
        let facts: Vec<_> =
            port.into_iter().chain(self.numa.map(|numa| format!("NUMA domain {numa}"))).collect();
        if facts.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{} ({})", self.name, facts.join(", "))
        }
    }
}

/// Each domain's file lists its distances to all domains, whose numbers may have gaps.
fn distances(folder: &Path) -> BTreeMap<(u32, u32), u32> {
    let number = |at: &PathBuf| last_name(at).strip_prefix("node")?.parse().ok();
    let mut domains: Vec<u32> = entries(folder).iter().filter_map(number).collect();
    domains.sort();
    let mut distances = BTreeMap::new();
    for from in &domains {
        let row = text(&folder.join(format!("node{from}/distance")));
        let known = domains.iter().zip(row.split(' ').map_while(|distance| distance.parse().ok()));
        distances.extend(known.map(|(to, distance): (_, u32)| ((*from, *to), distance)));
    }
    distances
}

fn ip_in(address: SockaddrStorage) -> Option<IpAddr> {
    address.as_sockaddr_in().map(|v4| v4.ip().into()).or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
}

fn bits_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => u128::from(v4.to_bits()) << 96,
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

/// Whether this machine has an adapter of that name, in any case. An interface on it does not count.
pub fn is_adapter(name: &str) -> bool {
    adapter_folders(Path::new("/sys")).any(|(_, at)| last_name(&at).eq_ignore_ascii_case(name))
}

/// The devices of each class that the provider table names.
fn adapter_folders(root: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let classes = BTreeSet::from_iter(ROWS.iter().filter_map(|row| Some(row.devices?.class)));
    classes.into_iter().flat_map(move |class| {
        entries(&root.join("class").join(class)).into_iter().map(move |at| (class, at))
    })
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|at| at.path()).collect();
    paths.sort();
    paths
}

fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default().trim().to_owned()
}

fn last_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn link_target(link: &Path) -> Option<String> {
    fs::read_link(link).ok().map(|target| last_name(&target))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn sysfs_gives_devices_interfaces_and_distances() {
        let root = env::temp_dir().join(format!("fabcoll-sysfs-{}", std::process::id()));
        let place = |path: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            root.join(path)
        };
        for (path, text) in [
            ("devices/0000:41:00.0/numa_node", "8"),
            ("devices/0000:c1:00.0/numa_node", "-1"),
            ("class/infiniband/mlx4_0/ports/1/state", "1: DOWN"),
            ("class/infiniband/mlx4_0/ports/2/state", "4: ACTIVE"),
            ("class/infiniband/mlx4_0/ports/2/rate", "56 Gb/sec (4X FDR)"),
            ("class/infiniband/mlx4_0/ports/2/link_layer", "InfiniBand"),
            ("class/infiniband/mlx4_0/ports/2/gids/0", "fe80:0000:0000:0002:0002:c903:0001:0a01"),
            ("class/infiniband/mlx4_1/ports/1/state", "2: INIT"),
            ("devices/system/node/node0/distance", "10 40"),
            ("devices/system/node/node8/distance", "40 10"),
            ("devices/system/node/online", "0,8"),
        ] {
            fs::write(place(path), format!("{text}\n")).unwrap();
        }
        for (link, target) in [
            ("class/infiniband/mlx4_0/device", "devices/0000:41:00.0"),
            ("class/net/ib0/device", "devices/0000:41:00.0"),
            ("class/cxi/cxi0/device", "devices/0000:c1:00.0"),
            ("devices/0000:41:00.0/driver", "drivers/mlx4_core"),
        ] {
            symlink(root.join(target), place(link)).unwrap();
        }
        let machine = Machine::from_sysfs(&root);
        fs::remove_dir_all(&root).unwrap();

        let [cxi, up, down] = &machine.devices[..] else { panic!("{machine:?}") };
        assert_eq!(up.to_string(), "mlx4_0 (56 Gb/s InfiniBand, NUMA domain 8)");
        assert_eq!((up.driver.as_str(), up.pci_address.as_deref()), ("mlx4_core", Some("0000:41:00.0")));
        assert_eq!(up.port.as_ref().unwrap().subnet_prefix, Some(0xfe80 << 48 | 2));
        assert_eq!(machine.interfaces[0].pci_address, up.pci_address);
        assert_eq!([cxi.is_down, up.is_down, down.is_down], [false, false, true]);
        assert_eq!((cxi.to_string(), cxi.serves(Row::of("cxi"))), ("cxi0".to_owned(), true));
        assert!(machine.may_have(Row::of("verbs;ofi_rxm")) && !machine.may_have(Row::of("efa")));
        assert_eq!(machine.distances, [((0, 0), 10), ((0, 8), 40), ((8, 0), 40), ((8, 8), 10)].into());
    }

    #[test]
    fn loopback_is_found_with_its_subnet() {
        assert_eq!(Machine::read().subnet_of([127, 0, 0, 1].into()), Some(127 << 120));
    }

    #[test]
    fn an_address_with_a_label_has_its_subnet_and_its_adapter() {
        let ib0 = Interface { name: "ib0".into(), pci_address: Some("bus".into()), addresses: Vec::new() };
        let mut machine = Machine { interfaces: vec![ib0.clone()], ..Machine::default() };
        let address = (IpAddr::from([10, 1, 0, 7]), 24);
        machine.add_address("ib0:1", address);
        assert_eq!(
            machine.interfaces[1],
            Interface { name: "ib0:1".into(), addresses: vec![address], ..ib0 }
        );
        assert!(machine.subnet_of(address.0).is_some());
    }
}
