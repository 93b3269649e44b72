//! The profile: a machine's measured cost parameters, as a TOML file.
//!
//! It is UTF-8, and may have CRLF line ends and a byte-order mark. Rank 0 sends its profile to the other ranks.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use fabcoll_algorithms::Model;
use serde::{Deserialize, Serialize};

use super::invalid;
use crate::{Error, Result};

const VERSION: i64 = 1;
const SIZE_LIMIT: u64 = 64 << 10;

/// A machine's costs.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    version: i64,
    /// Profiles of version 0.1.0, and those written by hand, have none.
    origin: Option<Origin>,
    /// The costs.
    pub model: Model,
}

/// Where a profile was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// The library's version.
    pub fabcoll: String,
    /// That of the first rank.
    pub host: String,
    /// The model of its processor.
    pub processor: String,
    /// `None` on one node, where no network was measured.
    pub provider: Option<String>,
    /// The nodes of the job.
    pub nodes: usize,
    /// Its ranks, on all nodes together.
    pub ranks: usize,
}

/// What every version of the format has.
#[derive(Deserialize)]
struct Versioned {
    version: i64,
}

impl Profile {
    /// One in today's format.
    pub fn new(model: Model, origin: Option<Origin>) -> Self {
        Self { version: VERSION, origin, model }
    }

    /// Reads the profile at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        let profile =
            match File::open(path).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_string(&mut text)) {
                Ok(length) if length as u64 > SIZE_LIMIT => Err(invalid("it is longer than 64 KiB")),
                Ok(_) => Self::parse(&text),
                Err(cause) => Err(invalid(cause)),
            };
        profile.map_err(|cause| {
            let cause = cause.to_string();
            invalid(format_args!(
                "cannot use the profile {}: {}; write one with `fabcoll-bench tune`, or unset FABCOLL_PROFILE",
                path.display(),
                cause.trim_end()
            ))
        })
    }

    /// Writes it to `path`.
    pub fn write(&self, path: &Path) -> Result<()> {
        self.model.validate().map_err(invalid)?;
        std::fs::write(path, self.to_text())
            .map_err(|cause| Error::system(format_args!("write the profile {}", path.display()), cause))
    }

    /// Warns if its costs are not those of `provider`, which joins a job's nodes. It was read from `path`.
    pub fn warn_if_foreign(&self, path: &Path, provider: Option<&str>) {
        let (Some(origin), Some(provider)) = (&self.origin, provider) else { return };
        let made = match origin.provider.as_deref().map(str::trim) {
            Some(own) if own.eq_ignore_ascii_case(provider) => return,
            Some(other) => format!("on the provider {other:?}"),
            None => "on one node, with no network".into(),
        };
        fabcoll_base::system::warn(format_args!(
            "the profile {} was made {made}, but this job runs on {provider:?}, so it may select slow algorithms; \
             run `fabcoll-bench tune` on these nodes, or do without it",
            path.display()
        ));
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let Versioned { version } = toml::from_str(text).map_err(invalid)?;
        if version != VERSION {
            return Err(invalid(format_args!("it has version {version}, and this library reads {VERSION}")));
        }
        let profile: Self = toml::from_str(text).map_err(invalid)?;
        profile.model.validate().map_err(invalid)?;
        Ok(profile)
    }

    pub(crate) fn to_text(&self) -> String {
        let body = toml::to_string(self).expect("TOML can hold every field of a profile");
        format!("# A fabcoll profile. Times are in seconds, bandwidths in bytes a second.\n{body}")
    }
}

/// Reads the costs in the profile at `path`.
pub fn read(path: &Path) -> Result<Model> {
    Ok(Profile::read(path)?.model)
}

/// Writes `model` to `path` as a profile with no origin.
pub fn write(path: &Path, model: &Model) -> Result<()> {
    Profile::new(model.clone(), None).write(path)
}

pub(crate) fn parse(text: &str) -> Result<Model> {
    Ok(Profile::parse(text)?.model)
}

pub(crate) fn to_text(model: &Model) -> String {
    Profile::new(model.clone(), None).to_text()
}
