//! Messages that lie unreceived, receives that stay open, and many of both.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fabcoll::raw::{self, Buffer, Call, Counts, Strided};
use fabcoll::testing::Ranks;
use fabcoll::{Collective, Communicator, Config, ErrorKind, Op, Protocol, Result, call};

const LIMIT: Duration = Duration::from_secs(60);

fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}

fn until(condition: impl Fn() -> bool) {
    let since = Instant::now();
    while !condition() && since.elapsed() < Duration::from_secs(2) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The earlier message is never received, so the program is wrong. It may fail, but must get no wrong data.
#[test]
fn a_recv_never_takes_a_message_of_an_earlier_communicator() {
    let mut wrong = Vec::new();
    for seed in 0..12 {
        for length in [6000, 20_000] {
            let got = AtomicUsize::new(2);
            let tagged = config(|config| {
                (config.protocol, config.timeout) = (Protocol::Tagged, Some(Duration::from_millis(300)))
            });
            Ranks::new("1+1").config(tagged).in_memory(seed).try_run(|world| {
                let old = world.dup()?;
                let stale = (world.rank() == 0).then(|| old.start(call::send(vec![1_u8; length], 1)));
                world.barrier()?;
                drop(old);
                let new = world.dup()?;
                if world.rank() == 0 {
                    std::thread::sleep(Duration::from_millis(20));
                    new.send(&vec![2_u8; length], 1)?;
                    _ = world.barrier();
                    drop(stale);
                    return Ok(());
                }
                let mut output = vec![0_u8; length];
                new.recv(&mut output, 0)?;
                got.store(output[0].into(), SeqCst);
                Err(raw::reject(world, "the test is over"))
            });
            wrong.extend((got.load(SeqCst) != 2).then_some((seed, length)));
        }
    }
    assert_eq!(wrong, []);
}

/// The same where both ranks have dropped the communicator, and nothing comes between.
#[test]
fn a_recv_never_takes_a_message_of_a_communicator_that_both_have_dropped() {
    let mut wrong = Vec::new();
    let cases = (0..12).map(|seed| (None, seed)).chain(
        ["shm", "strict:cxi:0", "strict:efa:0", "strict:psm3:0", "strict:opx:0"].map(|name| (Some(name), 0)),
    );
    for (provider, seed) in cases {
        for length in [6000, 12_000, 20_000] {
            let got = AtomicUsize::new(2);
            let settings = config(|config| {
                (config.protocol, config.provider) = (Protocol::Tagged, provider.map(Into::into));
                config.timeout = Some(Duration::from_millis(300));
            });
            let ranks = Ranks::new("1+1").config(settings);
            let ranks = if provider.is_none() { ranks.in_memory(seed) } else { ranks };
            ranks.try_run(|world| {
                let old = world.dup()?;
                if world.rank() == 0 {
                    old.send(&vec![1_u8; length], 1)?;
                }
                drop(old);
                let new = world.dup()?;
                let mut output = vec![0_u8; length];
                new.sendrecv(
                    &vec![2; length],
                    (world.rank() == 0).then_some(1),
                    &mut output,
                    world.rank().checked_sub(1),
                )?;
                if world.rank() == 1 {
                    got.store(output[0].into(), SeqCst);
                }
                Ok(())
            });
            wrong.extend((got.load(SeqCst) != 2).then_some((provider, seed, length)));
        }
    }
    assert_eq!(wrong, []);
}

/// A correct program. The first message's data is still in the network when the 257th is sent under the same tag.
#[test]
fn a_message_is_not_overtaken_by_one_with_the_same_tag() {
    static IS_OPEN: [AtomicBool; 2] = [const { AtomicBool::new(true) }; 2];
    let mut wrong = Vec::new();
    for seed in (0..20).filter(|seed| seed % 5 < 3) {
        for length in [6000, 20_000] {
            IS_OPEN[0].store(false, SeqCst);
            IS_OPEN[1].store(true, SeqCst);
            let settings = config(|config| (config.protocol, config.credits) = (Protocol::Tagged, Some(512)));
            let ranks = Ranks::new("1+1").config(settings).in_memory(seed).time_limit(LIMIT);
            let got = ranks.behind(|rank| IS_OPEN[rank].load(SeqCst)).run(|world| {
                if world.rank() == 0 {
                    world.send(&vec![1_u8; length], 1)?;
                    (0..255).try_for_each(|_| world.send(&[0_u8], 1))?;
                    world.send(&vec![2_u8; length], 1)?;
                    return Ok([1, 2]);
                }
                let first = world.start(call::recv(vec![0_u8; length], 0))?;
                let since = Instant::now();
                until(|| world.counters().messages_sent > 0 || since.elapsed() > Duration::from_millis(50));
                IS_OPEN[1].store(false, SeqCst);
                IS_OPEN[0].store(true, SeqCst);
                std::thread::sleep(Duration::from_millis(100));
                IS_OPEN[1].store(true, SeqCst);
                let (first, mut last) = (first.wait()?, vec![0_u8; length]);
                (0..255).try_for_each(|_| world.recv(&mut [0_u8], 0))?;
                world.recv(&mut last, 0)?;
                Ok([first[0], last[0]])
            });
            wrong.extend((got[1] != [1, 2]).then_some((seed, length, got[1])));
        }
    }
    assert_eq!(wrong, []);
}

fn recv_from_a_rank_that_has_dropped_the_communicator(reuses_id: bool) {
    let outcomes = Ranks::new(2).time_limit(LIMIT).try_run(|world| {
        let old = world.dup()?;
        let open = (world.rank() == 0).then(|| old.start(call::recv(vec![0_u8], 1))).transpose()?;
        drop(old);
        let _new = reuses_id.then(|| world.dup()).transpose()?;
        open.map(|open| open.wait()).transpose()?;
        world.barrier()
    });
    assert_eq!(outcomes[0].as_ref().unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn a_wait_that_may_be_given_up_learns_that_the_sender_has_closed() {
    let outcomes = Ranks::new(2).time_limit(LIMIT).try_run(|world| {
        if world.rank() == 1 {
            return Ok(true);
        }
        let mut byte = 0_u8;
        let counts = raw::Counts::Message { count: 1, peer: 1 };
        let output = raw::Buffer { start: &raw mut byte, length: Some(1), counts, layout: None };
        let (collective, input) = (fabcoll::Collective::Sendrecv, Some(raw::Buffer::NONE));
        let recv = raw::Call { collective, root: 0, element: 1, reduction: None, input, output };
        // SAFETY: the byte outlives the request.
        let mut request = unsafe { raw::prepare(world, &recv, false)? };
        request.start()?;
        request.wait_unless(|_| false)
    });
    assert_eq!(outcomes[0].as_ref().unwrap_err().kind(), ErrorKind::Mismatch);
}

/// The receiver has freed the first message's slot, but has had no cause to say so.
#[test]
fn a_tag_that_comes_round_again_is_recalled() {
    for seed in 0..6 {
        let tagged = config(|config| config.protocol = Protocol::Tagged);
        Ranks::new("1+1").config(tagged).in_memory(seed).time_limit(LIMIT).run(|world| {
            let peer = 1 - world.rank();
            for number in 0..1030_usize {
                let length = [1, 1, 2500, 700].get(number % 256).copied().unwrap_or(1);
                let mut output = vec![0; length];
                world.sendrecv(&vec![number; length], peer, &mut output, peer)?;
                assert!(output == vec![number; length]);
            }
            Ok(())
        });
    }
}

#[test]
fn a_recv_from_a_rank_that_has_dropped_the_communicator_fails() {
    recv_from_a_rank_that_has_dropped_the_communicator(false);
}

#[test]
fn a_recv_from_a_rank_that_has_reused_the_communicators_id_fails() {
    recv_from_a_rank_that_has_dropped_the_communicator(true);
}

#[test]
fn a_hopeless_recv_is_found_among_600_that_are_tested() {
    let outcomes = Ranks::new(2).time_limit(LIMIT).try_run(|world| {
        let mut copies = (0..600).map(|_| world.dup()).collect::<Result<Vec<_>>>()?;
        if world.rank() == 1 {
            copies.remove(550);
            return world.barrier();
        }
        let open = copies.iter().map(|copy| Ok(copy.start(call::recv(vec![0_u8], 1))?));
        let mut open = open.collect::<Result<Vec<_>>>()?;
        while !open.iter_mut().any(call::Request::test) {}
        open.remove(550).wait()?;
        world.barrier()
    });
    assert_eq!(outcomes[0].as_ref().unwrap_err().kind(), ErrorKind::Mismatch);
}

/// A correct program, in which no wait takes more than a few milliseconds.
#[test]
fn a_recv_that_nobody_waits_for_does_not_time_out() {
    Ranks::new(2).config(config(|config| config.timeout = Some(Duration::from_secs(1)))).run(|world| {
        let stop = (world.rank() == 0).then(|| world.start(call::recv(vec![0_u8], 1))).transpose()?;
        for _ in 0..400 {
            if world.rank() == 1 {
                std::thread::sleep(Duration::from_millis(5));
            }
            world.barrier()?;
        }
        stop.map_or_else(|| world.send(&[1_u8], 0), |stop| Ok(stop.wait().map(drop)?))
    });
}

/// Rank 0 has `count` messages open with every peer across a barrier, at its end or at theirs.
fn hoard(world: &Communicator, length: usize, count: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    world.alltoall(&vec![0_u8; size], &mut vec![0; size])?;
    let peers = if rank == 0 { 1..size } else { 0..1 };
    peers.clone().try_for_each(|peer| world.sendrecv(&[0_u8], peer, &mut [0], peer))?;
    for (sends, is_send_early) in
        [(rank == 0, true), (rank != 0, true), (rank == 0, false), (rank != 0, false)]
    {
        if sends != is_send_early {
            world.allreduce_in_place(&mut vec![1_u32; 20_000], Op::Sum)?;
        }
        let mut open = Vec::new();
        for (peer, number) in
            peers.clone().flat_map(|peer| (0..count).map(move |number| (peer, number as u8)))
        {
            let (to, from) = (sends.then_some(peer), (!sends).then_some(peer));
            let [input, output] =
                [sends, !sends].map(|is_used| vec![number + u8::from(sends); length * usize::from(is_used)]);
            open.push((number, world.start(call::sendrecv(input, to, output, from))?));
        }
        if sends == is_send_early {
            world.allreduce_in_place(&mut vec![1_u32; 20_000], Op::Sum)?;
        }
        for (number, request) in open.into_iter().rev() {
            let output = request.wait()?.1;
            assert!(output == vec![number + 1; output.len()]);
        }
    }
    Ok(())
}

#[test]
fn hoards_on_an_awkward_network() {
    for seed in [0, 1, 2, 3, 8] {
        for length in [8, 6000, 20_000, 200_000] {
            println!("seed {seed}, {length} bytes");
            let ranks = Ranks::new("2+1+1+1+1").in_memory(seed).rails(1 + seed as usize / 8);
            ranks.time_limit(2 * LIMIT).run(|world| hoard(world, length, 70));
        }
    }
}

#[test]
fn hoards_under_the_strict_layer() {
    for profile in ["cxi", "efa", "psm3", "opx", "verbs;ofi_rxm", "ucx", "lnx", "cramped"] {
        for length in [8, 20_000, 200_000] {
            println!("{profile}, {length} bytes");
            let settings = config(|config| config.provider = Some(format!("strict:{profile}:0")));
            Ranks::new("4x1").config(settings).time_limit(2 * LIMIT).run(|world| hoard(world, length, 70));
        }
    }
}

#[test]
fn threads_send_and_receive_on_one_communicator() {
    for (layout, seed) in [("3", 0), ("2+1", 1), ("3x1", 2), ("3x1", 3)] {
        Ranks::new(layout).in_memory(seed).time_limit(2 * LIMIT).run(|world| {
            let length = |number: usize| [1, 0, 30, 5000, 70_000][number % 5];
            std::thread::scope(|scope| {
                for peer in (0..3).filter(|peer| *peer != world.rank()) {
                    scope
                        .spawn(move || (0..200).for_each(|n| world.send(&vec![n; length(n)], peer).unwrap()));
                    scope.spawn(move || {
                        for number in 0..200 {
                            let mut output = vec![0; length(number)];
                            world.recv(&mut output, peer).unwrap();
                            assert!(output == vec![number; length(number)]);
                        }
                    });
                }
                (0..50).try_for_each(|_| world.dup()?.barrier())
            })
        });
    }
}

#[test]
fn strided_messages_arrive_and_leave_the_holes() {
    for layout in ["1", "2", "1+1"] {
        Ranks::new(layout).in_memory(1).run(|world| {
            let peer = world.size() - 1 - world.rank();
            for (count, steps) in [0, 1, 30, 3000, 300_000]
                .into_iter()
                .flat_map(|count| [[1, 2], [2, 1], [2, 2]].map(|steps| (count, steps)))
            {
                let holes = Strided::run(4).repeat(count, 8);
                let mut input = Vec::from_iter((0..count * steps[0]).map(|index| (index / steps[0]) as u32));
                let mut output = vec![u32::MAX; count * steps[1]];
                let buffer = |words: &mut Vec<u32>, step| Buffer {
                    start: words.as_mut_ptr().cast(),
                    length: None,
                    counts: Counts::Message { count, peer },
                    layout: (step == 2).then_some(&holes),
                };
                let (sent, received) = (Some(buffer(&mut input, steps[0])), buffer(&mut output, steps[1]));
                let call = Call {
                    collective: Collective::Sendrecv,
                    root: 0,
                    element: 4,
                    reduction: None,
                    input: sent,
                    output: received,
                };
                // SAFETY: both vectors hold their layouts, and nothing else touches them.
                unsafe { raw::run(world, &call)? };
                let expected = |index: usize| {
                    if index.is_multiple_of(steps[1]) { (index / steps[1]) as u32 } else { u32::MAX }
                };
                assert!(output.iter().copied().eq((0..output.len()).map(expected)));
            }
            Ok(())
        });
    }
}

#[test]
fn errors_about_a_message_name_the_call_that_was_made() {
    let bodies: [fn(&Communicator) -> Result<()>; 4] = [
        |world| world.send(&[1], 9),
        |world| world.send(&[1], (world.rank() == 0).then_some(1)),
        |world| world.recv(&mut vec![1; 500_000], (world.rank() == 0).then_some(1)),
        |world| world.send(&vec![1; 500_000], (world.rank() == 0).then_some(1)),
    ];
    let mut messages = Vec::new();
    for body in bodies {
        messages.extend(
            Ranks::new("1+1").try_run(body).into_iter().map(|outcome| outcome.unwrap_err().to_string()),
        );
    }
    assert!(!messages.iter().any(|message| message.contains("sendrecv")), "{messages:#?}");
}

/// Only the low 32 bits of a call's number travel, and those of the first wrap within 4096 communicators.
#[test]
fn a_short_message_never_reaches_a_much_later_communicator() {
    for layout in ["2", "1+1"] {
        let got = AtomicUsize::new(2);
        Ranks::new(layout).time_limit(2 * LIMIT).try_run(|world| {
            let old = world.dup()?;
            old.send(&[1_usize], (world.rank() == 0).then_some(1))?;
            drop(old);
            for _ in 0..4095 {
                world.dup()?;
            }
            let (new, mut output) = (world.dup()?, [0]);
            if world.rank() == 0 {
                std::thread::sleep(Duration::from_millis(50));
                return new.send(&[2_usize], 1);
            }
            new.recv(&mut output, 0).map(|()| got.store(output[0], SeqCst))
        });
        assert_eq!(got.load(SeqCst), 2, "on {layout}");
    }
}

/// A correct program. Rank 0's medium messages, which no recv has matched yet, must leave room for the barrier's.
#[test]
fn unmatched_sends_do_not_fill_the_providers_queue() {
    let settings = config(|config| config.provider = Some("shm".into()));
    Ranks::new("48x1").config(settings).time_limit(2 * LIMIT).run_processes(|world| {
        const COUNT: usize = 28;
        let peers = if world.rank() == 0 { 1..world.size() } else { 0..1 };
        for _ in 0..3 {
            peers.clone().try_for_each(|peer| world.sendrecv(&[0_u8], peer, &mut [0], peer))?;
        }
        if world.rank() > 0 {
            world.barrier()?;
            return (0..COUNT).try_for_each(|_| world.recv(&mut [0_u8; 16_000], 0));
        }
        let start = |peer| Ok(world.start(call::send(vec![1_u8; 16_000], peer))?);
        let open = peers.rev().flat_map(|peer| [peer; COUNT]).map(start).collect::<Result<Vec<_>>>()?;
        world.barrier()?;
        open.into_iter().try_for_each(|send| Ok(send.wait().map(drop)?))
    });
}

/// Before libfabric 2.5, shm completes a rank's long sends only in their order.
#[test]
fn an_unmatched_send_does_not_hold_up_a_later_one() {
    let settings = config(|config| config.provider = Some("shm".into()));
    Ranks::new("1+1").config(settings).time_limit(LIMIT).run_processes(|world| {
        let (other, peer) = (world.dup()?, 1 - world.rank());
        (0..3).try_for_each(|_| world.sendrecv(&[0_u8], peer, &mut [0], peer))?;
        if world.rank() == 0 {
            let unmatched = world.start(call::send(vec![1_u8; 100_000], peer))?;
            other.send(&[2_u8; 100_000], peer)?;
            other.barrier()?;
            return Ok(unmatched.wait().map(drop)?);
        }
        let (mut first, mut second) = ([0_u8; 100_000], [0_u8; 100_000]);
        other.recv(&mut second, peer)?;
        other.barrier()?;
        world.recv(&mut first, peer)?;
        assert!(first == [1; 100_000] && second == [2; 100_000]);
        Ok(())
    });
}

/// The same while the receiver computes, so that only its watchdog can take the unmatched messages in.
#[test]
fn unmatched_sends_do_not_hold_up_one_to_a_rank_that_computes() {
    const UNMATCHED: usize = 2;
    let settings = config(|config| config.provider = Some("shm".into()));
    let has_sent = std::sync::Barrier::new(2);
    Ranks::new("1+1").config(settings).time_limit(LIMIT).run(|world| {
        let (other, peer) = (world.dup()?, 1 - world.rank());
        (0..3).try_for_each(|_| world.sendrecv(&[0_u8], peer, &mut [0], peer))?;
        if world.rank() == 0 {
            let start = |_| Ok(world.start(call::send(vec![1_u8; 100_000], peer))?);
            let unmatched = (0..UNMATCHED).map(start).collect::<Result<Vec<_>>>()?;
            other.send(&[2_u8; 100_000], peer)?;
            has_sent.wait();
            return unmatched.into_iter().try_for_each(|send| Ok(send.wait().map(drop)?));
        }
        let mut data = [0_u8; 100_000];
        other.scope(|scope| {
            scope.start(call::recv(&mut data[..], peer))?;
            has_sent.wait();
            Ok(())
        })?;
        assert!(data == [2; 100_000]);
        for _ in 0..UNMATCHED {
            world.recv(&mut data, peer)?;
            assert!(data == [1; 100_000]);
        }
        Ok(())
    });
}
