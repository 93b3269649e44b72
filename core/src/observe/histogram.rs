//! How long calls took, to within an eighth.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The leading bits of their nanoseconds in which the times of one bin agree.
const BITS_KEPT: u32 = 4;

/// For each bin, how many times it holds and the least of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Histogram(BTreeMap<u64, (u64, Duration)>);

impl Histogram {
    pub fn add(&mut self, time: Duration) {
        let nanoseconds = time.as_nanos() as u64;
        let dropped = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(BITS_KEPT);
        self.add_to(nanoseconds >> dropped << dropped, (1, time));
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bin, content)| self.add_to(*bin, *content));
    }

    fn add_to(&mut self, bin: u64, (count, least): (u64, Duration)) {
        let ours = self.0.entry(bin).or_insert((0, least));
        *ours = (ours.0 + count, ours.1.min(least));
    }

    /// A lower bound on the mean of the `count` least times, in seconds.
    pub fn mean_of_least(&self, count: u64) -> f64 {
        let mut left = count;
        let seconds = self.0.values().map(|(held, least)| {
            let taken = left.min(*held);
            left -= taken;
            least.as_secs_f64() * taken as f64
        });
        seconds.sum::<f64>() / count.max(1) as f64
    }
}
