//! A call that makes no progress says why, and fails only if there is a timeout.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread::sleep;
use std::time::Duration;

use fabcoll::{ErrorKind, Op, UserOp, call};

use crate::ranks_with;

/// Long enough for ranks on a busy machine to have answered each other's questions.
const PATIENCE: Duration = Duration::from_secs(2);
const NAP: Duration = Duration::from_millis(5);

/// The watchdog leaves a call with such an operator alone, so it moves only while its rank is in the library.
fn own_sum() -> UserOp<u8> {
    UserOp::commutative(u8::wrapping_add)
}

#[test]
fn every_waiting_rank_names_the_late_one_once() {
    static MAY_GO_ON: AtomicBool = AtomicBool::new(false);
    extern "C" fn release(_: i32) {
        MAY_GO_ON.store(true, SeqCst);
    }
    const LATE: usize = 3;

    let ranks = ranks_with("3+2", |config| config.stall_warning = PATIENCE);
    let processes = ranks.spawn(&[], |rank, mut config| {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(libc::SIGUSR1, release as *const () as usize) };
        // In a ring most ranks wait for a neighbour that is itself only waiting.
        config.algorithm = "allreduce=ring".parse()?;
        let world = fabcoll::init_with(config)?;
        world.barrier()?;
        while rank == LATE && !MAY_GO_ON.load(SeqCst) {
            sleep(NAP);
        }
        // There is one report, however many calls are open.
        let start = |_| world.start(call::allreduce_in_place(vec![1_u32; 100], Op::Sum));
        for request in (0..100).map(start).collect::<Result<Vec<_>, _>>()? {
            assert_eq!(request.wait()?, [5; 100]);
        }
        world.close()
    });
    let Some(mut processes) = processes else { return };
    let waiting = [0, 1, 2, 4];
    waiting.iter().for_each(|rank| processes.await_output(*rank, "no progress"));
    sleep(PATIENCE + PATIENCE / 4);
    processes.signal(LATE, libc::SIGUSR1);
    processes.expect_success();

    for rank in waiting {
        let output = processes.output(rank);
        assert_eq!(output.lines().count(), 1, "{output}");
        let (call, late) = output.trim_end().rsplit_once(": ").unwrap();
        assert!(call.starts_with(&format!("fabcoll: rank {rank} has made no progress for ")), "{output}");
        assert!(call.ends_with("in allreduce (call 2 on its communicator)"), "{output}");
        assert!(late.starts_with("rank 3 on ") && late.ends_with(" has not arrived"), "{output}");
    }
    assert_eq!(processes.output(LATE), "");
}

#[test]
fn a_timeout_fails_every_rank_and_names_the_late_one() {
    let returned = AtomicUsize::new(0);
    let results = ranks_with("2+1", |config| config.timeout = Some(PATIENCE)).try_run(|world| {
        while world.rank() == 2 && returned.load(SeqCst) < 2 {
            sleep(NAP);
        }
        let outcome = world.barrier();
        returned.fetch_add(1, SeqCst);
        outcome
    });
    let errors = Vec::from_iter(results.into_iter().map(Result::unwrap_err));
    for message in errors.iter().map(ToString::to_string) {
        for words in ["in barrier (call 1", "rank 2 on ", "has not arrived", "FABCOLL_TIMEOUT"] {
            assert!(message.contains(words), "{message}");
        }
    }
    // Whichever rank is first to time out fails the others.
    assert!(
        errors.iter().any(|error| (error.kind(), error.rank()) == (ErrorKind::Timeout, Some(2))),
        "{errors:?}"
    );
}

#[test]
fn ranks_that_have_arrived_are_not_called_late() {
    let returned = AtomicUsize::new(0);
    let ranks = ranks_with("5", |config| {
        (config.timeout, config.algorithm) = (Some(2 * PATIENCE), "allreduce=ring".parse().unwrap());
    });
    let results = ranks.try_run(|world| {
        let request = world.start(call::allreduce_in_place(vec![1_u8; 16 << 20], &own_sum()))?;
        while world.rank() == 4 && returned.load(SeqCst) < 4 {
            sleep(NAP);
        }
        let outcome = request.wait();
        returned.fetch_add(1, SeqCst);
        Ok(outcome.map(drop)?)
    });
    for message in results.into_iter().map(|result| result.unwrap_err().to_string()) {
        assert!(message.contains("it waits for rank"), "{message}");
    }
}

#[test]
fn a_call_that_is_only_tested_times_out_too() {
    let has_ended = AtomicBool::new(false);
    let results = ranks_with("2", |config| config.timeout = Some(PATIENCE / 10)).try_run(|world| {
        let mut request = (world.rank() == 0).then(|| world.start(call::barrier())).transpose()?;
        while !has_ended.load(SeqCst) {
            has_ended.fetch_or(request.as_mut().is_some_and(|request| request.test()), SeqCst);
            sleep(NAP);
        }
        request.map_or(Ok(()), |request| Ok(request.wait()?))
    });
    assert_eq!(results[0].as_ref().unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn a_call_that_keeps_moving_outlasts_the_timeout() {
    const SEGMENT: usize = 4096;
    let ranks = ranks_with("2", |config| {
        (config.timeout, config.segment, config.window) = (Some(PATIENCE), Some(SEGMENT), Some(1));
    });
    ranks.run(|world| {
        let mut request = world.start(call::allreduce_in_place(vec![1_u8; 60 * SEGMENT], &own_sum()))?;
        // Neither rank can get far ahead, so the naps add up to more than the timeout.
        for _ in 0..25 {
            assert!(!request.test());
            sleep(PATIENCE / 20 * world.rank() as u32);
        }
        assert!(request.wait()?.iter().all(|sum| *sum == 2));
        Ok(())
    });
}

/// Rank 2 has arrived but gets none of its data, for as long as rank 0 is busy with rank 1.
#[test]
fn a_call_that_queues_behind_moving_data_outlasts_the_timeout() {
    static IS_HELD_UP: AtomicBool = AtomicBool::new(false);
    let ranks = ranks_with("2+1", |config| config.timeout = Some(PATIENCE));
    let has_pairs = Barrier::new(3);
    ranks.in_memory(0).behind(|rank| rank != 2 || !IS_HELD_UP.load(SeqCst)).run(|world| {
        let rank = world.rank();
        let (near, far) =
            (world.split((rank != 2).then_some(0), 0)?, world.split((rank != 1).then_some(0), 0)?);
        has_pairs.wait();
        IS_HELD_UP.store(true, SeqCst);
        has_pairs.wait();
        let queued =
            far.as_ref().map(|far| far.start(call::bcast(vec![rank as u8 + 7; 16 << 20], 0))).transpose()?;
        if let Some(near) = near {
            for _ in 0..30 {
                sleep(PATIENCE / 20 * rank as u32);
                near.barrier()?;
            }
            IS_HELD_UP.store(false, SeqCst);
        }
        queued
            .map(|queued| queued.wait())
            .transpose()?
            .inspect(|data| assert!(data.iter().all(|byte| *byte == 7)));
        Ok(())
    });
}

/// The root has ended the call and freed its communicator, but what it sent is still on its way.
#[test]
fn slow_data_is_not_taken_for_a_disagreement() {
    static IS_CUT: AtomicBool = AtomicBool::new(false);
    let ranks = ranks_with("1+1", |_| {}).in_memory(0).behind(|rank| rank == 0 || !IS_CUT.load(SeqCst));
    let has_copy = Barrier::new(2);
    ranks.run(|world| {
        let (copy, mut value) = (world.dup()?, [7 + world.rank()]);
        has_copy.wait();
        IS_CUT.fetch_or(world.rank() == 0, SeqCst);
        copy.bcast(&mut value, 0)?;
        copy.close()?;
        if world.rank() == 0 {
            sleep(2 * PATIENCE);
            IS_CUT.store(false, SeqCst);
        }
        assert_eq!(value, [7]);
        Ok(())
    });
}

/// As on a fabric that retransmits in software, the message arrives only if its sender polls after its receiver.
#[test]
fn a_sender_polls_again_for_a_receiver_that_comes_late() {
    static SENDER_POLLS: AtomicUsize = AtomicUsize::new(0);
    static POLLS_BEFORE_ARRIVAL: AtomicUsize = AtomicUsize::new(usize::MAX);
    let ranks = ranks_with("1+1", |_| {}).in_memory(0).behind(|rank| {
        SENDER_POLLS.fetch_add(usize::from(rank == 0), SeqCst) > POLLS_BEFORE_ARRIVAL.load(SeqCst)
    });
    let (arrived, arrivals) = mpsc::channel();
    let arrivals = Mutex::new(arrivals);
    ranks.run(|world| {
        let (mut value, mut seen) = ([7 + world.rank()], 0);
        if world.rank() == 0 {
            world.bcast(&mut value, 0)?;
            assert_eq!(arrivals.lock().unwrap().recv_timeout(30 * PATIENCE), Ok([7]));
            return Ok(());
        }
        while std::mem::replace(&mut seen, SENDER_POLLS.load(SeqCst)) != seen || seen == 0 {
            sleep(PATIENCE / 2);
        }
        POLLS_BEFORE_ARRIVAL.store(seen, SeqCst);
        world.bcast(&mut value, 0)?;
        arrived.send(value).unwrap();
        Ok(())
    });
}

/// A provider may still hold an acknowledgement of its own, which no count of our packets shows.
#[test]
fn a_rank_polls_for_a_stalled_peer_that_has_all_its_packets() {
    static POLLS: AtomicUsize = AtomicUsize::new(0);
    let ranks = ranks_with("1+1", |_| {}).in_memory(0).behind(|rank| {
        POLLS.fetch_add(usize::from(rank == 0), SeqCst);
        true
    });
    let is_parked = Barrier::new(2);
    ranks.run(|world| {
        let mut seen = usize::MAX;
        while world.rank() == 0 && std::mem::replace(&mut seen, POLLS.load(SeqCst)) != seen {
            sleep(PATIENCE / 2);
        }
        is_parked.wait();
        let mut naps = (0..6000).map(|_| sleep(NAP));
        assert!(world.rank() == 1 || naps.any(|()| POLLS.load(SeqCst) > seen));
        world.bcast(&mut [7u8], 0)
    });
}

#[test]
fn a_wait_that_is_given_up_leaves_the_call_running() {
    use fabcoll::raw::{self, Buffer, Call};

    let has_given_up = std::sync::Barrier::new(2);
    fabcoll::testing::Ranks::new("2").run(|world| {
        if world.rank() == 1 {
            has_given_up.wait();
            return world.barrier();
        }
        let collective = fabcoll::Collective::Barrier;
        let barrier =
            Call { collective, root: 0, element: 1, reduction: None, input: None, output: Buffer::NONE };
        // SAFETY: a barrier has no buffers.
        let mut request = unsafe { raw::prepare(world, &barrier, false)? };
        request.start()?;
        let is_over = request.wait_unless(|idle| idle.as_millis() >= 30)?;
        has_given_up.wait();
        assert!(!is_over);
        assert!(request.wait_unless(|_| false)?);
        Ok(())
    });
}
