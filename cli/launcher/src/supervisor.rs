//! Waiting for the ranks, passing signals on, and ending a job that has failed.

use std::io::Write;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, raise};

use super::event::{Ending, Event};
use super::rank::Rank;

/// After a rank has failed, the others get this long to notice and report it before SIGTERM, and
/// as long again before SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// The rank whose end decides the job's status, if any failed.
pub(super) struct Verdict(Option<(usize, Ending)>);

impl Verdict {
    /// Says which rank failed, and returns the job's exit status.
    pub fn announce(self) -> u8 {
        let Some((rank, ending)) = self.0 else { return 0 };
        let _ = writeln!(std::io::stderr(), "fabcoll: rank {rank} {ending}");
        match ending {
            Ending::Exited(code) => code,
            Ending::Killed(signal) => 128 + signal as u8,
            Ending::Unknown => 1,
        }
    }
}

pub(super) struct Supervisor<'a> {
    ranks: &'a [Rank],
    keep_going: bool,
    failure: Option<(usize, Ending)>,
    /// The next signal for the ranks, and when it is due.
    escalation: Option<(Signal, Instant)>,
    /// Whether the launcher has begun to end the ranks, so that their ends explain nothing.
    has_intervened: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(ranks: &'a [Rank], keep_going: bool) -> Self {
        Self { ranks, keep_going, failure: None, escalation: None, has_intervened: false }
    }

    /// Returns when every rank has ended.
    pub fn watch(mut self, events: &Receiver<Event>) -> Verdict {
        let mut running = self.ranks.len();
        while running > 0 {
            let wait = self
                .escalation
                .map_or(Duration::MAX, |(_, due)| due.saturating_duration_since(Instant::now()));
            match events.recv_timeout(wait) {
                Ok(Event::Ended(rank, ending)) => {
                    running -= 1;
                    self.note(rank, ending);
                }
                Ok(Event::Caught(signal)) => self.forward(signal),
                Err(_) => self.escalate(),
            }
        }
        Verdict(self.failure)
    }

    fn note(&mut self, rank: usize, ending: Ending) {
        match (self.failure, ending) {
            (_, Ending::Exited(0)) => {}
            (None, _) => {
                self.failure = Some((rank, ending));
                self.escalation = (!self.keep_going).then(|| (Signal::SIGTERM, Instant::now() + GRACE));
            }
            // A crash is the cause, even if a rank that noticed it was quicker to end.
            (Some((_, Ending::Exited(_))), Ending::Killed(_)) if !self.has_intervened => {
                self.failure = Some((rank, ending));
            }
            _ => {}
        }
    }

    fn forward(&self, signal: Signal) {
        self.signal_all(signal);
        if signal == Signal::SIGTSTP {
            let _ = raise(Signal::SIGSTOP);
        }
    }

    fn escalate(&mut self) {
        if let Some((signal, _)) = self.escalation {
            self.has_intervened = true;
            self.signal_all(signal);
            self.escalation = Some((Signal::SIGKILL, Instant::now() + GRACE));
        }
    }

    fn signal_all(&self, signal: Signal) {
        self.ranks.iter().for_each(|rank| rank.signal(signal));
    }
}
