//! Checks a call's arguments and turns them into bytes.

use std::hash::Hasher;
use std::ops::Range;

use fabcoll_algorithms::plan::{Geometry, Shape};
use fabcoll_algorithms::{Neighbors, OperatorClass, Selector};
use fabcoll_transport::{Signature, StridedBuffer};

use super::binding::{Binding, CallBuffer};
use super::description::{Buffer, Call, Counts};
use super::plan_cache::PlanKey;
use crate::{Collective, Error, ErrorKind, Result};

/// More than any machine has, and far from overflow.
const MOST_BYTES: usize = 1 << 56;

/// The blocks that a collective has in a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Absent,
    Vector,
    OwnBlock,
    EqualBlocks,
    RaggedBlocks,
}

/// The forms of the input and the output.
#[inline]
fn forms(collective: Collective, is_root: bool) -> (Form, Form) {
    use {Collective::*, Form::*};
    let at_root = |form| if is_root { form } else { Absent };
    match collective {
        Bcast => (Absent, Vector),
        Reduce => (Vector, at_root(Vector)),
        Allreduce | Scan | Exscan => (Vector, Vector),
        Allgather | NeighborAllgather => (OwnBlock, EqualBlocks),
        Allgatherv | NeighborAllgatherv => (OwnBlock, RaggedBlocks),
        Gather => (OwnBlock, at_root(EqualBlocks)),
        Gatherv => (OwnBlock, at_root(RaggedBlocks)),
        Scatter => (at_root(EqualBlocks), OwnBlock),
        Scatterv => (at_root(RaggedBlocks), OwnBlock),
        ReduceScatter => (EqualBlocks, OwnBlock),
        ReduceScatterv => (RaggedBlocks, OwnBlock),
        Alltoall | NeighborAlltoall | Sendrecv => (EqualBlocks, EqualBlocks),
        Alltoallv | NeighborAlltoallv => (RaggedBlocks, RaggedBlocks),
        _ => (Absent, Absent),
    }
}

/// Whose blocks a buffer has.
#[derive(Clone, Copy)]
enum Owners<'a> {
    Ranks(usize),
    Neighbors(&'a [Option<usize>]),
}

impl Owners<'_> {
    #[inline]
    fn count(self) -> usize {
        match self {
            Self::Ranks(ranks) => ranks,
            Self::Neighbors(neighbors) => neighbors.len(),
        }
    }

    fn lacks(self, block: usize) -> bool {
        matches!(self, Self::Neighbors(neighbors) if neighbors[block].is_none())
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ranks(_) => "ranks",
            Self::Neighbors(_) => "neighbours",
        }
    }
}

/// Checks calls for one rank of a queue.
pub(super) struct Checker<'a> {
    pub rank: usize,
    pub size: usize,
    pub neighbors: Option<&'a Neighbors>,
    pub selector: &'a Selector,
    /// Lists of blocks from earlier calls, so that a repeated call allocates nothing.
    pub spare: &'a mut Vec<Vec<Range<usize>>>,
}

impl<'a> Checker<'a> {
    /// Fills in `binding`'s shapes, lengths and signature, and returns the key of the call's plan.
    pub fn bind(&mut self, call: &Call, binding: &mut Binding) -> Result<PlanKey> {
        let collective = call.collective;
        let root = if collective.has_root() { call.root } else { 0 };
        if root >= self.size {
            let size = self.size;
            return Err(invalid(format_args!("root {root} is out of range: give a rank below {size}")));
        }
        let reduction = call.reduction.filter(|_| collective.reduces());
        if collective.reduces() && reduction.is_none_or(|reduction| reduction.element_size() != call.element)
        {
            return Err(invalid(format_args!("it needs an operator on elements of {} bytes", call.element)));
        }
        binding.reduction = reduction.cloned();

        let graph = collective.follows_graph().then(|| self.graph_for(call)).transpose()?;
        let (destinations, sources) = match graph {
            Some(graph) => (Owners::Neighbors(graph.destinations()), Owners::Neighbors(graph.sources())),
            None => (Owners::Ranks(self.size), Owners::Ranks(self.size)),
        };
        let (input_form, output_form) = forms(collective, self.rank == root);
        let in_place = call.input.is_none() && input_form != Form::Absent && output_form != Form::Absent;
        let (input_form, output_form) = match (in_place, output_form) {
            (false, _) => (input_form, output_form),
            (true, Form::OwnBlock) => (Form::Absent, input_form),
            (true, _) => (Form::Absent, output_form),
        };
        let input = call.input.as_ref().unwrap_or(&call.output);
        let geometry = &mut binding.geometry;
        binding.input =
            self.measure("input", input, (input_form, destinations), call.element, &mut geometry.input)?;
        binding.output =
            self.measure("output", &call.output, (output_form, sources), call.element, &mut geometry.output)?;
        let is_only_read = match collective {
            Collective::Bcast => self.rank == root,
            Collective::Scatter | Collective::Scatterv => in_place,
            _ => false,
        };
        binding.output.is_written = !is_only_read;
        let compare = |blocks| compare(&binding.geometry, blocks, call.element);
        if let Some(graph) = graph {
            graph.loops(self.rank).try_for_each(compare)?;
        } else if input_form != Form::Absent && output_form != Form::Absent {
            compare((self.rank, self.rank))?;
        }
        if output_form == Form::RaggedBlocks && !is_only_read {
            self.check_apart(&binding.geometry.output, sources)?;
        }
        let scatters = matches!(collective, Collective::ReduceScatter | Collective::ReduceScatterv);
        binding.moves_to_start = (in_place && scatters)
            .then(|| block(&binding.geometry.output, self.rank))
            .filter(|block| !block.is_empty());

        let uses_input = output_form == Form::Absent
            || output_form == Form::OwnBlock && input_form != Form::Absent
            || call.sends_message();
        let larger = if uses_input { &binding.geometry.input } else { &binding.geometry.output };
        let (bytes, largest_block, digest) = match larger {
            _ if collective.has_private_counts() => (0, 0, 0),
            Shape::Vector(bytes) => (*bytes, *bytes, 0),
            Shape::Equal(bytes) if collective == Collective::Sendrecv => (*bytes, *bytes, 0),
            Shape::Single(block) | Shape::Equal(block) => {
                (block.saturating_mul(self.size).min(MOST_BYTES), *block, 0)
            }
            Shape::Ragged(blocks) => summarise(blocks),
        };
        let codes = reduction.map_or((0, 0), |reduction| reduction.codes());
        binding.signature = Signature::new(collective, bytes, root as u32 | digest, codes);

        Ok(PlanKey {
            collective,
            operator: reduction.map_or(OperatorClass::Exact, |reduction| reduction.class()),
            in_place,
            root,
            // Ranks may describe data that only moves with different types, and must cut it alike.
            element: if collective.reduces() { call.element.max(1) } else { 1 },
            bytes: self.selector.size_class(bytes),
            largest_block: self.selector.size_class(largest_block),
        })
    }

    fn graph_for(&self, call: &Call) -> Result<&'a Neighbors> {
        if call.input.is_none() {
            return Err(invalid(format_args!("it has no in-place form; give it an input")));
        }
        self.neighbors.ok_or_else(|| {
            invalid(format_args!("the communicator has no neighbours; make one with a graph or a grid"))
        })
    }

    /// Works out one buffer's shape, and checks the buffer against it.
    #[inline]
    fn measure(
        &mut self,
        name: &str,
        buffer: &Buffer,
        (form, owners): (Form, Owners),
        element: usize,
        shape: &mut Shape,
    ) -> Result<CallBuffer> {
        if let Shape::Ragged(blocks) = shape {
            self.spare.push(std::mem::take(blocks));
        }
        let in_bytes = |count: usize| count.saturating_mul(element);
        let (elements, exactly) = match (form, buffer.counts) {
            (Form::Absent, _) => {
                *shape = Shape::Single(0);
                return Ok(CallBuffer::NONE);
            }
            (Form::RaggedBlocks, Counts::Ragged { counts, displacements }) => {
                let mut blocks = self.spare.pop().unwrap_or_default();
                let end = lay_out(name, owners, counts, displacements, element, &mut blocks)?;
                *shape = Shape::Ragged(blocks);
                (end, displacements.is_none())
            }
            (Form::RaggedBlocks, _) => {
                return Err(invalid(format_args!(
                    "the {name} needs a count for each of the {}",
                    owners.name()
                )));
            }
            (_, Counts::Ragged { .. }) => {
                return Err(invalid(format_args!("the {name} needs a single count")));
            }
            (Form::EqualBlocks, Counts::Each(count) | Counts::Message { count, .. }) => {
                *shape = Shape::Equal(in_bytes(count));
                (count.saturating_mul(owners.count()), true)
            }
            (_, Counts::Each(count) | Counts::Message { count, .. }) => {
                *shape = if form == Form::Vector {
                    Shape::Vector(in_bytes(count))
                } else {
                    Shape::Single(in_bytes(count))
                };
                (count, true)
            }
        };
        let bytes = in_bytes(elements);
        if bytes > MOST_BYTES {
            return Err(invalid(format_args!("the {name}'s counts are beyond any memory; is one negative?")));
        }
        if let Some(length) =
            buffer.length.filter(|length| *length < elements || exactly && *length != elements)
        {
            let needed = if exactly { "exactly" } else { "at least" };
            return Err(invalid(format_args!(
                "the {name} has length {length}; give it {needed} {elements} elements"
            )));
        }
        Ok(CallBuffer { bytes, ..CallBuffer::NONE })
    }

    /// Checks that no two of the output's blocks share a byte.
    fn check_apart(&mut self, shape: &Shape, owners: Owners) -> Result<()> {
        let Shape::Ragged(blocks) = shape else { return Ok(()) };
        if blocks.is_sorted_by(|a, b| a.end <= b.start) {
            return Ok(());
        }
        let mut sorted = self.spare.pop().unwrap_or_default();
        sorted.clear();
        sorted.extend(blocks.iter().filter(|block| !block.is_empty()).cloned());
        sorted.sort_unstable_by_key(|block| block.start);
        let clash = sorted.windows(2).find(|pair| pair[0].end > pair[1].start).map(|pair| pair[1].start);
        self.spare.push(sorted);
        let Some(byte) = clash else { return Ok(()) };
        let ranks: Vec<_> = (0..blocks.len()).filter(|rank| blocks[*rank].contains(&byte)).collect();
        Err(invalid(format_args!(
            "the output's blocks for {} {} and {} overlap; choose displacements that keep them apart",
            owners.name(),
            ranks[0],
            ranks[1]
        )))
    }
}

/// Lists ragged blocks in bytes, and returns the element at which the last one ends.
fn lay_out(
    name: &str,
    owners: Owners,
    counts: &[usize],
    displacements: Option<&[usize]>,
    element: usize,
    blocks: &mut Vec<Range<usize>>,
) -> Result<usize> {
    for (what, list) in [("counts", Some(counts)), ("displacements", displacements)] {
        if let Some(found) = list.map(<[usize]>::len).filter(|found| *found != owners.count()) {
            let (wanted, owners) = (owners.count(), owners.name());
            return Err(invalid(format_args!(
                "the {name} has {found} {what}; give one for each of {wanted} {owners}"
            )));
        }
    }
    blocks.clear();
    let mut furthest = 0;
    for (block, &count) in counts.iter().enumerate() {
        // The displacement of a block that is empty, or has no neighbour, means nothing and may be anything.
        let used = if owners.lacks(block) { 0 } else { count };
        let start = displacements.filter(|_| used > 0).map_or(furthest, |all| all[block]);
        blocks.push(start.saturating_mul(element)..start.saturating_add(used).saturating_mul(element));
        furthest = furthest.max(start.saturating_add(if displacements.is_some() { used } else { count }));
    }
    Ok(furthest)
}

#[inline]
fn block(shape: &Shape, number: usize) -> Range<usize> {
    match shape {
        Shape::Vector(bytes) | Shape::Single(bytes) => 0..*bytes,
        Shape::Equal(bytes) => number * bytes..(number + 1) * bytes,
        Shape::Ragged(blocks) => blocks[number].clone(),
    }
}

/// Checks a block of the input against the block of this rank's own output that it goes to.
#[inline]
fn compare(geometry: &Geometry, (from, to): (usize, usize), element: usize) -> Result<()> {
    let (ours, wanted) = (block(&geometry.input, from).len(), block(&geometry.output, to).len());
    if ours != wanted {
        let (ours, wanted) = (ours / element, wanted / element);
        return Err(invalid(format_args!(
            "this rank's part has length {ours} in the input and {wanted} in the output; make them equal"
        )));
    }
    Ok(())
}

/// Gives a binding that fits the call its buffers and its operator.
///
/// # Safety
/// As for `Engine::attach`.
#[inline(always)]
pub(super) unsafe fn attach(call: &Call, binding: &mut Binding) -> Result<()> {
    let given = call.input.as_ref().unwrap_or(&call.output);
    if given.layout.is_some() | call.output.layout.is_some() {
        // SAFETY: the caller's promise.
        unsafe { attach_layouts([given, &call.output], binding)? };
    }
    let Binding { geometry, input, output, .. } = binding;
    for (name, buffer, start) in
        [("input", &mut *input, given.start), ("output", &mut *output, call.output.start)]
    {
        if start.is_null() && buffer.bytes > 0 {
            let elements = buffer.bytes / call.element;
            return Err(invalid(format_args!("the {name} is null; give it {elements} elements")));
        }
        buffer.start = if buffer.bytes > 0 { start } else { std::ptr::dangling_mut() };
    }
    // Ragged buffers may interleave without sharing a byte.
    let is_dense = |shape: &Shape| !matches!(shape, Shape::Ragged(_));
    if input.meets(output) && is_dense(&geometry.input) && is_dense(&geometry.output) {
        let remedy =
            if call.collective.follows_graph() { "keep them apart" } else { "use the in-place form" };
        return Err(invalid(format_args!("the input and the output overlap; {remedy}")));
    }
    // A released call keeps its operator only if that is built in.
    if binding.reduction.is_none() && call.reduction.is_some() && call.collective.reduces() {
        binding.reduction = call.reduction.cloned();
    }
    Ok(())
}

#[inline(never)]
unsafe fn attach_layouts(given: [&Buffer; 2], binding: &mut Binding) -> Result<()> {
    if binding.moves_to_start.is_some() {
        return Err(invalid(format_args!("its in-place form takes no layout; give it an output")));
    }
    for (given, buffer) in given.into_iter().zip([&mut binding.input, &mut binding.output]) {
        let Some(layout) = given.layout else { continue };
        let (bytes, has) = (buffer.packed_bytes(), layout.bytes());
        if has < bytes {
            return Err(invalid(format_args!("a layout has {has} bytes; give it at least {bytes}")));
        }
        // SAFETY: the caller's promise.
        (buffer.strided, buffer.bytes) =
            (Some((unsafe { StridedBuffer::new(given.start, layout.clone()) }, bytes)), 0);
    }
    Ok(())
}

/// The blocks' total and largest lengths, and a digest of all their lengths.
fn summarise(blocks: &[Range<usize>]) -> (usize, usize, u32) {
    let (mut total, mut largest, mut digest) = (0usize, 0, rustc_hash::FxHasher::default());
    for length in blocks.iter().map(Range::len) {
        total = total.saturating_add(length).min(MOST_BYTES);
        largest = largest.max(length);
        digest.write_usize(length);
    }
    (total, largest, digest.finish() as u32)
}

#[cold]
fn invalid(message: std::fmt::Arguments) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}
