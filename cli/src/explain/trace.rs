//! The predicted timeline of a call.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

use fabcoll_algorithms::job::{PlannedJob, Sizes};
use fabcoll_algorithms::simulate::{Simulation, simulate};
use fabcoll_algorithms::timeline::{Activity, Slice, TimelineWriter, track};
use fabcoll_algorithms::{Choice, Model, Problem};

use super::prediction::Question;

/// Limits that keep a simulation within about a gigabyte and a minute, and its file within a viewer's reach.
const MOST_OPERANDS: usize = 5_000_000;
const MOST_OPERANDS_RUN: usize = 100_000_000;
const MOST_SLICES: usize = 4_000_000;

/// Simulates the call, writes its timeline, and returns its time.
pub fn write(
    path: &Path,
    question: &Question,
    choice: &Choice,
    model: &Model,
) -> Result<f64, Box<dyn Error>> {
    let problem = &question.problem;
    if is_too_large(problem, choice) {
        return Err("this call has too many steps to simulate; trace fewer ranks or a smaller --size".into());
    }
    let cannot_write = |error| format!("cannot write {}: {error}", path.display());
    let file = File::create(path).map_err(cannot_write)?;
    let job = PlannedJob::new(
        problem,
        choice.algorithm,
        &Sizes::Uniform(problem.largest_block),
        choice.segment,
        |_| false,
    );
    let Simulation { seconds, segments } = simulate(&job, problem.layout, model, choice.window)?;
    write_tracks(file, problem, choice, segments).map_err(cannot_write)?;
    Ok(seconds)
}

fn is_too_large(problem: &Problem, choice: &Choice) -> bool {
    let block = problem.bytes.div_ceil(choice.algorithm.blocks(problem));
    let segments = block.div_ceil(choice.segment.max(problem.element)).max(1);
    let weight = PlannedJob::weight(problem, choice.algorithm);
    weight > MOST_OPERANDS
        || weight.saturating_mul(segments) > MOST_OPERANDS_RUN
        || problem.layout.ranks().saturating_mul(segments) > MOST_SLICES
}

fn write_tracks(file: File, problem: &Problem, choice: &Choice, tracks: Vec<Vec<Slice>>) -> io::Result<()> {
    let mut writer = TimelineWriter::new(BufWriter::new(file))?;
    let (collective, bytes) = (problem.collective, problem.bytes as u64);
    for (rank, mut slices) in tracks.into_iter().enumerate() {
        let end = slices.iter().map(|slice| slice.end).max().unwrap_or(0);
        let activity = Activity::Call { call: 0, collective, algorithm: choice.algorithm.to_string(), bytes };
        slices.push(Slice { start: 0, end, activity });
        let remark = format!("node {}, predicted", problem.layout.node_of(rank));
        writer.add(track(rank, &remark, slices).as_bytes())?;
    }
    writer.finish()
}
