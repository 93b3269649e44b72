//! Gets a call ready to start.
//!
//! Programs make the same few calls over and over. So a released call keeps its checked shapes, its plan
//! and its resolved steps, and a call that matches it only attaches its buffers.

use fabcoll_algorithms::{Choice, Selector};

use super::arguments::{Checker, attach};
use super::call::OpenCall;
use super::fingerprint::Outline;
use super::{CallId, Engine, GroupId};
use crate::raw::Call;
use crate::{Collective, Result};

/// How many released calls a new one is compared with.
const REMEMBERED: usize = 16;

impl Engine {
    /// Checks a call and binds it to its plan.
    ///
    /// # Safety
    /// As for [`raw::prepare`](crate::raw::prepare), until the call is released.
    #[inline(always)]
    pub unsafe fn prepare(&mut self, group: GroupId, arguments: &Call, persistent: bool) -> Result<CallId> {
        let outline = Outline::of(arguments, (group, self.groups.get(group).first_sequence));
        let is_same = |id: &CallId| self.calls[id.0].fingerprint.matches(&outline, arguments);
        let id = match self.released.iter().rev().take(REMEMBERED).position(is_same) {
            Some(0) => self.released.pop().expect("the list holds the call that matched"),
            Some(age) => self.released.remove(self.released.len() - 1 - age),
            None => self.bind_anew(group, arguments, outline)?,
        };
        let call = &mut self.calls[id.0];
        if let Err(error) = attach(arguments, &mut call.binding) {
            self.released.push(id);
            return Err(error.within(arguments.collective));
        }
        (call.binding.persistent, call.has_failed) = (persistent, false);
        if !self.links.memory.shared.is_empty() {
            self.links.memory.recognise(&mut call.binding.input);
            self.links.memory.recognise(&mut call.binding.output);
        }
        self.latest = Some(id);
        Ok(id)
    }

    #[inline(never)]
    fn bind_anew(&mut self, group: GroupId, arguments: &Call, outline: Outline) -> Result<CallId> {
        // A large call's room is taken over first, so that only one such is kept.
        let large = self.released.iter().rev().take(REMEMBERED).position(|id| self.calls[id.0].is_large());
        let large = large.map(|age| self.released.len() - 1 - age);
        let id = match large.or(self.released.len().checked_sub(REMEMBERED)) {
            Some(index) => self.released.remove(index),
            None => {
                self.calls.push(OpenCall::default());
                CallId(self.calls.len() - 1)
            }
        };
        self.calls[id.0].forget();
        if let Err(error) = self.bind(id, group, arguments) {
            self.released.push(id);
            return Err(error.within(arguments.collective));
        }
        self.calls[id.0].fingerprint.record(outline, arguments);
        Ok(id)
    }

    fn bind(&mut self, id: CallId, group_id: GroupId, arguments: &Call) -> Result<()> {
        let (call, group) = (&mut self.calls[id.0], self.groups.get(group_id));
        let mut checker =
            Checker { rank: group.rank, size: group.members.len(), spare: &mut self.spare_blocks };
        let key = checker.bind(arguments, &mut call.binding)?;
        call.group = group_id;
        call.is_empty =
            key.bytes == 0 && key.collective != Collective::Barrier && !key.collective.has_private_counts();
        if call.is_empty {
            return Ok(());
        }
        (call.binding.members, call.binding.rank) = (group.members.clone(), group.rank);
        let plans = self.groups.plans(group_id);
        let program = plans.program(&key, &self.selector, &mut self.links.counters.plans_built)?;
        call.binding.fit(call.program.insert(program), key.element);
        Ok(())
    }

    /// Forgets a call that is not running.
    #[inline(always)]
    pub fn release(&mut self, id: CallId) -> Result<()> {
        self.released.push(id);
        let binding = &mut self.calls[id.0].binding;
        binding.reduction = None;
        self.links.unregister(binding)?;
        if self.running.is_empty() { self.links.trim() } else { Ok(()) }
    }

    /// What the call that was prepared last runs as, unless it moves no data.
    pub fn last_choice(&self) -> Option<Choice> {
        let call = &self.calls[self.latest?.0];
        call.program.as_ref().filter(|_| !call.is_empty).map(|program| program.choice)
    }

    pub fn set_selector(&mut self, selector: Selector) {
        self.selector = selector;
        self.groups.forget_plans();
        self.calls.iter_mut().for_each(|call| call.fingerprint.forget());
    }
}
