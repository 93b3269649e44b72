//! One segment on its way through one phase of a plan.

use fabcoll_algorithms::plan::{Step, Transfer};

use super::binding::{Binding, View};
use super::plan_cache::Program;
use super::pool::Block;
use super::step::{End, Outcome, Runner, Task};
use crate::Result;

/// Reused from segment to segment and from call to call, so that it soon stops allocating.
#[derive(Default)]
pub(super) struct Frame {
    pub segment: usize,
    pub scratch_block: Option<Block>,
    /// The phase and segment that `tasks` were resolved for. A repeated call finds them as it needs them.
    resolved: Option<(usize, usize)>,
    /// One for each step.
    tasks: Vec<Task>,
    ends: Vec<End>,
    /// The steps that wait for no other.
    first: Vec<u32>,
    /// The steps that nothing blocks and that are not complete.
    active: Vec<u32>,
}

impl Frame {
    #[inline]
    pub fn begin(&mut self, program: &Program, binding: &Binding, phase: usize, segment: usize) {
        if self.resolved != Some((phase, segment)) {
            self.resolve(program, binding, phase, segment);
        }
        for &step in &self.first {
            self.active.push(step);
        }
    }

    /// Follows `begin`.
    #[inline(never)]
    pub fn make_offers(&mut self, runner: &mut Runner) {
        for task in self.first.iter().map(|&step| &self.tasks[step as usize]) {
            runner.offer_early(task, &mut self.ends[task.ends.clone()]);
        }
    }

    #[inline(never)]
    fn resolve(&mut self, program: &Program, binding: &Binding, phase: usize, segment: usize) {
        (self.segment, self.resolved) = (segment, Some((phase, segment)));
        self.tasks.clear();
        self.ends.clear();
        self.first.clear();
        let view = View { binding, scratch: &program.plan.scratch, segment };
        for (index, step) in program.plan.phases[phase].steps.iter().enumerate() {
            self.tasks.push(Task::new(step, view, program, &mut self.ends));
            if step.waits_for == 0 {
                self.first.push(index as u32);
            }
        }
    }

    /// For a frame whose call gets other arguments.
    pub fn forget(&mut self) {
        self.resolved = None;
    }

    /// About how much memory the frame holds.
    pub fn bytes(&self) -> usize {
        self.ends.capacity() * size_of::<End>() + self.tasks.capacity() * size_of::<Task>()
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.active.is_empty()
    }

    /// Gives each active step a turn, and says whether any got further.
    #[inline(always)]
    pub fn advance(&mut self, steps: &[Step], runner: &mut Runner) -> Result<bool> {
        let (mut turn, mut kept, mut moved) = (0, 0, false);
        while let Some(&index) = self.active.get(turn) {
            turn += 1;
            let (step, task) = (&steps[index as usize], &mut self.tasks[index as usize]);
            let outcome = runner.advance(step, task, &mut self.ends[task.ends.clone()])?;
            moved |= outcome != Outcome::Waiting;
            if outcome != Outcome::Complete {
                self.active[kept] = index;
                kept += 1;
                continue;
            }
            task.blockers = step.waits_for;
            for &next in &step.unblocks {
                let task = &mut self.tasks[next as usize];
                task.blockers -= 1;
                if task.blockers == 0 {
                    self.active.push(next);
                }
            }
        }
        self.active.truncate(kept);
        Ok(moved)
    }

    /// The transfers that active steps are waiting for.
    pub fn awaited<'a>(&'a self, steps: &'a [Step]) -> impl Iterator<Item = Transfer> + 'a {
        self.active.iter().flat_map(|&index| {
            let ends = &self.ends[self.tasks[index as usize].ends.clone()];
            let awaited = steps[index as usize].operands().zip(ends).filter(|(_, end)| end.is_awaited());
            awaited.filter_map(|(operand, _)| operand.transfer())
        })
    }
}
