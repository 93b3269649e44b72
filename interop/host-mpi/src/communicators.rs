//! Asking about communicators, making private ones, and learning when a handle is freed.

use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use crate::functions::{CreateKeyval, Status};
use crate::{Abi, Basic, Comm, Mpi, OnFree, Operator, Request, Result};

/// The key of an attribute that watches communicators, or of one that watches datatypes.
#[derive(Clone, Copy, Debug)]
pub struct Keyval(pub(crate) c_int);

/// A reference to an `MPI_Group`. While it is held, MPI gives its handle to no other group.
#[derive(Debug, PartialEq, Eq)]
pub struct Group(usize);

type Question = unsafe extern "C-unwind" fn(Comm, *mut c_int) -> c_int;

impl Mpi {
    pub(crate) fn ask(&self, question: Question, comm: Comm) -> Result<usize> {
        let mut answer = 0;
        // SAFETY: each of these questions writes one `int`.
        self.check(unsafe { question(comm, &mut answer) })?;
        Ok(answer as usize)
    }

    /// `MPI_Comm_rank`.
    pub fn rank(&self, comm: Comm) -> Result<usize> {
        self.ask(self.support.comm_rank, comm)
    }

    /// `MPI_Comm_size`.
    pub fn size(&self, comm: Comm) -> Result<usize> {
        self.ask(self.support.comm_size, comm)
    }

    /// `MPI_Comm_test_inter`.
    pub fn is_inter(&self, comm: Comm) -> Result<bool> {
        Ok(self.ask(self.support.comm_test_inter, comm)? != 0)
    }

    /// `MPI_Comm_f2c`.
    pub fn comm_from_fortran(&self, handle: c_int) -> Result<Comm> {
        type Convert = unsafe extern "C" fn(c_int) -> Comm;
        let name = match self.abi() {
            Abi::Mpich => return Ok(Comm(handle as u32 as usize)),
            Abi::OpenMpi => "PMPI_Comm_f2c",
            Abi::Standard => "PMPI_Comm_fromint",
        };
        // SAFETY: both functions have this signature.
        Ok(unsafe { self.library.function::<Convert>(name)?(handle) })
    }

    /// Gathers every rank's `mine`, all of one length, into `all`.
    ///
    /// # Panics
    /// If `all` does not hold exactly one block per rank, or a block exceeds 2 GiB.
    pub fn allgather_bytes(&self, comm: Comm, mine: &[u8], all: &mut [u8]) -> Result<()> {
        assert_eq!(all.len(), mine.len() * self.size(comm)?);
        let count = c_int::try_from(mine.len()).expect("a block of under 2 GiB");
        let (byte, allgather) = (self.datatype(Basic::Byte), self.collectives.allgather);
        // SAFETY: the lengths were just checked.
        self.check(unsafe {
            allgather(mine.as_ptr().cast(), count, byte, all.as_mut_ptr().cast(), count, byte, comm)
        })
    }

    /// Replaces `values`, equally many on every rank, by their sums over the ranks.
    pub fn sum_in_place(&self, comm: Comm, values: &mut [f64]) -> Result<()> {
        let (double, sum) = (self.datatype(Basic::F64), self.op(Operator::Sum));
        values.chunks_mut(c_int::MAX as usize).try_for_each(|part| {
            let (address, count) = (part.as_mut_ptr().cast(), part.len() as c_int);
            // SAFETY: `part` holds `count` doubles.
            self.check(unsafe {
                (self.collectives.allreduce)(self.in_place(), address, count, double, sum, comm)
            })
        })
    }

    /// `MPI_Comm_group`.
    pub fn group(&self, comm: Comm) -> Result<Group> {
        let mut group = Group(0);
        // SAFETY: it writes one handle.
        self.check(unsafe { (self.support.comm_group)(comm, &mut group.0) })?;
        Ok(group)
    }

    /// `MPI_Group_free`.
    pub fn free_group(&self, mut group: Group) -> Result<()> {
        // SAFETY: the reference is this value's own.
        self.check(unsafe { (self.support.group_free)(&mut group.0) })
    }

    /// Whether every rank of `comm` is in `MPI_COMM_WORLD`. Open MPI takes quadratic time to answer.
    pub fn is_within_world(&self, comm: Comm) -> Result<bool> {
        let ranks: Vec<c_int> = (0..self.size(comm)? as c_int).collect();
        let mut translated = vec![0; ranks.len()];
        let (group, world) = (self.group(comm)?, self.group(self.world())?);
        let (count, to) = (ranks.len() as c_int, translated.as_mut_ptr());
        // SAFETY: both arrays hold `count` ranks.
        self.check(unsafe {
            (self.support.group_translate_ranks)(group.0, count, ranks.as_ptr(), world.0, to)
        })?;
        self.free_group(group)?;
        self.free_group(world)?;
        Ok(translated.iter().all(|rank| *rank >= 0))
    }

    /// Makes a communicator of this rank alone, whose errors are returned and go to no handler.
    pub fn private_comm(&self) -> Result<Comm> {
        // Libraries of the standard ABI differ on the value of `MPI_ERRORS_RETURN`.
        unsafe extern "C" fn ignore(_: *mut c_void, _: *mut c_int) {}
        let (mut comm, mut handler, mpi) = (Comm::default(), 0, &self.support);
        // SAFETY: each writes one handle at most. A split, unlike a dup, runs no attribute callbacks.
        unsafe {
            self.check((mpi.comm_split)(self.alone(), 0, 0, &mut comm))?;
            self.check((mpi.comm_create_errhandler)(ignore, &mut handler))?;
            self.check((mpi.comm_set_errhandler)(comm, handler))?;
            self.check((mpi.errhandler_free)(&mut handler))?;
        }
        Ok(comm)
    }

    /// `MPI_Comm_free`.
    pub fn free_comm(&self, mut comm: Comm) -> Result<()> {
        // SAFETY: it writes one handle.
        self.check(unsafe { (self.support.comm_free)(&mut comm) })
    }

    /// Makes a key for [`Self::watch_comm`].
    pub fn comm_keyval(&self, on_free: OnFree) -> Result<Keyval> {
        self.create_keyval(self.support.comm_create_keyval, on_free)
    }

    pub(crate) fn create_keyval(&self, create: CreateKeyval, on_free: OnFree) -> Result<Keyval> {
        type Any = *mut c_void;
        unsafe extern "C" fn skip(_: usize, _: c_int, _: Any, _: Any, _: Any, inherit: *mut c_int) -> c_int {
            // SAFETY: MPI passes the address of its flag.
            unsafe { *inherit = 0 };
            0
        }
        let mut keyval = 0;
        // SAFETY: the callbacks have MPI's signatures.
        self.check(unsafe { create(skip, on_free, &mut keyval, null_mut()) })?;
        Ok(Keyval(keyval))
    }

    /// Has MPI call the key's [`OnFree`] for `comm`, though not for its duplicates. MPI must not have
    /// begun to destroy it.
    pub fn watch_comm(&self, comm: Comm, keyval: Keyval) -> Result<()> {
        // SAFETY: MPI only hands the value back.
        self.check(unsafe { (self.support.comm_set_attr)(comm, keyval.0, without_provenance_mut(comm.0)) })
    }

    /// `MPI_Barrier`.
    pub fn barrier(&self, comm: Comm) -> Result<()> {
        // SAFETY: it takes no buffer.
        self.check(unsafe { (self.collectives.barrier)(comm) })
    }

    /// Enters a non-blocking barrier, which matches no blocking call, and says whether it ended while
    /// `keep_waiting` allowed. If not, it stays pending.
    pub fn barrier_while(&self, comm: Comm, mut keep_waiting: impl FnMut() -> bool) -> Result<bool> {
        let (mut request, mut done) = (Request::default(), 0);
        // SAFETY: they write one handle, one flag and one status.
        unsafe {
            self.check((self.support.ibarrier)(comm, &mut request))?;
            while done == 0 && keep_waiting() {
                self.check((self.support.test)(&mut request, &mut done, &mut Status::default()))?;
            }
        }
        Ok(done != 0)
    }
}
