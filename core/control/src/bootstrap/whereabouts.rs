//! Where a rank runs, in each sense that matters. Two ranks are compared by these labels alone.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::prctl::get_dumpable;
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::overlay::Secret;
use fabcoll_base::system::{cpus, host_name};

pub(super) type Label = [u8; 16];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Whereabouts {
    pub host: String,
    /// Equal for ranks that share processors.
    pub machine: Label,
    /// Equal for ranks that share a loopback interface.
    pub network: Label,
    /// Equal for ranks that are meant to share memory.
    pub node: Label,
    /// Ranks of a node do share memory only if these are equal too.
    pub rights: Rights,
    /// The NUMA domain of all of `cpus`, if they have one.
    pub numa: Option<u32>,
    /// The processors that the rank may use, as runs from first to last.
    pub cpus: Vec<(usize, usize)>,
}

/// What Linux compares before it lets one process open another's `/proc/PID/fd/N`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Rights {
    pid_namespace: u32,
    user_namespace: u32,
    user_and_group: (u32, u32),
    capabilities: u64,
    /// The id of a process that is not dumpable, and so admits no other.
    sealed: Option<u32>,
}

impl Rights {
    fn find() -> Self {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
        let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:")).unwrap_or_default();
        Self {
            pid_namespace: namespace("pid"),
            user_namespace: namespace("user"),
            user_and_group: (geteuid().as_raw(), getegid().as_raw()),
            capabilities: u64::from_str_radix(permitted.trim(), 16).unwrap_or(0),
            sealed: (get_dumpable() == Ok(false)).then(std::process::id),
        }
    }

    /// Why two ranks cannot share memory; it completes "because ...".
    pub fn obstacle(&self, other: &Self) -> Option<&'static str> {
        let obstacles = [
            (self.pid_namespace != other.pid_namespace, "they are in different PID namespaces"),
            (self.user_namespace != other.user_namespace, "they are in different user namespaces"),
            (self.user_and_group != other.user_and_group, "they run as different users or groups"),
            (self.capabilities != other.capabilities, "they have different capabilities"),
            (self.sealed != other.sealed, "one is not dumpable, as setuid and unreadable programs are not"),
        ];
        obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
    }
}

impl Whereabouts {
    pub fn find(settings: &Settings) -> Self {
        let host = host_name();
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host.clone());
        let allowed = cpus::allowed();
        Self {
            machine: label(&boot),
            network: label(&(&boot, namespace("net"))),
            node: label(&(&boot, &host, &settings.node)),
            rights: Rights::find(),
            numa: common_domain(&allowed),
            cpus: allowed.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect(),
            host,
        }
    }
}

/// The inode number that stands for this thread's namespace of a kind.
fn namespace(kind: &str) -> u32 {
    fs::metadata(format!("/proc/thread-self/ns/{kind}")).map_or(0, |file| file.ino() as u32)
}

fn label(facts: &impl Serialize) -> Label {
    Secret::derived_from(facts).0
}

fn common_domain(allowed: &[usize]) -> Option<u32> {
    let domain = cpus::domain_of(*allowed.first()?)?;
    allowed.iter().rev().all(|&cpu| cpus::domain_of(cpu) == Some(domain)).then_some(domain)
}
