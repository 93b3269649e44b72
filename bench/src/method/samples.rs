//! The times of contenders that took turns, and how far their ratios can be trusted.
//!
//! Calls of one turn are alike for reasons that have nothing to do with the contender, so they are no independent
//! samples. The intervals come from the spread between sections, each of which has whole rounds of turns.

use std::ops::Range;

use crate::results::Timing;
use crate::statistics::{Interval, NOISY_BEYOND, Ratio, median};

/// Few and long sections stay independent where the machine's speed drifts.
const MOST_SECTIONS: usize = 10;

/// The same on every rank.
pub struct Samples {
    /// For each contender, the slowest rank's microseconds for each call.
    times: Vec<Vec<f64>>,
    sections: Vec<Range<usize>>,
    /// The step of the clock, in microseconds.
    tick: f64,
    /// Whether something else took a rank's core.
    pub is_disturbed: bool,
}

impl Samples {
    /// `round_ends` has the number of each contender's `times` after each round.
    pub fn new(times: Vec<Vec<f64>>, round_ends: &[usize], tick: f64, is_disturbed: bool) -> Self {
        let warm_up = warm_up(round_ends.last().copied().unwrap_or(0));
        let cuts = Vec::from_iter([0].iter().chain(round_ends).copied().filter(|&cut| cut >= warm_up));
        let rounds = cuts.len() - 1;
        let count = rounds.min(MOST_SECTIONS);
        let sections =
            (0..count).map(|index| cuts[index * rounds / count]..cuts[(index + 1) * rounds / count]);
        Self { times, sections: sections.collect(), tick, is_disturbed }
    }

    fn counted(&self) -> Range<usize> {
        warm_up(self.times[0].len())..self.times[0].len()
    }

    fn median_in(&self, contender: usize, range: Range<usize>) -> f64 {
        median(self.times[contender][range].iter().copied())
    }

    pub fn median(&self, contender: usize) -> f64 {
        self.median_in(contender, self.counted())
    }

    pub fn timing(&self, contender: usize) -> Timing {
        Timing::of(&self.times[contender][self.counted()])
    }

    /// The median time of one contender over that of another.
    pub fn ratio(&self, above: usize, below: usize) -> Ratio {
        let ratio = |range: Range<usize>| self.median_in(above, range.clone()) / self.median_in(below, range);
        self.estimate(ratio, self.median(above).min(self.median(below)))
    }

    /// A time that was computed over a contender's median.
    pub fn ratio_of_fixed(&self, microseconds: f64, below: usize) -> Ratio {
        self.estimate(|range| microseconds / self.median_in(below, range), self.median(below))
    }

    fn estimate(&self, ratio: impl Fn(Range<usize>) -> f64, shortest: f64) -> Ratio {
        let value = ratio(self.counted());
        let parts = Vec::from_iter(self.sections.iter().cloned().map(ratio));
        // Medians that differ by one step of the clock can do so in every section.
        let interval = Interval::from_parts(value, &parts).map(|spread| spread.widened(self.tick / shortest));
        let is_narrow = interval.is_some_and(|interval| interval.is_within(NOISY_BEYOND));
        Ratio { value, interval, is_noisy: self.is_disturbed || !is_narrow }
    }
}

/// How many of so many samples do not count.
pub fn warm_up(samples: usize) -> usize {
    samples / 10
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::statistics::normal;

    /// The standard deviations, in logarithms, of what changes a call's time.
    #[derive(Clone, Copy, Debug, Default)]
    struct Noise {
        call: f64,
        /// Shared by the calls of one turn.
        turn: f64,
        /// A random walk, from round to round, that hits both contenders.
        drift: f64,
        /// The share of calls that take a hundred times as long.
        stalls: f64,
    }

    /// The first contender takes `truth` times as long as the second.
    fn simulate(random: &mut Rng, truth: f64, noise: Noise, rounds: usize, turn: usize) -> Samples {
        let (mut times, mut level) = (vec![Vec::new(); 2], 0.0);
        for _ in 0..rounds {
            level += noise.drift * normal(random);
            for (own, typical) in times.iter_mut().zip([truth, 1.0]) {
                let shared = level + noise.turn * normal(random);
                own.extend((0..turn).map(|_| {
                    let stall = if random.f64() < noise.stalls { 100.0 } else { 1.0 };
                    typical * stall * (shared + noise.call * normal(random)).exp()
                }));
            }
        }
        Samples::new(times, &Vec::from_iter((1..=rounds).map(|round| round * turn)), 0.0, false)
    }

    #[test]
    fn nine_intervals_in_ten_contain_the_true_ratio() {
        let quiet = Noise { call: 0.05, ..Noise::default() };
        let random = &mut Rng::with_seed(1);
        for noise in [
            quiet,
            Noise { turn: 0.1, ..quiet },
            Noise { drift: 0.05, turn: 0.02, ..quiet },
            Noise { stalls: 0.05, ..quiet },
        ] {
            for (rounds, turn) in [(2, 1), (5, 1), (10, 20), (60, 10)] {
                let covers = |_: &usize| {
                    let Interval(low, high) =
                        simulate(random, 1.5, noise, rounds, turn).ratio(0, 1).interval.unwrap();
                    (low..=high).contains(&1.5)
                };
                let covered = (0..500).filter(covers).count();
                assert!(covered >= 450, "{covered} of 500 with {rounds} turns of {turn} and {noise:?}");
            }
        }
    }

    #[test]
    fn stalls_and_drift_leave_a_ratio_sharp_and_unsteady_turns_make_it_noisy() {
        let random = &mut Rng::with_seed(2);
        let steady = Noise { call: 0.05, drift: 0.02, stalls: 0.05, turn: 0.0 };
        let ratio = simulate(random, 1.1, steady, 20, 100).ratio(0, 1);
        assert!(!ratio.is_noisy && ratio.interval.unwrap().0 > 1.05, "{ratio:?}");
        assert!(simulate(random, 1.1, Noise { turn: 0.7, ..steady }, 20, 100).ratio(0, 1).is_noisy);
    }

    #[test]
    fn one_sample_or_a_disturbance_is_noisy_however_alike_the_times() {
        let ratio = |calls: usize, is_disturbed| {
            let times = vec![vec![2.0; calls], vec![1.0; calls]];
            Samples::new(times, &Vec::from_iter(1..=calls), 0.0, is_disturbed).ratio(0, 1)
        };
        assert_eq!(ratio(1, false), Ratio { value: 2.0, interval: None, is_noisy: true });
        assert_eq!([ratio(9, false).is_noisy, ratio(9, true).is_noisy], [false, true]);
    }

    #[test]
    fn one_step_of_the_clock_is_no_difference() {
        let samples = Samples::new(vec![vec![0.21; 9], vec![0.2; 9]], &[3, 6, 9], 0.01, false);
        assert!(samples.ratio(0, 1).interval.unwrap().0 <= 1.0);
    }
}
