//! Ranks report up a tree inside their node, the leaders run a dissemination barrier, and each leader
//! releases its node with one signal. Only leaders use the network: `ceil(log_k h)` rounds.

use super::Signals;
use super::dissemination::{self, signals};
use crate::Problem;
use crate::catalogue::entry::{Entry, Kind, NODE_RADIX};
use crate::cost::{Cost, Segment};
use crate::lane::Lane;
use crate::plan::Builder;
use crate::tree::{FAN_IN, Flow};

pub const ENTRY: Entry = Entry {
    parameter: Some(NODE_RADIX),
    kind: Kind::OneLeader,
    blocks,
    ..Entry::new("smp_dissemination", build, cost)
};

fn blocks(problem: &Problem, radix: usize) -> usize {
    let layout = problem.layout;
    let reports = signals(layout.by_domain.largest, FAN_IN) + signals(layout.most_domains, FAN_IN);
    2 + reports + signals(layout.nodes(), radix)
}

fn build(plan: &mut Builder, radix: usize) {
    let (lane, mut signals) = (Lane::only(plan), Signals::default());
    let (report, release) = (lane.node_tree(Flow::Up), lane.node_tree(Flow::Down));
    report.children.iter().for_each(|&child| signals.wait(plan, child));
    signals.notify(plan, report.parent);
    if let Some(leaders) = lane.leaders() {
        dissemination::run(plan, &leaders, radix, &mut signals);
    }
    if let Some(parent) = release.parent {
        signals.wait(plan, parent);
    }
    signals.notify(plan, release.children);
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    segment.inside_nodes(1, Flow::Up, 0.0)
        + segment.between_nodes(1, |leaders| dissemination::cost(leaders, radix))
        + segment.inside_nodes(1, Flow::Down, 0.0)
}
