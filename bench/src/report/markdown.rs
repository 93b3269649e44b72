//! The report's tables.

use std::collections::{BTreeMap, BTreeSet};

use super::columns::{Cell, SPEEDUP, Value, cells, size, three_digits};
use super::links::{headline, host_rows};
use super::merge::Series;
use crate::links::Links;
use crate::results::Kind;
use crate::statistics::{Ratio, geometric_mean};

const WITH_NOISY: &str = "with the noisy points";

/// The few figures that stand for each series.
pub fn summary(all: &[Series]) -> String {
    let against_mpis = ["setting", "collective", &format!("mean {SPEEDUP}"), "lowest", WITH_NOISY];
    let others = ["setting", "collective", "figure", "mean", "highest", WITH_NOISY];
    summary_table("Against the best MPI", &against_mpis, all.iter().flat_map(speedup_lines).collect())
        + &summary_table("Other figures", &others, all.iter().flat_map(figure_lines).collect())
}

/// Leaves out the last column if that is empty.
fn summary_table(title: &str, headings: &[&str], mut lines: Vec<Vec<String>>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let last = headings.len() - 1;
    let columns = last + usize::from(lines.iter().any(|line| !line[last].is_empty()));
    lines.iter_mut().for_each(|line| line.truncate(columns));
    let headings = Vec::from_iter(headings[..columns].iter().map(|heading| heading.to_string()));
    format!("## {title}\n\n{}\n", table(&headings, &lines))
}

fn speedup_lines(series: &Series) -> Vec<Vec<String>> {
    let ways = BTreeSet::from_iter(series.rows.iter().flat_map(|row| row.best_mpis()).map(|best| &best.way));
    ways.into_iter().filter_map(|way| speedup_line(series, way)).collect()
}

fn speedup_line(series: &Series, way: &Option<String>) -> Option<Vec<String>> {
    let points = series
        .rows
        .iter()
        .filter_map(|row| Some((row.best_mpis().find(|best| best.way == *way)?, row.bytes)));
    let speedups = Vec::from_iter(points.clone().map(|(best, _)| best.speedup));
    let (worst, bytes) = points.min_by(|a, b| a.0.speedup.value.total_cmp(&b.0.speedup.value))?;
    Some(vec![
        series.setting.title(),
        way.iter().fold(series.collective.clone(), |collective, way| format!("{collective} over {way}")),
        mean(&speedups),
        format!("{} at {}, {}", Value::Ratio(worst.speedup), size(bytes), worst.name),
        mean_with_noisy(&speedups),
    ])
}

/// One line for each ratio to a yardstick or to the best forced algorithm, and for each other figure.
fn figure_lines(series: &Series) -> Vec<Vec<String>> {
    let rows = Vec::from_iter(series.rows.iter().map(|row| cells(row, false)));
    let line = |heading: &String| {
        let values = rows.iter().zip(&series.rows).filter_map(|(cells, row)| match find(cells, heading)? {
            value @ (Value::Ratio(Ratio { value: number, .. }) | Value::Figure(number)) => {
                Some((*number, value, row.bytes))
            }
            _ => None,
        });
        let (_, highest, bytes) = values.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (ratios, highest) = (ratios(&rows, heading), format!("{highest} at {}", size(bytes)));
        let (setting, collective) = (series.setting.title(), series.collective.clone());
        Some(vec![setting, collective, heading.clone(), mean(&ratios), highest, mean_with_noisy(&ratios)])
    };
    headings(&rows).iter().filter(|heading| !heading.starts_with(SPEEDUP)).filter_map(line).collect()
}

pub fn section(series: &Series) -> String {
    let rows = Vec::from_iter(series.rows.iter().map(|row| cells(row, true)));
    let headings = headings(&rows);
    let line = |cell: &dyn Fn(&str) -> Option<String>| {
        Vec::from_iter(headings.iter().map(|heading| cell(heading).unwrap_or_default()))
    };
    let mut lines =
        Vec::from_iter(rows.iter().map(|row| line(&|heading| Some(find(row, heading)?.to_string()))));
    let mut means = line(&|heading| Some(mean(&ratios(&rows, heading))));
    if rows.len() > 1 && means.iter().any(|mean| !mean.is_empty()) {
        means[0] = "mean".into();
        lines.push(means);
    }
    let title = escape(&format!("{}: {}", series.collective, series.setting.title()));
    format!("## {title}\n\n{}\n{}{}", table(&headings, &lines), run_counts(series), forced_times(series))
}

pub fn links_section(title: &str, links: &Links) -> String {
    let mut rows = Vec::from_iter(host_rows(links).into_iter().map(Vec::from));
    let hosts = table(&rows.remove(0), &rows);
    let slow = String::from_iter(links.slow.iter().map(|slow| format!("\n- slow: {}", escape(&slow.text))));
    format!("## {}\n\n{}{slow}\n\n{hosts}\n", escape(title), headline(links))
}

/// Every heading once; one that only some rows have goes before the last, the algorithm.
fn headings(rows: &[Vec<Cell>]) -> Vec<String> {
    let mut headings = Vec::from_iter(rows[0].iter().map(|cell| cell.heading.clone()));
    for cell in rows.iter().flatten() {
        if !headings.contains(&cell.heading) {
            headings.insert(headings.len() - 1, cell.heading.clone());
        }
    }
    headings
}

fn find<'a>(row: &'a [Cell], heading: &str) -> Option<&'a Value> {
    row.iter().find(|cell| cell.heading == heading).map(|cell| &cell.value)
}

fn ratios(rows: &[Vec<Cell>], heading: &str) -> Vec<Ratio> {
    Vec::from_iter(rows.iter().filter_map(|row| match find(row, heading)? {
        Value::Ratio(ratio) => Some(*ratio),
        _ => None,
    }))
}

/// Of those that are not noisy, and it says how many those are.
fn mean(ratios: &[Ratio]) -> String {
    let steady = Vec::from_iter(ratios.iter().filter(|ratio| !ratio.is_noisy).map(|ratio| ratio.value));
    match (steady.len(), ratios.len()) {
        (_, 0) => String::new(),
        (0, _) => "all noisy".into(),
        (some, all) if some < all => format!("{:.2}x on {some} of {all}", geometric_mean(&steady)),
        _ => format!("{:.2}x", geometric_mean(&steady)),
    }
}

/// Shows whether leaving the noisy ones out flatters the mean.
fn mean_with_noisy(ratios: &[Ratio]) -> String {
    let all = Vec::from_iter(ratios.iter().map(|ratio| Ratio::bare(ratio.value)));
    if ratios.iter().any(|ratio| ratio.is_noisy) { mean(&all) } else { String::new() }
}

fn run_counts(series: &Series) -> String {
    let mut fewest = BTreeMap::new();
    for mpi in series.rows.iter().flat_map(|row| row.rivals(Kind::Mpi)) {
        fewest.entry(&mpi.name).and_modify(|runs| *runs = mpi.runs.min(*runs)).or_insert(mpi.runs);
    }
    let counts = Vec::from_iter(fewest.iter().map(|(name, runs)| format!("{runs} with {}", escape(name))));
    if counts.is_empty() { String::new() } else { format!("Runs: {}.\n\n", counts.join(", ")) }
}

/// The time of every forced algorithm at every size.
fn forced_times(series: &Series) -> String {
    let mut lines = BTreeMap::new();
    for (column, row) in series.rows.iter().enumerate() {
        for forced in row.rivals(Kind::Forced) {
            let line =
                lines.entry(&forced.name).or_insert_with(|| vec![String::new(); series.rows.len() + 1]);
            line[0].clone_from(&forced.name);
            line[column + 1] = three_digits(forced.median_us);
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    let sizes = series.rows.iter().map(|row| size(row.bytes));
    let headings = Vec::from_iter(["forced, us".to_string()].into_iter().chain(sizes));
    table(&headings, &Vec::from_iter(lines.into_values())) + "\n"
}

fn table(headings: &[String], lines: &[Vec<String>]) -> String {
    let line = |cells: &[String]| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| escape(cell))).join(" | "))
    };
    let rule = "|---".repeat(headings.len()) + "|\n";
    line(headings) + &rule + &String::from_iter(lines.iter().map(|cells| line(cells)))
}

/// Keeps text from a results file from being read as Markdown or HTML.
pub fn escape(text: &str) -> String {
    let characters = Vec::from_iter(text.chars());
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let is_word = |index: usize| characters.get(index).is_some_and(|c| c.is_alphanumeric());
        let inside_word = is_word(index.wrapping_sub(1)) && is_word(index + 1);
        if "\\`*[]<>|&#~$".contains(character) || (character == '_' && !inside_word) {
            escaped.push('\\');
        }
        escaped.push(if character.is_control() { ' ' } else { character });
    }
    escaped
}
