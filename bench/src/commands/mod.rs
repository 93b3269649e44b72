//! The commands that measure. Those that time collectives say how to take one point; `session` does the rest.

pub mod links;
pub mod measure;
pub mod memory;
pub mod overlap;
pub mod session;
pub mod sweep;
pub mod tune;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use fabcoll::raw;

use crate::job::BenchJob;
use crate::method::warn_of_placement;
use crate::results::Machine;

/// Describes where the job runs, and warns of what will spoil its times. All ranks call it.
fn machine(job: &BenchJob, barrier: &str) -> Result<Machine> {
    let processors = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Ok(Machine {
        fabcoll: env!("CARGO_PKG_VERSION").into(),
        processor: model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into(),
        provider: raw::provider(&job.world).map(String::from),
        barrier: barrier.into(),
        warnings: warn_of_placement(job)?,
    })
}

/// Reports a bad path before the measurement and not after it. An existing file keeps its contents.
fn check_writable(path: &Path) -> Result<()> {
    let existed = path.exists();
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    if !existed {
        std::fs::remove_file(path)?;
    }
    Ok(())
}
