//! The verifier accepts a sound job, and rejects it after each kind of damage.

use fabcoll_algorithms::Collective::*;
use fabcoll_algorithms::OperatorClass::{self, *};
use fabcoll_algorithms::job::{FlawKind, PlannedJob};
use fabcoll_algorithms::plan::{Buffer, Operand, Phase, Plan, Shape, Span, Step, Transfer};
use fabcoll_algorithms::verify::verify;

use crate::by_hand::*;

#[track_caller]
fn assert_verdict(job: &PlannedJob, expected: Option<FlawKind>) {
    let flaw = verify(job).err();
    assert_eq!(flaw.as_ref().map(|flaw| flaw.kind), expected, "{flaw:?}");
}

#[track_caller]
fn assert_damage_shows(mut job: PlannedJob, kind: FlawKind, damage: impl FnOnce(&mut PlannedJob)) {
    assert_verdict(&job, None);
    damage(&mut job);
    assert_verdict(&job, Some(kind));
}

fn steps(job: &mut PlannedJob, rank: usize) -> &mut Vec<Step> {
    &mut job.parts[rank].plan.phases[0].steps
}

/// A reduce in which ranks 1 and 2 send their input to rank 0, which runs `root`.
fn reduce(operator: OperatorClass, root: impl Into<Vec<Phase>>) -> PlannedJob {
    let leaf = || plan(1, [together([step([input(0)], [peer(0)])])]);
    job(Reduce, operator, [plan(1, root), leaf(), leaf()])
}

fn one_step_reduce(operator: OperatorClass) -> PlannedJob {
    reduce(operator, [together([step([input(0), peer(1), peer(2)], [output(0)])])])
}

fn via_scratch() -> [Step; 2] {
    [step([input(0), peer(1)], [scratch()]), step([scratch(), peer(2)], [output(0)])]
}

/// Two ranks swap inputs, and each puts its own first or in rank order.
fn allreduce(operator: OperatorClass, own_first: bool, arrange: fn([Step; 2]) -> Vec<Phase>) -> PlannedJob {
    let part = |rank: u32| {
        let mut sources = [input(0), peer(1 - rank)];
        sources.rotate_left(if own_first { 0 } else { rank as usize });
        plan(1, arrange([step([input(0)], [peer(1 - rank)]), step(sources, [output(0)])]))
    };
    job(Allreduce, operator, [part(0), part(1)])
}

fn at_once(steps: [Step; 2]) -> Vec<Phase> {
    vec![together(steps)]
}

fn gather() -> PlannedJob {
    let root = [step([input(0)], [output(0)]), step([peer(1)], [output(1)]), step([peer(2)], [output(2)])];
    let leaf = |rank| plan(3, [together([step([input(rank)], [peer(0)])])]);
    job(Gather, Exact, [plan(3, [together(root)]), leaf(1), leaf(2)])
}

#[test]
fn sending_before_receiving_deadlocks() {
    assert_verdict(&allreduce(Exact, false, at_once), None);
    assert_verdict(&allreduce(Exact, false, |steps| vec![in_turn(steps)]), Some(FlawKind::Deadlock));
}

#[test]
fn phases_can_deadlock() {
    let apart = |[send, receive]: [Step; 2]| vec![together([send]), together([receive])];
    assert_verdict(&allreduce(Exact, false, apart), Some(FlawKind::Deadlock));
}

#[test]
fn ranks_that_split_phases_differently_deadlock_in_the_second_segment() {
    let (send, receive) = (|| step([input(0)], [peer(1)]), || step([input(0), peer(1)], [output(0)]));
    let other = together([step([input(0)], [peer(0)]), step([peer(0), input(0)], [output(0)])]);
    let mut job =
        job(Allreduce, Exact, [plan(1, [together([send()]), together([receive()])]), plan(1, [other])]);
    assert_verdict(&job, Some(FlawKind::Deadlock));
    job.parts.iter_mut().for_each(|part| part.geometry.piece = 40);
    assert_verdict(&job, None);
}

#[test]
fn a_transfer_needs_both_ends() {
    assert_damage_shows(gather(), FlawKind::Unmatched, |job| steps(job, 0).truncate(2));
    assert_damage_shows(gather(), FlawKind::Unmatched, |job| job.parts[2].plan.phases.clear());
}

#[test]
fn ends_of_a_transfer_agree_in_every_segment() {
    for bytes in [0, 32, 36, 48, 64] {
        let resize = |job: &mut PlannedJob| job.parts[1].geometry.input = Shape::Single(bytes);
        assert_damage_shows(gather(), FlawKind::Length, resize);
    }
}

#[test]
fn operands_of_a_step_agree_in_length() {
    assert_damage_shows(gather(), FlawKind::Length, |job| job.parts[0].geometry.input = Shape::Single(36));
}

#[test]
fn a_read_waits_for_the_write_before_it() {
    assert_verdict(&reduce(Exact, [in_turn(via_scratch())]), None);
    assert_verdict(&reduce(Exact, [together(via_scratch())]), Some(FlawKind::Race));
}

#[test]
fn a_write_waits_for_earlier_reads_and_writes() {
    let unwire = |job: &mut PlannedJob| {
        let steps = steps(job, 0);
        let last = steps.len() - 1;
        steps[last - 1].unblocks.clear();
        steps[last].waits_for = 0;
    };
    let all = || step([input(0), peer(1), peer(2)], [output(0)]);
    let twice = reduce(Exact, [in_turn([step([input(0)], [output(0)]), all()])]);
    assert_damage_shows(twice, FlawKind::Race, unwire);

    let [first, second] = via_scratch();
    let reused = reduce(Exact, [in_turn([first, second, step([input(0)], [scratch()])])]);
    assert_damage_shows(reused, FlawKind::Race, |job| {
        unwire(job);
        steps(job, 0)[0].unblocks.push(2);
        steps(job, 0)[2].waits_for = 1;
    });
}

#[test]
fn scratch_starts_unwritten_in_every_phase() {
    let [first, second] = via_scratch();
    assert_verdict(&reduce(Exact, [together([first]), together([second])]), Some(FlawKind::Unwritten));
}

#[test]
fn an_output_holds_nothing_until_it_is_written() {
    let read_output = |job: &mut PlannedJob| steps(job, 0)[0].sources[0] = output(0);
    assert_damage_shows(one_step_reduce(Exact), FlawKind::Unwritten, read_output);
}

#[test]
fn inputs_and_the_roots_broadcast_are_read_only() {
    let write_input = |job: &mut PlannedJob| steps(job, 0)[0].destinations.push(input(0));
    assert_damage_shows(one_step_reduce(Exact), FlawKind::ReadOnly, write_input);

    let pass = |from, to| plan(1, [together([step([from], [to])])]);
    let bcast = job(Bcast, Exact, [pass(output(0), peer(1)), pass(peer(0), output(0))]);
    assert_damage_shows(bcast, FlawKind::ReadOnly, |job| steps(job, 0)[0].destinations.push(output(0)));
}

#[test]
fn a_rank_names_only_blocks_it_has() {
    for lacking in [input(0), output(1), scratch()] {
        assert_damage_shows(gather(), FlawKind::MissingBlock, |job| steps(job, 1)[0].sources[0] = lacking);
    }
    assert_damage_shows(gather(), FlawKind::MissingBlock, |job| steps(job, 0)[2].destinations[0] = output(3));
    assert_damage_shows(gather(), FlawKind::MissingBlock, |job| job.parts[0].in_place = true);
}

#[test]
fn steps_keep_the_formats_invariants() {
    let both = Operand::Local([Span { buffer: Buffer::Output, first: 0, count: 2 }].into());
    type Damage<'a> = &'a dyn Fn(&mut Vec<Step>);
    let damages: [Damage; 10] = [
        &|steps| steps.clear(),
        &|steps| steps[0].sources.clear(),
        &|steps| steps[0].destinations.clear(),
        &|steps| steps[1].destinations[0] = peer(2),
        &|steps| steps[1].sources[0] = peer(0),
        &|steps| steps[1].sources[0] = Operand::Peer(Transfer { peer: 1, channel: 1 }),
        &|steps| steps[1].waits_for = 1,
        &|steps| steps[1].unblocks.push(0),
        &|steps| steps[0].destinations.push(output(0)),
        &|steps| steps[0].sources[0] = both.clone(),
    ];
    for damage in damages {
        assert_damage_shows(gather(), FlawKind::Malformed, |job| damage(steps(job, 0)));
    }
}

#[test]
fn every_contribution_counts_exactly_once() {
    let repeat = |job: &mut PlannedJob| steps(job, 0)[0].sources.push(input(0));
    assert_damage_shows(one_step_reduce(Exact), FlawKind::WrongData, repeat);
    assert_damage_shows(one_step_reduce(Exact), FlawKind::WrongData, |job| {
        steps(job, 0)[0].sources.remove(0);
    });
}

#[test]
fn every_block_reaches_its_own_place() {
    assert_damage_shows(gather(), FlawKind::WrongData, |job| {
        steps(job, 0)[1].destinations[0] = output(2);
        steps(job, 0)[2].destinations[0] = output(1);
    });
    assert_damage_shows(gather(), FlawKind::WrongData, |job| {
        steps(job, 0).remove(0);
    });
}

#[test]
fn only_like_elements_are_combined() {
    let part = |rank: u32| {
        let other = peer(1 - rank);
        let swap = [step([input(1 - rank)], [other.clone()]), step([input(rank), other], [output(rank)])];
        plan(2, [together(swap)])
    };
    let wrong_block = |job: &mut PlannedJob| steps(job, 0)[0].sources[0] = input(0);
    assert_damage_shows(job(ReduceScatter, Exact, [part(0), part(1)]), FlawKind::WrongData, wrong_block);
}

#[test]
fn only_ordered_and_whole_operators_need_rank_order() {
    for (operator, verdict) in
        [(Exact, None), (Rounding, None), (Ordered, Some(FlawKind::Order)), (Whole, Some(FlawKind::Order))]
    {
        let mut job = one_step_reduce(operator);
        assert_verdict(&job, None);
        steps(&mut job, 0)[0].sources.swap(1, 2);
        assert_verdict(&job, verdict);
    }
}

#[test]
fn only_exact_operators_may_be_arranged_differently_by_rank() {
    assert_verdict(&allreduce(Exact, true, at_once), None);
    assert_verdict(&allreduce(Rounding, false, at_once), None);
    assert_verdict(&allreduce(Rounding, true, at_once), Some(FlawKind::Bracketing));
}

#[test]
fn ranks_in_order_must_still_bracket_alike() {
    let from = |rank: u32, source: u32| if source == rank { input(0) } else { peer(source) };
    let part = |rank: u32| {
        let send = step([input(0)], [peer((rank + 1) % 3), peer((rank + 2) % 3)]);
        plan(1, [together([send, step([0, 1, 2].map(|source| from(rank, source)), [output(0)])])])
    };
    assert_damage_shows(job(Allreduce, Ordered, [0, 1, 2].map(part)), FlawKind::Bracketing, |job| {
        let right_first = [step([input(0), peer(2)], [output(0)]), step([peer(0), output(0)], [output(0)])];
        let send = steps(job, 1).remove(0);
        *steps(job, 1) = in_turn(right_first).steps;
        steps(job, 1).push(send);
    });
}

#[test]
fn a_whole_operator_sees_only_raw_values() {
    assert_verdict(&one_step_reduce(Whole), None);
    assert_verdict(&reduce(Whole, [in_turn(via_scratch())]), Some(FlawKind::PartialResult));
}

#[test]
fn an_exact_sum_keeps_partial_results_only_in_accumulators() {
    let mut job = reduce(Accumulating, [in_turn(via_scratch())]);
    assert_verdict(&job, Some(FlawKind::PartialResult));
    // Its second step would now add a value to an accumulator.
    job.parts[0].plan.scratch[0].width = 11;
    assert_verdict(&job, Some(FlawKind::Length));
}

/// Every other rank signals rank 0, which runs `root`, and waits for its answer.
fn barrier(ranks: u32, root: impl Fn(Step, Step) -> Vec<Phase>) -> PlannedJob {
    let others = || (1..ranks).map(peer).collect::<Vec<_>>();
    let root = plan(1, root(step(others(), [output(0)]), step([output(0)], others())));
    let leaf = plan(1, [in_turn([step([output(0)], [peer(0)]), step([peer(0)], [output(0)])])]);
    job(Barrier, Exact, [root].into_iter().chain((1..ranks).map(|_| leaf.clone())))
}

#[test]
fn a_barrier_orders_exits_through_steps_and_phases() {
    assert_verdict(&barrier(70, |hear, tell| vec![in_turn([hear, tell])]), None);
    assert_verdict(&barrier(70, |hear, tell| vec![together([hear]), together([tell])]), None);
}

#[test]
fn a_send_that_completes_says_nothing_of_its_receiver() {
    assert_damage_shows(barrier(70, |hear, tell| vec![in_turn([hear, tell])]), FlawKind::EarlyExit, |job| {
        steps(job, 0)[1].destinations.pop();
        job.parts[69].plan = plan(1, [together([step([output(0)], [peer(0)])])]);
    });
    let idle: [Plan; 2] = [plan(1, []), plan(1, [])];
    assert_verdict(&job(Barrier, Exact, idle), Some(FlawKind::EarlyExit));
}

#[test]
fn a_barrier_waits_for_the_last_rank_too() {
    assert_damage_shows(barrier(70, |hear, tell| vec![in_turn([hear, tell])]), FlawKind::EarlyExit, |job| {
        steps(job, 0)[0].sources.pop();
        job.parts[69].plan = plan(1, [together([step([peer(0)], [output(0)])])]);
    });
}
