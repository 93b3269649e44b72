//! The counters show which path carried the data.

use std::sync::Barrier;

use fabcoll::raw::{Buffer, Call, Counts, ElementType, Reduction};
use fabcoll::testing::Ranks;
use fabcoll::{Collective, Communicator, Counters, NodeCopy, Op, Protocol, Result, call, raw};

use crate::{MIB, ranks_with};

/// Broadcasts from rank 0, checks the result, and returns this rank's counters.
fn broadcast(world: &Communicator, buffer: &mut [u8]) -> Result<Counters> {
    let byte = |index: usize| (index % 251) as u8;
    if world.rank() == 0 {
        buffer.iter_mut().enumerate().for_each(|(index, element)| *element = byte(index));
    }
    world.bcast(buffer, 0)?;
    assert!(buffer.iter().enumerate().all(|(index, element)| *element == byte(index)));
    Ok(world.counters())
}

/// The bytes that all ranks together sent through shared memory, tagged and written.
fn bytes_by_path(ranks: &Ranks, bytes: usize) -> [usize; 3] {
    let all = ranks.run(|world| broadcast(world, &mut vec![0; bytes]));
    let sum = |path: fn(&Counters) -> u64| all.iter().map(path).sum::<u64>() as usize;
    [sum(|sent| sent.shared_memory_bytes), sum(|sent| sent.tagged_bytes), sum(|sent| sent.written_bytes)]
}

#[test]
fn the_forced_path_carries_all_the_data() {
    for bytes in [1000, 2 * MIB] {
        for (layout, protocol, expected) in [
            ("2", Protocol::Auto, [bytes, 0, 0]),
            ("1+1", Protocol::Tagged, [0, bytes, 0]),
            ("1+1", Protocol::Write, [0, 0, bytes]),
        ] {
            let ranks = ranks_with(layout, |config| config.protocol = protocol);
            assert_eq!(bytes_by_path(&ranks, bytes), expected, "{layout}, {protocol}");
        }
    }
}

#[test]
fn a_large_broadcast_enters_each_node_once() {
    for layout in ["2+2", "0,1,0,1"] {
        let ranks = ranks_with(layout, |config| config.protocol = Protocol::Write);
        let [shared, tagged, written] = bytes_by_path(&ranks, 4 * MIB);
        assert_eq!([tagged, written], [0, 4 * MIB], "{layout}");
        assert!(shared >= 2 * 4 * MIB, "{layout}: {shared}");
    }
}

#[test]
fn a_full_window_is_in_flight_and_no_more() {
    for (layout, protocol) in [("2", Protocol::Auto), ("1+1", Protocol::Tagged), ("1+1", Protocol::Write)] {
        for window in [1, 6] {
            let ranks = ranks_with(layout, |config| {
                config.algorithm = "allreduce=ring".parse().unwrap();
                (config.protocol, config.segment, config.window) = (protocol, Some(128 << 10), Some(window));
            });
            let widest = ranks.run(|world| {
                let mut sums = vec![1_u32; MIB];
                world.allreduce_in_place(&mut sums, Op::Sum)?;
                assert!(sums.iter().all(|sum| *sum == 2));
                Ok(world.counters().widest_window as usize)
            });
            assert_eq!(widest.into_iter().max(), Some(window), "{layout}, {protocol}");
        }
    }
}

/// With writes forced, as on hardware: over TCP, short segments are copied because that is quicker.
fn layouts_without_staging() -> impl Iterator<Item = Ranks> {
    let layouts = ["2", "4", "1+1+1", "2+2", "0,1,0,1,0"].into_iter();
    layouts.map(|layout| ranks_with(layout, |config| config.protocol = Protocol::Write))
}

#[test]
fn a_broadcast_of_shared_buffers_stages_nothing() {
    for ranks in layouts_without_staging() {
        let staged = ranks.run(|world| Ok(broadcast(world, &mut world.alloc(2 * MIB)?)?.staged_bytes));
        assert!(staged.iter().all(|bytes| *bytes == 0), "{staged:?} in {ranks:?}");
    }
}

#[test]
fn an_allgatherv_of_shared_buffers_stages_nothing() {
    for ranks in layouts_without_staging() {
        let staged = ranks.run(|world| {
            let counts = Vec::from_iter((0..world.size()).map(|rank| (1 + rank % 2) * MIB));
            let expected = counts.iter().enumerate().flat_map(|(rank, count)| vec![rank as u8; *count]);
            let mut input = world.alloc(counts[world.rank()])?;
            let mut output = world.alloc(counts.iter().sum())?;
            input.fill(world.rank() as u8);
            world.allgatherv(&input, &mut output, &counts)?;
            assert!(output.iter().copied().eq(expected));
            Ok(world.counters().staged_bytes)
        });
        assert!(staged.iter().all(|bytes| *bytes == 0), "{staged:?} in {ranks:?}");
    }
}

/// Only C and Fortran can pass such buffers.
#[test]
fn no_operand_is_received_in_an_output_that_is_a_block_of_the_input() {
    const BLOCK: usize = MIB / 4;
    let ranks = ranks_with("1+1", |config| config.algorithm = "reduce_scatterv=direct".parse().unwrap());
    ranks.run(|world| {
        let mut vector = vec![1_u32 << world.rank(); 2 * BLOCK];
        let (start, sum) = (vector.as_mut_ptr(), Reduction::builtin(ElementType::U32, Op::Sum)?);
        let buffer =
            |start: *mut u32, counts| Buffer { start: start.cast(), length: None, counts, layout: None };
        let call = Call {
            collective: Collective::ReduceScatterv,
            root: 0,
            element: 4,
            reduction: Some(&sum),
            input: Some(buffer(start, Counts::Ragged { counts: &[BLOCK; 2], displacements: None })),
            output: buffer(start.wrapping_add(world.rank() * BLOCK), Counts::Each(BLOCK)),
        };
        // SAFETY: both buffers lie in the vector.
        unsafe { raw::run(world, &call) }?;
        assert!(vector[world.rank() * BLOCK..][..BLOCK].iter().all(|sum| *sum == 3));
        Ok(())
    });
}

#[test]
fn staging_of_ordinary_buffers_is_counted() {
    let staged = Ranks::new(2).run(|world| Ok(broadcast(world, &mut vec![0; 32 << 10])?.staged_bytes));
    assert_eq!(staged, [32 << 10, 0]);
}

#[test]
fn a_shared_buffer_is_lent_only_if_it_is_longer_than_32_kib() {
    // In two halves, either length could be an express call.
    let ranks = ranks_with("2", |config| config.algorithm = "bcast=double_binary_tree".parse().unwrap());
    for (bytes, expected) in [(32 << 10, 32 << 10), (33 << 10, 0)] {
        let staged = ranks.run(|world| Ok(broadcast(world, &mut world.alloc(bytes)?)?.staged_bytes));
        assert_eq!(staged, [expected, 0]);
    }
}

#[test]
fn a_shared_buffer_is_not_lent_while_its_owner_combines_it() {
    const BYTES: usize = 64 << 10;
    for (algorithm, expected) in [("allreduce=exchange", BYTES), ("reduce=binomial", 0)] {
        let staged = ranks_with("2", |config| config.algorithm = algorithm.parse().unwrap()).run(|world| {
            let (mut input, mut output) = (world.alloc::<u8>(BYTES)?, vec![0; BYTES]);
            input.fill(1);
            match expected {
                0 => world.reduce(&input, &mut output, Op::Sum, 0)?,
                _ => world.allreduce(&input, &mut output, Op::Sum)?,
            }
            assert!(world.rank() > 0 || output == [2; BYTES]);
            Ok(world.counters().staged_bytes as usize)
        });
        assert_eq!(staged, [expected; 2], "{algorithm}");
    }
}

#[test]
fn a_single_copy_stages_nothing() {
    for (way, expected) in [(NodeCopy::Cached, 64 << 10), (NodeCopy::Single, 0)] {
        let staged = ranks_with("2", |config| config.node_copy = way).run(|world| {
            let mut output = vec![0; 128 << 10];
            world.allgather(&vec![world.rank() as u8; 64 << 10], &mut output)?;
            assert!(output.iter().enumerate().all(|(index, byte)| usize::from(*byte) == index >> 16));
            Ok(world.counters().staged_bytes)
        });
        assert_eq!(staged, [expected; 2], "{way:?}");
    }
}

/// Only rank 1's call is an express call. The first packet that it finds is an offer of rank 0's output.
#[test]
fn an_express_call_declines_the_offer_of_a_shared_buffer() {
    const COUNT: usize = 12 << 10;
    let meeting = Barrier::new(2);
    let ranks = ranks_with("2", |config| config.algorithm = "allreduce=direct".parse().unwrap());
    let staged = ranks.run(|world| {
        let (mut input, mut output) = (world.alloc::<u32>(COUNT)?, world.alloc::<u32>(COUNT)?);
        for round in 0..20 {
            input.iter_mut().zip(round..).for_each(|(element, value)| *element = value);
            if world.rank() == 0 {
                world.scope(|scope| {
                    scope.start(call::allreduce(&input, &mut output, Op::Sum))?;
                    meeting.wait();
                    Ok(())
                })?;
            } else {
                let mut sums = vec![0; COUNT];
                meeting.wait();
                world.allreduce(&Vec::from(&input[..]), &mut sums, Op::Sum)?;
                output.copy_from_slice(&sums);
            }
            assert!(output.iter().zip(round..).all(|(sum, value)| *sum == 2 * value));
        }
        Ok(world.counters().staged_bytes as usize)
    });
    assert_eq!(staged[1], 20 * size_of::<[u32; COUNT]>());
}

/// Packets of 128 KiB leave room for only 8 inboxes, which the other ranks fill while a step waits for the last.
#[test]
fn a_short_step_may_have_more_sources_than_there_are_inboxes() {
    let mut eager_limits = Vec::new();
    for seed in 0..12 {
        let ranks = ranks_with("12x1", |config| config.algorithm = "allreduce=exchange(12)".parse().unwrap());
        eager_limits.extend(ranks.in_memory(seed).run(|world| {
            for round in 0..20 {
                let mut bits = [round << 12 | 1 << world.rank(), round];
                world.allreduce_in_place(&mut bits, Op::Sum)?;
                assert_eq!(bits, [(12 * round) << 12 | 0xfff_u32, 12 * round], "seed {seed}");
            }
            Ok(raw::selector(world).model.eager_limit)
        }));
    }
    assert!(eager_limits.contains(&(128 << 10)));
}

/// A segment's number wraps in its tag after 256, and the widest window has more segments than there are slots.
#[test]
fn offloaded_segments_reach_their_places_through_any_window() {
    const SEGMENT: usize = 129 << 10;
    const COUNT: usize = 270 * SEGMENT / 4;
    let mut windows = [256, 1, 20, 4].into_iter().peekable();
    for seed in 0..200 {
        let Some(&window) = windows.peek() else { return };
        let ranks = ranks_with("1+1", |config| {
            config.algorithm = "allreduce=exchange,bcast=direct".parse().unwrap();
            (config.protocol, config.segment, config.window) =
                (Protocol::Tagged, Some(SEGMENT), Some(window));
        });
        let offloads = ranks.in_memory(seed).run(|world| {
            if !raw::selector(world).model.protocol_limits().is_offloaded(SEGMENT) {
                return Ok(false);
            }
            let (mut data, mut sums) =
                (Vec::from_iter((0..COUNT).map(|at| (at * world.rank()) as u32)), vec![0; COUNT]);
            world.bcast(&mut data, 1)?;
            world.allreduce(&data, &mut sums, Op::Sum)?;
            assert!(sums.iter().zip(0..).all(|(sum, at)| *sum == 2 * at), "seed {seed}, window {window}");
            Ok(true)
        });
        windows.next_if(|_| offloads[0]);
    }
    panic!("too few seeds offload");
}
