//! What one rank passes to a collective, and what it must get back.

use std::ops::Range;

use anyhow::{Result, bail};
use fabcoll::raw::ElementType;
use fabcoll::{Collective, Op};

use super::pattern::{CHUNK, Pattern};

/// Fills the bytes of the output before a checked call, so that a missing or stray write shows.
pub const POISON: u8 = 0xA5;

/// A call of a collective, the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub collective: Collective,
    pub element_type: ElementType,
    /// Elements in the vector, or in one block where the collective has a block per rank.
    pub count: usize,
    pub root: usize,
    /// Whether the `v` collectives get blocks of different lengths, with gaps between them.
    pub ragged: bool,
    /// Whether the ranks that have both an input and an output pass one buffer.
    pub in_place: bool,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Blocking,
    /// Started, and waited for at once.
    NonBlocking,
    /// The same, with a request that was made before the clock started.
    Persistent,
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

/// What a block of the output holds: some ranks' inputs combined, read from `offset` on.
#[derive(Debug)]
struct Origin {
    ranks: Range<usize>,
    offset: usize,
    /// Where both neighbours along a dimension are one rank, the offset of the other block that it sends here.
    crossed_offset: Option<usize>,
}

impl Origin {
    fn new(ranks: Range<usize>, offset: usize) -> Self {
        Self { ranks, offset, crossed_offset: None }
    }
}

/// What a halo exchange moves in one direction.
pub struct Shift {
    /// Elements of the input.
    pub sent: Range<usize>,
    pub to: usize,
    /// Elements of the output.
    pub received: Range<usize>,
    pub from: usize,
}

/// One rank's side of a case.
#[derive(Debug)]
pub struct Shape {
    pub case: Case,
    /// In place, the buffer that is left out keeps its blocks and has a `len` of 0.
    pub input: Blocks,
    pub output: Blocks,
    pub is_in_place: bool,
    /// Set at the root of a broadcast, whose one buffer counts as the output.
    pub sends_output: bool,
    rank: usize,
    ranks: usize,
    /// In a halo exchange, the one below and the one above in each dimension.
    neighbors: Vec<usize>,
    /// The parts of the output that this rank sends, each with the position of its first value.
    sent_from_output: Vec<(Range<usize>, usize)>,
    /// The parts of the output that get a result, in ascending order.
    results: Vec<(Range<usize>, Origin)>,
}

impl Case {
    /// A blocking call on `f32` values, with equal blocks and the first rank as its root.
    pub fn plain(collective: Collective, bytes: usize) -> Self {
        let (element_type, count) = (ElementType::F32, bytes / size_of::<f32>());
        Self {
            collective,
            element_type,
            count,
            root: 0,
            ragged: false,
            in_place: false,
            mode: Mode::Blocking,
        }
    }

    pub fn element(&self) -> usize {
        self.element_type.size()
    }

    pub fn bytes(&self) -> usize {
        self.count * self.element()
    }

    fn is_ragged(&self) -> bool {
        use Collective::*;
        self.ragged
            && matches!(
                self.collective,
                Allgatherv
                    | Gatherv
                    | Scatterv
                    | Alltoallv
                    | ReduceScatterv
                    | NeighborAllgatherv
                    | NeighborAlltoallv
                    | Sendrecv
            )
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
        // In place, a block is replaced by one of the same length.
        let pair = |sender: usize, receiver: usize| sender + receiver * if self.in_place { 1 } else { 2 };
        let sent_by = |sender: usize| self.blocks((0..ranks).map(|receiver| pair(sender, receiver)));
        let sum = |ranks, offset| vec![Origin::new(ranks, offset)];
        let each = |offset: &dyn Fn(usize) -> usize| {
            Vec::from_iter((0..ranks).map(|sender| Origin::new(sender..sender + 1, offset(sender))))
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
                self.blocks((0..ranks).map(|sender| pair(sender, rank))),
                each(&|sender| sent_by(sender).displacements[rank]),
            ),
            _ => (none(), none(), vec![]),
        };
        let shape = Shape::new(self, (rank, ranks), input, output, origins);
        if self.in_place { shape.in_one_buffer() } else { shape }
    }

    /// For the collectives that follow a graph, on a periodic grid. A sendrecv has the blocks of a neighbor_alltoallv.
    pub fn shape_on_grid(self, rank: usize, ranks: usize, neighbors: Vec<usize>) -> Shape {
        let gathers = self.collective.gathers_from_neighbors();
        // The two blocks of a dimension are equally long, so they fit even if they cross.
        let index = |sender: usize, direction: usize| if gathers { sender } else { sender + direction / 2 };
        let sent_by = |sender| self.blocks((0..neighbors.len()).map(|direction| index(sender, direction)));
        let input = if gathers { Blocks::new([self.block(rank)], 0) } else { sent_by(rank) };
        let output =
            self.blocks(neighbors.iter().enumerate().map(|(direction, &sender)| index(sender, direction)));
        let origins = neighbors.iter().enumerate().map(|(direction, &sender)| {
            let offset = |block: usize| if gathers { 0 } else { sent_by(sender).displacements[block] };
            let crossed_offset = (neighbors[direction ^ 1] == sender).then(|| offset(direction));
            Origin { crossed_offset, ..Origin::new(sender..sender + 1, offset(direction ^ 1)) }
        });
        let shape = Shape::new(self, (rank, ranks), input, output, origins.collect());
        Shape { neighbors, ..shape }
    }
}

impl Shape {
    fn new(
        case: Case,
        (rank, ranks): (usize, usize),
        input: Blocks,
        output: Blocks,
        origins: Vec<Origin>,
    ) -> Self {
        let sends_output = case.collective == Collective::Bcast && rank == case.root;
        let sent_from_output = Vec::from_iter(sends_output.then_some((0..output.len, 0)));
        let results =
            origins.into_iter().enumerate().map(|(block, origin)| (output.range(block), origin)).collect();
        Self {
            case,
            input,
            output,
            is_in_place: false,
            sends_output,
            rank,
            ranks,
            neighbors: Vec::new(),
            sent_from_output,
            results,
        }
    }

    fn in_one_buffer(mut self) -> Self {
        use Collective::*;
        if self.input.counts.is_empty() || self.output.counts.is_empty() {
            return self;
        }
        self.is_in_place = true;
        self.sent_from_output = match self.case.collective {
            Scatter | Scatterv => {
                self.output.len = 0;
                return Self { results: Vec::new(), ..self };
            }
            Allgather | Allgatherv | Gather | Gatherv => vec![(self.output.range(self.rank), 0)],
            Alltoall | Alltoallv => (0..self.ranks)
                .map(|block| (self.output.range(block), self.input.displacements[block]))
                .collect(),
            _ => {
                self.output.len = self.input.len;
                vec![(0..self.input.len, 0)]
            }
        };
        self.input.len = 0;
        self
    }

    /// Whether the one buffer of an in-place call is the input, which is then only read.
    pub fn stays_in_input(&self) -> bool {
        self.is_in_place && matches!(self.case.collective, Collective::Scatter | Collective::Scatterv)
    }

    /// The halo exchange as messages. What goes to the neighbour below comes from the one above.
    pub fn shifts(&self) -> impl Iterator<Item = Shift> {
        self.neighbors.iter().enumerate().map(|(direction, &to)| Shift {
            sent: self.input.range(if self.case.collective.gathers_from_neighbors() { 0 } else { direction }),
            to,
            received: self.output.range(direction ^ 1),
            from: self.neighbors[direction ^ 1],
        })
    }

    /// The values for a contender that applies `op`.
    pub fn pattern(&self, op: Op) -> Pattern {
        Pattern::new(self.case.element_type, self.case.collective.reduces().then_some(op), self.ranks)
    }

    /// Writes what this rank sends.
    pub fn fill(&self, pattern: Pattern, input: &mut [u8], output: &mut [u8]) {
        pattern.fill(self.rank, 0, input);
        for (range, offset) in &self.sent_from_output {
            let element = self.case.element();
            pattern.fill(self.rank, *offset, &mut output[range.start * element..range.end * element]);
        }
    }

    /// Checks a call that began with a poisoned output: each block, each gap, and the input.
    pub fn verify(&self, pattern: Pattern, input: &[u8], output: &[u8]) -> Result<()> {
        self.verify_with(|origin| origin.offset, pattern, input, output)
    }

    /// The same, where two blocks that come from one neighbour have each other's places.
    pub fn verify_crossed(&self, pattern: Pattern, input: &[u8], output: &[u8]) -> Result<()> {
        self.verify_with(|origin| origin.crossed_offset.unwrap_or(origin.offset), pattern, input, output)
    }

    fn verify_with(
        &self,
        offset: fn(&Origin) -> usize,
        pattern: Pattern,
        input: &[u8],
        output: &[u8],
    ) -> Result<()> {
        let poison = |_, right: &mut [u8]| right.fill(POISON);
        let mut gap_start = 0;
        for (range, origin) in &self.results {
            compare(pattern, "output", output, gap_start..range.start, poison)?;
            gap_start = range.end;
            compare(pattern, "output", output, range.clone(), |at, right| {
                pattern.results(origin.ranks.clone(), offset(origin) + at, right)
            })?;
        }
        // MPI leaves undefined the output of an exclusive scan's first rank, and what follows an in-place result.
        if !(self.results.is_empty() || self.is_in_place && self.case.collective.reduces()) {
            compare(pattern, "output", output, gap_start..self.output.len, poison)?;
        }
        compare(pattern, "input", input, 0..self.input.len, |at, right| pattern.fill(self.rank, at, right))
    }
}

/// `expect` writes the right values from a position in `range` on.
fn compare(
    pattern: Pattern,
    name: &str,
    buffer: &[u8],
    range: Range<usize>,
    expect: impl Fn(usize, &mut [u8]),
) -> Result<()> {
    let (element, mut aligned) = (pattern.element_size(), [0_u64; CHUNK]);
    let chunks = buffer[range.start * element..range.end * element].chunks(CHUNK * element);
    for (at, found) in (0..).step_by(CHUNK).zip(chunks) {
        let right = &mut bytemuck::cast_slice_mut(&mut aligned)[..found.len()];
        expect(at, right);
        if found != right {
            let wrong =
                found.iter().zip(&*right).take_while(|(found, right)| found == right).count() / element;
            let [found, right] =
                [found, right].map(|bytes| pattern.show(&bytes[wrong * element..][..element]));
            bail!("element {} of the {name} is {found}, and should be {right}", range.start + at + wrong);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bytemuck::{cast_slice, cast_slice_mut};

    use super::*;

    fn input_of(shape: &Shape) -> Vec<f32> {
        let mut input = vec![0.0; shape.input.len];
        shape.fill(shape.pattern(Op::Sum), cast_slice_mut(&mut input), &mut []);
        input
    }

    fn verify(shape: &Shape, input: &[f32], output: &[f32]) -> Result<()> {
        shape.verify(shape.pattern(Op::Sum), cast_slice(input), cast_slice(output))
    }

    #[test]
    fn a_right_alltoallv_passes_and_any_changed_element_fails() {
        let case = Case { ragged: true, ..Case::plain(Collective::Alltoallv, 4 * (CHUNK + 9)) };
        let shapes = Vec::from_iter((0..3).map(|rank| case.shape(rank, 3)));
        let (shape, mut input) = (&shapes[1], input_of(&shapes[1]));
        let mut output = vec![f32::from_ne_bytes([POISON; 4]); shape.output.len];
        for (sender, theirs) in shapes.iter().enumerate() {
            output[shape.output.range(sender)].copy_from_slice(&input_of(theirs)[theirs.input.range(1)]);
        }
        verify(shape, &input, &output).unwrap();
        for index in 0..output.len() {
            let mut wrong = output.clone();
            wrong[index] += 1.0;
            let error = verify(shape, &input, &wrong).unwrap_err().to_string();
            assert!(error.starts_with(&format!("element {index} of the output")), "{error}");
        }
        input[0] += 1.0;
        assert!(verify(shape, &input, &output).unwrap_err().to_string().contains("input"));
    }

    #[test]
    fn a_sum_fails_if_a_rank_is_missing_or_the_data_is_stale() {
        let case = Case::plain(Collective::Allreduce, 8);
        let inputs = Vec::from_iter((0..3).map(|rank| input_of(&case.shape(rank, 3))));
        let sum =
            |ranks: usize| [0, 1].map(|index| inputs[..ranks].iter().map(|input| input[index]).sum::<f32>());
        let shape = case.shape(0, 3);
        verify(&shape, &inputs[0], &sum(3)).unwrap();
        assert!(verify(&shape, &inputs[0], &sum(2)).is_err());
        let mut later = shape.pattern(Op::Sum);
        later.stamp += 1;
        let error = shape.verify(later, cast_slice(&inputs[0]), cast_slice(&sum(3))).unwrap_err();
        assert!(error.to_string().contains("output"), "{error}");
    }

    #[test]
    fn a_halo_is_right_only_with_each_block_on_its_side() {
        let shapes =
            [0, 1].map(|rank| Case::plain(Collective::Sendrecv, 8).shape_on_grid(rank, 2, vec![1 - rank; 2]));
        let [own, theirs] = shapes.each_ref().map(input_of);
        let (shape, right) = (&shapes[0], [&theirs[2..], &theirs[..2]].concat());
        verify(shape, &own, &right).unwrap();
        assert!(verify(shape, &own, &theirs).is_err());
        shape.verify_crossed(shape.pattern(Op::Sum), cast_slice(&own), cast_slice(&theirs)).unwrap();
    }

    #[test]
    fn an_in_place_call_that_does_nothing_fails() {
        for &collective in Collective::GLOBAL {
            let shape = Case { in_place: true, root: 1, ..Case::plain(collective, 64) }.shape(1, 3);
            if shape.is_in_place && !shape.stays_in_input() {
                let (pattern, mut output) = (shape.pattern(Op::Sum), vec![0_f32; shape.output.len]);
                shape.fill(pattern, cast_slice_mut::<f32, _>(&mut []), cast_slice_mut(&mut output));
                assert!(verify(&shape, &[], &output).is_err(), "{collective}");
            }
        }
    }
}
