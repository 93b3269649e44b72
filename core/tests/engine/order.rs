//! The order in which a rank posts what is ready at once.

use std::sync::{Barrier, Mutex};
use std::time::{Duration, Instant};

use fabcoll::testing::Posted;
use fabcoll::{Op, Protocol, Result, call};

use crate::{MIB, ranks_with};

/// The late rank starts its call and leaves it alone, with more data than a socket takes. A CTS behind
/// that data would never reach the early rank.
#[test]
fn a_late_rank_sends_its_cts_and_then_its_data_as_it_starts() {
    const BYTES: usize = 32 * MIB;
    let ranks = ranks_with("1+1", |config| {
        config.algorithm = "allreduce=exchange".parse().unwrap();
        (config.protocol, config.segment) = (Protocol::Tagged, Some(BYTES));
    });
    let meeting = Barrier::new(2);
    let in_time = ranks.run(|world| {
        let start = || world.start(call::allreduce(vec![1_u8; BYTES], vec![0; BYTES], Op::Sum));
        let has_sent = || world.counters().tagged_bytes >= BYTES as u64;
        let other = world.dup()?;
        other.barrier()?;
        let early = (world.rank() == 0).then(start).transpose()?;
        // Rank 0's CTS comes before its part of this barrier.
        other.barrier()?;
        let mut request = early.map_or_else(start, Ok)?;
        meeting.wait();
        let limit = Instant::now() + Duration::from_secs(30);
        while world.rank() == 0 && !has_sent() && Instant::now() < limit {
            request.test();
        }
        let in_time = has_sent();
        meeting.wait();
        request.wait()?;
        Ok(in_time)
    });
    assert_eq!(in_time, [true; 2]);
}

/// On this wire, 60 kB are direct, 600 kB are offloaded and 2 MB wait for a CTS. Now and then a refused packet holds a send back.
#[test]
fn a_receive_is_posted_ahead_of_the_send_beside_it_unless_it_is_offloaded() {
    static POSTED: Mutex<Vec<Posted>> = Mutex::new(Vec::new());
    let ranks =
        ranks_with("1+1", |config| (config.protocol, config.segment) = (Protocol::Tagged, Some(2 * MIB)));
    let ranks = ranks
        .in_memory(14)
        .observed_by(|rank, posted| POSTED.lock().unwrap().extend((rank == 0).then_some(posted)));
    let meeting = Barrier::new(2);
    let receives_first = ranks.run(|world| {
        let first_posted = |bytes| {
            let (own, mut all) = (vec![1_u8; bytes], vec![0; 2 * bytes]);
            world.barrier()?;
            meeting.wait();
            (world.rank() == 0).then(|| POSTED.lock().unwrap().clear());
            meeting.wait();
            world.allgather(&own, &mut all)?;
            let posted = POSTED.lock().unwrap().clone();
            assert!(world.rank() == 1 || posted.contains(&Posted::Receive), "{bytes} B are eager");
            Ok(posted[0])
        };
        let mostly = |bytes| {
            let firsts = (0..21).map(|_| first_posted(bytes)).collect::<Result<Vec<_>>>()?;
            Ok(firsts.iter().filter(|first| **first == Posted::Receive).count() > 10)
        };
        [60_000, 600_000, 2_000_000].into_iter().map(mostly).collect::<Result<Vec<_>>>()
    });
    assert_eq!(receives_first[0], [true, false, true]);
}
