//! Carries a stalled call's questions over the control channel, and tells the user what it found.

use std::sync::Arc;
use std::thread::Thread;
use std::time::Instant;

use fabcoll_base::system::descriptors;

use super::{Job, member};
use crate::engine::{Engine, Stall};
use crate::{Error, ErrorKind, Result};

const RANKS_NAMED: usize = 8;

impl Job {
    /// Has the control thread answer stalled peers, even while the program is busy elsewhere.
    pub(super) fn answer_questions(&self) {
        let engine = Arc::downgrade(&self.engine);
        let (neighbours, ranks) = (self.neighbours.clone(), self.places.len());
        let watchdog = self.watchdog.thread().cloned();
        let answer = move |rank: usize, question: &[u8]| {
            let engine = engine.upgrade().filter(|_| rank < ranks)?;
            let mut engine = engine.lock_soon()?;
            let answer = engine.answer(member(&neighbours, rank, 0), question, Instant::now());
            // A provider that retransmits in software needs both ends to poll, and the asker may be hours late.
            if engine.transport().has_unconfirmed() {
                watchdog.iter().for_each(Thread::unpark);
            }
            answer
        };
        self.control
            .set_responder(Box::new(move |rank, question| answer(rank, question).unwrap_or_default()));
    }

    #[cold]
    pub(super) fn watch(&self, engine: &mut Engine, now: Instant) {
        let watched = if engine.is_usable() { self.investigate(engine, now) } else { Ok(()) };
        self.settle(engine, watched);
    }

    fn investigate(&self, engine: &mut Engine, now: Instant) -> Result<()> {
        for (peer, answer) in self.control.take_answers() {
            engine.hear(peer, &answer)?;
        }
        let stalls = engine.watch(now, self.patience)?;
        if !stalls.is_empty() && self.provider.is_some() {
            // Providers that cannot accept a connection try again for ever, and report nothing.
            descriptors::check_accepting(self.control.port())
                .map_err(|cause| Error::system("accept another rank's connection", cause))?;
        }
        for stall in stalls {
            match stall {
                Stall::Ask { rank, question } => self.control.ask(rank, question),
                Stall::Report { call, idle, missing, awaited, is_fatal } => {
                    let reason = if missing.is_empty() {
                        format!("it waits for {}", self.name(&awaited))
                    } else {
                        format!(
                            "{} not arrived",
                            self.name(&missing) + if missing.len() == 1 { " has" } else { " have" }
                        )
                    };
                    // In whole numbers, since the program may trap on inexact results.
                    let (rank, seconds, tenths) = (self.rank, idle.as_secs(), idle.subsec_millis() / 100);
                    let message = format!(
                        "rank {rank} has made no progress for {seconds}.{tenths} s in {call}: {reason}"
                    );
                    if is_fatal {
                        let error = Error::new(
                            ErrorKind::Timeout,
                            message + "; raise FABCOLL_TIMEOUT if that is normal",
                        );
                        return Err(missing
                            .first()
                            .or(awaited.first())
                            .map_or(error.clone(), |late| error.blaming(*late)));
                    }
                    fabcoll_base::system::warn(descriptors::note_shortage(Error::new(
                        ErrorKind::Timeout,
                        message,
                    )));
                }
            }
        }
        Ok(())
    }

    fn name(&self, ranks: &[usize]) -> String {
        let known = ranks.iter().filter(|rank| **rank < self.places.len());
        let mut names: Vec<_> = known
            .take(RANKS_NAMED)
            .map(|rank| format!("rank {rank} on {}", self.control.host_of(*rank)))
            .collect();
        if ranks.len() > RANKS_NAMED {
            names.push(format!("{} more", ranks.len() - RANKS_NAMED));
        }
        names.join(", ")
    }
}
