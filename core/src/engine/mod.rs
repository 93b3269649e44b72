//! The one executor that runs every plan.
//!
//! A call is checked and bound to a cached plan (`prepare`), and then advanced (`call`) a segment (`frame`) and
//! a step (`step`) at a time. A step runs only when the transport has woken it, so a turn costs what has
//! happened and not what is open. Nothing here waits, sleeps or locks: that is left to `job`.
//!
//! A short call usually follows a computation that has emptied the caches, so its time goes into fetching
//! code. What such a call runs is therefore inlined into few functions, and all else kept out.

mod arguments;
mod average;
mod binding;
mod call;
mod calls;
mod description;
mod express;
mod fingerprint;
mod frame;
mod group;
mod life;
mod observed;
mod plan_cache;
mod prepare;
mod queue;
mod stall;
mod step;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use fabcoll_algorithms::Selector;
use fabcoll_base::{Error, Result};
use fabcoll_transport::{Pass, Transport};

use self::call::Turn;
pub(crate) use self::calls::CallId;
use self::calls::{Calls, StepId};
pub use self::description::{Buffer, Call, Counts};
use self::group::QueueId;
pub(crate) use self::group::{GroupId, Groups, later};
use self::life::Life;
pub(crate) use self::prepare::Bound;
use self::stall::{Motion, Pace};
pub(crate) use self::stall::{Patience, Stall};
use crate::observe::Recorder;

/// How often, in calls, a rank looks for messages that no call will ever claim. That is soon enough
/// to remember the call that they were meant for, and so to say what differed.
const AUDIT_INTERVAL: u64 = queue::HISTORY as u64 / 2;

pub(crate) struct Engine {
    /// In the job.
    rank: usize,
    pub groups: Groups,
    pub selector: Arc<Selector>,
    tools: Tools,
    calls: Calls,
    /// The call that is running alone, outside the lists below and its queue's.
    express: Option<CallId>,
    /// The running calls that their queues' windows have admitted.
    active: Vec<CallId>,
    /// Those that have something to do, oldest first.
    runnable: VecDeque<CallId>,
    spare_blocks: Vec<Vec<Range<usize>>>,
    motion: Motion,
    pace: Pace,
    life: Life,
}

/// What steps work with, apart from their own call.
struct Tools {
    transport: Transport,
    pass: Pass,
    recorder: Option<Box<Recorder>>,
}

/// Which thread gives the calls their turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Program,
    /// It leaves alone the calls that would run the program's own operators.
    Watchdog,
}

impl Engine {
    pub fn new(rank: usize, transport: Transport, selector: Selector) -> Self {
        Self {
            rank,
            groups: Groups::default(),
            selector: Arc::new(selector),
            tools: Tools { transport, pass: Pass::default(), recorder: None },
            calls: Calls::default(),
            express: None,
            active: Vec::new(),
            runnable: VecDeque::new(),
            spare_blocks: Vec::new(),
            motion: Motion::default(),
            pace: Pace::default(),
            life: Life::default(),
        }
    }

    #[inline]
    pub fn transport(&mut self) -> &mut Transport {
        &mut self.tools.transport
    }

    /// Numbers a call that is not running, and lets `progress` run it. An express call goes as far as it can at
    /// once, looking for each packet up to `tries` times. Says whether it has got to its end.
    #[inline(always)]
    pub fn start(&mut self, id: CallId, tries: u32) -> Result<bool> {
        let is_alone = self.is_idle();
        let call = &mut self.calls[id];
        let sequence = self.groups.number(call.queue, call.binding.signature);
        (call.binding.sequence, call.has_failed, call.is_running) = (sequence, false, !call.is_empty);
        if let Some(recorder) = &mut self.tools.recorder {
            call.record_start(recorder);
        }
        let is_audit_due = sequence % AUDIT_INTERVAL == AUDIT_INTERVAL - 1;
        if is_alone && !is_audit_due && call.begin_express(&mut self.tools)? {
            self.express = Some(id);
            let attempt = call.run_express(&mut self.tools, tries);
            let is_over = self.follow_express(id, attempt)?;
            if self.tools.transport.needs_upkeep() {
                self.poll_network()?;
            }
            return Ok(is_over);
        }
        self.start_among_others(id, is_audit_due).map(|()| false)
    }

    #[inline(never)]
    fn start_among_others(&mut self, id: CallId, is_audit_due: bool) -> Result<()> {
        self.leave_express();
        let call = &self.calls[id];
        if call.is_running {
            let queue = call.queue;
            self.groups.queue(queue).running.push(call.binding.sequence, id);
            self.admit(queue);
        }
        if is_audit_due { self.audit() } else { Ok(()) }
    }

    #[inline(always)]
    fn admit(&mut self, queue: QueueId) {
        let running = &mut self.groups.queue(queue).running;
        while let Some(id) = running.admit() {
            self.calls[id].begin(&mut self.tools.transport, self.active.len());
            self.active.push(id);
            self.runnable.push_back(id);
        }
    }

    /// Gives a turn to the calls that have something to do, and says whether anything happened.
    #[inline]
    pub fn progress(&mut self, driver: Driver) -> Result<bool> {
        if !self.life.is_usable() {
            return Ok(false);
        }
        if let Some(id) = self.express {
            return self.resume_express(id, driver);
        }
        let mut moved = !self.runnable.is_empty() && self.run(driver)?;
        let transport = &mut self.tools.transport;
        if self.active.is_empty() {
            return Ok(moved | (transport.needs_upkeep() && transport.poll_network()?));
        }
        if transport.woken().is_empty() || !self.runnable.is_empty() {
            moved |= transport.poll().map_err(|error| self.explain(error))?;
        }
        if !self.tools.transport.woken().is_empty() {
            self.wake();
            self.run(driver)?;
            moved = true;
        }
        self.motion.count(moved);
        Ok(moved)
    }

    #[inline(always)]
    fn wake(&mut self) {
        for waker in self.tools.transport.woken().drain(..) {
            let StepId { call, frame, step } = waker.into();
            if self.calls[call].wake(frame, step) {
                self.runnable.push_back(call);
            }
        }
    }

    #[inline(never)]
    fn run(&mut self, driver: Driver) -> Result<bool> {
        let mut moved = false;
        for _ in 0..self.runnable.len() {
            let Some(id) = self.runnable.pop_front() else { break };
            let call = &mut self.calls[id];
            if driver == Driver::Watchdog && call.has_user_operator() {
                self.runnable.push_back(id);
                continue;
            }
            moved = true;
            match call.advance(id, &mut self.tools) {
                Ok(Turn::Waits) => {}
                Ok(Turn::GoesOn) => self.runnable.push_back(id),
                Ok(Turn::Ended) => self.finish(id)?,
                Err(error) => return Err(error.within(self.describe(id))),
            }
        }
        Ok(moved)
    }

    #[inline(always)]
    fn finish(&mut self, id: CallId) -> Result<()> {
        let call = &mut self.calls[id];
        let (queue, place) = (call.queue, call.place);
        let ended = call.end(&mut self.tools);
        self.active.swap_remove(place);
        if let Some(&moved) = self.active.get(place) {
            self.calls[moved].place = place;
        }
        self.groups.queue(queue).running.remove(id);
        self.admit(queue);
        self.motion.count(true);
        ended
    }

    /// Drives the network although no call may be running, and says whether anything happened.
    pub fn poll_network(&mut self) -> Result<bool> {
        if self.life.is_usable() {
            self.tools.transport.poll_network().map_err(|error| self.explain(error))
        } else {
            Ok(false)
        }
    }

    #[inline]
    pub fn is_running(&self, id: CallId) -> bool {
        self.calls[id].is_running
    }

    /// Whether no call is running, and no failure is being looked into.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.express.is_none() && self.active.is_empty() && !self.is_failing()
    }

    /// Says which call an error of the transport's is about, if that is known.
    #[cold]
    fn explain(&mut self, error: Error) -> Error {
        match self.tools.transport.culprit() {
            Some(waker) => error.within(self.describe(StepId::from(waker).call)),
            None => error,
        }
    }

    /// A running call, in words.
    #[cold]
    fn describe(&mut self, id: CallId) -> String {
        let call = &self.calls[id];
        self.groups.queue(call.queue).describe(call.binding.sequence, call.binding.signature)
    }
}
