//! What one rank passes to a collective, and what it must get back.

use std::ops::Range;

use anyhow::{Result, bail};
use fabcoll_algorithms::Collective;

use super::pattern::{CHUNK, Pattern};

/// Fills the output before a checked call, so that a missing or stray write shows.
pub const POISON: f32 = -0.5;

/// A collective on `f32` values, the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub collective: Collective,
    /// Elements in the vector, or in one block where the collective has a block per rank.
    pub count: usize,
    pub root: usize,
    /// Whether the `v` collectives get blocks of different lengths, with gaps between them.
    pub ragged: bool,
}

/// A buffer's blocks, in elements.
#[derive(Debug, Default)]
pub struct Blocks {
    pub counts: Vec<usize>,
    pub displacements: Vec<usize>,
    pub len: usize,
}

impl Blocks {
    fn new(counts: impl IntoIterator<Item = usize>, gap: usize) -> Self {
        let mut blocks = Self::default();
        for count in counts {
            blocks.counts.push(count);
            blocks.displacements.push(blocks.len);
            blocks.len += count + gap;
        }
        blocks
    }

    pub fn range(&self, block: usize) -> Range<usize> {
        self.displacements[block]..self.displacements[block] + self.counts[block]
    }
}

/// The part of a block of the output: the sum of some ranks' inputs, read from `offset` on.
#[derive(Debug)]
struct Origin {
    ranks: Range<usize>,
    offset: usize,
}

/// One rank's side of a case.
#[derive(Debug)]
pub struct Shape {
    pub case: Case,
    pub input: Blocks,
    pub output: Blocks,
    /// Set at the root of a broadcast, whose one buffer counts as the output.
    pub sends_output: bool,
    rank: usize,
    origins: Vec<Origin>,
}

impl Case {
    pub fn element(&self) -> usize {
        size_of::<f32>()
    }

    pub fn bytes(&self) -> usize {
        self.count * self.element()
    }

    fn is_ragged(&self) -> bool {
        use Collective::*;
        self.ragged && matches!(self.collective, Allgatherv | Gatherv | Scatterv | Alltoallv | ReduceScatterv)
    }

    /// Ragged blocks run from empty to `count` elements.
    fn block(&self, index: usize) -> usize {
        if self.is_ragged() { (self.count * ((3 * index + 4) % 5)).div_ceil(4) } else { self.count }
    }

    fn blocks(&self, indices: impl Iterator<Item = usize>) -> Blocks {
        let has_gaps = self.is_ragged() && self.collective != Collective::ReduceScatterv;
        Blocks::new(indices.map(|index| self.block(index)), usize::from(has_gaps))
    }

    pub fn shape(self, rank: usize, ranks: usize) -> Shape {
        use Collective::*;
        let is_root = rank == self.root;
        let none = Blocks::default;
        let own = || Blocks::new([self.block(rank)], 0);
        let all = || self.blocks(0..ranks);
        let sent_by = |sender: usize| self.blocks((0..ranks).map(|receiver| sender + 2 * receiver));
        let sum = |ranks, offset| vec![Origin { ranks, offset }];
        let each = |offset: &dyn Fn(usize) -> usize| {
            Vec::from_iter(
                (0..ranks).map(|sender| Origin { ranks: sender..sender + 1, offset: offset(sender) }),
            )
        };
        let root = self.root..self.root + 1;
        let (input, output, origins) = match self.collective {
            Bcast => (none(), own(), sum(root, 0)),
            Reduce | Gather | Gatherv if !is_root => (own(), none(), vec![]),
            Reduce | Allreduce => (own(), own(), sum(0..ranks, 0)),
            Scan => (own(), own(), sum(0..rank + 1, 0)),
            Exscan => (own(), own(), if rank == 0 { vec![] } else { sum(0..rank, 0) }),
            Allgather | Allgatherv | Gather | Gatherv => (own(), all(), each(&|_| 0)),
            Scatter | Scatterv => {
                (if is_root { all() } else { none() }, own(), sum(root, all().displacements[rank]))
            }
            ReduceScatter | ReduceScatterv => (all(), own(), sum(0..ranks, all().displacements[rank])),
            Alltoall | Alltoallv => (
                sent_by(rank),
                self.blocks((0..ranks).map(|sender| sender + 2 * rank)),
                each(&|sender| sent_by(sender).displacements[rank]),
            ),
            _ => (none(), none(), vec![]),
        };
        Shape { case: self, input, output, sends_output: self.collective == Bcast && is_root, rank, origins }
    }
}

impl Shape {
    /// Writes what this rank sends.
    pub fn fill(&self, pattern: Pattern, input: &mut [f32], output: &mut [f32]) {
        pattern.fill(self.rank, if self.sends_output { output } else { input });
    }

    /// Checks a call that began with a poisoned output: each block, each gap, and the input.
    pub fn verify(&self, pattern: Pattern, input: &[f32], output: &[f32]) -> Result<()> {
        let poison = |_, right: &mut [f32; CHUNK]| right.fill(POISON);
        let mut gap_start = 0;
        for (block, origin) in self.origins.iter().enumerate() {
            let range = self.output.range(block);
            compare("output", output, gap_start..range.start, poison)?;
            gap_start = range.end;
            compare("output", output, range, |at, right| {
                pattern.sums(origin.ranks.clone(), origin.offset + at, right)
            })?;
        }
        // MPI leaves the whole output of an exclusive scan's first rank undefined.
        if !self.origins.is_empty() {
            compare("output", output, gap_start..output.len(), poison)?;
        }
        compare("input", input, 0..input.len(), |at, right| pattern.sums(self.rank..self.rank + 1, at, right))
    }
}

/// `expect` writes the right values from a position in `range` on.
fn compare(
    name: &str,
    buffer: &[f32],
    range: Range<usize>,
    expect: impl Fn(usize, &mut [f32; CHUNK]),
) -> Result<()> {
    let mut right = [0.0; CHUNK];
    for (at, found) in (0..).step_by(CHUNK).zip(buffer[range.clone()].chunks(CHUNK)) {
        expect(at, &mut right);
        let [found_bits, right_bits]: [&[u32]; 2] = [found, &right[..found.len()]].map(bytemuck::cast_slice);
        if found_bits != right_bits {
            let wrong = found_bits.iter().zip(right_bits).take_while(|(found, right)| found == right).count();
            let index = range.start + at + wrong;
            bail!("element {index} of the {name} is {}, and should be {}", found[wrong], right[wrong]);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATTERN: Pattern = Pattern { stamp: 7, rounding: false };

    fn input_of(shape: &Shape) -> Vec<f32> {
        let mut input = vec![0.0; shape.input.len];
        shape.fill(PATTERN, &mut input, &mut []);
        input
    }

    #[test]
    fn a_right_alltoallv_passes_and_any_changed_element_fails() {
        let case = Case { collective: Collective::Alltoallv, count: CHUNK + 9, root: 0, ragged: true };
        let shapes = Vec::from_iter((0..3).map(|rank| case.shape(rank, 3)));
        let (shape, mut input) = (&shapes[1], input_of(&shapes[1]));
        let mut output = vec![POISON; shape.output.len];
        for (sender, theirs) in shapes.iter().enumerate() {
            output[shape.output.range(sender)].copy_from_slice(&input_of(theirs)[theirs.input.range(1)]);
        }
        shape.verify(PATTERN, &input, &output).unwrap();
        for index in 0..output.len() {
            let mut wrong = output.clone();
            wrong[index] += 1.0;
            let error = shape.verify(PATTERN, &input, &wrong).unwrap_err().to_string();
            assert!(error.starts_with(&format!("element {index} of the output")), "{error}");
        }
        input[0] += 1.0;
        assert!(shape.verify(PATTERN, &input, &output).unwrap_err().to_string().contains("input"));
    }

    #[test]
    fn a_sum_fails_if_a_rank_is_missing_or_the_data_is_stale() {
        let case = Case { collective: Collective::Allreduce, count: 2, root: 0, ragged: false };
        let inputs = Vec::from_iter((0..3).map(|rank| input_of(&case.shape(rank, 3))));
        let sum = |ranks: usize| [0, 1].map(|index| inputs[..ranks].iter().map(|input| input[index]).sum());
        let shape = case.shape(0, 3);
        shape.verify(PATTERN, &inputs[0], &sum(3)).unwrap();
        assert!(shape.verify(PATTERN, &inputs[0], &sum(2)).is_err());
        assert!(shape.verify(Pattern { stamp: 8, ..PATTERN }, &[], &sum(3)).is_err());
    }
}
