//! A prediction, for people and for programs.

use fabcoll::tools::{Bytes, Seconds};
use fabcoll_algorithms::{Choice, Collective, Problem};
use serde_json::json;

use super::prediction::{Prediction, Question};
use crate::words::counted;

/// How many candidates the table shows unless it is asked for all. The chosen one is always added.
const BEST_FEW: usize = 5;

pub fn table(question: &Question, parameters: &str, prediction: &Prediction, all: bool) -> String {
    let (problem, chosen) = (&question.problem, &prediction.chosen);
    let why = if prediction.is_forced { ", forced" } else { "" };
    let mut lines = vec![
        format!("call         {}", describe(problem)),
        format!("parameters   {parameters}"),
        format!("algorithm    {}{why}", chosen.algorithm),
        format!("segment      {}, window {}", Bytes(chosen.segment as u64), chosen.window),
        format!("predicted    {}", Seconds(chosen.seconds)),
    ];
    lines.extend(prediction.simulated.map(|seconds| format!("simulated    {}", Seconds(seconds))));
    lines.push(format!("lower bound  {}\n", Seconds(prediction.lower_bound)));

    let is_shown = |(place, choice): &(usize, &Choice)| all || *place < BEST_FEW || *choice == chosen;
    let shown =
        Vec::from_iter(prediction.candidates.iter().enumerate().filter(is_shown).map(|(_, choice)| choice));
    let hidden = prediction.candidates.len() - shown.len();
    let names = shown.iter().map(|choice| choice.algorithm.to_string().len());
    let width = names.max().unwrap_or(0).max("candidate".len());
    lines.push(format!("  {:width$}  {:>9}  window  {:>9}  x bound", "candidate", "segment", "predicted"));
    for choice @ &Choice { algorithm, segment, window, seconds } in shown {
        let mark = if choice == chosen { '*' } else { ' ' };
        let ratio = match prediction.lower_bound {
            0.0 => "-".into(),
            bound => format!("{:.2}", seconds / bound),
        };
        let (segment, time) = (Bytes(segment as u64), Seconds(seconds));
        lines.push(format!("{mark} {algorithm:width$}  {segment:>9}  {window:>6}  {time:>9}  {ratio:>7}"));
    }
    lines.extend((hidden > 0).then(|| format!("  and {hidden} more, which --all shows")));
    lines.join("\n") + "\n"
}

fn describe(problem: &Problem) -> String {
    let size = match problem.collective {
        Collective::Barrier => String::new(),
        Collective::Sendrecv => format!(" of {}", Bytes(problem.bytes as u64)),
        collective if collective.follows_graph() => {
            format!(" of {} an edge on a periodic chain", Bytes(problem.bytes as u64))
        }
        collective if collective.has_vector() => format!(" of {}", Bytes(problem.bytes as u64)),
        _ => format!(" of {} a block", Bytes(problem.largest_block as u64)),
    };
    let (ranks, nodes) = (counted(problem.layout.ranks(), "rank"), counted(problem.layout.nodes(), "node"));
    format!("{}{size}, {ranks} on {nodes}", problem.collective)
}

pub fn json(question: &Question, parameters: &str, prediction: &Prediction) -> String {
    let choice = |choice: &Choice| {
        let Choice { algorithm, segment, window, seconds } = *choice;
        json!({ "algorithm": algorithm.to_string(), "segment": segment, "window": window, "seconds": seconds })
    };
    let problem = &question.problem;
    let document = json!({
        "version": 1,
        "collective": problem.collective.name(),
        "size": problem.largest_block,
        "ranks": problem.layout.ranks(),
        "nodes": problem.layout.nodes(),
        "parameters": parameters,
        "model": prediction.model,
        "chosen": choice(&prediction.chosen),
        "forced": prediction.is_forced,
        "candidates": prediction.candidates.iter().map(choice).collect::<Vec<_>>(),
        "lower_bound_seconds": prediction.lower_bound,
        "simulated_seconds": prediction.simulated,
    });
    format!("{document:#}\n")
}
