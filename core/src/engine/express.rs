//! A short call that is the only one running takes its steps in a fixed order, and reads its packets where they
//! arrive. That spares it all that lets many steps wait at once, which is most of a short call's time.
//!
//! Whenever anything else needs the engine, or something unusual arrives, the call joins the others from the step
//! that it has reached.

use fabcoll_base::Result;

use super::step::Attempt;
use super::{CallId, Driver, Engine};

impl Engine {
    /// Whether one call is running alone, and has got as far as it can without its peers.
    #[inline]
    pub fn has_express_call(&self) -> bool {
        self.express.is_some()
    }

    /// Whether a call would run that way if it were alone.
    pub fn is_short(&self, id: CallId) -> bool {
        self.calls[id].is_short
    }

    /// Takes the express call as far as it can go, and says whether it got further. It looks for each packet up to
    /// `tries` times.
    #[inline(always)]
    pub(super) fn run_express(&mut self, id: CallId, tries: u32) -> Result<bool> {
        let call = &mut self.calls[id];
        let before = call.reached;
        match call.run_express(id, &mut self.tools, tries) {
            Ok(Attempt::Complete) => {
                self.express = None;
                self.motion.count(true);
                call.end(&mut self.tools).map(|()| true)
            }
            Ok(Attempt::NotYet) => Ok(call.reached != before),
            Ok(Attempt::Unusual | Attempt::Sending) => {
                self.leave_express();
                Ok(true)
            }
            Err(error) => Err(error.within(self.describe(id))),
        }
    }

    #[inline(never)]
    pub(super) fn resume_express(&mut self, id: CallId, driver: Driver) -> Result<bool> {
        let may_run = driver == Driver::Program || !self.calls[id].has_user_operator();
        Ok(may_run && self.run_express(id, 1)? || self.tools.transport.poll()?)
    }

    /// Has the express call, if there is one, join the others.
    #[inline(always)]
    pub(super) fn leave_express(&mut self) {
        if let Some(id) = self.express.take() {
            self.enlist(id);
        }
    }

    #[inline(never)]
    fn enlist(&mut self, id: CallId) {
        let call = &mut self.calls[id];
        call.leave_express(self.active.len());
        let running = &mut self.groups.queue(call.queue).running;
        running.push(call.binding.sequence, id);
        running.admit();
        self.active.push(id);
        self.runnable.push_back(id);
    }
}
