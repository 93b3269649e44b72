//! Whether the process has loaded a GPU runtime, and so may pass addresses that only the host MPI can read.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fabcoll_host_mpi::{Comm, Mpi, Result};

const RUNTIMES: &[&str] = &["libcuda.so", "libcudart", "libamdhip64", "libhsa-runtime64", "libze_loader.so"];

/// The loader's count of loads when no runtime was last found, or `FOUND`.
static CHECKED_AT: AtomicU64 = AtomicU64::new(0);
const FOUND: u64 = u64::MAX;

/// Asks all the ranks of `comm`, collectively.
pub fn on_any_rank(mpi: &Mpi, comm: Comm) -> Result<bool> {
    let mut loaded = [runtime_is_loaded().into()];
    mpi.sum_in_place(comm, &mut loaded)?;
    Ok(loaded != [0.0])
}

/// An allgather of equal blocks that also answers [`on_any_rank`], since a second collective would
/// double what a communicator's first call waits for.
pub fn allgather_and_ask(mpi: &Mpi, comm: Comm, mine: &[u8], all: &mut [u8]) -> Result<bool> {
    let flagged = [mine, &[runtime_is_loaded().into()]].concat();
    let mut gathered = vec![0; all.len() / mine.len() * flagged.len()];
    mpi.allgather_bytes(comm, &flagged, &mut gathered)?;
    let mut is_loaded = false;
    for (to, from) in all.chunks_mut(mine.len()).zip(gathered.chunks(flagged.len())) {
        let (block, flag) = from.split_at(mine.len());
        to.copy_from_slice(block);
        is_loaded |= flag != [0];
    }
    Ok(is_loaded)
}

/// Whether a buffer could lie on a GPU by now. Asking the loader takes its lock, so this asks once per tick
/// of the kernel's clock, which is far less time than a runtime needs to load, start and allocate.
#[inline(always)]
pub fn may_hold_buffers() -> bool {
    static CLEAR_AT: AtomicU64 = AtomicU64::new(u64::MAX);
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    let tick = (now.tv_sec as u64) << 30 | now.tv_nsec as u64;
    CLEAR_AT.load(Relaxed) != tick && {
        let is_loaded = runtime_is_loaded();
        if !is_loaded {
            CLEAR_AT.store(tick, Relaxed);
        }
        is_loaded
    }
}

/// Searches the loaded libraries only if one has been added since the last search.
#[cold]
fn runtime_is_loaded() -> bool {
    unsafe extern "C" fn count_loads(info: *mut libc::dl_phdr_info, _: usize, loads: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `loads` is the variable below.
        unsafe { *loads.cast() = (*info).dlpi_adds };
        1
    }
    let mut loads = 0_u64;
    // SAFETY: the callback uses `loads` only during this call.
    unsafe { libc::dl_iterate_phdr(Some(count_loads), (&raw mut loads).cast()) };
    match CHECKED_AT.load(Relaxed) {
        FOUND => true,
        checked if checked == loads => false,
        _ => search(loads),
    }
}

#[cold]
fn search(loads: u64) -> bool {
    unsafe extern "C" fn is_runtime(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record.
        let path = unsafe { CStr::from_ptr((*info).dlpi_name) }.to_string_lossy();
        let file = path.rsplit('/').next().unwrap_or_default();
        RUNTIMES.iter().any(|runtime| file.starts_with(runtime)).into()
    }
    // SAFETY: the callback keeps nothing.
    let found = unsafe { libc::dl_iterate_phdr(Some(is_runtime), std::ptr::null_mut()) } != 0;
    CHECKED_AT.fetch_max(if found { FOUND } else { loads }, Relaxed);
    found
}
