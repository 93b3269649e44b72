//! Chooses between the ways to move data inside a node, by timing them in the program's own calls.
//!
//! There are two races. In one, slots that are written through the cache meet streamed ones. In the other, slots
//! meet a single copy out of the sender's process. That applies where each rank receives as much as it sends, and
//! each piece has one reader: a slot then costs a rank a write and a read, and a single copy one slower read. In a
//! one-way flow the two halves of a slot's cost overlap, and one slot serves any number of readers.

use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use super::slots::{SHORT_BYTES, SlotKind};
use crate::envelope::Envelope;

/// Shorter data cannot pay for a system call, and is not timed at every turn.
const LONG_BYTES: usize = 32 << 10;
/// Lengths are timed apart by their power of two.
const CLASSES: usize = 10;
/// The slower way gets `TRIAL` turns in every `LAP`, and more often at first.
const TRIAL: u32 = 4;
const LAP: u32 = 1024;

/// What is timed.
#[derive(Clone, Copy)]
pub(super) enum Leg {
    SlotWrite(SlotKind),
    SlotRead,
    SingleCopy,
}

#[derive(Default)]
pub(super) struct Race {
    classes: [Class; CLASSES],
    /// What the running step is doing and since when, if that is being timed.
    clock: Option<(Leg, Instant)>,
}

#[derive(Default)]
struct Class {
    writes: [Pace; 3],
    read: Pace,
    single_copy: Pace,
    streaming_turns: Turns,
    single_copy_turns: Turns,
}

/// Picoseconds a byte.
type Pace = Option<u64>;

#[derive(Default)]
struct Turns(u32);

impl Turns {
    /// Counts a turn, and says whether it goes to the slower way.
    fn is_trial(&mut self) -> bool {
        self.0 = self.0.wrapping_add(1);
        let lap = LAP.min(1 << self.0.max(2 * TRIAL).ilog2());
        (TRIAL..2 * TRIAL).contains(&(self.0 % lap))
    }
}

/// Whether a transfer may be a single copy.
#[inline]
pub(super) fn is_open_to(envelope: &Envelope) -> bool {
    envelope.bytes() >= LONG_BYTES
        && envelope.label.signature.collective().is_some_and(|call| !call.reduces() && !call.has_root())
}

impl Race {
    /// The better kind of slot for a reader that is not near. Streaming must win clearly, since it slows the reader
    /// and uses memory bandwidth that all the node's ranks share.
    #[inline]
    pub fn leading_slot(&self, bytes: usize) -> SlotKind {
        let writes = &self.classes[class_of(bytes)].writes;
        match (writes[SlotKind::Cached as usize], writes[SlotKind::Streamed as usize]) {
            (Some(cached), Some(streamed)) if 3 * streamed < 2 * cached => SlotKind::Streamed,
            _ => SlotKind::Cached,
        }
    }

    /// Counts a pass that only fills such a slot. Returns the kind to use, and whether that is a trial.
    pub fn pick_slot(&mut self, bytes: usize) -> (SlotKind, bool) {
        match (self.leading_slot(bytes), self.classes[class_of(bytes)].streaming_turns.is_trial()) {
            (leader, false) => (leader, false),
            (SlotKind::Streamed, true) => (SlotKind::Cached, true),
            (_, true) => (SlotKind::Streamed, true),
        }
    }

    /// Counts a send, and says whether it should be read where it lies instead of from a slot of this kind.
    pub fn picks_single_copy(&mut self, bytes: usize, kind: SlotKind) -> bool {
        let class = &mut self.classes[class_of(bytes)];
        let paces = [class.writes[kind as usize], class.read, class.single_copy];
        matches!(paces, [Some(write), Some(read), Some(single)] if single < write + read)
            != class.single_copy_turns.is_trial()
    }

    /// Times the filling of a slot, unless it is short and was timed lately.
    pub fn start_write(&mut self, kind: SlotKind, bytes: usize, is_trial: bool) {
        let turn = self.classes[class_of(bytes)].streaming_turns.0;
        if is_trial
            || bytes >= LONG_BYTES
            || kind != SlotKind::Ring && (turn < 4 * TRIAL || turn.is_multiple_of(8))
        {
            self.start(Leg::SlotWrite(kind));
        }
    }

    pub fn start(&mut self, leg: Leg) {
        self.clock = Some((leg, Instant::now()));
    }

    /// Does nothing unless the clock runs.
    #[inline]
    pub fn stop(&mut self, bytes: usize) {
        if let Some((leg, since)) = self.clock.take() {
            // The stores count once they have left the core.
            fence(Ordering::SeqCst);
            self.record(leg, bytes, since.elapsed());
        }
    }

    /// Interruptions only ever add time, so an estimate falls at once and rises slowly.
    fn record(&mut self, leg: Leg, bytes: usize, took: Duration) {
        let (class, seen) =
            (&mut self.classes[class_of(bytes)], took.as_nanos() as u64 * 1000 / bytes as u64);
        let pace = match leg {
            Leg::SlotWrite(kind) => &mut class.writes[kind as usize],
            Leg::SlotRead => &mut class.read,
            Leg::SingleCopy => &mut class.single_copy,
        };
        *pace = Some(pace.map_or(seen, |pace| seen.min(pace + pace / 4 + 1)));
    }
}

#[inline]
fn class_of(bytes: usize) -> usize {
    ((bytes / SHORT_BYTES).max(1).ilog2() as usize).min(CLASSES - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many turns of a lap `takes_turn` claims for each setting, once the race has settled.
    fn settled(settings: [u64; 3], takes_turn: impl Fn(&mut Race, Duration) -> bool) -> [u32; 3] {
        let mut race = Race::default();
        let mut lap =
            |micros| (0..LAP).filter(|_| takes_turn(&mut race, Duration::from_micros(micros))).count();
        settings.map(|micros| [(); 2].map(|()| lap(micros))[1] as u32)
    }

    const USUAL: Duration = Duration::from_micros(10);

    #[test]
    fn a_single_copy_must_beat_both_halves_of_a_slot() {
        let single_copies = settled([15, 30, 15], |race, took| {
            let is_single = race.picks_single_copy(LONG_BYTES, SlotKind::Ring);
            if is_single {
                race.record(Leg::SingleCopy, LONG_BYTES, took);
            } else {
                race.record(Leg::SlotWrite(SlotKind::Ring), LONG_BYTES, USUAL);
                race.record(Leg::SlotRead, LONG_BYTES, USUAL);
            }
            is_single
        });
        assert_eq!(single_copies, [LAP - TRIAL, TRIAL, LAP - TRIAL]);
    }

    #[test]
    fn streaming_must_win_clearly() {
        let streamed = settled([3, 9, 3], |race, took| {
            let (kind, _) = race.pick_slot(LONG_BYTES);
            let is_streamed = kind == SlotKind::Streamed;
            race.record(Leg::SlotWrite(kind), LONG_BYTES, if is_streamed { took } else { USUAL });
            is_streamed
        });
        assert_eq!(streamed, [LAP - TRIAL, TRIAL, LAP - TRIAL]);
    }
}
