//! Each rank adds its vector to the prefix from the rank before and passes that on, pipelined.
//! `p-1` rounds to fill the pipeline, `n` bytes.

use std::iter::once;

use crate::Collective;
use crate::catalogue::entry::{Entry, partial_results};
use crate::plan::{Builder, End};
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry {
    requires: partial_results,
    ..Entry::new("chain", build, |segment, _| {
        segment.ring().tree(TreeShape::Chain(1), Flow::Up, segment.total)
    })
};

fn build(plan: &mut Builder, _: usize) {
    let (input, output) = (plan.input(), plan.output());
    let previous = plan.rank.checked_sub(1);
    let next = Some(plan.rank + 1).filter(|&next| next < plan.problem.ranks()).map(End::Peer);
    if plan.problem.collective == Collective::Scan {
        let sources = previous.map(End::Peer).into_iter().chain([End::from(&input)]);
        return plan.step(sources, once(End::from(&output)).chain(next));
    }
    let Some(previous) = previous else { return plan.step([End::from(&input)], next) };
    let prefix = if input == output && next.is_some() { plan.scratch(&output) } else { output.clone() };
    plan.receive(previous, &prefix);
    plan.step([End::from(&prefix), End::from(&input)], next);
    plan.copy(&prefix, &output);
}
