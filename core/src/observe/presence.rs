//! How long the program has been inside the library, on any thread.

use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Presence {
    /// Above one only for a moment, when one thread comes as another goes.
    open: u32,
    since: Option<Instant>,
    past: Duration,
    /// The part of the past that went into tests which found nothing to do.
    pub idle: Duration,
}

impl Presence {
    pub fn enter(&mut self, now: Instant) {
        self.open += 1;
        self.since.get_or_insert(now);
    }

    pub fn leave(&mut self, now: Instant, was_idle: bool) {
        self.open -= 1;
        let time = self.since.take_if(|_| self.open == 0).map_or(Duration::ZERO, |since| now - since);
        self.past += time;
        if was_idle {
            self.idle += time;
        }
    }

    pub fn time(&self) -> Duration {
        self.past + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
