//! Finds out which of a step's segments are alike, so that the transport can treat them as one.

use fabcoll_algorithms::plan::{Operand, Step};

use crate::engine::binding::View;
use crate::engine::plan_cache::Program;

/// The steps of one phase of a call.
#[derive(Default)]
pub(in crate::engine) struct Series {
    phase: Option<usize>,
    /// Empty if nothing would gain by it.
    steps: Vec<Alike>,
}

/// A step's first segments, as far as they have one length.
#[derive(Clone, Copy, Default)]
pub(in crate::engine) struct Alike {
    pub segments: usize,
    /// How far apart their destinations are, if no other step comes before it.
    pub stride: Option<u32>,
}

impl Series {
    pub fn forget(&mut self) {
        self.phase = None;
    }

    pub fn measure(&mut self, program: &Program, phase: usize, view: View) {
        if self.phase.replace(phase) != Some(phase) {
            self.steps.clear();
            if program.uses_network && view.binding.segments > 1 {
                self.steps.extend(program.plan.phases[phase].steps.iter().map(|step| alike(step, view)));
            }
        }
    }

    pub fn of(&self, step: usize) -> Alike {
        self.steps.get(step).copied().unwrap_or_default()
    }
}

/// No block grows from one segment to the next, so in segments of one length all have the same blocks.
fn alike(step: &Step, view: View) -> Alike {
    let bytes = |segment| View { segment, ..view }.bytes(step.extent());
    let (first, mut segments, mut most) = (bytes(0), 1, view.binding.segments);
    while segments < most {
        let middle = (segments + most).div_ceil(2);
        (segments, most) = if bytes(middle - 1) == first { (middle, most) } else { (segments, middle - 1) };
    }
    let destination = |segment| {
        let mut locals = step.destinations.iter().filter_map(Operand::local);
        locals
            .find_map(|spans| View { segment, ..view }.locate(spans))
            .filter(|position| position.is_output())
    };
    let is_free = step.waits_for == 0 && segments > 1;
    let stride = || u32::try_from(destination(1)?.offset - destination(0)?.offset).ok();
    Alike { segments, stride: is_free.then(stride).flatten() }
}
