//! One description for the arguments of all of MPI's collectives, and which of them count on a rank.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use fabcoll::Collective::{self, *};
use fabcoll_host_mpi::{Comm, Datatype, Op, Request};

/// One of MPI's collective functions.
pub struct Function {
    /// MPI's name in lower case, without `MPI_`.
    pub name: &'static str,
    /// What the report calls the blocking form, and what stands for all three in `FABCOLL_MPI_SKIP`.
    pub family: &'static str,
    /// What fabcoll runs. On a graph that always has lists, from which any rank can leave blocks out.
    pub collective: Collective,
    /// Whether each rank's block has a datatype of its own, as in `MPI_Alltoallw`.
    pub is_typed: bool,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Blocking,
    NonBlocking,
    Persistent,
}

impl Function {
    /// Whether the program gives it a count for each block.
    pub fn has_lists(&self) -> bool {
        self.family.ends_with(['v', 'w'])
    }

    /// What the report calls it.
    pub fn reported(&self) -> &'static str {
        if self.form == Form::Blocking { self.family } else { self.name }
    }
}

/// A collective call as the program made it.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub function: &'static Function,
    pub comm: Comm,
    /// Null in a blocking call.
    pub request: *mut Request,
    pub data: Data,
}

/// Makes the program's call on the host MPI, with this place for its request.
pub type OnHost<'a> = &'a dyn Fn(*mut Request) -> c_int;

/// The arguments that say what travels.
#[derive(Clone, Copy)]
pub struct Data {
    pub root: c_int,
    pub op: Op,
    pub send: Side,
    pub recv: Side,
}

/// A send or receive buffer.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: *mut c_void,
    pub datatype: Datatype,
    pub blocks: Blocks,
}

/// How many elements a buffer holds, and where.
#[derive(Clone, Copy)]
pub enum Blocks {
    Unused,
    One(i64),
    PerRank(i64),
    /// A count per rank; without `starts` the blocks are adjacent.
    Listed {
        counts: List,
        starts: Option<List>,
    },
    /// A count, an offset in bytes and a datatype per rank.
    Typed {
        counts: List,
        offsets: List,
        datatypes: *const Datatype,
    },
}

/// The program's array with an entry per rank.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Classic(*const c_int),
    Large(*const i64),
}

/// The buffers that count on one rank, in the roles that fabcoll gives them.
#[derive(Clone, Copy)]
pub struct Roles {
    /// `None` in place, where `output` also holds the input.
    pub input: Option<Side>,
    pub output: Side,
    pub reads_output: bool,
    pub writes_output: bool,
    /// Whether the output is the start of the input, as in an in-place reduce-scatter.
    pub is_folded: bool,
}

impl Data {
    #[inline(always)]
    pub fn new(send: Side, recv: Side) -> Self {
        Self { root: 0, op: Op::default(), send, recv }
    }

    /// The receive buffer is like the send buffer here; [`Arguments::roles`] cuts a reduce-scatter's down.
    #[inline(always)]
    pub fn reducing(send: Side, recv: *mut c_void, op: Op) -> Self {
        Self { op, ..Self::new(send, Side { address: recv, ..send }) }
    }

    #[inline(always)]
    pub fn root(self, root: c_int) -> Self {
        Self { root, ..self }
    }
}

impl Arguments {
    /// Clears what lies beside a handle that is narrower than its register.
    #[inline(always)]
    pub fn mask_handles(&mut self, mask: usize) {
        self.comm.0 &= mask;
        self.data.op.0 &= mask;
        self.data.send.datatype.0 &= mask;
        self.data.recv.datatype.0 &= mask;
    }

    /// Applies MPI's rules on `MPI_IN_PLACE` and on arguments that only the root gives.
    ///
    /// # Safety
    /// The lists that count on `rank` have an entry for it.
    #[inline(always)]
    pub unsafe fn roles(&self, rank: usize, in_place: *mut c_void) -> Roles {
        let Data { send, recv, root, .. } = self.data;
        let at_root = root as usize == rank;
        let single = |output, reads_output, writes_output| Roles {
            input: None,
            output,
            reads_output,
            writes_output,
            is_folded: false,
        };
        let separate = |input, output| Roles { input: Some(input), ..single(output, false, true) };
        match self.function.collective {
            Barrier => single(Side::UNUSED, false, false),
            Bcast => single(recv, at_root, !at_root),
            Reduce | Gather | Gatherv if !at_root => separate(send, Side::UNUSED),
            Scatter | Scatterv if !at_root => separate(Side::UNUSED, recv),
            Scatter | Scatterv if recv.address == in_place => single(send, true, false),
            Scatter | Scatterv => separate(send, recv),
            Exscan if rank == 0 => single(if send.address == in_place { recv } else { send }, true, false),
            // fabcoll's own in-place form would work in the whole buffer, of which only the start may change.
            ReduceScatter | ReduceScatterv => {
                let is_folded = send.address == in_place;
                // SAFETY: the caller vouches for the list.
                let output = Side::one(recv.address, unsafe { recv.count_of(rank) }, recv.datatype);
                Roles { is_folded, ..separate(if is_folded { recv } else { send }, output) }
            }
            _ if send.address == in_place => single(recv, true, true),
            _ => separate(send, recv),
        }
    }
}

impl Side {
    pub const UNUSED: Self = Self { address: null_mut(), datatype: Datatype(0), blocks: Blocks::Unused };

    #[inline(always)]
    pub fn one(address: *mut c_void, count: impl Into<i64>, datatype: Datatype) -> Self {
        Self { address, datatype, blocks: Blocks::One(count.into()) }
    }

    #[inline(always)]
    pub fn per_rank(address: *mut c_void, count: impl Into<i64>, datatype: Datatype) -> Self {
        Self { address, datatype, blocks: Blocks::PerRank(count.into()) }
    }

    #[inline(always)]
    pub fn adjacent(address: *mut c_void, counts: impl Into<List>, datatype: Datatype) -> Self {
        Self { address, datatype, blocks: Blocks::Listed { counts: counts.into(), starts: None } }
    }

    #[inline(always)]
    pub fn placed<L: Into<List>>(address: *mut c_void, counts: L, starts: L, datatype: Datatype) -> Self {
        Self {
            address,
            datatype,
            blocks: Blocks::Listed { counts: counts.into(), starts: Some(starts.into()) },
        }
    }

    #[inline(always)]
    pub fn typed(
        address: *mut c_void,
        counts: impl Into<List>,
        offsets: impl Into<List>,
        datatypes: *const Datatype,
    ) -> Self {
        let blocks = Blocks::Typed { counts: counts.into(), offsets: offsets.into(), datatypes };
        Self { address, blocks, ..Self::UNUSED }
    }

    /// The lists of counts and of places, where it has them.
    pub fn lists(&self) -> [Option<List>; 2] {
        match self.blocks {
            Blocks::Listed { counts, starts } => [Some(counts), starts],
            Blocks::Typed { counts, offsets, .. } => [Some(counts), Some(offsets)],
            _ => [None; 2],
        }
    }

    /// The elements in `rank`'s block; negative if the list is null.
    ///
    /// # Safety
    /// As for [`List::get`].
    #[inline(always)]
    pub unsafe fn count_of(&self, rank: usize) -> i64 {
        match self.blocks {
            Blocks::Unused => 0,
            Blocks::One(count) | Blocks::PerRank(count) => count,
            Blocks::Listed { counts, .. } | Blocks::Typed { counts, .. } => {
                // SAFETY: the caller vouches for the list.
                unsafe { counts.get(rank) }.unwrap_or(-1)
            }
        }
    }

    /// Where `rank`'s block starts: in bytes if it has a datatype of its own, and otherwise in elements.
    ///
    /// # Safety
    /// The lists have been checked, and have an entry for `rank`.
    pub unsafe fn start_of(&self, rank: usize) -> i64 {
        // SAFETY: the caller vouches for the lists.
        unsafe {
            match (self.blocks, self.lists()) {
                (Blocks::PerRank(count), _) => count * rank as i64,
                (_, [_, Some(starts)]) => starts.get(rank).unwrap_or(0),
                (_, [Some(_), None]) => (0..rank).map(|earlier| self.count_of(earlier)).sum(),
                _ => 0,
            }
        }
    }
}

impl List {
    /// `None` if the list is null.
    ///
    /// # Safety
    /// The list is null or has an entry for `rank`.
    #[inline(always)]
    pub unsafe fn get(self, rank: usize) -> Option<i64> {
        // SAFETY: the caller vouches for the entry.
        unsafe {
            match self {
                Self::Classic(list) => (!list.is_null()).then(|| i64::from(*list.add(rank))),
                Self::Large(list) => (!list.is_null()).then(|| *list.add(rank)),
            }
        }
    }
}

impl From<*const c_int> for List {
    fn from(list: *const c_int) -> Self {
        Self::Classic(list)
    }
}

impl From<*const isize> for List {
    fn from(list: *const isize) -> Self {
        Self::Large(list.cast())
    }
}

impl From<*const i64> for List {
    fn from(list: *const i64) -> Self {
        Self::Large(list)
    }
}
