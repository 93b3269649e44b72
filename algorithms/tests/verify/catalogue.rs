//! Every algorithm in the catalogue passes the verifier. `ci/checks/verify-all` runs the ignored tests.

use std::collections::{BTreeMap, HashMap};

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::OperatorClass::*;
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::plan::Shape;
use fabcoll_algorithms::verify::verify;
use fabcoll_algorithms::{Algorithm, Layout, Place, Problem};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

const ELEMENT: usize = 4;
const SEGMENT: usize = 2 * ELEMENT;
/// Larger samples leave out plans that grow faster than this with the rank count.
const MOST_OPERANDS: usize = 3_000_000;

/// How many of a rank count's layouts and operators are verified.
#[derive(Clone, Copy)]
enum Depth {
    Everything,
    /// So many for each algorithm with each value of its parameter.
    EachParameter(usize),
    /// One for each algorithm, with any value of its parameter.
    EachAlgorithm,
}

/// Checks many calls, and keeps the first flaw of each algorithm so that one run shows them all.
struct Survey {
    depth: Depth,
    random: TestRng,
    verified: usize,
    too_large: usize,
    flaws: BTreeMap<String, String>,
}

impl Survey {
    fn new(depth: Depth) -> Self {
        let random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        Self { depth, random, verified: 0, too_large: 0, flaws: BTreeMap::new() }
    }

    fn below(&mut self, limit: usize) -> usize {
        self.random.random_range(0..limit)
    }

    /// One node, a node each, equal nodes in order and dealt round-robin, uneven nodes, and no pattern.
    fn layouts(&mut self, ranks: usize) -> [Vec<Place>; 7] {
        let (size, nodes) = (2 + self.below(ranks.isqrt() + 1), 2 + self.below(ranks.isqrt() + 1));
        let mut uneven = 0;
        let mut places = |place: &mut dyn FnMut(&mut Self, usize) -> (usize, usize)| {
            let places = (0..ranks).map(|rank| place(self, rank));
            places.map(|(node, numa)| Place { node: node as u32, numa: numa as u32 }).collect()
        };
        [
            places(&mut |_, _| (0, 0)),
            places(&mut |_, rank| (0, rank / size)),
            places(&mut |_, rank| (rank, 0)),
            places(&mut |_, rank| (rank / size, 0)),
            places(&mut |_, rank| (rank % nodes, rank / nodes % 2)),
            places(&mut |survey, rank| {
                uneven += usize::from(survey.below(size) == 0);
                (uneven, rank / 3)
            }),
            places(&mut |survey, _| (survey.below(nodes), survey.below(2))),
        ]
    }

    fn check_ranks(&mut self, counts: impl IntoIterator<Item = usize>) {
        for ranks in counts {
            let layouts = self.layouts(ranks).map(|places| Layout::new(&places));
            self.check_layouts(&layouts, Collective::ALL);
        }
    }

    fn check_layouts(&mut self, layouts: &[Layout], collectives: &[Collective]) {
        for &collective in collectives {
            let operators = if collective.reduces() {
                &[Exact, Rounding, Ordered, Whole, Accumulating][..]
            } else {
                &[Exact]
            };
            let mut calls = Vec::new();
            for layout in layouts {
                for &operator in operators {
                    let root = if collective.has_root() { self.below(layout.ranks()) } else { 0 };
                    let (element, bytes, largest_block) = (ELEMENT, 0, 0);
                    let problem =
                        Problem { collective, layout, root, operator, element, bytes, largest_block };
                    let before = calls.len();
                    calls.extend(Algorithm::applicable(&problem).map(|algorithm| (problem, algorithm)));
                    let is_exempt =
                        matches!(operator, Whole | Accumulating) && matches!(collective, Scan | Exscan);
                    assert!(calls.len() > before || is_exempt, "{problem:?}");
                }
            }
            self.check_some(calls);
        }
    }

    /// Draws calls at random, as far as the depth asks for more of their algorithm.
    fn check_some(&mut self, mut calls: Vec<(Problem, Algorithm)>) {
        let mut drawn = HashMap::new();
        while !calls.is_empty() {
            let (problem, algorithm) = calls.swap_remove(self.below(calls.len()));
            let (parameter, most) = match self.depth {
                Depth::Everything => (None, usize::MAX),
                Depth::EachParameter(times) => (algorithm.parameter(), times),
                Depth::EachAlgorithm => (None, 1),
            };
            let times = drawn.entry((algorithm.name(), parameter)).or_insert(0);
            if *times < most {
                *times += 1;
                self.check(&problem, algorithm);
            }
        }
    }

    fn check(&mut self, problem: &Problem, algorithm: Algorithm) {
        let ranks = problem.layout.ranks();
        if ranks > 64 && PlannedJob::weight(problem, algorithm) > MOST_OPERANDS {
            return self.too_large += 1;
        }
        // No rank, every rank, or some.
        let in_place_of_2 = self.below(3);
        let in_place: Vec<bool> = (0..ranks).map(|_| self.below(2) < in_place_of_2).collect();
        let sizes = self.sizes(problem, algorithm, in_place_of_2 > 0);
        let mut job = PlannedJob::new(problem, algorithm, &sizes, SEGMENT, |rank| in_place[rank]);
        job.parts.iter_mut().step_by(2).for_each(|part| {
            displace(&mut part.geometry.input);
            displace(&mut part.geometry.output);
        });
        self.verified += 1;
        if let Err(flaw) = verify(&job) {
            let Problem { collective, layout, root, operator, .. } = *problem;
            let places: Vec<_> =
                (0..ranks).map(|rank| (layout.node_of(rank), layout.domain_of(rank))).collect();
            self.flaws.entry(format!("{collective}={}", algorithm.name())).or_insert_with(|| {
                format!(
                    "{flaw}\n  {algorithm}, {operator:?}, root {root}, {places:?}, {in_place:?}, {sizes:?}"
                )
            });
        }
    }

    /// Lengths of up to three segments. Every block holds data, except that ragged ones may not.
    fn sizes(&mut self, problem: &Problem, algorithm: Algorithm, symmetric: bool) -> Sizes {
        let ranks = problem.layout.ranks();
        // Beyond this, cutting every rank's block into segments would take minutes.
        let most = if ranks <= 256 { 3 * SEGMENT / ELEMENT } else { SEGMENT / ELEMENT };
        let mut ragged = || (0..ranks).map(|_| ELEMENT * self.below(most + 1)).collect::<Vec<_>>();
        match problem.collective {
            Barrier => Sizes::Uniform(0),
            Allgatherv | Gatherv | Scatterv | ReduceScatterv | NeighborAllgatherv => Sizes::PerRank(ragged()),
            Alltoallv => {
                let any: Vec<_> = (0..ranks).map(|_| ragged()).collect();
                let length = |from: usize, to: usize| {
                    if symmetric && from > to { any[to][from] } else { any[from][to] }
                };
                Sizes::PerPair(
                    (0..ranks).map(|from| (0..ranks).map(|to| length(from, to)).collect()).collect(),
                )
            }
            NeighborAlltoallv => Sizes::PerRank(ragged()),
            collective if collective.has_vector() => {
                let full = algorithm.blocks(problem) * SEGMENT / ELEMENT;
                Sizes::Uniform(ELEMENT * (full + 1 + self.below(2 * full)))
            }
            _ => Sizes::Uniform(ELEMENT * (most - self.below(2))),
        }
    }

    fn conclude(self) {
        println!("verified {} calls; left out {} that are too large", self.verified, self.too_large);
        let flaws: Vec<_> =
            self.flaws.iter().map(|(algorithm, flaw)| format!("{algorithm}: {flaw}")).collect();
        assert!(flaws.is_empty(), "{}", flaws.join("\n"));
    }
}

/// Puts ragged blocks in reverse order, with gaps between them.
fn displace(shape: &mut Shape) {
    let Shape::Ragged(blocks) = shape else { return };
    let mut end = 0;
    for block in blocks.iter_mut().rev() {
        *block = end + ELEMENT..end + ELEMENT + block.len();
        end = block.end;
    }
}

fn survey(depth: Depth, counts: impl IntoIterator<Item = usize>) {
    let mut survey = Survey::new(depth);
    survey.check_ranks(counts);
    survey.conclude();
}

fn sample(layout: &str) {
    let layout: Layout = layout.parse().unwrap();
    // Every rank has a label for each pair's block, or the range of each rank's, which takes gigabytes here.
    let fits = |collective: &Collective| {
        layout.ranks() <= 1024 || !matches!(collective, Alltoall | Alltoallv | Allgatherv | ReduceScatterv)
    };
    let collectives: Vec<_> = Collective::ALL.iter().copied().filter(fits).collect();
    let mut survey = Survey::new(Depth::EachAlgorithm);
    survey.check_layouts(&[layout], &collectives);
    survey.conclude();
}

#[test]
fn few_ranks() {
    survey(Depth::Everything, 1..=9);
    survey(Depth::EachParameter(3), 10..=17);
}

macro_rules! slow_tests {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $name() {
            $body
        }
    )*};
}

slow_tests! {
    ranks_1_to_12_many_times: survey(Depth::Everything, (1..=12).cycle().take(48));
    ranks_13_to_20: survey(Depth::Everything, 13..=20);
    ranks_21_to_40: survey(Depth::EachParameter(3), 21..=40);
    ranks_41_to_50: survey(Depth::EachParameter(3), 41..=50);
    ranks_51_to_58: survey(Depth::EachParameter(3), 51..=58);
    ranks_59_to_64: survey(Depth::EachParameter(3), 59..=64);
    ranks_127_and_200: survey(Depth::EachAlgorithm, [127, 200]);
    ranks_512_on_4_large_nodes: sample("4x4x32");
    ranks_999_on_a_node_each: sample("999x1");
    ranks_4096_on_128_nodes: sample("128x2x16");
}
