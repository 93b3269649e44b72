//! The neighbour collectives on graphs other than the chain.

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{FlawKind, PlannedJob, Sizes};
use fabcoll_algorithms::plan::Operand;
use fabcoll_algorithms::simulate::simulate;
use fabcoll_algorithms::verify::verify;
use fabcoll_algorithms::{Grid, Layout, Model, Neighbors, OperatorClass, Problem, Selector};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

fn job(
    collective: Collective,
    layout: &Layout,
    graph: &[Neighbors],
    sizes: &Sizes,
    segment: usize,
) -> PlannedJob {
    let operator = OperatorClass::Exact;
    let problem = Problem { collective, layout, root: 0, operator, element: 1, bytes: 0, largest_block: 0 };
    let algorithm = Selector::default().select(&problem).unwrap().algorithm;
    PlannedJob::on_graph(&problem, algorithm, graph.iter().cloned(), sizes, segment)
}

fn grid(dims: &[usize], periodic: &[bool]) -> Vec<Neighbors> {
    let grid = Grid::new(dims, periodic).unwrap();
    (0..dims.iter().product()).map(|rank| grid.neighbors(rank)).collect()
}

fn verify_all(graph: &[Neighbors], random: &mut TestRng) {
    let layout = graph.len().to_string().parse().unwrap();
    let mut ragged = || Vec::from_iter(graph.iter().map(|_| random.random_range(0..20)));
    for (collective, sizes) in [
        (NeighborAllgather, Sizes::Uniform(20)),
        (NeighborAlltoall, Sizes::Uniform(20)),
        (NeighborAllgatherv, Sizes::PerRank(ragged())),
        (NeighborAlltoallv, Sizes::PerPair(graph.iter().map(|_| ragged()).collect())),
    ] {
        let verdict = verify(&job(collective, &layout, graph, &sizes, 8));
        assert!(verdict.is_ok(), "{collective} on {graph:?}: {verdict:?}");
    }
}

#[test]
fn every_small_grid_is_right() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    for shape in 0..4 * 4 * 4 * 8 {
        let dims = [shape % 4 + 1, shape / 4 % 4 + 1, shape / 16 % 4 + 1];
        verify_all(&grid(&dims, &[64, 128, 256].map(|bit| shape & bit != 0)), &mut random);
    }
}

#[test]
fn graphs_with_loops_repeated_edges_and_lone_ranks_are_right() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    for _ in 0..300 {
        let ranks = random.random_range(1..8);
        let (mut sources, mut destinations) = (vec![Vec::new(); ranks], vec![Vec::new(); ranks]);
        for _ in 0..random.random_range(0..4 * ranks) {
            let (from, to) = (random.random_range(0..ranks), random.random_range(0..ranks));
            destinations[from].push(Some(to));
            let place = random.random_range(0..=sources[to].len());
            sources[to].insert(place, Some(from));
        }
        let graph = sources.into_iter().zip(destinations).map(|(from, to)| Neighbors::new(from, to));
        verify_all(&Vec::from_iter(graph), &mut random);
    }
}

#[test]
fn halos_that_change_sides_are_found() {
    let (layout, ring) = ("2".parse().unwrap(), grid(&[2], &[true]));
    let in_list_order = |rank: usize| Neighbors::new(vec![Some(1 - rank); 2], vec![Some(1 - rank); 2]);
    let mut job = job(NeighborAlltoall, &layout, &[0, 1].map(in_list_order), &Sizes::Uniform(8), 8);
    job.parts.iter_mut().zip(ring).for_each(|(part, neighbors)| part.neighbors = neighbors);
    assert_eq!(verify(&job).unwrap_err().kind, FlawKind::WrongData);
}

#[test]
fn a_chain_of_16_ranks_has_30_transfers() {
    let job = job(NeighborAlltoall, &"16".parse().unwrap(), &grid(&[16], &[false]), &Sizes::Uniform(8), 8);
    let steps = job.parts.iter().flat_map(|part| &part.plan.phases).flat_map(|phase| &phase.steps);
    assert_eq!(steps.flat_map(|step| &step.destinations).filter_map(Operand::transfer).count(), 30);
}

#[test]
fn a_halo_exchange_takes_no_longer_on_512_nodes_than_on_8() {
    let seconds = |nodes: usize| {
        let (layout, torus) = (format!("{nodes}x64").parse().unwrap(), grid(&[nodes, 8, 8], &[true; 3]));
        let job = job(NeighborAlltoall, &layout, &torus, &Sizes::Uniform(4096), 1 << 20);
        simulate(&job, &layout, &Model::infiniband(), 1).unwrap().seconds
    };
    let (few, many) = (seconds(8), seconds(512));
    assert!(many <= 1.05 * few, "{few} and {many}");
}
