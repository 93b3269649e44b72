//! Tells whether a peer's core shares a quick cache with this one, by timing a cache miss now and then.
//!
//! The system cannot be asked: virtual machines hide the chiplets, and move cores between them.

/// How many timings in a row it takes to change a settled verdict.
const PATIENCE: i8 = 2;

#[derive(Default)]
pub(super) struct Distance {
    /// Grows with each quick miss and shrinks with each slow one.
    nearness: i8,
}

impl Distance {
    #[inline]
    pub fn is_near(&self) -> bool {
        self.nearness > 0
    }

    /// Takes in the time of a miss to the peer. Within a chiplet that is about a quarter of one to memory, and
    /// across a mesh or between chiplets it is two thirds or more.
    pub fn observe(&mut self, ticks: u64, memory_ticks: u64) {
        let step = if 2 * ticks < memory_ticks { 1 } else { -1 };
        self.nearness = (self.nearness + step).clamp(1 - PATIENCE, PATIENCE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_timing_changes_nothing() {
        let mut distance = Distance::default();
        let verdicts = [60, 70, 5000, 60, 310, 290, 220, 70].map(|ticks| {
            distance.observe(ticks, 300);
            distance.is_near()
        });
        assert_eq!(verdicts, [true, true, true, true, true, false, false, false]);
    }
}
