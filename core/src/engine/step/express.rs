//! The steps of an [express](crate::engine::express) call, set out once in the order in which they run.

use fabcoll_base::Result;
use fabcoll_kernels::Reduction;
use fabcoll_transport::{Envelope, Peek, Span, Transport, Waker};

use super::{Source, Stage, Task};
use crate::engine::Tools;
use crate::engine::binding::Position;
use crate::engine::calls::{CallId, StepId};
use crate::engine::frame::Frame;

/// How far an express call has got.
#[derive(PartialEq, Eq)]
pub(in crate::engine) enum Attempt {
    Complete,
    /// A source of the next step has not arrived.
    NotYet,
    /// The next step needs a posted receive, or has fired and waits to be woken.
    Unusual,
}

/// What an express call does.
#[derive(Default)]
pub(in crate::engine) struct Script {
    lines: Vec<Line>,
    /// How many of them the present run has done.
    pub done: usize,
}

/// A step in one segment, or part of one.
struct Line {
    instruction: Instruction,
    bytes: usize,
    /// Names the step and its frame.
    waker: Waker,
    ends_step: bool,
}

#[repr(u8)]
enum Instruction {
    Send(Position, Envelope),
    /// See [`Transport::hold_off`].
    HoldOff(u16),
    Copy(Source, Position),
    Combine([Source; 2], Position),
    /// A whole step, with any number of sources and destinations, and the target of its shortcut.
    Pass(Option<Position>),
}

/// What the steps of an express call work with.
pub(in crate::engine) struct Stepper<'a> {
    /// By [`Position::buffer`].
    pub buffers: [&'a Span; 3],
    pub reduction: Option<&'a Reduction>,
    pub sequence: u32,
    /// How often to look for each packet.
    pub tries: u32,
}

impl Task {
    pub fn is_sending(&self) -> bool {
        self.stage == Stage::Sending
    }

    #[cold]
    fn await_sends(&mut self, count: u32) {
        (self.waits, self.stage) = (self.waits + count, Stage::Sending);
    }

    fn uses_scratch(&self, shortcut: Option<Position>) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Contiguous(read) if read.is_scratch()))
            || self.targets_or(&shortcut).iter().any(|target| target.is_scratch())
    }

    /// Whether it takes data from this rank of the node.
    fn receives_from(&self, peer: u16) -> bool {
        let is_from =
            |source: &Source| matches!(source, Source::Peer(from, _) if from.peer.on_node == Some(peer));
        !self.is_void && self.sources.iter().any(is_from)
    }

    /// All its transfers.
    fn envelopes(&self) -> impl Iterator<Item = &Envelope> {
        let received = self.sources.iter().filter_map(|source| match source {
            Source::Peer(envelope, _) => Some(envelope),
            _ => None,
        });
        received.chain(&self.peers)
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

impl Script {
    /// Sets out each step of `order` for all the resolved `frames`, and says whether all can be part of an express call.
    pub fn write(&mut self, call: CallId, order: &[u8], frames: &mut [Frame], transport: &Transport) -> bool {
        self.lines.clear();
        self.lines.reserve_exact(order.len() * frames.len());
        order.iter().enumerate().all(|(turn, &step)| {
            frames.iter_mut().enumerate().all(|(index, frame)| {
                let id = StepId { call, frame: index, step: step.into() };
                if turn > 0 && frame.task(order[turn - 1].into()).shortcut_past(step).is_some() {
                    return true;
                }
                let task = frame.task(id.step);
                self.push(task, order.get(turn + 1).and_then(|next| task.shortcut_past(*next)), id, transport)
            })
        })
    }

    fn push(&mut self, task: &Task, shortcut: Option<Position>, id: StepId, transport: &Transport) -> bool {
        // A script knows only the first segment's scratch.
        let lacks_scratch = id.frame > 0 && task.uses_scratch(shortcut);
        if lacks_scratch
            || task.has_scattered_operand
            || !task.envelopes().all(|envelope| transport.is_short(envelope))
        {
            return false;
        }
        let (first, bytes, waker) = (self.lines.len(), task.bytes, id.into());
        // Only once, since a rank that comes late gains nothing by it.
        let has_held_off =
            || self.lines.iter().any(|line| matches!(line.instruction, Instruction::HoldOff(_)));
        let partner = self.just_sent_to().filter(|peer| task.receives_from(*peer) && !has_held_off());
        let mut push = |instruction| self.lines.push(Line { instruction, bytes, waker, ends_step: false });
        partner.into_iter().for_each(|peer| push(Instruction::HoldOff(peer)));
        let result = task.lasting.filter(|_| transport.is_copied(&task.peers));
        let sent = match (&task.sources[..], task.targets_or(&shortcut)) {
            _ if task.is_void => None,
            ([Source::Contiguous(_)], []) if result.is_some() => result,
            (&[source], &[target]) if result.is_some() => {
                push(Instruction::Copy(source, target));
                result
            }
            (&[left, right], &[target]) if result.is_some() => {
                push(Instruction::Combine([left, right], target));
                result
            }
            _ => {
                push(Instruction::Pass(shortcut));
                None
            }
        };
        if let Some(result) = sent {
            task.peers.iter().for_each(|peer| push(Instruction::Send(result, *peer)));
        }
        if let [.., last] = &mut self.lines[first..] {
            last.ends_step = true;
        }
        true
    }

    /// The rank of the node that the latest line sends to, apart from local copies.
    fn just_sent_to(&self) -> Option<u16> {
        let is_local = |line: &&Line| matches!(line.instruction, Instruction::Copy(Source::Contiguous(_), _));
        match self.lines.iter().rfind(|line| !is_local(line))?.instruction {
            Instruction::Send(_, envelope) => envelope.peer.on_node,
            _ => None,
        }
    }

    /// Begins a run. Its sends get their number now: reading a key that has just been changed waits until all earlier
    /// stores, such as the packet before it, have reached their peers.
    #[inline(always)]
    pub fn begin(&mut self, sequence: u32) {
        self.done = 0;
        for line in &mut self.lines {
            if let Instruction::Send(_, envelope) = &mut line.instruction {
                envelope.label.key.sequence = sequence;
            }
        }
    }

    /// The first step that is not complete.
    pub fn reached(&self) -> Option<StepId> {
        self.lines.get(self.done).map(|line| line.waker.into())
    }

    /// Goes on from there. `frames` have the steps' tasks.
    #[inline(always)]
    pub fn run(&mut self, stepper: &Stepper, frames: &mut [Frame], tools: &mut Tools) -> Result<Attempt> {
        let mut is_sending = false;
        for Line { instruction, bytes, waker, ends_step } in &mut self.lines[self.done..] {
            let (bytes, transport) = (*bytes, &mut tools.transport);
            match instruction {
                Instruction::Send(result, envelope) => {
                    if transport.send_copy(envelope, stepper.span(*result, bytes), *waker)? {
                        task_of(frames, *waker).await_sends(1);
                        is_sending = true;
                    }
                    if is_sending && *ends_step {
                        return Ok(Attempt::Unusual);
                    }
                }
                Instruction::HoldOff(peer) => transport.hold_off(*peer),
                Instruction::Copy(source, target) => {
                    stepper.span(*target, bytes).copy_from(data!(stepper.peek(source, bytes, transport)));
                    consume(source, transport)?;
                }
                Instruction::Combine([left, right], target) => {
                    let sources = [
                        data!(stepper.peek(left, bytes, transport)),
                        data!(stepper.peek(right, bytes, transport)),
                    ];
                    let reduction = stepper.reduction.expect("only a reduction has two sources");
                    stepper.span(*target, bytes).combine(sources, reduction)?;
                    consume(left, transport)?;
                    consume(right, transport)?;
                }
                Instruction::Pass(shortcut) => {
                    match stepper.pass(task_of(frames, *waker), *shortcut, tools, *waker)? {
                        Attempt::Complete => {}
                        other => return Ok(other),
                    }
                }
            }
            self.done += 1;
        }
        Ok(Attempt::Complete)
    }
}

impl Stepper<'_> {
    #[inline(never)]
    fn pass(
        &self,
        task: &mut Task,
        shortcut: Option<Position>,
        tools: &mut Tools,
        waker: Waker,
    ) -> Result<Attempt> {
        let (bytes, Tools { transport, pass, .. }) = (task.bytes, tools);
        pass.begin(bytes);
        for source in &mut task.sources {
            pass.read(data!(self.peek(source, bytes, transport)));
        }
        task.targets_or(&shortcut).iter().for_each(|target| pass.write(self.span(*target, bytes)));
        task.peers.iter_mut().for_each(|envelope| envelope.label.key.sequence = self.sequence);
        let payload = if task.peers.is_empty() {
            None
        } else {
            // A send that lends its buffer would have to wait for the reader.
            let lasting = task.lasting.map(|position| self.span(position, bytes).unshared());
            Some(transport.reserve(pass, &mut task.peers, lasting)?)
        };
        pass.run(self.reduction)?;
        task.sources.iter().try_for_each(|source| consume(source, transport))?;
        match payload.map_or(Ok(0), |payload| transport.send(&mut task.peers, payload, waker))? {
            0 => Ok(Attempt::Complete),
            open => {
                task.await_sends(open);
                Ok(Attempt::Unusual)
            }
        }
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
fn task_of(frames: &mut [Frame], waker: Waker) -> &mut Task {
    let StepId { frame, step, .. } = waker.into();
    frames[frame].task(step)
}

#[inline(always)]
fn consume(source: &Source, transport: &mut Transport) -> Result<()> {
    if let Source::Peer(envelope, _) = source { transport.consume(envelope) } else { Ok(()) }
}
