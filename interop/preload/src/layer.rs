//! The layer's life, from `MPI_Init` to `MPI_Finalize`.
//!
//! Starting must work from a constructor under `dlopen`, and with floating-point traps on. The layer starts even
//! with `FABCOLL_MPI_SKIP=all`, and does nothing in a process that never initialises MPI.
//!
//! On several nodes, start-up pays for loading libfabric. Debian's 1.17 links PSM libraries that sleep for 0.2 s
//! as they load, and its verbs provider reads `/proc/kallsyms` twice.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabcoll::{Communicator, Config, raw};
use fabcoll_host_mpi::{Comm, ErrorClass, Mpi};

use crate::outcome::{Result, Stop, tell};
use crate::{chain, communicators, datatypes, gpu, graph_rehearsal, objects, progress, rehearsal, requests};

static LAYER: OnceLock<Layer> = OnceLock::new();

pub struct Layer {
    pub mpi: &'static Mpi,
    pub config: Config,
    pub world: Communicator,
    /// The names in `FABCOLL_MPI_SKIP`, as the report spells them.
    pub skipped: Vec<String>,
    /// Whether a report is wanted, in either form.
    pub reports: bool,
    running: AtomicBool,
}

/// The layer, while it takes calls.
#[inline]
pub fn running() -> Option<&'static Layer> {
    LAYER.get().filter(|layer| layer.running.load(Relaxed))
}

/// Starts the layer once the host's `MPI_Init` has returned `code`, and gives the program's result.
pub fn start_after(code: c_int) -> c_int {
    // A tool, or one of the host's two initialisers, may call another of the layer's.
    static STARTED: AtomicBool = AtomicBool::new(false);
    if code != 0 || STARTED.swap(true, Relaxed) {
        return code;
    }
    let Ok(mpi) = chain::mpi().inspect_err(|error| step_aside(error)) else { return 0 };
    let started = Layer::new(mpi).map(|layer| LAYER.get_or_init(|| layer));
    match started.map_err(|error| tell(format_args!("cannot start: {error}"))) {
        Ok(_) => 0,
        Err(()) => mpi.raise(mpi.world(), ErrorClass::Other),
    }
}

/// Without an ABI there is no asking for the rank, so only the launcher's word keeps the job to one warning.
fn step_aside(error: &fabcoll_host_mpi::Error) {
    let rank = ["PMI_RANK", "PMIX_RANK", "SLURM_PROCID"].into_iter().find_map(std::env::var_os);
    if rank.is_none_or(|rank| rank == "0") {
        tell(format_args!("leaving every collective to the host MPI: {error}"));
    }
}

impl Layer {
    fn new(mpi: &'static Mpi) -> Result<Self> {
        let (began, mut config) = (Instant::now(), Config::from_env()?);
        config.report |= config.crosscheck;
        // It would run the host's operators on a thread that MPI does not expect.
        config.progress_thread = false;
        if config.mpi_host_buffers {
            gpu::ignore();
        }
        let (rank, size) = (mpi.rank(mpi.world())?, mpi.size(mpi.world())?);
        await_all_ranks(mpi, rank, config.startup_timeout)?;
        let world = raw::init_through_root(
            config.clone(),
            rank,
            size,
            |mine, all| mpi.gather_bytes(mpi.world(), mine, all).map_err(|error| error.to_string()),
            |all, mine| mpi.scatter_bytes(mpi.world(), all, mine).map_err(|error| error.to_string()),
        )?;
        raw::warm_up(&world)?;
        // Otherwise each kind of call meets page faults at its first use, which cost more than hundreds of calls.
        objects::holding(objects::here(), |layer| layer.map_now());
        progress::start(mpi)?;
        raw::set_idle_hook(&world, progress::nudge);
        rehearsal::start(mpi)?;
        datatypes::start(mpi)?;
        communicators::start(mpi, &world)?;
        // MPI_Finalize first deletes MPI_COMM_SELF's attributes, newest first: so this one comes last.
        mpi.watch_comm(mpi.alone(), mpi.comm_keyval(on_finalize)?)?;
        let skipped = config.mpi_skipped().into_iter().map(String::from).collect();
        let reports = config.report || config.report_json.is_some();
        raw::end_start_up(&world, began);
        Ok(Self { mpi, config, world, skipped, reports, running: AtomicBool::new(true) })
    }

    fn stop(&self) -> Result<()> {
        self.running.store(false, Relaxed);
        let closed = raw::end_job(raw::share(&self.world));
        requests::stop(self.mpi)?;
        graph_rehearsal::stop(self.mpi)?;
        rehearsal::stop(self.mpi)?;
        progress::stop()?;
        Ok(closed?)
    }

    /// Explains why a call failed, and calls the error handler, which may not return.
    #[cold]
    pub fn fail(&self, name: &str, comm: Comm, error: Stop) -> c_int {
        if let Stop::Host(error) = &error {
            // The peers may be waiting for this rank.
            raw::reject(&self.world, error);
        }
        tell(format_args!("rank {}: {name} failed: {error}", self.world.rank()));
        drop(error);
        raw::publish_if_failed(&self.world);
        self.mpi.raise(comm, ErrorClass::Other)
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

unsafe extern "C-unwind" fn on_finalize(_: usize, _: c_int, _: usize, _: *mut c_void) -> c_int {
    if let Some(layer) = running()
        && let Err(error) = layer.stop()
    {
        layer.fail("MPI_Finalize", layer.mpi.world(), error);
    }
    0
}
