//! One of MPI's collectives, in any of the three modes.

use std::ffi::c_int;
use std::mem::transmute;
use std::ptr::null_mut;

use anyhow::{Context, Result, anyhow, bail};
use fabcoll::{Collective, Op};
use fabcoll_host_mpi::{Comm, Library, Mpi};

use super::requests::Requests;
use super::{basic, operator};
use crate::method::{Blocks, Buffers, Contender, Mode, Shape};

/// Counts and displacements as MPI takes them.
struct IntBlocks {
    counts: Vec<c_int>,
    displacements: Vec<c_int>,
}

impl IntBlocks {
    fn new(blocks: &Blocks) -> Result<Self> {
        narrow(blocks.len)?;
        let narrow = |values: &[usize]| values.iter().copied().map(narrow).collect::<Result<_>>();
        Ok(Self { counts: narrow(&blocks.counts)?, displacements: narrow(&blocks.displacements)? })
    }

    fn first(&self) -> c_int {
        self.counts.first().copied().unwrap_or(0)
    }
}

pub fn narrow(count: usize) -> Result<c_int> {
    c_int::try_from(count).map_err(|_| anyhow!("MPI counts stop at 2^31 values; use smaller --sizes"))
}

/// Calls the functions of `library`. A persistent request is made by the first call, which is not timed.
pub fn contender<'a>(
    mpi: &'a Mpi,
    library: &Library,
    comm: Comm,
    name: &str,
    shape: &'a Shape,
    reduction: Op,
) -> Result<Contender<'a>> {
    use Collective::*;
    let (collective, mode) = (shape.case.collective, shape.case.mode);
    let function = function(library, collective, mode)?;
    let (datatype, op) = (mpi.datatype(basic(shape.case.element_type)?), mpi.op(operator(reduction)));
    let (inputs, outputs) = (IntBlocks::new(&shape.input)?, IntBlocks::new(&shape.output)?);
    let (sent, received, root) = (inputs.first(), outputs.first(), shape.case.root as c_int);
    let (info, in_place) = (mpi.null_info(), mpi.in_place().cast());
    let mut requests = Requests::new(mpi, library, 1, mode)?;
    Ok(Contender::new(name, Some(reduction), move |buffers: &mut Buffers| {
        let (from, to) = match (buffers.input.start(), buffers.output.start()) {
            (from, _) if shape.stays_in_input() => (from, in_place),
            (_, to) if shape.is_in_place => (in_place, to),
            // Empty buffers all have the same address, which MPI takes for aliased buffers.
            (_, to) if buffers.input.is_empty() => (null_mut(), to),
            both => both,
        };
        let (from_counts, from_offsets) = (inputs.counts.as_ptr(), inputs.displacements.as_ptr());
        let (to_counts, to_offsets) = (outputs.counts.as_ptr(), outputs.displacements.as_ptr());
        let request = requests.place(0);
        macro_rules! call {
            (@type $argument:ident) => { _ };
            (@with $($argument:ident),*) => {{
                let typed: unsafe extern "C" fn($(call!(@type $argument)),*) -> c_int = transmute(function);
                typed($($argument),*)
            }};
            ($($argument:ident),*) => {
                match mode {
                    Mode::Blocking => call!(@with $($argument,)* comm),
                    Mode::NonBlocking => call!(@with $($argument,)* comm, request),
                    Mode::Persistent => call!(@with $($argument,)* comm, info, request),
                }
            };
        }
        // SAFETY: the arguments are the standard's, and the buffers were made for the shape's blocks. They are the
        // same for every call and outlast the contender, and a request is active only while they are borrowed.
        requests.complete(|| unsafe {
            Ok(mpi.check(match collective {
                Barrier => call!(),
                Bcast => call!(to, received, datatype, root),
                Reduce => call!(from, to, sent, datatype, op, root),
                Allreduce | Scan | Exscan => call!(from, to, sent, datatype, op),
                Allgather | Alltoall | NeighborAllgather | NeighborAlltoall => {
                    call!(from, sent, datatype, to, received, datatype)
                }
                Allgatherv | NeighborAllgatherv => {
                    call!(from, sent, datatype, to, to_counts, to_offsets, datatype)
                }
                Gather | Scatter => call!(from, sent, datatype, to, received, datatype, root),
                Gatherv => call!(from, sent, datatype, to, to_counts, to_offsets, datatype, root),
                Scatterv => call!(from, from_counts, from_offsets, datatype, to, received, datatype, root),
                Alltoallv | NeighborAlltoallv | Sendrecv => {
                    call!(from, from_counts, from_offsets, datatype, to, to_counts, to_offsets, datatype)
                }
                ReduceScatter => call!(from, to, received, datatype, op),
                ReduceScatterv => call!(from, to, from_counts, datatype, op),
                other => bail!("compare has no MPI call for {other}"),
            })?)
        })
    }))
}

/// As the standard spells it, without the prefix. The halo of a sendrecv is that of a neighbor_alltoallv.
pub fn function_name(collective: Collective, mode: Mode) -> String {
    let name = match collective {
        Collective::ReduceScatter => "reduce_scatter_block",
        Collective::ReduceScatterv => "reduce_scatter",
        Collective::Sendrecv => "neighbor_alltoallv",
        other => other.name(),
    };
    let capitalised = name[..1].to_uppercase() + &name[1..];
    match mode {
        Mode::Blocking => capitalised,
        Mode::NonBlocking => format!("I{name}"),
        Mode::Persistent => capitalised + "_init",
    }
}

/// It has yet to be given its signature.
fn function(library: &Library, collective: Collective, mode: Mode) -> Result<unsafe extern "C" fn()> {
    let name = function_name(collective, mode);
    // Open MPI 4 has the persistent collectives as an extension.
    // SAFETY: it gets its own signature before it is called.
    let found = ["PMPI", "PMPIX"]
        .iter()
        .find_map(|prefix| unsafe { library.function(&format!("{prefix}_{name}")) }.ok());
    found.with_context(|| format!("{} has no MPI_{name}", library.path()))
}
