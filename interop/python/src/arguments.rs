//! From a method's arguments to a call of the core's.

use std::ops::Range;

use fabcoll::Collective::{self, *};
use fabcoll::raw::{Buffer, Call, Counts, Reduction};
use fabcoll::{Communicator, Op};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{all_unsigned, unsigned};
use crate::export::{Element, Export};

/// Blocks of any lengths, in elements.
pub struct Blocks {
    counts: Vec<usize>,
    displacements: Option<Vec<usize>>,
}

impl Blocks {
    pub fn new(counts: Vec<i64>, displacements: Option<Vec<i64>>) -> PyResult<Self> {
        let displacements = displacements.map(|list| all_unsigned("displacements", list)).transpose()?;
        Ok(Self { counts: all_unsigned("counts", counts)?, displacements })
    }

    fn counts(&self) -> Counts<'_> {
        Counts::Ragged { counts: &self.counts, displacements: self.displacements.as_deref() }
    }
}

/// The addresses of a buffer's blocks that are neither empty nor those of absent `neighbors`. Without `blocks`, it is one.
fn addresses(export: &Export, blocks: Option<&Blocks>, neighbors: &[Option<usize>]) -> Vec<Range<usize>> {
    let address = |index: usize| export.start.addr() + index.min(export.length) * export.element.size();
    let whole = [export.length];
    let (counts, starts) =
        blocks.map_or((&whole[..], None), |blocks| (&blocks.counts, blocks.displacements.as_ref()));
    let mut end = 0;
    let ranges = counts.iter().enumerate().map(|(index, count)| {
        let start = starts.and_then(|starts| starts.get(index)).copied().unwrap_or(end);
        end = start.saturating_add(*count);
        let is_absent = blocks.is_some() && neighbors.get(index) == Some(&None);
        if is_absent { 0..0 } else { address(start)..address(end) }
    });
    ranges.filter(|range| !range.is_empty()).collect()
}

type Object<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// As the program gave them. Without an output the call is in place.
pub struct Arguments<'a, 'py> {
    pub collective: Collective,
    pub input: Object<'a, 'py>,
    pub output: Object<'a, 'py>,
    pub op: &'a str,
    pub root: i64,
    pub sent: Option<Blocks>,
    pub received: Option<Blocks>,
    /// The destination and the source of a message.
    pub peers: [Option<i64>; 2],
}

/// The memory that a call uses on this rank.
pub struct Exports {
    input: Option<Export>,
    output: Option<Export>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    pub fn new(collective: Collective, input: Object<'a, 'py>, output: Object<'a, 'py>) -> Self {
        Self { collective, input, output, op: "", root: 0, sent: None, received: None, peers: [None; 2] }
    }

    /// Borrows the buffers that this rank needs. In place, the one buffer is the output.
    pub fn export(&self, communicator: &Communicator) -> PyResult<Exports> {
        let is_root = self.rank(communicator, "root", self.root)? == communicator.rank();
        let required = |object: Object<'a, 'py>, role| {
            object.ok_or_else(|| PyTypeError::new_err(format!("the {role} is None, but this rank needs one")))
        };
        let read = |object, role| Export::of(required(object, role)?, role, false).map(Some);
        let written = |object, role| Export::of(required(object, role)?, role, true).map(Some);
        let (input, output) = match self.collective {
            Barrier => (None, None),
            Sendrecv => (
                self.peers[0].map_or(Ok(None), |_| read(self.input, "input"))?,
                self.peers[1].map_or(Ok(None), |_| written(self.output, "output"))?,
            ),
            Reduce | Gather | Gatherv if !is_root => (read(self.input, "input")?, None),
            Scatter | Scatterv if !is_root => (None, written(self.output.or(self.input), "output")?),
            Bcast | Scatter | Scatterv if is_root && self.output.is_none() => {
                (None, read(self.input, "buffer")?)
            }
            collective if self.output.is_none() && !collective.follows_graph() => {
                (None, written(self.input, "buffer")?)
            }
            _ => (read(self.input, "input")?, written(self.output, "output")?),
        };
        if let (Some(input), Some(output)) = (&input, &output)
            && input.element != output.element
        {
            let (input, output) = (&input.element, &output.element);
            return Err(PyTypeError::new_err(format!(
                "the input has {input} and the output {output}; give both one dtype"
            )));
        }
        let is_in_place = input
            .as_ref()
            .zip(output.as_ref())
            .is_some_and(|(input, output)| self.is_in_place(communicator, input, output));
        let input = input.filter(|_| !is_in_place);
        if input
            .as_ref()
            .zip(output.as_ref())
            .is_some_and(|(input, output)| self.overlap(communicator, input, output))
        {
            return Err(PyValueError::new_err("the input and the output overlap; copy the input first"));
        }
        Ok(Exports { input, output })
    }

    /// Whether they share a byte. Their blocks may interleave without that, as in a halo exchange within one array.
    fn overlap(&self, communicator: &Communicator, input: &Export, output: &Export) -> bool {
        let end = |export: &Export| export.start.addr() + export.length * export.element.size();
        if end(input) <= output.start.addr() || end(output) <= input.start.addr() {
            return false;
        }
        let graph = communicator.neighbors().filter(|_| self.collective.follows_graph());
        let (sources, destinations) =
            graph.map(|graph| (graph.sources(), graph.destinations())).unwrap_or_default();
        // The core refuses blocks of an output that overlap each other, so their ends are in order too.
        let mut written = addresses(output, self.received.as_ref(), sources);
        written.sort_unstable_by_key(|block| block.start);
        addresses(input, self.sent.as_ref(), destinations).iter().any(|read| {
            let next = written.partition_point(|block| block.end <= read.start);
            written.get(next).is_some_and(|block| block.start < read.end)
        })
    }

    /// Whether the input is the very part of the output that the in-place form would read.
    fn is_in_place(&self, communicator: &Communicator, input: &Export, output: &Export) -> bool {
        let (blocks, own) = match self.collective {
            Reduce | Allreduce | Scan | Exscan | Alltoall => (1, 0),
            Allgather | Gather => (communicator.size(), communicator.rank()),
            _ => return false,
        };
        input.length.checked_mul(blocks) == Some(output.length)
            && input.start == output.start.wrapping_add(own * input.length * input.element.size())
    }

    pub fn reduction(&self, exports: &Exports) -> PyResult<Option<Reduction>> {
        let Some(element) = exports.element().filter(|_| self.collective.reduces()) else { return Ok(None) };
        let op = parse_op(self.op)?;
        let bind = |op| match element {
            Element::Number(number) => Reduction::builtin(*number, op).ok(),
            Element::Other { .. } => None,
        };
        bind(op).map(Some).ok_or_else(|| {
            let remedy = match names(Op::ALL.iter().filter(|op| bind(**op).is_some())) {
                others if others.is_empty() => "operators need numbers in this machine's byte order".into(),
                others => format!("that dtype has {others}"),
            };
            PyTypeError::new_err(format!("the operator '{op}' does not work on {element}; {remedy}"))
        })
    }

    /// The call on `exports`. The core checks the lengths that it gives against the counts.
    pub fn call<'c>(
        &'c self,
        communicator: &Communicator,
        exports: &Exports,
        reduction: Option<&'c Reduction>,
    ) -> PyResult<Call<'c>> {
        let [sent, received] = self.counts(communicator, exports)?;
        let buffer = |export: &Export, counts| Buffer {
            start: export.start,
            length: Some(export.length),
            counts,
            layout: None,
        };
        Ok(Call {
            collective: self.collective,
            root: self.root as usize,
            element: exports.element().map_or(1, Element::size),
            reduction,
            input: exports.input.as_ref().map(|input| buffer(input, sent)),
            output: exports.output.as_ref().map_or(Buffer::NONE, |output| buffer(output, received)),
        })
    }

    /// Those of the input and of the output.
    fn counts(&self, communicator: &Communicator, exports: &Exports) -> PyResult<[Counts<'_>; 2]> {
        let [input, output] =
            [&exports.input, &exports.output].map(|export| export.as_ref().map(|export| export.length));
        let (is_root, ranks) = (self.root as usize == communicator.rank(), communicator.size());
        let (sent, received) =
            (self.sent.as_ref().map(Blocks::counts), self.received.as_ref().map(Blocks::counts));
        let needed = |blocks: Option<_>| {
            blocks.ok_or_else(|| PyTypeError::new_err("this rank must give the blocks' counts"))
        };
        let whole = |length: Option<usize>| Counts::Each(length.unwrap_or(0));
        let share = |length, blocks| self.share(length, blocks).map(Counts::Each);
        let neighbors = || {
            let remedy = "the communicator has no neighbours; make one with with_grid or with_graph";
            communicator.neighbors().ok_or_else(|| PyValueError::new_err(remedy))
        };
        let message = |name, peer: Option<i64>, length: Option<usize>| match peer.zip(length) {
            Some((peer, count)) => {
                self.rank(communicator, name, peer).map(|peer| Counts::Message { count, peer })
            }
            None => Ok(whole(None)),
        };
        let in_place = input.is_none();
        Ok(match self.collective {
            Sendrecv => [message("dest", self.peers[0], input)?, message("source", self.peers[1], output)?],
            NeighborAllgather => [whole(input), share(output, neighbors()?.sources().len())?],
            NeighborAllgatherv => neighbors().and_then(|_| Ok([whole(input), needed(received)?]))?,
            NeighborAlltoall => [
                share(input, neighbors()?.destinations().len())?,
                share(output, neighbors()?.sources().len())?,
            ],
            NeighborAlltoallv => neighbors().and_then(|_| Ok([needed(sent)?, needed(received)?]))?,
            Gather | Gatherv if !is_root => [whole(input); 2],
            Scatter | Scatterv if !is_root => [whole(output); 2],
            Allgatherv | Gatherv => [whole(input), needed(received)?],
            Scatterv | ReduceScatterv | Alltoallv if in_place => [needed(sent)?; 2],
            Scatterv | ReduceScatterv => [needed(sent)?, whole(output)],
            Alltoallv => [needed(sent)?, needed(received)?],
            Allgather | Gather | Scatter | ReduceScatter if in_place => [share(output, ranks)?; 2],
            Scatter | ReduceScatter => [whole(output); 2],
            Alltoall => [share(input.or(output), ranks)?; 2],
            _ => [whole(input.or(output)); 2],
        })
    }

    fn share(&self, length: Option<usize>, blocks: usize) -> PyResult<usize> {
        let (name, length) = (self.collective, length.unwrap_or(0));
        if length.is_multiple_of(blocks) {
            return Ok(length / blocks.max(1));
        }
        Err(PyValueError::new_err(format!(
            "{length} elements do not make {blocks} equal blocks; change the length, or use {name}v"
        )))
    }

    fn rank(&self, communicator: &Communicator, name: &str, given: i64) -> PyResult<usize> {
        match (unsigned(name, given)?, communicator.size()) {
            (rank, size) if rank < size => Ok(rank),
            (rank, size) => {
                Err(PyValueError::new_err(format!("{name} {rank} is out of range; give a rank below {size}")))
            }
        }
    }
}

impl Exports {
    fn element(&self) -> Option<&Element> {
        self.output.as_ref().or(self.input.as_ref()).map(|export| &export.element)
    }
}

/// Ignores case and surrounding spaces, and takes `-` for `_`.
fn parse_op(typed: &str) -> PyResult<Op> {
    let named = |name: &str| Op::ALL.iter().copied().find(|op| op.name() == name);
    named(typed).or_else(|| named(&typed.trim().to_ascii_lowercase().replace('-', "_"))).ok_or_else(|| {
        PyValueError::new_err(format!(
            "there is no operator {typed:?}; choose from {}",
            names(Op::ALL.iter())
        ))
    })
}

fn names<'o>(ops: impl Iterator<Item = &'o Op>) -> String {
    ops.map(|op| op.name()).collect::<Vec<_>>().join(", ")
}
