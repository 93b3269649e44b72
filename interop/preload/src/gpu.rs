//! Whether the process has loaded a GPU runtime, and so may pass addresses that only the host MPI can read.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fabcoll_host_mpi::{Comm, Mpi, Result};

use crate::objects;
use crate::tick::{LatestTick, Tick};

const RUNTIMES: &[&str] = &["libcuda.so", "libcudart", "libamdhip64", "libhsa-runtime64", "libze_loader.so"];

/// The loader's count of loads when no runtime was last found, or one of the two below.
static CHECKED_AT: AtomicU64 = AtomicU64::new(0);
const FOUND: u64 = u64::MAX - 1;
const IGNORED: u64 = u64::MAX;

/// Takes the program's word that its collectives' buffers are in the processor's memory.
pub fn ignore() {
    CHECKED_AT.store(IGNORED, Relaxed);
}

/// Asks all the ranks of `comm`, collectively.
pub fn on_any_rank(mpi: &Mpi, comm: Comm) -> Result<bool> {
    let mut loaded = [runtime_is_loaded().into()];
    mpi.sum_in_place(comm, &mut loaded)?;
    Ok(loaded != [0.0])
}

/// Whether a buffer could lie on a GPU by now. Asking the loader takes its lock, so this asks once per tick,
/// which is far less time than a runtime needs to load, start and allocate.
#[inline(always)]
pub fn may_hold_buffers(now: Tick) -> bool {
    static CLEAR_AT: LatestTick = LatestTick::never();
    !CLEAR_AT.is(now) && {
        let is_loaded = runtime_is_loaded();
        if !is_loaded {
            CLEAR_AT.set(now);
        }
        is_loaded
    }
}

/// Searches the loaded libraries only if one has been added since the last search.
#[cold]
pub fn runtime_is_loaded() -> bool {
    let loads = objects::find(|object| Some(object.loads())).unwrap_or(0);
    match CHECKED_AT.load(Relaxed) {
        FOUND => true,
        checked if checked == loads || checked == IGNORED => false,
        _ => {
            let is_runtime =
                |name: &[u8]| RUNTIMES.iter().any(|runtime| name.starts_with(runtime.as_bytes()));
            let found = objects::find(|object| is_runtime(object.name()).then_some(())).is_some();
            CHECKED_AT.fetch_max(if found { FOUND } else { loads }, Relaxed);
            found
        }
    }
}
