//! What must hold however long a job runs, and however its ranks drift apart.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Op, Protocol, Result, call};

use crate::{MIB, memory, ranks_with};

const HOUR: Duration = Duration::from_secs(3600);

/// Repeats `body`, and checks that this process has not grown since the first tenth of the repeats.
fn assert_level(repeats: usize, mut body: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    (0..repeats / 10).try_for_each(&mut body)?;
    let before = (memory("VmHWM"), descriptors());
    (repeats / 10..repeats).try_for_each(&mut body)?;
    let after = (memory("VmHWM"), descriptors());
    assert!(after.0 < before.0 + MIB, "memory grew from {} to {} bytes", before.0, after.0);
    // The control channel holds a connection for a moment whenever a waiting rank asks a question.
    assert!(after.1 <= before.1 + 4, "descriptors grew from {} to {}", before.1, after.1);
    Ok(())
}

/// The ranks that only send would run ahead of the slow one without bound, but for credits.
fn run_with_a_slow_rank(calls: usize, make: fn(&Communicator, &mut [usize], usize) -> Result<()>) {
    for layout in ["3", "2+1"] {
        Ranks::new(layout).time_limit(HOUR).run_processes(|world| {
            let mut buffer = [0; 128];
            assert_level(calls, |index| {
                if world.rank() == 2 && index % 500 == 0 {
                    sleep(Duration::from_millis(10));
                }
                make(world, &mut buffer[..if index % 2 == 0 { 1 } else { 128 }], index)
            })
        });
    }
}

fn broadcast(world: &Communicator, buffer: &mut [usize], index: usize) -> Result<()> {
    buffer.fill(if world.rank() == 0 { index } else { 0 });
    world.bcast(buffer, 0)?;
    assert!(buffer.iter().all(|value| *value == index));
    Ok(())
}

fn reduce(world: &Communicator, buffer: &mut [usize], index: usize) -> Result<()> {
    buffer.fill(index);
    world.reduce_in_place(buffer, Op::Sum, 2)?;
    assert!(world.rank() != 2 || buffer.iter().all(|sum| *sum == 3 * index));
    Ok(())
}

#[test]
#[ignore = "slow"]
fn memory_stays_level_over_200_000_broadcasts() {
    run_with_a_slow_rank(200_000, broadcast);
}

#[test]
#[ignore = "slow"]
fn memory_stays_level_over_200_000_reductions() {
    run_with_a_slow_rank(200_000, reduce);
}

#[test]
fn a_sender_cannot_run_far_ahead_of_its_receiver() {
    for layout in ["2", "1+1"] {
        let sent = AtomicUsize::new(0);
        ranks_with(layout, |config| config.credits = Some(8)).run(|world| {
            for index in 0..200 {
                if world.rank() == 1 && index % 50 == 0 {
                    sleep(Duration::from_millis(20));
                    assert!(sent.load(SeqCst) <= index + 8, "{layout}");
                }
                broadcast(world, &mut [0], index)?;
                sent.fetch_add(usize::from(world.rank() == 0), SeqCst);
            }
            Ok(())
        });
    }
}

/// What is under way at once bounds the work of a turn, so that the time for all calls grows with their number.
#[test]
fn only_a_window_of_many_open_calls_is_under_way() {
    const CALLS: usize = 25_000;
    let sent = OnceLock::new();
    Ranks::new("1+1").run(|world| {
        if world.rank() == 1 {
            sent.wait();
        }
        let start = |index| world.start(call::bcast(vec![index * (1 - world.rank())], 0));
        let requests: Result<Vec<_>, _> = (0..CALLS).map(start).collect();
        sent.get_or_init(|| world.counters().messages_sent);
        for (index, request) in requests?.into_iter().enumerate() {
            assert_eq!(request.wait()?, [index]);
        }
        Ok(())
    });
    assert!((1..200).contains(sent.wait()), "{sent:?} messages");
}

/// More cycles than there are ids.
#[test]
#[ignore = "slow"]
fn nothing_leaks_over_70_000_splits() {
    Ranks::new("2+1").time_limit(HOUR).run_processes(|world| {
        assert_level(70_000, |index| {
            let is_alone = world.rank() == index % 3;
            let part = world.split(Some(is_alone.into()), 0)?.unwrap();
            let mut members = [1];
            part.allreduce_in_place(&mut members, Op::Sum)?;
            assert_eq!(members, [if is_alone { 1 } else { 2 }]);
            Ok(())
        })
    });
}

/// One call is open on the same communicator, and another, which only rank 0 has started, on a second one.
fn pass_an_open_call(calls: usize) {
    for layout in ["2", "1+1"] {
        Ranks::new(layout).time_limit(HOUR).run(|world| {
            let other = world.dup()?;
            let start = || other.start(call::allreduce_in_place(vec![1_u32; 100_000], Op::Sum));
            let early = (world.rank() == 0).then(start).transpose()?;
            let first = world.start(call::allreduce_in_place(vec![1_u32; 100_000], Op::Sum))?;
            (0..calls).try_for_each(|index| broadcast(world, &mut [0], index))?;
            let request = early.map_or_else(start, Ok)?;
            assert!(request.wait()?.iter().chain(&first.wait()?).all(|sum| *sum == 2));
            Ok(())
        });
    }
}

/// A job's sequence numbers wrap after its first thousand calls.
#[test]
fn sequence_numbers_wrap_with_a_call_open() {
    pass_an_open_call(1500);
}

#[test]
#[ignore = "slow"]
fn a_call_stays_open_during_200_000_others() {
    pass_an_open_call(200_000);
}

#[test]
fn segment_numbers_wrap_within_a_call() {
    const SEGMENTS: usize = 70_000;
    for ranks in [("2", None), ("1+1", Some(1))].map(|(layout, seed)| {
        let ranks = ranks_with(layout, |config| (config.segment, config.window) = (Some(8), Some(32)));
        seed.into_iter().fold(ranks, Ranks::in_memory)
    }) {
        ranks.run(|world| {
            let mut data = Vec::from_iter((0..SEGMENTS).map(|index| index * (1 - world.rank())));
            world.bcast(&mut data, 0)?;
            assert!(data.into_iter().eq(0..SEGMENTS));
            Ok(())
        });
    }
}

/// Layouts and counts for each way in which a send can be complete before its data has been read.
fn first_broadcasts() -> impl Iterator<Item = (Ranks, usize)> {
    let jobs = [("3", Protocol::Auto), ("1+2", Protocol::Tagged), ("1+1+1", Protocol::Write)];
    jobs.into_iter().flat_map(|(layout, protocol)| {
        [1, 4000, MIB].map(|count| (ranks_with(layout, |config| config.protocol = protocol), count))
    })
}

#[test]
fn a_root_that_exits_at_once_strands_nobody() {
    for (ranks, count) in first_broadcasts() {
        ranks.run_processes(|world| {
            if world.rank() != 0 {
                sleep(Duration::from_millis(50));
            }
            broadcast(world, &mut vec![0; count], 7)?;
            if world.rank() == 0 {
                std::process::exit(0);
            }
            Ok(())
        });
    }
}

#[test]
fn a_rank_that_goes_off_to_compute_delays_nobody() {
    for (ranks, count) in first_broadcasts() {
        let finished = AtomicUsize::new(0);
        ranks.run(|world| {
            broadcast(world, &mut vec![0; count], 7)?;
            finished.fetch_add(1, SeqCst);
            // No rank enters the library again until all have their data.
            let since = Instant::now();
            while finished.load(SeqCst) < world.size() {
                assert!(since.elapsed() < Duration::from_secs(60), "{count} values in {ranks:?}");
                sleep(Duration::from_millis(1));
            }
            Ok(())
        });
    }
}
