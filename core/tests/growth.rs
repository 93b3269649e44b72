//! What a rank holds as its job grows, up to 128 real ranks on 8 nodes. `ci/checks/growth` runs it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fabcoll::testing::Ranks;
use fabcoll::{Collective, Communicator, Config, Op, Result, raw};
use fabcoll_algorithms::Model;

const RANKS_PER_NODE: usize = 16;
/// Each figure, with the most that it may grow for each further rank of the job.
const FIGURES: [(&str, f64); 4] = [
    ("heap at the peak of start-up, bytes", 1024.0),
    ("heap after start-up, bytes", 256.0),
    ("heap of a second communicator, bytes", 64.0),
    ("sockets after allreduce and bcast", 0.25),
];

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Measuring;

// SAFETY: it passes everything to the system's allocator.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HEAP.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

fn sockets() -> usize {
    let files = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    files
        .flat_map(|file| file.path().read_link())
        .filter(|to| to.to_string_lossy().starts_with("socket:"))
        .count()
}

fn sum_and_broadcast(world: &Communicator, count: usize) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut values = Vec::from_iter((0..count).map(|index| index + rank));
    world.allreduce_in_place(&mut values, Op::Sum)?;
    assert!(values.iter().copied().eq((0..count).map(|index| index * size + size * (size - 1) / 2)));
    values = Vec::from_iter((0..count).map(|index| index + rank));
    world.bcast(&mut values, size - 1)?;
    assert!(values.into_iter().eq(size - 1..size - 1 + count));
    Ok(())
}

fn gather_and_transpose(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let mut all = vec![0; size];
    world.allgather(&[rank], &mut all)?;
    assert!(all.into_iter().eq(0..size));
    let mut pairs = Vec::from_iter((0..size).map(|peer| [rank, peer]));
    world.alltoall_in_place(&mut pairs)?;
    assert!(pairs.into_iter().eq((0..size).map(|peer| [peer, rank])));
    Ok(())
}

/// Prints the largest of any rank's [`FIGURES`].
fn be_a_rank(config: Config) -> Result<()> {
    let before = HEAP.load(Relaxed);
    PEAK.store(before, Relaxed);
    let world = fabcoll::init_with(config)?;
    let (peak, kept) = (PEAK.load(Relaxed) - before, HEAP.load(Relaxed) - before);
    // The first copy also leaves a plan and buffers behind.
    let copies = (world.dup()?, world.dup()?);
    let with_both = HEAP.load(Relaxed);
    drop(copies.1);
    let communicator = with_both - HEAP.load(Relaxed);
    [1, 1 << 10, 1 << 17].into_iter().try_for_each(|count| sum_and_broadcast(&world, count))?;
    let mut figures = [peak, kept, communicator, sockets()];
    gather_and_transpose(&world)?;
    world.allreduce_in_place(&mut figures, Op::Max)?;
    println!("{figures:?}");
    Ok(())
}

#[test]
#[ignore = "slow"]
fn a_rank_grows_slowly_with_its_job() {
    let measure = |nodes: usize| -> Option<[f64; FIGURES.len()]> {
        let ranks = Ranks::new(format!("{nodes}x{RANKS_PER_NODE}")).time_limit(Duration::from_secs(900));
        let mut processes = ranks.spawn(&[], |_, config| be_a_rank(config))?;
        processes.expect_success();
        serde_json::from_str(processes.output(0).lines().last().unwrap()).unwrap()
    };
    let [Some(small), Some(large)] = [2, 8].map(measure) else { unreachable!("a rank exits in its own job") };
    let slopes = [0, 1, 2, 3].map(|index| (large[index] - small[index]) / (6 * RANKS_PER_NODE) as f64);
    for (index, (name, _)) in FIGURES.iter().enumerate() {
        println!(
            "{name}: {} at 32 ranks, {} at 128, {:.2} for each more",
            small[index], large[index], slopes[index]
        );
    }
    assert!(FIGURES.iter().zip(slopes).all(|((_, most), slope)| slope <= *most));
}

/// The messages and the bytes that all ranks together send to other nodes in `call`.
fn traffic(world: &Communicator, call: impl FnOnce() -> Result<()>) -> Result<[u64; 2]> {
    let sent = || {
        let counters = world.counters();
        [counters.messages_sent + counters.writes_posted, counters.tagged_bytes + counters.written_bytes]
    };
    let before = sent();
    call()?;
    let mut traffic = [0, 1].map(|index| sent()[index] - before[index]);
    let choice = raw::last_choice(world).unwrap();
    world.allreduce_in_place(&mut traffic, Op::Sum)?;
    println!("{:?} in segments of {}: {traffic:?} messages and bytes", choice.algorithm, choice.segment);
    Ok(traffic)
}

/// This process's share of the memory in use, in bytes.
fn proportional_size() -> usize {
    let figures = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let line = figures.lines().find_map(|line| line.strip_prefix("Pss:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

fn sum_in_long_messages(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank() as u32, world.size() as u32);
    let mut values = Vec::from_iter((0..8 << 20).map(|index| index + rank));
    let [messages, bytes] = traffic(world, || world.allreduce_in_place(&mut values, Op::Sum))?;
    let mut held = [proportional_size() - size_of_val(&values[..])];
    world.allreduce_in_place(&mut held, Op::Max)?;
    println!("{} B in a message, and {} KiB in a rank beside its vector", bytes / messages, held[0] >> 10);
    assert!(values.into_iter().eq((0..8 << 20).map(|index| index * size + size * (size - 1) / 2)));
    assert!(bytes / messages >= 32 << 10 && held[0] < 32 << 20);
    Ok(())
}

/// Sending every rank's values would put 17 vectors on each link, less those that stay on the node.
fn sum_exactly_inside_nodes(world: &Communicator) -> Result<()> {
    const COUNT: usize = 1 << 16;
    let (rank, size) = (world.rank(), world.size());
    let large = [1e30, -1e30][rank % 2];
    let mut values =
        Vec::from_iter((0..COUNT).map(|index| if rank < size - 2 { large } else { index as f32 }));
    let [_, bytes] = traffic(world, || world.allreduce_in_place(&mut values, Op::ExactSum))?;
    assert!(values.into_iter().eq((0..COUNT).map(|index| 2.0 * index as f32)));
    assert_eq!(bytes as usize, 12 * (size / RANKS_PER_NODE - 1) * COUNT * size_of::<f32>());
    Ok(())
}

fn messages_in_a_short_alltoall(world: &Communicator) -> Result<u64> {
    let (rank, size) = (world.rank(), world.size());
    let mut blocks = Vec::from_iter((0..size).map(|peer| [[rank, peer]; 4]));
    let [messages, _] = traffic(world, || world.alltoall_in_place(&mut blocks))?;
    assert!(blocks.into_iter().eq((0..size).map(|peer| [[peer, rank]; 4])));
    Ok(messages)
}

#[test]
#[ignore = "slow"]
fn full_nodes_exchange_few_and_long_messages() {
    let ranks = Ranks::new(format!("8x{RANKS_PER_NODE}")).time_limit(Duration::from_secs(900));
    let processes = ranks.spawn(&[], |_, config| {
        let world = fabcoll::init_with(config)?;
        sum_in_long_messages(&world)?;
        let own = raw::selector(&world);
        // Plans for this machine, and for one with a core for each rank.
        let models = [own.model.clone(), Model { ranks_per_core: 1.0, ..own.model }];
        let selectors = models.map(|model| raw::Selector { model, ..own.clone() });
        for mut selector in selectors {
            raw::set_selector(&world, selector.clone());
            if selector.model.ranks_per_core == 1.0 {
                sum_exactly_inside_nodes(&world)?;
            }
            let by_node = messages_in_a_short_alltoall(&world)?;
            // On shared cores Bruck's sends 504 messages, and a tenth of that is less than one for each pair of nodes.
            let factor = if selector.model.ranks_per_core == 1.0 { 10 } else { 4 };
            selector.forced.set(Collective::Alltoall, "bruck").unwrap();
            raw::set_selector(&world, selector);
            assert!(factor * by_node <= messages_in_a_short_alltoall(&world)?);
        }
        Ok(())
    });
    if let Some(mut processes) = processes {
        processes.expect_success();
        print!("{}", processes.output(0));
    }
}
