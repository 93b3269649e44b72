//! The `fabcoll` command, run as a user runs it.

mod check;
mod explain;
mod info;
mod run;

use std::process::{Command, Output};

/// The command with the words of `arguments`.
fn fabcoll(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabcoll"));
    command.args(arguments.split_whitespace());
    command
}

fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
