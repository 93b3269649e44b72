//! Medians, means, and ratios with their 95% confidence intervals.

use serde::{Deserialize, Serialize};

/// A ratio is noisy if its interval reaches further from it than this share.
pub const NOISY_BEYOND: f64 = 0.15;

/// The 97.5th percentile of Student's t, from 1 degree of freedom on. The last is high enough for any more.
const STUDENT: [f64; 12] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18];

/// The median of at least one value.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    let count = values.len();
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count % 2 == 1 { upper } else { below.iter().copied().fold(f64::MIN, f64::max).midpoint(upper) }
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// A 95% confidence interval of a positive quantity: its low end and its high one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval(pub f64, pub f64);

impl Interval {
    /// The interval of `whole`, from the same estimate made on each of two or more independent `parts` of the data.
    /// This is the method of sectioning, on logarithms.
    pub fn from_parts(whole: f64, parts: &[f64]) -> Option<Self> {
        let student = STUDENT[parts.len().checked_sub(2)?.min(STUDENT.len() - 1)];
        let squares: f64 = parts.iter().map(|part| (part / whole).ln().powi(2)).sum();
        Some(Self::around(whole, student * (squares / (parts.len() * (parts.len() - 1)) as f64).sqrt()))
    }

    pub fn around(middle: f64, radius: f64) -> Self {
        // Two wild samples give an interval whose ends no table has room for.
        let factor = radius.exp().min(1e3);
        Self(middle / factor, middle * factor)
    }

    /// Half of its width in logarithms, which for a narrow one is the share that it reaches to each side.
    pub fn radius(self) -> f64 {
        (self.1 / self.0).ln() / 2.0
    }

    pub fn is_within(self, share: f64) -> bool {
        self.radius() <= share.ln_1p()
    }

    pub fn hull(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// Allows for a further, independent error of this radius.
    pub fn widened(self, radius: f64) -> Self {
        Self::around((self.0 * self.1).sqrt(), self.radius().hypot(radius))
    }
}

/// One time divided by another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// A single sample has none, and nor has a file of version 0.1.0.
    pub interval: Option<Interval>,
    pub is_noisy: bool,
}

impl Ratio {
    pub fn bare(value: f64) -> Self {
        Self { value, interval: None, is_noisy: false }
    }

    pub fn inverse(self) -> Self {
        let interval = self.interval.map(|Interval(low, high)| Interval(high.recip(), low.recip()));
        Self { value: self.value.recip(), interval, ..self }
    }

    /// Takes the errors to be independent. What they share would cancel, so the interval errs on the wide side.
    pub fn over(self, other: Self) -> Self {
        let value = self.value / other.value;
        let radii = self.interval.zip(other.interval).map(|(a, b)| a.radius().hypot(b.radius()));
        let interval = radii.map(|radius| Interval::around(value, radius));
        Self { value, interval, is_noisy: self.is_noisy || other.is_noisy }
    }
}

/// Seeded values of the standard normal distribution.
#[cfg(test)]
pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_lies_between_two_values() {
        assert_eq!([median([7.0]), median([9.0, 1.0, 2.0]), median([8.0, 1.0, 4.0, 2.0])], [7.0, 2.0, 3.0]);
    }

    #[test]
    fn an_interval_is_students_on_logarithms() {
        // The logarithms have a standard deviation of 0.1, and t is 4.30.
        let Interval(low, high) =
            Interval::from_parts(2.0, &[-0.1_f64, 0.0, 0.1].map(|error| 2.0 * error.exp())).unwrap();
        assert!((low - 1.560).abs() < 1e-3 && (high - 2.564).abs() < 1e-3, "{low} {high}");
        assert_eq!([Interval::from_parts(2.0, &[2.0]), Interval::from_parts(2.0, &[])], [None; 2]);
    }

    #[test]
    fn a_quotient_has_the_errors_and_the_noise_of_both() {
        let ratio = |value, radius, is_noisy| Ratio {
            value,
            interval: Some(Interval::around(value, radius)),
            is_noisy,
        };
        let quotient = ratio(6.0, 0.03, false).over(ratio(0.5, 0.04, true).inverse());
        assert_eq!((quotient.value, quotient.is_noisy), (3.0, true));
        assert!((quotient.interval.unwrap().radius() - 0.05).abs() < 1e-9);
    }
}
