//! The commands that measure. These tests check what is reported, never how fast it was.

use serde_json::{Value, json};

use crate::{command, stdout_of, succeed};

/// The table and the results of a brief run.
fn measure(line: &str) -> (String, Value) {
    let folder = tempfile::tempdir().unwrap();
    let table = succeed(folder.path(), line, &["--time", "0", "--samples", "2", "--json", "out.json"]);
    succeed(folder.path(), "report out.json", &[]);
    (table, serde_json::from_slice(&std::fs::read(folder.path().join("out.json")).unwrap()).unwrap())
}

fn baselines(point: &Value) -> Vec<&str> {
    point["baselines"].as_array().unwrap().iter().map(|baseline| baseline["name"].as_str().unwrap()).collect()
}

#[test]
fn all_collectives_pass_their_checks() {
    for options in ["-n 1", "-n 3 --alloc --read-result", "--nodes 2+2", "--nodes 0,1,0 --ragged --root 1"] {
        let (table, results) = measure(&format!("all --check --sizes 0,4,1004,100K {options}"));
        assert_eq!(results["points"].as_array().unwrap().len(), 15 * 4 + 1, "{options}");
        assert!(table.contains("all results are right"), "{table}");
    }
}

#[test]
fn the_json_has_the_documented_fields() {
    let (table, results) = measure("AllReduce --nodes 2+1 --sizes 64kib --algorithm RING --label mine");
    assert_eq!(results["version"], 1);
    let options = ["--algorithm allreduce=ring"];
    let setting =
        json!({"command": "measure", "label": "mine", "ranks_per_node": [2, 1], "options": options});
    assert_eq!(results["setting"], setting);
    assert_eq!(results["machine"]["barrier"], "shared flags");
    assert!(results["machine"]["provider"].is_string());
    let point = &results["points"][0];
    assert_eq!([&point["collective"], &point["algorithm"]], ["allreduce", "ring"]);
    assert_eq!([&point["bytes"], &point["samples"]], [65536, 2]);
    assert!(point["p99_us"].as_f64().unwrap() >= point["median_us"].as_f64().unwrap());
    assert!(table.lines().any(|line| line.contains("64 KiB") && line.ends_with("ring")), "{table}");
}

#[test]
fn yardsticks_appear_where_they_apply() {
    let (_, results) = measure("allreduce --nodes 1+1 --sizes 8,1000 --op exact-sum --link-rate 1Gbit");
    assert_eq!(baselines(&results["points"][0]), ["plain sum", "bare exchange", "link bound"]);
    assert_eq!(baselines(&results["points"][1]), ["plain sum", "bare exchange", "link bound"]);
    assert_eq!(results["points"][1]["baselines"][2]["median_us"], 8.0);
}

/// The race that picks a way checks the results of them all.
#[test]
fn every_way_of_the_bare_exchange_is_right() {
    for (provider, options) in [("tcp", "--root 1"), ("shm", "--ragged"), ("sockets", "")] {
        let folder = tempfile::tempdir().unwrap();
        let line = "allreduce,bcast,allgatherv --nodes 1+1 --check --sizes 4,260,12292,2200004 --time 0";
        let mut command = command(folder.path(), &format!("{line} --samples 1 {options}"));
        let table = stdout_of(command.env("FABCOLL_PROVIDER", provider));
        assert_eq!(table.matches("time / bare exchange").count(), 3, "{table}");
    }
}

#[test]
fn overlap_and_memory_report_their_figures() {
    let (_, overlap) = measure("overlap --nodes 1+1 --sizes 64K");
    assert!(overlap["points"][0]["figures"]["hidden %"].is_f64());
    let (_, memory) = measure("memory -n 2 --sizes 48M");
    let mebibytes = memory["points"][0]["figures"]["peak beyond buffers MiB"].as_f64().unwrap();
    assert!((0.0..32.0).contains(&mebibytes), "{mebibytes}");
}

#[test]
fn sweep_uses_the_profile_that_tune_writes() {
    let folder = tempfile::tempdir().unwrap();
    let summary = succeed(folder.path(), "tune --nodes 1+1 --time 1s", &[]);
    assert!(summary.contains("tuned") && summary.contains("FABCOLL_PROFILE"), "{summary}");
    let profile = folder.path().join("fabcoll-profile.toml");
    let (table, results) =
        measure(&format!("sweep bcast -n 3 --sizes 8 --candidates 2 --profile {}", profile.display()));
    let kinds = Vec::from_iter(
        results["points"][0]["baselines"].as_array().unwrap().iter().map(|baseline| &baseline["kind"]),
    );
    assert_eq!(kinds, ["forced", "forced", "tuned"]);
    assert!(table.contains("tuned / best"), "{table}");
}
