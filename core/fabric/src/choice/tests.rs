//! The choice on real kinds of node, described as libfabric's source and the kernel's drivers present them.

use super::*;
use crate::adapter::Offer;
use crate::machine::{Interface, Port};

const VERBS: &str = "verbs;ofi_rxm";
const IB: &str = "InfiniBand";
const ROCE: &str = "Ethernet";

/// A node with an Ethernet port that only TCP can use.
struct Node {
    machine: Machine,
    offers: Vec<Offer>,
    request: Request,
}

impl Node {
    /// The NUMA domains are 12 apart within a socket, and 32 across.
    fn new(sockets: u32, domains_each: u32) -> Self {
        let domains = 0..sockets * domains_each;
        let ways = domains.clone().flat_map(|from| domains.clone().map(move |to| (from, to)));
        let distance = |(from, to): (u32, u32)| match from / domains_each == to / domains_each {
            _ if from == to => 10,
            true => 12,
            false => 32,
        };
        let machine =
            Machine { distances: ways.map(|way| (way, distance(way))).collect(), ..Machine::default() };
        let request =
            Request { address: [192, 168, 0, 7].into(), numa_domains: vec![Some(0)], ..Request::default() };
        Self { machine, offers: Vec::new(), request }.interface("lo", "", "127.0.0.1").interface(
            "eno1",
            "",
            "192.168.0.7",
        )
    }

    fn device(mut self, name: &str, driver: &str, numa: u32, port: Option<(u64, &str)>) -> Self {
        self.machine.devices.push(Device {
            name: name.into(),
            class: if driver == "cxi_ss1" { "cxi" } else { "infiniband" },
            driver: driver.into(),
            pci_address: Some(format!("bus of {name}")),
            numa: Some(numa),
            port: port.map(|(gigabits, layer)| Port {
                megabits: 1000 * gigabits,
                link_layer: layer.into(),
                subnet_prefix: Some(0xfe80 << 48),
            }),
            is_down: false,
        });
        self
    }

    /// An interface on `device` with a subnet of 24 bits, which TCP offers too.
    fn interface(mut self, name: &str, device: &str, address: &str) -> Self {
        let addresses = vec![(address.parse().unwrap(), 24)];
        let pci_address = Some(format!("bus of {device}"));
        self.machine.interfaces.push(Interface { name: name.into(), pci_address, addresses });
        self.offer("tcp", name, address)
    }

    fn offer(mut self, provider: &str, domain: &str, address: &str) -> Self {
        let (provider, domain) = (provider.into(), domain.into());
        self.offers.push(Offer { provider, domain, address: address.parse().ok(), ..Offer::default() });
        self
    }

    /// As libfabric 1 offers it: with no PCI address, no speed beyond EDR, and with its own address last.
    fn connectx(mut self, number: u32, numa: u32, port: (u64, &str), address: Option<&str>) -> Self {
        let name = format!("mlx5_{number}");
        self = self.device(&name, "mlx5_core", numa, Some(port));
        if let Some(address) = address {
            self = self.interface(&format!("ib{number}"), &name, address).offer(VERBS, &name, address);
        }
        self = self.offer(VERBS, &name, "").offer(VERBS, &format!("{name}-xrc"), "");
        self = self.offer("verbs;ofi_rxd", &format!("{name}-dgram"), "").offer("psm3", &name, "");
        let offers = self.offers.iter_mut().filter(|offer| offer.domain == name && port.0 <= 100);
        offers.for_each(|offer| offer.megabits = 1000 * port.0);
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn naming(self, provider: Option<&str>, iface: Option<&str>) -> Self {
        self.with(|node| {
            (node.request.provider, node.request.iface) = (provider.map(Into::into), iface.map(Into::into))
        })
    }

    /// The adapters of one rank in order, and why.
    fn choose(&self, request: &Request) -> Result<(Vec<Adapter>, Explanation)> {
        let adapters = Adapter::behind(self.offers.clone(), &self.machine);
        let adapters: Vec<_> = adapters.into_iter().map(|(_, adapter)| adapter).collect();
        let choice = choose(&self.machine, &adapters, request)?;
        Ok((choice.rails.iter().map(|rail| adapters[*rail].clone()).collect(), choice.explanation))
    }

    fn rails(&self) -> Vec<String> {
        self.choose(&self.request).unwrap().0.iter().map(Adapter::to_string).collect()
    }

    /// The names of each rank's own adapters, given its NUMA domain.
    fn shares(&self, domains: &[Option<u32>]) -> Vec<String> {
        let adapters =
            Vec::from_iter(Adapter::behind(self.offers.clone(), &self.machine).into_iter().map(|it| it.1));
        let share = |index_on_node| {
            let request = Request { numa_domains: domains.to_vec(), index_on_node, ..self.request.clone() };
            let Choice { rails, share, .. } = choose(&self.machine, &adapters, &request).unwrap();
            Vec::from_iter(rails[..share].iter().map(|rail| adapters[*rail].name())).join(" ")
        };
        (0..domains.len()).map(share).collect()
    }

    fn explanation(&self) -> Explanation {
        self.choose(&self.request).unwrap().1
    }

    #[track_caller]
    fn assert_warns(&self, words: &str) {
        let warning = self.explanation().warning.unwrap();
        assert!(warning.contains(words), "{warning}");
    }

    /// The number of the adapter that each rank takes, given its NUMA domain.
    fn units(&self, domains: impl IntoIterator<Item = Option<u32>>) -> Vec<u32> {
        let request = Request { numa_domains: domains.into_iter().collect(), ..self.request.clone() };
        let unit = |index_on_node| {
            let (rails, _) = self.choose(&Request { index_on_node, ..request.clone() }).unwrap();
            rails[0].name().chars().last().and_then(|digit| digit.to_digit(10)).unwrap()
        };
        (0..request.numa_domains.len()).map(unit).collect()
    }
}

fn infiniband_beside_roce() -> Node {
    Node::new(1, 1).connectx(0, 0, (25, ROCE), Some("10.0.0.7")).connectx(1, 0, (200, IB), Some("10.1.0.7"))
}

fn with_adapters_in(node: Node, domains: &[u32]) -> Node {
    (0..).zip(domains).fold(node, |node, (number, numa)| {
        node.connectx(number, *numa, (200, IB), Some(&format!("10.1.0.{}", number + 1)))
    })
}

#[test]
fn infiniband_beats_a_roce_management_port_that_libfabric_1_calls_faster() {
    let node = infiniband_beside_roce();
    assert_eq!(node.rails(), ["verbs;ofi_rxm on mlx5_1 (10.1.0.7)"]);
    let Explanation { reasons, warning } = node.explanation();
    let expected = [
        "verbs;ofi_rxm is the best provider that can be used",
        "mlx5_1 (200 Gb/s InfiniBand, NUMA domain 0): taken, as it is the best",
        "mlx5_0 (25 Gb/s Ethernet, NUMA domain 0): it is slower",
    ];
    assert_eq!((reasons, warning), (expected.map(String::from).into(), None));

    let without_sysfs = node.with(|node| node.machine.devices.clear());
    assert_eq!(without_sysfs.rails(), ["verbs;ofi_rxm on mlx5_1 (10.1.0.7)"]);
    let without_ipoib =
        Node::new(1, 1).connectx(0, 0, (25, ROCE), Some("10.0.0.7")).connectx(1, 0, (200, IB), None);
    assert_eq!(without_ipoib.rails(), ["verbs;ofi_rxm on mlx5_1"]);
    let as_fast =
        Node::new(1, 1).connectx(0, 0, (100, ROCE), Some("10.0.0.7")).connectx(1, 0, (100, IB), None);
    assert_eq!(as_fast.rails(), ["verbs;ofi_rxm on mlx5_1"]);
}

#[test]
fn an_adapter_is_named_by_itself_or_by_its_interface() {
    for iface in ["mlx5_0", " MLX5_0\n", "ib0"] {
        // Start-up may well have gone through the other adapter.
        let node = infiniband_beside_roce().with(|node| node.request.address = [10, 1, 0, 7].into());
        assert_eq!(node.naming(None, Some(iface)).rails(), ["verbs;ofi_rxm on mlx5_0 (10.0.0.7)"]);
    }
    let for_start_up_alone = infiniband_beside_roce().naming(Some("verbs"), Some("eno1"));
    assert_eq!(for_start_up_alone.rails(), ["verbs;ofi_rxm on mlx5_1 (10.1.0.7)"]);
}

#[test]
fn all_ranks_take_the_one_adapter_that_has_ipoib() {
    let addresses = [None, None, Some("10.1.0.7"), None];
    let node =
        (0..4).fold(Node::new(2, 1), |node, n| node.connectx(n, n / 2, (200, IB), addresses[n as usize]));
    assert_eq!(node.units([0, 0, 1, 1].map(Some)), [2; 4]);
    assert!(node.explanation().reasons[2].ends_with("it lacks an IP address of the same kind"));
}

#[test]
fn adapters_that_cannot_talk_differ_in_what_ranks_compare() {
    let network = |port, address| {
        let node = Node::new(1, 1).connectx(0, 0, (200, port), address);
        node.choose(&node.request).unwrap().0[0].network().join(", ")
    };
    assert_eq!(network(IB, Some("10.1.0.7")), "InfiniBand");
    assert_eq!(network(IB, Some("fd00::7")), "InfiniBand, IPv6");
    assert_eq!(network(IB, None), "InfiniBand, no IP address");
    assert_eq!(network(ROCE, Some("10.1.0.7")), "Ethernet");
}

#[test]
fn an_equally_fast_storage_adapter_is_left_alone() {
    let node = with_adapters_in(Node::new(1, 1), &[0, 0]).connectx(2, 0, (200, IB), Some("10.0.0.7"));
    let node = node.with(|node| node.request.address = [10, 0, 0, 7].into());
    assert_eq!(node.units([Some(0); 4]), [0, 1, 0, 1]);
    assert!(node.explanation().reasons[3].ends_with("it is on another subnet"));
}

#[test]
fn psm3_spreads_ranks_only_within_a_subnet() {
    let on = |subnets: [&str; 2]| {
        with_adapters_in(Node::new(1, 1), &[0, 0]).naming(Some("psm3"), None).with(|node| {
            let offers = node.offers.iter_mut().filter(|offer| offer.provider == "psm3");
            offers.zip(subnets).for_each(|(offer, subnet)| offer.fabric = subnet.into());
        })
    };
    assert_eq!(on(["RoCE-10.1.0.0/16"; 2]).units([Some(0); 4]), [0, 1, 0, 1]);
    assert_eq!(on(["RoCE-10.2.0.0/16", "RoCE-10.1.0.0/16"]).units([Some(0); 4]), [1; 4]);
}

#[test]
fn ranks_that_alternate_between_sockets_use_all_four_adapters() {
    let node = with_adapters_in(Node::new(2, 1), &[0, 0, 1, 1]);
    assert_eq!(node.units([0, 1, 0, 1, 0, 1, 0, 1].map(Some)), [0, 2, 1, 3, 0, 2, 1, 3]);
    assert_eq!(node.units([None; 5]), [0, 1, 2, 3, 0]);

    let request = Request { index_on_node: 1, numa_domains: vec![Some(1); 2], ..node.request.clone() };
    let (rails, _) = node.choose(&request).unwrap();
    assert_eq!(Vec::from_iter(rails.iter().map(Adapter::name)), ["mlx5_3", "mlx5_2", "mlx5_0", "mlx5_1"]);

    let one_down = node.with(|node| node.machine.devices[0].is_down = true);
    assert_eq!(one_down.units([0, 1, 0, 1].map(Some)), [1, 2, 1, 3]);
}

#[test]
fn under_nps4_ranks_stay_on_their_socket_and_share_it_evenly() {
    let two_a_domain = || (0..16).map(|rank| Some(rank / 2));
    let one_a_socket = with_adapters_in(Node::new(2, 4), &[3, 5]);
    assert_eq!(one_a_socket.units(two_a_domain()), [[0; 8], [1; 8]].concat());
    let two_a_socket = with_adapters_in(Node::new(2, 4), &[1, 3, 5, 7]);
    assert_eq!(two_a_socket.units(two_a_domain()), [0, 1, 0, 0, 0, 1, 1, 1, 2, 3, 2, 2, 2, 3, 3, 3]);
}

fn slingshot() -> Node {
    (0..4).fold(Node::new(1, 4), |node, n| {
        let name = format!("cxi{n}");
        let node = node.device(&name, "cxi_ss1", 3 - n, None).offer("cxi", &name, "");
        node.interface(&format!("hsn{n}"), &name, &format!("10.150.0.{}", n + 1))
    })
}

#[test]
fn slingshot_is_reached_through_its_interfaces() {
    assert_eq!(slingshot().units([0, 1, 2, 3].map(Some)), [3, 2, 1, 0]);
    let node = slingshot().with(|node| node.request.address = [10, 150, 0, 1].into());
    assert_eq!(node.naming(None, Some("hsn0")).rails(), ["cxi on cxi0"]);
    let beside_roce = slingshot().connectx(0, 0, (25, ROCE), Some("10.0.0.7"));
    assert_eq!(beside_roce.rails()[0], "cxi on cxi3");
}

#[test]
fn efa_is_named_as_the_kernel_names_it() {
    let node = || {
        ["rdmap16s27", "rdmap144s28"].into_iter().zip(0..).fold(Node::new(2, 1), |node, (name, numa)| {
            node.device(name, "efa", numa, Some((100, "Unspecified"))).offer(
                "efa",
                &format!("{name}-rdm"),
                "",
            )
        })
    };
    assert_eq!(node().rails(), ["efa on rdmap16s27", "efa on rdmap144s28"]);
    assert_eq!(node().shares(&[Some(0)]), ["rdmap16s27 rdmap144s28"]);
    assert_eq!(node().naming(None, Some("rdmap144s28")).rails(), ["efa on rdmap144s28"]);
    node()
        .naming(None, Some("eno1"))
        .assert_warns("is not on it, so unset that or add FABCOLL_PROVIDER=\"efa\"");
}

#[test]
fn omni_path_has_numbered_adapters_even_where_libfabric_has_one_domain_for_all() {
    for domains in [["hfi1", "hfi1"], ["hfi1_0", "hfi1_1"]] {
        let node = (0..2).fold(Node::new(2, 1), |node, n| {
            let (name, address) = (format!("hfi1_{n}"), format!("10.1.0.{}", n + 1));
            let node =
                node.device(&name, "hfi1", n, Some((100, IB))).interface(&format!("ib{n}"), &name, &address);
            node.offer(VERBS, &name, &address).offer("psm2", &name, "").offer("opx", domains[n as usize], "")
        });
        assert_eq!(node.rails(), ["opx on hfi1_0", "opx on hfi1_1"]);
        let node = node.naming(None, Some("ib1"));
        assert_eq!(node.rails(), ["opx on hfi1_1"]);
        assert_eq!(node.choose(&node.request).unwrap().0[0].unit(), Some(1));
    }
}

fn two_omni_path_adapters() -> Node {
    let port = Some((100, IB));
    Node::new(2, 1).device("hfi1_0", "hfi1", 0, port).device("hfi1_1", "hfi1", 1, port)
}

#[test]
fn on_two_planes_of_omni_path_all_ranks_take_one() {
    let node = two_omni_path_adapters().offer("opx", "hfi1_0", "").offer("opx", "hfi1_1", "").with(|node| {
        node.machine.devices[0].port.as_mut().unwrap().subnet_prefix = Some(0xfe80 << 48 | 1);
    });
    assert_eq!(node.rails(), ["opx on hfi1_1"]);
}

#[test]
fn psm2_opens_the_named_adapter_and_not_its_namesake_that_stands_for_any() {
    let offered = |node: Node, domain| node.offer("psm2", domain, "");
    let node = ["hfi1_1", "hfi1_0", "hfi1_1"].into_iter().fold(two_omni_path_adapters(), offered);
    let node = node.naming(None, Some("hfi1_1")).with(|node| {
        for offer in node.offers.iter_mut().filter(|offer| offer.provider == "psm2").skip(1) {
            offer.pci_address = Some(format!("bus of {}", offer.domain));
        }
    });
    let (rails, _) = node.choose(&node.request).unwrap();
    assert_eq!(rails[0].offer.pci_address.as_deref(), Some("bus of hfi1_1"));
}

#[test]
fn lnx_is_refused_if_it_is_named_after_its_links_or_has_only_shm() {
    let takes = |(name, domain)| {
        let node = Node::new(1, 1).offer(name, domain, "").naming(Some(name), None);
        node.choose(&node.request).is_ok()
    };
    assert_eq!(
        [("lnx", "cxi0+shm"), ("shm+cxi:lnx", "shm+cxi0"), ("lnx", "shm")].map(takes),
        [true, false, false]
    );
}

#[test]
fn a_fall_back_to_tcp_names_the_idle_adapter_and_the_cause() {
    let only = |providers: &'static [&str]| {
        infiniband_beside_roce()
            .with(|node| node.offers.retain(|offer| providers.contains(&&*offer.provider)))
    };
    only(&["tcp"]).assert_warns(
        "the job uses tcp on eno1 (192.168.0.7), although this host has mlx5_1 (200 Gb/s InfiniBand, NUMA domain \
         0): this libfabric has no provider for it",
    );
    only(&["tcp"])
        .with(|node| node.machine.provider_filter = Some("tcp".into()))
        .assert_warns("FI_PROVIDER=\"tcp\"");
    only(&["tcp", "psm3"]).assert_warns("only with FABCOLL_PROVIDER=\"psm3\"");
    let unconfigured = Node::new(1, 1).connectx(0, 0, (100, ROCE), Some("fe80::7"));
    unconfigured.assert_warns("it has no IP address");
    Node::new(1, 1).device("irdma0", "ice", 0, Some((100, ROCE))).assert_warns("set FI_OFI_RXM_USE_SRX=0");
}

#[test]
fn verbs_never_stands_for_its_datagram_layer() {
    let node = |provider| {
        let node = Node::new(1, 1).device("irdma0", "ice", 0, Some((100, ROCE)));
        node.offer("verbs;ofi_rxd", "irdma0-dgram", "").naming(Some(provider), None)
    };
    let short = node("verbs");
    let error = short.choose(&short.request).unwrap_err().to_string();
    assert!(
        error.contains("for irdma0, if it has no shared receive queues, set FI_OFI_RXM_USE_SRX=0"),
        "{error}"
    );
    assert!(node("verbs;ofi_rxd").rails()[0].starts_with("verbs;ofi_rxd on irdma0"));
}

#[test]
fn tcp_that_is_meant_or_unavoidable_draws_no_warning() {
    let all_down = |node: &mut Node| node.machine.devices.iter_mut().for_each(|device| device.is_down = true);
    for (node, expected) in [
        (Node::new(1, 1), "tcp on eno1 (192.168.0.7)"),
        (infiniband_beside_roce().naming(Some("tcp"), None), "tcp on eno1 (192.168.0.7)"),
        (infiniband_beside_roce().naming(Some("tcp"), Some("ib1")), "tcp on ib1 (10.1.0.7)"),
        (infiniband_beside_roce().with(all_down), "tcp on eno1 (192.168.0.7)"),
        (slingshot().with(|node| node.request.address = Ipv4Addr::LOCALHOST.into()), "tcp on lo (127.0.0.1)"),
    ] {
        assert_eq!((node.rails(), node.explanation().warning), (vec![expected.to_owned()], None));
    }
}

#[test]
fn pretended_nodes_take_an_adapter_only_by_its_own_name() {
    let pretended = |iface| {
        let node = infiniband_beside_roce().naming(None, Some(iface));
        node.with(|node| node.request.address = Ipv4Addr::LOCALHOST.into())
    };
    for iface in ["mlx5_1", "mlx5_1, ib1", "ib1,MLX5_1"] {
        assert_eq!(pretended(iface).rails(), ["verbs;ofi_rxm on mlx5_1 (10.1.0.7)"], "{iface}");
    }
    assert_eq!(pretended("ib1").rails(), ["tcp on ib1 (10.1.0.7)"]);
    pretended("ib1").assert_warns("it is used only with FABCOLL_PROVIDER=\"verbs;ofi_rxm\"");
}

#[test]
fn a_provider_refuses_more_ranks_than_it_holds() {
    let node = Node::new(1, 1).offer("shm", "shm", "").naming(Some("shm"), None);
    let request = |peers| Request { peers, address: Ipv4Addr::LOCALHOST.into(), ..node.request.clone() };
    assert!(node.choose(&request(256)).is_ok());
    assert!(node.choose(&request(257)).unwrap_err().to_string().contains("at most 256 ranks"));
}

#[test]
fn few_ranks_share_a_nodes_adapters_out_among_them() {
    let node = with_adapters_in(Node::new(2, 1), &[0, 0, 1, 1]).naming(None, Some("ib0,ib1,ib2,ib3"));
    assert_eq!(node.shares(&[Some(1)]), ["mlx5_2 mlx5_3 mlx5_0 mlx5_1"]);
    assert_eq!(node.shares(&[Some(1), Some(0)]), ["mlx5_2 mlx5_3", "mlx5_0 mlx5_1"]);
    assert_eq!(node.shares(&[None, None]), ["mlx5_0 mlx5_2", "mlx5_1 mlx5_3"]);
    assert_eq!(node.shares(&[Some(0), Some(0), Some(1)]), ["mlx5_0", "mlx5_1", "mlx5_2"]);
    let eight =
        with_adapters_in(Node::new(1, 1), &[0; 8]).naming(None, Some("ib0 ib1 ib2 ib3 ib4 ib5 ib6 ib7"));
    assert_eq!(eight.shares(&[None]), ["mlx5_0 mlx5_1 mlx5_2 mlx5_3"]);
    assert_eq!(node.naming(Some("verbs"), Some("eno1")).shares(&[Some(0)]), ["mlx5_0"]);
    assert_eq!(infiniband_beside_roce().shares(&[None]), ["mlx5_1"]);
}

#[test]
fn verbs_is_not_striped_unasked() {
    let node = with_adapters_in(Node::new(2, 1), &[0, 0, 1, 1]);
    assert_eq!(node.shares(&[Some(1)]), ["mlx5_2"]);
    assert_eq!(node.shares(&[Some(1), Some(0)]), ["mlx5_2", "mlx5_0"]);
}

#[test]
fn a_list_is_shared_out_on_one_subnet_and_paired_by_position_on_several() {
    let node = with_adapters_in(Node::new(1, 1), &[0; 3]).naming(None, Some(" IB2, mlx5_0 ,mlx5_2,"));
    assert_eq!(node.shares(&[None]), ["mlx5_2 mlx5_0"]);
    assert_eq!(node.shares(&[None; 3]), ["mlx5_2", "mlx5_0", "mlx5_2"]);
    let node = Node::new(1, 1).interface("eno2", "", "192.168.1.7").naming(None, Some("eno2 eno1"));
    assert_eq!(node.shares(&[None; 2]), ["eno2 eno1"; 2]);

    let mixed = infiniband_beside_roce().naming(None, Some("ib1,eno1"));
    let error = mixed.choose(&mixed.request).unwrap_err().to_string();
    assert!(error.contains("names \"eno1\"") && error.ends_with("mlx5_0, mlx5_1"), "{error}");
}

#[test]
fn a_named_adapter_that_is_down_or_not_offered_is_not_replaced_in_silence() {
    let node = |provider, spoil: fn(&mut Node)| {
        Node::new(1, 1)
            .connectx(0, 0, (100, IB), Some("10.1.0.7"))
            .connectx(1, 0, (100, IB), Some("10.2.0.7"))
            .with(spoil)
            .naming(provider, Some("mlx5_0"))
    };
    let cut = |node: &mut Node| node.machine.devices[0].is_down = true;
    let hide = |node: &mut Node| node.offers.retain(|offer| !offer.domain.starts_with("mlx5_0"));
    let psm3_on_tcp = node(Some("psm3"), |node| node.offers.clear()).offer("psm3", "eno1", "");
    for spoilt in [node(Some("verbs"), cut), node(Some("verbs"), hide), psm3_on_tcp] {
        let error = spoilt.choose(&spoilt.request).unwrap_err().to_string();
        assert!(error.contains("names \"mlx5_0\", which is down or has no provider"), "{error}");
    }
    node(None, cut).assert_warns("the link of mlx5_0 is down");
}

#[test]
fn an_interface_that_the_named_provider_does_not_offer_serves_start_up_alone() {
    // As when FI_VERBS_IFACE names a VLAN, or another adapter's interface.
    for (interface, device) in [("ens1", "mlx5_0"), ("eno2", "mlx5_1")] {
        let node = Node::new(1, 1)
            .device("mlx5_0", "mlx5_core", 0, Some((100, ROCE)))
            .device("mlx5_1", "mlx5_core", 0, Some((25, ROCE)))
            .offer(VERBS, "mlx5_0", "10.1.0.7")
            .interface(interface, device, "10.9.0.7");
        assert_eq!(
            node.naming(Some("verbs"), Some(interface)).rails(),
            ["verbs;ofi_rxm on mlx5_0 (10.1.0.7)"]
        );
    }
}
