//! `fabcoll info`.

mod gather;
mod groups;
mod print;
mod survey;

use std::io::{self, Write};
use std::process::ExitCode;

use fabcoll::{Config, tools};

use crate::Outcome;
use crate::words::host_list;
use gather::Gathering;
use groups::{Group, Node};
use survey::Survey;

/// Show the libfabric found, its providers, and what a job would use and why
///
/// Under a launcher it looks at every host, and rank 0 prints one report in which hosts that are alike
/// form a group. The ranks need no libfabric for that.
///
/// The FABCOLL_* variables apply. The exit status is 1 if they are wrong, or if some host has no provider
/// that can talk to the others'.
#[derive(clap::Args)]
pub struct Info {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,

    /// Show this host alone, even under a launcher
    #[arg(long)]
    local: bool,
}

struct Report {
    launcher: Result<String, String>,
    /// Its path, or why it cannot be used. Only rank 0 reads one, as in a job.
    profile: Option<Result<String, String>>,
    /// The largest first.
    groups: Vec<Group>,
}

impl Info {
    pub fn execute(self) -> Outcome {
        let config = Config::from_env();
        let launcher = tools::describe_launcher().map_err(|error| error.to_string());
        // A launcher serves each task once, so a single task leaves that to the program that follows.
        let has_peers = launcher.as_ref().is_ok_and(|launcher| !launcher.ends_with(" of 1"));
        if self.local || !has_peers {
            return self.show(launcher, &config, vec![Node::alone(Survey::take(&config))]);
        }
        let gathering = Gathering::join(config.as_ref().ok())
            .map_err(|error| format!("{error}\n`fabcoll info --local` shows each host on its own"))?;
        let nodes = gathering.nodes(|| Survey::take(&config))?;
        let outcome = nodes.map_or(Ok(ExitCode::SUCCESS), |nodes| self.show(launcher, &config, nodes));
        gathering.close()?;
        outcome
    }

    fn show(
        &self,
        launcher: Result<String, String>,
        config: &fabcoll::Result<Config>,
        nodes: Vec<Node>,
    ) -> Outcome {
        let profile = config.as_ref().ok().and_then(|config| config.profile.as_ref()).map(|path| {
            tools::read_profile(path).map(|_| path.display().to_string()).map_err(|error| error.to_string())
        });
        let report = Report { launcher, profile, groups: groups::of(nodes) };
        let print = if self.json { print::json } else { print::table };
        io::stdout().write_all(print(&report).as_bytes())?;
        report.fault().map_or(Ok(ExitCode::SUCCESS), |fault| Err(fault.into()))
    }
}

impl Report {
    fn hosts(&self) -> usize {
        self.groups.iter().map(|group| group.hosts.len()).sum()
    }

    fn ranks(&self) -> usize {
        self.groups.iter().map(|group| group.ranks).sum()
    }

    /// Whether the group has a provider, and one that can talk to that of the largest group that has any.
    fn admits(&self, group: &Group) -> bool {
        let usual = self.groups.iter().find_map(|group| group.survey.protocol());
        let spans_hosts = self.hosts() > 1;
        group.survey.fault(spans_hosts).is_none() && (!spans_hosts || group.survey.protocol() == usual)
    }

    /// Why these hosts could not run a job.
    fn fault(&self) -> Option<String> {
        if let Some(Err(cause)) = &self.profile {
            return Some(cause.clone());
        }
        let faulty = Vec::from_iter(self.groups.iter().filter(|group| !self.admits(group)));
        match faulty.first()? {
            only if self.hosts() == 1 => only.survey.fault(false).map(str::to_owned),
            _ => {
                Some(format!("a job would fail on {}", host_list(faulty.into_iter().flat_map(Group::names))))
            }
        }
    }
}
