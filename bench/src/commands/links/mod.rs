//! `links`: latency and bandwidth between the pairs of nodes, and what stands out among them.

mod blame;
mod probe;
mod schedule;
mod survey;

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::cli::LinkOptions;
use crate::job::BenchJob;
use crate::links::{Links, Slow};
use crate::report::links::{headline, host_rows};
use crate::results::{Results, Setting};
use blame::{Judge, Tolerance};
use probe::Probe;

/// An error is 1, and a mistake on the command line 2.
const SOMETHING_IS_SLOW: u8 = 3;
/// More hosts are left to the report.
const MOST_ROWS: usize = 32;

pub fn run(job: &BenchJob, options: &LinkOptions) -> Result<ExitCode> {
    let ranks_per_node = job.ranks_per_node();
    let nodes = ranks_per_node.len();
    ensure!(
        nodes > 1,
        "all ranks are on one node, so there is no link; start a rank on each of several nodes"
    );
    options.json.as_deref().filter(|_| job.rank() == 0).map(super::check_writable).transpose()?;
    let machine = super::machine(job, "fabcoll's")?;
    let mut probe = Probe::new(job, options.size, options.time)?;
    let hosts = job.gather(&probe.is_leader().then(fabcoll_base::system::host_name))?;
    if job.rank() != 0 {
        while probe.play(&[])?.is_some() {}
        return Ok(ExitCode::SUCCESS);
    }

    let (command, label) = ("links".into(), options.label.clone());
    let mut results = Results::new(Setting { command, label, ranks_per_node, options: Vec::new() }, machine);
    let rounds = schedule::tournament(nodes, options.rounds.map(|rounds| rounds as usize));
    writeln!(io::stdout(), "# {}, {} rounds\n# {}", results.setting.title(), rounds.len(), results.machine)?;
    let tolerance = Tolerance { latency: options.latency_factor, bandwidth: options.bandwidth_factor };
    let pairs =
        survey::survey(nodes, &rounds, tolerance, |rounds| Ok(probe.play(rounds)?.unwrap_or_default()))?;
    probe.play(&[])?;

    let (judge, hosts) =
        (Judge::new(nodes, &pairs, tolerance), distinct(hosts.into_iter().flatten().collect()));
    let (confirmed, doubtful): (Vec<_>, Vec<_>) =
        judge.findings().into_iter().partition(|found| survey::is_confirmed(found, &pairs));
    let slow =
        confirmed.into_iter().map(|found| Slow { text: judge.describe(&found, &hosts), nodes: found.nodes });
    let (slow, unconfirmed, usual) = (slow.collect(), doubtful.len(), judge.usual);
    let links = results.links.insert(Links { hosts, bytes: options.size, usual, pairs, slow, unconfirmed });
    print(links)?;
    let status = if links.slow.is_empty() { ExitCode::SUCCESS } else { SOMETHING_IS_SLOW.into() };
    options.json.iter().try_for_each(|path| results.write(path))?;
    Ok(status)
}

/// Nodes that share a host are told apart by their numbers.
fn distinct(hosts: Vec<String>) -> Vec<String> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    hosts.iter().for_each(|host| *uses.entry(host).or_default() += 1);
    let name = |(node, host): (usize, &String)| {
        if uses[host.as_str()] > 1 { format!("{host}/{node}") } else { host.clone() }
    };
    hosts.iter().enumerate().map(name).collect()
}

fn print(links: &Links) -> Result<()> {
    let mut out = io::stdout().lock();
    if links.hosts.len() <= MOST_ROWS {
        let rows = host_rows(links);
        let width = rows.iter().map(|row| row[0].chars().count()).max().unwrap_or(0);
        writeln!(out)?;
        for [host, latency, sends, receives] in rows {
            writeln!(out, "{host:<width$} {latency:>12} {sends:>12} {receives:>15}")?;
        }
    }
    writeln!(out, "\n{}", headline(links))?;
    Ok(links.slow.iter().try_for_each(|slow| writeln!(out, "slow: {}", slow.text))?)
}
