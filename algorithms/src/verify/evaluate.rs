//! Fires a job's steps on labels.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::label::Labels;
use super::memory::{Memory, Run, Value};
use super::outcome::Outcome;
use super::schedule::Firing;
use crate::OperatorClass;
use crate::job::{Flaw, FlawKind, Node, Part, Wiring};
use crate::plan::{Buffer, Geometry, Operand, Portion, Span, Widths};

/// Returns every rank's output after the last firing, and the meaning of the labels in them.
pub(super) fn run(
    wiring: &Wiring,
    firings: &[Firing],
    outcome: &Outcome,
) -> Result<(Vec<Memory>, Labels), Flaw> {
    let job = wiring.job;
    let rank = |rank| {
        let buffer = if job.has_single_buffer(rank) { Buffer::Output } else { Buffer::Input };
        let buffers = FxHashMap::from_iter([(buffer, outcome.given_by(rank))]);
        Rank { part: &job.parts[rank], geometry: wiring.geometry(rank, 0), buffers, phase: 0, segment: 0 }
    };
    let mut machine = Machine {
        wiring,
        ranks: (0..job.parts.len()).map(rank).collect(),
        in_flight: FxHashMap::default(),
        labels: Labels::new(job.parts.len()),
    };
    for firing in firings.iter().filter(|firing| wiring.bytes(firing.node, firing.segment) > 0) {
        let node = &wiring.nodes[firing.node];
        // The wiring has run those steps on the lengths themselves.
        if job.parts[node.rank].plan.phases[node.phase].portion != Portion::Lengths {
            machine.fire(node, firing.segment)?;
        }
    }
    let output = |mut rank: Rank| rank.buffers.remove(&Buffer::Output).unwrap_or_default();
    Ok((machine.ranks.into_iter().map(output).collect(), machine.labels))
}

struct Machine<'a> {
    wiring: &'a Wiring<'a>,
    ranks: Vec<Rank<'a>>,
    /// What has been sent over each link and not yet received.
    in_flight: FxHashMap<usize, Value>,
    labels: Labels,
}

impl Machine<'_> {
    fn fire(&mut self, node: &Node, segment: usize) -> Result<(), Flaw> {
        self.ranks[node.rank].geometry = self.wiring.geometry(node.rank, node.phase);
        self.ranks[node.rank].enter(node.phase, segment);
        let mut sources = self.read_sources(node)?.into_iter();
        let widths = node.step.widths(&self.ranks[node.rank].part.plan.scratch);
        if sources.len() > 1 || widths.sources != widths.destinations {
            self.check_combinable(node, sources.as_slice(), widths)?;
        }
        let first = sources.next().unwrap_or_default();
        let result = sources.try_fold(first, |left, right| self.combine(node, &left, &right))?;
        let unlike = || FlawKind::WrongData.at(node, "it takes values for accumulators, or the reverse");
        let result = result.converted(widths).ok_or_else(unlike)?;
        for spans in node.step.destinations.iter().filter_map(Operand::local) {
            self.ranks[node.rank].write(spans, &result);
        }
        self.in_flight.extend(node.outgoing.clone().map(|link| (link, result.clone())));
        Ok(())
    }

    fn read_sources(&mut self, node: &Node) -> Result<Vec<Value>, Flaw> {
        let mut received = node.incoming.iter().filter_map(|&link| self.in_flight.remove(&(link as usize)));
        let read = |source: &Operand| match source.local() {
            Some(spans) => self.ranks[node.rank].read(spans).map_err(|(buffer, offset)| {
                FlawKind::Unwritten.at(node, format_args!("nothing has written byte {offset} of {buffer:?}"))
            }),
            None => Ok(received.next().expect("a step fires after those that feed it")),
        };
        node.step.sources.iter().map(read).collect()
    }

    fn check_combinable(&self, node: &Node, sources: &[Value], widths: Widths) -> Result<(), Flaw> {
        let job = self.wiring.job;
        if !job.collective.reduces() {
            return Err(FlawKind::Malformed.at(node, format_args!("{} has no operator", job.collective)));
        }
        let mut runs = sources.iter().flat_map(Value::runs);
        let needs_raw_values = matches!(job.operator, OperatorClass::Whole | OperatorClass::Accumulating);
        if needs_raw_values && widths.sources == 1 && runs.any(|run| !self.labels.is_raw(run.label)) {
            return Err(FlawKind::PartialResult.at(node, "an operand is itself a combination"));
        }
        Ok(())
    }

    fn combine(&mut self, node: &Node, left: &Value, right: &Value) -> Result<Value, Flaw> {
        let (mut result, mut right) = (Value::default(), right.reader());
        for mut rest in left.runs().iter().copied() {
            while rest.bytes > 0 {
                let other = right.take(rest.bytes);
                if other.origin != rest.origin {
                    return Err(FlawKind::WrongData.at(node, "it combines different elements"));
                }
                result.push(Run { label: self.labels.combine(rest.label, other.label), ..other });
                rest = rest.slice(other.bytes..rest.bytes);
            }
        }
        Ok(result)
    }
}

struct Rank<'a> {
    part: &'a Part,
    geometry: &'a Geometry,
    buffers: FxHashMap<Buffer, Memory>,
    phase: usize,
    segment: usize,
}

impl Rank<'_> {
    /// Scratch does not outlive a segment.
    fn enter(&mut self, phase: usize, segment: usize) {
        if (phase, segment) != (self.phase, self.segment) {
            (self.phase, self.segment) = (phase, segment);
            self.buffers.retain(|buffer, _| !matches!(buffer, Buffer::Scratch(_)));
        }
    }

    fn read(&self, spans: &[Span]) -> Result<Value, (Buffer, usize)> {
        let mut value = Value::default();
        for (buffer, range) in self.ranges(spans) {
            let memory = self.buffers.get(&buffer).ok_or((buffer, range.start))?;
            memory.read(range, &mut value).map_err(|offset| (buffer, offset))?;
        }
        Ok(value)
    }

    fn write(&mut self, spans: &[Span], value: &Value) {
        let mut value = value.reader();
        for (buffer, mut range) in self.ranges(spans) {
            let memory = self.buffers.entry(buffer).or_default();
            while !range.is_empty() {
                let run = value.take(range.len());
                memory.write(range.start, run);
                range.start += run.bytes;
            }
        }
    }

    fn ranges(&self, spans: &[Span]) -> Vec<(Buffer, Range<usize>)> {
        let mut ranges = Vec::new();
        for &span in spans {
            self.geometry.for_each_range(&self.part.plan.scratch, span, self.segment, |range| {
                ranges.extend((!range.is_empty()).then_some((span.buffer, range)));
            });
        }
        ranges
    }
}
