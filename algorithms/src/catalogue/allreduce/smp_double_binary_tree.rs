//! The vector is split among several leaders per node, and the leaders of each share run the double binary
//! tree allreduce. `2 log_2 h` rounds to fill the pipeline, `2n` bytes on each link. A message is half a
//! share, however many nodes there are. Commutative operators and exact sums.

use super::{cost_through_leaders, double_binary_tree, through_leaders};
use crate::catalogue::entry::{Entry, Kind, LEADERS, commutative};
use crate::lane::lane_count;

pub const ENTRY: Entry = Entry {
    parameter: Some(LEADERS),
    kind: Kind::Cluster,
    requires: commutative,
    accumulates: true,
    blocks: |problem, leaders| 2 * lane_count(problem.layout, leaders),
    ..Entry::new(
        "smp_double_binary_tree",
        |plan, leaders| through_leaders(plan, leaders, double_binary_tree::run),
        |segment, leaders| {
            cost_through_leaders(segment, leaders, |team| double_binary_tree::cost(team, segment.piece))
        },
    )
};
