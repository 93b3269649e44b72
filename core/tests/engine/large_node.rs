//! As many ranks on one node as a large server has cores.

use std::time::Duration;

use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Op, Result, raw};

use crate::{MIB, memory};

fn sum(communicator: &Communicator, count: usize) -> Result<()> {
    let (mut sums, size) = (vec![communicator.rank(); count], communicator.size());
    communicator.allreduce_in_place(&mut sums, Op::Sum)?;
    assert!(sums.iter().all(|sum| *sum == size * (size - 1) / 2));
    Ok(())
}

fn exchange(communicator: &Communicator, count: usize) -> Result<()> {
    let (rank, size) = (communicator.rank(), communicator.size());
    let mut blocks = Vec::from_iter((0..size * count).map(|index| [rank as u16, (index / count) as u16]));
    communicator.alltoall_in_place(&mut blocks)?;
    assert!(blocks.iter().enumerate().all(|(index, pair)| *pair == [(index / count) as u16, rank as u16]));
    Ok(())
}

/// A rank reads the line of each packet that it receives, and now and then a line of each addressee's.
fn peers_in_a_small_allreduce(world: &Communicator) -> Result<u64> {
    let before = world.counters();
    sum(world, 1)?;
    let after = world.counters();
    let receives = after.shared_memory_receives - before.shared_memory_receives;
    assert!(receives > 0);
    Ok(receives.max((after.shared_memory_bytes - before.shared_memory_bytes) / 8))
}

#[test]
#[ignore = "slow"]
fn a_node_of_128_ranks_with_20_communicators_stays_small() {
    let ranks = Ranks::new(128).time_limit(Duration::from_secs(1200));
    let processes = ranks.spawn(&[], |rank, config| {
        let world = fabcoll::init_with(config)?;
        let parts =
            (1..=20).map(|index| world.split(Some(rank % [1, 1, 2, 3, 16][index % 5]), -(rank as i64)));
        let parts = Vec::from_iter(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let (mut most_peers, mut most_bytes) = (0, 0);
        // The proportional size, which adds up to what the node uses. The resident size would count each
        // slot again in every rank that has read it.
        let mut weigh = || most_bytes = most_bytes.max(memory("Pss"));
        // First for this machine, and then as if every rank had a core.
        for ranks_per_core in [raw::selector(&world).model.ranks_per_core, 1.0] {
            let mut selector = raw::selector(&world);
            selector.model.ranks_per_core = ranks_per_core;
            raw::set_selector(&world, selector);
            most_peers = most_peers.max(peers_in_a_small_allreduce(&world)?);
            parts.iter().try_for_each(|part| sum(part, 1).and_then(|()| sum(part, 2000)))?;
            sum(&world, MIB / 8)?;
            weigh();
            exchange(&world, 1)?;
            exchange(&world, 2000)?;
            weigh();
        }
        let mut worst = [most_peers as usize, most_bytes >> 10, memory("VmHWM") >> 10];
        world.allreduce_in_place(&mut worst, Op::Max)?;
        let [peers, own, resident] = worst;
        println!(
            "at most {peers} peers in an 8 B allreduce; {own} KiB proportional, {resident} KiB resident"
        );
        assert!(rank != 0 || peers <= 32 && own << 10 < 32 * MIB);
        Ok(())
    });
    if let Some(mut processes) = processes {
        processes.expect_success();
        print!("{}", processes.output(0));
    }
}
