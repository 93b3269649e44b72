//! Each block travels once around the ring of nodes. On each node one rank carries it, publishing it there and
//! passing it on, and a node's ranks share that work. `h-1` rounds between nodes; a link carries each block
//! from outside its node once. No scratch.

use crate::catalogue::{Entry, Kind};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::lane::carrier;
use crate::plan::{Builder, Data};

pub const ENTRY: Entry = Entry { kind: Kind::NodeAware, ..Entry::new("smp_ring", build, cost) };

fn build(plan: &mut Builder, _: usize) {
    run(plan, &plan.input(), &plan.output());
}

pub fn run(plan: &mut Builder, mine: &Data, output: &Data) {
    let (layout, rank, neighbours) = (plan.problem.layout, plan.rank, Group::node(plan));
    let (nodes, node) = (layout.nodes(), layout.node_of(rank));
    for hops in 0..nodes {
        for &owner in layout.ranks_on((node + nodes - hops) % nodes) {
            let carrier_on = |node: usize| carrier(layout, owner as usize, node % nodes);
            let block = output.block(owner as usize);
            if carrier_on(node) != rank {
                plan.receive(carrier_on(node), &block);
                continue;
            }
            let next = (hops + 1 < nodes).then(|| carrier_on(node + 1));
            let readers =
                next.into_iter().chain(neighbours.others_ahead().map(|member| neighbours.rank(member)));
            if hops == 0 {
                plan.publish(mine, readers);
                plan.copy(mine, &block);
            } else {
                plan.receive(carrier_on(node + nodes - 1), &block);
                plan.publish(&block, readers);
            }
        }
    }
}

fn cost(segment: &Segment, _: usize) -> Cost {
    segment.node_ring(Round::published) + segment.node().copy(segment.piece)
}
