//! Finds the providers and picks one, and one of its adapters.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr};
use std::{env, fs, ptr};

use fabcoll_fabric_sys as sys;

use super::info::{Adapter, Info};
use super::settings::Settings;
use super::table::{Carrier, Chosen, ROWS, Row, answers_to};
use super::{Error, Library, Provider, Result};

/// What [`Provider::choose`] should look for. The default is the fastest provider on loopback.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// A provider's name, in any case. `verbs` stands for `verbs;ofi_rxm`, and `tcp` for the
    /// fastest TCP provider.
    pub provider: Option<String>,
    /// A network interface or an adapter.
    pub iface: Option<String>,
    /// This host's address as its peers reach it. If it is loopback, hardware is used only by name.
    pub address: IpAddr,
    /// How many processes there are in the job.
    pub peers: usize,
    /// This process's number on its node, which spreads the node's processes over its adapters.
    pub index_on_node: usize,
    /// Keeps other jobs out, on the providers that can: psm2, psm3 and opx.
    pub job_key: Option<[u8; 16]>,
}

impl Default for Request {
    fn default() -> Self {
        let address = Ipv4Addr::LOCALHOST.into();
        Self { provider: None, iface: None, address, peers: 1, index_on_node: 0, job_key: None }
    }
}

impl Provider {
    /// Every usable provider on every adapter and address. libfabric applies `FI_PROVIDER`.
    ///
    /// The note on threads in [`choose`](Self::choose) holds here too.
    pub fn all() -> Result<Vec<Self>> {
        discover(1)
    }

    /// Picks a hardware fabric if there is one and else the fastest TCP provider, on the adapter
    /// nearest to the calling thread.
    ///
    /// libfabric takes some settings only from the environment, so the first call sets a few
    /// variables and removes them again. No other thread may be in C's `getenv` meanwhile.
    pub fn choose(request: &Request) -> Result<Self> {
        let wanted = request.provider.as_deref().map(|name| name.trim().to_ascii_lowercase());
        let wanted = wanted.as_deref().filter(|name| !name.is_empty());
        #[cfg(feature = "strict")]
        if let Some(setting) = wanted.and_then(|name| name.strip_prefix("strict:")) {
            return super::strict::choose(setting, request);
        }
        let all = discover(request.peers)?;
        let is_wanted =
            |p: &&Provider| wanted.map_or(p.row.chosen != Chosen::ByName, |name| answers_to(&p.name, name));
        let named: Vec<_> = all.iter().filter(is_wanted).collect();
        if named.is_empty() {
            return Err(no_such_provider(wanted, &all));
        }

        let reachable = named.iter().copied().filter(|p| request.admits(p.row, &p.adapter, wanted.is_some()));
        let mut usable: Vec<_> = reachable.collect();
        let best = usable.iter().copied().min_by_key(|p| p.row.preference(request.address.is_loopback()));
        let best = best.ok_or_else(|| no_such_adapter(request, &named))?;
        usable.retain(|provider| provider.name == best.name);

        let adapters: Vec<_> = usable.iter().map(|provider| &provider.adapter).collect();
        let chosen = usable[request.pick(&adapters, is_near)];
        Ok(Self { job_key: request.job_key, ..chosen.clone() })
    }

    /// Catches a misspelt name in a job that needs no provider. A familiar one does not load libfabric.
    #[doc(hidden)]
    pub fn check_name(name: &str) -> Result<()> {
        let name = name.trim().to_ascii_lowercase();
        let is_familiar = ROWS.iter().any(|row| row.chosen != Chosen::Never && answers_to(row.name, &name));
        if is_familiar || name.is_empty() {
            return Ok(());
        }
        match discover(1) {
            Ok(all) if all.iter().any(|provider| answers_to(&provider.name, &name)) => Ok(()),
            Ok(all) => Err(no_such_provider(Some(&name), &all)),
            Err(cause) => Err(Error::NoProvider(format!(
                "FABCOLL_PROVIDER={name:?} is no provider that fabcoll knows; correct or unset it ({cause})"
            ))),
        }
    }
}

fn discover(peers: usize) -> Result<Vec<Provider>> {
    const TAGGED: u64 = sys::FI_TAGGED | sys::FI_DIRECTED_RECV;
    let library = Library::load()?;
    let query = || Info::query(library, TAGGED | sys::FI_RMA);
    let mut first_answer = None;
    let settings = Settings::apply(library, peers, || first_answer = Some(query()));

    let mut infos = first_answer.unwrap_or_else(query)?;
    let mut tagged_only = Info::query(library, TAGGED)?;
    tagged_only.retain(|info| infos.iter().all(|known| known.provider_name() != info.provider_name()));
    infos.append(&mut tagged_only);

    let mut providers: Vec<Provider> = Vec::new();
    for info in infos {
        let name = info.provider_name();
        let provider = Provider::new(info, name, settings);
        let is_usable = provider.row.chosen != Chosen::Never && !provider.adapter().ends_with("-xrc");
        // A provider lists its variants on an address best first.
        if is_usable && providers.iter().all(|known| known.to_string() != provider.to_string()) {
            providers.push(provider);
        }
    }
    Ok(providers)
}

impl Request {
    fn names(&self, adapter: &Adapter) -> bool {
        self.iface.as_ref().is_some_and(|iface| {
            adapter.name.eq_ignore_ascii_case(iface.trim())
                || (adapter.address == Some(self.address) && !self.address.is_loopback())
        })
    }

    fn admits(&self, row: &Row, adapter: &Adapter, provider_was_named: bool) -> bool {
        if row.carrier == Carrier::Memory {
            return self.address.is_loopback();
        }
        if row.carrier == Carrier::Adapter {
            // Beside a named fabric, the interface may be meant for the start-up sockets alone.
            return !adapter.is_down && (provider_was_named || self.iface.is_none() || self.names(adapter));
        }
        match (&self.iface, adapter.address) {
            (Some(_), _) => self.names(adapter),
            (None, Some(address)) => {
                address == self.address || (address.is_loopback() && self.address.is_loopback())
            }
            (None, None) => false,
        }
    }

    /// The position of this process's adapter among one provider's, of which there is at least one.
    fn pick(&self, adapters: &[&Adapter], is_near: impl Fn(&Adapter) -> bool) -> usize {
        // Speed comes before distance because a slower adapter is usually on another network.
        let merit = |adapter| (self.names(adapter), adapter.bits_per_second, is_near(adapter));
        let best = adapters.iter().map(|adapter| merit(adapter)).max();
        let mut equals: Vec<_> = (0..adapters.len()).filter(|&i| Some(merit(adapters[i])) == best).collect();
        equals.sort_by_key(|&i| {
            let Adapter { name, address, .. } = adapters[i];
            (
                name,
                Reverse((*address == Some(self.address), address.is_some_and(|address| address.is_ipv4()))),
            )
        });
        equals.dedup_by_key(|i| &adapters[*i].name);
        equals[self.index_on_node % equals.len()]
    }
}

/// Whether the adapter hangs off the NUMA domain that this thread is running in.
fn is_near(adapter: &Adapter) -> bool {
    let Some(device) = &adapter.pci_address else { return false };
    let mut here: libc::c_uint = 0;
    // SAFETY: `here` is writable, and the other two arguments may be null.
    unsafe { libc::syscall(libc::SYS_getcpu, ptr::null_mut::<u32>(), &raw mut here, ptr::null_mut::<u8>()) };
    fs::read_to_string(format!("/sys/bus/pci/devices/{device}/numa_node"))
        .is_ok_and(|domain| domain.trim().parse() == Ok(here))
}

fn no_such_provider(wanted: Option<&str>, all: &[Provider]) -> Error {
    let mut message = match wanted {
        Some(name) if Row::of(name).chosen == Chosen::Never => {
            format!("libfabric's provider {name:?} cannot reach other nodes")
        }
        Some(name) => format!("libfabric has no usable provider {name:?} on this host"),
        None => "libfabric has no usable provider on this host".to_owned(),
    };
    let mut names: Vec<_> = all.iter().map(|provider| format!("{:?}", provider.name)).collect();
    names.sort();
    names.dedup();
    if !names.is_empty() {
        message += &format!("; set FABCOLL_PROVIDER to one of {}, or unset it", names.join(", "));
    }
    match env::var("FI_PROVIDER") {
        Ok(filter) => {
            message += &format!("; FI_PROVIDER={filter:?} hides all others, so correct or unset it")
        }
        Err(_) if names.is_empty() => message += "; FI_LOG_LEVEL=info makes libfabric say why",
        Err(_) => {}
    }
    Error::NoProvider(message)
}

fn no_such_adapter(request: &Request, providers: &[&Provider]) -> Error {
    if let Some(local) = providers.iter().find(|provider| provider.row.carrier == Carrier::Memory) {
        let name = &local.name;
        return Error::NoProvider(format!(
            "libfabric's provider {name:?} cannot reach other nodes; it joins only the pretended nodes of one \
             machine, so unset FABCOLL_PROVIDER"
        ));
    }
    let place = request.iface.as_ref().map_or(request.address.to_string(), |iface| format!("{iface:?}"));
    let mut adapters: Vec<_> = providers.iter().filter(|p| !p.adapter.is_down).map(|p| p.adapter()).collect();
    adapters.sort();
    adapters.dedup();
    let remedy = match adapters.as_slice() {
        [] => "every link is down: bring one up, or set FABCOLL_PROVIDER=tcp".to_owned(),
        _ => format!("set FABCOLL_IFACE to one of {}", adapters.join(", ")),
    };
    Error::NoProvider(format!("libfabric has no usable provider on {place}; {remedy}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(name: &str, gigabits: usize, address: &str) -> Adapter {
        let address = address.parse().ok();
        Adapter { name: name.into(), bits_per_second: gigabits << 30, address, ..Adapter::default() }
    }

    #[test]
    fn ranks_spread_over_the_nearest_of_the_fastest_adapters() {
        let adapters = [
            adapter("near_slow", 25, "10.0.0.1"),
            adapter("far", 200, "10.1.0.1"),
            adapter("near_a", 200, "fe80::2"),
            adapter("near_a", 200, "10.1.0.2"),
            adapter("near_b", 200, "10.1.0.3"),
        ];
        let pick = |index_on_node, iface: Option<&str>| {
            let request = Request { index_on_node, iface: iface.map(Into::into), ..Request::default() };
            request.pick(&adapters.each_ref(), |adapter| adapter.name.starts_with("near"))
        };
        assert_eq!([0, 1, 2, 3].map(|index| pick(index, None)), [3, 4, 3, 4]);
        assert_eq!(pick(1, Some("far")), 1);
    }

    #[test]
    fn hardware_comes_first_except_on_one_machine() {
        let names = ["psm3", "sockets", "tcp;ofi_rxm", "verbs;ofi_rxd", "net", "verbs;ofi_rxm"];
        let best =
            |on_one_machine| names.into_iter().min_by_key(|name| Row::of(name).preference(on_one_machine));
        assert_eq!([best(false), best(true)], [Some("verbs;ofi_rxm"), Some("net")]);
    }

    #[test]
    fn sockets_listen_only_where_they_were_asked_to() {
        let request = Request::default();
        assert!(request.admits(Row::of("tcp"), &adapter("lo", 0, "127.0.0.1"), false));
        assert!(!request.admits(Row::of("tcp"), &adapter("eth0", 0, "10.0.0.1"), true));
    }
}
