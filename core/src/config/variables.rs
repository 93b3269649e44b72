//! The environment variables: their names, and how each one's text becomes a field.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use super::units::{parse_duration, parse_size};
use super::{Config, FOREVER, invalid};
use crate::{Collective, Result};

const PREFIX: &str = "FABCOLL_";

type Setter = fn(&mut Config, &Value) -> Result<()>;

pub(super) const VARIABLES: &[(&str, Setter)] = &[
    ("ALGORITHM", |config, value| set(&mut config.algorithm, value.or_auto(str::parse)?.unwrap_or_default())),
    ("CREDITS", |config, value| set(&mut config.credits, value.or_auto(parse_count)?)),
    ("CROSSCHECK", |config, value| set(&mut config.crosscheck, value.switch()?)),
    ("IFACE", |config, value| set(&mut config.iface, value.or_auto(parse_names)?)),
    ("MPI_HOST_BUFFERS", |config, value| set(&mut config.mpi_host_buffers, value.switch()?)),
    ("MPI_SKIP", |config, value| value.skip_in(config)),
    ("NODE", |config, value| set(&mut config.node, Some(value.text()?.into()))),
    ("NODE_COPY", |config, value| set(&mut config.node_copy, value.text()?.parse()?)),
    ("PROFILE", |config, value| set(&mut config.profile, value.path()?)),
    ("PROGRESS_THREAD", |config, value| set(&mut config.progress_thread, value.switch()?)),
    ("PROTOCOL", |config, value| set(&mut config.protocol, value.text()?.parse()?)),
    ("PROVIDER", |config, value| set(&mut config.provider, value.or_auto(|name| Ok(name.to_lowercase()))?)),
    ("REPORT", |config, value| set(&mut config.report, value.switch()?)),
    ("REPORT_JSON", |config, value| set(&mut config.report_json, value.path()?)),
    ("SECRET", |config, value| set(&mut config.secret, Some(value.text()?.into()))),
    ("SEGMENT", |config, value| set(&mut config.segment, value.or_auto(parse_size)?)),
    ("STALL_WARNING", |config, value| set(&mut config.stall_warning, value.wait()?.unwrap_or(FOREVER))),
    ("STARTUP_TIMEOUT", |config, value| set(&mut config.startup_timeout, value.wait()?.unwrap_or(FOREVER))),
    ("TIMEOUT", |config, value| set(&mut config.timeout, value.wait()?)),
    ("TRACE", |config, value| set(&mut config.trace, value.path()?)),
    ("WINDOW", |config, value| set(&mut config.window, value.or_auto(parse_count)?)),
];

/// How the names begin that environment modules, Kubernetes services and test scripts derive from
/// a package's name. They are not ours to judge.
const FOREIGN: &[&str] =
    &["BIN", "DIR", "HOME", "INC", "LIB", "PATH", "PORT", "PREFIX", "ROOT", "SERVICE", "TEST", "VERSION"];

/// Applies one variable of the environment, if it is ours.
pub(super) fn apply(config: &mut Config, name: &str, value: &OsStr) -> Result<()> {
    let Some((_, setter)) = VARIABLES.iter().find(|(known, _)| name.strip_prefix(PREFIX) == Some(known))
    else {
        return check_unknown(name);
    };
    let value = Value(value.as_bytes().trim_ascii());
    if value.0.is_empty() {
        return Ok(());
    }
    setter(config, &value).map_err(|error| invalid(format_args!("{name}: {error}")))
}

fn parse_names(list: &str) -> Result<String> {
    let names = Vec::from_iter(fabcoll_base::names_in(list));
    if names.is_empty() { Err(invalid(format_args!("{list:?} names nothing"))) } else { Ok(names.join(",")) }
}

fn check_unknown(name: &str) -> Result<()> {
    let capitals = name.trim().to_uppercase();
    let Some(suffix) = capitals.strip_prefix(PREFIX) else { return Ok(()) };
    if FOREIGN.iter().any(|start| suffix.starts_with(start)) {
        return Ok(());
    }
    let names = || VARIABLES.iter().map(|&(known, _)| known);
    let valid = names().map(|known| format!("{PREFIX}{known}")).collect::<Vec<_>>().join(", ");
    let distance = |known: &&str| strsim::osa_distance(known, suffix);
    let resembles = |known: &&str| distance(known) <= 2 || (suffix.len() > 2 && known.starts_with(suffix));
    if let Some(meant) = names().filter(resembles).min_by_key(distance) {
        return Err(invalid(format_args!(
            "{name} is not a setting; did you mean {PREFIX}{meant}? The settings are {valid}"
        )));
    }
    // Lower-case names of this kind are usually a build script's own variables.
    if name.starts_with(PREFIX) {
        let warning = format!("fabcoll: ignoring {name}, which is not a setting. The settings are {valid}\n");
        let _ = std::io::stderr().write_all(warning.as_bytes());
    }
    Ok(())
}

fn set<T>(field: &mut T, value: T) -> Result<()> {
    *field = value;
    Ok(())
}

fn parse_count(text: &str) -> Result<usize> {
    text.parse().map_err(|_| invalid(format_args!("{text:?} is not a count; use a whole number or auto")))
}

/// A variable's value, without the spaces around it.
pub(super) struct Value<'a>(&'a [u8]);

impl Value<'_> {
    fn text(&self) -> Result<&str> {
        str::from_utf8(self.0).map(str::trim).map_err(|_| invalid("the value is not UTF-8 text"))
    }

    fn is_any_of(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.0.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// A file, if there is to be one. Whoever writes `0` or `on` does not mean a file of that name.
    fn path(&self) -> Result<Option<PathBuf>> {
        match self.switch() {
            Ok(true) => Err(invalid(format_args!("{:?} is a switch; give the path of a file", self.text()?))),
            Ok(false) => Ok(None),
            Err(_) => Ok(Some(OsStr::from_bytes(self.0).into())),
        }
    }

    fn or_auto<T>(&self, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        if self.is_any_of(&["auto"]) { Ok(None) } else { parse(self.text()?).map(Some) }
    }

    fn switch(&self) -> Result<bool> {
        let on = self.is_any_of(&["1", "on", "true", "yes", "y"]);
        if on || self.is_any_of(&["0", "off", "false", "no", "n", "none"]) {
            return Ok(on);
        }
        let text = self.text()?;
        Err(invalid(format_args!("{text:?} is not a switch; use 1, on, true or yes, or 0, off, false or no")))
    }

    /// A limit on waiting, if there is to be one.
    fn wait(&self) -> Result<Option<Duration>> {
        if self.is_any_of(&["off", "false", "no", "none", "never"]) {
            return Ok(None);
        }
        let wait = parse_duration(self.text()?).map_err(|error| invalid(format_args!("{error}, or off")))?;
        Ok(Some(wait).filter(|wait| !wait.is_zero()))
    }

    /// Reads a list of collectives, by fabcoll's names or MPI's.
    fn skip_in(&self, config: &mut Config) -> Result<()> {
        const TYPED: [&str; 2] = ["alltoallw", "neighbor_alltoallw"];
        if self.is_any_of(&["all"]) {
            (config.mpi_skip, config.mpi_skip_functions) =
                (Collective::ALL.to_vec(), TYPED.map(String::from).into());
            return Ok(());
        }
        if matches!(self.switch(), Ok(false)) {
            return Ok(());
        }
        let text = self.text()?.to_lowercase();
        let names = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
        let is_mpi_name = |name: &str| {
            TYPED.contains(&name)
                || name == "reduce_scatter_block"
                || Collective::ALL
                    .iter()
                    .any(|known| known.name() == name && *known != Collective::ReduceScatterv)
        };
        for typed in names.filter(|name| !name.is_empty()) {
            let name = match typed {
                "mpi_reduce_scatter" => "reduce_scatterv",
                "mpi_reduce_scatter_block" | "reduce_scatter_block" => "reduce_scatter",
                _ => typed.strip_prefix("mpi_").unwrap_or(typed),
            };
            if TYPED.contains(&name)
                || name.strip_prefix('i').or(name.strip_suffix("_init")).is_some_and(is_mpi_name)
            {
                config.mpi_skip_functions.push(name.into());
            } else {
                let forms =
                    "alltoallw, neighbor_alltoallw, or MPI's name for one form, such as ibcast or bcast_init";
                config
                    .mpi_skip
                    .push(name.parse().map_err(|error| invalid(format_args!("{error}, {forms}")))?);
            }
        }
        Ok(())
    }
}
