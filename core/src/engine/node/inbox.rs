//! The receiving end of one mailbox.

use std::collections::VecDeque;

use bytemuck::Zeroable;

use super::Letter;
use crate::engine::header::{Address, Header, Kind};
use crate::shm::mailbox::{Mailbox, Reader};

/// An offer is only a hint, so old ones may be forgotten.
const OFFERS_KEPT: usize = 64;
/// A missed offer goes once the sender is this many segments further, long before their numbers wrap.
const OFFER_LIFE: i16 = 256;

#[derive(Default)]
pub(super) struct Inbox {
    reader: Reader,
    /// Letters that were in front of one that a step was looking for.
    early: VecDeque<Letter>,
    offers: VecDeque<Letter>,
}

impl Inbox {
    /// Moves the letter with this address into `letter`, which is overwritten in any case.
    #[inline]
    pub fn find(&mut self, mailbox: &Mailbox, address: &Address, letter: &mut Letter) -> bool {
        if !self.early.is_empty()
            && let Some(found) = remove(&mut self.early, address)
        {
            *letter = found;
            return true;
        }
        while self.reader.take(mailbox, bytemuck::cast_mut(letter)) {
            if letter.header.address == *address && letter.header.kind != Kind::OFFER {
                return true;
            }
            self.keep(letter);
        }
        false
    }

    pub fn drain(&mut self, mailbox: &Mailbox) {
        let mut letter = Letter::zeroed();
        while self.reader.take(mailbox, bytemuck::cast_mut(&mut letter)) {
            self.keep(&letter);
        }
    }

    #[inline(never)]
    fn keep(&mut self, letter: &Letter) {
        if letter.header.kind != Kind::OFFER {
            return self.early.push_back(*letter);
        }
        if self.offers.len() == OFFERS_KEPT {
            self.offers.pop_front();
        }
        self.offers.push_back(*letter);
    }

    #[inline]
    pub fn take_offer(&mut self, mailbox: &Mailbox, address: &Address) -> Option<Letter> {
        self.drain(mailbox);
        self.offers.retain(|offer| !is_stale(&offer.header.address, address));
        remove(&mut self.offers, address)
    }

    #[inline]
    pub fn consume(&mut self, mailbox: &Mailbox, letter: &Letter) {
        self.reader.consume(mailbox, Some(letter.header.ticket).filter(|ticket| *ticket != 0));
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = &Header> {
        self.early.iter().map(|letter| &letter.header)
    }
}

#[inline(never)]
fn remove(letters: &mut VecDeque<Letter>, address: &Address) -> Option<Letter> {
    letters.remove(letters.iter().position(|letter| letter.header.address == *address)?)
}

fn is_stale(offer: &Address, now: &Address) -> bool {
    let calls_ago = now.sequence.wrapping_sub(offer.sequence) as i64;
    let segments_ago = now.segment.wrapping_sub(offer.segment) as i16;
    offer.group == now.group && (calls_ago > 0 || calls_ago == 0 && segments_ago > OFFER_LIFE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(sequence: u64, segment: u16) -> Address {
        let mut address = Address::zeroed();
        (address.sequence, address.segment) = (sequence, segment);
        address
    }

    #[test]
    fn a_missed_offer_is_gone_before_its_segment_number_comes_round_again() {
        let (_arena, postbox) = crate::shm::Arena::new(1).unwrap();
        let mut inbox = Inbox::default();
        for segment in [7, 8] {
            let mut offer = Letter::zeroed();
            (offer.header.kind, offer.header.address) = (Kind::OFFER, address(1, segment));
            inbox.keep(&offer);
        }
        let mut has_offer = |segment| inbox.take_offer(postbox.mailbox(0), &address(1, segment)).is_some();
        assert!(has_offer(8));
        assert!((9..=u16::MAX).chain(0..=8).all(|segment| !has_offer(segment)));
    }
}
