//! The ranks of a run, and the untimed exchanges that keep them in step.

use anyhow::Result;
use fabcoll::{Collective, Communicator, Config, Op, raw};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host_mpi::HostMpi;

pub struct Job {
    pub world: Communicator,
    pub config: Config,
    mpi: Option<HostMpi>,
}

impl Job {
    pub fn start(config: Config) -> Result<Self> {
        Ok(Self { world: fabcoll::init_with(config.clone())?, config, mpi: None })
    }

    /// Starts fabcoll in the processes of a running MPI.
    pub fn start_beside(host: HostMpi, config: Config) -> Result<Self> {
        let (mpi, all) = (&host.mpi, host.mpi.world());
        let exchange = |own: &[u8], gathered: &mut [u8]| {
            mpi.allgather_bytes(all, own, gathered).map_err(|error| error.to_string())
        };
        let world = fabcoll::init_with_allgather(config.clone(), mpi.rank(all)?, mpi.size(all)?, exchange)?;
        Ok(Self { world, config, mpi: Some(host) })
    }

    pub fn finish(self) -> Result<()> {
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

    pub fn ranks_per_node(&self) -> Vec<usize> {
        let layout = raw::layout(&self.world);
        let mut counts = vec![0; layout.nodes()];
        (0..layout.ranks()).for_each(|rank| counts[layout.node_of(rank)] += 1);
        counts
    }

    /// Whether ranks outnumber the cores.
    pub fn is_crowded(&self) -> bool {
        raw::selector(&self.world).model.ranks_per_core > 1.0
    }

    #[inline]
    pub fn check_peers(&self) -> Result<()> {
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

    /// The largest of the ranks' values, element by element.
    pub fn max(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut largest = values.to_vec();
        self.world.allreduce_in_place(&mut largest, Op::Max)?;
        Ok(largest)
    }

    pub fn allgather<T: Serialize + DeserializeOwned>(&self, own: &T) -> Result<Vec<T>> {
        let mut block = serde_json::to_vec(own)?;
        block.resize(self.max(&[block.len() as f64])?[0] as usize, b' ');
        let mut all = vec![0; block.len() * self.size()];
        self.world.allgather(&block, &mut all)?;
        all.chunks(block.len()).map(|block| Ok(serde_json::from_slice(block)?)).collect()
    }
}
