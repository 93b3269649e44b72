//! The MPI that `compare` runs beside, from its start to its end.

use std::cell::RefCell;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use anyhow::{Context, Result};
use clap::Args;
use fabcoll_host_mpi::{Library, Mpi, Nudge};

#[derive(Args)]
pub struct MpiOptions {
    /// The MPI's shared library, if it does not lie beside its launcher
    #[arg(long, value_name = "LIBRARY")]
    pub mpi: Option<PathBuf>,
    /// What to call the MPI, to tell its configurations apart in a report
    #[arg(long, value_name = "TEXT")]
    pub mpi_name: Option<String>,
    /// Call fabcoll as an MPI program does, through this libfabcoll_mpi.so
    #[arg(long, value_name = "LIBRARY", conflicts_with_all = ["algorithm", "alloc"])]
    pub preload: Option<PathBuf>,
}

/// A running MPI.
pub struct HostMpi {
    pub mpi: Mpi,
    /// Its name and version, short enough to head a column.
    pub name: String,
    pub library: Library,
    /// The preload layer, which defines the same functions.
    pub layer: Option<Library>,
    nudge: RefCell<Nudge>,
}

impl HostMpi {
    /// Without a library in `mpi_options`, takes the one that belongs to the launcher.
    pub fn start(mpi_options: &MpiOptions) -> Result<Self> {
        let library = mpi_options.mpi.as_ref().map_or_else(Library::of_launcher, Library::open);
        let library = library.context("compare needs an MPI's launcher or --mpi LIBRARY")?;
        let mpi = Mpi::bind(library.clone())?;
        let layer = mpi_options.preload.as_deref().map(|path| start_layer(&mpi, path)).transpose()?;
        if layer.is_none() {
            mpi.init()?;
        }
        let version = || mpi.version().replace("(R) MPI Library", " MPI").replace("MPI v", "MPI ");
        let name = mpi_options.mpi_name.clone().unwrap_or_else(version);
        Ok(Self { nudge: RefCell::new(Nudge::post(&mpi)?), name, mpi, library, layer })
    }

    pub fn progress(&self) {
        self.nudge.borrow_mut().progress(&self.mpi);
    }

    pub fn barrier(&self) -> Result<()> {
        // SAFETY: it takes no pointers.
        Ok(self.mpi.check(unsafe { (self.mpi.collectives.barrier)(self.mpi.world()) })?)
    }

    pub fn finish(self) -> Result<()> {
        self.nudge.into_inner().finish(&self.mpi)?;
        Ok(self.mpi.finalize()?)
    }

    pub fn has_layer(&self) -> bool {
        self.layer.is_some()
    }
}

/// Starts the MPI through the layer's `MPI_Init`, as a program does under `LD_PRELOAD`.
fn start_layer(mpi: &Mpi, path: &Path) -> Result<Library> {
    let layer = Library::open(path).context("--preload needs the path of libfabcoll_mpi.so")?;
    // SAFETY: this is the standard's signature, and MPI accepts null for both arguments.
    let code = unsafe {
        let init: unsafe extern "C" fn(*mut c_int, *mut u8) -> c_int =
            layer.function("MPI_Init").ok().context("--preload needs the path of libfabcoll_mpi.so")?;
        init(null_mut(), null_mut())
    };
    mpi.check(code)?;
    Ok(layer)
}
