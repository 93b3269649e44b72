//! Chooses the algorithm, segment size and window with the lowest predicted time.
//!
//! It uses only what all ranks know alike: the layout, the root, the operator's class, the agreed settings and
//! the size.

mod forced;
mod pipeline;

pub use forced::{Forced, ForcedError};
pub use pipeline::{LONGEST_EXPRESS_SLOT, LONGEST_TRAIN};

use crate::catalogue::Kind;
use crate::{Algorithm, Model, Problem};
use pipeline::Pipeline;

/// The settings that decide how a call runs. All ranks must have the same.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    /// The machine.
    pub model: Model,
    /// Algorithms that run whatever they cost.
    pub forced: Forced,
    /// A fixed segment size.
    pub segment: Option<usize>,
    /// A fixed window.
    pub window: Option<usize>,
}

/// How to run a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    /// The algorithm, with its parameter.
    pub algorithm: Algorithm,
    /// The bytes of one block in one segment, for [`Geometry::piece_for`](crate::plan::Geometry::piece_for).
    pub segment: usize,
    /// How many segments may be in flight.
    pub window: usize,
    /// The predicted time.
    pub seconds: f64,
}

/// Why a call cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum SelectError {
    #[error(
        "the forced {} algorithm {algorithm} cannot run this call: it needs {need}; force another, or none",
        algorithm.collective()
    )]
    Unsuitable { algorithm: Algorithm, need: &'static str },
    #[error("root {root} is out of range: there are {ranks} ranks, numbered from 0")]
    Root { root: usize, ranks: usize },
    #[error("no {0} algorithm can apply this operator; use another operator")]
    Operator(crate::Collective),
}

impl Selector {
    /// Rounds a size up to three significant bits, so that calls of about the same size share a choice. What fits in
    /// a packet still does. It runs in the caller's floating-point environment, so it uses only integers.
    #[inline]
    pub fn size_class(&self, bytes: usize) -> usize {
        let below = (1 << (bytes | 4).ilog2().saturating_sub(2)) - 1;
        let (class, packet) = ((bytes + below) & !below, self.model.eager_bytes());
        if bytes <= packet { class.min(packet) } else { class }
    }

    /// The forced algorithm if there is one, or else the first of the [`candidates`](Self::candidates).
    pub fn select(&self, problem: &Problem) -> Result<Choice, SelectError> {
        if problem.root >= problem.ranks() {
            return Err(SelectError::Root { root: problem.root, ranks: problem.ranks() });
        }
        match self.forced.get(problem.collective) {
            Some(forced) => self.select_forced(forced, problem),
            None => {
                self.fastest(contenders(problem), problem).ok_or(SelectError::Operator(problem.collective))
            }
        }
    }

    /// The algorithms that selection weighs when none is forced, each at its best, fastest first.
    pub fn candidates(&self, problem: &Problem) -> Vec<Choice> {
        let contenders = contenders(problem).filter(|_| problem.root < problem.ranks());
        let mut choices: Vec<_> = contenders.map(|algorithm| self.evaluate(algorithm, problem)).collect();
        choices.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        choices
    }

    /// The best segment size and window for an algorithm that [supports](Algorithm::supports) `problem`.
    pub fn evaluate(&self, algorithm: Algorithm, problem: &Problem) -> Choice {
        Pipeline::new(self, algorithm, problem).best()
    }

    /// The time of `choice` for a problem that states its true sizes, even where counts are private.
    pub fn seconds(&self, choice: &Choice, problem: &Problem) -> f64 {
        let fixed = Self { segment: Some(choice.segment), window: Some(choice.window), ..self.clone() };
        Pipeline::new(&fixed, choice.algorithm, problem).seconds_in(choice.segment)
    }

    fn select_forced(&self, algorithm: Algorithm, problem: &Problem) -> Result<Choice, SelectError> {
        if let Some(choice) = self.fastest(algorithm.variants_for(problem), problem) {
            return Ok(choice);
        }
        match algorithm.entry().fallback.and_then(|name| Algorithm::named(problem.collective, name)) {
            Some(fallback) => self.select_forced(fallback, problem),
            None => {
                let need = algorithm.variants(0).find_map(|variant| variant.supports(problem).err());
                Err(SelectError::Unsuitable { algorithm, need: need.unwrap_or_default() })
            }
        }
    }

    /// Of equally fast algorithms, the first.
    fn fastest(&self, algorithms: impl Iterator<Item = Algorithm>, problem: &Problem) -> Option<Choice> {
        let choices = algorithms.map(|algorithm| self.evaluate(algorithm, problem));
        choices.min_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }
}

fn contenders(problem: &Problem) -> impl Iterator<Item = Algorithm> {
    let contends = |family: &Algorithm| match family.entry().kind {
        Kind::Flat => true,
        Kind::BeyondPairs => problem.ranks() > 2,
        Kind::OneLeader => problem.layout.by_node.largest > 1,
        Kind::NodeAware => !problem.layout.is_flat(),
        Kind::Cluster => problem.layout.is_cluster(),
        Kind::Reference => false,
    };
    Algorithm::families(problem.collective).filter(contends).flat_map(|family| family.variants_for(problem))
}
