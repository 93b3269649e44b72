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
fn every_mode_passes_its_checks_in_place_and_not() {
    for options in [
        "-n 3 --in-place --type f64",
        "--nodes 2+1 --in-place --ragged --root 2 --non-blocking --type u8",
        "--nodes 1+1 --persistent --ragged --type i16 --op max",
        "-n 2 --persistent --in-place --op average",
    ] {
        let (_, results) = measure(&format!("all --check --sizes 0,8,1000,100K {options}"));
        assert_eq!(results["points"].as_array().unwrap().len(), 15 * 4 + 1, "{options}");
    }
}

#[test]
fn every_operator_and_type_passes_its_checks() {
    let integers =
        ["sum", "product", "min", "bit-and", "bit-or", "bit-xor", "logical-and", "logical-or", "logical-xor"];
    let floats =
        [("f64", "exact-sum"), ("bf16", "average"), ("f16", "wide-sum"), ("bf16", "sum"), ("f32", "product")];
    let types = ["i8", "u16", "i32", "u32", "i64", "u64"].into_iter().cycle();
    for (element, op) in types.zip(integers).chain(floats) {
        let (_, results) =
            measure(&format!("allreduce,reduce_scatter -n 3 --sizes 2400 --type {element} --op {op}"));
        let options = results["setting"]["options"].to_string();
        assert!(
            (element == "f32" || options.contains(element)) && (op == "sum" || options.contains(op)),
            "{options}"
        );
    }
}

#[test]
fn halo_exchanges_pass_their_checks_on_chains_and_grids() {
    for options in [
        "-n 1",
        "-n 2 --persistent --alloc",
        "--nodes 2+1 --ragged --non-blocking",
        "--nodes 0,1,0,1 --grid 0x0 --ragged --persistent",
        "-n 3 --grid 1x3 --type u8",
    ] {
        let (_, results) = measure(&format!("halo --check --sizes 0,4,1004,100K {options}"));
        assert_eq!(results["points"].as_array().unwrap().len(), 5 * 4, "{options}");
    }
    let (table, _) = measure("sweep sendrecv,neighbor_alltoallv -n 4 --grid 2x0 --sizes 8:32 --persistent");
    assert!(table.contains("--grid 2x2") && table.matches("direct").count() == 12, "{table}");
}

#[test]
fn a_ratio_has_an_interval_around_it_unless_there_is_one_sample() {
    let (table, results) = measure("sweep bcast -n 2 --sizes 8 --candidates 1");
    let (point, forced) = (&results["points"][0], &results["points"][0]["baselines"][0]);
    let ratio = forced["median_us"].as_f64().unwrap() / point["median_us"].as_f64().unwrap();
    let [low, high] = [0, 1].map(|end| forced["interval"][end].as_f64().unwrap());
    assert!(low < ratio && ratio < high && table.contains("x ("), "{table}");
    let table =
        succeed(tempfile::tempdir().unwrap().path(), "sweep bcast -n 2 --sizes 8 --time 0 --samples 1", &[]);
    assert!(
        table.contains("x noisy") && table.contains("Noisy: 1 of 1 points, first bcast of 8 B"),
        "{table}"
    );
}

#[test]
fn crowded_ranks_are_warned_of_in_the_run_and_in_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let cpu = fabcoll_base::system::cpus::allowed()[0].to_string();
    let mut run = std::process::Command::new("taskset");
    let bench = command(folder.path(), "barrier -n 2 --time 0 --json out.json");
    run.args(["-c", &cpu]).arg(bench.get_program()).args(bench.get_args()).current_dir(folder.path());
    let warnings = String::from_utf8(run.output().unwrap().stderr).unwrap();
    assert_eq!(warnings.matches("warning: ranks are crowded, up to 2.0 to a core").count(), 1, "{warnings}");
    assert!(succeed(folder.path(), "report out.json", &[]).contains("ranks are crowded"));
}

#[test]
fn a_fit_that_cannot_beat_the_default_is_not_written_and_another_provider_is_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    // One rank has nothing to choose from, and no network.
    let summary = succeed(folder.path(), "tune -n 1 --time 0 --output alone.toml", &[]);
    assert!(summary.contains("does not beat the default"), "{summary}");
    let written = fabcoll::tools::read_profile(&folder.path().join("alone.toml")).unwrap();
    assert_eq!(written, fabcoll_algorithms::Model::tcp());

    stdout_of(
        command(folder.path(), "tune --nodes 1+1 --time 0 --output tcp.toml").env("FABCOLL_PROVIDER", "tcp"),
    );
    let warnings = |layout: &str, provider: &str, profile: &str| {
        let mut run = command(folder.path(), &format!("barrier --nodes {layout} --time 0"));
        let output = run.env("FABCOLL_PROVIDER", provider).env("FABCOLL_PROFILE", profile).output().unwrap();
        assert!(output.status.success());
        let lines = String::from_utf8(output.stderr).unwrap();
        Vec::from_iter(lines.lines().filter_map(|line| Some(line.split_once(" was made ")?.1.to_string())))
    };
    assert_eq!([warnings("1+1", "tcp", "tcp.toml"), warnings("2", "shm", "tcp.toml")], [[""; 0]; 2]);
    let [foreign] = &warnings("1+1", "shm", "tcp.toml")[..] else { panic!("not one warning") };
    assert!(foreign.starts_with("on the provider") && foreign.contains("runs on \"shm\""), "{foreign}");
    assert!(warnings("1+1", "tcp", "alone.toml")[0].starts_with("on one node"));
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
fn every_way_of_the_bare_exchange_inside_a_node_is_right() {
    for options in ["--root 1", "--ragged --alloc"] {
        let line = "allreduce,bcast,allgatherv,alltoall -n 2 --check --sizes 4,260,4036,70004,2200004";
        let (table, results) = measure(&format!("{line} {options}"));
        assert_eq!(table.matches("time / bare exchange").count(), 4, "{table}");
        assert_eq!(results["points"][0]["baselines"][0]["way"], "behind the flag");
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
