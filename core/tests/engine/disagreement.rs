//! Ranks that make different calls all get an error that names the difference, and take no wrong data.

use std::time::Duration;

use fabcoll::Collective::{self, *};
use fabcoll::testing::Ranks;
use fabcoll::{Communicator, ErrorKind, Op, Protocol, Result};

use crate::{MIB, ranks_with};

/// What the rank that differs sends. The others send 1, so any mixture shows.
const ODD_VALUE: u32 = 1000;
const GUARD: u32 = 0xdead_beef;
const GUARD_LENGTH: usize = 1024;
/// Enough elements for pipelined algorithms and rendezvous transfers.
const LARGE: usize = MIB / 4;

#[derive(Clone, Copy, Debug)]
struct Call {
    collective: Collective,
    count: usize,
    is_signed: bool,
    op: Op,
    root: usize,
}

const fn call(collective: Collective, count: usize) -> Call {
    Call { collective, count, is_signed: false, op: Op::Sum, root: 0 }
}

impl Call {
    fn make<T: fabcoll::Element + fabcoll::call::Plain>(
        self,
        world: &Communicator,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        let Self { count, op, root, .. } = self;
        let counts = vec![count; world.size()];
        match self.collective {
            Barrier => world.barrier(),
            Bcast => world.bcast(&mut output[..count], root),
            Reduce => world.reduce(&input[..count], &mut output[..count], op, root),
            Allreduce => world.allreduce(&input[..count], &mut output[..count], op),
            Scan => world.scan(&input[..count], &mut output[..count], op),
            ReduceScatter => world.reduce_scatter(input, &mut output[..count], op),
            Allgatherv => world.allgatherv(&input[..count], output, &counts),
            Gatherv => world.gatherv(&input[..count], output, &counts, root),
            Scatterv => world.scatterv(input, &mut output[..count], &counts, root),
            Alltoall => world.alltoall(input, output),
            Alltoallv => world.alltoallv(input, output, &counts, &counts),
            other => unreachable!("no case uses {other}"),
        }
    }

    /// Makes the call, and checks that it wrote neither out of bounds nor data from the other camp.
    fn make_checked(self, world: &Communicator, is_odd: bool) -> Result<()> {
        let (value, length) = (if is_odd { ODD_VALUE } else { 1 }, self.count * world.size());
        let input = vec![value; length];
        let mut padded = [vec![GUARD; GUARD_LENGTH], input.clone(), vec![GUARD; GUARD_LENGTH]].concat();
        let output = &mut padded[GUARD_LENGTH..][..length];
        let outcome = if self.is_signed {
            self.make::<i32>(world, bytemuck::cast_slice(&input), bytemuck::cast_slice_mut(output))
        } else {
            self.make(world, &input, output)
        };
        let is_own = |found: &u32| if is_odd { *found == ODD_VALUE } else { *found < ODD_VALUE };
        assert!(output.iter().all(is_own), "rank {} took data from a different call", world.rank());
        let mut guards = padded[..GUARD_LENGTH].iter().chain(&padded[GUARD_LENGTH + length..]);
        assert!(guards.all(|guard| *guard == GUARD), "rank {} wrote out of bounds", world.rank());
        outcome
    }
}

/// One node; a node for each rank, on the stand-in network; and both levels, with one-sided writes.
fn jobs() -> [Ranks; 3] {
    // Ranks that all wait compare their calls well before they warn, so this makes the tests quick.
    let job = |layout, protocol| {
        ranks_with(layout, |config| {
            (config.protocol, config.stall_warning) = (protocol, Duration::from_millis(50))
        })
    };
    [job("3", Protocol::Auto), job("1+1+1", Protocol::Tagged).in_memory(1), job("2+1", Protocol::Write)]
}

#[track_caller]
fn assert_all_told(results: Vec<Result<()>>, words: &[&str], case: &str) {
    for (rank, result) in results.into_iter().enumerate() {
        let Err(error) = result else { panic!("rank {rank} was never told: {case}") };
        let message = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Mismatch, "{message}: {case}");
        assert!(words.iter().all(|word| message.contains(word)), "{message} lacks one of {words:?}: {case}");
    }
}

/// In each pair the first call is the usual one, and the second is that of the first or the last rank.
#[track_caller]
fn assert_difference(field: &str, pairs: &[(Call, Call)]) {
    for job in jobs() {
        for (usual, odd) in pairs {
            for odd_rank in [0, 2] {
                let results = job.try_run(|world| {
                    let is_odd = world.rank() == odd_rank;
                    (if is_odd { odd } else { usual }).make_checked(world, is_odd)
                });
                let words =
                    [&format!("ranks differ in {field}"), &format!("rank {odd_rank} has"), " and rank "];
                assert_all_told(
                    results,
                    &words,
                    &format!("{usual:?}, but on rank {odd_rank} {odd:?}, in {job:?}"),
                );
            }
        }
    }
}

#[test]
fn different_collectives() {
    let pairs = [(Allreduce, Bcast), (Bcast, Reduce), (Barrier, Alltoall), (Gatherv, Scatterv)];
    assert_difference("collective", &pairs.map(|(usual, odd)| (call(usual, 4), call(odd, 4))));
    assert_difference("collective", &[(call(Allreduce, LARGE), call(Scan, LARGE))]);
}

#[test]
fn counts_that_differ_by_one() {
    let calls = [call(Allreduce, 4), call(Bcast, 4), call(Allreduce, LARGE), call(Reduce, LARGE)];
    assert_difference("count", &calls.map(|usual| (usual, Call { count: usual.count + 1, ..usual })));
}

#[test]
fn counts_that_select_different_algorithms() {
    let collectives = [Allreduce, Bcast, Allgatherv, Alltoall, ReduceScatter];
    assert_difference("count", &collectives.map(|collective| (call(collective, 2), call(collective, LARGE))));
    assert_difference("count", &[(call(Bcast, LARGE), call(Bcast, 2))]);
}

#[test]
fn a_count_of_zero() {
    let pairs = [(Allreduce, 4, 0), (Bcast, 0, 4), (Reduce, LARGE, 0), (Gatherv, 4, 0)];
    assert_difference(
        "count",
        &pairs.map(|(collective, usual, odd)| (call(collective, usual), call(collective, odd))),
    );
}

#[test]
fn counts_that_only_the_two_ends_know() {
    let pairs = [(Gatherv, 4, 5), (Gatherv, LARGE, 4), (Scatterv, 4, LARGE), (Alltoallv, LARGE, 2 * LARGE)];
    assert_difference(
        "count",
        &pairs.map(|(collective, usual, odd)| (call(collective, usual), call(collective, odd))),
    );
}

#[test]
fn different_types_of_one_size() {
    let calls = [call(Allreduce, 4), call(Reduce, LARGE)];
    assert_difference("type", &calls.map(|usual| (usual, Call { is_signed: true, ..usual })));
}

#[test]
fn different_operators() {
    let calls = [call(Reduce, 4), call(Allreduce, LARGE)];
    assert_difference("operator", &calls.map(|usual| (usual, Call { op: Op::Max, ..usual })));
}

#[test]
fn different_roots() {
    let calls = [call(Bcast, 4), call(Bcast, LARGE), call(Reduce, 4), call(Gatherv, 4)];
    assert_difference("root", &calls.map(|usual| (usual, Call { root: 2, ..usual })));
}

#[test]
fn counts_with_the_same_total() {
    for job in jobs() {
        let results = job.try_run(|world| {
            let counts = if world.rank() == 1 { [1, 2, 3] } else { [3, 2, 1] };
            world.allgatherv(&vec![0_u8; counts[world.rank()]], &mut [0; 6], &counts)
        });
        assert_all_told(results, &["ranks differ in counts", "rank 1 has"], &format!("{job:?}"));
    }
}

#[test]
fn ranks_that_all_wait_to_receive_find_out_by_default() {
    for layout in ["2", "1+1"] {
        let results = Ranks::new(layout).try_run(|world| world.bcast(&mut [0_u8; 8], 1 - world.rank()));
        assert_all_told(results, &["ranks differ in root", "rank 0 has root 1", "rank 1 has root 0"], layout);
    }
}

#[test]
fn ranks_that_only_send_find_out_at_close() {
    for job in jobs() {
        let results = job.try_run(|world| world.bcast(&mut [0_u8; 8], world.rank()));
        assert_all_told(results, &["ranks differ in root"], &format!("{job:?}"));
    }
}

#[test]
fn ranks_that_only_send_find_out_at_a_later_call() {
    for job in jobs() {
        let results = job.try_run(|world| {
            world.bcast(&mut [0_u8; 8], world.rank())?;
            (0..100_000).try_for_each(|_| world.barrier())?;
            panic!("rank {} has still not found out", world.rank())
        });
        assert_all_told(results, &["ranks differ in root"], &format!("{job:?}"));
    }
}

#[test]
fn a_call_that_one_rank_never_makes() {
    for job in jobs() {
        for collective in [Allreduce, Bcast] {
            let results = job.try_run(|world| match world.rank() {
                2 => Ok(()),
                _ => call(collective, 4).make_checked(world, false),
            });
            assert_all_told(
                results,
                &["ranks differ in their calls", "rank 2"],
                &format!("{collective} in {job:?}"),
            );
        }
    }
}

/// The second send has no credit, so it waits for an acknowledgement. TCP copies the shorter data and gathers the longer.
#[test]
fn eager_sends_that_the_receiver_never_asks_for() {
    let job = ranks_with("1+1", |config| {
        (config.credits, config.stall_warning) = (Some(1), Duration::from_millis(50))
    });
    for count in [4, 4096] {
        let results = job.try_run(|world| match world.rank() {
            0 => (0..2).try_for_each(|_| call(Bcast, count).make_checked(world, false)),
            _ => Ok(()),
        });
        assert_all_told(results, &["ranks differ in their calls", "rank 1"], &format!("{count} elements"));
    }
}

#[test]
fn a_difference_on_a_communicator_that_is_then_freed() {
    for job in jobs() {
        let results = job.try_run(|world| {
            world.dup()?.bcast(&mut [0_u8; 8], world.rank())?;
            // This one gets the same id, and must not take the messages that are left over.
            let mut data = [world.rank() as u8; 8];
            world.dup()?.bcast(&mut data, 1)?;
            assert_eq!(data, [1; 8]);
            Ok(())
        });
        assert_all_told(results, &["ranks differ in"], &format!("{job:?}"));
    }
}
