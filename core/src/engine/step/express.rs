//! A step of an [express](crate::engine::express) call.

use fabcoll_base::Result;
use fabcoll_kernels::Reduction;
use fabcoll_transport::{Peek, Span, Transport, Waker};

use super::{Source, Stage, Task};
use crate::engine::Tools;
use crate::engine::binding::Position;

/// How an express step, or all of them, went.
#[derive(PartialEq, Eq)]
pub(in crate::engine) enum Attempt {
    Complete,
    /// A source has not arrived, and nothing has been done.
    NotYet,
    /// A source needs a posted receive, and nothing has been done.
    Unusual,
    /// It has fired, and waits to be woken.
    Sending,
}

/// What the steps of an express call work with.
pub(in crate::engine) struct Stepper<'a> {
    /// By [`Position::buffer`].
    pub buffers: [Span; 3],
    pub reduction: Option<&'a Reduction>,
    pub sequence: u32,
    /// How often to look for each packet.
    pub tries: u32,
}

impl Task {
    /// Says whether the step can be part of an express call.
    pub fn fit_express(&mut self, transport: &Transport) -> bool {
        let are_copied = self.lasting.is_some() && self.peers.iter().all(|peer| transport.is_copied(peer));
        self.needs_reservation = !self.peers.is_empty() && !are_copied;
        let is_short =
            |source: &Source| !matches!(source, Source::Peer(envelope, _) if !transport.is_short(envelope));
        !self.has_scattered_operand
            && self.sources.iter().all(is_short)
            && self.peers.iter().all(|peer| transport.is_short(peer))
    }

    pub fn is_sending(&self) -> bool {
        self.stage == Stage::Sending
    }
}

/// Unwraps the data of a source, or returns why there is none.
macro_rules! data {
    ($peek:expr) => {
        match $peek? {
            Peek::Here(data) => data,
            Peek::NotYet => return Ok(Attempt::NotYet),
            Peek::Unusual => return Ok(Attempt::Unusual),
        }
    };
}

impl Stepper<'_> {
    #[inline(always)]
    pub fn attempt(&self, task: &mut Task, tools: &mut Tools, waker: Waker) -> Result<Attempt> {
        let (bytes, transport) = (task.bytes, &mut tools.transport);
        match (&mut task.sources[..], &task.targets[..], self.reduction) {
            _ if task.is_void => return Ok(Attempt::Complete),
            _ if task.needs_reservation => return self.attempt_in_a_pass(task, tools, waker),
            ([Source::Contiguous(_)], [], _) => {}
            ([source], &[target], _) => {
                self.span(target, bytes).copy_from(data!(self.peek(source, bytes, transport)));
                consume(source, transport)?;
            }
            ([left, right], &[target], Some(reduction)) => {
                let sources =
                    [data!(self.peek(left, bytes, transport)), data!(self.peek(right, bytes, transport))];
                self.span(target, bytes).combine(sources, reduction)?;
                consume(left, transport)?;
                consume(right, transport)?;
            }
            _ => return self.attempt_in_a_pass(task, tools, waker),
        }
        for envelope in &mut task.peers {
            envelope.label.key.sequence = self.sequence;
            let result = task.lasting.map_or(Span::EMPTY, |position| self.span(position, bytes));
            task.waits += u32::from(transport.send_copy(envelope, result, waker)?);
        }
        Ok(conclude(task))
    }

    /// For any number of sources and targets.
    #[inline(never)]
    fn attempt_in_a_pass(&self, task: &mut Task, tools: &mut Tools, waker: Waker) -> Result<Attempt> {
        let (bytes, Tools { transport, pass, .. }) = (task.bytes, tools);
        pass.begin(bytes);
        for source in &mut task.sources {
            pass.read(data!(self.peek(source, bytes, transport)));
        }
        task.targets.iter().for_each(|target| pass.write(self.span(*target, bytes)));
        task.peers.iter_mut().for_each(|envelope| envelope.label.key.sequence = self.sequence);
        let lasting = task.lasting.map(|position| self.span(position, bytes));
        let payload = if task.peers.is_empty() {
            None
        } else {
            Some(transport.reserve(pass, &mut task.peers, lasting)?)
        };
        pass.run(self.reduction)?;
        task.sources.iter().try_for_each(|source| consume(source, transport))?;
        if let Some(payload) = payload {
            task.waits = transport.send(&mut task.peers, payload, waker)?;
        }
        Ok(conclude(task))
    }

    #[inline(always)]
    fn span(&self, position: Position, bytes: usize) -> Span {
        self.buffers[position.buffer as usize].part(position.offset, bytes)
    }

    #[inline(always)]
    fn peek(&self, source: &mut Source, bytes: usize, transport: &mut Transport) -> Result<Peek> {
        match source {
            Source::Contiguous(position) => Ok(Peek::Here(self.span(*position, bytes))),
            Source::Scattered(_) => Ok(Peek::Unusual),
            Source::Peer(envelope, _) => {
                envelope.label.key.sequence = self.sequence;
                transport.peek(envelope, self.tries)
            }
        }
    }
}

#[inline(always)]
fn consume(source: &Source, transport: &mut Transport) -> Result<()> {
    if let Source::Peer(envelope, _) = source { transport.consume(envelope) } else { Ok(()) }
}

#[inline(always)]
fn conclude(task: &mut Task) -> Attempt {
    if task.waits == 0 {
        return Attempt::Complete;
    }
    task.stage = Stage::Sending;
    Attempt::Sending
}
