//! `fabcoll explain`.

use std::path::Path;

use fabcoll::testing::Ranks;
use fabcoll::{Collective, Config, Op, raw};
use serde_json::Value;

use crate::{fabcoll, stderr, stdout};

fn explained(arguments: &str) -> Value {
    let output = fabcoll(&format!("explain {arguments} --json")).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", stderr(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn seconds(choice: &Value) -> f64 {
    choice["seconds"].as_f64().unwrap()
}

#[test]
fn the_table_shows_the_choice_the_bound_and_the_candidates() {
    let arguments = "allreduce --size 4M --nodes 64x32";
    let table = stdout(&fabcoll(&format!("explain {arguments} --all")).output().unwrap());
    let json = explained(arguments);
    let chosen = json["chosen"]["algorithm"].as_str().unwrap();
    assert!(table.starts_with("call         allreduce of 4 MiB, 2048 ranks on 64 nodes\n"), "{table}");
    assert!(table.contains(&format!("algorithm    {chosen}\n")) && table.contains(&format!("\n* {chosen} ")));
    // 1 us, and 63/64 of the vector twice at 100 Gbit/s.
    assert!(table.contains("lower bound  662 us\n"), "{table}");
    let rows = table.lines().skip_while(|line| !line.contains("candidate")).count() - 1;
    assert_eq!(rows, json["candidates"].as_array().unwrap().len());
}

#[test]
fn the_table_keeps_to_the_best_five_and_the_chosen_one() {
    let rows = |arguments: &str| {
        let table = stdout(&fabcoll(&format!("explain {arguments}")).output().unwrap());
        let rows = table.lines().skip_while(|line| !line.contains("candidate")).skip(1);
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
    };
    let call = "allreduce --size 4M --nodes 64x32";
    let (few, all) = (rows(call), rows(&format!("{call} --all")));
    assert_eq!(few[..5], all[..5]);
    assert_eq!(few[5..], [format!("and {} more, which --all shows", all.len() - 5)]);
    let forced = rows(&format!("{call} --algorithm ring"));
    assert!(forced.len() == 7 && forced[5].starts_with("* ring "), "{forced:?}");
    assert_eq!(rows("sendrecv --nodes 2"), rows("sendrecv --nodes 2 --all"));
}

#[test]
fn the_json_holds_the_cost_parameters() {
    let model = explained("barrier --nodes 2 --network tcp")["model"].take();
    assert_eq!(
        serde_json::from_value::<fabcoll_algorithms::Model>(model).unwrap(),
        fabcoll_algorithms::Model::tcp()
    );
}

#[test]
fn no_candidate_of_any_collective_beats_the_bound() {
    for (nodes, size) in [("1", "8"), ("7", "0"), ("3+2+1", "1M"), ("1024x2x64", "1K")] {
        for collective in Collective::ALL {
            let json = explained(&format!("{collective} --size {size} --nodes {nodes}"));
            let times = Vec::from_iter(json["candidates"].as_array().unwrap().iter().map(seconds));
            assert!(times.is_sorted() && times[0] >= json["lower_bound_seconds"].as_f64().unwrap(), "{json}");
        }
    }
}

#[test]
fn it_names_what_a_job_runs() {
    let counts = [1, 300, 70_000, 300_000];
    let choices = Ranks::new("2+3").config(Config::default()).run(|world| {
        let mut selector = raw::selector(world);
        selector.model = fabcoll_algorithms::Model::infiniband();
        raw::set_selector(world, selector);
        let choose = |count| {
            world.allreduce_in_place(&mut vec![1.0_f32; count], Op::Sum)?;
            Ok(raw::last_choice(world).unwrap())
        };
        counts.into_iter().map(choose).collect::<fabcoll::Result<Vec<_>>>()
    });
    for (count, choice) in counts.iter().zip(&choices[0]) {
        let chosen = &explained(&format!("allreduce --nodes 2+3 --size {}", 4 * count))["chosen"];
        assert_eq!(chosen["algorithm"], choice.algorithm.to_string());
        assert_eq!([&chosen["segment"], &chosen["window"]], [choice.segment, choice.window]);
    }
}

#[test]
fn settings_apply_as_in_a_job() {
    let mut command = fabcoll("explain Bcast --size 1m --nodes 4X2 --network TCP");
    let output = command.env("FABCOLL_ALGORITHM", "bcast=knomial(4)").env("FABCOLL_SEGMENT", "8K").output();
    let table = stdout(&output.unwrap());
    assert!(
        table.contains("parameters   tcp\nalgorithm    knomial(4), forced\nsegment      8 KiB,"),
        "{table}"
    );
}

#[test]
fn the_trace_is_the_simulated_call() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("explain {}.json", std::process::id()));
    let mut command = fabcoll("explain bcast --size 1M --nodes 6x1 --algorithm chain(1) --json --trace");
    let output = command.arg(&path).env("FABCOLL_SEGMENT", "64K").output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    let trace: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    std::fs::remove_file(path).unwrap();
    let of = |kind| trace["traceEvents"].as_array().unwrap().iter().filter(move |event| event["cat"] == kind);
    assert_eq!((of("call").count(), of("segment").count()), (6, 6 * 16));
    let longest = of("call").map(|call| call["dur"].as_f64().unwrap()).fold(0.0, f64::max);
    assert!((longest - 1e6 * json["simulated_seconds"].as_f64().unwrap()).abs() < 0.002);
}

#[test]
fn bad_questions_are_refused_with_the_cause() {
    let cases = [
        ("alreduce --nodes 4", "allreduce"),
        ("bcast --nodes 4y2", "is not a number"),
        ("bcast --nodes 99999x99999", "at most 1048576 ranks"),
        ("bcast --nodes 4 --root 4", "root 4 is out of range"),
        ("allreduce --nodes 4 --size 6", "not a whole number of 4 B elements"),
        ("allreduce --nodes 4 --algorithm pigeon", "pigeon"),
        ("allreduce --nodes 4 --algorithm ring --operator ordered", "cannot run this call"),
        ("alltoall --nodes 1024x128 --size 1000G", "exceed 1 PiB"),
        ("alltoall --nodes 1024x128 --size 1M --trace /dev/null", "too many steps"),
        ("bcast --nodes 4 --trace /dev/full", "cannot write /dev/full"),
    ];
    for (arguments, cause) in cases {
        let output = fabcoll(&format!("explain {arguments}")).output().unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{arguments}: {}", output.status);
        assert!(stderr(&output).contains(cause), "{arguments}: {}", stderr(&output));
    }
}
