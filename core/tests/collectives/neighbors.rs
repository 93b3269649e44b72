//! Neighbour collectives, on grids and graphs.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fabcoll::call::{self, Blocks, Call};
use fabcoll::testing::{self, Ranks};
use fabcoll::{Communicator, Config, ErrorKind, Protocol, Result};
use fastrand::Rng;

use crate::oracle::seeds;

const UNTOUCHED: u32 = 0xdead_beef;
/// In a packet, a slot, a medium message, and several segments.
const LENGTHS: [usize; 7] = [0, 1, 24, 300, 5000, 40_000, 300_000];

/// For each block of a rank's output, the rank and the block of its input that it must come from.
type Origins = Vec<Option<(usize, usize)>>;
type Pair = (Vec<u32>, Vec<u32>);

fn block(rank: usize, number: usize, length: usize) -> impl Iterator<Item = u32> {
    (0..length).map(move |index| ((rank * 64 + number) << 20 | index) as u32)
}

/// Makes the call in a way of this rank's own choice.
fn make(graph: &Communicator, own: &mut Rng, call: Call<'_, Pair>) -> Result<Vec<u32>> {
    Ok(match own.u8(..3) {
        0 => graph.run(call)?.1,
        1 => graph.start(call)?.wait()?.1,
        _ => {
            let mut persistent = graph.persistent(call)?;
            persistent.run()?;
            persistent.into_buffers().1
        }
    })
}

/// All four collectives, with lengths that `seed` gives.
fn exchange(graph: &Communicator, origins: &Origins, seed: u64) -> Result<()> {
    let (rank, own) = (graph.rank(), &mut Rng::with_seed(seed ^ graph.rank() as u64));
    let destinations = graph.neighbors().unwrap().destinations().len();
    for (gathers, is_ragged) in [(true, false), (true, true), (false, false), (false, true)] {
        let length = |rank: usize, number: usize| {
            let edge = if is_ragged { (rank * 64 + if gathers { 0 } else { number }) as u64 } else { 0 };
            *Rng::with_seed(seed << 16 | edge).choice(&LENGTHS).unwrap()
        };
        let sent =
            Vec::from_iter((0..if gathers { 1 } else { destinations }).map(|number| length(rank, number)));
        let input =
            Vec::from_iter(sent.iter().enumerate().flat_map(|(number, length)| block(rank, number, *length)));
        let blocks = Vec::from_iter(origins.iter().map(|origin| match *origin {
            Some((from, number)) => {
                Vec::from_iter(block(from, if gathers { 0 } else { number }, length(from, number)))
            }
            None => vec![UNTOUCHED; length(0, 0)],
        }));
        let counts = Vec::from_iter(blocks.iter().map(Vec::len));
        // Ragged blocks lie in reverse order, each behind a gap.
        let (mut expected, mut displacements) = (Vec::new(), vec![0; blocks.len()]);
        for turn in 0..blocks.len() {
            let number = if is_ragged { blocks.len() - 1 - turn } else { turn };
            expected.extend(is_ragged.then_some(UNTOUCHED));
            displacements[number] = expected.len();
            expected.extend(&blocks[number]);
        }
        let (output, received) =
            (vec![UNTOUCHED; expected.len()], Blocks::displaced(&counts, &displacements));
        let call = match (gathers, is_ragged) {
            (true, false) => call::neighbor_allgather(input, output),
            (true, true) => call::neighbor_allgatherv(input, output, received),
            (false, false) => call::neighbor_alltoall(input, output),
            (false, true) => call::neighbor_alltoallv(input, output, &sent, received),
        };
        let name = format!("{call:?} on rank {rank} of {:?}, seed {seed}", graph.neighbors());
        assert!(make(graph, own, call)? == expected, "{name}");
    }
    Ok(())
}

/// Works the neighbours out by search, and not as the library does.
fn exchange_on_grid(world: &Communicator, dims: &[usize], periodic: &[bool], seed: u64) -> Result<()> {
    let graph = world.with_grid(dims, periodic)?;
    let grid = graph.grid().unwrap();
    let mut origins = Origins::new();
    for (axis, length) in grid.dims().iter().map(|length| *length as isize).enumerate() {
        for (step, their_block) in [(-1, 2 * axis + 1), (1, 2 * axis)] {
            let mut wanted = grid.coordinates(graph.rank());
            let moved = wanted[axis] as isize + step;
            wanted[axis] = if periodic[axis] { moved.rem_euclid(length) } else { moved } as usize;
            let peer = (0..graph.size()).find(|rank| grid.coordinates(*rank) == wanted);
            origins.push(peer.map(|peer| (peer, their_block)));
        }
    }
    exchange(&graph, &origins, seed)
}

/// With loops, repeated edges, one-way edges and ranks that have none.
fn exchange_on_random_graph(world: &Communicator, seed: u64) -> Result<()> {
    let (random, rank, size) = (&mut Rng::with_seed(seed), world.rank(), world.size());
    let edges =
        Vec::from_iter((0..random.usize(..3 * size)).map(|_| (random.usize(..size), random.usize(..size))));
    let destinations = |from| Vec::from_iter(edges.iter().filter(|edge| edge.0 == from).map(|edge| edge.1));
    let number = |index: usize| edges[..index].iter().filter(|edge| edge.0 == edges[index].0).count();
    let ours = (0..edges.len()).filter(|index| edges[*index].1 == rank);
    let origins = Origins::from_iter(ours.map(|index| Some((edges[index].0, number(index)))));
    let sources = Vec::from_iter(origins.iter().flatten().map(|(from, _)| *from));
    exchange(&world.with_graph(&sources, &destinations(rank))?.dup()?, &origins, seed)
}

fn survey(world: &Communicator, seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    for dimensions in 1..=3 {
        let periodic = Vec::from_iter((0..dimensions).map(|_| random.bool()));
        exchange_on_grid(world, &vec![0; dimensions], &periodic, random.u64(..1 << 40))?;
        exchange_on_random_graph(world, random.u64(..1 << 40))?;
    }
    exchange_on_grid(world, &[0], &[true], random.u64(..1 << 40))
}

#[test]
fn every_block_reaches_its_place_on_an_awkward_network() {
    for seed in seeds(3) {
        for (index, layout) in ["1", "2", "1+1", "3+1", "0,1,2,0,1,2"].into_iter().enumerate() {
            Ranks::new(layout).in_memory(seed).run(|world| survey(world, seed << 8 | index as u64));
        }
    }
}

#[test]
fn every_block_reaches_its_place_between_processes() {
    for (provider, protocol) in
        [("tcp", Protocol::Tagged), ("tcp", Protocol::Write), ("sockets", Protocol::Auto)]
    {
        let mut config = Config::default();
        (config.provider, config.protocol) = (Some(provider.into()), protocol);
        Ranks::new("2+2").config(config).run_processes(|world| survey(world, protocol as u64));
    }
}

#[test]
fn a_persistent_exchange_carries_each_steps_halo_from_shared_buffers() {
    Ranks::new("2+1").in_memory(1).run(|world| {
        let ring = world.with_grid(&[3], &[true])?;
        for length in [1, 1000, 100_000] {
            let buffers = (ring.alloc::<usize>(2 * length)?, ring.alloc(2 * length)?);
            let mut halo = ring.persistent(call::neighbor_alltoall(buffers.0, buffers.1))?;
            for step in 0..20 {
                halo.input().fill(10 * step + ring.rank());
                halo.run()?;
                let expected = [2, 1].map(|ahead| vec![10 * step + (ring.rank() + ahead) % 3; length]);
                assert!(halo.output() == expected.concat());
            }
        }
        Ok(())
    });
}

#[test]
fn a_chain_of_16_ranks_sends_30_messages() {
    let sent = Ranks::new("16x1").in_memory(1).run(|world| {
        let chain = world.with_grid(&[16], &[false])?;
        // Now and then a rank also returns credits.
        let mut counts = Vec::new();
        for _ in 0..9 {
            let before = chain.counters().messages_sent;
            chain.neighbor_alltoall(&[1_u64; 2], &mut [0; 2])?;
            counts.push(chain.counters().messages_sent - before);
        }
        counts.sort_unstable();
        Ok(counts[4])
    });
    assert_eq!(sent.iter().sum::<u64>(), 30, "{sent:?}");
}

#[test]
fn a_late_rank_delays_only_its_neighbours() {
    const LATE: usize = 7;
    for length in [1, 100_000] {
        let finished = AtomicUsize::new(0);
        Ranks::new("4x4").in_memory(1).run(|world| {
            let chain = world.with_grid(&[16], &[false])?;
            let others = (1 << 16) - 1 - (0b111 << (LATE - 1));
            while world.rank() == LATE && finished.load(SeqCst) != others {
                std::thread::sleep(Duration::from_millis(1));
            }
            chain.neighbor_alltoall(&vec![1_u64; 2 * length], &mut vec![0; 2 * length])?;
            finished.fetch_or(1 << world.rank(), SeqCst);
            Ok(())
        });
    }
}

/// Every rank must fail, one at least with this kind, and all with these words.
#[track_caller]
fn assert_refused(
    layout: &str,
    kind: ErrorKind,
    words: &str,
    body: impl Fn(&Communicator) -> Result<()> + Sync,
) {
    let errors = Vec::from_iter(Ranks::new(layout).try_run(body).into_iter().map(Result::unwrap_err));
    assert!(errors.iter().all(|error| error.to_string().contains(words)), "{errors:?}");
    assert!(errors.iter().any(|error| error.kind() == kind), "{errors:?}");
}

#[test]
fn a_graph_whose_ends_disagree_is_refused_on_every_rank() {
    let words = "rank 1 lists rank 2 as a destination 2 times, but rank 2 lists rank 1 as a source once";
    assert_refused("2+2", ErrorKind::Mismatch, words, |world| {
        let lists: [(&[usize], &[usize]); 4] = [(&[], &[1]), (&[0], &[2, 2]), (&[1], &[]), (&[], &[])];
        let (sources, destinations) = lists[world.rank()];
        Err(world.with_graph(sources, destinations).unwrap_err())
    });
    // The numbers of edges agree, and so do the sums of their ranks.
    assert_refused("4", ErrorKind::Mismatch, "list every edge at both its ends", |world| {
        let lists: [(&[usize], &[usize]); 4] = [(&[], &[2]), (&[], &[3]), (&[1], &[]), (&[0], &[])];
        let (sources, destinations) = lists[world.rank()];
        Err(world.with_graph(sources, destinations).unwrap_err())
    });
    assert_refused("4", ErrorKind::Mismatch, "differ in their grids", |world| {
        Err(world.with_grid(if world.rank() == 3 { &[4, 1] } else { &[1, 4] }, &[false; 2]).unwrap_err())
    });
}

#[test]
fn wrong_arguments_are_refused_with_the_cause() {
    let refused = |words, body: fn(&Communicator) -> Result<()>| {
        assert_refused("2", ErrorKind::InvalidArgument, words, body);
    };
    fn ring(world: &Communicator) -> Result<Communicator> {
        world.with_grid(&[2, 1], &[true; 2])
    }
    refused("rank 2 is out of range", |world| world.with_graph(&[2], &[]).map(drop));
    refused("as a destination once", |world| world.with_graph(&[], &[world.rank()]).map(drop));
    refused("cannot hold exactly 2 ranks", |world| world.with_grid(&[3], &[true]).map(drop));
    refused("give one for each dimension", |world| world.with_grid(&[2], &[]).map(drop));
    refused("has no neighbours", |world| world.neighbor_allgather(&[1], &mut [0]));
    refused("has no neighbours", |world| ring(world)?.split_by_node()?.neighbor_allgather(&[1], &mut [0]));
    refused("do not make 4 equal blocks", |world| ring(world)?.neighbor_alltoall(&[1; 3], &mut [0; 4]));
    refused("one for each of 4 neighbours", |world| {
        ring(world)?.neighbor_allgatherv(&[1], &mut [0; 2], &[1, 1])
    });
    refused("make them equal", |world| {
        ring(world)?.neighbor_alltoallv(&[1; 4], &mut [0; 5], &[1; 4], &[1, 1, 1, 2])
    });
    refused("neighbours 0 and 1 overlap", |world| {
        ring(world)?.neighbor_allgatherv(&[1], &mut [0; 4], Blocks::displaced(&[1; 4], &[0, 0, 2, 3]))
    });
}

#[test]
fn lengths_that_differ_along_an_edge_are_an_error_and_nothing_is_taken() {
    for layout in ["2", "1+1"] {
        for (sent, expected) in [(0, 1), (2, 0), (3, 100_000), (100_000, 3), (600_000, 700_000)] {
            assert_refused(layout, ErrorKind::Mismatch, "differ in count", |world| {
                if world.rank() == 0 {
                    let edge = world.with_graph(&[], &[1])?;
                    return edge.neighbor_alltoall(&vec![1_u32; sent], &mut []).and_then(|()| edge.barrier());
                }
                let mut output = vec![0_u32; expected];
                let outcome = world.with_graph(&[0], &[])?.neighbor_alltoall(&[], &mut output);
                assert!(outcome.is_err() && !output.contains(&1));
                outcome
            });
        }
    }
}

#[test]
fn a_grid_tells_its_shape_and_a_copy_keeps_it() {
    let facts = testing::run(6, |world| {
        assert!(world.neighbors().is_none() && world.with_graph(&[], &[])?.grid().is_none());
        let copy = world.with_grid(&[0, 0], &[false, true])?.dup()?;
        let grid = copy.grid().unwrap();
        assert_eq!((grid.dims(), grid.periodic()), (&[3, 2][..], &[false, true][..]));
        Ok((grid.coordinates(copy.rank()), copy.neighbors().unwrap().sources().to_vec()))
    });
    assert_eq!(facts[1], (vec![0, 1], vec![None, Some(3), Some(0), Some(0)]));
}
