//! The thread that advances open calls while the program is elsewhere.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fabcoll::testing::Ranks;
use fabcoll::{ErrorKind, Op, Protocol, UserOp, call};

use crate::{MIB, ranks_with};

#[track_caller]
fn eventually(mut is_so: impl FnMut() -> bool) {
    let since = Instant::now();
    while !is_so() {
        assert!(since.elapsed() < Duration::from_secs(60));
        sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_call_that_one_rank_has_only_started_ends_on_the_others() {
    for (layout, protocol) in [("2", Protocol::Auto), ("1+1", Protocol::Tagged), ("1+1", Protocol::Write)] {
        let finished = AtomicBool::new(false);
        ranks_with(layout, |config| config.protocol = protocol).run(|world| {
            let request = world.start(call::allreduce_in_place(vec![1_u32; MIB], Op::Sum))?;
            eventually(|| world.rank() == 1 || finished.load(SeqCst));
            assert!(request.wait()?.iter().all(|sum| *sum == 2));
            finished.store(true, SeqCst);
            Ok(())
        });
    }
}

#[test]
fn it_never_runs_the_programs_own_operator() {
    Ranks::new("1+1").run(|world| {
        let (program, strangers) = (thread::current().id(), Arc::new(AtomicUsize::new(0)));
        let count = strangers.clone();
        let add = UserOp::commutative(move |left: u32, right| {
            count.fetch_add(usize::from(thread::current().id() != program), SeqCst);
            left + right
        });
        for length in [1, 100_000] {
            let request = world.start(call::allreduce_in_place(vec![1; length], &add))?;
            sleep(Duration::from_millis(50));
            assert_eq!(request.wait()?, vec![2; length]);
        }
        assert_eq!(strangers.load(SeqCst), 0);
        Ok(())
    });
}

/// It would wait for the lock that its own thread holds.
#[test]
fn an_operator_that_calls_the_library_gets_an_error() {
    let errors = Ranks::new(2).run(|world| {
        let (other, errors) = (world.dup()?, Arc::new(Mutex::new(Vec::new())));
        let noted = errors.clone();
        let add = UserOp::commutative(move |left: u32, right| {
            noted.lock().unwrap().push(other.barrier().unwrap_err().kind());
            left + right
        });
        let mut sum = [1];
        world.allreduce_in_place(&mut sum, &add)?;
        assert_eq!(sum, [2]);
        Ok(errors.lock().unwrap().clone())
    });
    let errors = errors.concat();
    assert!(!errors.is_empty() && errors.iter().all(|kind| *kind == ErrorKind::InvalidArgument));
}

/// How often this process's watchdog has gone to sleep.
fn naps() -> String {
    let status = |task: std::fs::DirEntry| std::fs::read_to_string(task.path().join("status")).ok();
    let mut tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(status);
    let watchdog = tasks.find(|status| status.contains("fabcoll-watchdo")).unwrap();
    watchdog.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().to_owned()
}

#[test]
fn it_stops_ticking_when_nothing_is_open() {
    Ranks::new("1+1").run_processes(|world| {
        world.start(call::allreduce_in_place(vec![1_u32; MIB], Op::Sum))?.wait()?;
        eventually(|| {
            let before = naps();
            sleep(Duration::from_secs(1));
            naps() == before
        });
        Ok(())
    });
}
