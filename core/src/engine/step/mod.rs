//! Runs one step on one segment. Once it is [resolved](resolve), it receives its peer sources, computes its
//! result in one pass, and sends it.
//!
//! A step tells shared memory from the network only to place its operands and order its posts.

mod express;
mod pack;
mod resolve;
mod series;
mod shortcut;

use fabcoll_algorithms::plan::{Step, Widths};
use fabcoll_base::Result;
use fabcoll_transport::{Block, Envelope, ReceiveId, Span, Waker};

pub(super) use self::express::{Attempt, Script, Stepper};
pub(super) use self::series::Series;
use self::shortcut::Shortcut;
use super::Tools;
use super::binding::{Binding, Position};
use super::calls::{CallId, StepId};
use super::plan_cache::Program;

/// Shorter data holds nothing up for long.
const POSTS_EARLY: usize = 2 << 10;

/// One step in one segment. When it is complete it is ready to run again.
#[derive(Default)]
pub(super) struct Task {
    /// Earlier steps that are not complete.
    pub blockers: u32,
    stage: Stage,
    /// How often the transport has yet to wake it in this stage.
    waits: u32,
    /// The length of every source and every transfer.
    bytes: usize,
    /// Set if it computes from or into an exact sum's accumulators. It then runs as if an operand were scattered.
    widths: Option<Widths>,
    sources: Vec<Source>,
    /// The local destinations that are contiguous.
    targets: Vec<Position>,
    /// The destinations that are peers.
    peers: Vec<Envelope>,
    /// An operand that keeps the result until the step is complete.
    lasting: Option<Position>,
    /// Whether a peer and this rank would read that operand at once, and take its lines from each other.
    is_contended: bool,
    /// A source that can be delivered straight to a target, and how far apart those are in the segments that are alike.
    destination: Option<(usize, Position)>,
    stride: Option<u32>,
    /// A segment in which the step has no data, and is no signal either.
    is_void: bool,
    receives: bool,
    has_scattered_operand: bool,
    has_scattered_target: bool,
    /// Whether the first target is output that nothing in the call reads again.
    is_final: bool,
    /// Holds a result that is to be unpacked, where it has no other place.
    held: Option<Block>,
    shortcut: Option<Shortcut>,
    /// Whether the step before has taken its shortcut past this one, in the present run.
    pub is_bypassed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Idle,
    Receiving,
    Sending,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Source {
    Contiguous(Position),
    /// With its packed copy while the step fires, unless it is the only source.
    Scattered(Option<Block>),
    Peer(Envelope, ReceiveId),
}

/// Everything that the steps of one segment work with.
pub(super) struct Runner<'a> {
    binding: &'a Binding,
    program: &'a Program,
    pub steps: &'a [Step],
    pub tools: &'a mut Tools,
    /// By [`Position::buffer`].
    buffers: [Span; 3],
    id: StepId,
}

impl Task {
    /// Whether it writes a local target as soon as nothing blocks it.
    pub fn copies_at_once(&self) -> bool {
        !self.receives && (self.has_scattered_target || !self.targets.is_empty())
    }

    fn result_bytes(&self) -> usize {
        self.widths.map_or(self.bytes, |widths| widths.result_bytes(self.bytes))
    }

    /// About how much memory it holds.
    pub fn room(&self) -> usize {
        size_of::<Self>()
            + self.sources.capacity() * size_of::<Source>()
            + self.peers.capacity() * size_of::<Envelope>()
    }

    /// Its contiguous targets, or the one that a shortcut leads to.
    #[inline(always)]
    fn targets_or<'a>(&'a self, shortcut: &'a Option<Position>) -> &'a [Position] {
        shortcut.as_ref().map_or(&self.targets, std::slice::from_ref)
    }

    /// Says whether that was the last thing that it waited for.
    #[inline]
    pub fn wake(&mut self) -> bool {
        self.waits -= 1;
        self.waits == 0
    }
}

impl<'a> Runner<'a> {
    #[inline(always)]
    pub fn new(
        binding: &'a Binding,
        program: &'a Program,
        steps: &'a [Step],
        tools: &'a mut Tools,
        call: CallId,
    ) -> Self {
        let buffers = [binding.input.span, binding.output.span, Span::EMPTY];
        Self { binding, program, steps, tools, buffers, id: StepId { call, frame: 0, step: 0 } }
    }

    /// Turns to the frame with this scratch and index.
    #[inline(always)]
    pub fn on(&mut self, scratch: Option<Block>, frame: usize) -> &mut Self {
        (self.buffers[2], self.id.frame) = (scratch.map_or(Span::EMPTY, |block| block.span()), frame);
        self
    }

    #[inline(always)]
    fn span(&self, position: Position, bytes: usize) -> Span {
        self.buffers[position.buffer as usize].part(position.offset, bytes)
    }

    #[inline(always)]
    fn waker(&self, step: u32) -> Waker {
        StepId { step, ..self.id }.into()
    }

    /// Posts the long receives of a step that nothing blocks, and says whether it has. A CTS or an offer would otherwise
    /// queue behind this rank's own data, and direct data would come unexpected.
    #[inline(always)]
    pub fn post_early(&mut self, step: u32, task: &mut Task) -> Result<bool> {
        if task.receives && task.bytes >= POSTS_EARLY { self.post_long(step, task) } else { Ok(false) }
    }

    /// A receive of offloaded data is posted in its turn, after the sends that the plan lists before it. The provider may
    /// fetch the data as it is posted, while the peer has nothing to fetch, and the two would go on taking turns.
    #[inline(never)]
    fn post_long(&mut self, step: u32, task: &mut Task) -> Result<bool> {
        let is_urgent = |source: &Source| matches!(source, Source::Peer(from, _) if !self.tools.transport.is_offloaded(from));
        if task.sources.iter().any(is_urgent) { self.receive(step, task).map(|()| true) } else { Ok(false) }
    }

    /// Takes a step that is ready as far as it can go, and says whether it is complete.
    #[inline(always)]
    pub fn advance(&mut self, step: u32, segment: usize, tasks: &mut [Task]) -> Result<bool> {
        let shortcut = Task::take_shortcut(tasks, step);
        let task = &mut tasks[step as usize];
        if task.stage == Stage::Idle && task.receives {
            return self.receive(step, task).map(|()| false);
        }
        if task.stage != Stage::Sending && !task.is_void && !std::mem::take(&mut task.is_bypassed) {
            task.waits = match task.has_scattered_operand {
                false => self.fire::<false>(step, segment, task, shortcut)?,
                true => self.fire_scattered(step, segment, task)?,
            };
            if task.waits > 0 {
                task.stage = Stage::Sending;
                return Ok(false);
            }
        }
        if let Some(block) = task.held.take() {
            self.tools.transport.give_back(block);
        }
        task.stage = Stage::Idle;
        Ok(true)
    }

    #[inline(always)]
    fn receive(&mut self, step: u32, task: &mut Task) -> Result<()> {
        let waker = self.waker(step);
        // The output of a reduce_scatterv may be a block of its input.
        let may_be_read = task.sources.len() > 1 && self.binding.input.meets(&self.binding.output);
        task.stage = Stage::Receiving;
        for (index, source) in task.sources.iter_mut().enumerate() {
            if let Source::Peer(envelope, id) = source {
                let destination =
                    task.destination.filter(|(delivered, _)| *delivered == index && !may_be_read);
                let destination = destination.map(|(_, position)| self.span(position, task.bytes));
                envelope.label.key.sequence = self.binding.sequence as u32;
                *id = self.tools.transport.receive(
                    envelope,
                    destination,
                    destination.and(task.stride),
                    waker,
                )?;
                task.waits += 1;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn fire_scattered(&mut self, step: u32, segment: usize, task: &mut Task) -> Result<u32> {
        self.fire::<true>(step, segment, task, None)
    }

    /// Computes and sends the result of a step whose sources have all arrived. Returns how often it will be woken.
    #[inline(always)]
    fn fire<const IS_SCATTERED: bool>(
        &mut self,
        step: u32,
        segment: usize,
        task: &mut Task,
        shortcut: Option<Position>,
    ) -> Result<u32> {
        let (bytes, waker) = (task.bytes, self.waker(step));
        if IS_SCATTERED {
            self.pack(step, segment, task)?;
        }
        if !task.targets.is_empty() {
            self.tools.transport.poll_before(bytes)?;
        }

        self.tools.pass.begin(bytes);
        // The latest source, which is the result if there is no other.
        let mut read = None;
        for source in &task.sources {
            let span = match *source {
                Source::Contiguous(position) => self.span(position, bytes),
                Source::Scattered(Some(packed)) => packed.front(bytes),
                Source::Scattered(None) => continue,
                Source::Peer(_, id) => self.tools.transport.data(id)?,
            };
            self.tools.pass.read(*read.insert(span));
        }
        let bytes = if IS_SCATTERED { task.result_bytes() } else { bytes };
        if let Some(widths) = task.widths.filter(|_| IS_SCATTERED) {
            self.tools.pass.resize_result(widths);
        }
        // An output too large for the cache would only be fetched in order to be overwritten.
        let mut streams = task.is_final && self.tools.transport.streams(self.binding.output.bytes);
        let mut lasting = task.lasting;
        if streams && self.tools.transport.prefers_output(&task.peers) {
            lasting = task.targets.first().copied();
        }
        for &position in task.targets_or(&shortcut) {
            let target = self.span(position, bytes);
            if std::mem::take(&mut streams) {
                self.tools.pass.stream(target)
            } else {
                self.tools.pass.write(target)
            }
        }
        let held = task.held.filter(|_| IS_SCATTERED).map(|block| block.front(bytes));
        held.inspect(|held| self.tools.pass.write(*held));
        let lasting = held.or(lasting.map(|position| self.span(position, bytes)));
        let lasting = if task.is_contended { lasting.map(Span::unshared) } else { lasting };

        let Tools { transport, pass, .. } = &mut *self.tools;
        task.peers.iter_mut().for_each(|envelope| envelope.label.key.sequence = self.binding.sequence as u32);
        let payload = if task.peers.is_empty() {
            None
        } else {
            Some(transport.reserve(pass, &mut task.peers, lasting)?)
        };
        if IS_SCATTERED {
            self.run_scattered(step, segment, task, lasting.or(read))?;
        } else {
            pass.run(self.binding.reduction.as_ref())?;
        }

        let mut waits = 0;
        for source in &task.sources {
            if let Source::Peer(_, id) = *source {
                waits += u32::from(self.tools.transport.release(id, waker)?);
            }
        }
        Ok(waits
            + payload.map_or(Ok(0), |payload| self.tools.transport.send(&mut task.peers, payload, waker))?)
    }
}
