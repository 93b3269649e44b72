//! Chooses between the ways to move data inside a node, by timing them in the program's own calls.
//!
//! A few cached slots meet a ring of slots for near peers, and streamed slots for far ones. The winner meets a single
//! copy out of the sender's process, where each rank receives as much as it sends and each piece has one reader: a slot
//! then costs a rank a write and a read, and a single copy one slower read. In a one-way flow the two halves of a slot's
//! cost overlap, and one slot serves any number of readers.

use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use super::slots::{SHORT_BYTES, SlotKind};
use crate::envelope::Envelope;

/// Shorter data cannot pay for a system call.
const LONG_BYTES: usize = 32 << 10;
/// Shorter slots are quicker warm than from the ring.
const WORTH_RING: usize = 8 << 10;
/// A ring is four times a core's cache. If it holds no more slots than this, the few cached ones outgrow that cache too.
const FEWEST_IN_RING: usize = 16;
/// Lengths are timed apart by their power of two.
const LENGTHS: usize = 10;
/// Each way gets a trial of `TRIAL` turns in every `LAP`, and more often at first.
const TRIAL: u32 = 4;
const FIRST_LAP: u32 = 32;
const LAP: u32 = 1024;
/// Outside the trials, one write in so many is timed.
const TIMED_WRITES: u32 = 8;

/// Transfers that are timed together.
#[derive(Clone, Copy, Default)]
pub(super) struct Heat {
    pub bytes: usize,
    /// Near and far peers differ more than the ways do.
    pub is_near: bool,
    /// Whether cached slots are [traded](super::trade), which makes them quicker.
    pub is_answer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Slot(SlotKind),
    SingleCopy,
}

/// What is timed.
#[derive(Clone, Copy)]
pub(super) enum Leg {
    SlotWrite(SlotKind),
    SlotRead(SlotKind),
    SingleCopy,
}

#[derive(Default)]
pub(super) struct Race {
    ring_bytes: usize,
    /// By [`Heat::class`] and length.
    standings: [[HeatStanding; LENGTHS]; 4],
    /// That of the latest plain copy.
    latest: Heat,
    /// What the running step is doing and since when, if that is being timed.
    clock: Option<(Heat, Leg, Instant)>,
}

#[derive(Default)]
struct HeatStanding {
    /// By [`SlotKind`].
    writes: [Pace; 3],
    reads: [Pace; 3],
    single_copy: Pace,
    /// Whether the latest reader of a single copy found it slow. That depends on where both buffers start.
    has_objection: bool,
    turn: u32,
    /// How many turns the ring has had since a write to it was last as quick as its pace.
    cold_turns: usize,
}

/// Picoseconds a byte.
type Pace = Option<u64>;

/// Whether a transfer may be a single copy.
#[inline]
pub(super) fn is_open_to(envelope: &Envelope) -> bool {
    envelope.bytes() >= LONG_BYTES
        && envelope.label.signature.collective().is_some_and(|call| !call.reduces() && !call.has_root())
}

#[inline]
fn wins_clearly(pace: u64, rival: u64) -> bool {
    3 * pace < 2 * rival
}

impl HeatStanding {
    /// `None` until all three have been timed.
    fn single_copy_leads(&self, slot: SlotKind) -> Option<bool> {
        Some(self.single_copy? < self.writes[slot as usize]? + self.reads[slot as usize]?)
    }
}

impl Race {
    pub fn new(ring_bytes: usize) -> Self {
        Self { ring_bytes, ..Self::default() }
    }

    /// The best kind of slot. Streaming must win clearly, since it slows the reader and uses memory bandwidth that
    /// all the node's ranks share. The ring must lose clearly, since writing it disturbs the reader less.
    #[inline]
    pub fn leading_slot(&self, heat: Heat) -> SlotKind {
        match self.standing(heat).writes {
            // Lengths on both sides of the ring's limit can share a standing.
            [Some(cached), Some(ring), _] if !wins_clearly(cached, ring) && self.rival(heat).is_some() => {
                SlotKind::Ring
            }
            [Some(cached), _, Some(streamed)] if wins_clearly(streamed, cached) => SlotKind::Streamed,
            _ => SlotKind::Cached,
        }
    }

    /// Whether traded slots are written so quickly that their lines cannot be coming from a far peer.
    pub fn writes_stay_local(&self, heat: Heat) -> bool {
        let [Some(cached), _, Some(streamed)] = self.standing(heat).writes else { return false };
        heat.is_answer && wins_clearly(cached, streamed)
    }

    /// Counts a plain copy, and says which way it takes.
    pub fn pick(&mut self, heat: Heat, may_be_single: bool) -> Way {
        let slot = self.leading_slot(heat);
        self.latest = heat;
        let standing = self.standing_mut(heat);
        standing.turn = standing.turn.wrapping_add(1);
        let is_single_quicker = !standing.has_objection && standing.single_copy_leads(slot) == Some(true);
        let way = match self.trial(heat) {
            Some(way) if may_be_single || way != Way::SingleCopy => way,
            _ if may_be_single && is_single_quicker => Way::SingleCopy,
            _ => Way::Slot(slot),
        };
        self.standing_mut(heat).cold_turns += usize::from(way == Way::Slot(SlotKind::Ring));
        way
    }

    /// What cached slots are timed against.
    #[inline]
    fn rival(&self, heat: Heat) -> Option<SlotKind> {
        match heat.is_near {
            true if heat.is_answer => None,
            true => {
                (WORTH_RING..self.ring_bytes / FEWEST_IN_RING).contains(&heat.bytes).then_some(SlotKind::Ring)
            }
            false => Some(SlotKind::Streamed),
        }
    }

    /// The way whose trial this turn belongs to. A ring shows its speed only once it has gone round, so its trial is
    /// that much longer, and rarer.
    fn trial(&self, heat: Heat) -> Option<Way> {
        let (turn, rival) = (self.standing(heat).turn, self.rival(heat));
        let place = |laps: u32| turn % (1 << turn.max(1).ilog2()).clamp(laps * FIRST_LAP, laps * LAP) / TRIAL;
        let round = match rival {
            Some(SlotKind::Ring) => (self.ring_bytes / heat.bytes) as u32 / TRIAL,
            _ => 0,
        };
        match rival {
            Some(kind) if (2..=2 + round).contains(&place(round.max(1))) => Some(Way::Slot(kind)),
            _ => [Way::Slot(SlotKind::Cached), Way::SingleCopy].get(place(1) as usize).copied(),
        }
    }

    /// Times the filling of a slot that was [picked](Self::pick), unless enough are timed or it has no competitor.
    pub fn start_write(&mut self, heat: Heat, kind: SlotKind) {
        let is_due = || self.standing(heat).turn.is_multiple_of(TIMED_WRITES) || self.trial(heat).is_some();
        if (heat.bytes >= LONG_BYTES || self.rival(heat).is_some()) && is_due() {
            self.start(heat, Leg::SlotWrite(kind));
        }
    }

    /// Only sending tells a peer's distance. One that only sends, as in a ring, stands in for those that only receive.
    #[inline]
    pub fn heat_of_read(&self, bytes: usize, is_near: Option<bool>) -> Heat {
        Heat { bytes, is_near: is_near.unwrap_or(self.latest.is_near), ..self.latest }
    }

    /// Whether this rank, as a reader, would rather have slots.
    pub fn objects_to_single_copy(&self, heat: Heat) -> bool {
        self.standing(heat).single_copy_leads(self.leading_slot(heat)) == Some(false)
    }

    /// Takes in what the reader of a single copy has made of it.
    pub fn hear(&mut self, heat: Heat, has_objection: bool) {
        self.standing_mut(heat).has_objection = has_objection;
    }

    pub fn start(&mut self, heat: Heat, leg: Leg) {
        self.clock = Some((heat, leg, Instant::now()));
    }

    /// Does nothing unless the clock runs.
    #[inline]
    pub fn stop(&mut self) {
        if let Some((heat, leg, since)) = self.clock.take() {
            // The stores count once they have left the core.
            fence(Ordering::SeqCst);
            self.record(heat, leg, since.elapsed());
        }
    }

    /// Interruptions only ever add time, so an estimate falls at once and rises slowly. A pause cools the ring for a whole
    /// round, so its estimate rises only if it stays slow for two.
    fn record(&mut self, heat: Heat, leg: Leg, took: Duration) {
        let round = self.ring_bytes / heat.bytes;
        let (standing, seen) = (self.standing_mut(heat), took.as_nanos() as u64 * 1000 / heat.bytes as u64);
        let pace = match leg {
            Leg::SlotWrite(kind) => &mut standing.writes[kind as usize],
            Leg::SlotRead(kind) => &mut standing.reads[kind as usize],
            Leg::SingleCopy => &mut standing.single_copy,
        };
        let most = pace.map_or(seen, |pace| pace + pace / 4 + 1);
        match leg {
            Leg::SlotWrite(SlotKind::Ring) if seen <= most => standing.cold_turns = 0,
            Leg::SlotWrite(SlotKind::Ring) if standing.cold_turns < 2 * round => return,
            _ => {}
        }
        *pace = Some(seen.min(most));
    }

    #[inline]
    fn standing(&self, heat: Heat) -> &HeatStanding {
        &self.standings[heat.class()][heat.length()]
    }

    fn standing_mut(&mut self, heat: Heat) -> &mut HeatStanding {
        &mut self.standings[heat.class()][heat.length()]
    }
}

impl Heat {
    #[inline]
    fn class(self) -> usize {
        2 * usize::from(self.is_answer) + usize::from(self.is_near)
    }

    #[inline]
    fn length(self) -> usize {
        ((self.bytes / SHORT_BYTES).max(1).ilog2() as usize).min(LENGTHS - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAR: Heat = Heat { bytes: LONG_BYTES, is_near: false, is_answer: false };
    const WAYS: [Way; 3] = [Way::Slot(SlotKind::Cached), Way::Slot(SlotKind::Streamed), Way::SingleCopy];

    /// How many turns of a lap each of the `WAYS` gets, if it takes so many microseconds. A slot's read takes 10,
    /// or 12 if it was streamed.
    fn lap(race: &mut Race, heat: Heat, micros: [u64; 3]) -> [u32; 3] {
        let mut turns = [0; 3];
        for _ in 0..LAP {
            let way = race.pick(heat, true);
            let index = WAYS.iter().position(|listed| *listed == way).unwrap_or(0);
            let took = Duration::from_micros(micros[index]);
            match way {
                Way::SingleCopy => race.record(heat, Leg::SingleCopy, took),
                Way::Slot(kind) => {
                    race.record(heat, Leg::SlotWrite(kind), took);
                    let read = if kind == SlotKind::Streamed { 12 } else { 10 };
                    race.record(heat, Leg::SlotRead(kind), Duration::from_micros(read));
                }
            }
            turns[index] += 1;
        }
        turns
    }

    #[test]
    fn the_quickest_way_takes_over_from_any_other_and_leaves_the_rest_their_trials() {
        // Streaming must win clearly, and a single copy must beat both halves of a slot.
        let won_by = [[10, 9, 21], [10, 5, 18], [10, 9, 16]];
        for (before, after) in (0..3).flat_map(|before| (0..3).map(move |after| (before, after))) {
            let mut race = Race::default();
            let laps = [before, after, after, after].map(|winner| lap(&mut race, FAR, won_by[winner]));
            assert_eq!(laps[3], [0, 1, 2].map(|way| if way == after { LAP - 2 * TRIAL } else { TRIAL }));
        }
    }

    #[test]
    fn a_single_copy_must_be_quicker_for_its_reader_too() {
        let (quick, slow) = ([10, 9, 16], [10, 9, 90]);
        let (mut sender, mut reader) = (Race::default(), Race::default());
        assert!(!reader.objects_to_single_copy(FAR));
        lap(&mut sender, FAR, quick);
        for (micros, single_copies) in [(slow, TRIAL), (quick, LAP - 2 * TRIAL)] {
            lap(&mut reader, FAR, micros);
            sender.hear(FAR, reader.objects_to_single_copy(FAR));
            assert_eq!(lap(&mut sender, FAR, quick)[2], single_copies);
        }
    }

    const ROUND: u32 = 64;

    /// The ring's share of 32 laps. A cached write takes 10 microseconds, and one to the ring `warm` or else 30. The ring
    /// cools if it lies unused for a round, and after each turn for which `pauses` holds.
    fn share_of_ring(warm: u64, pauses: impl Fn(u32) -> bool) -> f64 {
        let near = Heat { is_near: true, ..FAR };
        let mut race = Race::new(ROUND as usize * near.bytes);
        let (mut turns, mut used, mut unused) = (0, 0, 0);
        for turn in 0..32 * LAP {
            let Way::Slot(kind) = race.pick(near, false) else { unreachable!() };
            let micros = if kind == SlotKind::Ring {
                (turns, used, unused) = (turns + 1, if unused > ROUND { 1 } else { used + 1 }, 0);
                if used > ROUND { warm } else { 30 }
            } else {
                unused += 1;
                10
            };
            race.record(near, Leg::SlotWrite(kind), Duration::from_micros(micros));
            used = if pauses(turn) { 0 } else { used };
        }
        f64::from(turns) / f64::from(32 * LAP)
    }

    #[test]
    fn near_peers_get_the_ring_unless_it_loses_clearly_once_it_has_gone_round() {
        assert!(share_of_ring(8, |_| false) > 30.0 / 32.0);
        assert!(share_of_ring(11, |_| false) > 30.0 / 32.0);
        assert!(share_of_ring(16, |_| false) < 2.0 / 32.0);
    }

    #[test]
    fn the_ring_outlasts_pauses_unless_they_keep_it_cold() {
        assert!(share_of_ring(5, |turn| turn % (10 * ROUND) == 0) > 30.0 / 32.0);
        assert!(share_of_ring(5, |turn| turn > LAP && turn % (ROUND / 2) == 0) < 2.0 / 32.0);
    }

    #[test]
    fn the_ring_is_not_tried_on_slots_that_outgrow_the_cache_anyway() {
        let is_tried = |bytes| {
            let (mut race, heat) = (Race::new(4 << 20), Heat { bytes, is_near: true, ..FAR });
            (0..32 * LAP).any(|_| race.pick(heat, false) == Way::Slot(SlotKind::Ring))
        };
        assert_eq!([128 << 10, 256 << 10].map(is_tried), [true, false]);
    }

    #[test]
    fn the_ring_does_not_lead_beyond_a_limit_that_is_no_power_of_two() {
        let [within, beyond] = [300 << 10, 400 << 10].map(|bytes| Heat { bytes, is_near: true, ..FAR });
        let mut race = Race::new(5 << 20);
        for kind in [SlotKind::Cached, SlotKind::Ring] {
            race.record(within, Leg::SlotWrite(kind), Duration::from_micros(10));
        }
        assert_eq!([within, beyond].map(|heat| race.leading_slot(heat)), [SlotKind::Ring, SlotKind::Cached]);
    }

    #[test]
    fn neither_near_peers_nor_traded_slots_decide_for_the_others() {
        for other in [Heat { is_near: true, ..FAR }, Heat { is_answer: true, ..FAR }] {
            let mut race = Race::default();
            lap(&mut race, FAR, [30, 10, 40]);
            lap(&mut race, other, [5, 5, 8]);
            assert_eq!(lap(&mut race, FAR, [30, 10, 40]), [TRIAL, LAP - 2 * TRIAL, TRIAL]);
        }
    }
}
