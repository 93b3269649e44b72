//! Settings, and how they are read from the environment.

pub(crate) mod profile;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod units;
mod values;
mod variables;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use values::{ForcedAlgorithms, NodeCopy, Passphrase, Protocol};

use crate::{Collective, Error, ErrorKind, Result};

/// The longest wait a setting can name. It stands for "never", yet a clock can still add it.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Every setting of the library. Each field has an environment variable, which
/// [`from_env`](Self::from_env) reads.
///
/// ```
/// let mut config = fabcoll::Config::from_env()?;
/// config.algorithm = "allreduce=ring".parse()?;
/// config.segment = Some(64 << 10);
/// # Ok::<(), fabcoll::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// `FABCOLL_PROVIDER`: the libfabric provider. `tcp` means the fastest TCP one.
    pub provider: Option<String>,
    /// `FABCOLL_IFACE`: the network interface or RDMA adapter that reaches the other hosts, or several with
    /// commas between them.
    pub iface: Option<String>,
    /// `FABCOLL_ALGORITHM`: algorithms to use in place of the selected ones.
    pub algorithm: ForcedAlgorithms,
    /// `FABCOLL_SEGMENT`: the bytes in one segment of a pipelined algorithm.
    pub segment: Option<usize>,
    /// `FABCOLL_WINDOW`: how many segments of one call are in flight at once.
    pub window: Option<usize>,
    /// `FABCOLL_CREDITS`: how many unmatched messages a rank may send to one peer.
    pub credits: Option<usize>,
    /// `FABCOLL_PROTOCOL`: how large transfers travel between nodes.
    pub protocol: Protocol,
    /// `FABCOLL_NODE`: a label for this rank's node. Ranks with different labels share no memory.
    pub node: Option<String>,
    /// `FABCOLL_NODE_COPY`: how long data travels inside a node.
    pub node_copy: NodeCopy,
    /// `FABCOLL_TIMEOUT`: fail a call that makes no progress for this long.
    pub timeout: Option<Duration>,
    /// `FABCOLL_STALL_WARNING`: explain, once, a call that makes no progress for this long.
    pub stall_warning: Duration,
    /// `FABCOLL_STARTUP_TIMEOUT`: how long start-up waits for the other ranks.
    pub startup_timeout: Duration,
    /// `FABCOLL_SECRET`: what admits a rank to a rendezvous at `MASTER_ADDR`.
    pub secret: Option<Passphrase>,
    /// `FABCOLL_PROGRESS_THREAD`: advance non-blocking calls while the program computes.
    pub progress_thread: bool,
    /// `FABCOLL_PROFILE`: a file written by `fabcoll-bench tune`. Rank 0's holds for all ranks.
    pub profile: Option<PathBuf>,
    /// `FABCOLL_REPORT`: print at the end which collectives were used.
    pub report: bool,
    /// `FABCOLL_REPORT_JSON`: write that report to this file.
    pub report_json: Option<PathBuf>,
    /// `FABCOLL_TRACE`: write a timeline of the calls to this file.
    pub trace: Option<PathBuf>,
    /// `FABCOLL_MPI_SKIP`: collectives that the preload layer leaves to the host MPI.
    pub mpi_skip: Vec<Collective>,
    /// The further MPI functions that `FABCOLL_MPI_SKIP` names, such as `iallreduce` and `alltoallw`.
    pub mpi_skip_functions: Vec<String>,
    /// `FABCOLL_MPI_HOST_BUFFERS`: promise the preload layer that no collective's buffer is on a GPU.
    pub mpi_host_buffers: bool,
    /// `FABCOLL_CROSSCHECK`: have the preload layer compare each result with the host MPI's.
    pub crosscheck: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            provider: None,
            iface: None,
            algorithm: ForcedAlgorithms::default(),
            segment: None,
            window: None,
            credits: None,
            protocol: Protocol::Auto,
            node: None,
            node_copy: NodeCopy::Auto,
            timeout: None,
            stall_warning: Duration::from_secs(60),
            startup_timeout: Duration::from_secs(300),
            secret: None,
            progress_thread: false,
            profile: None,
            report: false,
            report_json: None,
            trace: None,
            mpi_skip: Vec::new(),
            mpi_skip_functions: Vec::new(),
            mpi_host_buffers: false,
            crosscheck: false,
        }
    }
}

impl Config {
    /// The defaults, changed by the `FABCOLL_*` variables that are set and not empty.
    ///
    /// A bad value or a misspelt name is an error. A `FABCOLL_*` name that resembles no setting
    /// gets a warning on stderr.
    pub fn from_env() -> Result<Self> {
        fabcoll_base::system::float::with_default_environment(|| Self::from_variables(std::env::vars_os()))
    }

    fn from_variables(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self> {
        let mut config = Self::default();
        for (name, value) in variables {
            variables::apply(&mut config, &name.to_string_lossy(), &value)?;
        }
        config.validate()?;
        Ok(config)
    }

    /// Checks the limits, which a program that fills the fields itself can break too.
    fn validate(&self) -> Result<()> {
        let limits = [
            ("FABCOLL_SEGMENT", self.segment, 1 << 30),
            ("FABCOLL_WINDOW", self.window, 256),
            ("FABCOLL_CREDITS", self.credits, 1024),
            ("the length of FABCOLL_NODE", self.node.as_ref().map(String::len), 255),
        ];
        for (name, value, most) in limits {
            if let Some(value) = value.filter(|value| !(1..=most).contains(value)) {
                return Err(invalid(format_args!("{name} is {value}, but must be from 1 to {most}")));
            }
        }
        Ok(())
    }

    /// Everything in `FABCOLL_MPI_SKIP`, as the report spells it, in one order.
    #[doc(hidden)]
    pub fn mpi_skipped(&self) -> Vec<&str> {
        let collectives = self.mpi_skip.iter().map(|collective| collective.name());
        let names: BTreeSet<_> =
            collectives.chain(self.mpi_skip_functions.iter().map(String::as_str)).collect();
        names.into_iter().collect()
    }

    /// The settings on which all ranks must agree, in one spelling; empty where unset.
    fn shared_settings(&self) -> [(&'static str, String); 10] {
        let number = |value: Option<usize>| value.map_or_else(String::new, |value| value.to_string());
        let text = |set: bool, text: &str| if set { text.to_owned() } else { String::new() };
        [
            ("FABCOLL_ALGORITHM", self.algorithm.to_string()),
            ("FABCOLL_SEGMENT", number(self.segment)),
            ("FABCOLL_WINDOW", number(self.window)),
            ("FABCOLL_CREDITS", number(self.credits)),
            ("FABCOLL_PROTOCOL", text(self.protocol != Protocol::Auto, &self.protocol.to_string())),
            ("FABCOLL_REPORT", text(self.report, "on")),
            ("FABCOLL_REPORT_JSON", text(self.report_json.is_some(), "a file")),
            ("FABCOLL_TRACE", text(self.trace.is_some(), "a file")),
            ("FABCOLL_MPI_SKIP", self.mpi_skipped().join(",")),
            ("FABCOLL_CROSSCHECK", text(self.crosscheck, "on")),
        ]
    }

    /// The network interfaces that `iface` lists, if any. An adapter's name binds only libfabric, and leaves the sockets free.
    pub(crate) fn interfaces(&self) -> Option<String> {
        let names = fabcoll_base::names_in(self.iface.as_deref()?);
        let interfaces = Vec::from_iter(names.filter(|name| !fabcoll_fabric::is_adapter(name)));
        (!interfaces.is_empty()).then(|| interfaces.join(","))
    }

    /// What start-up needs of these settings.
    pub(crate) fn for_start_up(&self) -> fabcoll_control::Settings {
        let version = ("the version of fabcoll", env!("CARGO_PKG_VERSION").to_owned());
        fabcoll_control::Settings {
            iface: self.interfaces(),
            node: self.node.clone(),
            secret: self.secret.as_ref().map(|passphrase| passphrase.0.clone()),
            patience: self.startup_timeout.min(FOREVER),
            agreed: [version].into_iter().chain(self.shared_settings()).collect(),
            refusal: self.validate().err(),
        }
    }
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Config, message)
}
