//! Which launcher the environment points to.

use std::fmt;
use std::os::fd::RawFd;
use std::str::FromStr;

use super::rendezvous::Master;
use crate::bootstrap::startup_error;
use fabcoll_base::Result;

/// Variables in which launchers give the number of tasks, the most specific first.
const TASK_COUNTS: &[&str] = &[
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "WORLD_SIZE",
    "FLUX_JOB_SIZE",
    "JSM_NAMESPACE_SIZE",
    "PALS_LOCAL_SIZE",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_NTASKS",
    "SLURM_NPROCS",
];

/// Variables in which launchers give a task its number.
const TASK_NUMBERS: &[&str] = &["PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE", "SLURM_PROCID"];

#[derive(Debug, PartialEq)]
pub(crate) enum Detected {
    Nothing,
    Pmi { descriptor: RawFd, rank: usize, size: usize },
    Pmix,
    Rendezvous { master: Master, rank: usize, size: usize },
}

/// The innermost launcher, as far as can be told: `fabcoll run` inside a Slurm step, say, gives PMI-1.
pub(crate) fn detect(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Detected> {
    let environment = Environment(lookup);
    if environment.has("PMI_FD") {
        let number = |name| environment.required(name, "PMI_FD");
        let descriptor = environment.required("PMI_FD", "PMI_FD")?;
        return Ok(Detected::Pmi { descriptor, rank: number("PMI_RANK")?, size: number("PMI_SIZE")? });
    }
    if environment.has("PMIX_RANK") && environment.has("PMIX_NAMESPACE") {
        return check_not_nested(&environment).map(|()| Detected::Pmix);
    }
    if environment.has("WORLD_SIZE") {
        return rendezvous(&environment);
    }
    check_alone(&environment).map(|()| Detected::Nothing)
}

fn rendezvous(environment: &Environment) -> Result<Detected> {
    let size = environment.required("WORLD_SIZE", "WORLD_SIZE")?;
    if size == 1 && environment.number("RANK").unwrap_or(0) == 0 {
        return Ok(Detected::Nothing);
    }
    let rank = environment.required("RANK", "WORLD_SIZE")?;
    let host: String = environment.required("MASTER_ADDR", "WORLD_SIZE")?;
    // A name that does not resolve is tried again for minutes, and one like this never will.
    if host.contains('/') || host.matches(':').count() == 1 {
        let remedy = "give only a host's name or address, and the port in MASTER_PORT";
        return Err(startup_error(format_args!("MASTER_ADDR={host:?} is not a host; {remedy}")));
    }
    let master = Master {
        host: host.trim_matches(['[', ']']).to_owned(),
        port: environment.required("MASTER_PORT", "WORLD_SIZE")?,
        hosts_all_ranks: environment.number("LOCAL_WORLD_SIZE") == Some(size),
    };
    Ok(Detected::Rendezvous { master, rank, size })
}

/// Ranks that a PMIx task has started, as `srun torchrun` does, would all take that task's number.
fn check_not_nested(environment: &Environment) -> Result<()> {
    let value = |name| Some((name, environment.number(name)?));
    let tasks = value("OMPI_COMM_WORLD_SIZE").or(value("SLURM_STEP_NUM_TASKS"));
    let ranks = environment.number("WORLD_SIZE").filter(|_| environment.has("MASTER_ADDR"));
    match tasks.zip(ranks) {
        Some(((name, tasks), ranks)) if tasks != ranks => Err(startup_error(format_args!(
            "two launchers disagree: PMIx has {name}={tasks}, but WORLD_SIZE={ranks}; unset PMIX_RANK to \
             meet at MASTER_ADDR, or WORLD_SIZE to use PMIx"
        ))),
        _ => Ok(()),
    }
}

fn check_alone(environment: &Environment) -> Result<()> {
    let value = |&name| Some((name, environment.number(name)?));
    let count = TASK_COUNTS.iter().find_map(value).filter(|&(_, tasks)| tasks > 1);
    let number = TASK_NUMBERS.iter().filter_map(value).find(|&(_, task)| task > 0);
    let Some((name, value)) = count.or(number) else { return Ok(()) };
    Err(startup_error(format_args!(
        "{name}={value} says that the job has several tasks, but no launcher offers PMI-1 or PMIx; start it \
         with `srun --mpi=pmix`, `srun --mpi=pmi2` or `mpiexec`, or set RANK, WORLD_SIZE, MASTER_ADDR and \
         MASTER_PORT. To run one rank alone, use `fabcoll run -n 1`"
    )))
}

struct Environment<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    fn text(&self, name: &str) -> Option<String> {
        (self.0)(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn has(&self, name: &str) -> bool {
        self.text(name).is_some()
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.text(name)?.parse().ok()
    }

    /// The value of `name`, which must be there because `cause` is.
    fn required<T: FromStr<Err: fmt::Display>>(&self, name: &str, cause: &str) -> Result<T> {
        let missing = || startup_error(format_args!("{cause} is set but {name} is not; set both or neither"));
        let text = self.text(name).ok_or_else(missing)?;
        text.parse()
            .map_err(|error| startup_error(format_args!("{name}={text:?} is not a usable number: {error}")))
    }
}

impl fmt::Display for Detected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => write!(f, "none, so a program is rank 0 of 1"),
            Self::Pmi { rank, size, .. } => write!(f, "PMI-1, as rank {rank} of {size}"),
            Self::Pmix => write!(f, "PMIx"),
            Self::Rendezvous { master, rank, size } => {
                write!(f, "rendezvous at {master}, as rank {rank} of {size}")
            }
        }
    }
}
