//! Who is whose neighbour.

/// More than any program has, and it bounds the search for a grid's shape.
const MOST_DIMENSIONS: usize = 64;

/// One rank's edges in a graph. A neighbour collective has a block of input for each destination, and a block of
/// output for each source.
///
/// `None` is the edge of a grid. It has a block too, which is left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbors {
    sources: Vec<Option<usize>>,
    destinations: Vec<Option<usize>>,
    /// In a grid, what is sent downwards arrives from above. That shows where both neighbours are one rank.
    is_grid: bool,
}

impl Neighbors {
    /// Repeated edges between two ranks pair up in the order of the lists.
    #[doc(hidden)]
    pub fn new(sources: Vec<Option<usize>>, destinations: Vec<Option<usize>>) -> Self {
        Self { sources, destinations, is_grid: false }
    }

    /// The ranks that this one receives from, in the order of the output's blocks.
    pub fn sources(&self) -> &[Option<usize>] {
        &self.sources
    }

    /// The ranks that this one sends to, in the order of the input's blocks.
    pub fn destinations(&self) -> &[Option<usize>] {
        &self.destinations
    }

    /// Each block of the input that is sent, with its destination.
    #[doc(hidden)]
    pub fn outgoing(&self) -> impl Iterator<Item = (usize, usize)> {
        self.destinations.iter().enumerate().filter_map(|(block, rank)| Some((block, (*rank)?)))
    }

    /// Each block of the output that is received, with its source, in the order in which that sends them.
    #[doc(hidden)]
    pub fn incoming(&self) -> impl Iterator<Item = (usize, usize)> {
        let blocks = (0..self.sources.len()).map(|turn| turn ^ usize::from(self.is_grid));
        blocks.filter_map(|block| Some((block, self.sources[block]?)))
    }

    /// The blocks of the input and the output at the two ends of each edge from `rank`, this one, to itself.
    #[doc(hidden)]
    pub fn loops(&self, rank: usize) -> impl Iterator<Item = (usize, usize)> {
        let own = move |(block, peer)| (peer == rank).then_some(block);
        self.outgoing().filter_map(own).zip(self.incoming().filter_map(own))
    }

    /// The graph of one message: from the first of `ranks` to the last.
    #[doc(hidden)]
    pub fn of_message(rank: usize, ranks: usize) -> Self {
        let only = |peer, is_there: bool| if is_there { vec![Some(peer)] } else { Vec::new() };
        Self::new(only(0, rank == ranks - 1), only(ranks - 1, rank == 0))
    }

    /// The graph that stands for all where none is given: a chain whose ends are joined.
    pub(crate) fn of_ring(rank: usize, ranks: usize) -> Self {
        Grid { dims: vec![ranks], periodic: vec![true] }.neighbors(rank)
    }
}

/// A Cartesian grid of ranks. They are numbered as in MPI: the last coordinate changes fastest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    dims: Vec<usize>,
    periodic: Vec<bool>,
}

/// Why there is no such grid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum GridError {
    #[error("there are {dims} dimensions and {flags} flags for periodic; give one for each dimension")]
    Flags { dims: usize, flags: usize },
    #[error("there are {0} dimensions; give at most {MOST_DIMENSIONS}")]
    Dimensions(usize),
    #[error(
        "a grid of {dims:?} cannot hold exactly {ranks} ranks; change it, or give 0 to have a length chosen"
    )]
    Ranks { dims: Vec<usize>, ranks: usize },
}

impl Grid {
    /// The grid with these lengths, of which none is 0.
    #[doc(hidden)]
    pub fn new(dims: &[usize], periodic: &[bool]) -> Result<Self, GridError> {
        Self::of_ranks(dims.iter().fold(1, |ranks, length| length.saturating_mul(ranks)), dims, periodic)
    }

    /// The grid of so many ranks. Lengths of 0 are chosen: as close to each other as can be, and longest first.
    #[doc(hidden)]
    pub fn of_ranks(ranks: usize, dims: &[usize], periodic: &[bool]) -> Result<Self, GridError> {
        if dims.len() != periodic.len() {
            return Err(GridError::Flags { dims: dims.len(), flags: periodic.len() });
        }
        if dims.len() > MOST_DIMENSIONS {
            return Err(GridError::Dimensions(dims.len()));
        }
        let given = dims.iter().fold(1, |ranks, length| length.max(&1).saturating_mul(ranks));
        let open = dims.iter().filter(|length| **length == 0).count();
        let mut chosen = (ranks > 0 && ranks.is_multiple_of(given))
            .then(|| even_factors(ranks / given, open, ranks))
            .flatten()
            .ok_or_else(|| GridError::Ranks { dims: dims.to_vec(), ranks })?;
        let dims = dims.iter().filter_map(|&length| if length == 0 { chosen.pop() } else { Some(length) });
        Ok(Self { dims: dims.collect(), periodic: periodic.to_vec() })
    }

    /// How many ranks lie along each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// For each dimension, whether its last rank is the neighbour of its first.
    pub fn periodic(&self) -> &[bool] {
        &self.periodic
    }

    /// The rank that lies `steps` away from `rank` along each dimension, unless that is beyond an edge. Missing steps
    /// are 0. So `shifted(rank, &[1, -1])` is a diagonal neighbour, and `shifted(0, place)` the rank at `place`.
    pub fn shifted(&self, rank: usize, steps: &[isize]) -> Option<usize> {
        let steps = steps.iter().chain(std::iter::repeat(&0));
        let mut axes =
            self.coordinates(rank).into_iter().zip(steps).zip(self.dims.iter().zip(&self.periodic));
        axes.try_fold(0, |rank, ((ours, &step), (&length, &is_periodic))| {
            let theirs = match is_periodic {
                true => (ours + step.rem_euclid(length as isize) as usize) % length,
                false => ours.checked_add_signed(step).filter(|theirs| *theirs < length)?,
            };
            Some(rank * length + theirs)
        })
    }

    /// Where `rank`, which is one of the grid's, lies along each dimension.
    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        let stride = |axis: usize| self.dims[axis + 1..].iter().product::<usize>();
        (0..self.dims.len()).map(|axis| rank / stride(axis) % self.dims[axis]).collect()
    }

    /// For each dimension in turn, the neighbour of `rank` at the lower coordinate and then that at the higher.
    #[doc(hidden)]
    pub fn neighbors(&self, rank: usize) -> Neighbors {
        let along = |axis| [-1, 1].map(|step| self.shifted(rank, &[vec![0; axis], vec![step]].concat()));
        let ranks = Vec::from_iter((0..self.dims.len()).flat_map(along));
        Neighbors { sources: ranks.clone(), destinations: ranks, is_grid: true }
    }
}

/// `count` ascending factors of `number`, at most `most`, of which the largest is as small as can be.
fn even_factors(number: usize, count: usize, most: usize) -> Option<Vec<usize>> {
    if count == 0 {
        return (number == 1).then(Vec::new);
    }
    let may_be_largest =
        |factor: &usize| number.is_multiple_of(*factor) && factor.saturating_pow(count as u32) >= number;
    (1..=most.min(number)).filter(may_be_largest).find_map(|largest| {
        let mut factors = even_factors(number / largest, count - 1, largest)?;
        factors.push(largest);
        Some(factors)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dims(ranks: usize, dims: &[usize]) -> Option<Vec<usize>> {
        Grid::of_ranks(ranks, dims, &vec![false; dims.len()]).ok().map(|grid| grid.dims)
    }

    #[test]
    fn open_lengths_are_chosen_evenly_and_longest_first() {
        assert_eq!(dims(12, &[0, 0]), Some(vec![4, 3]));
        assert_eq!(dims(7, &[0, 0]), Some(vec![7, 1]));
        assert_eq!(dims(72, &[0, 3, 0]), Some(vec![6, 3, 4]));
        assert_eq!(dims(131_072, &[0, 0, 0]), Some(vec![64, 64, 32]));
        assert_eq!(dims(1, &[]), Some(vec![]));
        assert_eq!(
            [&[2, 2][..], &[0, 4], &[], &[usize::MAX, 3]].map(|given| dims(6, given)),
            [const { None }; 4]
        );
    }

    #[test]
    fn neighbours_come_lower_first_for_each_dimension() {
        let grid = Grid::new(&[3, 4], &[false, true]).unwrap();
        assert_eq!(grid.coordinates(7), [1, 3]);
        assert_eq!(grid.neighbors(7).sources(), [Some(3), Some(11), Some(6), Some(4)]);
        assert_eq!([[1, 1], [-2, 0], [0, -9]].map(|steps| grid.shifted(7, &steps)), [Some(8), None, Some(6)]);
        assert_eq!(grid.neighbors(0).destinations(), [None, Some(4), Some(3), Some(1)]);
    }

    #[test]
    fn a_rank_that_is_its_own_neighbour_gets_from_above_what_it_sends_down() {
        assert_eq!(Vec::from_iter(Neighbors::of_ring(0, 1).loops(0)), [(0, 1), (1, 0)]);
    }
}
