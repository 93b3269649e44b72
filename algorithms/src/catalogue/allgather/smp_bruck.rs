//! Each node's leader collects its blocks, the leaders run Bruck's allgather, and each publishes the whole
//! result. `ceil(log_k h)` rounds between nodes; a link carries each block from outside its node once.

use super::bruck;
use crate::catalogue::bcast;
use crate::catalogue::entry::{Entry, Kind, NODE_RADIX};
use crate::cost::{Cost, Round, Segment, Team};
use crate::group::Group;
use crate::lane::Lane;
use crate::plan::Builder;
use crate::tree::Flow;

pub const ENTRY: Entry =
    Entry { parameter: Some(NODE_RADIX), kind: Kind::OneLeader, ..Entry::new("smp_bruck", build, cost) };

fn build(plan: &mut Builder, radix: usize) {
    let (lane, node, mine, output) = (Lane::only(plan), Group::node(plan), plan.input(), plan.output());
    if let Some(leaders) = lane.leaders() {
        plan.copy(&mine, &output.block(plan.rank));
        for peer in node.others_ahead().map(|member| node.rank(member)) {
            plan.receive(peer, &output.block(peer));
        }
        let by_node = output.grouped_by(&plan.problem.layout.by_node);
        bruck::run(plan, &leaders, radix, &by_node.part(leaders.me), &by_node);
    } else {
        plan.send(&mine, node.rank(0));
    }
    bcast::down(plan, &lane.node_tree(Flow::Down), &output);
}

fn cost(segment: &Segment, radix: usize) -> Cost {
    let node = segment.node();
    let between = |leaders: &Team| bruck::cost(leaders, radix, |nodes| segment.blocks(nodes * node.size));
    (node.copy(segment.piece)
        + node.one_way(Round::new(1, node.size - 1, segment.piece))
        + segment.between_nodes(1, between)
        + segment.inside_nodes(1, Flow::Down, segment.total))
    .round_trip()
}
