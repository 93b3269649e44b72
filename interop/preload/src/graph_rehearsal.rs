//! Asks the host how it treats a neighbourhood collective, by making a tiny one on a topology of this rank alone.
//!
//! MPI 4.1 says that on a grid the block sent downwards arrives from above, and that on a graph repeated edges
//! pair up in order. Hosts depart from that in their alltoalls. Open MPI 4.1 and 5 (non-blocking and persistent),
//! MPICH 4.0 (`alltoallv` and `alltoallw`) and Intel MPI pair them in order on a grid too. MPICH 4.0
//! (`alltoall`) and MVAPICH pair them in reverse order.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock};

use fabcoll_base::system::lock;
use fabcoll_host_mpi::{Abi, Axis, Basic, Comm, Datatype, Mpi, Request, Result};

use crate::arguments::{Form, Function};
use crate::{chain, rehearsal};

/// Which of a rank's blocks get the messages from a neighbour that it lists more than once.
///
/// MPI asks for `Opposite` on a grid and `InOrder` on a graph. But most hosts use another in some of their functions,
/// and a program that works there may have been fitted to that.
#[derive(Clone, Copy)]
pub enum Pairing {
    InOrder,
    Reversed,
    /// What was sent towards lower coordinates arrives from higher ones.
    Opposite,
}

/// One block's arguments.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: *mut c_void,
    pub count: i64,
    pub start: i64,
    pub datatype: Datatype,
}

/// The first two have four edges from the rank to itself, and the others move no data.
#[derive(Clone, Copy)]
enum Shape {
    Torus,
    Loops,
    /// Two neighbours, which are `MPI_PROC_NULL`.
    Point,
    NoEdges,
}

/// By [`Shape`], each made when it is first needed.
static COMMS: Mutex<[Option<Comm>; 4]> = Mutex::new([None; 4]);

pub fn stop(mpi: &Mpi) -> Result<()> {
    let comms = std::mem::take(&mut *lock(&COMMS));
    comms.into_iter().flatten().try_for_each(|comm| mpi.free_comm(comm))
}

impl Block {
    pub fn empty(mpi: &Mpi) -> Self {
        Self { address: std::ptr::null_mut(), count: 0, start: 0, datatype: mpi.datatype(Basic::I32) }
    }
}

/// How the host's `function`, which is an alltoall, pairs repeated edges.
#[inline]
pub fn pairing(mpi: &Mpi, function: &Function, is_grid: bool) -> Pairing {
    static KNOWN: [[[OnceLock<Pairing>; 2]; 3]; 3] =
        [const { [const { [const { OnceLock::new() }; 2] }; 3] }; 3];
    let variant = usize::from(function.has_lists()) + usize::from(function.is_typed);
    *KNOWN[variant][function.form as usize][usize::from(is_grid)]
        .get_or_init(|| find_pairing(mpi, function, is_grid))
}

#[cold]
fn find_pairing(mpi: &Mpi, function: &Function, is_grid: bool) -> Pairing {
    let mut numbers = [[0, 1, 2, 3], [-1; 4]];
    let blocks = numbers.each_mut().map(|numbers: &mut [i32; 4]| Block {
        address: numbers.as_mut_ptr().cast(),
        count: 1,
        ..Block::empty(mpi)
    });
    let step = if function.is_typed { size_of::<i32>() as i64 } else { 1 };
    // SAFETY: both buffers have a number for each of the four edges.
    unsafe { call(mpi, function, blocks, step, if is_grid { Shape::Torus } else { Shape::Loops }) };
    match numbers[1] {
        [0, 1, 2, 3] => Pairing::InOrder,
        [3, 2, 1, 0] => Pairing::Reversed,
        _ if is_grid => Pairing::Opposite,
        _ => Pairing::InOrder,
    }
}

/// Whether the host takes this block to send and this one to receive, from a rank with neighbours or without.
#[cold]
pub fn is_accepted(mpi: &Mpi, function: &Function, blocks: [Block; 2], has_neighbors: bool) -> bool {
    // Open MPI would tell `MPI_COMM_WORLD`'s handler.
    if mpi.abi() == Abi::OpenMpi && blocks.iter().any(|block| block.address == mpi.in_place()) {
        return false;
    }
    // SAFETY: without a rank to exchange with, the host touches neither buffer.
    unsafe {
        call(mpi, function, blocks, 0, if has_neighbors { Shape::Point } else { Shape::NoEdges })
            != Some(false)
    }
}

/// Makes the call with blocks that are `step` apart, and says whether the host took it, if it could be asked.
unsafe fn call(
    mpi: &Mpi,
    function: &Function,
    [send, recv]: [Block; 2],
    step: i64,
    shape: Shape,
) -> Option<bool> {
    /// Every argument is an integer or an address, and a function ignores those beyond its own.
    type Word = usize;
    type Any = unsafe extern "C-unwind" fn(
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
        Word,
    ) -> c_int;
    let name = format!("PMPI_{}{}", function.name[..1].to_uppercase(), &function.name[1..]);
    // SAFETY: see `Word`.
    let host: Any = unsafe { std::mem::transmute(chain::in_host(&name)?) };
    let mut comms = lock(&COMMS);
    let comm = match &mut comms[shape as usize] {
        Some(comm) => *comm,
        unmade => *unmade.insert(make(mpi, shape).ok()?),
    };
    let (send, recv, mut request) =
        (Lists::of(mpi, send, step), Lists::of(mpi, recv, step), Request::default());
    let gathers = function.collective.gathers_from_neighbors();
    let mut words = send.words(function.has_lists() && !gathers, function.is_typed);
    words.extend(recv.words(function.has_lists(), function.is_typed));
    words.push(comm.0);
    words.extend((function.form == Form::Persistent).then(|| mpi.null_info()));
    words.resize(11, (&raw mut request).expose_provenance());
    let [a, b, c, d, e, f, g, h, i, j, k] = words.try_into().ok()?;
    // SAFETY: the caller vouches for the buffers, and the lists outlast the request.
    if unsafe { host(a, b, c, d, e, f, g, h, i, j, k) } != 0 {
        return Some(false);
    }
    if function.form == Form::Persistent {
        mpi.start(request).ok()?;
    }
    while function.form != Form::Blocking && !mpi.test(&mut request).ok()? {}
    if function.form == Form::Persistent {
        mpi.free_request(request).ok()?;
    }
    Some(true)
}

fn make(mpi: &Mpi, shape: Shape) -> Result<Comm> {
    rehearsal::with_comm(|alone| match shape {
        Shape::Torus => mpi.cart_create(alone, &[Axis { size: 1, is_periodic: true }; 2]),
        Shape::Loops => mpi.graph_create(alone, &[0; 4], &[0; 4]),
        Shape::Point => mpi.cart_create(alone, &[Axis { size: 1, is_periodic: false }]),
        Shape::NoEdges => mpi.graph_create(alone, &[], &[]),
    })
}

/// Four blocks, in each form that a function may want.
struct Lists {
    block: Block,
    counts: [c_int; 4],
    starts: [c_int; 4],
    offsets: [i64; 4],
    datatypes: [Datatype; 4],
}

impl Lists {
    fn of(mpi: &Mpi, block: Block, step: i64) -> Self {
        let narrow = |number: i64| number.clamp(c_int::MIN.into(), c_int::MAX.into()) as c_int;
        let (offsets, mut datatypes) = ([0, 1, 2, 3].map(|at| block.start + at * step), [Datatype(0); 4]);
        // SAFETY: there is room for four handles.
        (0..4).for_each(|at| unsafe { mpi.abi().write_handle(datatypes.as_mut_ptr(), at, block.datatype.0) });
        Self { block, counts: [narrow(block.count); 4], starts: offsets.map(narrow), offsets, datatypes }
    }

    fn words(&self, has_lists: bool, is_typed: bool) -> Vec<usize> {
        let (address, datatype) = (self.block.address.expose_provenance(), self.block.datatype.0);
        let counts = self.counts.as_ptr().expose_provenance();
        match (has_lists, is_typed) {
            (false, _) => vec![address, self.counts[0] as usize, datatype],
            (true, false) => vec![address, counts, self.starts.as_ptr().expose_provenance(), datatype],
            (true, true) => {
                let offsets = self.offsets.as_ptr().expose_provenance();
                vec![address, counts, offsets, self.datatypes.as_ptr().expose_provenance()]
            }
        }
    }
}
