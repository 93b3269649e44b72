//! Which launcher the environment points to.

use std::fmt;
use std::os::fd::RawFd;
use std::str::FromStr;

use super::master::Master;
use super::pals::Application;
use crate::bootstrap::startup_error;
use fabcoll_base::Result;
use fabcoll_base::system::descriptors::{is_inherited, is_socket};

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
    Torchrun { master: Master, rank: usize, size: usize },
    Rendezvous { master: Master, rank: usize, size: usize },
}

/// The innermost launcher, as far as can be told: `fabcoll run` inside a Slurm step, say, gives PMI-1.
pub(crate) fn detect(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Detected> {
    let environment = Environment(lookup);
    if !environment.has("PMI_FD") {
        return without_pmi(&environment).unwrap_or_else(|| check_alone(&environment));
    }
    let descriptor = environment.required("PMI_FD", "PMI_FD")?;
    let pmi = || {
        let number = |name| environment.required(name, "PMI_FD");
        Ok(Detected::Pmi { descriptor, rank: number("PMI_RANK")?, size: number("PMI_SIZE")? })
    };
    if is_socket(descriptor) && is_inherited(descriptor) {
        return pmi();
    }
    // An inner launcher closes the outer one's socket and leaves its variables, as in `srun --pty bash`.
    without_pmi(&environment).unwrap_or_else(|| match pmi()? {
        pmi if is_socket(descriptor) => Ok(pmi),
        Detected::Pmi { size: 1, .. } => check_alone(&environment),
        _ => Err(startup_error(format_args!(
            "PMI_FD={descriptor} is not an open socket; a program between the launcher and this one must keep \
             it open (in Python, pass close_fds=False)"
        ))),
    })
}

fn without_pmi(environment: &Environment) -> Option<Result<Detected>> {
    let is_torchrun = environment.has("TORCHELASTIC_RUN_ID") && environment.has("WORLD_SIZE");
    if !is_torchrun && environment.has("PMIX_RANK") && environment.has("PMIX_NAMESPACE") {
        Some(check_not_nested(environment).map(|()| Detected::Pmix))
    } else if environment.has("WORLD_SIZE") {
        Some(at_master_address(environment))
    } else {
        environment.has("PALS_APINFO").then(|| pals(environment))
    }
}

fn at_master_address(environment: &Environment) -> Result<Detected> {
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
    let master =
        Master::new(host.trim_matches(['[', ']']), environment.required("MASTER_PORT", "WORLD_SIZE")?);
    if environment.text("TORCHELASTIC_USE_AGENT_STORE").is_some_and(|text| text.eq_ignore_ascii_case("true"))
    {
        return Ok(Detected::Torchrun { master, rank, size });
    }
    let hosts_all_ranks = environment.number("LOCAL_WORLD_SIZE") == Some(size);
    Ok(Detected::Rendezvous { master: Master { hosts_all_ranks, ..master }, rank, size })
}

/// PALS serves nothing. It reserves a port on every host, at which the job's ranks may meet.
///
/// `PMI_SHARED_SECRET`, or else `PALS_APID`, admits a rank there, together with `FABCOLL_SECRET`.
fn pals(environment: &Environment) -> Result<Detected> {
    let path: String = environment.required("PALS_APINFO", "PALS_APINFO")?;
    let Application { ranks, nodes, first_host } = Application::read(&path)
        .map_err(|cause| startup_error(format_args!("cannot read PALS_APINFO={path:?}: {cause}")))?;
    if ranks == 1 {
        return check_alone(environment);
    }
    let port = environment.first_of("PMI_CONTROL_PORT").ok_or_else(|| {
        startup_error(
            "PALS_APINFO is set, but PMI_CONTROL_PORT names no port; start the job with `srun --resv-ports=1`, \
             `srun --mpi=pmix` or `mpiexec --pmi=pmix`",
        )
    })?;
    let master = Master {
        hosts_all_ranks: nodes == 1,
        variables: ["PALS_APINFO", "PMI_CONTROL_PORT"],
        listener: environment.first_of("PMI_CONTROL_FD"),
        secret: environment.text("PMI_SHARED_SECRET").or(environment.text("PALS_APID")),
        ..Master::new(&first_host, port)
    };
    Ok(Detected::Rendezvous {
        master,
        rank: environment.required("PALS_RANKID", "PALS_APINFO")?,
        size: ranks,
    })
}

/// Ranks that a PMIx task has started would all take that task's number.
fn check_not_nested(environment: &Environment) -> Result<()> {
    let value = |name| Some((name, environment.number(name)?));
    let mpirun = value("OMPI_COMM_WORLD_SIZE");
    let Some((name, tasks)) = mpirun.or(value("SLURM_STEP_NUM_TASKS")) else { return Ok(()) };
    let by_address = value("WORLD_SIZE").filter(|_| environment.has("MASTER_ADDR"));
    // Hydra starts its proxies with `srun`, so there PMI-1 is the inner launcher even if its socket is lost.
    let by_pmi =
        value("PMI_SIZE").filter(|&(_, ranks)| ranks > 1 && mpirun.is_none() && environment.has("PMI_FD"));
    let remedies = [
        (by_address, "unset PMIX_RANK to meet at MASTER_ADDR, or WORLD_SIZE to use PMIx"),
        (by_pmi, "keep PMI_FD open to use PMI-1, or unset it to use PMIx"),
    ];
    remedies.into_iter().try_for_each(|(count, remedy)| match count {
        Some((other, ranks)) if ranks != tasks => Err(startup_error(format_args!(
            "two launchers disagree: PMIx has {name}={tasks}, but {other}={ranks}; {remedy}"
        ))),
        _ => Ok(()),
    })
}

fn check_alone(environment: &Environment) -> Result<Detected> {
    let value = |&name| Some((name, environment.number(name)?));
    let count = TASK_COUNTS.iter().find_map(value).filter(|&(_, tasks)| tasks > 1);
    let number = TASK_NUMBERS.iter().filter_map(value).find(|&(_, task)| task > 0);
    let Some((name, value)) = count.or(number) else { return Ok(Detected::Nothing) };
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

    /// The first number of a list with commas.
    fn first_of<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.split(',').next()?.trim().parse().ok()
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
            Self::Torchrun { master, rank, size } => {
                write!(f, "torchrun's store at {master}, as rank {rank} of {size}")
            }
            Self::Rendezvous { master, rank, size } => {
                write!(f, "rendezvous at {master}, as rank {rank} of {size}")
            }
        }
    }
}
