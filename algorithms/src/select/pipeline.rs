//! From the cost of one segment to the time of a call, and the segment size and window that minimise it.
//!
//! A call takes one segment's path, plus the time of the busiest processor or link for each further segment. The
//! window covers twice a segment's lifetime, or a whole train, as far as the memory budget allows.

use super::{Choice, Selector};
use crate::cost::{Cost, Segment};
use crate::plan::{Geometry, LENGTH_BYTES, Relay};
use crate::{Algorithm, Model, Problem};

/// What a rank's segments in flight may hold in scratch and staging.
const MEMORY_BUDGET: f64 = (8 << 20) as f64;
/// Segment sizes are the powers of two in this range. Above it, a message's fixed cost no longer shows.
const SMALLEST_SEGMENT: usize = 64;
const LARGEST_SEGMENT: usize = 1 << 20;
/// The window if the budget allows. With less, one late message stalls the pipeline.
const WINDOWS: (usize, usize) = (4, 64);
/// Inside a node, data is seldom late unless ranks share cores, and each further segment pushes another out of the cache.
const LEAST_WINDOW_IN_NODE: usize = 2;
/// The most segments in a train: a call whose segments are so short that it has them all in flight, as an express call.
pub const LONGEST_TRAIN: usize = 8;
/// A longer slot takes so long to read that posting a receive no longer shows.
pub const LONGEST_EXPRESS_SLOT: usize = 32 << 10;
/// Where counts are private, segments are sized for long blocks and algorithms ranked on the geometric mean of
/// their times for two typical lengths.
const LONG_BLOCK: usize = 1 << 20;
const TYPICAL_BLOCKS: [usize; 2] = [64, 16 << 10];
/// Time is not quite convex in the segment size, but smaller ones never recover from this ratio to the best.
const HOPELESS: f64 = 1.25;
/// A shorter segment must save more than the model can be wrong by, since its further messages are certain.
/// That does not hold where segments cross several links in turn: a link that is slower than assumed adds to the saving.
const WORTH_HALVING: f64 = 0.99;
/// Processor and link work side by side, except for this share of the less busy one's time.
const OVERLAP_LOSS: f64 = 0.125;

/// One algorithm on one problem.
pub(super) struct Pipeline<'a> {
    selector: &'a Selector,
    algorithm: Algorithm,
    problem: &'a Problem<'a>,
    blocks: usize,
    /// The bytes of the longest block, and of all together.
    longest: usize,
    total: f64,
}

/// A segment size, with its window and time.
struct Trial {
    choice: Choice,
    fits: bool,
    crosses_links_in_turn: bool,
}

impl Trial {
    /// Whether it saves enough over a trial with longer segments.
    fn beats_longer(&self, longer: &Self) -> bool {
        let worth_halving = if self.crosses_links_in_turn { 1.0 } else { WORTH_HALVING };
        self.choice.seconds < worth_halving * longer.choice.seconds
    }
}

impl<'a> Pipeline<'a> {
    pub fn new(selector: &'a Selector, algorithm: Algorithm, problem: &'a Problem<'a>) -> Self {
        let blocks = algorithm.blocks(problem);
        let (longest, total) = match problem.collective {
            collective if collective.has_vector() => (problem.bytes.div_ceil(blocks), problem.bytes),
            collective if collective.follows_graph() => (problem.largest_block, problem.largest_block),
            _ => (problem.largest_block, problem.bytes),
        };
        Self { selector, algorithm, problem, blocks, longest, total: total as f64 }
    }

    pub fn best(&self) -> Choice {
        if !self.problem.collective.has_private_counts() {
            return self.search();
        }
        let algorithm = self.algorithm.for_long_blocks(self.problem).unwrap_or(self.algorithm);
        let choice = Self { algorithm, ..self.with_blocks_of(LONG_BLOCK) }.search();
        let [short, long] = TYPICAL_BLOCKS.map(|bytes| self.with_blocks_of(bytes).seconds_in(choice.segment));
        Choice { algorithm: self.algorithm, seconds: (short * long).sqrt(), ..choice }
    }

    /// The time of the call with this segment size.
    pub fn seconds_in(&self, segment: usize) -> f64 {
        let seconds = |pipeline: &Self| pipeline.try_segment(segment).choice.seconds;
        let Some(long) = self.algorithm.for_long_blocks(self.problem) else { return seconds(self) };
        let is_short = self.longest <= Relay::limit_for(self.problem).min(segment);
        let algorithm = if is_short { self.algorithm } else { long };
        seconds(&self.with_blocks_of(LENGTH_BYTES)) + seconds(&Self { algorithm, ..*self })
    }

    fn with_blocks_of(&self, bytes: usize) -> Self {
        Self { longest: bytes, total: (bytes * self.blocks) as f64, ..*self }
    }

    /// Halves the segment until it fits the budget, and then while that may still pay.
    fn search(&self) -> Choice {
        let defined = self.algorithm.entry().segment.map(|segment| segment(self.problem));
        if let Some(segment) = self.selector.segment.or(defined) {
            return self.try_segment(segment).choice;
        }
        let mut segment = self.longest.clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT).next_power_of_two();
        if segment < LARGEST_SEGMENT && Geometry::piece_for(segment, self.element()) < self.longest {
            segment *= 2;
        }
        let mut best = self.try_segment(segment);
        while segment > SMALLEST_SEGMENT {
            segment /= 2;
            let trial = self.try_segment(segment);
            if !best.fits || trial.beats_longer(&best) {
                best = trial;
            } else if trial.choice.seconds > HOPELESS * best.choice.seconds {
                break;
            }
        }
        match self.eager_segment().map(|segment| self.try_segment(segment)).filter(|trial| trial.fits) {
            Some(full) if full.choice.segment > best.choice.segment && !best.beats_longer(&full) => {
                full.choice
            }
            Some(full) if full.choice.seconds < best.choice.seconds => full.choice,
            _ => best.choice,
        }
    }

    /// The longest segment that is eager, if a few such hold the data. With its header it is no power of two.
    fn eager_segment(&self) -> Option<usize> {
        let segment = self.selector.model.eager_bytes();
        let is_candidate = self.problem.layout.nodes() > 1
            && (segment + 1..=LONGEST_TRAIN * segment).contains(&self.longest);
        is_candidate.then_some(segment)
    }

    fn element(&self) -> usize {
        self.problem.element.max(1)
    }

    fn try_segment(&self, segment: usize) -> Trial {
        let model = &self.selector.model;
        let piece = Geometry::piece_for(segment, self.element()).min(self.longest) as f64;
        let pieces = if piece > 0.0 { self.longest as f64 / piece } else { 1.0 };
        // The last segment costs its messages, however little it holds.
        let segments = pieces.ceil();
        let total = self.total / pieces;
        let cost_of = |share| {
            self.cost(Segment { problem: self.problem, model, piece: piece * share, total: total * share })
        };
        let cost = cost_of(1.0);
        let last = if segments > pieces { cost_of(pieces.fract()) } else { cost };
        // With ragged blocks the first segment is fuller than the average one.
        let skew = (piece * self.blocks as f64).min(self.total) / total.max(1.0);
        let affordable = (MEMORY_BUDGET / (cost.memory * skew).max(1.0)) as usize;
        let covering = (2.0 * cost.lifetime / period(cost.processor, cost.link)) as usize;
        let is_punctual = self.problem.layout.nodes() == 1 && model.ranks_per_core <= 1.0;
        let least = if is_punctual { LEAST_WINDOW_IN_NODE } else { WINDOWS.0 };
        // Inside a node, a train pays only if all its slots stay in the cache.
        let is_train = self.suits_a_train(piece as usize)
            && segments <= LONGEST_TRAIN as f64
            && (self.problem.layout.nodes() > 1 || segments * cost.slots <= self.cache_for_slots());
        let train = if is_train { segments as usize } else { 0 };
        let wanted = covering.clamp(least, WINDOWS.1).max(train).min(affordable);
        let window = self.selector.window.unwrap_or(wanted).max(1);
        let in_flight = segments.min(window as f64);
        Trial {
            choice: Choice {
                algorithm: self.algorithm,
                segment,
                window,
                seconds: self.seconds([cost, last], segments, in_flight),
            },
            fits: affordable as f64 >= segments.min(self.selector.window.unwrap_or(WINDOWS.0 / 2) as f64),
            crosses_links_in_turn: cost.link > cost.processor && cost.path > 2.0 * cost.link,
        }
    }

    fn suits_a_train(&self, bytes: usize) -> bool {
        match self.problem.layout.nodes() {
            1 => bytes <= LONGEST_EXPRESS_SLOT,
            _ => self.selector.model.protocol_limits().is_eager(bytes),
        }
    }

    /// Only the first segment finds the links idle, so a burst shortens nothing but its path.
    fn cost(&self, segment: Segment) -> Cost {
        let price =
            |model| (self.algorithm.entry().cost)(&Segment { model, ..segment }, self.algorithm.value());
        let first = price(segment.model);
        if segment.model.link_burst == 0.0 {
            return first;
        }
        let busy = Model { link_burst: 0.0, ..*segment.model };
        Cost { path: first.path, ..price(&busy) }
    }

    /// Slots share the cache with the caller's data, and what does not fit goes through memory.
    fn cache_for_slots(&self) -> f64 {
        self.selector.model.cache_bytes as f64 / 2.0
    }

    /// All segments but the last are full.
    fn seconds(&self, [full, last]: [Cost; 2], segments: f64, in_flight: f64) -> f64 {
        let model = &self.selector.model;
        let slower = (1.0 / model.memory_bandwidth - 1.0 / model.copy_bandwidth).max(0.0);
        let spilling =
            |cost: Cost| (cost.slots - self.cache_for_slots()).max(0.0) * slower * model.ranks_per_core;
        // A rank that shares its core gives it up once a window.
        let turns = model.context_switch * (model.ranks_per_core - 1.0) / in_flight;
        let processor = |cost: Cost| cost.processor + spilling(cost) + turns;
        let on_idle_link = (full.link - model.head_start()).max(0.0);
        let first = (full.path + spilling(full)).max(period(processor(full), on_idle_link));
        let later = |cost: Cost| {
            let for_room = if segments > in_flight { cost.lifetime / in_flight } else { 0.0 };
            period(processor(cost), cost.link).max(for_room)
        };
        if segments > 1.0 { first + (segments - 2.0) * later(full) + later(last) } else { first }
    }
}

/// The time between segments when the window is no limit.
fn period(processor: f64, link: f64) -> f64 {
    processor.max(link) + OVERLAP_LOSS * processor.min(link)
}
