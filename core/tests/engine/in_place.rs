//! In place, a result may pass through scratch or go straight to the output. Timing decides which.

use fabcoll::{Communicator, Op, Result};

use crate::ranks_with;

fn allreduce_and_alltoall(world: &Communicator, count: usize, round: usize) -> Result<[bool; 2]> {
    let (rank, size) = (world.rank(), world.size());
    let mut sums = Vec::from_iter((0..count).map(|at| ((at + round) << rank) as u32));
    world.allreduce_in_place(&mut sums, Op::Sum)?;

    let value = |from: usize, to: usize, at: usize| ((at + round) << 4 | from << 2 | to) as u32;
    let places = (0..size).flat_map(|peer| (0..count).map(move |at| (peer, at)));
    let mut blocks = Vec::from_iter(places.clone().map(|(peer, at)| value(rank, peer, at)));
    world.alltoall_in_place(&mut blocks)?;
    Ok([
        sums.into_iter().eq((0..count).map(|at| ((at + round) * ((1 << size) - 1)) as u32)),
        blocks.into_iter().eq(places.map(|(peer, at)| value(peer, rank, at))),
    ])
}

fn check_in_segments_of(segment: usize, counts: &[usize]) {
    for (seed, layout) in (0..).zip(["1+1", "1+1+1", "2+1"].into_iter().flat_map(|layout| [layout; 12])) {
        let ranks = ranks_with(layout, |config| {
            config.algorithm = "allreduce=exchange(3),alltoall=direct".parse().unwrap();
            (config.segment, config.window) = (Some(segment), Some(8));
            config.credits = [Some(2), Some(7), None][seed as usize / 4 % 3];
        });
        ranks.in_memory(seed).run(|world| {
            for (round, &count) in counts.repeat(4).iter().enumerate() {
                assert_eq!(
                    allreduce_and_alltoall(world, count, round)?,
                    [true; 2],
                    "seed {seed}, {count} values"
                );
            }
            Ok(())
        });
    }
}

/// Ranks that are short of credits leave it at any step.
#[test]
fn a_result_reaches_the_output_wherever_an_express_call_is_left() {
    check_in_segments_of(256, &[1, 64, 65, 300, 512, 513]);
}

#[test]
fn no_result_overwrites_data_that_is_still_being_sent() {
    check_in_segments_of(32 << 10, &[8 << 10, 20_000]);
}
