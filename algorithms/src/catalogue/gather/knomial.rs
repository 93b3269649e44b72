//! Blocks travel up a k-nomial tree, each rank sending its whole subtree's in one message.
//! `ceil(log_k p)` rounds, `n(p-1)/p` bytes at the root, up to `n/2` of scratch.

use crate::catalogue::entry::{Entry, RADIX};
use crate::cost::{Cost, Round, Segment, Team};
use crate::plan::{Builder, Data};
use crate::tree::{TreeShape, knomial_subtree, multiples, powers};

pub const ENTRY: Entry = Entry {
    parameter: Some(RADIX),
    relays: true,
    ..Entry::new("knomial", build, |segment, radix| {
        cost(segment, radix, |peers, bytes| Round::new(1, peers, bytes))
    })
};

/// A rank's neighbours in the tree, and room for the blocks of the ranks below it.
pub struct Subtree {
    pub parent: Option<usize>,
    /// Each child, widest first, with the blocks of its subtree.
    pub children: Vec<(usize, Data)>,
    /// All the children's blocks, in rank order after this rank.
    pub below: Data,
}

impl Subtree {
    /// `room` gives the place for so many ranks' blocks, which must have equally many blocks each.
    pub fn new(plan: &mut Builder, radix: usize, room: impl FnOnce(&mut Builder, usize) -> Data) -> Self {
        let (ranks, root) = (plan.problem.ranks(), plan.problem.root);
        let tree = TreeShape::Knomial(radix).neighbours(ranks, root, plan.rank);
        let after_root = |rank: usize| (rank + ranks - root) % ranks;
        let size = |rank: usize| knomial_subtree(ranks, after_root(rank), radix);
        let (first, count) = (after_root(plan.rank) + 1, size(plan.rank) - 1);
        let below = room(plan, count);
        let blocks = |child| below.split(count).run(after_root(child) - first, size(child));
        let children = tree.children.iter().map(|&child| (child, blocks(child))).collect();
        Self { parent: tree.parent, children, below }
    }

    /// The root keeps the others' blocks in `all`; other ranks in scratch, sized by their own block.
    pub fn of_blocks(plan: &mut Builder, radix: usize, all: &Data, mine: &Data) -> Self {
        Self::new(plan, radix, |plan, count| match plan.rank == plan.problem.root {
            true => all.split(count + 1).run(plan.rank + 1, count),
            false => plan.scratch_copies(mine, count),
        })
    }

    /// Collects the blocks from below, and passes them on after `mine`.
    pub fn gather(&self, plan: &mut Builder, mine: &Data) {
        self.children.iter().rev().for_each(|(child, blocks)| plan.receive(*child, blocks));
        plan.publish(&mine.clone().then(&self.below), self.parent);
    }

    /// The reverse, where the root has `all` blocks.
    pub fn scatter(&self, plan: &mut Builder, all: &Data, mine: &Data) {
        if let Some(parent) = self.parent {
            plan.receive(parent, &mine.clone().then(&self.below));
        }
        self.children.iter().for_each(|(child, blocks)| plan.send(blocks, *child));
        if self.parent.is_none() {
            plan.copy(&all.block(plan.rank), mine);
        }
    }
}

fn build(plan: &mut Builder, radix: usize) {
    let (mine, output) = (plan.input(), plan.output());
    if plan.rank == plan.problem.root {
        plan.copy(&mine, &output.block(plan.rank));
    }
    Subtree::of_blocks(plan, radix, &output, &mine).gather(plan, &mine);
}

/// `level` gives the round in which a rank meets so many children, each with so many bytes.
pub fn cost(segment: &Segment, radix: usize, level: fn(usize, f64) -> Round) -> Cost {
    let team = segment.star();
    (levels(&team, radix, 1.0, segment.piece, level) + team.copy(segment.piece))
        .with_scratch(segment.piece * (team.size / radix) as f64)
}

/// The tree over a `team` whose members each have so many `blocks` of a `piece`.
pub fn levels(team: &Team, radix: usize, blocks: f64, piece: f64, level: fn(usize, f64) -> Round) -> Cost {
    let levels = powers(radix, team.size).map(|stride| {
        let peers = multiples(stride, radix, team.size).count();
        let members = (stride * radix).min(team.size) - stride;
        let round = level(peers, blocks * piece * members as f64 / peers as f64);
        team.one_way(if stride > 1 || blocks > 1.0 { round.packed() } else { round })
    });
    levels.sum()
}
