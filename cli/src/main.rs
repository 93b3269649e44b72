//! The `fabcoll` command.

mod check;
mod explain;
mod info;
mod run;
mod words;

use std::error::Error;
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
    Check(check::Check),
    Explain(Box<explain::Explain>),
}

fn main() -> ExitCode {
    let outcome = match fabcoll_manual::parse() {
        Command::Run(run) => run.execute(),
        Command::Info(info) => info.execute(),
        Command::Check(check) => check.execute(),
        Command::Explain(explain) => explain.execute(),
    };
    outcome.unwrap_or_else(|error| {
        fabcoll_base::system::print_error(&format!("fabcoll: {error}\n"));
        ExitCode::FAILURE
    })
}
