//! What this project's binaries need from the library. Outside the compatibility promise.

use std::net::IpAddr;

pub use crate::config::profile::{Origin, Profile, read as read_profile, write as write_profile};
pub use crate::config::units::{parse_duration, parse_size};
pub use crate::observe::units::{Bytes, Seconds};
use crate::{Config, Result};
pub use fabcoll_control::describe_launcher;

/// The algorithms that `config` forces, as selection takes them.
pub fn forced(config: &Config) -> &fabcoll_algorithms::Forced {
    &config.algorithm.0
}

/// The network interfaces that `config` lists, without its adapters.
pub fn interfaces(config: &Config) -> Option<String> {
    config.interfaces()
}

/// The addresses that this host offers to others, with their interfaces, in the order they are tried.
pub fn offered_addresses(config: &Config) -> Result<Vec<(IpAddr, String)>> {
    fabcoll_control::offered_addresses(config.interfaces().as_deref())
}
