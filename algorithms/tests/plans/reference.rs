//! The algorithms that come from SimGrid and Open MPI keep their peers, order and byte ranges.

use fabcoll_algorithms::Collective::*;
use fabcoll_algorithms::Model;
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::plan::Shape;
use fabcoll_algorithms::verify::verify;

use crate::call::Way::{From, To};
use crate::call::{Call, Move, moves, ranges, ways};

#[test]
fn smp_binomial_reduces_nearest_first_and_broadcasts_farthest_first() {
    for algorithm in ["smp_binomial", "smp_binomial_pipeline"] {
        let job = Call::new(Allreduce, "4x4", 40).forcing(algorithm).verified();
        assert_eq!(ways(&job, 0), [From(1), From(2), From(4), From(8), To(8), To(4), To(2), To(1)]);
        assert_eq!(ways(&job, 8), [From(9), From(10), From(12), To(0), From(0), To(12), To(10), To(9)]);
        assert_eq!(ways(&job, 12), [From(13), From(14), To(8), From(8), To(14), To(13)]);
        assert_eq!(ways(&job, 6), [From(7), To(4), From(4), To(7)]);
        assert_eq!(ways(&job, 7), [To(6), From(6)]);
        assert!((0..16).flat_map(|rank| moves(&job, rank)).all(|transfer| transfer.bytes == (0..40)));
    }
}

#[test]
fn smp_binomial_finishes_each_step_on_the_whole_vector() {
    let mut call = Call::new(Allreduce, "2+2", 100).forcing("smp_binomial");
    call.selector.segment = Some(64);
    let steps = [From(3), To(0), From(0), To(3)].into_iter().enumerate();
    let expected = steps.flat_map(|(phase, way)| [0..64, 64..100].map(|bytes| Move { phase, way, bytes }));
    assert_eq!(moves(&call.verified(), 2), expected.collect::<Vec<_>>());
}

#[test]
fn smp_binomial_pipeline_cuts_4096_elements_unless_told_otherwise() {
    let mut call =
        Call { element: 8, ..Call::new(Allreduce, "2+2", 80_000).forcing("smp_binomial_pipeline") };
    assert_eq!(ranges(&call.verified(), 2, To(0)), [0..32_768, 32_768..65_536, 65_536..80_000]);
    call.selector.segment = Some(50_000);
    assert_eq!(ranges(&call.verified(), 2, To(0)), [0..50_000, 50_000..80_000]);
}

#[test]
fn smp_binomial_pipeline_overlaps_its_stages() {
    // Only the two stages between the nodes take time: a second for each segment.
    let model = Model { link_bandwidth: 16_384.0, ..Model::tcp() };
    let seconds = |algorithm| {
        let mut call = Call::new(Allreduce, "2+2", 10 * 16_384).forcing(algorithm);
        call.selector.model = model.clone();
        call.simulated_seconds(call.choice()).round()
    };
    assert_eq!((seconds("smp_binomial"), seconds("smp_binomial_pipeline")), (20.0, 11.0));
}

#[test]
fn flat_tree_serves_the_ranks_in_ascending_order() {
    for algorithm in ["flat_tree", "flat_tree_pipeline"] {
        let job = Call { root: 2, ..Call::new(Bcast, "4", 400).forcing(algorithm) }.verified();
        let sends = [0, 1, 3].into_iter().enumerate();
        let expected = sends.map(|(phase, peer)| Move { phase, way: To(peer), bytes: 0..400 });
        assert_eq!(moves(&job, 2), expected.collect::<Vec<_>>());
        assert_eq!(moves(&job, 3), [Move { phase: 0, way: From(2), bytes: 0..400 }]);
    }
}

#[test]
fn flat_tree_pipeline_sends_every_segment_to_one_rank_before_the_next() {
    let mut call = Call { root: 1, ..Call::new(Bcast, "3x1", 16_384).forcing("flat_tree_pipeline") };
    let sends = [0, 2].into_iter().enumerate();
    let expected = sends
        .flat_map(|(phase, peer)| [0..8192, 8192..16_384].map(|bytes| Move { phase, way: To(peer), bytes }));
    assert_eq!(moves(&call.verified(), 1), expected.collect::<Vec<_>>());
    assert!(call.choice().window > 1, "receivers post their segments ahead");
    call.selector.segment = Some(10_000);
    assert_eq!(ranges(&call.verified(), 2, From(1)), [0..10_000, 10_000..16_384]);
}

#[test]
fn neighbor_exchange_passes_on_the_pair_that_it_last_got() {
    let job = Call::new(Allgatherv, "6", 4).forcing("neighbor_exchange").verified();
    let held_after = |step: usize, rank: usize| {
        let arrivals =
            moves(&job, rank).into_iter().filter(|it| it.phase <= step && matches!(it.way, From(_)));
        let mut blocks: Vec<_> = arrivals.map(|it| it.bytes.start / 4).chain([rank]).collect();
        blocks.sort_unstable();
        blocks.iter().map(usize::to_string).collect::<String>()
    };
    let table = [0, 1, 2].map(|step| [0, 1, 2, 3, 4, 5].map(|rank| held_after(step, rank)));
    assert_eq!(table[0], ["01", "01", "23", "23", "45", "45"]);
    assert_eq!(table[1], ["0145", "0123", "0123", "2345", "2345", "0145"]);
    assert_eq!(table[2], ["012345"; 6]);

    assert_eq!(
        ways(&job, 0),
        [To(1), From(1), To(5), To(5), From(5), From(5), To(1), To(1), From(1), From(1)]
    );
    assert_eq!(
        ways(&job, 3),
        [To(2), From(2), To(4), To(4), From(4), From(4), To(2), To(2), From(2), From(2)]
    );
    assert_eq!(ranges(&job, 3, To(4)), [8..12, 12..16]);
    assert_eq!(ranges(&job, 3, To(2))[1..], [16..20, 20..24]);
    assert!(job.parts.iter().all(|part| part.plan.scratch.is_empty() && part.plan.phases.len() == 3));
}

#[test]
fn neighbor_exchange_takes_blocks_of_any_length_anywhere_and_in_place() {
    let call = Call::new(Allgatherv, "4", 12).forcing("neighbor_exchange");
    let sizes = Sizes::PerRank(vec![12, 4, 0, 8]);
    let mut job = PlannedJob::new(&call.problem(), call.choice().algorithm, &sizes, 64, |_| true);
    job.parts[0].geometry.output = Shape::Ragged(vec![40..52, 0..4, 8..8, 20..28]);
    verify(&job).unwrap();
    assert_eq!(ranges(&job, 0, To(3)), [40..52, 0..4]);
    assert_eq!(ranges(&job, 0, From(3)), [8..8, 20..28]);
}

#[test]
fn neighbor_exchange_runs_as_a_ring_on_an_odd_number_of_ranks() {
    let call = Call::new(Allgatherv, "5", 4).forcing("neighbor_exchange");
    assert_eq!(call.choice().algorithm.name(), "ring");
    let job = call.verified();
    assert_eq!(ways(&job, 2), [To(3), From(1)].repeat(4));
    assert_eq!(ranges(&job, 2, From(1)), [4..8, 0..4, 16..20, 12..16]);
    assert_eq!(ranges(&job, 2, To(3))[1..], ranges(&job, 2, From(1))[..3]);
}
