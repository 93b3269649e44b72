//! Checked collectives that reach every kind of memory and transfer between nodes.

use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Config, Op, Protocol, Result, call};
use memmap2::MmapMut;

use crate::pair::providers;

/// Elements of 8 bytes: inside a message, staged, and long enough to be registered for the call.
const COUNTS: [usize; 4] = [1, 1000, 17_000, 70_000];

/// Three nodes, of which one has two ranks.
pub fn ranks_on(provider: &str, protocol: Protocol) -> Ranks {
    println!("on {provider} with {protocol}");
    let mut config = Config::default();
    (config.provider, config.protocol) = (Some(provider.to_owned()), protocol);
    Ranks::new("2+1+1").config(config)
}

fn run_on_each_provider(protocol: Protocol) {
    for provider in providers() {
        ranks_on(&provider, protocol).run_processes(|world| run_all(world, protocol));
    }
}

#[test]
fn tagged() {
    run_on_each_provider(Protocol::Tagged);
}

#[test]
fn written() {
    run_on_each_provider(Protocol::Write);
}

/// Only verbs with a receive queue for each peer lets a write carry its notice.
#[test]
#[ignore = "needs a verbs adapter"]
fn written_without_a_shared_receive_queue() {
    let main = |_, config| {
        let world = fabcoll::init_with(config)?;
        on_borrowed_buffers(&world, 0, COUNTS[3])?;
        world.close()
    };
    if let Some(mut job) = ranks_on("verbs", Protocol::Write).spawn(&[("FI_OFI_RXM_USE_SRX", "0")], main) {
        job.expect_success();
    }
}

#[test]
fn by_default() {
    run_on_each_provider(Protocol::Auto);
}

/// What `rank` contributes in `round`.
fn data(rank: usize, round: usize, count: usize) -> impl Iterator<Item = u64> {
    (0..count).map(move |index| ((index + round) * (rank + 1)) as u64)
}

fn sum(world: &Communicator, round: usize, count: usize) -> impl Iterator<Item = u64> {
    let weight = (world.size() * (world.size() + 1) / 2) as u64;
    data(0, round, count).map(move |value| value * weight)
}

fn fill(buffer: &mut [u64], rank: usize, round: usize) {
    let values = data(rank, round, buffer.len());
    buffer.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
}

#[track_caller]
fn assert_holds(buffer: &[u64], expected: impl Iterator<Item = u64>) {
    assert!(buffer.iter().copied().eq(expected), "{} elements are not as they should be", buffer.len());
}

/// Runs them all, and checks that the data took the path that `protocol` forces.
pub fn run_all(world: &Communicator, protocol: Protocol) -> Result<()> {
    for (round, count) in COUNTS.into_iter().enumerate() {
        on_borrowed_buffers(world, round, count)?;
    }
    on_standing_registrations(world)?;
    on_remapped_buffers(world)?;
    on_read_only_inputs(world)?;

    let counters = world.counters();
    let mut moved = [counters.tagged_bytes, counters.written_bytes];
    world.allreduce_in_place(&mut moved, Op::Sum)?;
    match protocol {
        Protocol::Tagged => assert!(moved[0] > 1 << 20 && moved[1] == 0, "{moved:?}"),
        Protocol::Write => assert!(moved[1] > 100 * moved[0], "{moved:?}"),
        _ => {}
    }
    Ok(())
}

fn on_borrowed_buffers(world: &Communicator, round: usize, count: usize) -> Result<()> {
    let (rank, size, root) = (world.rank(), world.size(), round % world.size());
    let mine: Vec<_> = data(rank, round, count).collect();
    let mut result = vec![0; count];
    world.allreduce(&mine, &mut result, Op::Sum)?;
    assert_holds(&result, sum(world, round, count));

    fill(&mut result, rank, round);
    world.bcast(&mut result, root)?;
    assert_holds(&result, data(root, round, count));

    world.reduce(&mine, &mut result, Op::Sum, root)?;
    if rank == root {
        assert_holds(&result, sum(world, round, count));
    }

    let counts: Vec<_> = (0..size).map(|rank| count / (rank + 1)).collect();
    let mut all = vec![0; counts.iter().sum()];
    world.allgatherv(&mine[..counts[rank]], &mut all, &counts)?;
    assert_holds(&all, (0..size).flat_map(|rank| data(rank, round, counts[rank])));

    let outgoing: Vec<_> = (0..size).flat_map(|to| data(rank, to, count)).collect();
    let mut incoming = vec![0; size * count];
    world.alltoall(&outgoing, &mut incoming)?;
    assert_holds(&incoming, (0..size).flat_map(|from| data(from, rank, count)));
    world.barrier()
}

fn on_standing_registrations(world: &Communicator) -> Result<()> {
    const COUNT: usize = 40_000;
    let mut shared = world.alloc::<u64>(COUNT)?;
    fill(&mut shared, world.rank(), 0);
    world.bcast(&mut shared, 1)?;
    assert_holds(&shared, data(1, 0, COUNT));

    let mine: Vec<_> = data(world.rank(), 0, COUNT).collect();
    let mut repeated = world.persistent(call::allreduce(mine, vec![0; COUNT], Op::Sum))?;
    repeated.run()?;
    repeated.run()?;
    assert_holds(&repeated.into_buffers().1, sum(world, 0, COUNT));
    Ok(())
}

fn on_read_only_inputs(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    for count in COUNTS {
        let mut mapping = MmapMut::map_anon(8 * size * count).unwrap();
        let blocks = bytemuck::cast_slice_mut(&mut mapping).chunks_mut(count);
        blocks.enumerate().for_each(|(to, block)| fill(block, rank, to));
        let mapping = mapping.make_read_only().unwrap();
        let mut incoming = vec![0; size * count];
        world.alltoall(bytemuck::cast_slice(&mapping), &mut incoming)?;
        assert_holds(&incoming, (0..size).flat_map(|from| data(from, rank, count)));
    }
    Ok(())
}

/// An adapter holds on to pages, not addresses. A registration that outlived its call would go on
/// using the old pages, without any error.
fn on_remapped_buffers(world: &Communicator) -> Result<()> {
    const COUNT: usize = 1 << 17;
    let mut mapping = MmapMut::map_anon(8 * COUNT).unwrap();
    for round in 0..3 {
        replace_pages(&mut mapping);
        let buffer = bytemuck::cast_slice_mut(&mut mapping);
        fill(buffer, world.rank(), round);
        world.bcast(buffer, 0)?;
        assert_holds(buffer, data(0, round, COUNT));
        fill(buffer, world.rank(), round);
        world.allreduce_in_place(buffer, Op::Sum)?;
        assert_holds(buffer, sum(world, round, COUNT));
    }
    Ok(())
}

/// Makes the system call itself, as some allocators do, so that no hook in the C library sees it.
pub fn replace_pages(mapping: &mut MmapMut) {
    let (start, bytes) = (mapping.as_mut_ptr(), mapping.len());
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: it replaces pages that `mapping` owns, while nothing refers to them.
    let mapped = unsafe { libc::syscall(libc::SYS_mmap, start, bytes, protection, flags, -1, 0_usize) };
    assert_eq!(mapped as usize, start.addr());
}
