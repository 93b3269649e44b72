//! `fabcoll-bench`: times the collectives, alone or beside an MPI. See docs/benchmarking.md.

mod cli;
mod commands;
mod host_mpi;
mod job;
mod links;
mod method;
mod report;
mod results;
mod sides;
mod statistics;

use std::io::{self, Write};
use std::process::{ExitCode, Termination};

use anyhow::{Context, Result, ensure};
use fabcoll::{Config, tools};

use cli::{Cli, Command, Options, Ranks};
use commands::{measure, memory, overlap, session, sweep, tune};
use host_mpi::HostMpi;
use job::BenchJob;

/// Tells a process that `-n` has been acted on, and that it is one of the ranks.
const IS_RANK: &str = "_FABCOLL_BENCH_IS_RANK";

fn main() -> ExitCode {
    run(fabcoll_manual::parse()).unwrap_or_else(|error| {
        // One write, so that the messages of several ranks do not mix.
        let _ = io::stderr().write_all(format!("fabcoll-bench: {error:#}\n").as_bytes());
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    match &cli.command {
        None => on_ranks(&cli.options.ranks, config(&cli.options)?, |job| {
            measure::run(job, "measure", &cli.options)
        }),
        Some(Command::Compare { options, mpi_options }) => {
            ensure!(
                !options.ranks.are_given(),
                "compare needs the MPI's own launcher; use that in place of -n and --nodes"
            );
            sides::check_mpi_can(options, mpi_options)?;
            let config = config(options)?;
            let job = BenchJob::start_beside(HostMpi::start(mpi_options)?, config)?;
            finish(job, |job| measure::run(job, "compare", options))
        }
        Some(Command::Sweep { options, sweep }) => {
            // A profile under test is compared with the built-in costs.
            let mut config = config(options)?;
            config.profile.take_if(|_| sweep.profile.is_some());
            on_ranks(&options.ranks, config, |job| {
                let selectors = sweep::Selectors::new(job, sweep)?;
                session::run(job, "sweep", options, |trial| selectors.take(trial, sweep))
            })
        }
        Some(Command::Overlap(options)) => {
            let mut config = config(options)?;
            config.progress_thread = true;
            on_ranks(&options.ranks, config, |job| session::run(job, "overlap", options, overlap::take))
        }
        Some(Command::Memory(options)) => {
            let gauge = memory::Gauge::new()?;
            on_ranks(&options.ranks, config(options)?, |job| {
                session::run(job, "memory", options, |trial| gauge.take(trial))
            })
        }
        Some(Command::Tune(options)) => {
            // The profile that is about to be replaced must not shape its successor.
            let mut config = Config::from_env()?;
            config.profile = None;
            on_ranks(&options.ranks, config, |job| tune::run(job, options))
        }
        Some(Command::Links(options)) => {
            on_ranks(&options.ranks, Config::from_env()?, |job| commands::links::run(job, options))
        }
        Some(Command::Report { files, output }) => {
            io::stdout().write_all(report::report(files, output.as_deref())?.as_bytes())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// The environment's settings, with `--algorithm` on top. It refuses options that do not go together.
fn config(options: &Options) -> Result<Config> {
    options.check()?;
    let mut config = Config::from_env()?;
    match options.algorithm.as_deref() {
        None => {}
        Some(list) if list.contains('=') => config.algorithm = list.parse().context("bad --algorithm")?,
        Some(name) => {
            let mut forced = tools::forced(&config).clone();
            for &collective in &options.collectives {
                forced.set(collective, name).context("bad --algorithm")?;
            }
            config.algorithm = forced.to_string().parse()?;
        }
    }
    Ok(config)
}

/// Runs `body` as one rank of a job, or starts the ranks as copies of this process.
fn on_ranks<T: Termination>(
    ranks: &Ranks,
    config: Config,
    body: impl FnOnce(&BenchJob) -> Result<T>,
) -> Result<ExitCode> {
    if !ranks.are_given() || std::env::var_os(IS_RANK).is_some() {
        return finish(BenchJob::start(config)?, body);
    }
    let mut launch =
        fabcoll_launcher::Launch::new(std::env::current_exe()?, ranks.count, ranks.nodes.as_deref())?;
    launch.arguments.extend(std::env::args_os().skip(1));
    launch.environment.push((IS_RANK.into(), "1".into()));
    Ok(launch.run()?.into())
}

fn finish<T: Termination>(job: BenchJob, body: impl FnOnce(&BenchJob) -> Result<T>) -> Result<ExitCode> {
    match body(&job) {
        Ok(outcome) => job.finish().map(|()| outcome.report()),
        Err(error) => {
            // Closing would wait for ranks that are still measuring; to them, this rank now dies.
            std::mem::forget(job);
            Err(error)
        }
    }
}
