//! What selection takes by default is about the best that the catalogue has.

use std::collections::BTreeSet;

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::{
    Choice, HEADER_BYTES, LONGEST_EXPRESS_SLOT, Model, OperatorClass, Selector, lower_bound,
};

use crate::call::{Call, peers};

const MIB: usize = 1 << 20;

/// How many times as long as the best candidate the selected one takes, both simulated.
fn regret(call: &Call) -> f64 {
    let candidates = call.selector.candidates(&call.problem());
    let rivals = candidates.iter().filter(|rival| rival.seconds < 3.0 * candidates[0].seconds);
    let times: Vec<_> = rivals.map(|&rival| call.simulated_seconds(rival)).collect();
    times[0] / times.iter().copied().fold(f64::INFINITY, f64::min)
}

#[test]
fn over_tcp_no_candidate_is_much_faster() {
    let mut regrets = Vec::new();
    for layout in ["2", "5", "8", "2x1", "4x1", "6x1", "4x2", "3+2+1", "0,1,2,0,1,2"] {
        for collective in
            [Bcast, Reduce, Allreduce, Allgather, Gather, Scatter, Alltoall, ReduceScatter, Scan]
        {
            for bytes in [8, 1 << 10, 16 << 10, 256 << 10, 2 * MIB] {
                let mut call = Call::new(collective, layout, bytes);
                if !collective.has_vector() {
                    call.bytes = bytes.div_ceil(call.layout.ranks()).next_multiple_of(call.element);
                }
                let regret = regret(&call);
                assert!(regret < 1.75, "{layout}, {bytes} B: {:?} takes {regret} of the best", call.choice());
                regrets.push(regret);
            }
        }
    }
    let mean = regrets.iter().sum::<f64>() / regrets.len() as f64;
    println!(
        "{} calls: mean {mean:.3}, most {:.2}",
        regrets.len(),
        regrets.iter().copied().fold(1.0, f64::max)
    );
    assert!(mean < 1.05);
}

/// Default settings, simulated on links of 1 Gbit/s.
fn on_slow_links(call: &Call) -> (f64, f64) {
    let mut slow = call.clone();
    slow.selector.model.link_bandwidth = 1e9 / 8.0;
    (slow.simulated_seconds(call.choice()), lower_bound(&slow.problem(), &slow.selector.model))
}

#[test]
fn a_burst_shortens_the_cost_the_simulation_and_the_bound_alike() {
    for bytes in [256 << 10, MIB] {
        let mut call = Call::new(Bcast, "2x1", bytes);
        (call.selector.model.link_bandwidth, call.selector.model.link_burst) = (1e8, 1e5);
        let on_link = (bytes as f64 - 1e5) / 1e8;
        let (choice, bound) = (call.choice(), lower_bound(&call.problem(), &call.selector.model));
        for seconds in [choice.seconds, call.simulated_seconds(choice), bound] {
            assert!((1.0..1.05).contains(&(seconds / on_link)), "{bytes}: {seconds} for {on_link}");
        }
    }
}

#[test]
fn data_that_four_packets_miss_only_by_their_headers_stays_eager() {
    let mut call = Call::new(Bcast, "2x1", 16 << 10);
    call.selector.model = Model { eager_limit: 4 << 10, zero_copy_overhead: 1e-3, ..Model::infiniband() };
    assert_eq!(call.choice().segment, (4 << 10) - HEADER_BYTES);
}

/// Halves cost as many messages. They let a link work beside the copies, but neither is short enough to go inline.
#[test]
fn data_that_just_misses_one_packet_is_halved_only_where_the_link_takes_time() {
    let segment = |link_bandwidth, injection_bandwidth| {
        let mut call = Call::new(Allreduce, "2x1", 16 << 10);
        let model = Model { zero_copy_overhead: 1e-3, ..Model::infiniband() };
        call.selector.model = Model { link_bandwidth, injection_bandwidth, ..model };
        call.choice().segment
    };
    assert_eq!([segment(12e9, 100e9), segment(1e12, 20e9)], [8 << 10, (16 << 10) - HEADER_BYTES]);
}

#[test]
fn a_short_last_segment_costs_as_many_messages_as_a_full_one() {
    let seconds = |bytes| {
        let mut call = Call::new(Bcast, "2x1", bytes).forcing("direct");
        call.selector.model = Model { message_overhead: 0.1, ..Model::infiniband() };
        call.selector.segment = Some(MIB);
        call.choice().seconds
    };
    assert!((0.99..1.0).contains(&(seconds(5 * MIB / 4) / seconds(2 * MIB))));
}

#[test]
fn a_pair_on_a_node_halves_an_allreduce_from_64_kib_with_two_segments_in_flight() {
    let choice = |bytes| Call::new(Allreduce, "2", bytes).choice();
    let names = [32 << 10, 64 << 10, 64 * MIB].map(|bytes| choice(bytes).algorithm.to_string());
    assert_eq!(names, ["exchange(2)", "direct", "direct"]);
    assert_eq!(choice(64 * MIB).window, 2);
}

#[test]
fn a_node_has_a_whole_train_in_flight_only_if_its_slots_stay_in_the_cache() {
    let window = |layout| {
        let mut call = Call::new(Allgather, layout, 6 * LONGEST_EXPRESS_SLOT).forcing("direct");
        call.selector.segment = Some(LONGEST_EXPRESS_SLOT);
        call.choice().window
    };
    assert_eq!(["2", "32", "128"].map(window), [6, 2, 2]);
}

#[test]
fn size_classes_round_up_by_at_most_a_quarter_and_not_past_the_end_of_a_packet() {
    let selector =
        Selector { model: Model { eager_limit: 4096, ..Model::infiniband() }, ..Selector::default() };
    let classes = [0, 1, 7, 8, 9, 1000, 1024, 1025, 3585, 4064, 4065].map(|bytes| selector.size_class(bytes));
    assert_eq!(classes, [0, 1, 7, 8, 10, 1024, 1024, 1280, 4064, 4064, 4096]);
}

#[test]
fn long_data_reaches_the_bound_of_links_slower_than_assumed() {
    for layout in ["4x1", "6x1", "4x2", "3+2+1"] {
        for collective in [Allreduce, Bcast, Reduce, Allgatherv] {
            let call = Call::new(collective, layout, 8 * MIB);
            let (seconds, bound) = on_slow_links(&call);
            assert!(seconds < 1.06 * bound, "{layout}: {:?} takes {seconds} of {bound}", call.choice());
        }
    }
}

/// Exact sums, and wide ones.
const UNROUNDED: [OperatorClass; 2] = [OperatorClass::Accumulating, OperatorClass::Whole];

#[test]
fn an_exact_sum_costs_little_more_than_a_rounded_one() {
    for layout in ["2x1", "4x1", "6x1", "13x1"] {
        let collectives = [Allreduce, Reduce, ReduceScatter].into_iter();
        for (collective, operator) in
            collectives.flat_map(|collective| UNROUNDED.map(|class| (collective, class)))
        {
            for (bytes, limit) in [(8, 2.0), (8 * MIB, if collective == Allreduce { 1.2 } else { 1.4 })] {
                let rounded = Call::new(collective, layout, bytes);
                let exact = Call { operator, ..rounded.clone() };
                let ratio = on_slow_links(&exact).0 / on_slow_links(&rounded).0;
                assert!(
                    ratio < limit,
                    "{layout}, {bytes} B: {:?} takes {ratio} times as long",
                    exact.choice()
                );
            }
        }
    }
}

#[test]
fn the_result_of_an_exact_sum_enters_a_node_once() {
    for (layout, ranks_per_node) in [("4x2", 2.0), ("3x5", 5.0), ("0,1,2,0,1,2", 2.0)] {
        for operator in UNROUNDED {
            let exact = Call { operator, ..Call::new(Allreduce, layout, 8 * MIB) };
            let (seconds, bound) = on_slow_links(&exact);
            assert!(seconds < 1.15 * bound * (ranks_per_node + 1.0) / 2.0, "{layout}: {:?}", exact.choice());
        }
    }
}

#[test]
fn exact_sums_of_full_nodes_cross_the_link_as_accumulators() {
    for (layout, element, most) in [("4x32", 4, 0.5), ("3x128", 8, 0.4), ("32+40+25", 4, 0.5)] {
        for (collective, bytes) in [(Allreduce, 8 * MIB), (Reduce, 8 * MIB), (ReduceScatter, 64 << 10)] {
            let seconds = |operator| {
                let call = Call { operator, element, ..Call::new(collective, layout, bytes) };
                (call.choice().seconds, call.choice())
            };
            let (exact, whole) = (seconds(OperatorClass::Accumulating), seconds(OperatorClass::Whole));
            assert!(exact.0 < most * whole.0, "{layout}: {:?} against {:?}", exact.1, whole.1);
        }
    }
}

#[test]
fn in_a_short_allreduce_on_128_ranks_of_a_node_none_reads_more_than_32_peers() {
    for layout in ["128", "1x2x64", "1x8x16"] {
        for operator in
            [OperatorClass::Exact, OperatorClass::Rounding, OperatorClass::Ordered, OperatorClass::Whole]
        {
            for ranks_per_core in [1.0, 2.0, 64.0] {
                let mut call = Call { operator, element: 8, ..Call::new(Allreduce, layout, 8) };
                call.selector.model.ranks_per_core = ranks_per_core;
                for part in call.job(call.choice()).parts {
                    let steps = part.plan.phases.iter().flat_map(|phase| &phase.steps);
                    let read: BTreeSet<_> = steps.flat_map(|step| peers(&step.sources)).collect();
                    assert!(read.len() <= 32, "{layout}, {ranks_per_core} ranks a core: {:?}", call.choice());
                }
            }
        }
    }
}

#[test]
fn plans_for_short_data_stay_small_at_100_000_ranks() {
    for layout in ["100000x1", "3125x2x16"] {
        let any = Call::new(Barrier, layout, 8);
        for &collective in Collective::ALL.iter().filter(|collective| collective.has_vector()) {
            let call = Call { collective, ..any.clone() };
            for rank in [0, 50_001, 99_999] {
                let plan = call.plan(rank);
                let operands =
                    plan.phases.iter().flat_map(|phase| &phase.steps).map(|step| step.operand_count());
                assert!(operands.sum::<usize>() < 300, "{layout}: {:?}", call.choice());
            }
        }
    }
}

#[test]
fn a_pairwise_alltoall_in_place_holds_one_piece_however_many_ranks_there_are() {
    let call = Call::new(Alltoall, "50x1", MIB).forcing("pairwise");
    let (Choice { algorithm, segment, .. }, sizes) = (call.choice(), Sizes::Uniform(MIB));
    for part in PlannedJob::new(&call.problem(), algorithm, &sizes, segment, |_| true).parts {
        assert_eq!(part.geometry.place_scratch(&part.plan.scratch, &mut Vec::new()), segment);
    }
}

#[test]
fn inside_a_full_node_a_wider_window_would_gain_nothing() {
    for layout in ["32", "1x4x32"] {
        for collective in
            [Allreduce, Bcast, Reduce, Allgather, ReduceScatter, Scan, Alltoall, Gather, Scatter]
        {
            let call =
                Call::new(collective, layout, if collective.has_vector() { 4 * MIB } else { 256 << 10 });
            let choice = call.choice();
            let wider = Choice { window: choice.window.max(4), ..choice };
            let ratio = call.simulated_seconds(choice) / call.simulated_seconds(wider);
            assert!(ratio < 1.02, "{layout}: {choice:?} takes {ratio} times as long");
        }
    }
}
