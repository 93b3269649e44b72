//! Tells whether a peer's core shares a quick cache with this one, by timing a cache miss now and then.
//!
//! The system cannot be asked: virtual machines hide the chiplets, and move cores between them.

/// How many timings in a row it takes to change a settled verdict.
const PATIENCE: i8 = 2;

#[derive(Default)]
pub(super) struct Distance {
    /// Grows with each quick miss and shrinks with each slow one.
    nearness: Option<i8>,
}

impl Distance {
    /// Whether the peer is near, if that has been timed.
    #[inline]
    pub fn verdict(&self) -> Option<bool> {
        self.nearness.map(|nearness| nearness > 0)
    }

    /// Takes in the time of a miss to the peer. Within a chiplet that is about a quarter of one to memory, and
    /// across a mesh or between chiplets it is two thirds or more. A line that a prefetcher had fetched tells nothing.
    pub fn observe(&mut self, ticks: u64, memory_ticks: u64) {
        if 8 * ticks < memory_ticks {
            return;
        }
        let step = if 2 * ticks < memory_ticks { 1 } else { -1 };
        self.nearness = Some((self.nearness.unwrap_or(0) + step).clamp(1 - PATIENCE, PATIENCE));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_in_the_own_cache_do_not_make_a_peer_near() {
        let mut distance = Distance::default();
        [310, 0, 25, 0, 25].into_iter().for_each(|ticks| distance.observe(ticks, 300));
        assert!(!distance.verdict().unwrap());
    }

    #[test]
    fn one_odd_timing_changes_nothing() {
        let mut distance = Distance::default();
        let verdicts = [60, 70, 5000, 60, 310, 290, 220, 70].map(|ticks| {
            distance.observe(ticks, 300);
            distance.verdict().unwrap()
        });
        assert_eq!(verdicts, [true, true, true, true, true, false, false, false]);
    }
}
