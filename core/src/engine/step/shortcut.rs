//! A plan does not overwrite data that it is sending, so in place it puts a result into scratch and then copies it.
//! Most sends are buffered and over by the time of that result, which can then go straight to the output.

use super::{Source, Stage, Task};
use crate::engine::binding::Position;

/// Leads past a step that only copies a result from scratch to the output.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    copy: u32,
    target: Position,
}

impl Task {
    /// Links a resolved step to the only one that waits for it.
    pub fn find_shortcut(tasks: &mut [Self], step: usize, copy: u32) {
        let target = tasks[step].copied_to(&tasks[copy as usize]);
        tasks[step].shortcut = target.map(|target| Shortcut { copy, target });
    }

    fn copied_to(&self, copy: &Self) -> Option<Position> {
        let (&[staged], &[Source::Contiguous(read)], &[target]) =
            (&self.targets[..], &copy.sources[..], &copy.targets[..])
        else {
            return None;
        };
        let is_plain = |task: &Self| task.peers.is_empty() && !task.has_scattered_operand;
        // Any other local source might overlap the target.
        let is_safe =
            |source: &Source| !matches!(source, Source::Contiguous(position) if *position != target);
        let only_copies =
            staged.is_scratch() && staged == read && self.bytes == copy.bytes && target.is_output();
        (only_copies && self.receives && is_plain(self) && is_plain(copy) && self.sources.iter().all(is_safe))
            .then_some(target)
    }

    /// For a step that is ready: the target that it writes in place of its own, if it now fires and is all that
    /// the copy still waits for.
    #[inline(always)]
    pub fn take_shortcut(tasks: &mut [Self], step: u32) -> Option<Position> {
        let task = &tasks[step as usize];
        let Shortcut { copy, target } = task.shortcut.filter(|_| task.stage == Stage::Receiving)?;
        let copy = &mut tasks[copy as usize];
        copy.is_bypassed = copy.blockers == 1;
        copy.is_bypassed.then_some(target)
    }

    /// For steps that run one at a time: that target, if the `next` step is the copy.
    pub fn shortcut_past(&self, next: u8) -> Option<Position> {
        self.shortcut.filter(|shortcut| shortcut.copy == u32::from(next)).map(|shortcut| shortcut.target)
    }
}
