//! Reads the peer's memory through the kernel.

use std::io::IoSliceMut;

use anyhow::{Result, ensure};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::job::BenchJob;

/// The peer's process, if the system lets each rank read the other's memory.
pub fn readable_peer(job: &BenchJob) -> Result<Option<Pid>> {
    let own = (Pid::this().as_raw(), std::ptr::from_ref(job).addr());
    let (process, address) = job.allgather(&own)?[1 - job.rank()];
    let process = Pid::from_raw(process);
    let is_refused = job.any(read_process(process, address, &mut [0]).is_err())?;
    Ok((!is_refused).then_some(process))
}

pub fn read_process(process: Pid, address: usize, into: &mut [u8]) -> Result<()> {
    let from = RemoteIoVec { base: address, len: into.len() };
    ensure!(
        process_vm_readv(process, &mut [IoSliceMut::new(into)], &[from])? == from.len,
        "a read of the peer was cut short"
    );
    Ok(())
}
