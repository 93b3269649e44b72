//! The terms in which algorithms state their costs.
//!
//! An algorithm prices one [`Segment`] as rounds of a [`Team`]. Selection extends that to the whole call.
//! Only correctly rounded operations are used, so that every rank arrives at the same bits.
//!
//! Costs assume the worst placement of ranks. Where a node holds several, they overprice the flat
//! `double_binary_tree` and `direct` by half or more.

mod bound;
mod model;
mod protocol;
mod segment;
mod team;
mod trees;

use std::iter::Sum;
use std::ops::{Add, Mul};

pub use bound::lower_bound;
pub use model::{Model, ModelError};
pub(crate) use protocol::Price;
pub use protocol::{HEADER_BYTES, LONGEST_BUFFERED, ProtocolLimits, WireProtocol};
pub(crate) use segment::Segment;
pub(crate) use team::{Round, Team};

/// What one segment takes, in seconds and bytes. `a + b` is `a` followed by `b` on the same ranks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// From the first step to the last, if nothing else runs.
    pub path: f64,
    /// How long the segment holds a place in a rank's window.
    pub lifetime: f64,
    /// The busiest rank's time.
    pub processor: f64,
    /// The busiest link's time, with the gaps between messages.
    pub link: f64,
    /// The bytes that the busiest rank moves through shared slots.
    pub slots: f64,
    /// The bytes of scratch and staging that it needs.
    pub memory: f64,
}

impl Cost {
    /// This path, where the busiest rank and link carry only `load`.
    pub fn with_load(self, load: Self) -> Self {
        Self { path: self.path, lifetime: self.lifetime, ..load }
    }

    /// For `count` independent copies that run side by side on the same ranks.
    pub fn side_by_side(self, count: f64) -> Self {
        let queueing = (count - 1.0) * self.processor.max(self.link);
        Self { path: self.path + queueing, lifetime: self.lifetime + queueing, ..self * count }
    }

    /// For steps that are each a phase, so that segments overlap only within a step.
    pub fn in_phases(self, phases: usize) -> Self {
        let share = 1.0 / phases.max(1) as f64;
        Self { slots: self.slots * share, memory: self.memory * share, ..self }
    }

    /// For a segment that comes back to the rank it left.
    pub fn round_trip(self) -> Self {
        Self { lifetime: self.path, ..self }
    }

    pub fn with_scratch(self, bytes: f64) -> Self {
        Self { memory: self.memory + bytes, ..self }
    }

    fn zip(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            path: combine(self.path, other.path),
            lifetime: combine(self.lifetime, other.lifetime),
            processor: combine(self.processor, other.processor),
            link: combine(self.link, other.link),
            slots: combine(self.slots, other.slots),
            memory: combine(self.memory, other.memory),
        }
    }

    /// The larger of each figure, for work that falls to different ranks.
    pub fn max(self, other: Self) -> Self {
        self.zip(other, f64::max)
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, next: Self) -> Self {
        self.zip(next, |first, second| first + second)
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        self.zip(self, |figure, _| figure * times)
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}
