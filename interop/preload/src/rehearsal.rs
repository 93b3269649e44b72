//! Asks the host whether it would refuse a kind of call, by making a tiny one where errors do no harm.
//!
//! Hosts differ on what they refuse, and a build may check nothing at all. A rank may leave a call to the
//! host on its own only if the host will refuse it at once; otherwise its peers would wait for ever.

use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use fabcoll::Collective::{self, *};
use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Abi, Basic, Comm, Datatype, Mpi, Op, Operator, Result};

/// A communicator of this rank alone. MPI allows one collective on it at a time.
static COMM: Mutex<Comm> = Mutex::new(Comm(0));

pub fn start(mpi: &Mpi) -> Result<()> {
    *lock(&COMM) = mpi.private_comm()?;
    Ok(())
}

pub fn stop(mpi: &Mpi) -> Result<()> {
    let comm = *lock(&COMM);
    mpi.free_comm(comm)
}

pub fn with_comm<T>(work: impl FnOnce(Comm) -> T) -> T {
    work(*lock(&COMM))
}

/// A call on one rank.
pub struct Trial {
    pub collective: Collective,
    /// Makes an alltoallv an alltoallw.
    pub is_typed: bool,
    /// At most 2. With a derived datatype it must be 0, except in a bcast, which touches no buffer.
    pub count: c_int,
    pub datatype: Datatype,
    pub op: Op,
    /// Whether the send buffer is the receive buffer.
    pub is_aliased: bool,
}

impl Trial {
    /// A valid call, in which to change what is in doubt.
    pub fn of(mpi: &Mpi, collective: Collective) -> Self {
        let (datatype, op) = (mpi.datatype(Basic::I32), mpi.op(Operator::Sum));
        Self { collective, is_typed: false, count: 1, datatype, op, is_aliased: false }
    }

    #[cold]
    pub fn is_accepted(&self, mpi: &Mpi) -> bool {
        let Self { count, datatype, op, .. } = *self;
        let mut buffers = [[0_u128; 8]; 2];
        let recv: *mut c_void = (&raw mut buffers[0]).cast();
        let send = if self.is_aliased { recv } else { (&raw mut buffers[1]).cast() };
        let (host, comm, counts, starts, types) = (&mpi.collectives, lock(&COMM), &count, &0, &datatype);
        // SAFETY: the buffers hold two elements of any predefined type, and each list has its one entry.
        let code = unsafe {
            let reducing = |call: unsafe extern "C-unwind" fn(_, _, _, _, _, _) -> _| {
                call(send.cast_const(), recv, count, datatype, op, *comm)
            };
            match self.collective {
                Bcast => (host.bcast)(recv, count, datatype, 0, *comm),
                Reduce => (host.reduce)(send, recv, count, datatype, op, 0, *comm),
                // Open MPI would tell `MPI_COMM_WORLD`'s handler. Its reduce makes the same check quietly.
                Allreduce if self.is_aliased && count > 1 && mpi.abi() == Abi::OpenMpi => {
                    (host.reduce)(send, recv, count, datatype, op, 0, *comm)
                }
                Allreduce => reducing(host.allreduce),
                Scan => reducing(host.scan),
                Exscan => reducing(host.exscan),
                ReduceScatter => reducing(host.reduce_scatter_block),
                ReduceScatterv => (host.reduce_scatter)(send, recv, counts, datatype, op, *comm),
                Allgather => (host.allgather)(send, count, datatype, recv, count, datatype, *comm),
                Allgatherv => (host.allgatherv)(send, count, datatype, recv, counts, starts, datatype, *comm),
                Gather => (host.gather)(send, count, datatype, recv, count, datatype, 0, *comm),
                Gatherv => (host.gatherv)(send, count, datatype, recv, counts, starts, datatype, 0, *comm),
                Scatter => (host.scatter)(send, count, datatype, recv, count, datatype, 0, *comm),
                Scatterv => (host.scatterv)(send, counts, starts, datatype, recv, count, datatype, 0, *comm),
                Alltoall => (host.alltoall)(send, count, datatype, recv, count, datatype, *comm),
                Alltoallv if self.is_typed => {
                    (host.alltoallw)(send, counts, starts, types, recv, counts, starts, types, *comm)
                }
                Alltoallv => {
                    (host.alltoallv)(send, counts, starts, datatype, recv, counts, starts, datatype, *comm)
                }
                _ => 0,
            }
        };
        code == 0
    }
}
