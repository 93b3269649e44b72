//! `report`, on made-up results whose merged figures are known.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{assert_refused, succeed};

/// A run at 8 B and 1 KiB; each pair is fabcoll's time and the MPI's.
fn run(label: &str, mpi: &str, times: [(f64, f64); 2]) -> Value {
    let point = |bytes, (ours, theirs): (f64, f64)| {
        let baseline =
            json!({"kind": "mpi", "name": mpi, "samples": 9, "median_us": theirs, "p99_us": theirs});
        json!({"collective": "allreduce", "bytes": bytes, "algorithm": "ring", "samples": 9, "median_us": ours,
            "p99_us": ours, "baselines": [baseline], "a_later_field": true})
    };
    json!({
        "version": 1,
        "setting": {"command": "compare", "label": label, "ranks_per_node": [2], "options": []},
        "machine": {"fabcoll": "0.1.0", "processor": "any", "provider": null, "barrier": "shared flags"},
        "points": [point(8, times[0]), point(1024, times[1])],
    })
}

fn report(folder: &Path, runs: &[Value]) -> String {
    let mut line = "report --output out".to_string();
    for (index, run) in runs.iter().enumerate() {
        // As an editor on Windows would save it.
        fs::write(folder.join(format!("{index}.json")), format!("\u{feff}{run:#}").replace('\n', "\r\n"))
            .unwrap();
        line += &format!(" {index}.json");
    }
    succeed(folder, &line, &[])
}

#[test]
fn it_takes_the_median_over_runs_the_lowest_over_mpis_and_the_geometric_mean() {
    let folder = tempfile::tempdir().unwrap();
    let runs = [
        // Against A the ratios at 8 B are 2, 9 and 1. The ratio of the median times would be 4.
        run("x", "A", [(1.0, 2.0), (1.0, 10.0)]),
        run("x", "A", [(1.0, 9.0), (1.0, 10.0)]),
        run("x", "A", [(4.0, 4.0), (1.0, 10.0)]),
        run("x", "B", [(1.0, 3.0), (1.0, 8.0)]),
        run("y", "A", [(2.0, 1.0), (2.0, 1.0)]),
    ];
    let text = report(folder.path(), &runs);
    for line in [
        "| x, 2 ranks on one node | allreduce | 4.00x | 2.00x at 8 B, A |",
        "| y, 2 ranks on one node | allreduce | 0.50x | 0.50x at 8 B, A |",
        "| 8 B | 1.00 | 1.00 | 8.00 | 4.00 | 2.00x | 2.00x | 3.00x | ring |",
        "Runs: 3 with A, 1 with B.",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("out/report.md")).unwrap(), text);
}

/// Gives the baselines at 8 B and 1 KiB these intervals, and marks them as noisy or not.
fn with_intervals(mut run: Value, intervals: [([f64; 2], bool); 2]) -> Value {
    for (point, (interval, is_noisy)) in run["points"].as_array_mut().unwrap().iter_mut().zip(intervals) {
        point["baselines"][0]["interval"] = json!(interval);
        point["baselines"][0]["noisy"] = json!(is_noisy);
    }
    run
}

#[test]
fn noisy_points_are_marked_and_stay_out_of_the_means() {
    let runs = [
        with_intervals(
            run("x", "A", [(1.0, 2.0), (1.0, 8.0)]),
            [([1.875, 2.125], false), ([4.0, 16.0], true)],
        ),
        with_intervals(run("y", "A", [(1.0, 2.0), (1.0, 2.0)]), [([1.0, 4.0], true); 2]),
    ];
    let text = report(tempfile::tempdir().unwrap().path(), &runs);
    for line in [
        "| allreduce | 2.00x on 1 of 2 | 2.00x (1.87-2.13) at 8 B, A | 4.00x |",
        "| allreduce | all noisy | 2.00x (1.00-4.00) noisy at 8 B, A | 2.00x |",
        "| 8.00 | 8.00x (4.00-16.00) noisy |",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn each_way_to_exchange_a_halo_has_its_own_best_mpi() {
    let runs =
        [("A", "Sendrecv", 2.0), ("B", "Sendrecv", 3.0), ("A", "Neighbor", 5.0), ("B", "Neighbor", 4.0)];
    let runs = runs.map(|(mpi, way, time)| {
        let mut results = run("x", &format!("{mpi} {way}"), [(1.0, time); 2]);
        results["points"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|point| point["baselines"][0]["way"] = json!(way));
        results
    });
    let text = report(tempfile::tempdir().unwrap().path(), &runs);
    for line in [
        "over Sendrecv | 2.00x | 2.00x at 8 B, A Sendrecv |",
        "over Neighbor | 4.00x | 4.00x at 8 B, B Neighbor |",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn the_summary_has_the_worst_of_every_other_figure() {
    let mut results = run("x", "link bound", [(2.0, 1.0), (8.0, 1.0)]);
    for (point, mebibytes) in results["points"].as_array_mut().unwrap().iter_mut().zip([7.0, 5.0]) {
        point["baselines"][0]["kind"] = json!("reference");
        point["figures"] = json!({"peak MiB": mebibytes});
    }
    let text = report(tempfile::tempdir().unwrap().path(), &[results]);
    for line in ["| time / link bound | 4.00x | 8.00x at 1 KiB |", "| peak MiB |  | 7.00 at 8 B |"] {
        assert!(text.contains(line), "{line}\n{text}");
    }
}

#[test]
fn text_from_the_results_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let text = report(folder.path(), &[run("../<b>&|\u{7}", "<i>|*", [(1.0, 2.0), (3.0, 4.0)])]);
    assert!(text.contains(r"../\<b\>\&\| ") && text.contains(r"over \<i\>\|\*"), "{text}");
    let svg = fs::read_to_string(folder.path().join("out/allreduce-b-2-ranks-on-one-node.svg")).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let labels = Vec::from_iter(document.descendants().filter_map(|node| Some(node.text()?.trim())));
    for label in ["fabcoll", "<i>|*", "8 B", "1 KiB", "1 µs", "1x"] {
        assert!(labels.contains(&label), "{label} is not in {labels:?}");
    }
}

#[test]
fn bad_files_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (contents, message) in [
        (r#"{"version": 2}"#.to_string(), "it has version 2"),
        ("size,median".to_string(), "bad.json is not a file from --json"),
        (run("x", "A", [(0.0, 1.0), (1.0, 1.0)]).to_string(), "allreduce of 8 bytes has a median_us outside"),
        (
            with_intervals(run("x", "A", [(1.0, 1.0); 2]), [([2.0, -1.0], false); 2]).to_string(),
            "has an interval whose",
        ),
    ] {
        fs::write(folder.path().join("bad.json"), contents).unwrap();
        assert_refused(folder.path(), "report bad.json", message);
    }
    assert_refused(folder.path(), "report missing.json", "cannot read missing.json");
    assert_refused(folder.path(), "report /dev/zero", "longer than 64 MiB");
}
