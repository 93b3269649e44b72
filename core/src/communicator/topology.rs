//! Communicators whose ranks have neighbours.

use std::hash::{BuildHasher, Hash};

use fabcoll_algorithms::{Grid, Neighbors};

use super::Communicator;
use crate::{Error, ErrorKind, Op, Result};

pub(super) struct Topology {
    neighbors: Neighbors,
    grid: Option<Grid>,
}

impl Communicator {
    /// Makes a communicator of the same ranks, in which this one receives from `sources` and sends to
    /// `destinations`. Every rank must call it.
    ///
    /// A rank may be its own neighbour, and repeated edges pair up in the order of the lists. It is an error on all
    /// ranks if an edge is listed at only one of its ends.
    pub fn with_graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Communicator> {
        let present = |ranks: &[usize]| ranks.iter().copied().map(Some).collect();
        self.with_topology(Neighbors::new(present(sources), present(destinations)), None)
    }

    /// Makes a communicator of the same ranks, which lie on a grid with `dims` ranks along each dimension. Lengths of
    /// 0 are chosen, as evenly as can be. Every rank must call it, for the same grid.
    ///
    /// For each dimension in turn, a rank's neighbours are the one below and the one above. Beyond the edge of a
    /// dimension that is not `periodic` there is none, and the blocks for it are left alone.
    pub fn with_grid(&self, dims: &[usize], periodic: &[bool]) -> Result<Communicator> {
        let grid = Grid::of_ranks(self.size(), dims, periodic)
            .map_err(|cause| self.reject(format_args!("with_grid: {cause}")))?;
        self.with_topology(grid.neighbors(self.rank()), Some(grid))
    }

    /// This rank's neighbours, if the communicator has a graph or a grid.
    #[inline]
    pub fn neighbors(&self) -> Option<&Neighbors> {
        self.0.topology.get().map(|topology| &topology.neighbors)
    }

    /// The communicator's grid, if it has one.
    pub fn grid(&self) -> Option<&Grid> {
        self.0.topology.get()?.grid.as_ref()
    }

    fn with_topology(&self, neighbors: Neighbors, grid: Option<Grid>) -> Result<Communicator> {
        self.check_locally(&neighbors)?;
        self.check_with_peers(&neighbors, grid.as_ref())?;
        let made = self.split_all(0)?;
        made.connect(neighbors, grid).map(|()| made)
    }

    /// Gives the communicator its topology.
    pub(crate) fn connect(&self, neighbors: Neighbors, grid: Option<Grid>) -> Result<()> {
        self.check_locally(&neighbors)?;
        let mut engine = self.job().enter()?;
        if self.0.topology.set(Topology { neighbors: neighbors.clone(), grid }).is_err() {
            drop(engine);
            return Err(self.reject("the communicator has neighbours already"));
        }
        engine.groups.connect(self.group(), neighbors);
        Ok(())
    }

    fn check_locally(&self, neighbors: &Neighbors) -> Result<()> {
        let (rank, size) = (self.rank(), self.size());
        let mut peers = neighbors.incoming().chain(neighbors.outgoing());
        if let Some((_, peer)) = peers.find(|(_, peer)| *peer >= size) {
            return Err(
                self.reject(format_args!("with_graph: rank {peer} is out of range: list ranks below {size}"))
            );
        }
        let loops = |ranks: &[Option<usize>]| ranks.iter().filter(|peer| **peer == Some(rank)).count();
        match (loops(neighbors.destinations()), loops(neighbors.sources())) {
            (sent, received) if sent != received => Err(self.reject(lopsided(rank, sent, rank, received))),
            _ => Ok(()),
        }
    }

    /// Each edge adds its digest at one end and takes it off at the other, so one short sum checks them all.
    fn check_with_peers(&self, neighbors: &Neighbors, grid: Option<&Grid>) -> Result<()> {
        let rank = self.rank();
        let added = neighbors.outgoing().map(|(_, to)| digest((rank, to)));
        let taken = neighbors.incoming().map(|(_, from)| digest((from, rank)).wrapping_neg());
        let mut sums = [digest(grid), added.chain(taken).fold(0, u64::wrapping_add)];
        self.allreduce_in_place(&mut sums, Op::Sum)?;
        if sums[0] != digest(grid).wrapping_mul(self.size() as u64) {
            let ours = grid.map_or("a graph".into(), |grid| {
                format!("a grid of {:?} with periodic {:?}", grid.dims(), grid.periodic())
            });
            let message = format!("ranks differ in their grids: rank {rank} gave {ours}; give all the same");
            return Err(self.job().abort(Error::new(ErrorKind::Mismatch, message)));
        }
        if sums[1] == 0 { Ok(()) } else { Err(self.find_lopsided_edge(neighbors)?) }
    }

    /// Gives all ranks the same error, for the first edge that its ends do not list alike.
    fn find_lopsided_edge(&self, neighbors: &Neighbors) -> Result<Error> {
        let [mut sent, mut listed, mut announced] = [(); 3].map(|()| vec![0_usize; self.size()]);
        neighbors.outgoing().for_each(|(_, to)| sent[to] += 1);
        neighbors.incoming().for_each(|(_, from)| listed[from] += 1);
        self.alltoall(&sent, &mut announced)?;
        let source = (0..self.size()).find(|from| listed[*from] != announced[*from]);
        let mut finder = [source.map_or(self.size(), |_| self.rank())];
        self.allreduce_in_place(&mut finder, Op::Min)?;
        let mut edge = source.map_or([0; 3], |from| [from, announced[from], listed[from]]);
        self.bcast(&mut edge, finder[0])?;
        let ([from, sent, received], [to]) = (edge, finder);
        let error = Error::new(ErrorKind::Mismatch, lopsided(from, sent, to, received));
        // No rank ends the job before all have the cause.
        _ = self.barrier();
        Ok(self.job().abort(error))
    }
}

fn lopsided(from: usize, sent: usize, to: usize, received: usize) -> String {
    let times = |count| if count == 1 { "once".into() } else { format!("{count} times") };
    format!(
        "with_graph: rank {from} lists rank {to} as a destination {}, but rank {to} lists rank {from} as a source {}; \
         list every edge at both its ends",
        times(sent),
        times(received)
    )
}

/// A hash whose sums do not cancel by design, as those of a linear one would.
fn digest(value: impl Hash) -> u64 {
    fastrand::Rng::with_seed(rustc_hash::FxBuildHasher.hash_one(value)).u64(..)
}
