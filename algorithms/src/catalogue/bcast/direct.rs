//! The root publishes to all ranks in one step. One round; inside a node the root copies `n` bytes once,
//! between nodes it sends `(p-1)n`.

use crate::catalogue::Entry;
use crate::group::Group;
use crate::tree::{Flow, TreeShape};

pub const ENTRY: Entry = Entry::new(
    "direct",
    |plan, _| super::down(plan, &Group::world(plan).tree(TreeShape::FLAT, plan.problem.root), &plan.output()),
    |segment, _| segment.star().tree(TreeShape::FLAT, Flow::Down, segment.total),
);
