//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};
use fabcoll::tools::{parse_duration, parse_size};
use fabcoll::{Collective, Op};

const LARGEST_SIZE: usize = 64 << 30;

/// Times fabcoll's collectives on f32 values and checks their results.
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
    Compare {
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        peer: Peer,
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
    /// Collectives separated by commas, or "all"
    #[arg(value_name = "COLLECTIVE", default_value = "allreduce", value_parser = parse_collectives)]
    pub collectives: std::vec::Vec<Collective>,
    #[command(flatten)]
    pub ranks: Ranks,
    /// Bytes in the vector, or in each block where there is one per rank
    #[arg(long, value_delimiter = ',', default_value = "8,1K,16K,256K,4M,64M", value_parser = parse_bytes)]
    pub sizes: Vec<usize>,
    /// Force an algorithm: NAME, or COLLECTIVE=NAME,... as in FABCOLL_ALGORITHM
    #[arg(long, value_name = "NAME")]
    pub algorithm: Option<String>,
    /// Check every call's result, not only the first and the last
    #[arg(long)]
    pub check: bool,
    /// Use buffers from Communicator::alloc
    #[arg(long)]
    pub alloc: bool,
    /// The operator of reductions
    #[arg(long, value_enum, ignore_case = true, default_value = "sum")]
    pub op: Operator,
    /// Read the whole result before the clock stops
    #[arg(long)]
    pub read_result: bool,
    /// Give the v collectives blocks from empty to the full size, with gaps
    #[arg(long)]
    pub ragged: bool,
    /// The root, where the collective has one
    #[arg(long, default_value_t = 0, value_name = "RANK")]
    pub root: usize,
    /// How long to time each contender at each size
    #[arg(long, default_value = "100ms", value_name = "DURATION", value_parser = parse_duration)]
    pub time: Duration,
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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Operator {
    Sum,
    /// Also times the plain sum, to show the cost
    #[value(alias = "exact_sum")]
    ExactSum,
}

#[derive(Args)]
pub struct Peer {
    /// The MPI's shared library, if it does not lie beside its launcher
    #[arg(long, value_name = "LIBRARY")]
    pub mpi: Option<PathBuf>,
    /// What to call the MPI, to tell its configurations apart in a report
    #[arg(long, value_name = "TEXT")]
    pub mpi_name: Option<String>,
    /// Call fabcoll as an MPI program does, through this libfabcoll_mpi.so
    #[arg(long, value_name = "LIBRARY", conflicts_with_all = ["algorithm", "alloc"])]
    pub preload: Option<PathBuf>,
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

impl Ranks {
    pub fn are_given(&self) -> bool {
        self.count.is_some() || self.nodes.is_some()
    }
}

impl Options {
    pub fn op(&self) -> Op {
        if self.op == Operator::ExactSum { Op::ExactSum } else { Op::Sum }
    }

    /// The options that change what is measured, each in one spelling.
    pub fn significant(&self) -> Vec<String> {
        let flag = |is_set: bool, text: &str| is_set.then(|| text.to_string());
        let options = [
            self.link_rate.map(|rate| format!("--link-rate {}gbit", rate / 1e9)),
            flag(self.alloc, "--alloc"),
            flag(self.op == Operator::ExactSum, "--op exact-sum"),
            flag(self.read_result, "--read-result"),
            flag(self.check, "--check"),
            flag(self.ragged, "--ragged"),
            flag(self.root != 0, &format!("--root {}", self.root)),
        ];
        options.into_iter().flatten().collect()
    }
}

fn parse_collectives(text: &str) -> Result<Vec<Collective>> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok(Collective::GLOBAL.to_vec());
    }
    text.split(',').map(|name| Ok(name.parse()?)).collect()
}

fn parse_bytes(text: &str) -> Result<usize> {
    let bytes = parse_size(text)?;
    ensure!(bytes.is_multiple_of(size_of::<f32>()), "the values are f32, so use a multiple of 4 bytes");
    ensure!(bytes <= LARGEST_SIZE, "the largest size is {}G", LARGEST_SIZE >> 30);
    Ok(bytes)
}

/// Bits per second.
fn parse_rate(text: &str) -> Result<f64> {
    let text = text.trim().to_lowercase();
    let rate = [("gbit", 1e9), ("mbit", 1e6), ("kbit", 1e3)].into_iter().find_map(|(unit, scale)| {
        Some(text.trim_end_matches("/s").strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    rate.filter(|rate| (1e3..=1e13).contains(rate))
        .ok_or_else(|| anyhow!("write a rate from 1kbit to 10000gbit, like 100mbit"))
}
