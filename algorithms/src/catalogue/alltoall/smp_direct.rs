//! All blocks from one node to another travel in one message for each of several leaders. A node's ranks take
//! turns to carry these: a carrier collects the blocks from its node, swaps them with its counterpart, and hands
//! out what it got. One round between nodes; a link carries each block once, in `k(h-1)` messages. About `2n` of
//! scratch, and more where there are fewer messages than a node has ranks.

use crate::catalogue::entry::{Entry, Kind, LEADERS};
use crate::cost::{Cost, Round, Segment};
use crate::group::Group;
use crate::lane::{Lane, lane_count};
use crate::plan::{Builder, Data};

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::Cluster,
    relays: true,
    ..Entry::new("smp_direct", build, cost)
};

/// The blocks between this node and another, or itself, that are meant for one lane's ranks.
#[derive(Clone, Copy)]
struct Route<'a> {
    /// The ranks at the far end, and the one of them that carries.
    sources: &'a [u32],
    counterpart: usize,
    /// The lane's ranks at the far end, and on this node.
    far_owners: &'a [u32],
    near_owners: &'a [u32],
}

fn build(plan: &mut Builder, leaders: usize) {
    let (node, routes) = (Group::node(plan), routes_by_carrier(plan, leaders));
    let collected = collect(plan, &node, &routes);
    let arrived = swap(plan, &routes[node.me], collected);
    hand_out(plan, &node, &routes, &arrived);
}

fn routes_by_carrier<'a>(plan: &Builder<'a>, leaders: usize) -> Vec<Vec<Route<'a>>> {
    let layout = plan.problem.layout;
    let (nodes, near) = (layout.nodes(), layout.node_of(plan.rank));
    let mut routes = vec![Vec::new(); layout.ranks_on(near).len()];
    for far in (near..nodes).chain(0..near) {
        // Both ends count the same turn, so one connection serves both directions.
        let turn = (near + far) % nodes;
        for lane in Lane::all(plan, leaders) {
            routes[layout.by_node.index_of(lane.carrier(near, turn))].push(Route {
                sources: layout.ranks_on(far),
                counterpart: lane.carrier(far, turn),
                far_owners: lane.ranks_on(far),
                near_owners: lane.ranks_on(near),
            });
        }
    }
    routes
}

/// Returns, for each route of this rank, the outgoing blocks by source and then by owner.
fn collect(plan: &mut Builder, node: &Group, routes: &[Vec<Route>]) -> Vec<Data> {
    let input = plan.input();
    let given_to = |carrier: usize| -> Data {
        routes[carrier].iter().map(|route| input.of_ranks(route.far_owners)).collect()
    };
    let room = |route: &Route| plan.scratch_copies(&input.block(0), node.size * route.far_owners.len());
    let collected: Vec<_> = routes[node.me].iter().map(room).collect();
    let place_of =
        |source| -> Data { collected.iter().map(|blocks| blocks.split(node.size).part(source)).collect() };
    node.others_ahead().for_each(|carrier| plan.send(&given_to(carrier), node.rank(carrier)));
    plan.copy(&given_to(node.me), &place_of(node.me));
    node.others_behind().for_each(|source| plan.receive(node.rank(source), &place_of(source)));
    collected
}

/// Returns the incoming blocks in the same order.
fn swap(plan: &mut Builder, routes: &[Route], mut blocks: Vec<Data>) -> Vec<Data> {
    let (rank, like) = (plan.rank, plan.input().block(0));
    for (route, outgoing) in routes.iter().zip(&blocks).filter(|(route, _)| route.counterpart != rank) {
        plan.send(outgoing, route.counterpart);
    }
    for (route, incoming) in routes.iter().zip(&mut blocks).filter(|(route, _)| route.counterpart != rank) {
        *incoming = plan.scratch_copies(&like, route.sources.len() * route.near_owners.len());
        plan.receive(route.counterpart, incoming);
    }
    blocks
}

fn hand_out(plan: &mut Builder, node: &Group, routes: &[Vec<Route>], arrived: &[Data]) {
    let column = |route: &Route, owner| route.near_owners.binary_search(&(node.rank(owner) as u32)).ok();
    let meant_for = |owner: usize| -> Data {
        let of_route = |(route, blocks): (&Route, &Data)| {
            Some(blocks.every(route.near_owners.len(), column(route, owner)?))
        };
        routes[node.me].iter().zip(arrived).filter_map(of_route).collect()
    };
    let output = plan.output();
    let place_of = |carrier: usize| -> Data {
        let mine = routes[carrier].iter().filter(|route| column(route, node.me).is_some());
        mine.map(|route| output.of_ranks(route.sources)).collect()
    };
    node.others_ahead().for_each(|owner| plan.send(&meant_for(owner), node.rank(owner)));
    plan.copy(&meant_for(node.me), &place_of(node.me));
    node.others_behind().for_each(|carrier| plan.receive(node.rank(carrier), &place_of(carrier)));
}

fn cost(segment: &Segment, leaders: usize) -> Cost {
    let (layout, node) = (segment.problem.layout, segment.node());
    let (nodes, lanes) = (layout.nodes(), lane_count(layout, leaders));
    let on_node_of = |ranks: usize| {
        let (owners, sharers) = (ranks.div_ceil(lanes), (ranks / lanes).max(1));
        let carried = |routes: usize| routes.div_ceil(sharers) * lanes.div_ceil(ranks);
        // On each route, one source's blocks.
        let row = segment.total / (nodes * lanes) as f64;
        let held = (carried(nodes) * ranks) as f64 * row;
        let (carriers, of_a_lane) = (ranks.min(lanes * nodes), owners.min(nodes));
        let collecting = node.round(Round::new(carriers - 1, 0, segment.total / carriers as f64))
            + node.round(Round::new(0, ranks - 1, held / ranks as f64))
            + node.copy(held / ranks as f64);
        let handing_out = node.round(Round::new(owners - 1, 0, held / owners as f64))
            + node.round(Round::new(0, of_a_lane - 1, segment.total / of_a_lane as f64))
            + node.copy(held / owners as f64);
        let (messages, bytes) = (carried(nodes - 1), ranks as f64 * row);
        let on_link = (ranks * (layout.ranks() - ranks)) as f64 * segment.piece;
        let links = segment.world().sharing_links(on_link / (messages as f64 * bytes).max(1.0));
        (collecting + links.round(Round::exchange(messages, bytes)) + handing_out).with_scratch(held)
    };
    on_node_of(layout.by_node.largest).max(on_node_of(layout.by_node.smallest)).round_trip()
}
