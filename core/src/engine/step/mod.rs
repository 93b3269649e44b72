//! Runs one step on one segment. Once it is [resolved](resolve), it [gathers](gather) its peer sources,
//! [computes](compute) its result and [delivers](deliver) it.

mod compute;
mod deliver;
mod gather;
mod resolve;

use std::ops::Range;

use fabcoll_algorithms::plan::Step;

use self::compute::Sharing;
use self::resolve::{Port, Work};
use super::Links;
use super::binding::{Area, Binding, Spot, View};
use super::header::Envelope;
use super::memory::{CallBuffer, Home, Place};
use super::network::{Incoming, Outgoing, Reach};
use super::node::{Letter, Pending};
use super::plan_cache::Program;
use super::pool::Block;
use crate::Result;

/// Below this a copy through a slot is quicker than waiting for a peer to read a shared buffer.
const WORTH_SHARING: usize = 2 << 10;

/// One step in one segment. When it is complete it is ready to run again.
pub(super) struct Task {
    /// Earlier steps that are not complete.
    pub blockers: u32,
    /// Its operands, among the frame's.
    pub ends: Range<usize>,
    work: Work,
    has_fired: bool,
    /// The result, where it has no other lasting place.
    held: Option<Block>,
}

/// One operand in one segment. It is idle again when its step is complete.
pub(super) struct End {
    port: Port,
    state: State,
    /// For a peer.
    envelope: Envelope,
    /// For a source on this node.
    letter: Letter,
}

#[derive(Clone, Copy)]
enum State {
    Idle,
    /// A source on this node whose letter has not come.
    Expected,
    /// Now it has.
    Received,
    Incoming(Incoming),
    Arrived(Incoming),
    /// A scattered source, packed.
    Packed(Block),
    /// A destination on this node, into whose shared buffer the result goes directly.
    Offered,
    Pending(Pending),
    Outgoing(Outgoing),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Waiting,
    /// It fired, and now waits for its sends.
    Fired,
    Complete,
}

/// Everything that the steps of one segment work with.
pub(super) struct Runner<'a> {
    pub binding: &'a mut Binding,
    pub program: &'a Program,
    pub links: &'a mut Links,
    pub segment: usize,
    pub scratch_block: Option<Block>,
}

impl Task {
    /// Appends the step's operands to `ends`.
    pub fn new(step: &Step, view: View, program: &Program, ends: &mut Vec<End>) -> Self {
        let first = ends.len();
        let work = resolve::resolve(step, view, program, ends);
        Self { blockers: step.waits_for, ends: first..ends.len(), work, has_fired: false, held: None }
    }
}

impl End {
    /// Whether the step waits for this operand's peer.
    pub fn is_awaited(&self) -> bool {
        matches!(self.state, State::Expected | State::Incoming(_) | State::Pending(_) | State::Outgoing(_))
    }
}

impl Runner<'_> {
    /// Takes a step that nothing blocks as far as it can go. `ends` has its sources, then its destinations.
    #[inline(always)]
    pub fn advance(&mut self, step: &Step, task: &mut Task, ends: &mut [End]) -> Result<Outcome> {
        if task.has_fired {
            return Ok(if self.see_through(task, ends)? { Outcome::Complete } else { Outcome::Waiting });
        }
        if task.work.is_void {
            return Ok(Outcome::Complete);
        }
        let (sources, destinations) = ends.split_at_mut(task.work.sources);
        if task.work.receives && !self.gather(&task.work, sources)? {
            return Ok(Outcome::Waiting);
        }
        let mut sharing = Sharing::Nothing;
        if task.work.computes {
            sharing = self.compute(step, task, sources, destinations)?;
        }
        let mut is_open = task.work.sends && self.send(task, destinations, sharing)?;
        is_open |= task.work.receives && self.consume(sources)?;
        // Open sends are first looked at in the next turn; see `Links::holds_long_data`.
        task.has_fired = is_open;
        let is_complete = !is_open && (task.held.is_none() || self.see_through(task, ends)?);
        Ok(if is_complete { Outcome::Complete } else { Outcome::Fired })
    }

    fn view(&self) -> View<'_> {
        View { binding: self.binding, scratch: &self.program.plan.scratch, segment: self.segment }
    }

    #[inline]
    fn place(&self, Spot { area, offset }: Spot) -> Place {
        let (start, home) = match (area, self.scratch_block) {
            (Area::Input, _) => (self.binding.input.start, Home::Input),
            (Area::Scratch, Some(block)) => (block.start, Home::Work(block)),
            // A segment with no scratch block names only empty scratch.
            (Area::Output | Area::Scratch, _) => (self.binding.output.start, Home::Output),
        };
        Place { start: start.wrapping_add(offset), home }
    }

    /// Where the node's other ranks find `spot`, if it is in a shared buffer and long enough to matter.
    #[inline]
    fn shared_offset(&self, spot: Spot, bytes: usize) -> Option<u64> {
        let buffer: &CallBuffer = match spot.area {
            _ if bytes < WORTH_SHARING => return None,
            Area::Input => &self.binding.input,
            Area::Output => &self.binding.output,
            Area::Scratch => return None,
        };
        Some(buffer.shared_at? + spot.offset as u64)
    }

    /// `place` as the fabric can use it, if it can.
    fn reach(&mut self, place: Place, bytes: usize, to_receive: bool) -> Result<Option<Reach>> {
        let (network, memory, _) = self.links.fabric();
        let Binding { input, output, persistent, .. } = self.binding;
        let buffer = match place.home {
            Home::Input => input,
            Home::Output => output,
            Home::Work(block) => return network.reach_work(block, (place.start, bytes), to_receive, memory),
        };
        Ok(network.reach_buffer(buffer, (place.start, bytes), to_receive, *persistent))
    }
}
