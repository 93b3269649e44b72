//! For any rank count, a collective has an algorithm of few rounds and one of few bytes.

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::OperatorClass::*;
use fabcoll_algorithms::job::PlannedJob;
use fabcoll_algorithms::{Algorithm, Model, OperatorClass, lower_bound};

use crate::call::{Call, Way, moves};

const RANK_COUNTS: [usize; 8] = [2, 3, 5, 6, 8, 13, 23, 50];

fn calls(layout: &str, bytes: usize, operators: &'static [OperatorClass]) -> impl Iterator<Item = Call> {
    Collective::ALL.iter().flat_map(move |&collective| {
        let operators = if collective.reduces() { operators } else { &[Exact] };
        let exists = move |&&operator: &&_| operator != Whole || !matches!(collective, Scan | Exscan);
        let call = move |&operator| Call {
            operator,
            root: collective.has_root().into(),
            ..Call::new(collective, layout, bytes)
        };
        operators.iter().filter(exists).map(call)
    })
}

/// The least `figure` of any algorithm that can run the call.
fn least(call: &Call, figure: impl Fn(Algorithm) -> f64) -> f64 {
    Algorithm::applicable(&call.problem()).map(figure).fold(f64::INFINITY, f64::min)
}

#[test]
fn short_data_takes_a_logarithmic_number_of_messages_in_a_row() {
    // Each end of a message takes a second, and nothing else counts.
    let model = Model { message_overhead: 1.0, ..Model::infiniband() };
    for ranks in RANK_COUNTS {
        for mut call in calls(&format!("{ranks}x1"), 4, &[Rounding, Ordered, Whole]) {
            call.selector.model = model.clone();
            let seconds = call.simulated_seconds(call.choice());
            let rounds = f64::from(ranks.next_power_of_two().ilog2());
            let is_logarithmic = seconds.round() <= 3.0 * rounds + 2.0;
            assert!(
                is_logarithmic || call.collective.has_private_counts(),
                "{:?}, {ranks} ranks: {seconds}",
                call.choice()
            );
        }
    }
}

/// The most bytes that enter or leave one node.
fn busiest_link(call: &Call, job: &PlannedJob) -> f64 {
    let mut links = vec![[0, 0]; call.layout.nodes()];
    for rank in 0..call.layout.ranks() {
        for transfer in moves(job, rank) {
            let (direction, peer) = match transfer.way {
                Way::To(peer) => (0, peer),
                Way::From(peer) => (1, peer),
            };
            if call.layout.node_of(peer) != call.layout.node_of(rank) {
                links[call.layout.node_of(rank)][direction] += transfer.bytes.len();
            }
        }
    }
    links.into_iter().flatten().max().unwrap_or(0) as f64
}

fn assert_fewest_bytes(call: &Call) {
    let bytes = least(call, |algorithm| {
        let mut choice = call.selector.evaluate(algorithm, &call.problem());
        choice.segment = call.bytes;
        busiest_link(call, &call.job(choice))
    });
    let bound = lower_bound(&call.problem(), &Model { latency: 0.0, link_bandwidth: 1.0, ..Model::tcp() });
    assert!(
        bytes <= 1.01 * bound,
        "{} {:?} on {:?}: {bytes} of {bound}",
        call.collective,
        call.operator,
        call.layout
    );
}

#[test]
fn long_data_takes_no_more_bytes_than_it_must_with_a_rank_on_each_node() {
    for ranks in RANK_COUNTS {
        let layout = format!("{ranks}x1");
        let calls = calls(&layout, 1 << 20, &[Rounding, Ordered, Whole]);
        calls
            .filter(|call| !call.collective.has_private_counts())
            .for_each(|call| assert_fewest_bytes(&call));
    }
}

#[test]
fn each_byte_enters_a_node_once_in_uneven_and_round_robin_layouts() {
    for layout in ["4x2", "3+2+1", "5x3", "0,1,2,0,1,2,0", "2x2x3"] {
        let node_aware =
            |call: &Call| !call.collective.has_private_counts() && !matches!(call.collective, Scan | Exscan);
        calls(layout, 1 << 20, &[Rounding]).filter(node_aware).for_each(|call| assert_fewest_bytes(&call));
    }
}
