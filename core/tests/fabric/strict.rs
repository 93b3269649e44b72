//! The collectives under the strict layer, which aborts the process on any broken duty.

use std::sync::{Mutex, mpsc};

use fabcoll::{Op, Protocol, Result};

use crate::collectives::{ranks_on, run_all};
use crate::pair::PATIENCE;

const PROFILES: [&str; 8] = ["cxi", "efa", "psm3", "opx", "verbs;ofi_rxm", "ucx", "lnx", "cramped"];

/// Each profile with one seed, or with as many as `FABRIC_TEST_SEEDS` says.
fn profiles_and_seeds() -> impl Iterator<Item = (&'static str, usize)> {
    let rounds = std::env::var("FABRIC_TEST_SEEDS").map_or(1, |rounds| rounds.parse().unwrap());
    PROFILES.into_iter().cycle().zip(0..rounds * PROFILES.len())
}

fn errors_of(outcomes: Vec<Result<()>>) -> Vec<String> {
    outcomes.into_iter().map(|outcome| outcome.unwrap_err().to_string()).collect()
}

#[test]
fn the_collectives_meet_every_providers_duties() {
    for (profile, seed) in profiles_and_seeds() {
        for protocol in [Protocol::Tagged, Protocol::Write, Protocol::Auto] {
            if protocol != Protocol::Write || !["ucx", "lnx"].contains(&profile) {
                ranks_on(&format!("strict:{profile}:{seed}"), protocol).run(|world| run_all(world, protocol));
            }
        }
    }
}

/// Pinning costs more than copying, and an adapter that matches tags is slow to open a region to writes.
#[test]
fn ordinary_buffers_are_not_pinned_for_a_call_and_only_verbs_writes_them() {
    const CALLS: u64 = 24;
    for profile in ["cxi", "efa", "psm3", "opx", "verbs;ofi_rxm"] {
        ranks_on(&format!("strict:{profile}:0"), Protocol::Auto).run(|world| {
            let mut buffer = vec![world.rank(); 1 << 17];
            let mut calls =
                || (0..CALLS).try_for_each(|_| world.bcast(&mut buffer, 0)).map(|()| world.counters());
            // The pools register memory as they grow, by as much as the timing puts in flight at once.
            let (warm, counters) = (calls()?, calls()?);
            assert!(counters.registrations - warm.registrations < CALLS / 4, "{warm:?}, then {counters:?}");
            assert!(buffer.iter().all(|value| *value == 0));
            let mut written = [counters.written_bytes];
            world.allreduce_in_place(&mut written, Op::Sum)?;
            assert_eq!(written[0] > 0, profile == "verbs;ofi_rxm");
            Ok(())
        });
    }
}

#[test]
fn forcing_writes_without_rma_names_the_setting() {
    for message in errors_of(ranks_on("strict:lnx:0", Protocol::Write).try_run(|world| world.barrier())) {
        assert!(message.contains("set FABCOLL_PROTOCOL to auto or tagged"), "{message}");
    }
}

/// The teardown that follows has operations in flight, and must still close in order.
#[test]
fn a_failed_operation_fails_every_rank() {
    for (profile, seed) in profiles_and_seeds() {
        for failing_completion in [1 + seed % 20, 40 + 17 * seed % 160] {
            let ranks = ranks_on(&format!("strict:{profile}:{seed}:{failing_completion}"), Protocol::Auto);
            let messages = errors_of(ranks.try_run(|world| run_all(world, Protocol::Auto)));
            assert!(messages.iter().any(|message| message.contains("Input/output error")), "{messages:?}");
        }
    }
}

#[test]
fn a_lost_packet_is_sent_again_while_its_sender_computes() {
    let (arrived, arrivals) = mpsc::channel();
    let arrivals = Mutex::new(arrivals);
    ranks_on("strict:opx:0", Protocol::Auto).run(|world| {
        let mut value = [world.rank() + 7];
        world.bcast(&mut value, 3)?;
        arrived.send(value).unwrap();
        if world.rank() == 3 {
            (0..4).for_each(|_| assert_eq!(arrivals.lock().unwrap().recv_timeout(PATIENCE), Ok([10])));
        }
        Ok(())
    });
}
