//! The ranks of a run, and the untimed exchanges that keep them in step.

use std::cell::OnceCell;
use std::fs;

use anyhow::{Context, Result};
use fabcoll::{Collective, Communicator, Config, Op, raw};
use fabcoll_algorithms::Grid;
use fabcoll_base::system::memory_file::{self, FileName};
use fabcoll_host_mpi::{Axis, Comm};
use memmap2::MmapRaw;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host_mpi::HostMpi;

pub struct BenchJob {
    pub world: Communicator,
    pub config: Config,
    ranks_per_core: f64,
    mpi: Option<HostMpi>,
    torus: OnceCell<Torus>,
}

/// The ranks on a grid that is periodic in every dimension.
pub struct Torus {
    pub ours: Communicator,
    pub dims: Vec<usize>,
    /// The MPI's Cartesian communicator, if there is an MPI.
    pub theirs: Option<Comm>,
}

impl Torus {
    /// The rank below and the one above in each dimension.
    pub fn neighbors(&self) -> Vec<usize> {
        self.ours.neighbors().iter().flat_map(|all| all.sources()).flatten().copied().collect()
    }
}

impl BenchJob {
    pub fn start(config: Config) -> Result<Self> {
        Ok(Self::new(fabcoll::init_with(config.clone())?, config, None))
    }

    /// Starts fabcoll in the processes of a running MPI.
    pub fn start_beside(host: HostMpi, config: Config) -> Result<Self> {
        let (mpi, all) = (&host.mpi, host.mpi.world());
        let exchange = |own: &[u8], gathered: &mut [u8]| {
            mpi.allgather_bytes(all, own, gathered).map_err(|error| error.to_string())
        };
        let world = fabcoll::init_with_allgather(config.clone(), mpi.rank(all)?, mpi.size(all)?, exchange)?;
        Ok(Self::new(world, config, Some(host)))
    }

    fn new(world: Communicator, config: Config, mpi: Option<HostMpi>) -> Self {
        let ranks_per_core = raw::selector(&world).model.ranks_per_core;
        Self { world, config, ranks_per_core, mpi, torus: OnceCell::new() }
    }

    pub fn finish(self) -> Result<()> {
        if let Some(Torus { theirs: Some(comm), .. }) = self.torus.into_inner() {
            self.mpi.iter().try_for_each(|host| host.mpi.free_comm(comm))?;
        }
        self.world.close()?;
        self.mpi.map_or(Ok(()), HostMpi::finish)
    }

    pub fn rank(&self) -> usize {
        self.world.rank()
    }

    pub fn size(&self) -> usize {
        self.world.size()
    }

    pub fn mpi(&self) -> Option<&HostMpi> {
        self.mpi.as_ref()
    }

    /// Only the first call lays the ranks out, and all ranks make it. Lengths of 0 are chosen.
    pub fn lay_out_torus(&self, dims: &[usize]) -> Result<&Torus> {
        if let Some(torus) = self.torus() {
            return Ok(torus);
        }
        let periodic = vec![true; dims.len()];
        let dims = Grid::of_ranks(self.size(), dims, &periodic).context("bad --grid")?.dims().to_vec();
        let axes = Vec::from_iter(dims.iter().map(|&size| Axis { size, is_periodic: true }));
        let theirs = self.mpi().map(|host| host.mpi.cart_create(host.mpi.world(), &axes)).transpose()?;
        let ours = self.world.with_grid(&dims, &periodic)?;
        Ok(self.torus.get_or_init(|| Torus { ours, dims, theirs }))
    }

    pub fn torus(&self) -> Option<&Torus> {
        self.torus.get()
    }

    pub fn ranks_per_node(&self) -> Vec<usize> {
        let layout = raw::layout(&self.world);
        let mut counts = vec![0; layout.nodes()];
        (0..layout.ranks()).for_each(|rank| counts[layout.node_of(rank)] += 1);
        counts
    }

    /// On the machine that has the most.
    pub fn ranks_per_core(&self) -> f64 {
        self.ranks_per_core
    }

    pub fn is_crowded(&self) -> bool {
        self.ranks_per_core > 1.0
    }

    /// One turn of a wait for another rank. It fails if a rank has.
    #[inline]
    pub fn idle(&self) -> Result<()> {
        if self.is_crowded() {
            std::thread::yield_now();
        }
        Ok(raw::check_peers(&self.world)?)
    }

    /// The MPI's if there is one, so that any advantage is the MPI's.
    pub fn barrier(&self) -> Result<()> {
        self.mpi.as_ref().map_or_else(|| Ok(self.world.barrier()?), HostMpi::barrier)
    }

    /// fabcoll's barrier, which calls `meanwhile` until all ranks have come.
    pub fn barrier_while(&self, mut meanwhile: impl FnMut() -> Result<()>) -> Result<()> {
        let (collective, output) = (Collective::Barrier, raw::Buffer::NONE);
        let call = raw::Call { collective, root: 0, element: 1, reduction: None, input: None, output };
        // SAFETY: the call has no buffers.
        let mut request = unsafe { raw::prepare(&self.world, &call, false) }?;
        request.start()?;
        while !request.test()? {
            meanwhile()?;
        }
        Ok(())
    }

    /// Zeroed memory that all ranks have mapped. `None` unless every rank can open rank 0's.
    pub fn share_memory(&self, bytes: usize) -> Result<Option<MmapRaw>> {
        let own = memory_file::create().and_then(|file| file.set_len(bytes as u64).map(|()| file));
        let own = own.context("cannot make shared memory")?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        let processes = fs::read_link("/proc/self/ns/pid").ok();
        let offers = self.allgather(&(boot.zip(processes), FileName::of(&own).ok()))?;
        let (machine @ Some(_), Some(name)) = &offers[0] else { return Ok(None) };
        if offers.iter().any(|(other, _)| other != machine) {
            return Ok(None);
        }
        let memory = name.open().and_then(|file| MmapRaw::map_raw(&file));
        let has_failed = self.any(memory.is_err())?;
        Ok(memory.ok().filter(|_| !has_failed))
    }

    /// The largest of the ranks' values, element by element.
    pub fn max(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut largest = values.to_vec();
        self.world.allreduce_in_place(&mut largest, Op::Max)?;
        Ok(largest)
    }

    /// Whether it holds on any rank.
    pub fn any(&self, holds: bool) -> Result<bool> {
        Ok(self.max(&[f64::from(holds)])?[0] > 0.0)
    }

    pub fn allgather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let block = self.padded(own)?;
        let mut all = vec![0; block.len() * self.size()];
        self.world.allgather(&block, &mut all)?;
        all.chunks(block.len()).map(|block| Ok(serde_json::from_slice(block)?)).collect()
    }

    /// Every rank's value on rank 0, and none on the others.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let block = self.padded(own)?;
        let mut all = vec![0; if self.rank() == 0 { block.len() * self.size() } else { 0 }];
        self.world.gather(&block, &mut all, 0)?;
        all.chunks(block.len()).map(|block| Ok(serde_json::from_slice(block)?)).collect()
    }

    /// As JSON of the same length on every rank.
    fn padded(&self, own: &impl Serialize) -> Result<Vec<u8>> {
        let mut block = serde_json::to_vec(own)?;
        block.resize(self.max(&[block.len() as f64])?[0] as usize, b' ');
        Ok(block)
    }
}
