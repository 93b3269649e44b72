//! Catching the signals that are meant for the job.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use nix::sys::signal::Signal::{self, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::event::Event;
use fabcoll_base::system::{self, Bell, JoinHandle, readable, sleep_on};
use fabcoll_base::{Error, Result};

const FORWARDED: [Signal; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT];

/// While this lives, the forwarded signals become events. No handler is installed.
pub(super) struct Signals {
    earlier_mask: SigSet,
    stop: Arc<Bell>,
    thread: Option<JoinHandle>,
}

impl Signals {
    pub fn forward_to(events: Sender<Event>) -> Result<Self> {
        let failed = |cause: nix::Error| Error::system("catch signals", cause.into());
        let set = SigSet::from_iter(FORWARDED);
        let source =
            SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK).map_err(failed)?;
        let stop = Arc::new(Bell::new()?);
        let earlier_mask = set.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(failed)?;
        let mut signals = Self { earlier_mask, stop: stop.clone(), thread: None };
        signals.thread = Some(system::spawn("fabcoll-signals", move || {
            while !stop.take() {
                sleep_on(&mut [readable(&source), stop.source()], None);
                if let Ok(Some(caught)) = source.read_signal()
                    && let Ok(signal) = Signal::try_from(caught.ssi_signo as i32)
                {
                    let _ = events.send(Event::Caught(signal));
                }
            }
        })?);
        Ok(signals)
    }

    /// The signal mask that this thread had before, which the ranks are to inherit.
    pub fn earlier_mask(&self) -> SigSet {
        self.earlier_mask
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.stop.ring();
        let _ = self.thread.take().map(JoinHandle::join);
        let _ = self.earlier_mask.thread_set_mask();
    }
}
