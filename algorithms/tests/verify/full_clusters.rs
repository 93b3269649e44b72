//! Limits on calls over many full nodes, with the built-in InfiniBand parameters. `ci/checks/verify-all` runs the
//! ignored test.

use std::collections::BTreeSet;

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::simulate::simulate;
use fabcoll_algorithms::{Choice, Layout, Model, OperatorClass, Problem, Selector};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

struct Limit {
    collective: Collective,
    /// Of the vector, or of one block.
    bytes: usize,
    nodes: usize,
    ranks_per_node: usize,
    microseconds: f64,
}

const fn limit(collective: Collective, bytes: usize, layout: (usize, usize), microseconds: f64) -> Limit {
    Limit { collective, bytes, nodes: layout.0, ranks_per_node: layout.1, microseconds }
}

const LIMITS: [Limit; 7] = [
    limit(Allreduce, 64 * MIB, (32, 32), 15_500.0),
    limit(Allreduce, MIB, (64, 128), 400.0),
    limit(Reduce, 64 * MIB, (128, 32), 10_000.0),
    limit(ReduceScatter, 4 * KIB, (128, 32), 3_500.0),
    limit(Scan, MIB, (128, 32), 1_000.0),
    limit(Gatherv, 64, (64, 128), 200.0),
    limit(Alltoall, 64, (64, 128), 7_500.0),
];

fn layout(nodes: usize, ranks_per_node: usize) -> Layout {
    format!("{nodes}x{ranks_per_node}").parse().unwrap()
}

fn call(collective: Collective, layout: &Layout, bytes: usize) -> Problem<'_> {
    let blocks = if collective.has_vector() { 1 } else { layout.ranks() };
    let (operator, element) =
        if collective.reduces() { (OperatorClass::Rounding, 4) } else { (OperatorClass::Exact, 1) };
    Problem { collective, layout, root: 0, operator, element, bytes: bytes * blocks, largest_block: bytes }
}

/// What a job selects, with its time for the call's true sizes.
fn selected(problem: &Problem) -> Choice {
    let selector = Selector { model: Model::infiniband(), ..Selector::default() };
    let is_private = problem.collective.has_private_counts();
    let known = if is_private { Problem { bytes: 0, largest_block: 0, ..*problem } } else { *problem };
    let choice = selector.select(&known).unwrap();
    Choice { seconds: selector.seconds(&choice, problem), ..choice }
}

#[test]
fn predictions_keep_their_limits() {
    for Limit { collective, bytes, nodes, ranks_per_node, microseconds } in LIMITS {
        let choice = selected(&call(collective, &layout(nodes, ranks_per_node), bytes));
        assert!(choice.seconds * 1e6 <= microseconds, "{choice:?}");
    }
}

/// A longer call may take longer in proportion, and a tenth is allowed for sizes that divide less well.
#[test]
fn so_do_those_for_nearby_sizes_on_layouts_that_are_no_powers_of_two() {
    for Limit { collective, bytes, nodes, ranks_per_node, microseconds } in LIMITS {
        for (nodes, ranks_per_node) in [
            (nodes - 1, ranks_per_node),
            (nodes, ranks_per_node - 1),
            (nodes * 3 / 4 + 1, ranks_per_node * 3 / 4),
        ] {
            for sixteenths in [12, 16, 17, 24, 48] {
                let layout = layout(nodes, ranks_per_node);
                let choice = selected(&call(collective, &layout, bytes * sixteenths / 16));
                let most = 1.1 * microseconds * sixteenths.max(16) as f64 / 16.0;
                assert!(
                    choice.seconds * 1e6 <= most,
                    "{nodes}x{ranks_per_node}, {sixteenths}/16: {choice:?}"
                );
            }
        }
    }
}

#[test]
fn in_a_short_alltoall_on_8192_ranks_a_rank_has_at_most_128_peers_on_other_nodes() {
    for layout in [layout(64, 128), layout(85, 96)] {
        for bytes in [8, 64, 200] {
            let problem = call(Alltoall, &layout, bytes);
            for rank in [0, 1000, layout.ranks() - 1] {
                let plan = selected(&problem).algorithm.plan(&problem, rank, false);
                let operands =
                    plan.phases.iter().flat_map(|phase| &phase.steps).flat_map(|step| step.operands());
                let peers = operands.filter_map(|operand| Some(operand.transfer()?.peer as usize));
                let far =
                    BTreeSet::from_iter(peers.filter(|&peer| layout.node_of(peer) != layout.node_of(rank)));
                assert!(far.len() <= 128, "{bytes} B: {} in {:?}", far.len(), selected(&problem));
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn simulations_keep_the_limits_too() {
    for Limit { collective, bytes, mut nodes, ranks_per_node, mut microseconds } in LIMITS {
        if collective == Alltoall {
            // The plans of all 64 nodes take many gigabytes. The limit shrinks with the bytes on a link.
            (nodes, microseconds) = (16, microseconds * 15.0 / (nodes - 1) as f64);
        }
        let layout = layout(nodes, ranks_per_node);
        let problem = call(collective, &layout, bytes);
        let Choice { algorithm, segment, window, seconds } = selected(&problem);
        let job = PlannedJob::new(&problem, algorithm, &Sizes::Uniform(bytes), segment, |_| false);
        let simulated = simulate(&job, &layout, &Model::infiniband(), window).unwrap().seconds * 1e6;
        println!(
            "{algorithm:?}, {bytes} B on {nodes}x{ranks_per_node}: predicted {:.0} us, simulated {simulated:.0} us",
            seconds * 1e6
        );
        assert!(simulated <= microseconds);
    }
}
