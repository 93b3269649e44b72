//! Every collective gives what the sequential oracle gives, and touches nothing else.
//!
//! `SEEDS=100..200` runs other seeds, or more.

use fabcoll::testing::Ranks;
use fabcoll::{Collective, Communicator, Config, NodeCopy, Protocol, Result};
use fabcoll_algorithms::{LONGEST_EXPRESS_SLOT, LONGEST_TRAIN};
use fastrand::Rng;

use crate::oracle::{Sweep, on_two_communicators, seeds};

const ONE_NODE: &[&str] = &["1", "2", "3", "4", "7", "9"];
const SEVERAL_NODES: &[&str] = &["2+2", "3+3", "2+3", "1+1+1", "0,1,0,1", "0,1,2,0,1,2,0,1", "1+1", "4+1+4"];
const SEVERAL_MIB: usize = 3 << 20;

fn over(provider: &str, protocol: Protocol) -> Config {
    let mut config = Config::default();
    (config.provider, config.protocol) = (Some(provider.into()), protocol);
    config
}

fn survey(world: &Communicator, seed: u64) -> Result<()> {
    let mut sweep = Sweep::new(world, seed);
    sweep.every_root();
    sweep.random_cases(60);
    sweep.large_case(Rng::with_seed(seed).choice(Collective::GLOBAL).copied().unwrap(), SEVERAL_MIB);
    Ok(())
}

fn survey_processes(layouts: &[&str], config: Config, salt: u64) {
    for seed in seeds(1) {
        for (index, layout) in layouts.iter().enumerate() {
            let seed = seed << 16 | salt << 8 | index as u64;
            println!("layout {layout}, seed {seed:#x}");
            Ranks::new(layout).config(config.clone()).run_processes(|world| survey(world, seed));
        }
    }
}

#[test]
fn processes_on_one_node() {
    survey_processes(ONE_NODE, Config::default(), 0);
}

#[test]
fn processes_with_each_way_to_copy_inside_a_node() {
    for way in [NodeCopy::Cached, NodeCopy::Ring, NodeCopy::Streamed, NodeCopy::Single] {
        let mut config = Config::default();
        config.node_copy = way;
        survey_processes(&["2", "3"], config, 4 + way as u64);
    }
}

#[test]
fn processes_over_tcp_with_tagged_messages() {
    survey_processes(SEVERAL_NODES, over("tcp", Protocol::Tagged), 1);
}

#[test]
fn processes_over_tcp_with_writes() {
    survey_processes(&SEVERAL_NODES[..5], over("tcp", Protocol::Write), 2);
}

#[test]
fn processes_over_sockets_with_tagged_messages() {
    survey_processes(&SEVERAL_NODES[..5], over("sockets", Protocol::Tagged), 3);
}

#[test]
fn processes_over_sockets_with_writes() {
    survey_processes(&SEVERAL_NODES[..5], over("sockets", Protocol::Write), 4);
}

#[test]
fn every_algorithm() {
    for seed in seeds(1) {
        for layout in ["4", "2+3", "0,1,2,0,1,2"] {
            println!("layout {layout}, seed {seed}");
            Ranks::new(layout).in_memory(seed).run(|world| {
                Sweep::new(world, seed).every_algorithm();
                Ok(())
            });
        }
    }
}

#[test]
fn every_collective_on_several_mib() {
    for seed in seeds(1) {
        Ranks::new("2+1").run(|world| {
            let mut sweep = Sweep::new(world, seed);
            Collective::GLOBAL.iter().for_each(|&collective| sweep.large_case(collective, SEVERAL_MIB));
            Ok(())
        });
    }
}

/// Two to seven ranks, placed anyhow, on the in-memory network that `seed` makes.
fn awkward_job(seed: u64, mut config: Config) -> Ranks {
    let random = &mut Rng::with_seed(seed);
    let (ranks, nodes) = (2 + random.usize(..6), 1 + random.usize(..5));
    let mut places: Vec<_> = (0..ranks).map(|_| random.usize(..nodes).to_string()).collect();
    if random.u8(..2) == 0 {
        places.sort();
    }
    // Every third network has no writes.
    let protocols = [Protocol::Auto, Protocol::Tagged, Protocol::Write];
    config.protocol = random.choice(&protocols[..if seed % 3 == 2 { 2 } else { 3 }]).copied().unwrap();
    let ways = [NodeCopy::Auto, NodeCopy::Cached, NodeCopy::Ring, NodeCopy::Streamed, NodeCopy::Single];
    config.node_copy = random.choice(ways).unwrap();
    println!("seed {seed}: nodes {}, {}", places.join(","), config.protocol);
    Ranks::new(places.join(",")).config(config).in_memory(seed)
}

#[test]
fn a_reordering_network() {
    for seed in seeds(12) {
        awkward_job(seed, Config::default()).run(|world| {
            Sweep::new(world, seed).random_cases(60);
            on_two_communicators(world, seed, 5);
            Ok(())
        });
    }
}

#[test]
fn a_reordering_network_with_hundreds_of_segments() {
    for seed in seeds(12).map(|seed| seed + (2 << 20)) {
        awkward_job(seed, Config::default()).run(|world| {
            let mut sweep = Sweep::new(world, seed);
            (0..4).for_each(|_| sweep.long_case());
            Ok(())
        });
    }
}

#[test]
fn several_reordering_rails() {
    // Every seventh network needs greetings, and so has one rail.
    for seed in seeds(8).filter(|seed| seed % 7 != 6) {
        println!("seed {seed}");
        Ranks::new("1+1+2").in_memory(seed).rails(2 + seed as usize % 3).run(|world| {
            let mut sweep = Sweep::new(world, seed);
            sweep.random_cases(20);
            Collective::GLOBAL
                .iter()
                .for_each(|&collective| sweep.large_case(collective, 20_000 << (seed % 6)));
            Ok(())
        });
    }
}

#[test]
fn a_reordering_network_with_window_one_and_one_credit() {
    let mut config = Config::default();
    (config.window, config.credits) = (Some(1), Some(1));
    for seed in seeds(12).map(|seed| seed + (1 << 20)) {
        awkward_job(seed, config.clone()).run(|world| {
            on_two_communicators(world, seed, 15);
            Ok(())
        });
    }
}

/// Each rank's own mode decides whether its call is express, and two credits end a train halfway.
#[test]
fn trains_of_slots_inside_a_node() {
    for (layout, credits) in [("2", None), ("2", Some(2)), ("5", None), ("5", Some(2))] {
        let mut config = Config::default();
        (config.segment, config.window) = (Some(LONGEST_EXPRESS_SLOT), Some(LONGEST_TRAIN));
        config.credits = credits;
        for seed in seeds(1) {
            println!("layout {layout}, {credits:?} credits, seed {seed}");
            Ranks::new(layout).config(config.clone()).run(|world| {
                let mut sweep = Sweep::new(world, seed);
                // Each case has a few elements more, and so a further segment.
                for segments in [1, 4, LONGEST_TRAIN - 1, LONGEST_TRAIN] {
                    for &collective in Collective::GLOBAL {
                        let blocks = if collective.has_vector() { 1 } else { world.size() };
                        sweep.large_case(collective, blocks * segments * LONGEST_EXPRESS_SLOT);
                    }
                }
                Ok(())
            });
        }
    }
}
