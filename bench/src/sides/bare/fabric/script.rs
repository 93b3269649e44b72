//! What one rank of a bare exchange does, worked out ahead.
//!
//! Short messages are injected, and long ones go from buffer to buffer. One segment is always posted
//! ahead of the one that is being worked on.

use std::fmt;
use std::ops::Range;

use fabcoll::Collective;

use super::link::{GROUPS, Message, Pass, Registered, Round};
use crate::method::Shape;

/// The receives of even and odd segments have a group each, and all else has this one.
const AWAITED_LAST: usize = GROUPS - 1;

/// One way to cut the data.
#[derive(Clone, Copy)]
pub struct Way {
    /// The bytes that are exchanged and then worked on at once.
    pub segment: usize,
    /// The most bytes in one message.
    pub message: usize,
    pub max_inject: usize,
    /// Whether each rank reduces half of the vector and sends that half back.
    pub by_halves: bool,
    /// Whether the processor writes the output past the cache. What it reduces then arrives in staging.
    pub streams: bool,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "segments of {} B", self.segment)?;
        f.write_str(if self.message == self.max_inject { ", in injected pieces" } else { "" })?;
        f.write_str(if self.by_halves { ", by halves" } else { "" })?;
        f.write_str(if self.streams { ", streamed output" } else { "" })
    }
}

pub struct Memory<'a, 'job> {
    pub input: Registered<'a, 'job>,
    pub output: Registered<'a, 'job>,
    /// Room for two segments of a way that streams.
    pub staging: Registered<'a, 'job>,
}

pub fn write(way: Way, shape: &Shape, rank: usize, memory: &Memory) -> Vec<Round> {
    let Memory { input, output, staging } = memory;
    let (collective, all) = (shape.case.collective, 0..shape.case.bytes());
    let in_bytes =
        |elements: Range<usize>| elements.start * shape.case.element()..elements.end * shape.case.element();
    let half = |owner: usize| in_bytes(owner * shape.case.count / 2..(owner + 1) * shape.case.count / 2);
    let block = |owner: usize| in_bytes(shape.output.range(owner));
    let (source, outgoing, incoming) = match collective {
        Collective::Bcast if shape.sends_output => (output, all, 0..0),
        Collective::Bcast => (output, 0..0, all),
        Collective::Allreduce if way.by_halves => (input, half(1 - rank), half(rank)),
        Collective::Allreduce => (input, all.clone(), all),
        _ => (input, 0..block(rank).len(), block(1 - rank)),
    };
    // Where a segment's data arrives.
    let landing = |index: usize| match collective {
        Collective::Allreduce if way.streams => (staging, index % 2 * way.segment),
        _ => (output, way.cut(&incoming, index).start),
    };
    let post = |round: &mut Round, index: usize| {
        way.send(round, source, way.cut(&outgoing, index), way.data_tags(index));
        let (buffer, start) = landing(index);
        let into = start..start + way.cut(&incoming, index).len();
        way.receive(round, buffer, into, way.data_tags(index), index % 2);
        if way.by_halves {
            way.receive(round, output, way.cut(&outgoing, index), way.result_tags(index), AWAITED_LAST);
        }
    };

    let (mut script, mut round, streams) = (Vec::new(), Round::default(), way.streams);
    post(&mut round, 0);
    for index in 0..outgoing.len().max(incoming.len()).div_ceil(way.segment) {
        post(&mut round, index + 1);
        let (own, theirs) = (way.cut(&outgoing, index), way.cut(&incoming, index));
        if collective == Collective::Allreduce {
            let (buffer, start) = landing(index);
            let from = [input.at(theirs.start), buffer.at(start)].map(<*mut u8>::cast_const);
            round.reduction = Some(Pass { from, to: output.at(theirs.start), bytes: theirs.len(), streams });
        } else if collective != Collective::Bcast {
            let (from, to) = (input.at(own.start).cast_const(), output.at(block(rank).start + own.start));
            round.copy = Some(Pass { from, to, bytes: own.len(), streams });
        }
        script.push(Round { awaited_group: index % 2, ..std::mem::take(&mut round) });
        if way.by_halves {
            way.send(&mut round, output, theirs, way.result_tags(index));
        }
    }
    script.push(Round { awaited_group: AWAITED_LAST, ..round });
    script
}

impl Way {
    /// One segment of `whole`; empty past its end.
    fn cut(self, whole: &Range<usize>, index: usize) -> Range<usize> {
        let boundary = |index: usize| (whole.start + index * self.segment).min(whole.end);
        boundary(index)..boundary(index + 1)
    }

    /// Even numbers for the messages of one segment, which has fewer messages than bytes.
    fn data_tags(self, index: usize) -> impl Iterator<Item = u64> {
        (2 * (index * self.segment) as u64..).step_by(2)
    }

    fn result_tags(self, index: usize) -> impl Iterator<Item = u64> {
        self.data_tags(index).map(|tag| tag + 1)
    }

    fn messages(self, whole: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let most = self.message.min(whole.len()).max(1);
        whole.clone().step_by(most).map(move |start| start..whole.end.min(start + most))
    }

    fn send(
        self,
        round: &mut Round,
        from: &Registered,
        range: Range<usize>,
        tags: impl Iterator<Item = u64>,
    ) {
        for (part, tag) in self.messages(range).zip(tags) {
            if part.len() <= self.max_inject {
                round.injections.push((std::ptr::slice_from_raw_parts(from.at(part.start), part.len()), tag));
            } else {
                round.sends.push(Message { buffer: from.part(part), tag, group: AWAITED_LAST });
            }
        }
    }

    fn receive(
        self,
        round: &mut Round,
        into: &Registered,
        range: Range<usize>,
        tags: impl Iterator<Item = u64>,
        group: usize,
    ) {
        let messages = self.messages(range).zip(tags);
        round.receives.extend(messages.map(|(part, tag)| Message { buffer: into.part(part), tag, group }));
    }
}
