//! The `apinfo` file, in which HPE Cray's PALS and Slurm's `cray_shasta` plug-in describe a job.
//!
//! It holds C structs as they lie in memory. Later versions of the format only add fields.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Where the header describes each array: by the size of an item, the first one's offset, and their number.
const RANKS: u64 = 64;
const NODES: u64 = 88;
/// Where a rank's item has its node's index, and a node's item its name.
const NODE_OF_RANK: u64 = 8;
const NAME_OF_NODE: u64 = 4;
const NAME_BYTES: usize = 64;

pub(super) struct Application {
    pub ranks: usize,
    pub nodes: usize,
    /// Where rank 0 runs.
    pub first_host: String,
}

impl Application {
    pub fn read(path: &str) -> io::Result<Self> {
        let file = File::open(path)?;
        let count = |array| Ok::<_, io::Error>(u32::from_ne_bytes(field(&file, array + 16)?));
        let place = |array, index: u32, within: u64| {
            let (size, start) =
                (u64::from_ne_bytes(field(&file, array)?), u64::from_ne_bytes(field(&file, array + 8)?));
            let place = size.saturating_mul(index.into()).saturating_add(start).saturating_add(within);
            if index < count(array)? { Ok(place) } else { Err(damaged()) }
        };
        let node = u32::from_ne_bytes(field(&file, place(RANKS, 0, NODE_OF_RANK)?)?);
        let name: [u8; NAME_BYTES] = field(&file, place(NODES, node, NAME_OF_NODE)?)?;
        let name =
            CStr::from_bytes_until_nul(&name).ok().filter(|name| !name.is_empty()).ok_or_else(damaged)?;
        let (ranks, nodes) = (count(RANKS)? as usize, count(NODES)? as usize);
        Ok(Self { ranks, nodes, first_host: name.to_string_lossy().into_owned() })
    }
}

fn field<const BYTES: usize>(file: &File, place: u64) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    file.read_exact_at(&mut bytes, place).map(|()| bytes).map_err(|_| damaged())
}

fn damaged() -> io::Error {
    io::Error::other("it does not describe a job")
}
