//! What a job that does not close leaves of its report and its trace.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use fabcoll::testing::Ranks;
use fabcoll::{Communicator, Op, Result};
use serde_json::Value;

use crate::observing::{scratch_file, take_json};

struct Remains {
    statuses: Vec<ExitStatus>,
    printed: String,
    report: Value,
    /// How many ranks' calls the trace has.
    tracks: usize,
}

/// Runs `body` on 2+1 ranks, with this `handler` for SIGTERM, and signals some ranks once rank 0 has said "ready".
fn remains(
    name: &str,
    handler: Option<extern "C" fn(c_int)>,
    (ranks, signal): (&[usize], c_int),
    body: fn(&Communicator) -> Result<()>,
) -> Option<Remains> {
    let [report, trace] = ["report", "trace"].map(|kind| scratch_file(&format!("{name}-{kind}")));
    let [report_name, trace_name] = [&report, &trace].map(|path| path.to_str().unwrap());
    let variables =
        [("FABCOLL_REPORT", "1"), ("FABCOLL_REPORT_JSON", report_name), ("FABCOLL_TRACE", trace_name)];
    let mut processes = Ranks::new("2+1").spawn(&variables, |_, config| {
        // SAFETY: the handlers only store a flag or end the process.
        handler.inspect(|handler| _ = unsafe { libc::signal(libc::SIGTERM, *handler as libc::sighandler_t) });
        let world = fabcoll::init_with(config)?;
        world.allreduce_in_place(&mut [1], Op::Sum)?;
        world.barrier()?;
        body(&world)?;
        world.close()
    })?;
    processes.await_output(0, "ready");
    ranks.iter().for_each(|rank| processes.signal(*rank, signal));
    let statuses = (0..3).map(|rank| processes.wait(rank)).collect();
    let trace = take_json(&trace);
    let calls = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "call");
    let tracks = std::collections::BTreeSet::from_iter(calls.map(|event| event["pid"].as_u64())).len();
    Some(Remains { statuses, printed: processes.output(0), report: take_json(&report), tracks })
}

fn barriers(world: &Communicator) -> Result<()> {
    println!("ready");
    loop {
        world.barrier()?;
    }
}

const TERMINATE_ALL: (&[usize], c_int) = (&[0, 1, 2], libc::SIGTERM);

#[test]
fn sigterm_leaves_every_ranks_part_and_still_ends_the_ranks() {
    let Some(remains) = remains("sigterm", None, TERMINATE_ALL, barriers) else { return };
    let Remains { statuses, printed, report, tracks } = remains;
    assert!(statuses.iter().all(|status| status.signal() == Some(libc::SIGTERM)), "{statuses:?} {printed}");
    assert!(printed.contains("fabcoll: allreduce handled=1 passed=0"), "{printed}");
    assert!(printed.contains("a signal ended the job; this report covers 3 of its ranks"), "{printed}");
    assert_eq!((report["ending"].as_str(), tracks), (Some("signalled"), 3));
}

#[test]
fn a_program_that_handles_sigterm_goes_on_and_closes() {
    static MUST_STOP: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop_soon(_: c_int) {
        MUST_STOP.store(true, SeqCst);
    }
    let body = |world: &Communicator| {
        println!("ready");
        let mut stops = [0];
        while stops == [0] {
            world.allreduce(&[u8::from(MUST_STOP.load(SeqCst))], &mut stops, Op::Min)?;
        }
        Ok(())
    };
    let Some(remains) = remains("handled", Some(stop_soon), TERMINATE_ALL, body) else { return };
    assert!(remains.statuses.iter().all(ExitStatus::success), "{}", remains.printed);
    assert_eq!((remains.report["ending"].as_str(), remains.tracks), (Some("closed"), 3));
}

extern "C" fn leave(_: c_int) {
    // SAFETY: programs do this, although a handler may not.
    unsafe { libc::exit(7) }
}

#[test]
fn a_handler_that_exits_from_within_a_call_leaves_a_report() {
    let Some(remains) = remains("exits-in-call", Some(leave), TERMINATE_ALL, barriers) else { return };
    assert_eq!(remains.statuses[0].code(), Some(7), "{}", remains.printed);
    assert_eq!(remains.report["ending"], "signalled", "{}", remains.printed);
}

#[test]
fn a_handler_that_exits_keeps_its_status_and_leaves_a_report() {
    let body = |_: &Communicator| {
        println!("ready");
        loop {
            std::thread::sleep(Duration::from_secs(1));
        }
    };
    let Some(remains) = remains("exits", Some(leave), TERMINATE_ALL, body) else { return };
    assert!(remains.statuses.iter().all(|status| status.code() == Some(7)), "{:?}", remains.statuses);
    assert_eq!((remains.report["ending"].as_str(), remains.tracks), (Some("signalled"), 3));
}

#[test]
fn sigkill_leaves_files_that_open() {
    let Some(remains) = remains("sigkill", None, (&[0, 1, 2], libc::SIGKILL), barriers) else { return };
    assert_eq!(remains.report["ending"], "running");
}

#[test]
fn a_death_leaves_the_part_of_rank_0() {
    let Some(remains) = remains("death", None, (&[2], libc::SIGKILL), barriers) else { return };
    assert!(remains.printed.contains("fabcoll: the job failed; this report covers "), "{}", remains.printed);
    assert!(remains.report["ending"] == "failed" && remains.tracks >= 1);
}
