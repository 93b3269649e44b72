//! A stream of checked collectives, for ranks that have something else done to them.

use fabcoll::{Communicator, Op, Result};

/// Elements of 8 bytes: inside a message, staged, by rendezvous, and pipelined.
const COUNTS: [usize; 4] = [1, 900, 20_000, 150_000];

/// How many elements the buffers of [`round`] need.
pub const ROOM: usize = COUNTS[COUNTS.len() - 1];

/// One call that `seed` chooses. If it succeeds, its result is checked.
pub fn round(world: &Communicator, seed: u64, input: &mut [u64], output: &mut [u64]) -> Result<()> {
    let (rank, size, mut rng) = (world.rank(), world.size(), fastrand::Rng::with_seed(seed));
    let (block, root) = (rng.choice(COUNTS).unwrap().div_ceil(size).min(ROOM / size), rng.usize(..size));
    let (input, output) = (&mut input[..block * size], &mut output[..block * size]);
    let value = |rank: usize, index: usize| seed + (index * (rank + 1)) as u64;
    let sum = |index| (0..size).map(|rank| value(rank, index)).sum::<u64>();
    input.iter_mut().enumerate().for_each(|(index, slot)| *slot = value(rank, index));
    let check = |output: &[u64], expected: &dyn Fn(usize) -> u64| {
        let wrong = (0..output.len()).find(|index| output[*index] != expected(*index));
        assert_eq!(wrong, None, "a wrong result in the round with seed {seed}");
    };
    match rng.usize(..6) {
        0 => world.allreduce(input, output, Op::Sum).map(|()| check(output, &sum)),
        1 => {
            output.copy_from_slice(input);
            world.bcast(output, root).map(|()| check(output, &|index| value(root, index)))
        }
        2 => {
            world.reduce(input, output, Op::Sum, root)?;
            check(if rank == root { output } else { &[] }, &sum);
            Ok(())
        }
        3 => {
            world.allgather(&input[..block], output)?;
            check(output, &|index| value(index / block, index % block));
            Ok(())
        }
        4 => {
            world.alltoall(input, output)?;
            check(output, &|index| value(index / block, rank * block + index % block));
            Ok(())
        }
        _ => world.barrier(),
    }
}

/// Enough rounds to meet every call and count, on borrowed and on shared buffers.
pub fn some_rounds(world: &Communicator) -> Result<()> {
    let (mut input, mut output) = (vec![0; ROOM], vec![0; ROOM]);
    (0..20).try_for_each(|seed| round(world, seed, &mut input, &mut output))?;
    let (mut input, mut output) = (world.alloc(ROOM)?, world.alloc(ROOM)?);
    (20..40).try_for_each(|seed| round(world, seed, &mut input, &mut output))
}
