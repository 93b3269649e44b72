//! What one host offers. The fields are those of `info --json`.

use std::net::{IpAddr, Ipv4Addr};

use fabcoll::fabric::{Library, Provider, Request, Writes, locked_memory_limit};
use fabcoll::{Config, tools};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// What ended the survey early: a wrong setting, or a libfabric that cannot be loaded.
    pub error: Option<String>,
    pub interfaces: Vec<Interface>,
    pub locked_memory_bytes: Option<u64>,
    pub libfabric: Option<Libfabric>,
    pub providers: Vec<Offer>,
    pub pretended_nodes: Option<Choice>,
    pub between_hosts: Option<Choice>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Libfabric {
    pub version: String,
    pub path: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    pub provider: String,
    pub adapter: String,
    pub address: Option<IpAddr>,
    pub hardware: bool,
    pub one_sided_writes: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Choice {
    Made {
        #[serde(flatten)]
        offer: Offer,
        /// Hosts can talk only if this is the same.
        protocol: String,
        reasons: Vec<String>,
        warning: Option<String>,
    },
    Impossible {
        error: String,
    },
}

impl Survey {
    pub fn take(config: &fabcoll::Result<Config>) -> Self {
        let mut survey = Self { locked_memory_bytes: locked_memory_limit(), ..Self::default() };
        let filled = config.clone().and_then(|config| survey.fill(&config));
        Self { error: filled.err().map(|error| error.to_string()), ..survey }
    }

    fn fill(&mut self, config: &Config) -> fabcoll::Result<()> {
        let offered = tools::offered_addresses(config);
        let interface =
            |(address, name): &(IpAddr, String)| Interface { name: name.clone(), address: *address };
        self.interfaces = offered.iter().flatten().map(interface).collect();

        let library = Library::load()?;
        let (major, minor) = library.version();
        let path = library.path().display().to_string();
        self.libfabric = Some(Libfabric { version: format!("{major}.{minor}"), path });
        self.providers = Provider::all()?.iter().map(Offer::of).collect();

        self.pretended_nodes = Some(Choice::make(config, Ipv4Addr::LOCALHOST.into()));
        self.between_hosts = Some(match offered {
            Ok(offered) => Choice::make(config, offered[0].0),
            Err(error) => Choice::Impossible { error: error.to_string() },
        });
        Ok(())
    }

    /// Why the host cannot be one of several nodes. On its own, it may make do with pretended ones.
    pub fn fault(&self, spans_hosts: bool) -> Option<&str> {
        let can_pretend = matches!(self.pretended_nodes, Some(Choice::Made { .. }));
        match &self.between_hosts {
            Some(Choice::Impossible { error }) if spans_hosts || !can_pretend => Some(error),
            _ => self.error.as_deref(),
        }
    }

    pub fn protocol(&self) -> Option<&str> {
        match self.between_hosts.as_ref()? {
            Choice::Made { protocol, .. } => Some(protocol),
            Choice::Impossible { .. } => None,
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let offered = self.interfaces.iter().map(|interface| interface.address);
        offered.chain(self.providers.iter().filter_map(|offer| offer.address))
    }
}

impl Offer {
    fn of(provider: &Provider) -> Self {
        Self {
            provider: provider.name().into(),
            adapter: provider.adapter().into(),
            address: provider.address(),
            hardware: provider.is_hardware(),
            one_sided_writes: provider.limits().writes != Writes::Unsupported,
        }
    }
}

impl Choice {
    fn make(config: &Config, address: IpAddr) -> Self {
        let mut request = Request::default();
        request.provider.clone_from(&config.provider);
        request.iface.clone_from(&config.iface);
        request.address = address;
        match Provider::choose(&request) {
            Ok(provider) => {
                let explanation = provider.explanation().clone();
                Self::Made {
                    offer: Offer::of(&provider),
                    protocol: provider.protocol(),
                    reasons: explanation.reasons,
                    warning: explanation.warning,
                }
            }
            Err(error) => Self::Impossible { error: error.to_string() },
        }
    }
}
