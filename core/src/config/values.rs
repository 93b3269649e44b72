//! The types of the settings that are more than a number or a name.

use std::fmt;
use std::str::FromStr;

use fabcoll_algorithms::Forced;
use fabcoll_transport::{Policy, SlotKind};

use super::invalid;
use crate::{Error, Result};

/// How large transfers travel between nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Whichever suits the provider.
    #[default]
    Auto,
    /// As tagged messages.
    Tagged,
    /// As one-sided writes into the receiver's registered memory.
    Write,
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Auto, Self::Tagged, Self::Write]
            .into_iter()
            .find(|protocol| protocol.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| invalid(format_args!("{text:?} is not a protocol; use auto, tagged or write")))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Tagged => "tagged",
            Self::Write => "write",
        })
    }
}

/// How long data travels inside a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NodeCopy {
    /// Whichever is measured to be fastest.
    #[default]
    Auto,
    /// Through a few shared slots that stay in the cache.
    Cached,
    /// Through slots that take turns in a ring larger than a core's own cache.
    Ring,
    /// Through slots that are written past the cache.
    Streamed,
    /// With `process_vm_readv`, where it has one reader and the system allows that.
    Single,
}

impl NodeCopy {
    const NAMES: [(Self, &str); 5] = [
        (Self::Auto, "auto"),
        (Self::Cached, "cached"),
        (Self::Ring, "ring"),
        (Self::Streamed, "streamed"),
        (Self::Single, "single"),
    ];

    pub(crate) fn policy(self, ranks_on_node: usize) -> Policy {
        match self {
            Self::Auto => Policy::measured(ranks_on_node),
            Self::Cached => Policy::forced(SlotKind::Cached, false),
            Self::Ring => Policy::forced(SlotKind::Ring, false),
            Self::Streamed => Policy::forced(SlotKind::Streamed, false),
            Self::Single => Policy::forced(SlotKind::Cached, true),
        }
    }
}

impl FromStr for NodeCopy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::NAMES.into_iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        named.map(|(way, _)| way).ok_or_else(|| {
            invalid(format_args!("{text:?} is not a way to copy; use auto, cached, ring, streamed or single"))
        })
    }
}

/// Algorithms chosen by hand, parsed from text such as `allreduce=ring,bcast=chain`. The default
/// forces none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForcedAlgorithms(pub(crate) Forced);

impl FromStr for ForcedAlgorithms {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(invalid)
    }
}

impl fmt::Display for ForcedAlgorithms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A text that only the ranks of one job know. Debug output does not show it.
#[derive(Clone, PartialEq, Eq)]
pub struct Passphrase(pub(crate) String);

impl From<&str> for Passphrase {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Passphrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Passphrase(..)")
    }
}
