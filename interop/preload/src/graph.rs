//! Turns a neighbourhood collective's blocks into those of the edges that fabcoll follows.
//!
//! fabcoll gets a graph without `MPI_PROC_NULL`, and lists that leave those blocks out. So nothing after this module
//! can touch them. Repeated edges pair up in order there, and the lists put the host's own order in its place.
//!
//! The trace shows all these collectives as `neighbor_allgatherv` or `neighbor_alltoallv`.

use fabcoll::{Communicator, Neighbors, raw};
use fabcoll_host_mpi::{Basic, Comm, Datatype, Mpi, Topology};
use rustc_hash::FxHashMap;

use crate::arguments::{Arguments, Blocks, Data, Function, Side};
use crate::datatypes;
use crate::graph_rehearsal::{self, Block, Pairing};
use crate::outcome::{INVALID, Result, Stop};

/// One rank's edges in a communicator with a topology.
pub struct Graph {
    topology: Topology,
    /// The program's blocks that are sent.
    sent: Vec<usize>,
    /// Those that are received, in the order of their arrival from each source, by [`Pairing`].
    received: [Vec<usize>; 3],
    has_repeated_sources: bool,
    /// The latest call's, for the send and the receive buffer.
    lists: [Lists; 2],
}

#[derive(Default)]
struct Lists {
    counts: Vec<i64>,
    starts: Vec<i64>,
    /// With room for handles of any width.
    datatypes: Vec<Datatype>,
}

/// A call's arguments with an entry for each edge. They last until the next call.
pub struct Edges {
    pub data: Data,
    /// How many entries the send and the receive buffer have.
    pub blocks: [usize; 2],
    /// Whether some hosts would refuse what was left out.
    pub is_doubtful: bool,
}

impl Graph {
    /// It involves no other rank.
    #[cold]
    pub fn of(mpi: &Mpi, comm: Comm) -> Result<Box<Self>> {
        let topology = mpi.topology(comm)?.ok_or(Stop::Pass(INVALID))?;
        let present =
            |peers: &[Option<usize>]| Vec::from_iter((0..peers.len()).filter(|&at| peers[at].is_some()));
        let (sources, in_order) = (&topology.sources, present(&topology.sources));
        let mut blocks_of: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        in_order.iter().for_each(|&block| blocks_of.entry(sources[block]).or_default().push(block));
        let has_repeated_sources = blocks_of.len() < in_order.len();
        let reversed =
            in_order.iter().filter_map(|&block| blocks_of.get_mut(&sources[block])?.pop()).collect();
        let opposite =
            |&block: &usize| if sources.get(block ^ 1) == Some(&sources[block]) { block ^ 1 } else { block };
        let opposite = in_order.iter().map(opposite).collect();
        Ok(Box::new(Self {
            sent: present(&topology.destinations),
            received: [in_order, reversed, opposite],
            has_repeated_sources,
            lists: Default::default(),
            topology,
        }))
    }

    /// Gives the communicator these edges, unless it has them.
    #[inline]
    pub fn connect(&self, communicator: &Communicator) -> Result<()> {
        if communicator.neighbors().is_none() {
            let present = |peers: &[Option<usize>]| peers.iter().copied().filter(Option::is_some).collect();
            let Topology { sources, destinations, .. } = &self.topology;
            raw::with_neighbors(communicator, Neighbors::new(present(sources), present(destinations)))?;
        }
        Ok(())
    }

    /// Waits in the host until every source has got here. `comm` has this graph.
    pub fn await_sources(&self, mpi: &Mpi, comm: Comm) -> Result<()> {
        let (byte, mut all) = (mpi.datatype(Basic::Byte), vec![0_u8; self.topology.sources.len() + 1]);
        let (mine, theirs) = all.split_at_mut(1);
        let (mine, theirs) = (mine.as_ptr().cast(), theirs.as_mut_ptr().cast());
        // SAFETY: there is a byte to send, and one for each source.
        Ok(mpi.check(unsafe { (mpi.collectives.neighbor_allgather)(mine, 1, byte, theirs, 1, byte, comm) })?)
    }

    /// # Safety
    /// The call's lists are null or have an entry for each neighbour.
    pub unsafe fn edges(&mut self, mpi: &Mpi, Arguments { function, data, .. }: &Arguments) -> Result<Edges> {
        // All that an allgather gets from one rank is the same.
        let pairing = match self.has_repeated_sources && !function.collective.gathers_from_neighbors() {
            true => graph_rehearsal::pairing(mpi, function, self.topology.axes.is_some()),
            false => Pairing::InOrder,
        };
        let (received, [send_lists, recv_lists]) = (&self.received[pairing as usize], &mut self.lists);
        // SAFETY: the caller vouches for the lists.
        unsafe {
            let send = send_lists.select(mpi, &data.send, &self.sent).ok_or(Stop::Pass(INVALID))?;
            let recv = recv_lists.select(mpi, &data.recv, received).ok_or(Stop::Pass(INVALID))?;
            let is_doubtful = is_doubtful(mpi, &data.send, &self.topology.destinations)
                || is_doubtful(mpi, &data.recv, &self.topology.sources);
            Ok(Edges {
                data: Data { send, recv, ..*data },
                blocks: [self.sent.len(), received.len()],
                is_doubtful,
            })
        }
    }

    /// Whether the host would refuse the program's own arguments.
    ///
    /// # Safety
    /// As for [`Self::edges`].
    #[cold]
    pub unsafe fn would_be_refused(&self, mpi: &Mpi, function: &Function, data: &Data) -> bool {
        let degrees = [self.topology.destinations.len(), self.topology.sources.len()];
        let is_refused = |block: usize, has_neighbors| {
            let blocks = [(&data.send, degrees[0]), (&data.recv, degrees[1])].map(|(side, degree)| {
                // SAFETY: the caller vouches for the lists.
                unsafe { block_of(mpi, side, degree.checked_sub(1).map(|last| last.min(block))) }
            });
            !graph_rehearsal::is_accepted(mpi, function, blocks, has_neighbors)
        };
        // A rank that only sends or only receives cannot be rehearsed, so it must be refused both ways.
        let most = degrees[0].max(degrees[1]);
        (most == 0 || (0..most).any(|block| is_refused(block, true)))
            && (!degrees.contains(&0) || is_refused(0, false))
    }
}

/// The arguments for a `block`, or those that a buffer without blocks has. A null list gives a negative count.
///
/// # Safety
/// The side's lists are null or have an entry for the block.
#[inline]
unsafe fn block_of(mpi: &Mpi, side: &Side, block: Option<usize>) -> Block {
    let whole = Block { address: side.address, datatype: side.datatype, count: 0, start: 0 };
    // SAFETY: the caller's promise.
    unsafe {
        match (side.blocks, block) {
            (Blocks::One(count), _) | (Blocks::PerRank(count), None) => Block { count, ..whole },
            (Blocks::PerRank(count), Some(block)) => {
                Block { count, start: count.wrapping_mul(block as i64), ..whole }
            }
            (Blocks::Listed { counts, starts: Some(starts) }, Some(block)) => {
                let (count, start) = counts.get(block).zip(starts.get(block)).unwrap_or((-1, 0));
                Block { count, start, ..whole }
            }
            (Blocks::Typed { counts, offsets, datatypes }, Some(block)) if !datatypes.is_null() => {
                let (count, start) = counts.get(block).zip(offsets.get(block)).unwrap_or((-1, 0));
                Block { count, start, datatype: Datatype(mpi.abi().read_handle(datatypes, block)), ..whole }
            }
            (Blocks::Typed { .. }, None) => Block { address: side.address, ..Block::empty(mpi) },
            (_, Some(_)) => Block { count: -1, ..whole },
            (_, None) => whole,
        }
    }
}

/// Whether the arguments that no edge uses would be invalid if one did.
///
/// # Safety
/// The side's lists are null or have an entry for each of `peers`.
#[inline]
unsafe fn is_doubtful(mpi: &Mpi, side: &Side, peers: &[Option<usize>]) -> bool {
    let is_odd = |block| {
        // SAFETY: the caller's promise.
        let Block { address, count, datatype, .. } = unsafe { block_of(mpi, side, block) };
        count < 0 || count > 0 && address.is_null() || datatypes::is_null(mpi, datatype)
    };
    side.address == mpi.in_place()
        || peers.is_empty() && is_odd(None)
        || peers.iter().enumerate().any(|(block, peer)| peer.is_none() && is_odd(Some(block)))
}

impl Lists {
    /// The same buffer with only these `blocks`, unless it is invalid.
    ///
    /// # Safety
    /// The side's lists are null or have an entry for each of them.
    #[inline]
    unsafe fn select(&mut self, mpi: &Mpi, side: &Side, blocks: &[usize]) -> Option<Side> {
        let Self { counts, starts, datatypes } = self;
        counts.clear();
        starts.clear();
        datatypes.resize(blocks.len(), Datatype::default());
        for (edge, &block) in blocks.iter().enumerate() {
            // SAFETY: the caller's promise, and there is room for a handle for each edge.
            unsafe {
                let Block { count, start, datatype, .. } = block_of(mpi, side, Some(block));
                counts.push(count);
                starts.push(start);
                mpi.abi().write_handle(datatypes.as_mut_ptr(), edge, datatype.0);
            }
        }
        // These collectives have no in-place form, though some hosts do not look until they use the address.
        let address = match side.address == mpi.in_place() {
            true => counts.iter().all(|count| *count == 0).then(std::ptr::null_mut)?,
            false => side.address,
        };
        Some(match side.blocks {
            Blocks::One(_) => Side::one(address, counts.first().copied().unwrap_or(0), side.datatype),
            Blocks::Typed { .. } => {
                Side::typed(address, counts.as_ptr(), starts.as_ptr(), datatypes.as_ptr())
            }
            _ => Side::placed(address, counts.as_ptr(), starts.as_ptr(), side.datatype),
        })
    }
}
