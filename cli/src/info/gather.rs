//! Brings the nodes' surveys to rank 0 over the control channel, which works where the fabric does not.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fabcoll::{Config, Result};
use fabcoll_control::{Joined, Settings, Source, offered_addresses};

use super::groups::Node;
use super::survey::Survey;

/// After this long, someone who has typed the command is told what it waits for.
const NOTICE_DELAY: Duration = Duration::from_secs(3);

pub struct Gathering(Joined);

impl Gathering {
    /// A host joins in spite of wrong settings, so that the report can name it.
    pub fn join(config: Option<&Config>) -> Result<Self> {
        let secret = std::env::var("FABCOLL_SECRET").unwrap_or_default();
        let defaults = Settings::default();
        let settings = Settings {
            iface: config
                .and_then(fabcoll::tools::interfaces)
                .filter(|it| offered_addresses(Some(it)).is_ok()),
            secret: Some(secret.trim_ascii().to_owned()).filter(|secret| !secret.is_empty()),
            patience: config.map_or(defaults.patience, |config| config.startup_timeout),
            ..defaults
        };
        let (_waiting, ended) = mpsc::channel::<()>();
        if io::stderr().is_terminal() {
            std::thread::spawn(move || {
                if ended.recv_timeout(NOTICE_DELAY) == Err(RecvTimeoutError::Timeout) {
                    fabcoll_base::system::warn("waiting for the other ranks; --local shows this host alone");
                }
            });
        }
        fabcoll_control::join(&settings, Source::Environment).map(Self)
    }

    /// All nodes, at rank 0. Only the first rank of each loads libfabric and takes a survey.
    pub fn nodes(&self, survey: impl FnOnce() -> Survey) -> Result<Option<Vec<Node>>, Box<dyn Error>> {
        let Joined { rank, locations, control, .. } = &self.0;
        let leads = locations[..*rank].iter().all(|other| other.node != locations[*rank].node);
        let mine = if leads { serde_json::to_vec(&survey())? } else { Vec::new() };
        let Some(all) = control.gather(mine)? else { return Ok(None) };

        let mut leaders_and_sizes = BTreeMap::new();
        for (rank, location) in locations.iter().enumerate() {
            leaders_and_sizes.entry(location.node).or_insert((rank, 0)).1 += 1;
        }
        let node = |(leader, ranks): (usize, usize)| {
            let host = control.host_of(leader).to_owned();
            let survey = serde_json::from_slice(&all[leader])
                .map_err(|_| format!("rank {leader} on {host} runs another version of fabcoll; use one"))?;
            Ok(Node { host, ranks, survey })
        };
        leaders_and_sizes.into_values().map(node).collect::<Result<_, _>>().map(Some)
    }

    pub fn close(self) -> Result<()> {
        self.0.control.barrier(&mut || {})?;
        self.0.control.close()
    }
}
