//! `FABCOLL_REPORT`, `FABCOLL_REPORT_JSON` and `FABCOLL_TRACE`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fabcoll::testing::Ranks;
use fabcoll::{Collective, Communicator, Config, ErrorKind, Op, Result, call, raw};
use serde_json::Value;

/// What each rank prints in a job with these variables.
fn outputs(
    layout: &str,
    variables: &[(&str, &str)],
    body: fn(&Communicator) -> Result<()>,
) -> Option<[String; 2]> {
    let mut processes = Ranks::new(layout).spawn(variables, |_, config| {
        let world = fabcoll::init_with(config)?;
        body(&world)?;
        world.close()
    })?;
    processes.expect_success();
    Some([0, 1].map(|rank| processes.output(rank)))
}

/// Without the prefix, and with single spaces.
fn lines(report: &str) -> Vec<String> {
    let words = report.lines().map(|line| line.strip_prefix("fabcoll: ").unwrap().split_whitespace());
    words.map(|words| Vec::from_iter(words).join(" ")).collect()
}

fn mixed_calls(world: &Communicator) -> Result<()> {
    world.allreduce_in_place(&mut [1.0_f64], Op::Sum)?;
    world.start(call::allreduce_in_place(vec![1_u8; 1 << 20], Op::Max))?.wait()?;
    world.bcast::<u8>(&mut [], 0)?;
    raw::note_passed(Collective::Allreduce, "allreduce", "intercommunicator", 64, Duration::from_secs(500));
    Ok(())
}

#[test]
fn rank_0_reports_each_collective_with_its_sizes_and_routes() {
    let variables = [("FABCOLL_REPORT", "1"), ("FABCOLL_ALGORITHM", "allreduce=ring")];
    let Some([first, second]) = outputs("2+1", &variables, mixed_calls) else { return };
    let lines = Vec::from_iter(
        lines(&first)
            .into_iter()
            .filter(|line| !line.starts_with("waited") && !line.starts_with("all ranks")),
    );
    let expected = [
        ("bcast handled=1 passed=0 in ", "s"),
        ("1 x 0 B ", " nothing to move"),
        ("allreduce handled=2 passed=1 in 5", " s"),
        ("2 x 8 B to 1 MiB ", " ring"),
        ("1 x 64 B 500 s ", "passed on: intercommunicator"),
    ];
    assert!(lines[expected.len()].starts_with("3 ranks on 2 nodes, provider "), "{first}");
    for (line, (start, end)) in lines.iter().zip(expected) {
        assert!(line.starts_with(start) && line.ends_with(end), "{first}");
    }
    assert_eq!(second, "");
}

#[test]
fn nothing_is_printed_unless_asked_for() {
    let Some(outputs) = outputs("2", &[], mixed_calls) else { return };
    assert_eq!(outputs, ["", ""]);
}

#[test]
fn the_report_names_the_late_rank_by_its_number_in_the_job() {
    let variables = [("FABCOLL_REPORT", "1"), ("FABCOLL_ALGORITHM", "allreduce=ring")];
    let body = |world: &Communicator| {
        let backwards = world.split(Some(0), -(world.rank() as i64))?.unwrap();
        // The first call also opens connections, which takes a while.
        world.alltoall_in_place(&mut [0_u8; 5])?;
        world.barrier()?;
        if world.rank() == 3 {
            std::thread::sleep(Duration::from_millis(1500));
        }
        backwards.allreduce_in_place(&mut [1; 100], Op::Sum)
    };
    let Some([report, _]) = outputs("3+2", &variables, body) else { return };
    let mut lines = lines(&report).into_iter().skip_while(|line| !line.starts_with("allreduce"));
    assert!(lines.nth(3).unwrap().starts_with("waited for most: rank 3 on "), "{report}");
}

fn traced(layout: &str, path: &Path) -> Ranks {
    let mut config = Config::default();
    (config.trace, config.segment) = (Some(path.into()), Some(1024));
    config.algorithm = "bcast=chain(1)".parse().unwrap();
    Ranks::new(layout).config(config)
}

pub fn scratch_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}.json", std::process::id()))
}

pub fn take_json(path: &Path) -> Value {
    let json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    std::fs::remove_file(path).unwrap();
    json
}

#[test]
fn the_json_report_covers_every_rank_and_tells_waiting_from_moving() {
    const LATE: Duration = Duration::from_secs(2);
    let (path, mut config) = (scratch_file("report"), Config::default());
    config.report_json = Some(path.clone());
    Ranks::new("6+5").config(config).in_memory(1).run(|world| {
        let without_rank_0 = world.split((world.rank() > 0).then_some(0), 0)?;
        without_rank_0.map_or(Ok(()), |others| others.bcast(&mut [0_u8; 100], 0))?;
        world.allreduce_in_place(&mut [1], Op::Sum)?;
        if world.rank() == 7 {
            std::thread::sleep(LATE);
        }
        world.allreduce_in_place(&mut [1], Op::Sum)
    });
    let report = take_json(&path);
    let heading =
        ["version", "ending", "ranks", "ranks_reporting", "nodes"].map(|key| report[key].to_string());
    assert_eq!(heading, ["1", "\"closed\"", "11", "11", "2"]);
    let function =
        |name| report["functions"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!([&function("bcast")["handled"], &function("allreduce")["handled"]], [10, 22]);
    let [time, waiting, moving] =
        ["time", "waiting", "moving"].map(|key| report["collectives"][key].as_f64().unwrap());
    assert!((time - waiting - moving).abs() < 1e-6 && time < report["wall"].as_f64().unwrap(), "{report:#}");
    assert!(waiting > LATE.as_secs_f64() / 2.0 && waiting > moving, "{report:#}");
    assert_eq!(report["collectives"]["least"]["rank"], 7, "{report:#}");
}

/// In nanoseconds.
fn span(event: &Value) -> [u64; 2] {
    let [start, length] = ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1e3).round() as u64);
    [start, start + length]
}

#[test]
fn a_trace_has_each_ranks_calls_around_their_segments() {
    let path = scratch_file("calls");
    // Enough ranks that some tracks reach rank 0 through another rank.
    traced("6+5", &path).in_memory(1).run(|world| {
        let first = world.start(call::bcast(vec![0_u8; 5000], 0))?;
        world.barrier()?;
        Ok(first.wait().map(drop)?)
    });
    let trace = take_json(&path);
    for rank in 0..11 {
        let track = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["pid"] == rank + 1);
        let title = &track.clone().find(|event| event["name"] == "process_name").unwrap()["args"]["name"];
        assert!(title.as_str().unwrap().starts_with(&format!("rank {rank} (")));
        let of = |kind, call| {
            Vec::from_iter(track.clone().filter(|e| e["cat"] == kind && e["args"]["call"] == call))
        };
        let (bcast, barrier) = (of("call", 0)[0], of("call", 1)[0]);
        assert_eq!(
            [&bcast["name"], &barrier["name"], &bcast["args"]["algorithm"]],
            ["bcast", "barrier", "chain(1)"]
        );
        assert_eq!(bcast["args"]["bytes"], 5000);
        let segments = of("segment", 0);
        assert_eq!(segments.len(), 5);
        let [start, end] = span(bcast);
        assert!(segments.into_iter().map(span).all(|[from, to]| start <= from && to <= end));
    }
}

#[test]
fn a_trace_has_a_message_at_both_its_ends() {
    let path = scratch_file("message");
    traced("2", &path).run(|world| match world.rank() {
        0 => world.send(&[0_u8; 300], 1),
        _ => world.recv(&mut [0_u8; 300], 0),
    });
    let trace = take_json(&path);
    let messages =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "sendrecv");
    let ends = messages.filter(|event| event["cat"] == "call" && event["args"]["bytes"] == 300);
    assert_eq!(Vec::from_iter(ends.map(|event| &event["pid"])), [1, 2]);
}

#[test]
fn a_trace_that_cannot_be_created_fails_the_start() {
    let results = traced("3", &scratch_file("missing").join("trace.json")).try_run(|_| Ok(()));
    assert_eq!(results[0].as_ref().unwrap_err().kind(), ErrorKind::Config);
    for result in results {
        assert!(result.unwrap_err().to_string().contains("FABCOLL_TRACE: cannot create"));
    }
}

#[test]
fn a_full_disk_loses_the_trace_but_not_the_job() {
    let Some([first, _]) = outputs("2", &[("FABCOLL_TRACE", "/dev/full")], mixed_calls) else { return };
    assert!(first.contains("write the trace /dev/full"), "{first}");
}
