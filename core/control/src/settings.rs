//! What start-up needs to know of a rank's configuration.

use std::time::Duration;

use fabcoll_base::{Error, Result};

/// One rank's settings, as far as they concern start-up.
#[derive(Clone)]
pub struct Settings {
    /// A list of network interfaces, whose first reaches the other hosts.
    pub iface: Option<String>,
    /// A label that keeps this rank apart from the other ranks of its host.
    pub node: Option<String>,
    /// What admits a rank to a rendezvous.
    pub secret: Option<String>,
    /// How long each step waits for the other ranks.
    pub patience: Duration,
    /// The names and values on which all ranks must agree. An empty value is unset.
    pub agreed: Vec<(&'static str, String)>,
    /// Why this rank cannot join. It still goes far enough to tell the others.
    pub refusal: Option<Error>,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), Err)
    }
}

impl Default for Settings {
    fn default() -> Self {
        let patience = Duration::from_secs(300);
        Self { iface: None, node: None, secret: None, patience, agreed: Vec::new(), refusal: None }
    }
}
