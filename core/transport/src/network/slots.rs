//! The room that a sender has at a peer for medium data that it sends unasked: a ring's memory, or the
//! provider's space for unexpected messages. A set of slots is a bit mask.

/// The longest data that is buffered takes a quarter of the room.
pub(super) const SLOTS_FOR_LONGEST: usize = 8;
pub(super) const SLOTS: usize = u32::BITS as usize;

#[derive(Clone, Default)]
pub(super) struct SlotAccount {
    used: u32,
    /// The slots and tag of each direct send that the receiver has not released.
    tagged: Vec<(u32, u64)>,
}

impl SlotAccount {
    /// The first `count` free slots in a row. Those are the warmest.
    pub fn take(&mut self, count: usize) -> Option<u32> {
        let starts = (0..count).fold(u32::MAX, |starts, further| starts & !self.used >> further);
        let taken = (u32::MAX >> (SLOTS - count)).checked_shl(starts.trailing_zeros())?;
        self.used |= taken;
        Some(taken)
    }

    /// Whether other data may still be on its way under this tag.
    pub fn holds(&self, tag: u64) -> bool {
        self.tagged.iter().any(|(_, other)| *other == tag)
    }

    /// Like `take`. The tag is held as long as the slots are.
    pub fn take_for_tag(&mut self, count: usize, tag: u64) -> Option<u32> {
        self.take(count).inspect(|taken| self.tagged.push((*taken, tag)))
    }

    pub fn give_back(&mut self, freed: u32) {
        self.used &= !freed;
        self.tagged.retain(|(slots, _)| slots & freed == 0);
    }

    pub fn are_scarce(&self) -> bool {
        self.used.count_ones() as usize > SLOTS - SLOTS_FOR_LONGEST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_taken_in_a_row_and_hold_their_tag() {
        let mut slots = SlotAccount::default();
        assert_eq!(
            [8, 8, 8, 5].map(|count| slots.take(count)),
            [0xff, 0xff00, 0xff_0000, 0x1f00_0000].map(Some)
        );
        assert_eq!(slots.take(4), None);
        slots.give_back(0xff00);
        assert_eq!([7, 9].map(|tag| slots.take_for_tag(4, tag)), [Some(0xf00), Some(0xf000)]);
        slots.give_back(0xf00);
        assert_eq!([7, 9].map(|tag| slots.holds(tag)), [false, true]);
        assert_eq!([slots.take_for_tag(4, 7), slots.take(3)], [Some(0xf00), Some(0xe000_0000)]);
    }
}
