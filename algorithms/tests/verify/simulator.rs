//! The simulator gives the times that can be worked out on paper.

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{FlawKind, PlannedJob, Sizes};
use fabcoll_algorithms::plan::Plan;
use fabcoll_algorithms::simulate::{Simulation, simulate};
use fabcoll_algorithms::{Model, OperatorClass};

use crate::by_hand::*;

/// A latency of 1 s and links of 1 B/s. Nothing else takes time.
fn network(longest_eager: usize) -> Model {
    Model {
        step: 0.0,
        hand_off: 0.0,
        copy_bandwidth: f64::INFINITY,
        reduce_bandwidth: f64::INFINITY,
        message_overhead: 0.0,
        injection_bandwidth: f64::INFINITY,
        latency: 1.0,
        link_bandwidth: 1.0,
        eager_limit: fabcoll_algorithms::HEADER_BYTES + longest_eager,
        medium_limit: 0,
        registers: false,
        ..Model::infiniband()
    }
}

/// 40 bytes in segments of 10.
fn in_four_segments(collective: Collective, plans: impl IntoIterator<Item = Plan>) -> PlannedJob {
    let plans = plans.into_iter().map(|plan| (plan, false));
    PlannedJob::bind((collective, 0, OperatorClass::Exact), plans, &Sizes::Uniform(40), 1, 10)
}

fn run(job: &PlannedJob, layout: &str, model: &Model, window: usize) -> Simulation {
    simulate(job, &layout.parse().unwrap(), model, window).unwrap()
}

fn chain() -> PlannedJob {
    let steps =
        [step([output(0)], [peer(1)]), step([peer(0)], [output(0), peer(2)]), step([peer(1)], [output(0)])];
    in_four_segments(Bcast, steps.map(|step| plan(1, [together([step])])))
}

fn fan_in() -> PlannedJob {
    let leaf = || plan(1, [together([step([input(0)], [peer(0)])])]);
    let root = plan(1, [together([step([input(0), peer(1), peer(2)], [output(0)])])]);
    in_four_segments(Reduce, [root, leaf(), leaf()])
}

#[test]
fn a_chain_pipelines_its_segments() {
    let simulation = run(&chain(), "3x1", &network(10), 4);
    assert_eq!(simulation.seconds, 40.0 + 10.0 + 2.0);
    let ends: Vec<u64> = simulation.segments[2].iter().map(|slice| slice.end / 1_000_000_000).collect();
    assert_eq!(ends, [22, 32, 42, 52]);
}

#[test]
fn a_large_message_waits_for_its_cts() {
    assert_eq!(run(&chain(), "3x1", &network(9), 4).seconds, 53.0);
    // The middle rank clears a segment only once it has passed on the one before.
    assert_eq!(run(&chain(), "3x1", &network(9), 1).seconds, 4.0 * 22.0 + 1.0);
}

#[test]
fn medium_data_waits_for_no_cts() {
    let with_rings = Model { medium_limit: 10, ..network(9) };
    assert_eq!(run(&chain(), "3x1", &with_rings, 4).seconds, 52.0);
}

#[test]
fn a_registered_transfer_pays_for_the_cheaper_of_pinning_and_staging() {
    let plans = [step([output(0)], [peer(1)]), step([peer(0)], [output(0)])];
    let job = in_four_segments(Bcast, plans.map(|step| plan(1, [together([step])])));
    let free = Model { latency: 0.0, link_bandwidth: f64::INFINITY, copy_bandwidth: 1.0, ..network(9) };
    let seconds = |registers, pin_bandwidth| {
        run(&job, "2x1", &Model { registers, pin_latency: 0.0, pin_bandwidth, ..free }, 4).seconds
    };
    // The sender works on four segments, and the receiver then on the last.
    assert_eq!([seconds(false, 2.0), seconds(true, 2.0), seconds(true, 0.5)], [0.0, 25.0, 50.0]);
}

#[test]
fn messages_share_their_nodes_links() {
    assert_eq!(run(&fan_in(), "3x1", &network(10), 4).seconds, 81.0);
    assert_eq!(run(&fan_in(), "2+1", &network(10), 4).seconds, 41.0);
    // Each message but the first follows one from another node, which a chain's never do.
    let contended = Model { contention: 0.5, ..network(10) };
    assert_eq!(run(&fan_in(), "3x1", &contended, 4).seconds, 81.0 + 7.0 * 5.0);
    assert_eq!(run(&chain(), "3x1", &contended, 4).seconds, 52.0);

    let leaf = || plan(1, [together([step([peer(0)], [output(0)])])]);
    let root = plan(1, [together([step([output(0)], [peer(1), peer(2)])])]);
    assert_eq!(run(&in_four_segments(Bcast, [root, leaf(), leaf()]), "3x1", &network(10), 4).seconds, 81.0);
}

#[test]
fn an_idle_link_lets_its_burst_through_at_once() {
    // The first link gains its burst. The second is never asked for more than it has saved up.
    assert_eq!(run(&chain(), "3x1", &Model { link_burst: 10.0, ..network(10) }, 4).seconds, 30.0 + 2.0);
}

#[test]
fn connections_take_turns_on_a_link() {
    const MIB: usize = 1 << 20;
    let leaf = || plan(1, [together([step([peer(0)], [output(0)])])]);
    let plans = [plan(1, [together([step([output(0)], [peer(1), peer(2)])])]), leaf(), leaf()];
    let plans = plans.map(|plan| (plan, false));
    let job = PlannedJob::bind((Bcast, 0, OperatorClass::Exact), plans, &Sizes::Uniform(MIB), 1, MIB);
    let model = Model { link_bandwidth: (MIB / 8) as f64, ..network(MIB) };
    let ends: Vec<u64> = run(&job, "3x1", &model, 1).segments.iter().map(|own| own[0].end).collect();
    assert_eq!(ends, [16, 16, 17].map(|seconds| seconds * 1_000_000_000));
}

#[test]
fn a_cts_waits_behind_the_data_on_its_connection() {
    let part = |other| {
        plan(1, [together([step([input(0)], [peer(other)]), step([input(0), peer(other)], [output(0)])])])
    };
    let job = in_four_segments(Allreduce, [part(1), part(0)]);
    assert_eq!(run(&job, "2x1", &network(9), 4).seconds, 1.0 + 40.0 + 1.0);
    // Each of the last two CTS packets follows the data of the segment before, so the links idle for a latency.
    assert_eq!(run(&job, "2x1", &network(9), 2).seconds, 1.0 + 40.0 + 1.0 + 2.0);
}

#[test]
fn a_processor_does_one_step_at_a_time_and_slower_on_a_shared_core() {
    let model = Model { reduce_bandwidth: 1.0, context_switch: 0.0, ..network(10) };
    assert_eq!(run(&fan_in(), "3", &model, 4).seconds, 80.0);
    assert_eq!(run(&fan_in(), "3", &Model { ranks_per_core: 1.5, ..model }, 4).seconds, 120.0);
}

#[test]
fn plans_that_wait_for_each_other_are_an_error() {
    let part =
        |other| plan(1, [in_turn([step([peer(other)], [output(0)]), step([input(0)], [peer(other)])])]);
    let job = in_four_segments(Allreduce, [part(1), part(0)]);
    let flaw = simulate(&job, &"2".parse().unwrap(), &network(10), 4).unwrap_err();
    assert_eq!(flaw.kind, FlawKind::Deadlock);
}
