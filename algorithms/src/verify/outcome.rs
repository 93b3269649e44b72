//! What each collective means: the data that ranks start with, and what they must end with.
//!
//! Every byte of a call's data has an *origin*, a position that all ranks agree on. Data that is only
//! moved is told apart by its origin alone and carries rank 0's label, which lets its runs merge.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::label::{Label, Labels};
use super::memory::{Memory, Run, Value};
use crate::job::{Blocks, Flaw, FlawKind, PlannedJob};
use crate::plan::Shape;
use crate::{Collective, OperatorClass};

pub(super) struct Outcome<'a> {
    job: &'a PlannedJob,
    /// The distance between the origins of consecutive blocks: the longest block's length.
    stride: usize,
}

/// Bytes of a buffer, and the origin of the first.
struct TracedBytes {
    bytes: Range<usize>,
    origin: usize,
}

impl<'a> Outcome<'a> {
    pub fn new(job: &'a PlannedJob) -> Self {
        let longest = |shape: &Shape| match shape {
            Shape::Vector(bytes) | Shape::Single(bytes) | Shape::Equal(bytes) => *bytes,
            Shape::Ragged(blocks) => blocks.iter().map(Range::len).max().unwrap_or(0),
        };
        let shapes = job.parts.iter().flat_map(|part| [&part.geometry.input, &part.geometry.output]);
        Outcome { job, stride: shapes.map(longest).max().unwrap_or(0) }
    }

    /// The buffer that holds what `rank` contributes.
    pub fn given_by(&self, rank: usize) -> Memory {
        let geometry = &self.job.parts[rank].geometry;
        let shape = if self.job.has_single_buffer(rank) { &geometry.output } else { &geometry.input };
        let label = Label::raw(if self.job.collective.reduces() { rank } else { 0 });
        let mut memory = Memory::default();
        let identity = |block| match self.job.role(rank).gives {
            Blocks::PerDestination => Some(self.edge(rank, block)),
            _ => Some(self.identity(block, (rank, block))),
        };
        for TracedBytes { bytes, origin } in self.traced(rank, shape, self.job.role(rank).gives, identity) {
            memory.write(bytes.start, Run { label, origin, bytes: bytes.len() });
        }
        memory
    }

    pub fn check(&self, outputs: &[Memory], labels: &Labels) -> Result<(), Flaw> {
        let mut approved = FxHashSet::default();
        let mut at_rank_0 = None;
        for (rank, output) in outputs.iter().enumerate() {
            let Some(contributors) = self.contributors_to(rank) else { continue };
            let result = self.result_of(rank, output)?;
            for run in result.runs().iter().filter(|run| approved.insert((run.label, contributors))) {
                self.check_contributors(rank, labels.contributors(run.label), contributors)?;
            }
            if self.must_agree() && at_rank_0.get_or_insert_with(|| result.clone()).runs() != result.runs() {
                return Err(
                    FlawKind::Bracketing.on_rank(rank, "it computes the result otherwise than rank 0")
                );
            }
        }
        Ok(())
    }

    /// How many ranks, from rank 0 up, go into the result of `rank`, if it gets one.
    fn contributors_to(&self, rank: usize) -> Option<usize> {
        match self.job.collective {
            Collective::Scan => Some(rank + 1),
            Collective::Exscan => (rank > 0).then_some(rank),
            collective if collective.reduces() => Some(self.job.parts.len()),
            _ => Some(1),
        }
    }

    fn must_agree(&self) -> bool {
        self.job.collective == Collective::Allreduce
            && matches!(self.job.operator, OperatorClass::Rounding | OperatorClass::Ordered)
    }

    /// The part of `output` that the call defines, once every byte is known to be in its place.
    fn result_of(&self, rank: usize, output: &Memory) -> Result<Value, Flaw> {
        let flaw = |offset, what| {
            FlawKind::WrongData.on_rank(rank, format_args!("byte {offset} of the output {what}"))
        };
        let (shape, blocks) = (&self.job.parts[rank].geometry.output, self.job.role(rank).gets);
        let mut result = Value::default();
        let arrivals = self.arrivals_at(rank)?;
        let identity = |block| match blocks {
            Blocks::PerSource => arrivals[block],
            _ => Some(self.identity(block, (block, rank))),
        };
        for piece in self.traced(rank, shape, blocks, identity) {
            let mut value = Value::default();
            output.read(piece.bytes.clone(), &mut value).map_err(|at| flaw(at, "is never written"))?;
            let mut offset = 0;
            for &run in value.runs() {
                if run.origin != piece.origin + offset {
                    return Err(flaw(piece.bytes.start + offset, "holds data that belongs elsewhere"));
                }
                result.push(run);
                offset += run.bytes;
            }
        }
        Ok(result)
    }

    fn check_contributors(&self, rank: usize, found: Vec<usize>, expected: usize) -> Result<(), Flaw> {
        let mut times = vec![0; self.job.parts.len()];
        found.iter().for_each(|&contributor| times[contributor] += 1);
        let too_often = (0..times.len()).find(|&other| times[other] > usize::from(other < expected));
        if let Some(other) = too_often.or_else(|| times[..expected].iter().position(|&times| times == 0)) {
            let detail = format!("its result holds the data of rank {other} {} times", times[other]);
            return Err(FlawKind::WrongData.on_rank(rank, detail));
        }
        if matches!(self.job.operator, OperatorClass::Ordered | OperatorClass::Whole) && !found.is_sorted() {
            return Err(FlawKind::Order.on_rank(rank, format_args!("its result is in the order {found:?}")));
        }
        Ok(())
    }

    /// Numbers the call's blocks: by their place in a buffer, or by the ranks they go between.
    fn identity(&self, block: usize, (from, to): (usize, usize)) -> usize {
        let per_pair = matches!(self.job.collective, Collective::Alltoall | Collective::Alltoallv);
        if per_pair { from * self.job.parts.len() + to } else { block }
    }

    /// Numbers the edges of a graph: by the rank that sends, and the block that it sends.
    fn edge(&self, from: usize, block: usize) -> usize {
        if self.job.collective.gathers_from_neighbors() { from } else { block * self.job.parts.len() + from }
    }

    /// For each of the sources of `rank`, the edge that ends there.
    fn arrivals_at(&self, rank: usize) -> Result<Vec<Option<usize>>, Flaw> {
        let neighbors = &self.job.parts[rank].neighbors;
        let (mut edges, mut left_of) = (vec![None; neighbors.sources().len()], FxHashMap::default());
        for (block, from) in neighbors.incoming() {
            let sent = || self.job.parts[from].neighbors.outgoing().filter(|(_, to)| *to == rank);
            let lacking =
                || FlawKind::Malformed.on_rank(rank, format_args!("rank {from} lacks an edge to it"));
            let (sent, _) = left_of.entry(from).or_insert_with(sent).next().ok_or_else(lacking)?;
            edges[block] = Some(self.edge(from, sent));
        }
        Ok(edges)
    }

    /// Where `blocks` lie in a buffer of `shape`. None is empty or lacks an identity, and adjacent ones are merged.
    fn traced(
        &self,
        rank: usize,
        shape: &Shape,
        blocks: Blocks,
        identity: impl Fn(usize) -> Option<usize>,
    ) -> Vec<TracedBytes> {
        let mut traced: Vec<TracedBytes> = Vec::new();
        for block in self.job.block_numbers(rank, blocks, 1) {
            let Some(identity) = identity(block) else { continue };
            let bytes = match shape {
                Shape::Vector(bytes) | Shape::Single(bytes) => 0..*bytes,
                Shape::Equal(bytes) => block * bytes..(block + 1) * bytes,
                Shape::Ragged(blocks) => blocks[block].clone(),
            };
            let origin = identity * self.stride;
            match traced.last_mut() {
                Some(last) if last.bytes.end == bytes.start && last.origin + last.bytes.len() == origin => {
                    last.bytes.end = bytes.end;
                }
                _ if bytes.is_empty() => {}
                _ => traced.push(TracedBytes { bytes, origin }),
            }
        }
        traced
    }
}
