//! Whether a fitted model selects better than the default, on times that it was not fitted to.

use crate::statistics::{Interval, Ratio};

/// A smaller gain is not worth a profile.
const LEAST_GAIN: f64 = 1.01;
/// The error of a point with one sample, and the most for one with a few. Their own intervals are many times as wide
/// as their errors, so one of them would swamp a sum.
const MOST_RADIUS: f64 = 0.4;

/// The geometric mean of `gains`, each the time of the default's choice over that of the fit's. `None` stands for a
/// point at which they choose alike.
pub fn mean_gain(gains: &[Option<Ratio>]) -> Ratio {
    let (count, differing) = (gains.len().max(1) as f64, gains.iter().flatten());
    let radius = |gain: &Ratio| gain.interval.map_or(MOST_RADIUS, Interval::radius).min(MOST_RADIUS);
    let value = (differing.clone().map(|gain| gain.value.ln()).sum::<f64>() / count).exp();
    let error = differing.map(|gain| radius(gain).powi(2)).sum::<f64>().sqrt() / count;
    Ratio { interval: Some(Interval::around(value, error)), ..Ratio::bare(value) }
}

pub fn beats_default(gain: Ratio) -> bool {
    gain.value >= LEAST_GAIN && gain.interval.is_some_and(|Interval(low, _)| low > 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::statistics::normal;

    fn gain(value: f64, radius: f64) -> Option<Ratio> {
        Some(Ratio { interval: Some(Interval::around(value, radius)), ..Ratio::bare(value) })
    }

    fn wins(differing: &[Option<Ratio>]) -> bool {
        beats_default(mean_gain(&[differing, &[None; 24]].concat()))
    }

    #[test]
    fn a_fit_must_gain_more_than_it_loses_and_than_its_error() {
        assert!(wins(&[gain(2.0, 0.1), gain(1.5, 0.1), gain(0.9, 5.0)]));
        assert!(wins(&[Some(Ratio::bare(2.0)); 2]));
        assert!(!wins(&[]) && !beats_default(mean_gain(&[])));
        assert!(!wins(&[gain(1.3, 0.01), gain(1.3, 0.01), gain(0.5, 0.01)]));
        assert!(!wins(&[gain(1.2, 0.35), gain(1.2, 0.35)]));
        assert!(!wins(&[gain(1.05, 0.01)]));
    }

    #[test]
    fn luck_seldom_makes_an_equal_fit_win() {
        let random = &mut fastrand::Rng::with_seed(4);
        let lucky = (0..1000).filter(|_| wins(&[(); 12].map(|()| gain((0.1 * normal(random)).exp(), 0.2))));
        assert!(lucky.count() < 50);
    }
}
