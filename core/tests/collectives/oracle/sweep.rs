//! Draws cases, and has one rank play its part in each.

use fabcoll::raw::{self, Layout, Selector};
use fabcoll::{Collective, Communicator, Op};
use fabcoll_algorithms::{Algorithm, OperatorClass, Problem};

use super::case::Case;
use super::operation::Operation;
use fastrand::Rng;

use super::scramble;
use super::trial::{Finish, Mode, Trial};

/// From less than an element to more than any message carries inline.
const SEGMENTS: &[usize] = &[1, 40, 200, 1000, 3000, 20_000, 140_000];

/// A case, and how the library is told to run it.
struct Draw {
    case: Case,
    operation: Operation,
    selector: Selector,
}

pub struct Sweep<'a> {
    communicator: &'a Communicator,
    layout: Layout,
    /// What the job's own settings give.
    selector: Selector,
    /// The same on all ranks.
    common: Rng,
    own: Rng,
}

impl<'a> Sweep<'a> {
    pub fn new(communicator: &'a Communicator, seed: u64) -> Self {
        let (layout, selector) = (raw::layout(communicator), raw::selector(communicator));
        let own = Rng::with_seed(scramble(seed) ^ scramble(communicator.rank() as u64 + 1));
        Self { communicator, layout, selector, common: Rng::with_seed(scramble(seed)), own }
    }

    /// Any collective, operation and algorithm, with a count at or near an edge.
    pub fn random_cases(&mut self, cases: usize) {
        for _ in 0..cases {
            let draw = self.draw_any();
            self.play(draw);
        }
    }

    /// Every algorithm in the catalogue that suits this layout.
    pub fn every_algorithm(&mut self) {
        for &collective in Collective::GLOBAL {
            let sum = Operation::builtin::<i32>(Op::Sum, OperatorClass::Exact);
            let average = Operation::builtin::<f32>(Op::Average, OperatorClass::Rounding);
            for operation in [sum].into_iter().chain(collective.reduces().then_some(average)) {
                for algorithm in self.algorithms(collective, operation) {
                    let mut draw = self.draw(collective, operation);
                    self.force(&mut draw, algorithm);
                    self.play(draw);
                }
            }
        }
    }

    /// Every root of every collective, in place and not, with the algorithm that the library chooses.
    pub fn every_root(&mut self) {
        let ranks = self.communicator.size();
        for &collective in Collective::GLOBAL {
            for root in 0..if collective.has_root() { ranks } else { 1 } {
                for in_place in [0, u64::MAX] {
                    let operation = Operation::pick(collective, &mut self.common);
                    let mut draw = self.draw(collective, operation);
                    let count = self.common.choice(&[0, 1, ranks - 1, 100, 1001]).copied().unwrap();
                    draw.case = Case { root, in_place, count, ..draw.case };
                    self.play(draw);
                }
            }
        }
    }

    /// A case whose larger buffer has about `bytes`, left to the library or with a forced algorithm.
    pub fn large_case(&mut self, collective: Collective, bytes: usize) {
        let operation = Operation::pick(collective, &mut self.common);
        let mut draw = self.draw(collective, operation);
        let blocks = if collective.has_vector() { 1 } else { draw.case.ranks };
        draw.case.count = bytes / operation.element / blocks + self.common.usize(..100);
        if self.common.u8(..2) == 0 {
            draw.selector.forced =
                self.common.choice(&self.algorithms(collective, operation)).copied().unwrap().into();
        }
        self.play(draw);
    }

    /// A case of more segments than one CTS clears, under a window that may hold them all.
    pub fn long_case(&mut self) {
        let mut draw = self.draw_any();
        let (Draw { case, operation, selector }, random) = (&mut draw, &mut self.common);
        let segment = random.choice([40, 200, 1000, 3000]).unwrap();
        selector.segment = Some(segment);
        selector.window = random.choice([None, Some(1), Some(70), Some(256)]).unwrap();
        let segments = random.choice([64, 65, 128, 200]).unwrap();
        case.count = (segment / operation.element).max(1) * segments + random.usize(..2);
        self.play(draw);
    }

    /// Starts a random case and leaves it open.
    pub fn open_case(&mut self) -> Finish {
        let draw = self.draw_any();
        let mode = self.own.choice(Mode::OPEN).copied().unwrap();
        self.begin(draw, mode)
    }

    fn play(&mut self, draw: Draw) {
        let mode = if self.common.u8(..8) == 0 {
            Mode::Repeated
        } else {
            self.own.choice(Mode::ALL).copied().unwrap()
        };
        self.begin(draw, mode)();
    }

    fn begin(&mut self, Draw { case, operation, selector }: Draw, mode: Mode) -> Finish {
        let Selector { forced, segment, window, .. } = &selector;
        let label = format!("forced [{forced}], segment {segment:?}, window {window:?}");
        // A change empties the plan cache, which is under test too.
        if selector != raw::selector(self.communicator) {
            raw::set_selector(self.communicator, selector);
        }
        let random = Rng::with_seed(self.own.u64(..));
        (operation.begin)(Trial { communicator: self.communicator, case, mode, random, label })
    }

    fn draw_any(&mut self) -> Draw {
        // These have the most algorithms.
        let favourites = [Collective::Allreduce, Collective::Reduce, Collective::Bcast];
        let collectives = if self.common.u8(..3) == 0 { &favourites } else { Collective::GLOBAL };
        let collective = self.common.choice(collectives).copied().unwrap();
        let operation = Operation::pick(collective, &mut self.common);
        let mut draw = self.draw(collective, operation);
        let algorithm = self.common.choice(&self.algorithms(collective, operation)).copied().unwrap();
        self.force(&mut draw, algorithm);
        draw
    }

    fn draw(&mut self, collective: Collective, operation: Operation) -> Draw {
        let (ranks, random) = (self.communicator.size(), &mut self.common);
        let root = if collective.has_root() { random.usize(..ranks) } else { 0 };
        let in_place = [0, u64::MAX, random.u64(..)][random.usize(..3)];
        let case =
            Case { collective, ranks, root, op: operation.op, count: 0, in_place, seed: random.u64(..) };
        Draw { case, operation, selector: self.selector.clone() }
    }

    /// Forces an algorithm, a segment size and a window, and picks a count to suit them.
    fn force(&mut self, draw: &mut Draw, algorithm: Algorithm) {
        let Case { collective, ranks, .. } = draw.case;
        let blocks = algorithm.blocks(&self.problem(collective, draw.operation));
        let random = &mut self.common;
        // These may hold every block of every rank, in scratch that the network must register.
        let is_alltoall = matches!(collective, Collective::Alltoall | Collective::Alltoallv);
        let pieces =
            if is_alltoall || collective.reduces() && !collective.has_vector() { ranks * ranks } else { 1 };
        let segment =
            random.choice(SEGMENTS).copied().unwrap().min(fabcoll::testing::LOWEST_REGION_LIMIT / pieces);
        let window =
            draw.selector.window.or(random.choice(&[None, Some(1), Some(2), Some(5)]).copied().unwrap());
        draw.selector =
            Selector { forced: algorithm.into(), segment: Some(segment), window, ..draw.selector.clone() };
        let full =
            (segment / draw.operation.element).max(1) * if collective.has_vector() { blocks } else { 1 };
        let most = if segment > 10_000 { 2 * full } else { 7 * full };
        let anywhere =
            [random.usize(..most), random.usize(..most), random.usize(..most), random.usize(..full)];
        draw.case.count = random
            .choice(&[&[0, 1, ranks - 1, full - 1, full, full + 1], &anywhere[..]].concat())
            .copied()
            .unwrap();
    }

    fn algorithms(&self, collective: Collective, operation: Operation) -> Vec<Algorithm> {
        Algorithm::applicable(&self.problem(collective, operation)).collect()
    }

    /// Which algorithms apply depends neither on sizes nor on the root.
    fn problem(&self, collective: Collective, Operation { class, element, .. }: Operation) -> Problem<'_> {
        let operator = if collective.reduces() { class } else { OperatorClass::Exact };
        Problem { collective, layout: &self.layout, root: 0, operator, element, bytes: 0, largest_block: 0 }
    }
}

/// Keeps calls open on the world and on a part of it, which ranks start and finish in different orders.
pub fn on_two_communicators(world: &Communicator, seed: u64, rounds: usize) {
    let color = scramble(seed ^ world.rank() as u64).is_multiple_of(4);
    let part = world.split(Some(color.into()), -(world.rank() as i64)).unwrap().unwrap();
    let mut sweeps = [Sweep::new(world, seed), Sweep::new(&part, !seed)];
    let mut own = Rng::with_seed(seed ^ (world.rank() as u64) << 32);
    for _ in 0..rounds {
        let mut order = [0, 0, 1, 1];
        order.sort_by_cached_key(|_| own.u64(..));
        let mut open = Vec::from(order.map(|which| sweeps[which].open_case()));
        open.sort_by_cached_key(|_| own.u64(..));
        open.into_iter().for_each(|finish| finish());
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        raw::set_selector(self.communicator, self.selector.clone());
    }
}
