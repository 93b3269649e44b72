//! One collective call of a whole communicator, and what it should do, worked out sequentially.

use std::ops::Range;

use fabcoll::Collective::{self, *};
use fabcoll::Op;

use fastrand::Rng;

use super::sample::Sample;
use super::scramble;

/// What all ranks agree on. Data and uneven counts follow from the seed.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub collective: Collective,
    pub ranks: usize,
    pub root: usize,
    pub op: Op,
    /// The elements in the vector or in a block; the most, where blocks are uneven.
    pub count: usize,
    /// A bit for each rank that calls in place.
    pub in_place: u64,
    pub seed: u64,
}

/// The blocks of one buffer.
#[derive(Clone, Default)]
pub struct Side {
    pub length: usize,
    pub blocks: Vec<Range<usize>>,
    pub displaced: bool,
}

impl Side {
    fn packed(counts: impl IntoIterator<Item = usize>) -> Self {
        let mut side = Self::default();
        for count in counts {
            side.blocks.push(side.length..side.length + count);
            side.length += count;
        }
        side
    }

    /// Half of the time, moves the blocks into another order with gaps between them.
    fn shuffled(mut self, random: &mut Rng) -> Self {
        self.displaced = random.u8(..2) == 0;
        if self.displaced {
            let mut order: Vec<_> = self.blocks.iter_mut().collect();
            order.sort_by_cached_key(|_| random.u64(..));
            self.length = random.usize(..3);
            for block in order {
                *block = self.length..self.length + block.len();
                self.length = block.end + random.usize(..3);
            }
        }
        self
    }
}

impl Case {
    pub fn is_in_place(&self, rank: usize) -> bool {
        self.collective == Bcast || self.in_place >> rank & 1 == 1
    }

    fn hash(&self, rank: usize, block: usize, index: usize) -> u64 {
        scramble(self.seed ^ (rank << 56 | block << 48 | index) as u64)
    }

    /// The length of block `block` of rank `rank`'s input.
    fn block_length(&self, rank: usize, block: usize) -> usize {
        let (a, b) = match self.collective {
            Allgatherv | Gatherv => (rank, 0),
            Scatterv | ReduceScatterv => (block, 0),
            Alltoallv if self.in_place == 0 => (rank, block),
            Alltoallv => (rank.min(block), rank.max(block)),
            _ => return self.count,
        };
        let random = &mut Rng::with_seed(self.hash(a, b, 1 << 40));
        [0, self.count, random.usize(..self.count + 1), random.usize(..self.count + 1)][random.usize(..4)]
    }

    /// The rank's input, if it has one.
    pub fn input(&self, rank: usize, random: &mut Rng) -> Option<Side> {
        let all = || Side::packed((0..self.ranks).map(|block| self.block_length(rank, block)));
        match self.collective {
            Barrier => None,
            Bcast | Scatter | Scatterv if rank != self.root => None,
            Scatter | Alltoall | ReduceScatter | ReduceScatterv => Some(all()),
            Scatterv | Alltoallv => Some(all().shuffled(random)),
            _ => Some(Side::packed([self.block_length(rank, 0)])),
        }
    }

    /// The rank's output, if it has one.
    pub fn output(&self, rank: usize, random: &mut Rng) -> Option<Side> {
        let all = || Side::packed((0..self.ranks).map(|sender| self.block_length(sender, rank)));
        match self.collective {
            Barrier => None,
            Reduce | Gather | Gatherv if rank != self.root => None,
            Allgather | Gather | Alltoall => Some(all()),
            Allgatherv | Gatherv | Alltoallv => Some(all().shuffled(random)),
            _ => Some(Side::packed([self.block_length(self.root, rank)])),
        }
    }

    /// An element of a rank's input.
    pub fn given<T: Sample>(&self, rank: usize, block: usize, index: usize) -> T {
        T::from_bits(self.hash(rank, block, index), self.op)
    }

    /// An element of a rank's output; none where the output must stay as it was.
    pub fn expected<T: Sample>(&self, rank: usize, block: usize, index: usize) -> Option<T> {
        let fold = |ranks, block| T::fold((0..ranks).map(|from| self.given(from, block, index)), self.op);
        Some(match self.collective {
            Bcast => self.given(self.root, 0, index),
            Reduce | Allreduce => fold(self.ranks, 0),
            Allgather | Allgatherv | Gather | Gatherv => self.given(block, 0, index),
            Scatter | Scatterv => self.given(self.root, rank, index),
            Alltoall | Alltoallv => self.given(block, rank, index),
            ReduceScatter | ReduceScatterv => fold(self.ranks, rank),
            Scan => fold(rank + 1, 0),
            Exscan if rank > 0 => fold(rank, 0),
            _ => return None,
        })
    }
}
