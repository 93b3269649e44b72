//! Keeps recent plans, so that a repeated call neither selects nor plans.
//!
//! A plan depends on a communicator only through its layout, this rank's place in it and its neighbours. Programs
//! make many communicators that agree in those, so those share one cache.

use std::collections::VecDeque;
use std::sync::Arc;

use fabcoll_algorithms::plan::{Geometry, Phase, Plan, Step};
use fabcoll_algorithms::{
    Choice, Collective, LONGEST_TRAIN, Layout, Neighbors, OperatorClass, Problem, SelectError, Selector,
};
use fabcoll_base::system::descriptors;
use fabcoll_base::system::float::with_default_environment;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::group::QueueId;
use crate::{Error, ErrorKind, Result};

/// A cache is emptied when it would hold more plans or more steps than this for each of its users.
const MOST_PLANS: usize = 256;
const MOST_STEPS: usize = 16 << 10;
/// A large group gets room for a few plans with steps for every peer, which would evict each other otherwise.
const STEPS_PER_MEMBER: usize = 8;
/// How many caches outlive their last communicator, for the next one like it.
const SPARE_CACHES: usize = 4;
/// Lengths travel in 32 bits.
const LONGEST_PIECE: usize = 1 << 30;

/// Everything that a plan and its choice depend on, apart from the layout and the rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PlanKey {
    pub collective: Collective,
    pub operator: OperatorClass,
    pub in_place: bool,
    pub root: usize,
    pub element: usize,
    /// These two are rounded by [`Selector::size_class`].
    pub bytes: usize,
    pub largest_block: usize,
}

/// A plan, with what it takes to run it.
pub(crate) struct Program {
    pub plan: Plan,
    pub choice: Choice,
    pub piece: usize,
    pub window: usize,
    pub uses_network: bool,
    pub has_private_counts: bool,
    pub is_message: bool,
    /// The order of the steps in an express call, if there is one.
    pub serial_order: Option<Vec<u8>>,
}

impl Program {
    /// The most segments that an express call may have.
    pub fn longest_train(&self) -> usize {
        if self.plan.phases.iter().all(Phase::is_one_round) { self.window.min(LONGEST_TRAIN) } else { 1 }
    }
}

/// All that it takes to build a plan. That can take long, so it is done without the engine.
pub(crate) struct Order {
    key: PlanKey,
    layout: Arc<Layout>,
    rank: usize,
    neighbors: Option<Arc<Neighbors>>,
    /// The queue whose cache lacks the plan.
    pub(super) queue: QueueId,
    pub(super) selector: Arc<Selector>,
}

pub(super) struct PlanCache {
    pub layout: Arc<Layout>,
    rank: usize,
    pub neighbors: Option<Arc<Neighbors>>,
    /// How many queues it serves.
    users: usize,
    programs: FxHashMap<PlanKey, Arc<Program>>,
    steps: usize,
}

#[derive(Default)]
pub(super) struct PlanCaches {
    caches: Slab<PlanCache>,
    /// Those without users, oldest first.
    spare: VecDeque<CacheId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct CacheId(usize);

impl PlanCaches {
    /// The cache for a new queue.
    pub fn join(&mut self, layout: Arc<Layout>, rank: usize, neighbors: Option<Neighbors>) -> CacheId {
        let neighbors = neighbors.map(Arc::new);
        let alike = (self.caches.iter())
            .find(|(_, cache)| cache.rank == rank && cache.neighbors == neighbors && cache.layout == layout);
        let id = CacheId(alike.map(|(index, _)| index).unwrap_or_else(|| {
            self.caches.insert(PlanCache {
                layout,
                rank,
                neighbors,
                users: 0,
                programs: FxHashMap::default(),
                steps: 0,
            })
        }));
        self.get(id).users += 1;
        self.spare.retain(|spare| *spare != id);
        id
    }

    pub fn leave(&mut self, id: CacheId) {
        self.get(id).users -= 1;
        if self.get(id).users == 0 {
            self.spare.push_back(id);
        }
        for CacheId(index) in self.spare.drain(..self.spare.len().saturating_sub(SPARE_CACHES)) {
            self.caches.remove(index);
        }
    }

    #[inline]
    pub fn get(&mut self, id: CacheId) -> &mut PlanCache {
        &mut self.caches[id.0]
    }

    pub fn forget_plans(&mut self) {
        self.caches.iter_mut().for_each(|(_, cache)| cache.clear());
    }
}

impl PlanCache {
    /// The program for `key`, or else the order for one.
    pub fn program(
        &self,
        key: PlanKey,
        queue: QueueId,
        selector: &Arc<Selector>,
    ) -> Result<Arc<Program>, Order> {
        let order = || Order {
            key,
            layout: self.layout.clone(),
            rank: self.rank,
            neighbors: self.neighbors.clone(),
            queue,
            selector: selector.clone(),
        };
        self.programs.get(&key).cloned().ok_or_else(order)
    }

    pub fn insert(&mut self, order: &Order, program: Program) {
        let steps = steps_of(&program.plan).count();
        let room = MOST_STEPS.max(STEPS_PER_MEMBER * self.layout.ranks());
        if self.programs.len() >= MOST_PLANS * self.users || self.steps + steps > room * self.users {
            self.clear();
        }
        self.steps += steps;
        self.programs.insert(order.key, Arc::new(program));
    }

    fn clear(&mut self) {
        (self.programs, self.steps) = Default::default();
    }
}

impl Order {
    #[cold]
    pub fn build(&self) -> Result<Program> {
        let program = with_default_environment(|| self.select_and_plan())?;
        if program.uses_network {
            // It may lead to new connections.
            descriptors::reserve_standard();
        }
        Ok(program)
    }

    fn select_and_plan(&self) -> Result<Program> {
        let PlanKey { collective, operator, in_place, root, element, bytes, largest_block } = self.key;
        let problem =
            Problem { collective, layout: &self.layout, root, operator, element, bytes, largest_block };
        let choice = self.selector.select(&problem).map_err(|cause| match cause {
            SelectError::Unsuitable { .. } => Error::new(ErrorKind::Config, cause),
            _ => Error::new(ErrorKind::InvalidArgument, cause),
        })?;
        let neighbors = self.neighbors.clone().filter(|_| collective.follows_graph()).unwrap_or_default();
        let plan = choice.algorithm.plan_on_graph(&problem, self.rank, in_place, &neighbors);
        // Selection allows for two neighbours. More of them fill the pipeline by themselves, and the memory too.
        let edges = neighbors.sources().len().max(neighbors.destinations().len()).max(2);
        let operands = steps_of(&plan).flat_map(|step| step.operands());
        let uses_network = operands
            .filter_map(|operand| operand.transfer())
            .any(|transfer| self.layout.node_of(transfer.peer as usize) != self.layout.node_of(self.rank));
        let window = (2 * choice.window / edges).max(2).min(choice.window).max(1);
        let serial_order = if let [only] = &plan.phases[..] { only.serial_order() } else { None };
        let longest_piece = LONGEST_PIECE / (plan.blocks.max(1) * operator.partial_width(element));
        Ok(Program {
            piece: Geometry::piece_for(choice.segment.min(longest_piece), element),
            window,
            uses_network,
            has_private_counts: collective.has_private_counts(),
            is_message: collective == Collective::Sendrecv,
            serial_order,
            plan,
            choice,
        })
    }
}

fn steps_of(plan: &Plan) -> impl Iterator<Item = &Step> {
    plan.phases.iter().flat_map(|phase| &phase.steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_unused_caches_are_kept() {
        let mut caches = PlanCaches::default();
        let layout = |ranks: usize| Arc::new(ranks.to_string().parse().unwrap());
        let revived = caches.join(layout(1), 0, None);
        caches.leave(revived);
        assert!(caches.join(layout(1), 0, None) == revived);
        for ranks in 2..20 {
            let id = caches.join(layout(ranks), 0, None);
            caches.leave(id);
        }
        let mut kept: Vec<_> = caches.caches.iter().map(|(_, cache)| cache.layout.ranks()).collect();
        kept.sort();
        assert_eq!(kept, [1, 16, 17, 18, 19]);
    }
}
