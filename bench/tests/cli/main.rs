//! Runs the `fabcoll-bench` binary as a user does.

mod arguments;
mod links;
mod measuring;
mod report;

use std::path::Path;
use std::process::Command;

/// Runs it in `folder`, with the words of `line` as arguments.
fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["120", env!("CARGO_BIN_EXE_fabcoll-bench")]).args(line.split_whitespace());
    command.current_dir(folder);
    command
}

/// The standard output of a run that must succeed.
#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn succeed(folder: &Path, line: &str, more: &[&str]) -> String {
    stdout_of(command(folder, line).args(more))
}

#[track_caller]
fn assert_refused(folder: &Path, line: &str, message: &str) {
    let output = command(folder, line).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{line}: {}: {stderr}", output.status);
    assert!(stderr.contains(message) && !stderr.contains("panicked"), "{line}: {stderr}");
}
