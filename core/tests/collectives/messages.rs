//! Send, recv and sendrecv.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fabcoll::testing::{self, Ranks};
use fabcoll::{Communicator, Config, Error, ErrorKind, Op, Protocol, Result, call};
use fastrand::Rng;

use crate::oracle::seeds;

const LENGTHS: [usize; 9] = [0, 1, 1, 24, 24, 300, 5000, 40_000, 300_000];

fn message(number: usize, length: usize) -> Vec<u32> {
    (0..length).map(|index| (number << 20 | index) as u32).collect()
}

/// All ranks know one list of messages, and each starts its own ends of them. Senders and receivers differ in how
/// they order different pairs, and collectives come between.
fn storm(world: &Communicator, seed: u64, count: usize) -> Result<()> {
    let (common, rank, size) = (&mut Rng::with_seed(seed), world.rank(), world.size());
    let own = &mut Rng::with_seed(seed << 8 | rank as u64);
    let copy = world.dup()?;
    let mut queues = vec![Vec::new(); 4 * size];
    for number in 0..count {
        let (from, on_copy, length) =
            (common.usize(..size), common.usize(..2), *common.choice(&LENGTHS).unwrap());
        let to = (from + common.usize(1..size)) % size;
        if rank == from || rank == to {
            queues[4 * (from + to - rank) + 2 * usize::from(rank == from) + on_copy].push((number, length));
        }
    }
    let mut turns =
        Vec::from_iter(queues.iter().enumerate().flat_map(|(queue, list)| vec![Some(queue); list.len()]));
    turns.extend([None; 5]);
    own.shuffle(&mut turns);
    let (mut sends, mut recvs, mut sums) = (Vec::new(), Vec::new(), Vec::new());
    for turn in turns {
        let Some(queue) = turn else {
            sums.push(world.start(call::allreduce_in_place(vec![1; 24], Op::Sum))?);
            continue;
        };
        let ((number, length), communicator) = (queues[queue].remove(0), [world, &copy][queue % 2]);
        if queue & 2 != 0 {
            sends.push(communicator.start(call::send(message(number, length), queue / 4))?);
        } else {
            recvs.push((number, length, communicator.start(call::recv(vec![0; length], queue / 4))?));
        }
    }
    own.shuffle(&mut recvs);
    for (number, length, recv) in recvs {
        assert!(recv.wait()? == message(number, length), "message {number} to rank {rank}, seed {seed}");
    }
    sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
    for sum in sums {
        assert_eq!(sum.wait()?, [size; 24]);
    }
    Ok(())
}

#[test]
fn messages_keep_their_order_on_an_awkward_network() {
    for seed in seeds(4) {
        for layout in ["2", "1+1", "3+1", "0,1,2,0,1"] {
            Ranks::new(layout).in_memory(seed).run(|world| storm(world, seed, 700));
        }
    }
}

#[test]
fn messages_keep_their_order_between_processes() {
    for (provider, protocol) in
        [("tcp", Protocol::Tagged), ("tcp", Protocol::Write), ("sockets", Protocol::Auto)]
    {
        let mut config = Config::default();
        (config.provider, config.protocol) = (Some(provider.into()), protocol);
        Ranks::new("2+1").config(config).run_processes(|world| storm(world, protocol as u64, 200));
    }
}

#[test]
fn a_sendrecv_shifts_round_a_ring_and_along_a_chain_in_every_mode() {
    for layout in ["1", "2", "1+1", "2+1"] {
        Ranks::new(layout).in_memory(2).run(|world| {
            let (rank, size) = (world.rank(), world.size());
            let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
            for length in LENGTHS {
                let (ours, theirs, mut output) =
                    (message(rank, length), message(previous, length), vec![7; length]);
                world.sendrecv(&ours, next, &mut output, previous)?;
                assert!(output == theirs);

                let (to, from) = ((next > rank).then_some(next), rank.checked_sub(1));
                let request = world.start(call::sendrecv(ours.clone(), to, vec![7; length], from))?;
                assert!(request.wait()?.1 == if rank == 0 { vec![7; length] } else { theirs });

                let mut shift =
                    world.persistent(call::sendrecv(ours, next, world.alloc(length)?, previous))?;
                for step in 0..3 {
                    shift.input().fill((step + rank) as u32);
                    let mut running = shift.start()?;
                    while !running.test() {}
                    running.wait()?;
                    assert!(shift.output().iter().all(|value| *value as usize == step + previous));
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_sendrecv_pairs_with_blocking_and_persistent_halves_for_thousands_of_messages() {
    for layout in ["2", "1+1"] {
        Ranks::new(layout).in_memory(3).run(|world| {
            let mut answer = world.persistent(call::send(vec![0_usize], 1 - world.rank()))?;
            for number in 0..3000 {
                let mut got = [0];
                if world.rank() == 0 {
                    world.sendrecv(&[number], 1, &mut got, 1)?;
                    assert_eq!(got, [2 * number]);
                } else {
                    world.recv(&mut got, 0)?;
                    answer.input()[0] = 2 * got[0];
                    answer.run()?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn no_third_rank_takes_part() {
    let is_done = AtomicBool::new(false);
    Ranks::new("2+1").in_memory(1).run(|world| match world.rank() {
        0 => world.send(&message(1, 300_000), 2),
        2 => world.recv(&mut vec![0_u32; 300_000], 0).map(|()| is_done.store(true, SeqCst)),
        _ => {
            while !is_done.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        }
    });
}

fn errors(ranks: Ranks, body: impl Fn(&Communicator) -> Result<()> + Sync) -> Vec<Error> {
    ranks.try_run(body).into_iter().map(Result::unwrap_err).collect()
}

#[track_caller]
fn assert_all_say(errors: &[Error], kind: ErrorKind, words: &str) {
    assert!(errors.iter().all(|error| error.to_string().contains(words)), "{errors:?}");
    assert!(errors.iter().any(|error| error.kind() == kind), "{errors:?}");
}

#[test]
fn lengths_that_differ_are_an_error_and_nothing_is_taken() {
    for layout in ["2", "1+1"] {
        for (sent, expected) in [(0, 1), (2, 0), (3, 100_000), (100_000, 3), (5000, 5001), (600_000, 700_000)]
        {
            let errors = errors(Ranks::new(layout), |world| {
                if world.rank() == 0 {
                    return world.send(&vec![1_u32; sent], 1);
                }
                let mut output = vec![0_u32; expected];
                let outcome = world.recv(&mut output, 0);
                assert!(outcome.is_err() && !output.contains(&1));
                outcome
            });
            assert_all_say(&errors, ErrorKind::Mismatch, "the same length at both ends");
        }
    }
}

#[test]
fn a_message_that_is_never_received_or_never_sent_is_an_error() {
    for layout in ["2", "1+1"] {
        for length in [1, 500_000] {
            let only_at_0 = |world: &Communicator| (world.rank() == 0).then_some(1);
            let unreceived =
                errors(Ranks::new(layout), |world| world.send(&vec![1_u32; length], only_at_0(world)));
            assert_all_say(&unreceived, ErrorKind::Mismatch, "ranks differ in their calls");
            let unsent =
                errors(Ranks::new(layout), |world| world.recv(&mut vec![1_u32; length], only_at_0(world)));
            assert_all_say(&unsent, ErrorKind::Mismatch, "ranks differ in their calls");
        }
    }
}

#[test]
fn a_timeout_names_the_message_and_the_rank_that_has_not_sent_it() {
    let mut config = Config::default();
    config.timeout = Some(Duration::from_secs(2));
    let has_failed = AtomicBool::new(false);
    let errors = errors(Ranks::new("1+1").config(config), |world| {
        if world.rank() == 0 {
            world.recv(&mut [0_u8], 1)?;
            return world.recv(&mut [0_u8], 1).inspect_err(|_| has_failed.store(true, SeqCst));
        }
        world.send(&[0_u8], 0)?;
        while !has_failed.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    });
    assert_all_say(
        &errors,
        ErrorKind::Timeout,
        "in recv (message 2 from rank 1 on its communicator): rank 1 on ",
    );
}

#[test]
fn a_recv_that_waits_long_is_no_disagreement() {
    let mut config = Config::default();
    config.stall_warning = Duration::from_millis(100);
    for layout in ["2", "1+1"] {
        Ranks::new(layout).config(config.clone()).run(|world| {
            let peer = 1 - world.rank();
            let (send, recv) = (call::send(message(1, 300_000), 1), call::recv(vec![0_u32; 300_000], 1));
            let early = (world.rank() == 0).then(|| (world.start(send), world.start(recv)));
            // These pass the audits of many calls, in queues whose numbers are those of the early ones.
            for _ in 0..300 {
                world.barrier()?;
            }
            if let Some((send, recv)) = early {
                send?.wait()?;
                assert!(recv?.wait()? == message(2, 300_000));
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(400));
            world.sendrecv(&message(2, 300_000), peer, &mut vec![0; 300_000], peer)
        });
    }
}

#[test]
fn wrong_peers_are_refused_with_the_cause() {
    let refusal = |body: fn(&Communicator) -> Result<()>| {
        testing::run(1, |world| Ok(body(world).unwrap_err().to_string()))
    };
    assert!(refusal(|world| world.send(&[1], 1))[0].contains("rank 1 is out of range"));
    assert!(refusal(|world| world.recv(&mut [1], usize::MAX))[0].contains("is out of range"));
    assert!(refusal(|world| world.send(&[1], 0))[0].contains("names itself at one end only"));
    assert!(refusal(|world| world.sendrecv(&[1], 0, &mut [0; 2], 0))[0].contains("make them equal"));
}
