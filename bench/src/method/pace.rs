//! Sizes the turns to fill the time. It sees only what the ranks have agreed on, so all decide alike.

use super::Effort;
use super::samples::warm_up;

/// A drift in the machine's speed hits all contenders alike only if they take many short turns.
const TURNS: f64 = 10.0;
const LONGEST_TURN: usize = 100;
const USUAL_MOST_SAMPLES: usize = 20_000;
const MOST_SAMPLES: usize = 1_000_000;
/// A turn opens with an untimed call, so that no contender inherits another's cache. Calls that
/// take longer than this many seconds overrun the caches anyway.
const LEAD_IN_BELOW: f64 = 0.02;

#[derive(Clone, Copy)]
pub struct Turn {
    pub samples: usize,
    pub has_lead_in: bool,
    pub is_last: bool,
}

pub struct Pace {
    effort: Effort,
    seconds_per_call: f64,
    spent: f64,
    samples: usize,
    /// The turns stop at the first of these two.
    seconds_allowed: f64,
    samples_allowed: usize,
    is_done: bool,
}

impl Pace {
    pub fn new(effort: Effort, seconds_per_call: f64) -> Self {
        let (seconds_allowed, samples_allowed) = (effort.time.as_secs_f64(), USUAL_MOST_SAMPLES);
        Self {
            effort,
            seconds_per_call,
            spent: 0.0,
            samples: 0,
            seconds_allowed,
            samples_allowed,
            is_done: false,
        }
    }

    pub fn next_turn(&self) -> Option<Turn> {
        // The first estimate lacks the time to rewrite the buffer, so the first turn is a single call.
        let longest = if self.samples == 0 { 1 } else { LONGEST_TURN };
        let samples =
            ((self.effort.time.as_secs_f64() / TURNS / self.seconds_per_call) as usize).clamp(1, longest);
        let taken = self.samples + samples;
        let is_enough = self.spent + samples as f64 * self.seconds_per_call >= self.seconds_allowed
            || taken >= self.samples_allowed;
        let is_last = is_enough && taken - warm_up(taken) >= self.effort.least_samples;
        (!self.is_done).then_some(Turn {
            samples,
            has_lead_in: self.seconds_per_call < LEAD_IN_BELOW,
            is_last,
        })
    }

    pub fn record(&mut self, turn: Turn, seconds: f64) {
        self.seconds_per_call = seconds / (turn.samples + usize::from(turn.has_lead_in)) as f64;
        self.spent += seconds;
        self.samples += turn.samples;
        self.is_done = turn.is_last;
    }

    /// Allows as much again as has been taken, unless the time is up. Small steps would let a run stop at the
    /// first moment at which its interval happens to be narrow.
    pub fn extend(&mut self) -> bool {
        let most = self.effort.most_time.as_secs_f64();
        (self.seconds_allowed, self.samples_allowed) = (most.min(2.0 * self.spent), 2 * self.samples);
        let is_up = self.spent + self.seconds_per_call.max(self.spent / TURNS) > most;
        self.is_done = is_up || self.samples_allowed > MOST_SAMPLES;
        !self.is_done
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The samples taken, and the seconds spent, for calls of a given length in a budget of one second that may
    /// grow to five.
    fn pace(seconds_per_call: f64, extensions: usize) -> (usize, f64) {
        let effort = Effort {
            most_time: Duration::from_secs(5),
            least_samples: 5,
            ..Effort::of(Duration::from_secs(1))
        };
        let mut pace = Pace::new(effort, seconds_per_call);
        for _ in 0..=extensions {
            while let Some(turn) = pace.next_turn() {
                pace.record(turn, (turn.samples + usize::from(turn.has_lead_in)) as f64 * seconds_per_call);
            }
            pace.extend();
        }
        (pace.samples, pace.spent)
    }

    #[test]
    fn the_time_bounds_the_samples_between_a_least_and_a_most() {
        assert!((1.0..1.15).contains(&pace(1e-3, 0).1));
        assert_eq!(pace(2.0, 0), (5, 10.0));
        assert!((USUAL_MOST_SAMPLES..USUAL_MOST_SAMPLES + LONGEST_TURN).contains(&pace(1e-6, 0).0));
    }

    #[test]
    fn each_extension_doubles_the_effort_until_the_time_is_up() {
        assert!((2.0..2.3).contains(&pace(1e-3, 1).1));
        assert!((4.5..5.2).contains(&pace(1e-3, 99).1));
        assert_eq!(pace(2.0, 99), (5, 10.0));
        assert!((MOST_SAMPLES / 2..MOST_SAMPLES + LONGEST_TURN).contains(&pace(1e-7, 99).0));
    }
}
