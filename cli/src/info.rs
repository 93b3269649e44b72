//! `fabcoll info`.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::process::ExitCode;

use fabcoll::fabric::{Library, Provider, Request, Writes};
use fabcoll::{Config, tools};

use crate::Outcome;

/// Show the libfabric found, its providers, and what a job would use and why
///
/// The FABCOLL_* variables apply. The exit status is 1 if they are wrong or no provider is usable.
#[derive(clap::Args)]
pub struct Info;

impl Info {
    pub fn execute(self) -> Outcome {
        let config = Config::from_env()?;
        row("fabcoll", env!("CARGO_PKG_VERSION"))?;
        row("launcher", either(tools::describe_launcher()))?;
        if let Some(path) = &config.profile {
            tools::read_profile(path)?;
            row("profile", path.display())?;
        }
        let offered = tools::offered_addresses(&config);
        let addresses = offered.iter().flatten().map(|(ip, name)| format!("{name} ({ip})"));
        rows("interfaces", addresses)?;

        let library = Library::load()?;
        let (major, minor) = library.version();
        row("libfabric", format_args!("{major}.{minor}, {}", library.path().display()))?;
        rows("providers", Provider::all()?.iter().map(describe))?;

        let here = choose(&config, Ipv4Addr::LOCALHOST.into());
        let across =
            offered.map_err(|error| error.to_string()).and_then(|offered| choose(&config, offered[0].0));
        let is_usable = here.is_ok() || across.is_ok();
        row("on one node", "shared memory")?;
        show("pretended nodes", here)?;
        show("between hosts", across)?;
        Ok(if is_usable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn choose(config: &Config, address: IpAddr) -> Result<Provider, String> {
    let mut request = Request::default();
    request.provider.clone_from(&config.provider);
    request.iface.clone_from(&config.iface);
    request.address = address;
    Provider::choose(&request).map_err(|error| error.to_string())
}

fn show(label: &str, choice: Result<Provider, String>) -> io::Result<()> {
    row(label, either(choice.as_ref()))?;
    let Ok(provider) = choice else { return Ok(()) };
    let explanation = provider.explanation();
    rows("  because", explanation.reasons.iter().cloned())?;
    explanation.warning.iter().try_for_each(|warning| row("  warning", warning))
}

fn describe(provider: &Provider) -> String {
    let kind = if provider.is_hardware() { "hardware" } else { "software" };
    let writes = if provider.limits().writes == Writes::Unsupported { "" } else { ", one-sided writes" };
    format!("{provider}: {kind}{writes}")
}

fn either(outcome: Result<impl Display, impl Display>) -> String {
    outcome.map_or_else(|error| format!("unusable: {error}"), |value| value.to_string())
}

fn row(label: &str, value: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{label:<17}{value}")
}

fn rows(label: &str, mut values: impl Iterator<Item = String>) -> io::Result<()> {
    row(label, values.next().unwrap_or_else(|| "none".into()))?;
    values.try_for_each(|value| row("", value))
}
