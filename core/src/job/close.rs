//! Leaving a job cleanly.
//!
//! The ranks count their messages until all that were sent have arrived. If some stay in the fabric, rank 0 warns.

use std::time::{Duration, Instant};

use fabcoll_base::system::float::with_default_environment;

use super::{Job, catch_bug};
use crate::engine::{Engine, GroupId};
use crate::observe::ending::Ending;
use crate::{Error, ErrorKind, Result};

/// Between two counts of the packets in flight, at first and at most.
const COUNT_INTERVALS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(100));

impl Job {
    /// Frees a communicator's group. The last one closes the job.
    pub fn leave(&self, group: GroupId) -> Result<()> {
        if !self.process.is_current() {
            return Ok(());
        }
        if std::thread::panicking() {
            self.abort(Error::panicked());
        }
        let mut engine = self.lock();
        if engine.groups.count() > 1 {
            engine.release_group(group);
            drop(engine);
            return self.report_failure();
        }
        drop(engine);
        self.close()
    }

    /// Returns the job's failure, unless a call has.
    pub fn report_failure(&self) -> Result<()> {
        if !self.process.is_current() {
            return Ok(());
        }
        self.await_verdict(self.lock()).take_unreported().map_or(Ok(()), Err)
    }

    /// Waits until every rank is closing, and closes the endpoint and the control channel.
    ///
    /// An error that a call has already returned is not returned again.
    pub fn close(&self) -> Result<()> {
        if !self.process.is_current() {
            return Ok(());
        }
        let mut engine = self.lock();
        engine.leave_none_alone();
        let mut engine = self.wait_until(engine, Engine::is_idle);
        if engine.begin_closing() {
            drop(engine);
            let closed = catch_bug(|| with_default_environment(|| self.say_goodbye())).flatten();
            engine = self.lock();
            self.settle(&mut engine, closed);
        }
        let failure = self.await_verdict(engine).take_unreported();
        self.publish_if_failed();
        failure.map_or(Ok(()), Err)
    }

    fn say_goodbye(&self) -> Result<()> {
        self.await_all_packets()?;
        self.observer().inspect(|observer| observer.publish(&self.control, Ending::Closed));
        // After this barrier, no rank has found any such thing.
        self.control.barrier(&mut || self.serve_peers())?;
        self.lock().close()?;
        self.control.close()
    }

    /// Waits until every rank is closing, and all that was ever sent has arrived.
    fn await_all_packets(&self) -> Result<()> {
        let (mut interval, mut since, mut has_warned) = (COUNT_INTERVALS.0, None, false);
        loop {
            let balance = self.lock().transport().packet_balance();
            let in_flight = self.control.sum(balance, &mut || self.serve_peers())?;
            while self.lock().poll_network()? {}
            // What is left over now was never wanted.
            self.lock().audit()?;
            if in_flight == 0 {
                return Ok(());
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            let report = || {
                format!(
                    "rank {} has waited {waited:.1?} in close for {in_flight} messages that are still in the fabric",
                    self.rank
                )
            };
            if self.patience.timeout.is_some_and(|timeout| waited >= timeout) {
                return Err(Error::new(
                    ErrorKind::Timeout,
                    report() + "; raise FABCOLL_TIMEOUT if that is normal",
                ));
            }
            if self.rank == 0 && waited >= self.patience.warning && !std::mem::replace(&mut has_warned, true)
            {
                fabcoll_base::system::warn(report());
            }
            std::thread::sleep(interval);
            interval = (2 * interval).min(COUNT_INTERVALS.1);
        }
    }

    /// Lets peers finish their transfers with this rank while it waits outside the fabric.
    fn serve_peers(&self) {
        // A peer that has passed the last barrier may be closing its end, which is no failure.
        _ = self.lock().poll_network();
        self.run_idle_hook();
    }
}
