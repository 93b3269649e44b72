//! The host MPI as a contender, and fabcoll's preload layer in its place.

use std::ffi::c_int;
use std::ptr::null_mut;

use anyhow::{Result, anyhow, bail};
use fabcoll_algorithms::Collective;
use fabcoll_host_mpi::{Basic, Library, Operator};

use crate::host_mpi::HostMpi;
use crate::method::{Blocks, Buffers, Contender, Shape};

/// Counts and displacements as MPI takes them.
struct IntBlocks {
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
}

impl IntBlocks {
    fn new(blocks: &Blocks) -> Result<Self> {
        c_int::try_from(blocks.len)
            .map_err(|_| anyhow!("MPI counts stop at 2^31 values; use smaller --sizes"))?;
        let narrow = |values: &[usize]| values.iter().map(|&value| value as c_int).collect();
        Ok(Self { counts: narrow(&blocks.counts), displacements: narrow(&blocks.displacements) })
    }

    fn first(&self) -> c_int {
        self.counts.first().copied().unwrap_or(0)
    }
}

impl HostMpi {
    pub fn contender<'a>(&'a self, shape: &'a Shape) -> Result<Contender<'a>> {
        self.calling(&self.library, &self.name, shape)
    }

    /// fabcoll as an MPI program calls it, if the preload layer is loaded.
    pub fn layer<'a>(&'a self, shape: &'a Shape) -> Result<Option<Contender<'a>>> {
        self.layer.as_ref().map(|layer| self.calling(layer, "fabcoll", shape)).transpose()
    }

    fn calling<'a>(&'a self, library: &Library, name: &str, shape: &'a Shape) -> Result<Contender<'a>> {
        use Collective::*;
        let (mpi, collective) = (&self.mpi, shape.case.collective);
        // SAFETY: it gets its own signature before it is called.
        let function: unsafe extern "C" fn() = unsafe { library.function(&function_name(collective)) }?;
        let (datatype, op, world) = (mpi.datatype(Basic::F32), mpi.op(Operator::Sum), mpi.world());
        let (inputs, outputs) = (IntBlocks::new(&shape.input)?, IntBlocks::new(&shape.output)?);
        let (sent, received, root) = (inputs.first(), outputs.first(), shape.case.root as c_int);
        Ok(Contender::new(name, move |buffers: &mut Buffers| {
            // Empty buffers all have the same address, which MPI takes for aliased buffers.
            let from = if buffers.input.is_empty() { null_mut() } else { buffers.input.start() };
            let to = buffers.output.start();
            let (from_counts, from_offsets) = (inputs.counts.as_ptr(), inputs.displacements.as_ptr());
            let (to_counts, to_offsets) = (outputs.counts.as_ptr(), outputs.displacements.as_ptr());
            macro_rules! call {
                (@type $argument:ident) => { _ };
                ($($argument:ident),*) => {{
                    let typed: unsafe extern "C" fn($(call!(@type $argument),)* _) -> c_int =
                        std::mem::transmute(function);
                    typed($($argument,)* world)
                }};
            }
            // SAFETY: the arguments are the standard's, and the buffers were made for the shape's blocks.
            let code = unsafe {
                match collective {
                    Barrier => call!(),
                    Bcast => call!(to, received, datatype, root),
                    Reduce => call!(from, to, sent, datatype, op, root),
                    Allreduce | Scan | Exscan => call!(from, to, sent, datatype, op),
                    Allgather | Alltoall => call!(from, sent, datatype, to, received, datatype),
                    Allgatherv => call!(from, sent, datatype, to, to_counts, to_offsets, datatype),
                    Gather | Scatter => call!(from, sent, datatype, to, received, datatype, root),
                    Gatherv => call!(from, sent, datatype, to, to_counts, to_offsets, datatype, root),
                    Scatterv => {
                        call!(from, from_counts, from_offsets, datatype, to, received, datatype, root)
                    }
                    Alltoallv => {
                        call!(from, from_counts, from_offsets, datatype, to, to_counts, to_offsets, datatype)
                    }
                    ReduceScatter => call!(from, to, received, datatype, op),
                    ReduceScatterv => call!(from, to, from_counts, datatype, op),
                    other => bail!("compare has no MPI call for {other}"),
                }
            };
            Ok(mpi.check(code)?)
        }))
    }
}

fn function_name(collective: Collective) -> String {
    let name = match collective {
        Collective::ReduceScatter => "reduce_scatter_block".into(),
        Collective::ReduceScatterv => "reduce_scatter".into(),
        other => other.to_string(),
    };
    format!("PMPI_{}{}", name[..1].to_uppercase(), &name[1..])
}
