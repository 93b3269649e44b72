//! One call: runs its plan's phases in turn, each over all segments, a window of them at a time.

use std::sync::Arc;

use fabcoll_algorithms::plan::Portion;
use fabcoll_base::Result;
use fabcoll_transport::{Span, Transport};

use super::Tools;
use super::binding::Binding;
use super::calls::CallId;
use super::fingerprint::Fingerprint;
use super::frame::Frame;
use super::group::{GroupId, QueueId};
use super::plan_cache::Program;
use super::stall::Watch;
use super::step::{Attempt, Runner, Script, Series, Stepper};
use crate::observe::Stopwatch;

/// A call whose frames hold more memory than this is large.
const LARGE_BYTES: usize = 1 << 20;
/// On shared buffers up to this length, an express call with its copies is quicker than waiting for readers.
const WORTH_LENDING: usize = 32 << 10;
/// An express call of several segments waits for only so many turns. In its script a segment waits for later ones,
/// which no plan allows for, so ranks that are out of credits could wait for each other.
const TRAIN_PATIENCE: u32 = 64;

/// Kept for reuse when the call is released, with the room that its parts have grown to.
#[derive(Default)]
pub(super) struct OpenCall {
    pub group: GroupId,
    pub queue: QueueId,
    pub fingerprint: Fingerprint,
    pub binding: Binding,
    pub program: Option<Arc<Program>>,
    /// Whether there is nothing to move, so that starting the call only counts it.
    pub is_empty: bool,
    pub is_running: bool,
    /// Whether the program has started it, and has neither tested it nor waited for it since.
    pub is_left_alone: bool,
    /// Whether the job failed while the call was running.
    pub has_failed: bool,
    /// Its index among the engine's active calls.
    pub place: usize,
    /// Grows whenever the call gets a turn.
    pub advances: u64,
    pub watch: Option<Watch>,
    pub stopwatch: Stopwatch,
    /// Whether it is short enough to be an express call, and what it then does.
    pub is_short: bool,
    pub script: Script,
    /// Whether such a call is one segment that takes no opening and no retiring.
    is_plain: bool,
    is_worth_lending: bool,
    turns_waited: u32,
    is_runnable: bool,
    phase: usize,
    next_segment: usize,
    series: Series,
    /// A ring of at most a window, in which `in_flight` frames from `oldest` on are in use.
    frames: Vec<Frame>,
    oldest: usize,
    in_flight: usize,
}

/// How a call's turn ended.
pub(super) enum Turn {
    /// It has nothing to do until it is woken.
    Waits,
    /// It has room for more segments, but lets the transport and the other calls have their turn first.
    GoesOn,
    Ended,
}

impl OpenCall {
    /// For a call that gets other arguments.
    pub fn forget(&mut self) {
        self.fingerprint.forget();
        self.is_short = false;
        self.series.forget();
        self.frames.iter_mut().for_each(Frame::forget);
    }

    pub fn is_large(&self) -> bool {
        self.frames.first().is_some_and(|frame| frame.bytes() * self.frames.len() > LARGE_BYTES)
    }

    pub fn has_user_operator(&self) -> bool {
        self.binding.reduction.as_ref().is_some_and(|reduction| reduction.is_user_defined())
    }

    /// Comes before its release, while the program still holds the operator.
    #[inline(always)]
    pub fn drop_user_operator(&mut self) {
        if self.has_user_operator() {
            self.binding.reduction = None;
        }
    }

    /// Makes a call that has been admitted runnable.
    #[inline(always)]
    pub fn begin(&mut self, transport: &mut Transport, place: usize) {
        (self.phase, self.next_segment, self.oldest) = (0, 0, 0);
        (self.place, self.is_runnable) = (place, true);
        self.binding.lend(transport);
    }

    /// Tells a step of one thing that it waits for. Returns true if the call has become runnable by that.
    #[inline(always)]
    pub fn wake(&mut self, frame: usize, step: u32) -> bool {
        self.frames[frame].wake(step) && !std::mem::replace(&mut self.is_runnable, true)
    }

    /// Fills the window, runs the steps that are ready, oldest segment first, and retires what is done.
    #[inline(always)]
    pub fn advance(&mut self, id: CallId, tools: &mut Tools) -> Result<Turn> {
        self.advances += 1;
        let Some(program) = self.program.as_deref() else { return Ok(Turn::Ended) };
        let Some(phase) = program.plan.phases.get(self.phase) else { return Ok(Turn::Ended) };
        let relay = program.plan.relay.as_ref().filter(|_| phase.portion == Portion::Lengths);
        let binding = &self.binding;
        let mut runner = Runner::new(binding, program, &phase.steps, tools, id);
        while self.in_flight < program.window && self.next_segment < binding.segments {
            let index = wrap(self.oldest + self.in_flight, program.window);
            if index == self.frames.len() {
                self.frames.push(Frame::default());
            }
            let frame = &mut self.frames[index];
            frame.open(binding, self.in_flight + 1, &mut self.stopwatch, runner.tools)?;
            if let (Some(relay), Some(scratch)) = (relay, frame.scratch) {
                binding.announce(relay, scratch);
            }
            frame.resolve(program, binding, (self.phase, self.next_segment), &mut self.series);
            (self.next_segment, self.in_flight) = (self.next_segment + 1, self.in_flight + 1);
            frame.begin(runner.on(frame.scratch, index))?;
        }
        for turn in 0..self.in_flight {
            let index = wrap(self.oldest + turn, program.window);
            let frame = &mut self.frames[index];
            if frame.has_ready_steps() {
                frame.advance(runner.on(frame.scratch, index))?;
            }
        }
        // Only the oldest retires, so the window also bounds how far ahead a rank can get.
        while self.in_flight > 0 && self.frames[self.oldest].is_done() {
            let frame = &mut self.frames[self.oldest];
            if let (Some(relay), Some(scratch)) = (relay, frame.scratch) {
                self.binding.learn(&program.plan, relay, scratch)?;
            }
            frame.retire(program, &self.binding, &mut self.stopwatch, tools)?;
            (self.oldest, self.in_flight) = (wrap(self.oldest + 1, program.window), self.in_flight - 1);
        }
        while self.in_flight == 0 && self.next_segment == self.binding.segments {
            (self.phase, self.next_segment, self.oldest) = (self.phase + 1, 0, 0);
            let (plan, is_over) = (&program.plan, self.phase == program.plan.phases.len());
            // After the last phase, entering the first readies the call for its next run.
            let next = if is_over { 0 } else { self.phase };
            if plan.relay.is_some() && plan.phases[next].portion != plan.phases[self.phase - 1].portion {
                self.binding.enter(plan, next);
            }
            if is_over {
                return Ok(Turn::Ended);
            }
        }
        self.is_runnable = self.in_flight < program.window && self.next_segment < self.binding.segments;
        Ok(if self.is_runnable { Turn::GoesOn } else { Turn::Waits })
    }

    /// Follows its last turn.
    #[inline(always)]
    pub fn end(&mut self, Tools { transport, recorder, .. }: &mut Tools) -> Result<()> {
        self.is_running = false;
        if let Some(recorder) = recorder {
            self.record_end(recorder);
        }
        if let Some(block) = &self.binding.moves_to_start {
            let output = self.binding.output.span;
            output.part(0, block.len()).copy_from(output.part(block.start, block.len()));
        }
        if self.binding.is_persistent { Ok(()) } else { self.binding.take_back(transport) }
    }
}

/// As an [express](super::express) call, which takes each step in all its segments before the next.
impl OpenCall {
    /// Follows the binding of a call to its plan.
    pub fn fit_express(&mut self, id: CallId, transport: &Transport) {
        let (Some(program), binding) = (self.program.as_deref(), &self.binding) else { return };
        let segments = binding.segments;
        let fits = (1..=program.longest_train()).contains(&segments);
        let Some(order) = program.serial_order.as_ref().filter(|_| fits) else { return };
        let missing = segments.saturating_sub(self.frames.len());
        self.frames.reserve_exact(missing);
        self.frames.extend((0..missing).map(|_| Frame::default()));
        for (segment, frame) in self.frames[..segments].iter_mut().enumerate() {
            frame.resolve(program, binding, (0, segment), &mut self.series);
        }
        self.is_short = self.script.write(id, order, &mut self.frames[..segments], transport);
        self.is_plain = segments == 1 && binding.scratch_bytes == 0 && !binding.divides();
        self.is_worth_lending = binding.input.bytes.max(binding.output.bytes) > WORTH_LENDING;
    }

    /// Readies the call for running that way, unless it cannot or should not.
    #[inline(always)]
    pub fn begin_express(&mut self, tools: &mut Tools) -> Result<bool> {
        if !self.is_short {
            return Ok(false);
        }
        let transport = &mut tools.transport;
        self.binding.lend(transport);
        let Binding { input, output, .. } = &self.binding;
        if self.is_worth_lending && (transport.is_shared(input.span) || transport.is_shared(output.span)) {
            return Ok(false);
        }
        self.turns_waited = 0;
        self.script.begin(self.binding.sequence as u32);
        if !self.is_plain || tools.recorder.is_some() {
            self.open_segments(tools)?;
        }
        Ok(true)
    }

    #[inline(never)]
    fn open_segments(&mut self, tools: &mut Tools) -> Result<()> {
        let (binding, mut frames) = (&self.binding, (1..).zip(&mut self.frames[..self.binding.segments]));
        frames.try_for_each(|(in_flight, frame)| frame.open(binding, in_flight, &mut self.stopwatch, tools))
    }

    /// It looks for each packet up to `tries` times.
    #[inline(never)]
    pub fn run_express(&mut self, tools: &mut Tools, tries: u32) -> Result<Attempt> {
        let Binding { input, output, reduction, sequence, .. } = &self.binding;
        let scratch = if self.is_plain { None } else { self.frames[0].scratch };
        let buffers = [&input.span, &output.span, &scratch.map_or(Span::EMPTY, |block| block.span())];
        let stepper = Stepper { buffers, reduction: reduction.as_ref(), sequence: *sequence as u32, tries };
        let attempt = self.script.run(&stepper, &mut self.frames, tools)?;
        match attempt {
            Attempt::Complete if !self.is_plain || tools.recorder.is_some() => self.retire_segments(tools)?,
            Attempt::NotYet if self.binding.segments > 1 => {
                self.turns_waited += 1;
                if self.turns_waited > TRAIN_PATIENCE {
                    return Ok(Attempt::Unusual);
                }
            }
            _ => {}
        }
        Ok(attempt)
    }

    #[inline(never)]
    fn retire_segments(&mut self, tools: &mut Tools) -> Result<()> {
        let (Some(program), binding) = (self.program.as_deref(), &self.binding) else { return Ok(()) };
        let mut frames = self.frames[..binding.segments].iter_mut();
        frames.try_for_each(|frame| frame.retire(program, binding, &mut self.stopwatch, tools))
    }

    /// Goes on as any other runnable call.
    pub fn leave_express(&mut self, place: usize) {
        let (segments, reached) = (self.binding.segments, self.script.reached());
        if let Some(program) = &self.program
            && let Some(order) = &program.serial_order
        {
            let turn = order.iter().position(|step| reached.is_some_and(|id| id.step == u32::from(*step)));
            for (segment, frame) in self.frames[..segments].iter_mut().enumerate() {
                let is_ahead = reached.is_some_and(|id| segment < id.frame);
                let (done, left) =
                    order.split_at(turn.map_or(order.len(), |turn| turn + usize::from(is_ahead)));
                frame.leave_express(&program.plan.phases[0].steps, done, left);
            }
        }
        (self.phase, self.next_segment, self.oldest, self.in_flight) = (0, segments, 0, segments);
        (self.place, self.is_runnable) = (place, true);
    }
}

/// `index % window` for an index below twice the window, without the division.
#[inline]
fn wrap(index: usize, window: usize) -> usize {
    if index < window { index } else { index - window }
}
