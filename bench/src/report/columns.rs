//! The cells of a row, shared by the table that a run prints and the report's Markdown.

use super::merge::Row;
use crate::results::Kind;
use crate::statistics::{Interval, Ratio};

pub const SPEEDUP: &str = "speed-up";

pub struct Cell {
    pub heading: String,
    pub value: Value,
}

pub enum Value {
    Name(String),
    Size(usize),
    Number(f64),
    /// A column of these has a geometric mean, of those that are not noisy.
    Ratio(Ratio),
    /// What a command set out to measure, where that is no time.
    Figure(f64),
}

impl Cell {
    /// Pads the heading or the value to the width of the column.
    pub fn aligned(&self, text: &dyn std::fmt::Display) -> String {
        match self.value {
            Value::Name(_) => format!("  {text:<24}"),
            Value::Ratio(_) => format!("  {text:<width$}", width = self.heading.len().max(24)),
            _ => format!(" {text:>width$}", width = self.heading.len().max(9) + 1),
        }
    }
}

impl Value {
    pub fn is_noisy(&self) -> bool {
        matches!(self, Self::Ratio(ratio) if ratio.is_noisy)
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&match self {
            Self::Name(name) => name.clone(),
            Self::Size(bytes) => size(*bytes),
            Self::Number(number) | Self::Figure(number) => three_digits(*number),
            Self::Ratio(Ratio { value, interval, is_noisy }) => {
                let ends = interval.map(|Interval(low, high)| {
                    // Rounded outwards, so that what is shown contains what was found.
                    format!(" ({:.2}-{:.2})", (low * 100.0).floor() / 100.0, (high * 100.0).ceil() / 100.0)
                });
                format!("{value:.2}x{}{}", ends.unwrap_or_default(), if *is_noisy { " noisy" } else { "" })
            }
        })
    }
}

/// `by_mpi` adds a column for each MPI, and names the best one.
pub fn cells(row: &Row, by_mpi: bool) -> Vec<Cell> {
    let mut cells = Vec::new();
    let mut add = |heading: &str, value| cells.push(Cell { heading: heading.to_string(), value });
    add("size", Value::Size(row.bytes));
    add("median us", Value::Number(row.median_us));
    add("p99 us", Value::Number(row.p99_us));
    add("MB/s", Value::Number(row.bytes as f64 / row.median_us));
    for best in row.best_mpis() {
        let rival = best.way.as_deref().unwrap_or("MPI");
        add(&format!("{}{rival} us", if by_mpi { "best " } else { "" }), Value::Number(best.median_us));
        let heading = best.way.as_ref().map_or(SPEEDUP.into(), |way| format!("{SPEEDUP} over {way}"));
        add(&heading, Value::Ratio(best.speedup));
    }
    for mpi in row.rivals(Kind::Mpi).filter(|_| by_mpi) {
        add(&format!("over {}", mpi.name), Value::Ratio(mpi.speedup));
    }
    for reference in row.rivals(Kind::Reference) {
        add(&format!("{} us", reference.name), Value::Number(reference.median_us));
        add(&format!("time / {}", reference.name), Value::Ratio(reference.speedup.inverse()));
    }
    for part in row.rivals(Kind::Part) {
        add(&format!("{} us", part.name), Value::Number(part.median_us));
    }
    if let Some(best) = row.best(Kind::Forced) {
        add("best forced us", Value::Number(best.median_us));
        add("default / best", Value::Ratio(best.speedup.inverse()));
        if let Some(tuned) = row.best(Kind::Tuned) {
            add("tuned / best", Value::Ratio(tuned.speedup.over(best.speedup)));
        }
        add("best forced", Value::Name(best.name.clone()));
    }
    for (name, &value) in &row.figures {
        add(name, Value::Figure(value));
    }
    add("algorithm", Value::Name(row.algorithm.clone()));
    cells
}

/// Never rounds: a size that is no whole number of a larger unit is given in bytes.
pub fn size(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(shift, _)| bytes > 0 && bytes.trailing_zeros() >= shift) {
        Some((shift, unit)) => format!("{} {unit}", bytes >> shift),
        None => format!("{bytes} B"),
    }
}

pub fn three_digits(number: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&limit| number != 0.0 && number.abs() < limit).count();
    format!("{number:.decimals$}")
}
