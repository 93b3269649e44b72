//! Counts one rank's calls by the way they went.

use std::sync::Mutex;
use std::time::Duration;

use fabcoll_algorithms::Algorithm;

use crate::Collective;
use fabcoll_base::system::lock;

/// The calls that the preload layer passed on. They belong to the process: many have no communicator here.
static PASSED: Mutex<Tally> = Mutex::new(Tally { rows: Vec::new() });

/// Counts, for `FABCOLL_REPORT`, a call of the function `name` that was left to the host MPI for `reason`,
/// and took `time` there.
pub fn note_passed(
    collective: Collective,
    name: &'static str,
    reason: &'static str,
    bytes: usize,
    time: Duration,
) {
    lock(&PASSED).add((collective, name), Route::Passed(reason), bytes as u64, time);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// By this algorithm, or by none because there was nothing to move.
    Handled(Option<Algorithm>),
    /// To the host MPI, for this reason.
    Passed(&'static str),
}

/// A collective, and the name that the report gives this form of it.
pub(super) type Function = (Collective, &'static str);

pub(super) struct Row {
    pub function: Function,
    pub route: Route,
    pub calls: u64,
    pub least_bytes: u64,
    pub most_bytes: u64,
    pub time: Duration,
}

#[derive(Default)]
pub(super) struct Tally {
    /// A program has few, so a search is quicker than a hash.
    pub rows: Vec<Row>,
}

impl Tally {
    pub fn add(&mut self, function: Function, route: Route, bytes: u64, time: Duration) {
        match self.rows.iter_mut().find(|row| row.function == function && row.route == route) {
            Some(row) => {
                (row.calls, row.time) = (row.calls + 1, row.time + time);
                (row.least_bytes, row.most_bytes) = (row.least_bytes.min(bytes), row.most_bytes.max(bytes));
            }
            None => {
                self.rows.push(Row { function, route, calls: 1, least_bytes: bytes, most_bytes: bytes, time })
            }
        }
    }

    /// Takes over the calls that were passed on.
    pub fn with_passed(mut self) -> Self {
        self.rows.append(&mut lock(&PASSED).rows);
        self
    }
}
