//! Keeps track of which parts of an arena's file are in use.

use std::collections::BTreeMap;

/// A first-fit allocator over the offsets from some start upwards.
pub(super) struct Extents {
    /// Start and length of each gap below `end`. No two touch, and none touches `end`.
    gaps: BTreeMap<u64, u64>,
    end: u64,
}

impl Extents {
    pub fn starting_at(start: u64) -> Self {
        Self { gaps: BTreeMap::new(), end: start }
    }

    pub fn take(&mut self, length: u64) -> u64 {
        let Some((&start, &room)) = self.gaps.iter().find(|(_, room)| **room >= length) else {
            self.end += length;
            return self.end - length;
        };
        self.gaps.remove(&start);
        if room > length {
            self.gaps.insert(start + length, room - length);
        }
        start
    }

    pub fn give_back(&mut self, mut start: u64, length: u64) {
        let end = start + length + self.gaps.remove(&(start + length)).unwrap_or(0);
        if let Some((&before, &room)) = self.gaps.range(..start).next_back()
            && before + room == start
        {
            self.gaps.remove(&before);
            start = before;
        }
        if end == self.end {
            self.end = start;
        } else {
            self.gaps.insert(start, end - start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_reused_and_merged() {
        let mut extents = Extents::starting_at(100);
        let taken = [10, 20, 30, 40].map(|length| extents.take(length));
        assert_eq!(taken, [100, 110, 130, 160]);
        extents.give_back(100, 10);
        extents.give_back(130, 30);
        assert_eq!(extents.take(15), 130);
        extents.give_back(130, 15);
        extents.give_back(110, 20);
        assert_eq!(extents.take(60), 100);
        extents.give_back(100, 60);
        extents.give_back(160, 40);
        assert!(extents.gaps.is_empty());
        assert_eq!(extents.take(1000), 100);
    }
}
