//! A repeated call builds no plan and allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fabcoll::{Communicator, Op, Protocol, Result, call};

use crate::ranks_with;

const ROUNDS: usize = 12;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes everything to the system's allocator. Growing a block goes through `alloc` too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A queue grows when the ranks' timing first makes it longer, which can be in any round. An allocation
/// that belongs to the call would show in every round.
#[track_caller]
fn assert_settles(world: &Communicator, name: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    world.barrier()?;
    call()?;
    let plans = world.counters().plans_built;
    let mut allocations = [0; ROUNDS];
    for count in &mut allocations {
        let before = ALLOCATIONS.get();
        call()?;
        *count = ALLOCATIONS.get() - before;
        world.barrier()?;
    }
    let clean = allocations.iter().filter(|count| **count == 0).count();
    assert!(clean > ROUNDS / 2, "{name} allocated {allocations:?} times");
    assert_eq!(world.counters().plans_built, plans, "{name} built a plan again");
    Ok(())
}

fn repeat_each_collective(world: &Communicator, count: usize) -> Result<()> {
    let counts = vec![count; world.size()];
    let (own, all) = (vec![1.0_f32; count], vec![1.0; count * world.size()]);
    let (mut one, mut each) = (own.clone(), all.clone());
    assert_settles(world, "barrier", || world.barrier())?;
    assert_settles(world, "bcast", || world.bcast(&mut one, 0))?;
    assert_settles(world, "reduce", || world.reduce(&own, &mut one, Op::Sum, 1))?;
    assert_settles(world, "allreduce", || world.allreduce(&own, &mut one, Op::Sum))?;
    assert_settles(world, "allgatherv", || world.allgatherv(&own, &mut each, &counts))?;
    assert_settles(world, "gatherv", || world.gatherv(&own, &mut each, &counts, 0))?;
    assert_settles(world, "scatter", || world.scatter(&all, &mut one, 0))?;
    assert_settles(world, "alltoall", || world.alltoall_in_place(&mut each))?;
    assert_settles(world, "alltoallv", || world.alltoallv(&all, &mut each, &counts, &counts))?;
    assert_settles(world, "reduce_scatter", || world.reduce_scatter(&all, &mut one, Op::Max))?;
    assert_settles(world, "scan", || world.scan(&own, &mut one, Op::Sum))?;

    let (ring, edges, mut halo) = (world.with_grid(&[0], &[true])?, own.repeat(2), own.repeat(2));
    assert_settles(world, "neighbor_alltoallv", || {
        ring.neighbor_alltoallv(&edges, &mut halo, &[count; 2], &[count; 2])
    })?;
    let &[below, above] = ring.neighbors().unwrap().sources() else { unreachable!() };
    assert_settles(world, "sendrecv", || world.sendrecv(&own, above, &mut one, below))?;

    let mut persistent = world.persistent(call::allreduce(own, one, Op::Sum))?;
    assert_settles(world, "a persistent call", || persistent.run())?;
    let mut shared = world.alloc::<f32>(count)?;
    assert_settles(world, "a call on a shared buffer", || world.allreduce_in_place(&mut shared, Op::Sum))
}

#[test]
fn a_repeated_call_allocates_nothing() {
    for (layout, protocol) in [("3", Protocol::Auto), ("2+1", Protocol::Tagged), ("2+1", Protocol::Write)] {
        let ranks = ranks_with(layout, |config| config.protocol = protocol);
        ranks.run(|world| {
            [2, 1000, 100_000].into_iter().try_for_each(|count| repeat_each_collective(world, count))
        });
    }
}

#[test]
fn allocations_are_counted() {
    let before = ALLOCATIONS.get();
    let mut grown = std::hint::black_box(vec![0_u8]);
    grown.reserve(100);
    std::hint::black_box(grown);
    assert_eq!(ALLOCATIONS.get(), before + 2);
}
