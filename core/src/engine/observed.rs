//! What the engine tells a [`Recorder`]. Without one, each hook costs one branch.

use std::time::Instant;

use super::call::OpenCall;
use super::calls::StepId;
use super::{Engine, GroupId};
use crate::observe::{CallName, Recorder, Subject};

impl Engine {
    pub fn set_recorder(&mut self, recorder: Option<Box<Recorder>>) {
        self.tools.recorder = recorder;
    }

    pub fn name_calls(&mut self, group: GroupId, name: &'static str) {
        if let Some(recorder) = &mut self.tools.recorder {
            recorder.name_calls(group, name);
        }
    }

    /// Notes a turn in which nothing moved. `since` is when the first such turn in a row was.
    #[inline(always)]
    pub fn record_spin(&mut self, since: &mut Option<Instant>) {
        if let Some(recorder) = &mut self.tools.recorder {
            recorder.spin(since);
        }
    }

    /// Notes whom the running calls wait for, having got no further from `since` until now.
    pub fn record_idle(&mut self, since: &mut Option<Instant>) {
        if self.tools.recorder.is_some() {
            self.leave_express();
        }
        let Some(recorder) = &mut self.tools.recorder else { return };
        let awaited = self.tools.transport.awaited().filter_map(|awaited| {
            Some((self.calls[StepId::from(awaited.waker).call].binding.signature.collective()?, awaited.peer))
        });
        recorder.idle(since, awaited);
    }
}

impl OpenCall {
    #[cold]
    pub fn record_start(&mut self, recorder: &mut Recorder) {
        recorder.begin_call(&mut self.stopwatch, self.group);
        if self.is_empty {
            self.record_end(recorder);
        }
    }

    #[cold]
    pub fn record_end(&mut self, recorder: &mut Recorder) {
        let binding = &self.binding;
        let Some(collective) = binding.signature.collective() else { return };
        let algorithm =
            self.program.as_ref().filter(|_| !self.is_empty).map(|program| program.choice.algorithm);
        let bytes = if collective.has_private_counts() {
            binding.input.packed_bytes().max(binding.output.packed_bytes()) as u64
        } else {
            binding.signature.bytes() as u64
        };
        let (leader, ranks) = (binding.members[0].job_rank, binding.members.len() as u32);
        let name = CallName { leader, ranks, sequence: binding.sequence };
        recorder.end_call(&mut self.stopwatch, name, Subject { collective, algorithm, bytes });
    }
}
