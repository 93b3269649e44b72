//! `fabcoll check`.

use std::process::Command;

use crate::{fabcoll, stderr, stdout};

fn check(job: &str, options: &str) -> Command {
    let mut command = fabcoll(&format!("run {job} --"));
    command.args([env!("CARGO_BIN_EXE_fabcoll"), "check"]).args(options.split_whitespace());
    command
}

#[test]
fn it_names_the_ranks_the_provider_and_the_adapter() {
    let output = check("--nodes 3+1", "").env("FABCOLL_PROVIDER", "sockets").output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let expected = "reached          4 ranks: 3 on HOST, 1 on HOST\n\
                    network          sockets on lo, for 4 ranks on HOST\n\
                    short data       right on every rank, at 8 B and 4 KiB\n\
                    long data        right on every rank, at 64 KiB and 1 MiB\n\
                    passed\n";
    assert_eq!(stdout(&output), expected.replace("HOST", &fabcoll_base::system::host_name()));
}

#[test]
fn one_node_is_not_taken_for_a_check_of_the_network() {
    for mut command in [fabcoll("check --time 50ms"), check("-n 3", "--time 50ms")] {
        let output = command.output().unwrap();
        let text = stdout(&output);
        assert!(output.status.success() && text.ends_with(" rounds\n"), "{text}{}", stderr(&output));
        assert!(text.contains("network          not checked, because the job has one node\n"), "{text}");
    }
}

#[test]
fn a_job_that_cannot_start_fails_with_the_cause() {
    let output = check("--nodes 1+1", "").env("FABCOLL_PROVIDER", "pigeon").output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("\"pigeon\""), "{}", stderr(&output));
    assert_eq!(stdout(&output), "");
}
