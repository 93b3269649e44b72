//! The `fabcoll` command.

mod explain;
mod info;
mod run;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// A subcommand's exit status, or what went wrong.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// Tools for fabcoll, a library of collective operations over shared memory and libfabric.
#[derive(Parser)]
#[command(name = "fabcoll", version)]
enum Command {
    Run(run::Run),
    Info(info::Info),
    Explain(Box<explain::Explain>),
}

fn main() -> ExitCode {
    let outcome = match fabcoll_manual::parse() {
        Command::Run(run) => run.execute(),
        Command::Info(info) => info.execute(),
        Command::Explain(explain) => explain.execute(),
    };
    outcome.unwrap_or_else(|error| {
        // `eprintln` would panic if the error is that stderr is full.
        let _ = writeln!(std::io::stderr(), "fabcoll: {error}");
        ExitCode::FAILURE
    })
}
