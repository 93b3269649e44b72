//! `fabcoll explain`.

mod prediction;
mod print;
mod trace;

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use clap::builder::{PossibleValue, TypedValueParser};
use fabcoll::{Config, tools};
use fabcoll_algorithms::{Collective, Layout, Model, OperatorClass, Selector};

use crate::Outcome;
use prediction::{Prediction, Question};

/// Show how a call would run, and what the alternatives would take
///
/// Times are predicted by the cost model, so no cluster is needed. FABCOLL_ALGORITHM, FABCOLL_SEGMENT,
/// FABCOLL_WINDOW and FABCOLL_PROFILE apply as they do in a job.
#[derive(clap::Args)]
pub struct Explain {
    /// The collective that is called
    #[arg(value_parser = CollectiveParser)]
    collective: Collective,

    /// Bytes in the vector, or in one rank's block, such as 8, 64K or 4M
    #[arg(long, default_value = "8", value_parser = tools::parse_size)]
    size: usize,

    /// Node sizes (2+3), nodes x ranks (64x32), nodes x NUMA domains x ranks (8x2x16) or a node per rank (0,1,0,1)
    #[arg(long, value_name = "LAYOUT")]
    nodes: Layout,

    /// The root, for collectives that have one
    #[arg(long, default_value_t = 0)]
    root: usize,

    /// The kind of operator, for collectives that reduce
    #[arg(long, value_enum, ignore_case = true, default_value_t = Operator::Float)]
    operator: Operator,

    /// Bytes in one element, for collectives that reduce
    #[arg(long, value_name = "BYTES", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    element: u32,

    /// Built-in cost parameters [default: FABCOLL_PROFILE, or else infiniband]
    #[arg(long, value_enum, ignore_case = true)]
    network: Option<Network>,

    /// Force this algorithm, such as ring or 'knomial(4)'
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,

    /// Simulate the call, and write its timeline for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    /// List every candidate, not only the best five
    #[arg(long)]
    all: bool,

    /// Print JSON instead of a table, always with every candidate
    #[arg(long)]
    json: bool,
}

/// Takes a name in any of the library's spellings, and lists the names for help and completion.
#[derive(Clone)]
struct CollectiveParser;

impl TypedValueParser for CollectiveParser {
    type Value = Collective;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Collective, clap::Error> {
        str::parse::<Collective>.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Collective::ALL.iter().map(|collective| PossibleValue::new(collective.name()))))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Operator {
    /// Commutative, but it rounds
    Float,
    /// Any order gives the same bits
    Integer,
    /// A user's operator that does not commute
    Ordered,
    /// The correctly rounded sum
    ExactSum,
}

#[derive(Clone, Copy, ValueEnum)]
enum Network {
    /// An RDMA fabric of 100 Gbit/s
    Infiniband,
    /// TCP over Ethernet
    Tcp,
}

impl Explain {
    pub fn execute(self) -> Outcome {
        let (selector, parameters) = self.selector(&Config::from_env()?)?;
        let question = self.question()?;
        let mut prediction = Prediction::new(&question, &selector)?;
        if let Some(path) = &self.trace {
            prediction.simulated = Some(trace::write(path, &question, &prediction.chosen, &selector.model)?);
        }
        let text = match self.json {
            true => print::json(&question, &parameters, &prediction),
            false => print::table(&question, &parameters, &prediction, self.all),
        };
        std::io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }

    /// The selector for these settings, and the name of its cost parameters. No provider adjusts them, as one does in a job.
    fn selector(&self, config: &Config) -> Result<(Selector, String), Box<dyn std::error::Error>> {
        let (model, name) = match (self.network, &config.profile) {
            (None, Some(path)) => (tools::read_profile(path)?, path.display().to_string()),
            (Some(Network::Tcp), _) => (Model::tcp(), "tcp".into()),
            _ => (Model::infiniband(), "infiniband".into()),
        };
        let mut forced = tools::forced(config).clone();
        if let Some(name) = &self.algorithm {
            forced.set(self.collective, name)?;
        }
        Ok((Selector { model, forced, segment: config.segment, window: config.window }, name))
    }

    fn question(&self) -> Result<Question<'_>, String> {
        let collective = self.collective;
        let (operator, element) = match self.operator {
            _ if !collective.reduces() => (OperatorClass::Exact, 1),
            Operator::Float => (OperatorClass::Rounding, self.element as usize),
            Operator::Integer => (OperatorClass::Exact, self.element as usize),
            Operator::Ordered => (OperatorClass::Ordered, self.element as usize),
            // That stands for a wide sum, which has no accumulators.
            Operator::ExactSum if !matches!(self.element, 4 | 8) => {
                (OperatorClass::Whole, self.element as usize)
            }
            Operator::ExactSum => (OperatorClass::Accumulating, self.element as usize),
        };
        let size = if collective == Collective::Barrier { 0 } else { self.size };
        let root = if collective.has_root() { self.root } else { 0 };
        Question::new(collective, &self.nodes, root, operator, element, size)
    }
}
