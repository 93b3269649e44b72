//! Making communicators with a topology, and asking for a rank's neighbours.

use std::ffi::c_int;

use crate::{Comm, Mpi, Result};

/// One dimension of a Cartesian grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The ranks along it.
    pub size: usize,
    /// Whether its last rank is beside its first.
    pub is_periodic: bool,
}

/// A rank's neighbours, in the order of a neighbourhood collective's blocks. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    /// The ranks that it receives from.
    pub sources: Vec<Option<usize>>,
    /// The ranks that it sends to.
    pub destinations: Vec<Option<usize>>,
    /// The dimensions, if the communicator is Cartesian. Each has a lower and then a higher neighbour.
    pub axes: Option<Vec<Axis>>,
}

impl Topology {
    fn new(sources: &[c_int], destinations: &[c_int], axes: Option<Vec<Axis>>) -> Self {
        let peers = |ranks: &[c_int]| ranks.iter().map(|&rank| usize::try_from(rank).ok()).collect();
        Self { sources: peers(sources), destinations: peers(destinations), axes }
    }
}

fn ints(numbers: impl IntoIterator<Item = usize>) -> Vec<c_int> {
    numbers.into_iter().map(|number| number.try_into().unwrap_or(c_int::MAX)).collect()
}

impl Mpi {
    /// `MPI_Cart_create`, without reordering.
    pub fn cart_create(&self, comm: Comm, axes: &[Axis]) -> Result<Comm> {
        let sizes = ints(axes.iter().map(|axis| axis.size));
        let periodic = ints(axes.iter().map(|axis| axis.is_periodic.into()));
        let (dimensions, mut new) = (axes.len() as c_int, Comm::default());
        // SAFETY: both lists have an entry per dimension, and it writes one handle.
        self.check(unsafe {
            (self.support.cart_create)(comm, dimensions, sizes.as_ptr(), periodic.as_ptr(), 0, &mut new)
        })?;
        Ok(new)
    }

    /// `MPI_Dist_graph_create_adjacent`, with equal weights and without reordering.
    pub fn graph_create(&self, comm: Comm, sources: &[usize], destinations: &[usize]) -> Result<Comm> {
        let (from, to) = (ints(sources.iter().copied()), ints(destinations.iter().copied()));
        let (weights, mut new) = (vec![1; from.len() + to.len() + 1], Comm::default());
        // SAFETY: each list has an entry per edge, and it writes one handle.
        self.check(unsafe {
            (self.support.dist_graph_create_adjacent)(
                comm,
                from.len() as c_int,
                from.as_ptr(),
                weights.as_ptr(),
                to.len() as c_int,
                to.as_ptr(),
                weights.as_ptr(),
                self.null_info,
                0,
                &mut new,
            )
        })?;
        Ok(new)
    }

    /// This rank's neighbours, if the communicator has a topology. It involves no other rank.
    pub fn topology(&self, comm: Comm) -> Result<Option<Topology>> {
        let kinds = self.abi().choose([1, 2, 3], [2, 1, 3], [211, 212, 213]);
        let kind = self.ask(self.support.topo_test, comm)?;
        let readers = [Self::cartesian, Self::graph, Self::distributed_graph];
        kinds.iter().position(|&known| known == kind).map(|at| readers[at](self, comm)).transpose()
    }

    fn cartesian(&self, comm: Comm) -> Result<Topology> {
        let dimensions = self.ask(self.support.cartdim_get, comm)?;
        let [mut sizes, mut periodic, mut coordinates] = [(); 3].map(|()| vec![0; dimensions]);
        let mut neighbors = vec![[0; 2]; dimensions];
        // SAFETY: each list has an entry per dimension, and a shift writes two ranks.
        unsafe {
            let lists = (sizes.as_mut_ptr(), periodic.as_mut_ptr(), coordinates.as_mut_ptr());
            self.check((self.support.cart_get)(comm, dimensions as c_int, lists.0, lists.1, lists.2))?;
            for (dimension, [lower, higher]) in (0..).zip(&mut neighbors) {
                self.check((self.support.cart_shift)(comm, dimension, 1, lower, higher))?;
            }
        }
        let axis =
            |(size, periodic): (c_int, c_int)| Axis { size: size as usize, is_periodic: periodic != 0 };
        let axes = sizes.into_iter().zip(periodic).map(axis).collect();
        Ok(Topology::new(neighbors.as_flattened(), neighbors.as_flattened(), Some(axes)))
    }

    fn graph(&self, comm: Comm) -> Result<Topology> {
        let (rank, mut degree) = (self.rank(comm)? as c_int, 0);
        // SAFETY: it writes one count.
        self.check(unsafe { (self.support.graph_neighbors_count)(comm, rank, &mut degree) })?;
        let mut neighbors = vec![0; degree as usize];
        // SAFETY: the list has an entry per edge.
        self.check(unsafe { (self.support.graph_neighbors)(comm, rank, degree, neighbors.as_mut_ptr()) })?;
        Ok(Topology::new(&neighbors, &neighbors, None))
    }

    fn distributed_graph(&self, comm: Comm) -> Result<Topology> {
        let (mut ins, mut outs) = (0, 0);
        // SAFETY: it writes two counts and a flag.
        self.check(unsafe { (self.support.dist_graph_neighbors_count)(comm, &mut ins, &mut outs, &mut 0) })?;
        // An empty vector's dangling address is a small number, as some values of `MPI_WEIGHTS_EMPTY` are.
        let mut lists = [ins, ins, outs, outs].map(|degree| vec![0; degree as usize + 1]);
        let [from, in_weights, to, out_weights] = lists.each_mut().map(|list| list.as_mut_ptr());
        // SAFETY: each list has an entry per edge.
        self.check(unsafe {
            (self.support.dist_graph_neighbors)(comm, ins, from, in_weights, outs, to, out_weights)
        })?;
        Ok(Topology::new(&lists[0][..ins as usize], &lists[2][..outs as usize], None))
    }
}
