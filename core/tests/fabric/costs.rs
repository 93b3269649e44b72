//! What a repeated call between two nodes asks of the fabric, by the counters.

use std::sync::Barrier;

use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Config, Counters, Op, Protocol, Result, call, raw, tools};
use fabcoll_algorithms::Model;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const VERBS: &str = "verbs;ofi_rxm";
/// Enough calls for a connection to be made and a ring to be given.
const WARM_UP: usize = 6;

/// What one rank does in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Cost {
    messages: u64,
    writes: u64,
    completions_awaited: u64,
    registrations: u64,
    staged_bytes: u64,
}

impl Cost {
    fn between(before: Counters, after: Counters) -> Self {
        Self {
            messages: after.messages_sent - before.messages_sent,
            writes: after.writes_posted - before.writes_posted,
            completions_awaited: after.completions_awaited - before.completions_awaited,
            registrations: after.registrations - before.registrations,
            staged_bytes: after.staged_bytes - before.staged_bytes,
        }
    }
}

/// The cost of each call after the warm-up.
fn costs_of(world: &Communicator, rounds: usize, mut call: impl FnMut() -> Result<()>) -> Result<Vec<Cost>> {
    let mut costs = Vec::new();
    for _ in 0..WARM_UP + rounds {
        world.barrier()?;
        let before = world.counters();
        call()?;
        costs.push(Cost::between(before, world.counters()));
    }
    Ok(costs.split_off(WARM_UP))
}

/// Each counter's median. Now and then a call also returns credits, meets a full queue or makes a pool grow.
fn usual(costs: &[Cost]) -> Cost {
    let median = |counter: fn(&Cost) -> u64| {
        let mut values = Vec::from_iter(costs.iter().map(counter));
        values.sort_unstable();
        values[costs.len() / 2]
    };
    Cost {
        messages: median(|cost| cost.messages),
        writes: median(|cost| cost.writes),
        completions_awaited: median(|cost| cost.completions_awaited),
        registrations: median(|cost| cost.registrations),
        staged_bytes: median(|cost| cost.staged_bytes),
    }
}

fn usual_cost(world: &Communicator, rounds: usize, call: impl FnMut() -> Result<()>) -> Result<Cost> {
    costs_of(world, rounds, call).map(|costs| usual(&costs))
}

/// Two nodes under each of these profiles of the strict layer, or on the provider that `FABRIC_TEST_PROVIDER` names.
fn pairs(profiles: &[&str], config: Config) -> impl Iterator<Item = Ranks> {
    let strict = profiles.iter().map(|profile| format!("strict:{profile}:0")).collect();
    let providers: Vec<_> = std::env::var("FABRIC_TEST_PROVIDER").map_or(strict, |name| vec![name]);
    providers.into_iter().map(move |provider| {
        println!("on {provider}");
        let mut config = config.clone();
        config.provider = Some(provider);
        Ranks::new("1+1").config(config)
    })
}

/// Settings with a profile. Each `name` belongs to one test.
fn with_profile(name: &str, model: Model) -> Config {
    let path = std::env::temp_dir().join(format!("fabcoll-{name}-{}.toml", std::process::id()));
    tools::write_profile(&path, &model).unwrap();
    let mut config = Config::default();
    config.profile = Some(path);
    config
}

fn remove_profile(config: &Config) {
    std::fs::remove_file(config.profile.as_ref().unwrap()).unwrap();
}

#[test]
fn a_short_allreduce_posts_one_send_and_awaits_no_completion() {
    for ranks in pairs(&[VERBS, "cxi", "efa", "psm3", "opx"], Config::default()) {
        for costs in ranks.run(|world| costs_of(world, 41, || world.allreduce(&[1.0], &mut [0.0], Op::Sum))) {
            assert!(costs.iter().all(|cost| (cost.messages, cost.writes) == (1, 0)), "{costs:?}");
            assert_eq!(usual(&costs), Cost { messages: 1, staged_bytes: 16, ..Cost::default() });
        }
    }
}

/// Its size class would end at 4 KiB, which leaves no room for the header.
#[test]
fn data_that_just_fits_a_packet_takes_one() {
    let model = Model { eager_limit: 4 * KIB, zero_copy_overhead: 1e-3, ..Model::infiniband() };
    let config = with_profile("one-packet", model);
    for ranks in pairs(&[VERBS], config.clone()) {
        let costs = ranks.run(|world| {
            let mut data = [1_u8; 4000];
            let allreduce = usual_cost(world, 15, || world.allreduce_in_place(&mut data, Op::Max))?;
            let bcast = usual_cost(world, 15, || world.bcast(&mut data, 0))?;
            Ok([allreduce, bcast].map(|cost| (cost.messages, cost.writes)))
        });
        assert_eq!(costs, [[(1, 0), (1, 0)], [(1, 0), (0, 0)]]);
    }
    remove_profile(&config);
}

#[test]
fn a_tcp_sender_copies_only_short_data_into_its_packet() {
    let mut config = Config::default();
    (config.provider, config.algorithm) = (Some("tcp".into()), "bcast=direct".parse().unwrap());
    (config.protocol, config.segment) = (Protocol::Tagged, Some(MIB));
    let costs = Ranks::new("1+1").config(config).run(|world| {
        let cost_of = |bytes| {
            let sent = Vec::from_iter((0..bytes).map(|at| (at % 251) as u8));
            let mut buffer = if world.rank() == 0 { sent.clone() } else { vec![0; bytes] };
            let cost = usual_cost(world, 15, || world.bcast(&mut buffer, 0))?;
            assert!(buffer == sent);
            Ok((cost.messages, cost.staged_bytes))
        };
        [1000, 3000, 128 * KIB].into_iter().map(cost_of).collect::<Result<Vec<_>>>()
    });
    assert_eq!(costs[0], [(1, 1000), (1, 0), (1, 0)]);
}

#[test]
fn a_persistent_halo_exchange_posts_one_write_a_neighbour_and_segment_and_registers_nothing() {
    for (segment, sizes) in
        [(None, [KIB, 16 * KIB, 128 * KIB, MIB]), (Some(4 * MIB), [KIB, 300_000, MIB, 4 * MIB])]
    {
        let mut config = Config::default();
        (config.protocol, config.segment) = (Protocol::Write, segment);
        for ranks in pairs(&[VERBS, "efa"], config) {
            ranks.run(|world| {
                let ring = world.with_grid(&[2], &[true])?;
                for bytes in sizes {
                    let (edges, halo) = (vec![1_u8; 2 * bytes], vec![0; 2 * bytes]);
                    let mut exchange = ring.persistent(call::neighbor_alltoall(edges, halo))?;
                    let segments = bytes.div_ceil(raw::last_choice(world).unwrap().segment) as u64;
                    let cost = usual_cost(world, 5, || exchange.run())?;
                    println!("{bytes} B a neighbour in {segments} segments: {cost:?}");
                    assert!(segments == 1 || segment.is_none() && bytes > 128 * KIB);
                    assert_eq!((cost.writes, cost.registrations), (2 * segments, 0), "{bytes} B");
                    assert!(exchange.output().iter().all(|byte| *byte == 1));
                }
                Ok(())
            });
        }
    }
}

#[test]
fn a_persistent_broadcast_posts_a_write_and_a_notice_a_segment_and_registers_nothing() {
    const BYTES: usize = 8 * MIB;
    let mut writing = Config::default();
    writing.protocol = Protocol::Write;
    for ranks in pairs(&[VERBS], Config::default()).chain(pairs(&[VERBS, "efa"], writing)) {
        let outcomes = ranks.run(|world| {
            let mut bcast = world.persistent(call::bcast(vec![1 - world.rank() as u8; BYTES], 0))?;
            let segments = BYTES.div_ceil(raw::last_choice(world).unwrap().segment) as u64;
            let costs = costs_of(world, 3, || bcast.run())?;
            assert!(bcast.output().iter().all(|byte| *byte == 1));
            let is_lean = |cost: &Cost| cost.writes <= segments && cost.messages <= segments;
            assert!(costs.iter().all(is_lean), "{segments} segments: {costs:?}");
            assert!(costs.iter().all(|cost| cost.registrations == 0), "{costs:?}");
            Ok((usual(&costs), segments))
        });
        let [(root, segments), (receiver, _)] = outcomes[..] else { unreachable!() };
        println!("{segments} segments: {root:?} at the root, {receiver:?} at the receiver");
        assert!(root.writes > 0);
        assert!(receiver.messages <= 2, "one CTS should clear all segments of each of two trees at most");
        assert_eq!([root, receiver].map(|cost| cost.staged_bytes), [0; 2]);
    }
}

/// In place, the first round's operand has to land beside the data that it is added to.
#[test]
fn a_persistent_allreduce_receives_its_operands_in_its_output_under_one_cts_a_round() {
    const COUNT: usize = 2 * MIB;
    let mut config = Config::default();
    (config.algorithm, config.protocol) = ("allreduce=direct".parse().unwrap(), Protocol::Write);
    config.segment = Some(256 * KIB);
    for ranks in pairs(&[VERBS], config) {
        ranks.run(|world| {
            let input = Vec::from_iter((0..COUNT as u32).map(|at| at << world.rank()));
            let mut allreduce = world.persistent(call::allreduce(input, vec![0; COUNT], Op::Sum))?;
            let cost = usual_cost(world, 3, || allreduce.run())?;
            println!("{cost:?}");
            assert!(allreduce.output().iter().zip(0..).all(|(sum, at)| *sum == 3 * at));
            assert_eq!((cost.writes, cost.registrations, cost.staged_bytes), (32, 0, 0));
            assert!([2, 2 + cost.writes].contains(&cost.messages), "only notices may come with the CTSs");

            let own = Vec::from_iter((0..COUNT).map(|at| u32::from(at % 2 == world.rank())));
            let mut in_place = world.persistent(call::allreduce_in_place(own, Op::Max))?;
            assert_eq!(usual_cost(world, 3, || in_place.run())?.staged_bytes, 4 * MIB as u64);
            assert!(in_place.output().iter().all(|most| *most == 1));
            Ok(())
        });
    }
}

#[test]
fn long_segments_need_no_cts_where_the_provider_has_a_rendezvous_of_its_own() {
    let mut config = Config::default();
    (config.algorithm, config.segment) = ("bcast=direct".parse().unwrap(), Some(MIB));
    for (profile, expected) in [("cxi", [6, 0]), ("psm3", [3, 3])] {
        config.provider = Some(format!("strict:{profile}:0"));
        let messages = Ranks::new("1+1").config(config.clone()).run(|world| {
            let mut buffer = vec![1 - world.rank() as u8; 3 * MIB];
            let cost = usual_cost(world, 15, || world.bcast(&mut buffer, 0))?;
            assert!(buffer.iter().all(|byte| *byte == 1));
            Ok(cost.messages)
        });
        assert_eq!(messages, expected, "{profile}");
    }
}

/// The receiver comes across the broadcast's header as it looks for the message behind it.
#[test]
fn data_that_comes_just_before_its_step_asks_for_it_is_not_staged() {
    let (meeting, mut config) = (Barrier::new(2), Config::default());
    (config.provider, config.algorithm) = (Some("shm".into()), "bcast=direct".parse().unwrap());
    config.segment = Some(MIB);
    Ranks::new("1+1").config(config).run(|world| {
        let mut buffer = vec![1 - world.rank() as u8; MIB];
        let cost = usual_cost(world, 15, || {
            if world.rank() == 1 {
                meeting.wait();
                world.recv(&mut [0_u8], 0)?;
                return world.bcast(&mut buffer, 0);
            }
            world.scope(|scope| {
                scope.start(call::bcast(&mut buffer[..], 0))?;
                world.send(&[0_u8], 1)?;
                meeting.wait();
                Ok(())
            })
        })?;
        assert!(buffer.iter().all(|byte| *byte == 1));
        assert_eq!(cost.staged_bytes, 1, "only the message is copied");
        Ok(())
    });
}

fn registrations_in_a_long_allreduce(world: &Communicator) -> Result<u64> {
    let (input, mut output) = (vec![1.0_f32; MIB / 4], vec![0.0; MIB / 4]);
    let cost = usual_cost(world, 21, || world.allreduce(&input, &mut output, Op::Sum))?;
    assert!(output.iter().all(|sum| *sum == 2.0));
    Ok(cost.registrations)
}

#[test]
fn a_repeated_allreduce_registers_no_heap_buffer() {
    for ranks in pairs(&[VERBS, "efa"], Config::default()) {
        assert_eq!(ranks.run(registrations_in_a_long_allreduce), [0; 2]);
    }
}

#[test]
fn heap_buffers_are_registered_where_the_profile_makes_that_cheaper() {
    let model = Model { pin_latency: 1e-6, pin_bandwidth: 1e12, ..Model::infiniband() };
    let config = with_profile("cheap-pinning", model);
    for ranks in pairs(&[VERBS], config.clone()) {
        let counts = ranks.run(registrations_in_a_long_allreduce);
        assert!(counts.iter().all(|count| (1..=2).contains(count)), "{counts:?}");
    }
    remove_profile(&config);
}

/// Tells the protocol of a broadcast in one segment from what its two ends do. The receiver is first, since
/// data that comes early may have to be staged.
fn protocol_of(world: &Communicator, meeting: &Barrier, bytes: usize) -> Result<&'static str> {
    let mut buffer = world.alloc(bytes)?;
    buffer.fill(1 - world.rank() as u8);
    let own = usual_cost(world, 15, || {
        world.scope(|scope| {
            (world.rank() == 0).then(|| meeting.wait());
            scope.start(call::bcast(&mut buffer[..], 0))?;
            (world.rank() == 1).then(|| meeting.wait());
            Ok(())
        })
    })?;
    assert!(buffer.iter().all(|byte| *byte == 1));
    let mut both = [[0; 3]; 2];
    world.allgather(&[[own.messages, own.writes, own.staged_bytes]], &mut both)?;
    let all = bytes as u64;
    Ok(match both {
        [[1, 0, sent], [0, 0, received]] if [sent, received] == [all; 2] => "eager",
        [[2, 0, 0], [0, 0, 0]] => "direct",
        // Every second call may give slots back.
        [[1, 1, 0], [0 | 1, 0, received]] if received == all => "ring",
        [[1, 0, 0], [1, 0, 0]] => "tagged rendezvous",
        [[0 | 1, 1, 0], [1, 0, 0]] => "written rendezvous",
        _ => panic!("no protocol sends, writes and stages {both:?} for {bytes} bytes"),
    })
}

#[test]
fn a_profiles_limits_choose_the_protocols_on_the_wire() {
    const HEADER: usize = 32;
    let meeting = Barrier::new(2);
    for (eager_limit, medium_limit) in [(3 * KIB, 5 * KIB), (7 * KIB, 12 * KIB)] {
        let mut config = with_profile("limits", Model { eager_limit, medium_limit, ..Model::infiniband() });
        (config.algorithm, config.segment) = ("bcast=direct".parse().unwrap(), Some(MIB));
        let sizes = [eager_limit - HEADER, eager_limit - HEADER + 1, medium_limit, medium_limit + 1];
        for (protocol, expected) in [
            (Protocol::Tagged, ["eager", "direct", "direct", "tagged rendezvous"]),
            (Protocol::Auto, ["eager", "ring", "ring", "written rendezvous"]),
        ] {
            config.protocol = protocol;
            for ranks in pairs(&[VERBS], config.clone()) {
                let found: Vec<Vec<_>> = ranks
                    .run(|world| sizes.iter().map(|bytes| protocol_of(world, &meeting, *bytes)).collect());
                assert_eq!(found[0], expected, "for {sizes:?} bytes");
            }
        }
        remove_profile(&config);
    }
}
