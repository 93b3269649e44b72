//! The text of `FABCOLL_REPORT`.

use super::ending::Ending;
use super::summary::{Crosscheck, Function, Late, OnRank, Row, Share, Summary};
use super::units::{Bytes, Seconds};

/// `own` has rank 0's calls.
pub(super) fn text(summary: &Summary, own: &[Function]) -> String {
    let mut lines = Vec::new();
    for collective in crate::Collective::ALL.iter().map(|collective| collective.name()) {
        let before = lines.len();
        for all in summary.functions.iter().filter(|function| function.collective == collective) {
            let own = own.iter().find(|own| own.name == all.name);
            lines.extend(function(all, own, summary.ranks_reporting));
        }
        if let Some(late) = summary.late.iter().find(|late| late.collective == collective) {
            // The one call may still have been running.
            lines.extend((lines.len() == before).then(|| headline(collective, None)));
            lines.push(late_ranks(late));
        }
    }
    lines.extend(job(summary));
    lines.extend(summary.crosscheck.iter().flat_map(|crosscheck| payoff(crosscheck, summary)));
    lines.iter().map(|line| format!("fabcoll: {line}\n")).collect()
}

fn headline(name: &str, own: Option<&Function>) -> String {
    let (handled, passed, time) = own.map_or((0, 0, 0.0), |own| (own.handled, own.passed, own.time));
    format!("{name} handled={handled} passed={passed} in {}", Seconds(time))
}

fn function(all: &Function, own: Option<&Function>, ranks: usize) -> Vec<String> {
    let own_rows = own.map_or(&[][..], |own| &own.routes);
    let mut lines = vec![headline(all.name, own)];
    lines.extend(own_rows.iter().map(|own| row(own, "passed on")));
    let elsewhere = |all: &&Row| all.passed_on && own_rows.iter().all(|own| own.route != all.route);
    lines.extend(all.routes.iter().filter(elsewhere).map(|all| row(all, "passed on by other ranks")));
    if ranks > 1 {
        let (calls, passed, time) = (all.handled + all.passed, all.passed, Seconds(all.time));
        lines.push(format!("  all ranks: {}, {passed} passed on, {time} a rank", count(calls, "call")));
    }
    lines
}

fn row(row: &Row, passed_on: &str) -> String {
    let sizes = match (Bytes(row.least_bytes), Bytes(row.most_bytes)) {
        (least, most) if least.0 == most.0 => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    let route = if row.passed_on { format!("{passed_on}: {}", row.route) } else { row.route.into() };
    format!("  {:>9} x {sizes:<20} {:>8}  {route}", row.calls, Seconds(row.time))
}

fn on_rank(OnRank { rank, host, time }: &OnRank) -> String {
    format!("rank {rank} on {host} ({})", Seconds(*time))
}

fn late_ranks(late: &Late) -> String {
    let more = (late.more > 0).then(|| format!("{} more", late.more));
    format!("  waited for most: {}", Vec::from_iter(late.ranks.iter().map(on_rank).chain(more)).join(", "))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn job(summary: &Summary) -> Vec<String> {
    let Summary { ranks, ranks_reporting, wall, .. } = *summary;
    let Share { time, waiting, moving, passed_on, ref least, ref most } = summary.collectives;
    let adapters =
        summary.adapters.iter().map(|(name, users)| format!("{name} ({})", count(*users as u64, "rank")));
    let way = match (summary.provider, Vec::from_iter(adapters).join(", ")) {
        (None, _) => "shared memory".into(),
        (Some(provider), adapters) if adapters.is_empty() => format!("provider {provider}"),
        (Some(provider), adapters) => format!("provider {provider} on {adapters}"),
    };
    let mut lines =
        vec![format!("{} on {}, {way}", count(ranks as u64, "rank"), count(summary.nodes as u64, "node"))];
    let cause = match summary.ending {
        Ending::Closed | Ending::Running => None,
        Ending::Failed => Some("the job failed"),
        Ending::Exited => Some("rank 0 exited without closing the job"),
        Ending::Signalled => Some("a signal ended the job"),
    };
    lines.extend(cause.map(|cause| format!("{cause}; this report covers {ranks_reporting} of its ranks")));
    let share =
        |title: &str, time: f64| format!("{title:<26}{:>8} {:>5.1}%", Seconds(time), percent(time, wall));
    lines.push(format!(
        "{:<26}{:>8}         after {} of start-up",
        "wall time",
        Seconds(wall),
        Seconds(summary.start_up)
    ));
    lines.push(share("in collectives", time) + "  on average");
    lines.push(share("  waiting for late ranks", waiting));
    lines.push(share("  moving data", moving));
    let is_started = |function: &Function| function.name.starts_with('i') || function.name.ends_with("_init");
    let misses_waits = summary.functions.iter().any(|function| function.passed > 0 && is_started(function));
    let remark = if misses_waits { "  and more, in waits for the host's requests" } else { "" };
    lines.extend((passed_on > 0.0).then(|| share("  passed on", passed_on) + remark));
    lines.extend(
        (ranks_reporting > 1).then(|| format!("  least: {}; most: {}", on_rank(least), on_rank(most))),
    );
    lines.extend(summary.crosscheck.as_ref().map(|crosscheck| share("cross-checking", crosscheck.cost)));
    lines
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

fn payoff(crosscheck: &Crosscheck, summary: &Summary) -> Vec<String> {
    let Crosscheck { compared, differed, undecided, cost, saved, noise, ref functions, .. } = *crosscheck;
    let mut lines = vec![format!("crosscheck compared={compared} differed={differed} undecided={undecided}")];
    if functions.is_empty() {
        lines.push("time saved: unknown, since the preload layer took no blocking call".into());
        return lines;
    }
    lines.push(format!(
        "{:<26}{:>8} {:>9} {:>9} {:>9}",
        "from a common start", "calls", "fabcoll", "host", "speed-up"
    ));
    for race in functions {
        let (ours, theirs) = (Seconds(race.fabcoll), Seconds(race.host));
        let remark = if (race.host - race.fabcoll).abs() <= race.noise { "  within the noise" } else { "" };
        let ratio = percent(race.host, race.fabcoll) / 100.0;
        lines
            .push(format!("  {:<24}{:>8} {ours:>9} {theirs:>9} {ratio:>9.2}{remark}", race.name, race.calls));
    }
    let untimed = compared.saturating_sub(functions.iter().map(|race| race.calls).sum());
    lines.extend(
        (untimed > 0).then(|| format!("  {:<24}{untimed:>8}  not timed", "non-blocking, persistent")),
    );
    lines.push(format!(
        "time saved: {}{} +- {} a rank, which is {:.1}% of a run without fabcoll; start-up took {}",
        if saved < 0.0 { "-" } else { "" },
        Seconds(saved.abs()),
        Seconds(noise),
        percent(saved, summary.wall - cost + saved),
        Seconds(summary.start_up)
    ));
    lines.push(match &crosscheck.skip {
        Some(skip) => {
            format!("advice: set FABCOLL_MPI_SKIP={skip} to gain {}", Seconds(crosscheck.saved_by_skip))
        }
        None => "advice: the host is not clearly quicker at any of these, so skip none".into(),
    });
    lines
}
