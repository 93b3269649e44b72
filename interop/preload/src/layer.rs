//! The layer's state, from `MPI_Init` to `MPI_Finalize`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use fabcoll::{Config, raw};
use fabcoll_host_mpi::{Comm, Mpi, Nudge};

use crate::communicators::Communicators;
use crate::datatypes::Datatypes;
use crate::{Result, Stop, code, crosscheck, gpu, host, tell};

static LAYER: OnceLock<Layer> = OnceLock::new();

pub struct Layer {
    pub mpi: Mpi,
    pub config: Config,
    pub rank: usize,
    pub datatypes: Datatypes,
    pub communicators: Communicators,
    nudge: Mutex<Option<Nudge>>,
    running: AtomicBool,
}

/// The layer, while it takes calls.
#[inline]
pub fn running() -> Option<&'static Layer> {
    LAYER.get().filter(|layer| layer.running.load(Relaxed))
}

/// Starts the layer once the host's `MPI_Init` has returned `code`, and gives the program's result.
pub fn start_after(code: c_int) -> c_int {
    // One of the host's two initialisers may call the other.
    static STARTED: Once = Once::new();
    let mut result = code;
    if code == 0 {
        STARTED.call_once(|| result = start());
    }
    result
}

fn start() -> c_int {
    let library = host::library().cloned().ok_or(fabcoll_host_mpi::Error::NotLoaded);
    let mpi = match library.and_then(Mpi::bind) {
        Ok(mpi) => mpi,
        Err(error) => return step_aside(error),
    };
    match Layer::new(&mpi) {
        Ok(layer) => {
            LAYER.get_or_init(|| layer);
            0
        }
        Err(error) => {
            tell(format_args!("cannot start: {error}"));
            mpi.raise(mpi.world())
        }
    }
}

/// Without an ABI there is no asking for the rank, so only the launcher's word keeps the job to one warning.
fn step_aside(error: fabcoll_host_mpi::Error) -> c_int {
    let rank = ["PMI_RANK", "PMIX_RANK", "SLURM_PROCID"].into_iter().find_map(std::env::var_os);
    if rank.is_none_or(|rank| rank == "0") {
        tell(format_args!("leaving every collective to the host MPI: {error}"));
    }
    0
}

impl Layer {
    fn new(mpi: &Mpi) -> Result<Self> {
        let mut config = Config::from_env()?;
        // Blocking calls need none, and it would run the host's operators on a thread that MPI does not expect.
        config.progress_thread = false;
        let (rank, size) = (mpi.rank(mpi.world())?, mpi.size(mpi.world())?);
        await_all_ranks(mpi, rank, config.startup_timeout)?;
        let job = fabcoll::init_with_allgather(config.clone(), rank, size, |mine, all| {
            mpi.allgather_bytes(mpi.world(), mine, all).map_err(|error| error.to_string())
        })?;
        raw::warm_up(&job)?;
        code::map_now();
        raw::set_idle_hook(&job, keep_host_progressing);
        // MPI_Finalize first deletes MPI_COMM_SELF's attributes, newest first: so this one comes last.
        // SAFETY: `on_finalize` ignores the value.
        unsafe { mpi.attach(mpi.alone(), mpi.create_keyval(on_finalize)?, std::ptr::null_mut())? };
        Ok(Self {
            mpi: mpi.clone(),
            config,
            rank,
            datatypes: Datatypes::new(mpi),
            communicators: Communicators::new(mpi, job, gpu::on_any_rank(mpi, mpi.world())?)?,
            nudge: Mutex::new(Some(Nudge::post(mpi)?)),
            running: AtomicBool::new(true),
        })
    }

    fn stop(&self) -> Result<()> {
        let mpi = &self.mpi;
        self.running.store(false, Relaxed);
        if self.config.crosscheck {
            crosscheck::summarise(self)?;
        }
        let closed = self.communicators.close();
        if let Some(nudge) = self.nudge.lock().unwrap_or_else(PoisonError::into_inner).take() {
            nudge.finish(mpi)?;
        }
        closed
    }
}

/// A rank without the layer would take the start-up's blocking collectives for the program's own.
fn await_all_ranks(mpi: &Mpi, rank: usize, patience: Duration) -> Result<()> {
    const HINT_AFTER: Duration = Duration::from_secs(10);
    let (started, mut hinted) = (Instant::now(), rank != 0);
    let all_came = mpi.barrier_while(mpi.world(), || {
        let waited = started.elapsed();
        if waited > HINT_AFTER && !std::mem::replace(&mut hinted, true) {
            tell(format_args!("still waiting: {}", Stop::Absentees));
        }
        std::thread::yield_now();
        waited < patience
    })?;
    if all_came { Ok(()) } else { Err(Stop::Absentees) }
}

/// A peer may be unable to join a collective until one of this rank's sends or receives completes.
fn keep_host_progressing() {
    if let Some(layer) = LAYER.get()
        && let Ok(mut nudge) = layer.nudge.try_lock()
        && let Some(nudge) = nudge.as_mut()
    {
        nudge.progress(&layer.mpi);
    }
}

unsafe extern "C" fn on_finalize(_: Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    if let Some(layer) = running()
        && let Err(error) = layer.stop()
    {
        tell(format_args!("rank {}: MPI_Finalize: {error}", layer.rank));
        layer.mpi.raise(layer.mpi.world());
    }
    0
}
