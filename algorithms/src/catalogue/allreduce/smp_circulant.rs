//! The vector is split among several leaders per node, and the leaders of each share run the circulant
//! allreduce. `2 ceil(log_2 h)` rounds between nodes, `2n(h-1)/h` bytes on each link. Commutative operators and exact sums.

use super::{circulant, cost_through_leaders, through_leaders};
use crate::catalogue::entry::{Entry, Kind, LEADERS, commutative};
use crate::lane::lane_count;

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::NodeAware,
    requires: commutative,
    accumulates: true,
    blocks: |problem, leaders| lane_count(problem.layout, leaders) * problem.layout.nodes(),
    ..Entry::new(
        "smp_circulant",
        |plan, leaders| through_leaders(plan, leaders, circulant::run),
        |segment, leaders| {
            cost_through_leaders(segment, leaders, |team| circulant::cost(team, segment.piece))
        },
    )
};
