//! One segment on its way through one phase of a plan.

use fabcoll_algorithms::plan::Step;
use fabcoll_base::Result;
use fabcoll_transport::Block;

use super::Tools;
use super::binding::{Binding, View};
use super::plan_cache::Program;
use super::step::{Runner, Series, Task};
use crate::observe::Stopwatch;

/// Reused from segment to segment and from call to call, so that it soon stops allocating.
#[derive(Default)]
pub(super) struct Frame {
    pub scratch: Option<Block>,
    /// The phase and segment that `tasks` were resolved for. A repeated call finds them as it needs them.
    resolved: Option<(usize, usize)>,
    /// One for each step.
    tasks: Vec<Task>,
    /// The steps that wait for no other. Those that copy come last, so that transfers are under way meanwhile.
    first: Vec<u32>,
    /// The steps that can get further.
    ready: Vec<u32>,
    incomplete: usize,
}

impl Frame {
    /// Readies it for a phase and a segment.
    #[inline(always)]
    pub fn resolve(&mut self, program: &Program, binding: &Binding, at: (usize, usize), series: &mut Series) {
        if self.resolved != Some(at) {
            self.resolve_anew(program, binding, at, series);
        }
    }

    #[inline(never)]
    fn resolve_anew(
        &mut self,
        program: &Program,
        binding: &Binding,
        (phase, segment): (usize, usize),
        series: &mut Series,
    ) {
        self.resolved = Some((phase, segment));
        let steps = &program.plan.phases[phase].steps;
        self.tasks.resize_with(steps.len(), Task::default);
        let view = View { binding, scratch: &program.plan.scratch, segment };
        series.measure(program, phase, view);
        for (index, step) in steps.iter().enumerate() {
            self.tasks[index].resolve(step, view, program, series.of(index));
        }
        for (index, step) in steps.iter().enumerate() {
            if let [only] = step.unblocks[..] {
                Task::find_shortcut(&mut self.tasks, index, only);
            }
            if let [task, next, ..] = &mut self.tasks[index..] {
                task.find_contention(next);
            }
        }
        self.first.clear();
        for copies in [false, true] {
            let is_due = |(_, task): &(u32, &Task)| task.blockers == 0 && task.copies_at_once() == copies;
            self.first.extend((0..).zip(&self.tasks).filter(is_due).map(|(step, _)| step));
        }
    }

    /// Starts a segment's life, as one of so many that are `in_flight`.
    #[inline(always)]
    pub fn open(
        &mut self,
        binding: &Binding,
        in_flight: usize,
        stopwatch: &mut Stopwatch,
        Tools { transport, recorder, .. }: &mut Tools,
    ) -> Result<()> {
        if binding.scratch_bytes > 0 {
            self.scratch = Some(transport.scratch(binding.scratch_bytes)?);
        }
        if let Some(recorder) = recorder {
            recorder.begin_segment(stopwatch);
        }
        let widest = &mut transport.counters().widest_window;
        *widest = (*widest).max(in_flight as u64);
        Ok(())
    }

    /// Ends it, once all its steps are complete.
    #[inline(always)]
    pub fn retire(
        &mut self,
        program: &Program,
        binding: &Binding,
        stopwatch: &mut Stopwatch,
        Tools { transport, recorder, .. }: &mut Tools,
    ) -> Result<()> {
        let (phase, segment) = self.resolved.unwrap_or_default();
        if let Some(block) = self.scratch.take() {
            transport.give_back(block);
        }
        if binding.divides() && phase + 1 == program.plan.phases.len() {
            binding.divide(program, segment, transport)?;
        }
        if let Some(recorder) = recorder {
            recorder.end_segment(stopwatch, phase, segment);
        }
        Ok(())
    }

    /// For a frame whose call gets other arguments.
    pub fn forget(&mut self) {
        self.resolved = None;
    }

    /// About how much memory the frame holds.
    pub fn bytes(&self) -> usize {
        self.tasks.iter().map(Task::room).sum()
    }

    #[inline(always)]
    pub fn begin(&mut self, runner: &mut Runner) -> Result<()> {
        self.incomplete = self.tasks.len();
        (0..self.first.len()).try_for_each(|turn| self.unblock(self.first[turn], runner))
    }

    #[inline(always)]
    fn unblock(&mut self, step: u32, runner: &mut Runner) -> Result<()> {
        if !runner.post_early(step, &mut self.tasks[step as usize])? {
            self.ready.push(step);
        }
        Ok(())
    }

    /// Says whether the step now has all that it waited for.
    #[inline(always)]
    pub fn wake(&mut self, step: u32) -> bool {
        let is_ready = self.tasks[step as usize].wake();
        if is_ready {
            self.ready.push(step);
        }
        is_ready
    }

    #[inline]
    pub fn has_ready_steps(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.incomplete == 0
    }

    /// Runs the steps that are ready, and those that they unblock.
    #[inline(always)]
    pub fn advance(&mut self, runner: &mut Runner) -> Result<()> {
        let (mut turn, segment) = (0, self.resolved.unwrap_or_default().1);
        while let Some(&index) = self.ready.get(turn) {
            turn += 1;
            if !runner.advance(index, segment, &mut self.tasks)? {
                continue;
            }
            let step = &runner.steps[index as usize];
            self.tasks[index as usize].blockers = step.waits_for;
            self.incomplete -= 1;
            for &next in &step.unblocks {
                self.tasks[next as usize].blockers -= 1;
                if self.tasks[next as usize].blockers == 0 {
                    self.unblock(next, runner)?;
                }
            }
        }
        self.ready.clear();
        Ok(())
    }
}

/// A frame of an [express](super::express) call.
impl Frame {
    #[inline(always)]
    pub fn task(&mut self, step: u32) -> &mut Task {
        &mut self.tasks[step as usize]
    }

    /// Goes on as any other frame, with the steps `done` complete.
    pub fn leave_express(&mut self, steps: &[Step], done: &[u8], left: &[u8]) {
        for step in done.iter().map(|index| &steps[*index as usize]) {
            step.unblocks.iter().for_each(|next| self.tasks[*next as usize].blockers -= 1);
        }
        done.iter().for_each(|index| self.tasks[*index as usize].blockers = steps[*index as usize].waits_for);
        if let ([.., last], [next, ..]) = (done, left) {
            self.tasks[*next as usize].is_bypassed =
                self.tasks[*last as usize].shortcut_past(*next).is_some();
        }
        let is_ready = |task: &Task| task.blockers == 0 && !task.is_sending();
        self.ready.extend(
            left.iter()
                .filter(|index| is_ready(&self.tasks[**index as usize]))
                .map(|index| u32::from(*index)),
        );
        self.incomplete = left.len();
    }
}
