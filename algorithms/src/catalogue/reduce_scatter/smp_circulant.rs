//! Each node reduces the whole vector to one leader, the leaders run the circulant reduce-scatter, and each
//! hands out its node's blocks. `ceil(log_2 h)` rounds between nodes. Commutative operators.

use super::circulant;
use crate::catalogue::entry::{Entry, Kind, commutative};
use crate::catalogue::reduce;
use crate::cost::{Cost, Round, Segment, Team};
use crate::group::Group;
use crate::lane::Lane;
use crate::plan::Builder;
use crate::tree::Flow;

pub const ENTRY: Entry =
    Entry { kind: Kind::OneLeader, requires: commutative, ..Entry::new("smp_circulant", build, cost) };

fn build(plan: &mut Builder, _: usize) {
    let (lane, node, output) = (Lane::only(plan), Group::node(plan), plan.output());
    let input = plan.input().grouped_by(&plan.problem.layout.by_node);
    let partial = input.over(reduce::to_leader(plan, lane, input.all()));
    let Some(leaders) = lane.leaders() else { return plan.receive(node.rank(0), &output) };
    let blocks = plan.scratch(&input.part(leaders.me));
    circulant::run(plan, &leaders, &partial, &blocks);
    node.others_ahead().for_each(|member| plan.send(&blocks.block(member), node.rank(member)));
    plan.copy(&blocks.block(0), &output);
}

fn cost(segment: &Segment, _: usize) -> Cost {
    let node = segment.node();
    let between = |leaders: &Team| circulant::cost(leaders, |nodes| segment.blocks(nodes * node.size));
    (segment.inside_nodes(1, Flow::Up, segment.total)
        + segment.between_nodes(1, between)
        + node.one_way(Round::new(node.size - 1, 1, segment.piece))
        + node.copy(segment.piece))
    .round_trip()
    .with_scratch(segment.total + segment.blocks(node.size))
}
