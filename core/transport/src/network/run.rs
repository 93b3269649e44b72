//! Runs: one CTS for many segments, which the sender then writes straight into place with no further handshake.
//!
//! A run needs a destination that is registered, and that nothing in the call uses before the data comes. It
//! is one of a transfer's stretches of [`LONGEST`] segments, as far as they are alike, so both ends know where
//! it starts and ends. Its length bounds the notices that can be ahead of the receiver.

use rustc_hash::FxHashMap;

use super::Network;
use super::packet::Body;
use crate::envelope::Envelope;
use crate::matching::Match;

pub(super) const LONGEST: u32 = u64::BITS;

/// Each run is known by its first segment, and has the number of later ones that are yet to ask about it.
#[derive(Default)]
pub(super) struct Runs {
    incoming: FxHashMap<Match, ((), u32)>,
    /// With the first segment's CTS.
    outgoing: FxHashMap<Match, (Body, u32)>,
}

/// What the CTS for a run's first segment means for a later one.
pub(super) enum Fate {
    /// It may go as under this CTS.
    Cleared(Body),
    /// It needs a CTS of its own.
    Alone,
}

/// A segment's place in its run.
pub(super) fn index(envelope: &Envelope) -> u32 {
    if envelope.alike == 0 { 0 } else { u32::from(envelope.label.key.segment) % LONGEST }
}

/// The length of the run that starts with `first`.
pub(super) fn segments(first: &Envelope) -> u32 {
    first.alike.clamp(1, LONGEST)
}

fn ask<T: Copy>(runs: &mut FxHashMap<Match, (T, u32)>, later: &Envelope) -> Option<T> {
    if runs.is_empty() || index(later) == 0 {
        return None;
    }
    let first = Match::of(later).later((index(later) as u16).wrapping_neg());
    let (run, left) = runs.get_mut(&first)?;
    *left -= 1;
    if *left == 0 { runs.remove(&first).map(|(run, _)| run) } else { Some(*run) }
}

impl Runs {
    /// Whether the sender has been cleared for this segment already. Each receive asks once.
    pub fn covers_receive(&mut self, envelope: &Envelope) -> bool {
        ask(&mut self.incoming, envelope).is_some()
    }

    pub fn decide(&mut self, first: &Envelope, cts: Body) {
        if segments(first) > 1 {
            self.outgoing.insert(Match::of(first), (cts, segments(first) - 1));
        }
    }

    /// Each send asks until it gets an answer.
    pub fn fate_of_send(&mut self, envelope: &Envelope) -> Option<Fate> {
        let (cts, index) = (ask(&mut self.outgoing, envelope)?, index(envelope));
        let address = cts.address + u64::from(index) * u64::from(cts.stride);
        Some(if cts.stride > 0 {
            Fate::Cleared(Body { address, number: cts.number + index, ..cts })
        } else {
            Fate::Alone
        })
    }
}

impl Network {
    /// The stride, if a receive whose target has been chosen can be cleared together with those after it.
    pub(super) fn open_run(&mut self, id: u32) -> Option<u32> {
        let receive = &self.receives[id as usize];
        let (envelope, segments) = (&receive.envelope, segments(&receive.envelope));
        let is_in_place = receive.block.is_none() && envelope.bytes() <= self.abilities.max_message;
        let starts_run = self.limits.one_sided && index(envelope) == 0 && segments > 1;
        let stride = receive
            .stride
            .filter(|_| is_in_place && starts_run && self.has_room_to_spare(segments as usize))?;
        // The receives of medium segments say nothing in any case, and may have been posted by now.
        if envelope.bytes() > self.limits.medium_limit {
            self.runs.incoming.insert(Match::of(envelope), ((), segments - 1));
        }
        Some(stride)
    }
}
