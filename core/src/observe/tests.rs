use fabcoll_algorithms::Algorithm;

use super::ledger::Timed;
use super::tally::{Handling, TimedCall};
use super::*;
use crate::Collective::{Allreduce, Bcast};

const MILLISECOND: Duration = Duration::from_millis(1);

/// A rank of a job that has run for a second.
fn findings(rank: usize, fill: impl FnOnce(&mut Records, &mut Ledger)) -> Findings {
    let (mut records, mut ledger) = (Records::new(Instant::now(), None), Ledger::new());
    fill(&mut records, &mut ledger);
    let findings = Findings::of_rank(rank, &[format!("mlx5_{rank}")], &records, &ledger);
    Findings { start_up: 20 * MILLISECOND, wall: 1000 * MILLISECOND, ..findings }
}

fn text(setting: &Setting, first: Findings, others: impl IntoIterator<Item = Findings>) -> String {
    let mut all = first.clone();
    others.into_iter().for_each(|other| all.merge(other));
    let summary = Summary::new(setting, Ending::Closed, &all, &|_| "n1");
    report::text(&summary, &summary::functions(&first.kinds, 1)).replace("fabcoll: ", "")
}

#[test]
fn each_function_has_a_line_each_route_a_row_and_the_job_its_shares() {
    let ring = Algorithm::all(Allreduce).find(|algorithm| algorithm.to_string() == "ring");
    let rank = |rank, waits: u32| {
        findings(rank, |records, ledger| {
            let now = Instant::now();
            for (bytes, idle) in
                [(1 << 20, Duration::ZERO), (1 << 20, waits * MILLISECOND), (4 << 20, Duration::ZERO)]
            {
                let time = 10 * MILLISECOND + idle;
                records.tally.add(
                    (Allreduce, "allreduce"),
                    Handling::Handled(ring),
                    TimedCall { name: None, bytes, time, idle },
                );
                records.presence.enter(now);
                records.presence.leave(now + time, false);
                records.idle += idle;
            }
            if rank == 1 {
                let call = TimedCall { name: None, bytes: 8, time: 40 * MILLISECOND, idle: Duration::ZERO };
                ledger.passed.add((Bcast, "ibcast"), Handling::Passed("intercommunicator"), call);
            }
        })
    };
    let setting = Setting { ranks: 2, nodes: 2, provider: Some("verbs".into()), ..Setting::default() };
    let expected = "\
ibcast handled=0 passed=0 in 0.00 ns
          1 x 8 B                   20.0 ms  passed on by other ranks: intercommunicator
  all ranks: 1 call, 1 passed on, 20.0 ms a rank
allreduce handled=3 passed=0 in 130 ms
          3 x 1 MiB to 4 MiB         130 ms  ring
  all ranks: 6 calls, 0 passed on, 80.0 ms a rank
2 ranks on 2 nodes, provider verbs on mlx5_0 (1 rank), mlx5_1 (1 rank)
wall time                   1.00 s         after 20.0 ms of start-up
in collectives              100 ms  10.0%  on average
  waiting for late ranks   50.0 ms   5.0%
  moving data              30.0 ms   3.0%
  passed on                20.0 ms   2.0%  and more, in waits for the host's requests
  least: rank 1 on n1 (70.0 ms); most: rank 0 on n1 (130 ms)
";
    assert_eq!(text(&setting, rank(0, 100), [rank(1, 0)]), expected);
}

#[test]
fn only_a_function_that_clearly_loses_is_advised_to_be_skipped() {
    let raced = findings(0, |_, ledger| {
        let timed = |fabcoll, host, noise| Timed { calls: 100, fabcoll, host, noise };
        ledger.verdicts = [402, 0, 0];
        ledger.timed.extend([
            ("allreduce", timed(0.1, 0.3, 0.01)),
            ("bcast", timed(0.2, 0.15, 0.005)),
            ("gather", timed(0.2, 0.15, 0.04)),
            ("scan", timed(0.102, 0.1, 0.0)),
        ]);
    });
    let setting = Setting { crosschecks: true, skipped: vec!["alltoall".into()], ..Setting::default() };
    let text = text(&setting, raced, []);
    let expected = "\
crosscheck compared=402 differed=0 undecided=0
from a common start          calls   fabcoll      host  speed-up
  allreduce                    100    100 ms    300 ms      3.00
  bcast                        100    200 ms    150 ms      0.75
  gather                       100    200 ms    150 ms      0.75  within the noise
  scan                         100    102 ms    100 ms      0.98
  non-blocking, persistent       2  not timed
time saved: 98.0 ms +- 83.1 ms a rank, which is 8.9% of a run without fabcoll; start-up took 20.0 ms
advice: set FABCOLL_MPI_SKIP=alltoall,bcast to gain 50.0 ms
";
    assert!(text.ends_with(expected), "{text}");
}
