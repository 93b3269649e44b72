//! Gets a call ready to start.
//!
//! Programs make the same few calls over and over. So a released call keeps its checked shapes, its plan
//! and its resolved steps, and a call that matches it only attaches its buffers.

use std::sync::Arc;

use fabcoll_algorithms::{Choice, Collective, Selector};
use fabcoll_base::Result;

use super::arguments::{Checker, attach};
use super::description::Call;
use super::plan_cache::{Order, Program};
use super::{CallId, Engine, GroupId};

pub(crate) enum Bound {
    Ready(CallId),
    /// The call has to be bound again, once this plan has been built and [learnt](Engine::learn).
    Unplanned(Box<Order>),
}

impl Engine {
    /// Takes back a released call that differs from this one only in its buffers.
    #[inline(always)]
    pub fn revive(&mut self, group: GroupId, arguments: &Call) -> Option<CallId> {
        self.calls.revive(
            #[inline(always)]
            |call| call.fingerprint.matches(group, arguments),
        )
    }

    /// Checks a call and binds it to its plan.
    pub fn bind_anew(&mut self, group: GroupId, arguments: &Call) -> Result<Bound> {
        let id = self.calls.vacant();
        self.calls[id].forget();
        let bound = self.bind(id, group, arguments);
        match bound {
            Ok(Bound::Ready(_)) => self.calls[id].fingerprint.record(group, arguments),
            _ => self.calls.discard(id),
        }
        bound.map_err(|error| error.within(arguments.name()))
    }

    /// Gives a call that was revived or bound its buffers, after which it can be started.
    ///
    /// # Safety
    /// As for `raw::prepare`, until the call is released.
    #[inline(always)]
    pub unsafe fn attach(&mut self, id: CallId, arguments: &Call, is_persistent: bool) -> Result<()> {
        let call = &mut self.calls[id];
        // SAFETY: the caller's promise.
        if let Err(error) = unsafe { attach(arguments, &mut call.binding) } {
            self.calls.discard(id);
            return Err(error.within(arguments.name()));
        }
        (call.binding.is_persistent, call.has_failed) = (is_persistent, false);
        self.calls.latest = Some(id);
        Ok(())
    }

    fn bind(&mut self, id: CallId, group: GroupId, arguments: &Call) -> Result<Bound> {
        let call = &mut self.calls[id];
        (call.group, call.queue) = match arguments.collective {
            Collective::Sendrecv => {
                (group, self.groups.messages(group, arguments.root, arguments.sends_message()))
            }
            _ => (group, self.groups.get(group).collectives),
        };
        let queue = self.groups.queue(call.queue);
        (call.binding.members, call.binding.rank) = (queue.members.clone(), queue.rank);
        let plans = self.groups.plans(call.queue);
        let mut checker = Checker {
            rank: call.binding.rank,
            size: call.binding.members.len(),
            neighbors: plans.neighbors.as_deref(),
            selector: &self.selector,
            spare: &mut self.spare_blocks,
        };
        let key = checker.bind(arguments, &mut call.binding)?;
        let is_signal = matches!(key.collective, Collective::Barrier | Collective::Sendrecv);
        call.is_empty = key.bytes == 0 && !is_signal && !key.collective.has_private_counts();
        if !call.is_empty {
            match plans.program(key, call.queue, &self.selector) {
                Ok(program) => call.binding.fit(call.program.insert(program), key.element),
                Err(order) => return Ok(Bound::Unplanned(Box::new(order))),
            }
            if arguments.input.iter().chain([&arguments.output]).all(|buffer| buffer.layout.is_none()) {
                call.fit_express(id, &self.tools.transport);
            }
        }
        Ok(Bound::Ready(id))
    }

    /// Takes in the plan that `bind_anew` ordered.
    pub fn learn(&mut self, order: &Order, program: Program) {
        self.tools.transport.counters().plans_built += 1;
        if Arc::ptr_eq(&order.selector, &self.selector) {
            self.groups.plans(order.queue).insert(order, program);
        }
    }

    /// Forgets a call that is not running.
    #[inline(always)]
    pub fn release(&mut self, id: CallId) -> Result<()> {
        let call = &mut self.calls[id];
        call.drop_user_operator();
        let taken_back = call.binding.take_back(&mut self.tools.transport);
        self.calls.release(id);
        taken_back?;
        if self.active.is_empty() && self.life.is_usable() { self.tools.transport.trim() } else { Ok(()) }
    }

    /// Forgets a group, all of whose calls have been released. Its id may then be given to another.
    pub fn release_group(&mut self, group: GroupId) {
        self.calls.forget_group(group);
        self.groups.release(group);
    }

    /// What the call that was prepared last runs as, unless it moves no data.
    pub fn last_choice(&self) -> Option<Choice> {
        let call = &self.calls[self.calls.latest?];
        call.program.as_ref().filter(|_| !call.is_empty).map(|program| program.choice)
    }

    pub fn set_selector(&mut self, selector: Selector) {
        self.selector = Arc::new(selector);
        self.groups.forget_plans();
        self.calls.iter_mut().for_each(|call| call.fingerprint.forget());
    }
}
