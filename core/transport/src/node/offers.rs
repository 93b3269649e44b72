//! The places in its shared buffers that a receiver has offered for results to be written to.
//!
//! An offer is only a hint: the sender may not see it in time, and old ones may be forgotten.

use std::collections::VecDeque;

use super::packet::Packet;
use crate::envelope::Key;

const OFFERS_KEPT: usize = 64;
/// A missed offer goes once the sender is this many segments further, long before their numbers wrap.
const OFFER_LIFE: i16 = 256;

#[derive(Default)]
pub(super) struct Offers(VecDeque<Packet>);

impl Offers {
    #[inline(never)]
    pub fn keep(&mut self, offer: &Packet) {
        if self.0.len() == OFFERS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(*offer);
    }

    pub fn take(&mut self, key: &Key) -> Option<Packet> {
        self.0.retain(|offer| !is_stale(&offer.header.label.key, key));
        self.0.remove(self.0.iter().position(|offer| offer.header.label.key == *key)?)
    }
}

fn is_stale(offer: &Key, now: &Key) -> bool {
    let calls_ago = now.sequence.wrapping_sub(offer.sequence) as i32;
    let segments_ago = now.segment.wrapping_sub(offer.segment) as i16;
    offer.group == now.group && (calls_ago > 0 || calls_ago == 0 && segments_ago > OFFER_LIFE)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_missed_offer_is_gone_before_its_segment_number_comes_round_again() {
        let key = |segment| Key { segment, ..Key::zeroed() };
        let mut offers = Offers::default();
        for segment in [7, 8] {
            let mut offer = Packet::zeroed();
            offer.header.label.key = key(segment);
            offers.keep(&offer);
        }
        assert!(offers.take(&key(8)).is_some());
        assert!((9..=u16::MAX).chain(0..=8).all(|segment| offers.take(&key(segment)).is_none()));
    }
}
