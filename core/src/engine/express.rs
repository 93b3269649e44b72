//! A short call that is the only one running takes its steps in a fixed order, and reads its packets where they
//! arrive. That spares it all that lets many steps wait at once, which is most of a short call's time.
//!
//! Whenever anything else needs the engine, something unusual arrives, or a call of several segments waits long, the
//! call joins the others from the step that it has reached.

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

    #[inline(never)]
    pub(super) fn resume_express(&mut self, id: CallId, driver: Driver) -> Result<bool> {
        let call = &mut self.calls[id];
        if driver == Driver::Program || !call.has_user_operator() {
            let before = call.script.done;
            let attempt = call.run_express(&mut self.tools, 1);
            if call.script.done != before || !matches!(attempt, Ok(Attempt::NotYet)) {
                return self.follow_express(id, attempt).map(|_| true);
            }
        }
        self.tools.transport.poll()
    }

    /// Acts on how far the express call has got, and says whether it is over.
    #[inline(always)]
    pub(super) fn follow_express(&mut self, id: CallId, attempt: Result<Attempt>) -> Result<bool> {
        match attempt {
            Ok(Attempt::Complete) => {
                self.express = None;
                self.motion.count(true);
                self.calls[id].end(&mut self.tools).map(|()| true)
            }
            Ok(Attempt::NotYet) => Ok(false),
            Ok(Attempt::Unusual) => {
                self.leave_express();
                Ok(false)
            }
            Err(error) => Err(error.within(self.describe(id))),
        }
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
