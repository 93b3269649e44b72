//! `fabcoll check`.

mod census;
mod data;
mod partners;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use fabcoll::tools::{Bytes, parse_duration};
use fabcoll::{Communicator, Config, raw};

use crate::Outcome;
use crate::words::{counted, row};

/// Bytes on both sides of the limits between the protocols, inside a node and between nodes.
const SIZES: [(&str, [usize; 2]); 2] = [("short data", [8, 4 << 10]), ("long data", [64 << 10, 1 << 20])];

/// Unless `FABCOLL_TIMEOUT` is set, a fabric that swallows data fails the check after this long.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Check that a job starts, reaches every rank and moves data without error
///
/// Run it under the site's launcher, on two nodes or more. It prints where the ranks are, and the provider and
/// adapters that they use. Then it checks every value of short and long allreduces, broadcasts and exchanges, in
/// which each rank talks to its own node and to the nodes beside it.
///
/// The FABCOLL_* variables apply, and FABCOLL_TIMEOUT is 2min unless it is given a limit. The exit status is 1 if
/// anything fails.
#[derive(clap::Args)]
pub struct Check {
    /// Go on checking for this long, such as 30s or 10min
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = parse_duration)]
    time: Duration,
}

impl Check {
    pub fn execute(self) -> Outcome {
        let mut config = Config::from_env().inspect_err(fabcoll_control::decline)?;
        config.timeout.get_or_insert(TIMEOUT);
        let world = fabcoll::init_with(config)?;
        // A rank that cannot print still takes part, or the others would report a mismatch.
        let mut printed = Ok(());
        let is_first = world.rank() == 0;
        let mut say = |text: String| {
            if is_first && printed.is_ok() {
                printed = io::stdout().write_all(text.as_bytes());
            }
        };
        say(census::take(&world, &raw::adapters(&world).join(", "))?);
        let rounds = self.run(&world, &mut say)?;
        let verdict = format!(
            "passed{}\n",
            if rounds > 1 { format!(" {}", counted(rounds, "round")) } else { String::new() }
        );
        world.close()?;
        say(verdict);
        printed?;
        Ok(ExitCode::SUCCESS)
    }

    /// Returns how often all sizes were checked.
    fn run(&self, world: &Communicator, say: &mut impl FnMut(String)) -> fabcoll::Result<usize> {
        let partners = partners::of(&raw::layout(world), world.rank());
        let graph = world.with_graph(&partners, &partners)?;
        for (label, sizes) in SIZES {
            sizes.iter().try_for_each(|bytes| data::check(&graph, &partners, *bytes, 0))?;
            graph.barrier()?;
            let [least, most] = sizes.map(|bytes| Bytes(bytes as u64));
            say(row(label, &[format!("right on every rank, at {least} and {most}")]));
        }
        let (start, mut rounds) = (Instant::now(), 1);
        loop {
            let mut is_over = [start.elapsed() >= self.time];
            graph.bcast(&mut is_over, 0)?;
            if is_over[0] {
                return graph.close().map(|()| rounds);
            }
            for bytes in SIZES.into_iter().flat_map(|(_, sizes)| sizes) {
                data::check(&graph, &partners, bytes, rounds)?;
            }
            rounds += 1;
        }
    }
}
