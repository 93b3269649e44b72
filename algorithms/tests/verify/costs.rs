//! The catalogue's closed-form costs agree with the simulator, which runs the real plans on the same
//! parameters. `ci/checks/verify-all` runs the ignored tests.

use fabcoll_algorithms::Collective::{self, *};
use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::simulate::simulate;
use fabcoll_algorithms::{Choice, Layout, Model, OperatorClass, Problem, Selector, lower_bound};

/// The others share these collectives' algorithms and costs.
const COLLECTIVES: [Collective; 10] =
    [Barrier, Bcast, Reduce, Allreduce, Allgather, Gather, Scatter, Alltoall, ReduceScatter, Scan];
/// How many of the cheapest candidates are simulated.
const CANDIDATES: usize = 4;
/// Calls that would run more operands than this are left out, and rivals that would run a tenth of it.
const MOST_OPERANDS_RUN: usize = 12_000_000;
const MOST_OPERANDS: usize = 3_000_000;

/// The factor by which the selected algorithm's cost may be off, either way.
const MOST_ERROR: f64 = 2.0;
/// The factor by which it may be off on the geometric mean.
const MOST_MEAN_ERROR: f64 = 1.2;
/// How much longer it may take than the best of the candidates, and the same on the geometric mean.
const MOST_REGRET: f64 = 1.5;
const MOST_MEAN_REGRET: f64 = 1.1;

fn simulated(problem: &Problem, choice: &Choice, model: &Model, most_run: usize) -> Option<f64> {
    let segments = problem.bytes.div_ceil(choice.algorithm.blocks(problem)).div_ceil(choice.segment).max(1);
    let weight = PlannedJob::weight(problem, choice.algorithm);
    (weight <= MOST_OPERANDS && weight * segments <= most_run).then(|| {
        let sizes = Sizes::Uniform(problem.largest_block);
        let job = PlannedJob::new(problem, choice.algorithm, &sizes, choice.segment, |_| false);
        simulate(&job, problem.layout, model, choice.window).unwrap().seconds
    })
}

/// A call whose larger buffer has `bytes`, or one element for each rank if that is more.
fn call(collective: Collective, layout: &Layout, bytes: usize) -> Problem<'_> {
    let blocks = if collective.has_vector() { 1 } else { layout.ranks() };
    let largest_block = if collective == Barrier { 0 } else { (bytes / blocks / 8).max(1) * 8 };
    let (operator, element) =
        if collective.reduces() { (OperatorClass::Rounding, 8) } else { (OperatorClass::Exact, 1) };
    Problem { collective, layout, root: 0, operator, element, bytes: largest_block * blocks, largest_block }
}

fn compare(layouts: &[&str], sizes: &[usize]) {
    // The simulator has no caches, so the costs must not charge for overflowing them.
    let model = Model { memory_bandwidth: Model::infiniband().copy_bandwidth, ..Model::infiniband() };
    let selector = Selector { model, ..Selector::default() };
    let (mut errors, mut regrets, mut faults, mut left_out) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for name in layouts {
        let layout: Layout = name.parse().unwrap();
        for collective in COLLECTIVES {
            for &bytes in if collective == Barrier { &[0] } else { sizes } {
                let problem = call(collective, &layout, bytes);
                let candidates = selector.candidates(&problem);
                let run = |choice: &Choice, most_run| simulated(&problem, choice, &selector.model, most_run);
                let (chosen, Some(seconds)) = (candidates[0], run(&candidates[0], MOST_OPERANDS_RUN)) else {
                    left_out += 1;
                    continue;
                };
                let rivals = candidates[1..].iter().take(CANDIDATES - 1);
                let timed =
                    rivals.filter_map(|rival| Some((run(rival, MOST_OPERANDS_RUN / 10)?, rival.algorithm)));
                let (least, best) =
                    timed.fold((seconds, chosen.algorithm), |a, b| if b.0 < a.0 { b } else { a });
                let (ratio, regret) = (chosen.seconds / seconds, seconds / least);
                let line = format!(
                    "{name} {collective} {} B: {} costs {ratio:.2} of its simulated time, which is {regret:.2} of {best}'s",
                    problem.bytes, chosen.algorithm
                );
                println!("{line}");
                let error = ratio.max(1.0 / ratio);
                if error > MOST_ERROR
                    || regret > MOST_REGRET
                    || least < lower_bound(&problem, &selector.model)
                {
                    faults.push(line);
                }
                errors.push(error);
                regrets.push(regret);
            }
        }
    }
    let mean = |factors: &[f64]| {
        (factors.iter().map(|factor| factor.ln()).sum::<f64>() / factors.len() as f64).exp()
    };
    let most = |factors: &[f64]| factors.iter().copied().fold(1.0, f64::max);
    println!(
        "{layouts:?}: {} calls, {left_out} left out; error mean {:.2}, most {:.2}; regret mean {:.2}, most {:.2}",
        errors.len(),
        mean(&errors),
        most(&errors),
        mean(&regrets),
        most(&regrets),
    );
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(mean(&errors) <= MOST_MEAN_ERROR && mean(&regrets) <= MOST_MEAN_REGRET);
}

const SIZES: [usize; 4] = [8, 16 << 10, 1 << 20, 16 << 20];

#[test]
fn on_a_few_nodes() {
    compare(&["6x1", "4x4", "3+2+1"], &SIZES);
}

#[test]
#[ignore = "slow"]
fn up_to_256_ranks() {
    compare(&["8", "1x4x16", "100x1", "8x8", "8x2x16"], &SIZES);
}

#[test]
#[ignore = "slow"]
fn at_1024_ranks() {
    compare(&["1024x1", "32x32"], &SIZES[..3]);
}

#[test]
#[ignore = "slow"]
fn at_4096_ranks() {
    compare(&["128x32"], &SIZES);
}
