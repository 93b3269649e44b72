//! `links` and its heat map. Whom it blames on real links is left to ci/checks/links.

use std::fs;

use serde_json::{Value, json};

use crate::{assert_refused, command, succeed};

const BRIEF: &str = "--size 70000 --time 0 --json out.json";

#[test]
fn it_measures_every_pair_of_nodes_once_through_their_first_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("links --nodes 0,1,0,2,3,4,1 {BRIEF} --latency-factor 1e9 --bandwidth-factor 1e9x");
    let table = succeed(folder.path(), &line, &[]);
    assert!(
        table.contains("5 rounds") && table.contains("10 of 10 pairs") && !table.contains("slow:"),
        "{table}"
    );
    let results: Value = serde_json::from_slice(&fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    let pairs = results["links"]["pairs"].as_array().unwrap().iter().map(|pair| pair["nodes"].clone());
    assert!(pairs.eq((0..5).flat_map(|a| (a + 1..5).map(move |b| json!([a, b])))), "{results}");
    assert!(results["links"]["hosts"][4].as_str().unwrap().ends_with("/4"));
    assert!(succeed(folder.path(), "report out.json --output out", &[]).contains(".svg)"));
}

/// No real links are all alike to a millionth.
#[test]
fn a_finding_is_a_line_and_an_exit_status() {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("links --nodes 1+2+1 {BRIEF} --bandwidth-factor 1.000001");
    let output = command(folder.path(), &line).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3), "{table}");
    assert!(table.lines().any(|line| line.starts_with("slow: ")), "{table}");
    assert!(succeed(folder.path(), "report out.json", &[]).contains("\n- slow: "));
}

/// Each node has met the next two, and the second node sends at a tenth of the usual rate.
fn results(hosts: Vec<String>) -> Value {
    let pairs = (0..hosts.len()).flat_map(|a| [[a, a + 1], [a, a + 2]]).filter(|[_, b]| *b < hosts.len());
    let pair = |nodes: [usize; 2]| {
        let mb_per_s = nodes.map(|node| if node == 1 { 100.0 } else { 1000.0 });
        json!({"nodes": nodes, "latency_us": 2.0, "mb_per_s": mb_per_s, "tries": 1})
    };
    json!({
        "version": 1,
        "setting": {"command": "links", "label": null, "ranks_per_node": vec![1; hosts.len()], "options": []},
        "machine": {"fabcoll": "0.1.0", "processor": "any", "provider": "verbs", "barrier": "fabcoll's"},
        "points": [],
        "links": {
            "hosts": hosts, "bytes": 4096, "usual": {"latency_us": 2.0, "mb_per_s": 1000.0},
            "pairs": Vec::from_iter(pairs.map(pair)), "slow": [{"nodes": [1], "text": format!("host {}", hosts[1])}],
        },
    })
}

#[test]
fn the_heat_map_shows_a_slow_sender_as_a_row_and_names_it_among_any_number() {
    for (nodes, dark_cells) in [(4, 3), (1000, 1)] {
        let folder = tempfile::tempdir().unwrap();
        let hosts = (0..nodes).map(|node| format!("<n&{node}>\u{7}")).collect();
        fs::write(folder.path().join("in.json"), results(hosts).to_string()).unwrap();
        let text = succeed(folder.path(), "report in.json --output out", &[]);
        assert!(text.contains(r"| \<n\&1\>  | 2.00 | 100 | 1000 |"), "{text}");
        let svg = fs::read_to_string(folder.path().join(format!("out/links-{nodes}-nodes-x-1.svg"))).unwrap();
        let document = roxmltree::Document::parse(&svg).unwrap();
        let dark =
            Vec::from_iter(document.descendants().filter(|node| node.attribute("fill") == Some("#B30000")));
        assert_eq!(Vec::from_iter(dark.iter().filter_map(|node| Some(node.text()?.trim()))), ["<n&1>"; 4]);
        // The key's last step is as dark.
        let cells =
            dark.iter().filter(|node| node.has_tag_name("rect") && node.attribute("height") != Some("12"));
        let rows = Vec::from_iter(cells.map(|cell| cell.attribute("y")));
        assert_eq!(rows, vec![rows[0]; dark_cells]);
    }
}

#[test]
fn damaged_links_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (place, value, message) in [
        ("/links/pairs/0/nodes/1", json!(4), "not among the hosts"),
        ("/links/slow/0/nodes/0", json!(9), "not among the hosts"),
        ("/links/usual/mb_per_s", json!(0), "outside 1e-9"),
        ("/links/pairs", json!([]), "no pairs"),
    ] {
        let mut damaged = results(vec!["host".into(); 4]);
        *damaged.pointer_mut(place).unwrap() = value;
        fs::write(folder.path().join("bad.json"), damaged.to_string()).unwrap();
        assert_refused(folder.path(), "report bad.json --output out", message);
    }
}
