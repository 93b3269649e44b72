//! Patarasuk's SMP binomial allreduce, from SimGrid: a binomial reduction inside each node and then among
//! the nodes' first ranks, and the two broadcasts back. `2 (log_2 h + log_2 (p/h))` rounds of `n` bytes.
//! Commutative operators.
//!
//! In the plain form a rank finishes each step on the whole vector before the next. The pipelined form
//! runs the stages at once, on segments of 4,096 elements.

use crate::catalogue::entry::{Entry, Kind, commutative};
use crate::cost::{Cost, Round, Segment, Team};
use crate::group::Group;
use crate::lane::Lane;
use crate::plan::{Builder, End};
use crate::tree::{Flow, TreeShape, powers};

const SHAPE: TreeShape = TreeShape::InOrderBinomial;

pub const PLAIN: Entry = Entry {
    kind: Kind::Reference,
    requires: commutative,
    ..Entry::new("smp_binomial", |plan, _| build(plan, |plan| plan.fence()), plain_cost)
};

pub const PIPELINED: Entry = Entry {
    name: "smp_binomial_pipeline",
    segment: Some(|problem| problem.element.saturating_mul(4096)),
    build: |plan, _| build(plan, |_| ()),
    cost: pipelined_cost,
    ..PLAIN
};

fn build(plan: &mut Builder, after_step: fn(&mut Builder)) {
    let mut tree = Group::node(plan).tree(SHAPE, 0);
    if let Some(leaders) = Lane::only(plan).leaders() {
        let upper = leaders.tree(SHAPE, 0);
        tree.parent = upper.parent;
        tree.children.extend(upper.children);
    }
    let (mut held, output) = (plan.input(), plan.output());
    for &child in &tree.children {
        plan.step([End::from(&held), End::Peer(child)], [End::from(&output)]);
        held = output.clone();
        after_step(plan);
    }
    plan.step([End::from(&held)], [tree.parent.map_or(End::from(&output), End::Peer)]);
    after_step(plan);
    if let Some(parent) = tree.parent {
        plan.receive(parent, &output);
        after_step(plan);
    }
    for &child in tree.children.iter().rev() {
        plan.send(&output, child);
        after_step(plan);
    }
}

fn plain_cost(segment: &Segment, _: usize) -> Cost {
    let round = Round::exchange(1, segment.total);
    let step = |team: &Team| team.one_way(round.reducing()) + team.one_way(round);
    let steps = |team: &Team| powers(2, team.size).count();
    let inside = step(&segment.node()) * steps(&segment.node()) as f64;
    let between = segment.between_nodes(1, |leaders| step(leaders) * steps(leaders) as f64);
    // The links are idle while the nodes add.
    Cost { link: between.link + inside.processor, ..inside + between }.in_phases(steps(&segment.world()))
}

fn pipelined_cost(segment: &Segment, _: usize) -> Cost {
    let up = |team: &Team| team.tree(SHAPE, Flow::Up, segment.total);
    let down = |team: &Team| team.tree(SHAPE, Flow::Down, segment.total);
    let between = segment.between_nodes(1, |leaders| {
        // The first leader receives in one stage and sends in the other, and a link carries both at once.
        let (up, down) = (up(leaders), down(leaders));
        Cost { link: up.link.max(down.link), ..up + down }
    });
    (up(&segment.node()) + between + down(&segment.node())).round_trip()
}
