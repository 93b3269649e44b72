//! The command line.

mod values;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};
use fabcoll::raw::{ElementType, Reduction};
use fabcoll::tools::parse_duration;
use fabcoll::{Collective, Op};

use crate::host_mpi::MpiOptions;
use crate::method::Mode;
use values::{
    Sizes, parse_collectives, parse_factor, parse_grid, parse_message_size, parse_op, parse_percentage,
    parse_rate, parse_type,
};

/// The default of `--max-time`, as a multiple of `--time`.
const PATIENCE: u32 = 4;

/// Times fabcoll's collectives and checks their results.
///
/// With -n or --nodes it starts its own ranks on this machine; otherwise run it under a launcher.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Time fabcoll and the launcher's MPI in turn, in the same processes on the same buffers
    #[command(mut_arg("count", |it| it.hide(true)), mut_arg("nodes", |it| it.hide(true)))]
    Compare {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        mpi_options: MpiOptions,
    },
    /// Time the selected algorithm beside every forced one
    Sweep {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        sweep: Forcing,
    },
    /// Measure how much of a non-blocking call the progress thread hides behind computation
    Overlap(Options),
    /// Measure the memory that a rank holds beyond the caller's buffers
    Memory(Options),
    /// Measure this machine and fabric, and write a profile for FABCOLL_PROFILE
    Tune(Tune),
    /// Measure latency and bandwidth between all pairs of nodes, and end with status 3 if a host or a pair is slow
    Links(LinkOptions),
    /// Merge files from --json into Markdown tables and SVG plots
    Report {
        /// Results of any commands, MPIs and repeats
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Also write report.md and the plots into this folder
        #[arg(long, value_name = "FOLDER")]
        output: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Ranks {
    /// Start this many ranks on this machine
    #[arg(short = 'n', long = "ranks", value_name = "N")]
    pub count: Option<usize>,
    /// Pretend that they are on several nodes: sizes (2+2) or a node for each rank (0,1,0,1)
    #[arg(long, value_name = "LAYOUT")]
    pub nodes: Option<String>,
}

#[derive(Args)]
pub struct Options {
    /// Collectives separated by commas; "all" is those among all ranks, and "halo" those among neighbours
    #[arg(value_name = "COLLECTIVE", default_value = "allreduce", value_parser = parse_collectives)]
    pub collectives: std::vec::Vec<Collective>,
    #[command(flatten)]
    pub ranks: Ranks,
    /// Bytes in the vector, or in each block where there is one per rank; 8:64M doubles, and 8:64M:4 quadruples
    #[arg(short = 'm', long, value_delimiter = ',', default_value = "8,1K,16K,256K,4M,64M", value_parser = Sizes::parse)]
    sizes: Vec<Sizes>,
    /// The type of the values: i8 to i64, u8 to u64, f16, bf16, f32 or f64, or a name from C or MPI
    #[arg(short = 'T', long = "type", default_value = "f32", value_name = "TYPE", value_parser = parse_type)]
    pub element_type: ElementType,
    /// The operator of reductions, such as max or bit-xor; one that MPI lacks is timed beside the plain sum
    #[arg(long, default_value = "sum", value_parser = parse_op)]
    pub op: Op,
    /// Pass one buffer, as with MPI_IN_PLACE
    #[arg(long)]
    pub in_place: bool,
    /// Start each call without blocking, and wait for it at once
    #[arg(long, alias = "nonblocking")]
    non_blocking: bool,
    /// Start and wait for a request that was made beforehand
    #[arg(long, conflicts_with = "non_blocking")]
    persistent: bool,
    /// Force an algorithm: NAME, or COLLECTIVE=NAME,... as in FABCOLL_ALGORITHM
    #[arg(long, value_name = "NAME")]
    pub algorithm: Option<String>,
    /// Check every call's result, not only the first and the last
    #[arg(long)]
    pub check: bool,
    /// Use buffers from Communicator::alloc
    #[arg(long)]
    pub alloc: bool,
    /// Read the whole result before the clock stops
    #[arg(long)]
    pub read_result: bool,
    /// Give the v collectives blocks from empty to the full size, with gaps
    #[arg(long)]
    pub ragged: bool,
    /// The root, where the collective has one
    #[arg(long, default_value_t = 0, value_name = "RANK")]
    pub root: usize,
    /// The periodic grid of the halo exchanges, such as 4x2 or 0x0x0; a length of 0 is chosen [default: a chain]
    #[arg(long, value_name = "DIMS", default_value = "0", hide_default_value = true, value_parser = parse_grid)]
    pub grid: std::vec::Vec<usize>,
    /// How long to time each contender at each size
    #[arg(long, default_value = "100ms", value_name = "DURATION", value_parser = parse_duration)]
    pub time: Duration,
    /// What --time may grow to while a ratio is less precise than asked [default: 4 times --time]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// How far a ratio's 95% confidence interval should reach to each side
    #[arg(long, default_value = "5%", value_name = "PERCENT", value_parser = parse_percentage)]
    pub precision: f64,
    /// The fewest samples to take, however long that lasts
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub samples: u32,
    /// The rate of each node's link, such as 1gbit, to show the time that it allows at best
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    pub link_rate: Option<f64>,
    /// Write the results to this file
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Names the experiment; a report merges only runs with the same label
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

#[derive(Args)]
pub struct Forcing {
    /// Force only these algorithms
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    pub algorithms: Vec<String>,
    /// Force only the N algorithms with the lowest predicted times
    #[arg(long, value_name = "N", conflicts_with = "algorithms", value_parser = clap::value_parser!(u32).range(1..))]
    pub candidates: Option<u32>,
    /// Also time the selection that this profile gives
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
}

#[derive(Args)]
pub struct Tune {
    #[command(flatten)]
    pub ranks: Ranks,
    /// About how long to measure
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = parse_duration)]
    pub time: Duration,
    /// Where to write the profile
    #[arg(long, default_value = "fabcoll-profile.toml", value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct LinkOptions {
    #[command(flatten)]
    pub ranks: Ranks,
    /// Bytes in the messages that measure bandwidth
    #[arg(long, default_value = "4M", value_parser = parse_message_size)]
    pub size: usize,
    /// How long to measure the latency of a pair, and its bandwidth each way
    #[arg(long, default_value = "20ms", value_name = "DURATION", value_parser = parse_duration)]
    pub time: Duration,
    /// Give each node only this many partners [default: all up to 256 nodes, and at least 16 beyond]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(3..))]
    pub rounds: Option<u32>,
    /// A latency this many times the usual one is slow
    #[arg(long, default_value = "2", value_name = "FACTOR", value_parser = parse_factor)]
    pub latency_factor: f64,
    /// A bandwidth this many times below the usual one is slow
    #[arg(long, default_value = "1.5", value_name = "FACTOR", value_parser = parse_factor)]
    pub bandwidth_factor: f64,
    /// Write the results to this file, from which report draws a heat map
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Names the experiment
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
}

impl Ranks {
    pub fn are_given(&self) -> bool {
        self.count.is_some() || self.nodes.is_some()
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        Reduction::builtin(self.element_type, self.op).context("--op does not go with --type")?;
        ensure!(!(self.in_place && self.has_halo()), "a halo exchange has no form for --in-place");
        self.sizes().map(drop)
    }

    pub fn has_halo(&self) -> bool {
        self.collectives.iter().any(|collective| collective.follows_graph())
    }

    pub fn sizes(&self) -> Result<Vec<usize>> {
        let lists = self.sizes.iter().map(|sizes| sizes.of(self.element_type));
        Ok(lists.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn most_time(&self) -> Duration {
        self.max_time.unwrap_or(self.time.saturating_mul(PATIENCE))
    }

    pub fn mode(&self) -> Mode {
        match (self.persistent, self.non_blocking) {
            (true, _) => Mode::Persistent,
            (_, true) => Mode::NonBlocking,
            _ => Mode::Blocking,
        }
    }

    /// The options that change what is measured, each in one spelling.
    pub fn significant(&self) -> Vec<String> {
        let flag = |is_set: bool, text: &str| is_set.then(|| text.to_string());
        let options = [
            self.link_rate.map(|rate| format!("--link-rate {}gbit", rate / 1e9)),
            flag(self.alloc, "--alloc"),
            flag(self.element_type != ElementType::F32, &format!("--type {}", self.element_type)),
            flag(self.op != Op::Sum, &format!("--op {}", values::spelling(self.op))),
            flag(self.in_place, "--in-place"),
            flag(self.non_blocking, "--non-blocking"),
            flag(self.persistent, "--persistent"),
            flag(self.read_result, "--read-result"),
            flag(self.check, "--check"),
            flag(self.ragged, "--ragged"),
            flag(self.root != 0, &format!("--root {}", self.root)),
        ];
        options.into_iter().flatten().collect()
    }
}
