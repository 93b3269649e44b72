//! Room for long slots, used in turn so that each has left its readers' own caches before it is written again.

use fabcoll_base::Result;

use crate::memory::{Memory, Origin, Pool};
use crate::span::{PAGE, Span};

/// No slot is longer than one of them.
const STRIPES: usize = 8;

/// Slots are laid one after the other into a stripe, which is entered only when it holds none.
pub(super) struct Ring {
    whole: Option<Span>,
    stripe_bytes: usize,
    slots_in: [usize; STRIPES],
    stripe: usize,
    used: usize,
}

impl Ring {
    pub fn new(bytes: usize) -> Self {
        // A stripe's first slot may start anywhere in a page.
        let stripe_bytes = (bytes / STRIPES / PAGE + 1) * PAGE;
        Self { whole: None, stripe_bytes, slots_in: [0; STRIPES], stripe: 0, used: 0 }
    }

    /// Room that starts `skew` into a page, and its stripe, unless it exceeds a stripe or the next stripe is in use.
    #[inline]
    pub fn take(&mut self, skew: usize, bytes: usize, memory: &mut Memory) -> Result<Option<(Span, usize)>> {
        let mut start = self.used + skew.wrapping_sub(self.used) % PAGE;
        if start + bytes > self.stripe_bytes {
            let next = (self.stripe + 1) % STRIPES;
            if skew + bytes > self.stripe_bytes || self.slots_in[next] > 0 {
                return Ok(None);
            }
            (self.stripe, start) = (next, skew);
        }
        if self.whole.is_none() {
            let whole = memory.map(self.stripe_bytes * STRIPES, Origin::Pool(Pool::Slots))?;
            memory.touch(*self.whole.insert(whole));
        }
        let at = self.stripe * self.stripe_bytes + start;
        self.used = start + bytes;
        self.slots_in[self.stripe] += 1;
        Ok(self.whole.map(|whole| (whole.part(at, bytes), self.stripe)))
    }

    #[inline]
    pub fn give_back(&mut self, stripe: usize) {
        self.slots_in[stripe] -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Arena;

    #[test]
    fn a_stripe_is_reused_only_once_it_is_empty() {
        let mut memory = Memory::new(Arena::new(0).unwrap());
        let mut ring = Ring::new(STRIPES * 4 * PAGE);
        let mut take = |ring: &mut Ring, bytes| {
            ring.take(16, bytes, &mut memory).unwrap().map(|(span, stripe)| (span.start().addr(), stripe))
        };
        assert!(take(&mut ring, 5 * PAGE).is_none());
        let rooms: Vec<_> = std::iter::from_fn(|| take(&mut ring, 2 * PAGE)).collect();
        assert_eq!(rooms.len(), 2 * STRIPES);
        assert_eq!(rooms[0].0 % PAGE, 16);
        for (index, room) in rooms.iter().enumerate() {
            let (stripe, place) = (index / 2, index % 2);
            assert_eq!(*room, (rooms[0].0 + (5 * stripe + 2 * place) * PAGE, stripe));
        }
        ring.give_back(rooms[0].1);
        assert!(take(&mut ring, 2 * PAGE).is_none());
        ring.give_back(rooms[1].1);
        assert_eq!(take(&mut ring, 2 * PAGE), Some(rooms[0]));
    }
}
