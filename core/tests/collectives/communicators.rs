//! Communicators made from others.

use std::thread;

use fabcoll::testing::{Ranks, run};
use fabcoll::{Communicator, ErrorKind, Op, Result, call};

use crate::oracle::Sweep;

/// The world's ranks in `part`, in its order.
fn members(world: &Communicator, part: Option<Communicator>) -> Result<Vec<usize>> {
    let Some(part) = part else { return Ok(Vec::new()) };
    let mut members = vec![0; part.size()];
    part.allgather(&[world.rank()], &mut members)?;
    assert_eq!(members[part.rank()], world.rank());
    Ok(members)
}

#[test]
fn split_orders_by_key_and_then_by_rank() {
    let colors = [Some(7), Some(usize::MAX), None, Some(7), Some(7), Some(usize::MAX)];
    let keys = [5, 0, 0, i64::MIN, 5, 0];
    let found = run("3+3", |world| members(world, world.split(colors[world.rank()], keys[world.rank()])?));
    assert_eq!(found, [&[3, 0, 4][..], &[1, 5], &[], &[3, 0, 4], &[3, 0, 4], &[1, 5]]);
}

#[test]
fn communicators_of_one_layout_share_their_plans_but_not_their_members() {
    run("2+2", |world| {
        let sum_in = |part: Communicator| -> Result<(usize, u64)> {
            let (before, mut sum) = (world.counters().plans_built, [0]);
            part.allreduce(&[1 << world.rank()], &mut sum, Op::Sum)?;
            Ok((sum[0], world.counters().plans_built - before))
        };
        let pair = |color: usize| world.split(Some(color), 0).map(Option::unwrap);
        let rank = world.rank();
        assert_eq!(sum_in(pair(rank % 2)?)?, ([0b0101, 0b1010][rank % 2], 1));
        assert_eq!(sum_in(pair(rank.min(3 - rank))?)?, ([0b1001, 0b0110][rank.min(3 - rank)], 0));
        assert_eq!(sum_in(pair(rank / 2)?)?, ([0b0011, 0b1100][rank / 2], 1));
        Ok(())
    });
}

#[test]
fn split_by_node_follows_the_layout() {
    let found = run("0,1,0,2,1", |world| members(world, Some(world.split_by_node()?)));
    assert_eq!(found, [&[0, 2][..], &[1, 4], &[0, 2], &[3], &[1, 4]]);
}

#[test]
fn from_ranks_makes_one_communicator_of_each_list() {
    let lists: [&[usize]; 5] = [&[3, 0], &[4, 1], &[3, 0], &[3, 0], &[4, 1]];
    let found = run("2+3", |world| members(world, world.from_ranks(lists[world.rank()])?));
    assert_eq!(found, [&[3, 0][..], &[4, 1], &[], &[3, 0], &[4, 1]]);
}

#[test]
fn from_ranks_notices_lists_that_differ() {
    let outcomes =
        Ranks::new(2).try_run(|world| world.from_ranks(&[world.rank(), 1 - world.rank()]).map(drop));
    let errors: Vec<_> = outcomes.into_iter().map(Result::unwrap_err).collect();
    assert!(errors.iter().any(|error| error.kind() == ErrorKind::Mismatch), "{errors:?}");
}

#[test]
fn calls_on_a_duplicate_are_independent() {
    run("2+1", |world| {
        let twin = world.dup()?;
        let mut order = [(world, 1), (&twin, 100)];
        order.rotate_left(world.rank() % 2);
        let start = |(on, value): (&Communicator, i32)| {
            on.start(call::allreduce_in_place(vec![value; 50_000], Op::Sum))
        };
        for (request, (_, value)) in order.map(start).into_iter().zip(order) {
            assert!(request?.wait()?.iter().all(|sum| *sum == 3 * value));
        }
        Ok(())
    });
}

#[test]
fn parts_of_parts_run_every_collective() {
    run("0,1,0,1,2,2,0", |world| {
        let reversed = world.split(Some(0), -(world.rank() as i64))?.unwrap();
        let half = reversed.split(Some(reversed.rank() % 2), 0)?.unwrap();
        drop(reversed);
        Sweep::new(&half, 1).random_cases(40);
        Sweep::new(&half.split_by_node()?, 2).random_cases(20);
        Ok(())
    });
}

#[test]
fn more_communicators_than_ids_can_follow_each_other() {
    run(1, |world| (0..70_000).try_for_each(|_| world.dup().map(drop)));
    // The root runs ahead, so its messages arrive while the id's last holder is still in use.
    run("2+1", |world| {
        for round in 0..100 {
            let mut value = [round * usize::from(world.rank() == 0)];
            world.dup()?.bcast(&mut value, 0)?;
            assert_eq!(value, [round]);
        }
        Ok(())
    });
}

#[test]
fn threads_use_different_communicators_at_once() {
    run("2+1", |world| {
        let work = |thread: usize, own: Communicator| {
            for round in 0..30 {
                let own = own.dup()?;
                let mut values = vec![thread + round; [1, 700, 40_000][(thread + round) % 3]];
                own.allreduce_in_place(&mut values, Op::Sum)?;
                assert!(values.iter().all(|sum| *sum == 3 * (thread + round)));
            }
            Ok(())
        };
        thread::scope(|scope| {
            let spawn = |thread| world.dup().map(|own| scope.spawn(move || work(thread, own)));
            let threads = (0..3).map(spawn).collect::<Result<Vec<_>>>()?;
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}
