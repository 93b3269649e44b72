//! Asks libfabric and the kernel what this machine has, and applies the choice to it.

use std::ptr::null_mut;

use fabcoll_fabric_sys as sys;

use super::adapter::Adapter;
use super::choice::{self, no_such_provider};
use super::info::Info;
use super::machine::Machine;
use super::table::{Chosen, ROWS, Settings, answers_to};
use super::{Error, Library, Provider, Request, Result};

struct Discovery {
    machine: Machine,
    settings: &'static Settings,
    adapters: Vec<Adapter>,
    /// One for each adapter.
    infos: Vec<Info>,
}

impl Provider {
    /// Every usable provider on every adapter and address. libfabric applies `FI_PROVIDER`.
    pub fn all() -> Result<Vec<Self>> {
        let found = Discovery::run(1)?;
        Ok((0..found.adapters.len()).map(|position| found.provider(position)).collect())
    }

    /// Picks a hardware fabric if there is one and else the fastest TCP provider, and the nearest of its
    /// fastest adapters.
    ///
    /// libfabric takes some settings only from the environment, so this and opening add a few variables
    /// for a moment. Other threads may read the environment meanwhile, but not change it.
    pub fn choose(request: &Request) -> Result<Self> {
        Self::choose_rails(request).map(|mut rails| rails.swap_remove(0))
    }

    /// Like `choose`, followed by the further adapters over which this process should stripe its data.
    #[doc(hidden)]
    pub fn choose_rails(request: &Request) -> Result<Vec<Self>> {
        #[cfg(feature = "strict")]
        if let Some(setting) = request.wanted().as_ref().and_then(|name| name.strip_prefix("strict:")) {
            return Ok(vec![choose_strict(setting, request)?]);
        }
        let mut request = request.clone();
        if request.index_on_node >= request.numa_domains.len() {
            // Beyond this many ranks on a node the spread may repeat.
            request.index_on_node %= 1 << 16;
            request.numa_domains = vec![current_numa_domain(); request.index_on_node + 1];
        }
        let found = Discovery::run(request.peers)?;
        let choice = choice::choose(&found.machine, &found.adapters, &request)?;
        let provider = |rail: &usize| Self {
            job_key: request.job_key,
            explanation: choice.explanation.clone(),
            ..found.provider(*rail)
        };
        Ok(choice.rails[..choice.share].iter().map(provider).collect())
    }

    /// Catches a misspelt name in a job that needs no provider. A familiar one does not load libfabric.
    #[doc(hidden)]
    pub fn check_name(name: &str) -> Result<()> {
        let name = name.trim().to_ascii_lowercase();
        let is_familiar = ROWS.iter().any(|row| row.chosen != Chosen::Never && answers_to(row.name, &name));
        if is_familiar || name.is_empty() {
            return Ok(());
        }
        match Discovery::run(1) {
            Ok(found) if found.adapters.iter().any(|it| answers_to(&it.offer.provider, &name)) => Ok(()),
            Ok(found) => Err(no_such_provider(Some(&name), &found.adapters, &found.machine)),
            Err(cause) => Err(Error::NoProvider(format!(
                "FABCOLL_PROVIDER={name:?} is no provider that fabcoll knows; correct or unset it ({cause})"
            ))),
        }
    }
}

impl Discovery {
    fn run(peers: usize) -> Result<Self> {
        const DIRECTED: u64 = sys::FI_TAGGED | sys::FI_DIRECTED_RECV;
        let (library, machine) = (Library::load()?, Machine::read());
        let settings = Settings::of_process(library, &machine, peers);
        let query = |caps| settings.apply(|| sys::keeping_signal_handlers(|| Info::query(library, caps)));
        // Each provider is taken with the most that it can do.
        let mut infos: Vec<Info> = Vec::new();
        for caps in [DIRECTED | sys::FI_RMA, DIRECTED, sys::FI_TAGGED] {
            let known: Vec<_> = infos.iter().map(Info::provider_name).collect();
            infos.extend(query(caps)?.into_iter().filter(|info| !known.contains(&info.provider_name())));
        }

        let found = Adapter::behind(infos.iter().map(Info::offer), &machine);
        let (infos, adapters) = found.into_iter().map(|(at, adapter)| (infos[at].clone(), adapter)).unzip();
        Ok(Self { machine, settings, adapters, infos })
    }

    fn provider(&self, position: usize) -> Provider {
        Provider::new(self.infos[position].clone(), self.adapters[position].clone(), self.settings.clone())
    }
}

fn current_numa_domain() -> Option<u32> {
    let mut domain: libc::c_uint = 0;
    // SAFETY: `domain` is writable, and the other two arguments may be null.
    let status =
        unsafe { libc::syscall(libc::SYS_getcpu, null_mut::<u32>(), &raw mut domain, null_mut::<u8>()) };
    (status == 0).then_some(domain)
}

/// The TCP provider under the strict layer.
#[cfg(feature = "strict")]
fn choose_strict(setting: &str, request: &Request) -> Result<Provider> {
    let tcp = Provider::choose(&Request {
        provider: Some(super::table::KERNEL_ALIAS.to_owned()),
        ..request.clone()
    })?;
    let layer = super::strict::Layer::new(setting, tcp.info.clone(), request.index_on_node)?;
    let (info, adapter, settings) = layer.disguise(tcp.info, tcp.adapter.offer, request.peers);
    Ok(Provider { strict: Some(layer), job_key: request.job_key, ..Provider::new(info, adapter, settings) })
}
