//! Data arrives whole, where it should, and when it is said to.

use std::time::{Duration, Instant};

use fabcoll::fabric::{Access, Posting, Remote, Writes};
use memmap2::MmapMut;

use crate::collectives::replace_pages;
use crate::pair::Seen::{Done, Landed};
use crate::pair::{PATIENCE, Pair, choose, on_each_provider, pattern};

/// Inline, eager, segmented and rendezvous sizes.
const SIZES: [usize; 6] = [0, 8, 1000, 20_000, 300_000, 2 << 20];

#[test]
fn tagged_messages_arrive() {
    on_each_provider(|mut pair| {
        for bytes in SIZES {
            let tag = (1 << 47) + bytes as u64;
            let from = pair.near.region_with(&pattern(bytes), Access::Local);
            let into = pair.far.endpoint.allocate(bytes + 8, Access::Local).unwrap();
            assert_eq!(
                pair.far.endpoint.receive(tag, into.buffer(0..bytes + 8), 2).unwrap(),
                Posting::Accepted
            );
            pair.post(|endpoint, peer| endpoint.send(peer, tag, from.buffer(0..bytes), 1));
            pair.expect(&[Done { token: 1, bytes }], &[Done { token: 2, bytes }]);
            assert!(pair.far.contents(into, bytes + 8) == [pattern(bytes), vec![0; 8]].concat());
            pair.near.endpoint.deregister(from).unwrap();
            pair.far.endpoint.deregister(into).unwrap();
        }
        pair.close();
    });
}

#[test]
fn a_write_lands_at_its_offset_before_its_notice() {
    on_each_provider(|mut pair| {
        for bytes in SIZES.into_iter().skip(1) {
            let from = pair.near.region_with(&pattern(bytes), Access::Local);
            let into = pair.far.endpoint.allocate(bytes + 16, Access::RemoteWrite).unwrap();
            let to = Remote { address: into.remote().address + 8, ..into.remote() };
            if pair.near.endpoint.provider().limits().writes == Writes::WithNotice {
                pair.post(|endpoint, peer| {
                    endpoint.write_with_notice(peer, from.buffer(0..bytes), to, u32::MAX, 1)
                });
                pair.expect(&[Done { token: 1, bytes }], &[Landed(u32::MAX)]);
            } else {
                assert_eq!(pair.far.endpoint.receive(9, into.buffer(0..0), 3).unwrap(), Posting::Accepted);
                pair.post(|endpoint, peer| endpoint.write(peer, from.buffer(0..bytes), to, 1));
                pair.expect(&[Done { token: 1, bytes }], &[]);
                pair.post(|endpoint, peer| endpoint.send(peer, 9, from.buffer(0..0), 2));
                pair.expect(&[Done { token: 2, bytes: 0 }], &[Done { token: 3, bytes: 0 }]);
            }
            assert!(pair.far.contents(into, bytes + 16) == [vec![0; 8], pattern(bytes), vec![0; 8]].concat());
        }
        pair.close();
    });
}

#[test]
fn a_read_returns_what_was_written() {
    on_each_provider(|mut pair| {
        for bytes in SIZES.into_iter().skip(1) {
            let from = pair.near.region_with(&pattern(bytes), Access::Local);
            let into = pair.near.endpoint.allocate(bytes, Access::Local).unwrap();
            let remote = pair.far.endpoint.allocate(bytes, Access::RemoteReadWrite).unwrap().remote();
            pair.post(|endpoint, peer| endpoint.write(peer, from.buffer(0..bytes), remote, 1));
            pair.expect(&[Done { token: 1, bytes }], &[]);
            pair.post(|endpoint, peer| endpoint.read(peer, into.buffer(0..bytes), remote, 2));
            pair.expect(&[Done { token: 2, bytes }], &[]);
            assert!(pair.near.contents(into, bytes) == pattern(bytes));
        }
        pair.close();
    });
}

/// There the peer does the copying, whenever it next polls.
#[test]
fn on_shm_the_buffer_of_an_unfinished_read_outlives_its_endpoint() {
    const BYTES: usize = 1 << 20;
    let mut pair = Pair::open(&choose("shm").unwrap());
    let from = pair.far.region_with(&pattern(BYTES), Access::RemoteReadWrite).remote();
    let into = pair.near.endpoint.allocate(BYTES, Access::Local).unwrap().buffer(0..BYTES);
    pair.post(|endpoint, peer| endpoint.read(peer, into, from, 1));
    let error = pair.near.endpoint.close().unwrap_err().to_string();
    assert!(error.contains("let reads complete first"), "{error}");
}

/// The sender fills the connection, then goes off to compute.
#[test]
fn a_send_that_is_done_arrives_without_its_sender() {
    const BYTES: usize = 4000;
    on_each_provider(|mut pair| {
        let from = pair.near.region_with(&pattern(BYTES), Access::Local);
        let into = pair.far.endpoint.allocate(BYTES, Access::Local).unwrap().buffer(0..BYTES);
        assert_eq!(pair.far.endpoint.receive(0, into, 0).unwrap(), Posting::Accepted);
        pair.post(|endpoint, peer| endpoint.send(peer, 0, from.buffer(0..BYTES), 0));
        pair.expect(&[Done { token: 0, bytes: BYTES }], &[Done { token: 0, bytes: BYTES }]);

        for _ in 0..4000 {
            let _ = pair.near.endpoint.send(pair.near.peer, 0, from.buffer(0..BYTES), 0).unwrap();
            pair.near.poll().unwrap();
        }
        let (started, mut posted) = (Instant::now(), 0);
        while pair.far.seen.len() < pair.near.seen.len() {
            assert!(
                started.elapsed() < PATIENCE,
                "{} of {} arrived",
                pair.far.seen.len(),
                pair.near.seen.len()
            );
            while posted < pair.near.seen.len()
                && pair.far.endpoint.receive(0, into, 0).unwrap() == Posting::Accepted
            {
                posted += 1;
            }
            pair.far.poll().unwrap();
        }
        pair.close();
    });
}

#[test]
fn receives_stop_at_the_limit_and_closing_takes_them_back() {
    on_each_provider(|mut pair| {
        let endpoint = &mut pair.near.endpoint;
        let into = endpoint.allocate(8, Access::Local).unwrap().buffer(0..8);
        let accepted =
            (0..).take_while(|&tag| endpoint.receive(tag, into, tag).unwrap() == Posting::Accepted).count();
        assert_eq!(accepted, endpoint.provider().limits().max_receives);
        pair.close();
    });
}

/// The peer goes on writing to a region of an endpoint that has been given up.
#[test]
fn nothing_lands_in_an_abandoned_endpoint() {
    const BYTES: usize = 4 << 20;
    on_each_provider(|mut pair| {
        let mut memory = vec![0_u8; BYTES];
        let start = memory.as_mut_ptr();
        // SAFETY: the memory is left alone until the endpoint is gone.
        let to = unsafe { pair.far.endpoint.register(start, BYTES, Access::RemoteWrite) }.unwrap().remote();
        let from = pair.near.region_with(&vec![1; BYTES], Access::Local);
        (0..4).for_each(|token| {
            pair.post(|endpoint, peer| endpoint.write(peer, from.buffer(0..BYTES), to, token))
        });
        let Pair { mut near, far } = pair;
        far.endpoint.abandon().unwrap();
        memory.fill(2);
        let _ = near.endpoint.write(near.peer, from.buffer(0..BYTES), to, 4);
        for _ in 0..100 {
            let _ = near.poll();
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(std::hint::black_box(&memory).iter().all(|byte| *byte == 2));
        near.endpoint.abandon().unwrap();
    });
}

/// A cached registration would go on using the old pages.
#[test]
fn memory_that_is_remapped_and_registered_again_has_its_new_contents() {
    const BYTES: usize = 1 << 20;
    on_each_provider(|mut pair| {
        let mut mapping = MmapMut::map_anon(BYTES).unwrap();
        let into = pair.far.endpoint.allocate(BYTES, Access::Local).unwrap();
        for round in 1..4 {
            replace_pages(&mut mapping);
            mapping.fill(round);
            // SAFETY: the mapping is left alone until it is deregistered.
            let from =
                unsafe { pair.near.endpoint.register(mapping.as_mut_ptr(), BYTES, Access::Source) }.unwrap();
            assert_eq!(pair.far.endpoint.receive(0, into.buffer(0..BYTES), 0).unwrap(), Posting::Accepted);
            pair.post(|endpoint, peer| endpoint.send(peer, 0, from.buffer(0..BYTES), 0));
            pair.expect(&[Done { token: 0, bytes: BYTES }], &[Done { token: 0, bytes: BYTES }]);
            assert!(pair.far.contents(into, BYTES) == [round; BYTES], "old pages in round {round}");
            pair.near.endpoint.deregister(from).unwrap();
        }
        pair.close();
    });
}
