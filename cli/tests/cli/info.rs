//! `fabcoll info`.

use serde_json::{Value, json};

use crate::{fabcoll, stderr, stdout};

#[test]
fn it_shows_the_provider_that_was_asked_for() {
    let output = fabcoll("info").env("FABCOLL_PROVIDER", " Sockets").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let text = stdout(&output);
    assert!(text.contains("libfabric.so") && text.contains("pretended nodes  sockets on lo"), "{text}");
    assert!(text.contains("(127.0.0.1)\n  because        FABCOLL_PROVIDER asks for sockets\n"), "{text}");
}

#[test]
fn it_fails_on_wrong_settings() {
    for (name, value, expected) in [
        ("FABCOLL_PROVIDER", "pigeon", "\"pigeon\""),
        ("FABCOLL_PROVDER", "tcp", "did you mean FABCOLL_PROVIDER?"),
        ("FABCOLL_IFACE", "nowhere0", "no interface \"nowhere0\""),
        ("FABCOLL_PROFILE", "/no/such/file", "cannot use the profile /no/such/file"),
    ] {
        let output = fabcoll("info").env(name, value).output().unwrap();
        let text = stdout(&output) + &stderr(&output);
        assert!(output.status.code() == Some(1) && text.contains(expected), "{text}");
    }
}

#[test]
fn the_json_has_a_version_and_the_choice() {
    let output = fabcoll("info --json").env("FABCOLL_PROVIDER", "sockets").output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&json["version"], &json["usable"]), (&json!(1), &json!(true)));
    let group = &json["groups"][0];
    assert_eq!(group["hosts"], json!([fabcoll_base::system::host_name()]));
    assert!(group["libfabric"]["path"].as_str().unwrap().contains("libfabric.so"));
    let choice = &group["pretended_nodes"];
    assert_eq!([&choice["provider"], &choice["adapter"], &choice["address"]], ["sockets", "lo", "127.0.0.1"]);
    assert_eq!(choice["hardware"], false);
}

#[test]
fn a_failure_is_json_too() {
    let output = fabcoll("info --json").env("FABCOLL_WINDOW", "\"wide\"").output().unwrap();
    let json: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &json["usable"]), (Some(1), &json!(false)));
    assert!(json["groups"][0]["error"].as_str().unwrap().starts_with("FABCOLL_WINDOW: "), "{json}");
}

/// Each rank runs `script`, in which `$0` is the command.
fn launched(ranks: usize, script: &str) -> String {
    let mut command = fabcoll(&format!("run -n {ranks} -- sh -c"));
    let output = command.args([script, env!("CARGO_BIN_EXE_fabcoll")]).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}

#[test]
fn under_a_launcher_there_is_one_report() {
    let json: Value = serde_json::from_str(&launched(3, r#""$0" info --json"#)).unwrap();
    assert!(matches!(&json["groups"].as_array().unwrap()[..], [group] if group["ranks"] == 3), "{json}");
    assert!(launched(3, r#""$0" info"#).contains("\njob              3 ranks on 1 host, all alike\n"));
}

#[test]
fn a_local_or_single_report_leaves_the_launcher_to_the_next_program() {
    for (ranks, option) in [(2, "--local"), (1, "")] {
        let text = launched(ranks, &format!(r#""$0" info {option} && "$0" check"#));
        assert!(text.matches("\nhost  ").count() == ranks && text.contains("\npassed\n"), "{text}");
    }
}
