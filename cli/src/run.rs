//! `fabcoll run`.

use std::ffi::OsString;

use fabcoll_launcher::Launch;

use crate::Outcome;

/// Start the ranks of a program on this machine
///
/// Output and signals are passed on. The exit status is that of the first rank that fails, or 1 if the
/// output could not be written.
#[derive(clap::Args)]
pub struct Run {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N", required_unless_present = "nodes")]
    ranks: Option<usize>,

    /// Pretend a layout: node sizes (2+2), a node per rank (0,1,0,1) or nodes x ranks (4x2)
    ///
    /// Pretended nodes talk over libfabric on loopback.
    #[arg(long, value_name = "LAYOUT")]
    nodes: Option<String>,

    /// Leave the other ranks running when one fails
    #[arg(long)]
    keep_going: bool,

    /// Do not divide the processors among the ranks
    #[arg(long)]
    no_pin: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(mut self) -> Outcome {
        let mut job = Launch::new(self.command.remove(0), self.ranks, self.nodes.as_deref())?;
        job.arguments = self.command;
        job.keep_going = self.keep_going;
        job.pin = !self.no_pin;
        Ok(job.run()?.into())
    }
}
