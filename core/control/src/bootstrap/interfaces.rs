//! This host's network interfaces, in the order in which they are tried.
//!
//! A rank offers up to about 50 addresses. One that both hosts have, like that of `docker0`, is skipped.

use std::cmp::Reverse;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use nix::net::if_::InterfaceFlags;

use fabcoll_base::{Error, ErrorKind, Result, names_in};

/// An address and its interface's name.
pub(crate) type Address = (IpAddr, String);

/// The addresses of the interfaces that are up, with the fastest hardware first, and bridges and loopback last.
pub(crate) fn all() -> Result<Vec<Address>> {
    let interfaces =
        nix::ifaddrs::getifaddrs().map_err(|cause| Error::system("list network interfaces", cause.into()))?;
    let mut addresses: Vec<Address> = interfaces
        .filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING))
        .filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|v4| IpAddr::V4(v4.ip()));
            // A link-local address means nothing without a scope, which differs from host to host.
            let v6 = address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| !ip.is_unicast_link_local());
            Some((v4.or(v6.map(IpAddr::V6))?, interface.interface_name))
        })
        .collect();
    addresses.sort_by_cached_key(|(ip, name)| {
        let folder = Path::new("/sys/class/net").join(name);
        let is_virtual = !folder.join("device").exists() && !folder.join("bonding").exists();
        let speed =
            fs::read_to_string(folder.join("speed")).ok().and_then(|mbit| mbit.trim().parse::<u32>().ok());
        let is_bridge = folder.join("bridge").exists();
        (ip.is_loopback(), ip.is_ipv6(), is_virtual, is_bridge, Reverse(speed), *ip)
    });
    Ok(addresses)
}

/// The addresses to offer other hosts: one of the first interface that `list` names, or else all but loopback.
pub fn offered(list: Option<&str>) -> Result<Vec<Address>> {
    let interfaces = list.into_iter().flat_map(names_in);
    let each = interfaces.map(|name| addresses_of(Some(name))).collect::<Result<Vec<_>>>()?;
    each.into_iter().next().map_or_else(|| addresses_of(None), Ok)
}

fn addresses_of(iface: Option<&str>) -> Result<Vec<Address>> {
    let all = all()?;
    let is_offered =
        |(ip, name): &&Address| iface.map_or(!ip.is_loopback(), |iface| name.eq_ignore_ascii_case(iface));
    let offered: Vec<_> =
        all.iter().filter(is_offered).take(if iface.is_some() { 1 } else { usize::MAX }).cloned().collect();
    if !offered.is_empty() {
        return Ok(offered);
    }
    let present = all.iter().map(|(ip, name)| format!("{name} ({ip})")).collect::<Vec<_>>().join(", ");
    Err(match iface {
        Some(iface) => Error::new(
            ErrorKind::Config,
            format_args!(
                "FABCOLL_IFACE: no interface {iface:?} is up and has an address; use one of {present}"
            ),
        ),
        None => super::startup_error(format_args!(
            "the job spans several hosts, but this one has only {present}; bring up a network interface"
        )),
    })
}

/// The address to bind in order to be reached at any of `addresses`.
pub(super) fn covering(addresses: &[Address]) -> IpAddr {
    match addresses {
        [(only, _)] => *only,
        _ if addresses.iter().any(|(ip, _)| ip.is_ipv6()) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    }
}
