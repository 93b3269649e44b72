//! A job that fails or closes at an awkward moment gives no wrong result, and leaves no rank waiting.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fabcoll::testing::Ranks;
use fabcoll::{Config, ErrorKind, Result, UserOp, call, raw};

/// Whether `is_met` came true within a minute.
fn eventually(mut is_met: impl FnMut() -> bool) -> bool {
    (0..60_000).any(|_| {
        is_met() || {
            sleep(Duration::from_millis(1));
            false
        }
    })
}

fn kinds<T>(results: Vec<Result<T>>) -> Vec<Option<ErrorKind>> {
    results.into_iter().map(|result| Some(result.err()?.kind())).collect()
}

/// In a chain, rank 1 reads rank 0's shared buffer where it lies, and sends the result to another node.
/// Returns how many bytes it sent.
fn sent_on_from_a_lent_buffer(lender_fails: bool) -> u64 {
    const ELEMENTS: usize = 9000;
    let mut config = Config::from_env().unwrap();
    config.algorithm = "scan=chain".parse().unwrap();
    config.segment = Some(size_of::<[u32; ELEMENTS]>());
    let (is_reading, may_go_on) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (announce, gate) = (is_reading.clone(), may_go_on.clone());
    let slow_sum = UserOp::ordered(move |left: u32, right: u32| {
        announce.store(true, SeqCst);
        assert!(eventually(|| gate.load(SeqCst)));
        left + right
    });
    let sent = OnceLock::new();
    let results = Ranks::new("2+1").config(config).try_run(|world| {
        let (input, mut output) = (world.alloc::<u32>(ELEMENTS)?, world.alloc::<u32>(ELEMENTS)?);
        let outcome = world.scope(|scope| {
            let mut request = scope.start(call::scan(&input[..], &mut output[..], &slow_sum))?;
            if world.rank() == 0 {
                assert!(eventually(|| request.test() | is_reading.load(SeqCst)));
                // Unless it has failed, a lender waits for its reader.
                assert!(!request.test(), "the buffer was not lent");
                lender_fails.then(|| raw::reject(world, "the lender gives up"));
                may_go_on.store(true, SeqCst);
            }
            Ok(request.wait().map(drop)?)
        });
        if world.rank() == 1 {
            sent.get_or_init(|| world.counters().tagged_bytes + world.counters().written_bytes);
        }
        outcome
    });
    assert!(results.iter().all(|result| result.is_err() == lender_fails), "{results:?}");
    sent.into_inner().unwrap()
}

/// The lender has its buffer back by then, and may have changed it under the read.
#[test]
fn what_was_read_from_a_lender_that_has_failed_is_not_sent_on() {
    assert_eq!([false, true].map(sent_on_from_a_lent_buffer), [36_000, 0]);
}

#[test]
fn a_panic_in_the_engine_fails_the_job() {
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    let ranks = Ranks::new("1+1").in_memory(0).behind(|rank| {
        assert!(rank == 1 || !IS_ARMED.swap(false, SeqCst), "a pretended bug");
        true
    });
    for is_left_to_the_watchdog in [false, true] {
        let results = ranks.try_run(|world| {
            if world.rank() == 1 {
                assert!(eventually(|| raw::check_peers(world).is_err()));
                return world.barrier();
            }
            let request = world.start(call::barrier())?;
            IS_ARMED.store(true, SeqCst);
            assert!(!is_left_to_the_watchdog || eventually(|| raw::check_peers(world).is_err()));
            Ok(request.wait()?)
        });
        assert_eq!(kinds(results), [Some(ErrorKind::Internal), Some(ErrorKind::PeerFailed)]);
    }
}

/// Unwinding would free the buffers of a call that is still open.
#[test]
fn a_panic_while_a_call_waits_fails_the_job() {
    let results = Ranks::new(2).try_run(|world| {
        match world.rank() {
            0 => raw::set_idle_hook(world, || panic!("a pretended bug")),
            _ => assert!(eventually(|| raw::check_peers(world).is_err())),
        }
        world.barrier()
    });
    assert_eq!(kinds(results), [Some(ErrorKind::Internal), Some(ErrorKind::PeerFailed)]);
}

/// Each rank takes itself for the root, so that only a message which nobody wants shows the disagreement.
#[test]
fn closing_waits_for_a_message_that_is_still_in_the_fabric() {
    static LAST_SENT: Mutex<Option<Instant>> = Mutex::new(None);
    let ranks = Ranks::new("1+1").in_memory(0).behind(|_| {
        LAST_SENT.lock().unwrap().is_some_and(|sent| sent.elapsed() > Duration::from_millis(500))
    });
    let senders = AtomicUsize::new(0);
    let results = ranks.try_run(|world| {
        world.bcast(&mut [1_u8], world.rank()).unwrap();
        if senders.fetch_add(1, SeqCst) == 1 {
            *LAST_SENT.lock().unwrap() = Some(Instant::now());
        }
        Ok(())
    });
    for result in results {
        assert!(result.unwrap_err().to_string().contains("ranks differ in root"));
    }
}

/// No news of a failure reaches a rank inside its host MPI's allgather.
#[test]
fn a_failed_rank_still_joins_the_allgather_that_makes_a_communicator() {
    let blocks = [OnceLock::<Vec<u8>>::new(), OnceLock::new()];
    let results = Ranks::new(2).try_run(|world| {
        if world.rank() == 1 {
            assert!(eventually(|| blocks[0].get().is_some()));
            raw::reject(world, "it gives up");
        }
        let made = raw::communicator_of(world, 2, |mine, all| {
            blocks[world.rank()].get_or_init(|| mine.to_vec());
            assert!(eventually(|| blocks.iter().all(|block| block.get().is_some())), "a rank stayed away");
            all.copy_from_slice(&blocks.each_ref().map(|block| block.wait().as_slice()).concat());
            Ok(())
        });
        made.map(drop)
    });
    assert_eq!(results[0].as_ref().unwrap_err().rank(), Some(1));
    assert_eq!(kinds(results), [Some(ErrorKind::PeerFailed), Some(ErrorKind::InvalidArgument)]);
}
