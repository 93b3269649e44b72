//! The text of `FABCOLL_REPORT`.

use super::tally::{Route, Row, Tally};
use super::units::{Bytes, Seconds};
use super::waits::{Waited, late_ranks};
use crate::Collective;

const RANKS_NAMED: usize = 3;

/// `tally` has rank 0's calls, and `waited` every rank's waiting.
pub(super) fn text<'a>(tally: &Tally, waited: &[Vec<Waited>], host_of: impl Fn(usize) -> &'a str) -> String {
    let mut lines = Vec::new();
    for &collective in Collective::ALL {
        let mut rows: Vec<_> = tally.rows.iter().filter(|row| row.function.0 == collective).collect();
        let late = late_ranks(collective, waited);
        rows.sort_by_key(|row| (row.function.1, is_passed(row), row.least_bytes));
        for rows in rows.chunk_by(|a, b| a.function == b.function) {
            lines.push(headline(rows[0].function.1, rows));
            lines.extend(rows.iter().map(|row| detail(row)));
        }
        if rows.is_empty() && !late.is_empty() {
            lines.push(headline(collective.name(), &[]));
        }
        if !late.is_empty() {
            let name = |&(rank, time): &(usize, std::time::Duration)| {
                format!("rank {rank} on {} ({})", host_of(rank), Seconds(time.as_secs_f64()))
            };
            let mut names: Vec<_> = late.iter().take(RANKS_NAMED).map(name).collect();
            names.extend((late.len() > RANKS_NAMED).then(|| format!("{} more", late.len() - RANKS_NAMED)));
            lines.push(format!("  waited for most: {}", names.join(", ")));
        }
    }
    if lines.is_empty() {
        lines.push("rank 0 made no collective call".into());
    }
    lines.iter().map(|line| format!("fabcoll: {line}\n")).collect()
}

fn headline(name: &str, rows: &[&Row]) -> String {
    let calls = |passed| rows.iter().filter(|row| is_passed(row) == passed).map(|row| row.calls).sum::<u64>();
    let time = Seconds(rows.iter().map(|row| row.time.as_secs_f64()).fold(0.0, |sum, time| sum + time));
    format!("{name} handled={} passed={} in {time}", calls(false), calls(true))
}

fn is_passed(row: &Row) -> bool {
    matches!(row.route, Route::Passed(_))
}

fn detail(row: &Row) -> String {
    let sizes = match (Bytes(row.least_bytes), Bytes(row.most_bytes)) {
        (least, most) if least.0 == most.0 => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    let route = match row.route {
        Route::Handled(Some(algorithm)) => algorithm.to_string(),
        Route::Handled(None) => "nothing to move".into(),
        Route::Passed(reason) => format!("passed on: {reason}"),
    };
    format!("  {:>9} x {sizes:<20} {:>8}  {route}", row.calls, Seconds(row.time.as_secs_f64()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fabcoll_algorithms::Algorithm;

    use super::*;
    use crate::Collective::{Allreduce, Bcast};

    #[test]
    fn each_function_has_a_line_and_each_route_a_row() {
        let ring = Algorithm::all(Allreduce).find(|algorithm| algorithm.to_string() == "ring");
        let mut tally = Tally::default();
        tally.add((Allreduce, "allreduce"), Route::Passed("intercommunicator"), 8, Duration::from_micros(5));
        for bytes in [4 << 20, 1 << 20] {
            tally.add((Allreduce, "allreduce"), Route::Handled(ring), bytes, Duration::from_millis(1));
        }
        tally.add((Bcast, "ibcast"), Route::Handled(None), 0, Duration::from_nanos(200));
        tally.add((Bcast, "bcast"), Route::Handled(None), 0, Duration::from_nanos(100));
        let expected = "\
            fabcoll: bcast handled=1 passed=0 in 100 ns\n\
            fabcoll:           1 x 0 B                    100 ns  nothing to move\n\
            fabcoll: ibcast handled=1 passed=0 in 200 ns\n\
            fabcoll:           1 x 0 B                    200 ns  nothing to move\n\
            fabcoll: allreduce handled=2 passed=1 in 2.00 ms\n\
            fabcoll:           2 x 1 MiB to 4 MiB        2.00 ms  ring\n\
            fabcoll:           1 x 8 B                   5.00 us  passed on: intercommunicator\n";
        assert_eq!(text(&tally, &[], |_| ""), expected);
    }
}
