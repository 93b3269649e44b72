//! A scan on any tree whose subtrees are runs of ranks.

use std::iter::once;
use std::ops::Range;

use crate::Collective;
use crate::plan::{Builder, Data, End};

/// One member's place in such a tree.
pub struct InOrder {
    parent: Option<usize>,
    /// The children whose runs lie on each side of it, ascending.
    before: Vec<usize>,
    after: Vec<usize>,
    /// Whether there is anything before its subtree, and anything after.
    is_preceded: bool,
    is_followed: bool,
}

impl InOrder {
    /// The place of `me` in a binary tree over a `run` of all `members`. Every other member is a leaf, and a
    /// `shift` of 1 makes it the others.
    pub fn new(mut run: Range<usize>, members: usize, shift: usize, me: usize) -> Self {
        let mut parent = None;
        while let Some(above) = head(run.clone(), shift).filter(|&head| head != me) {
            run = if me < above { run.start..above } else { above + 1..run.end };
            parent = Some(above);
        }
        Self {
            parent,
            before: Vec::from_iter(head(run.start..me, shift)),
            after: Vec::from_iter(head(me + 1..run.end, shift)),
            is_preceded: run.start > 0,
            is_followed: run.end < members,
        }
    }

    pub fn map(mut self, rename: impl Fn(usize) -> usize) -> Self {
        let others = self.parent.iter_mut().chain(&mut self.before).chain(&mut self.after);
        others.for_each(|other| *other = rename(*other));
        self
    }

    /// With the trees over the runs right next to this member as further children.
    pub fn enclosing(mut self, before: Range<usize>, after: Range<usize>, shift: usize) -> Self {
        self.before.extend(head(before, shift));
        self.after.splice(0..0, head(after, shift));
        self
    }

    /// In a tree that `parent` is [`enclosing`](Self::enclosing).
    pub fn under(self, parent: usize) -> Self {
        Self { parent: self.parent.or(Some(parent)), ..self }
    }

    /// Scans one block of the vector.
    pub fn scan(&self, plan: &mut Builder, block: usize) {
        let (input, output) = (plan.input().block(block), plan.output().block(block));
        let sums = self.up(plan, &input);
        let mut prefix = self.parent.filter(|_| self.is_preceded).map(End::Peer);
        if let Some(from_parent) = prefix.as_mut().filter(|_| !sums.is_empty()) {
            let kept = End::Local(plan.scratch(&input));
            plan.step([std::mem::replace(from_parent, kept.clone())], [kept]);
        }
        let preceding = |place: usize| -> Vec<End> {
            prefix.iter().cloned().chain(place.checked_sub(1).map(|last| End::from(&sums[last]))).collect()
        };
        let me = self.before.len();
        let children = self.before.iter().enumerate().chain((me + 1..).zip(&self.after));
        for (place, &child) in children.filter(|(place, _)| *place > 0 || self.is_preceded) {
            plan.step(preceding(place), [End::Peer(child)]);
        }
        let result = match plan.problem.collective {
            Collective::Exscan => preceding(me),
            _ if self.after.is_empty() => preceding(me).into_iter().chain([End::Local(input)]).collect(),
            _ => preceding(me + 1),
        };
        if !result.is_empty() {
            plan.step(result, [End::Local(output)]);
        }
    }

    /// Adds up the children's totals and this rank's input in order, for the parent if it has a use for that.
    /// Returns the sums on the way.
    fn up(&self, plan: &mut Builder, input: &Data) -> Vec<Data> {
        let peers = |children: &[usize]| Vec::from_iter(children.iter().copied().map(End::Peer));
        let terms = peers(&self.before).into_iter().chain(once(End::from(input))).chain(peers(&self.after));
        let mut sums: Vec<Data> = Vec::new();
        for term in terms {
            let sources = Vec::from_iter(sums.last().map(End::from).into_iter().chain([term]));
            if sums.len() == self.before.len() + self.after.len() {
                if let Some(parent) = self.parent.filter(|_| self.is_followed) {
                    plan.step(sources, [End::Peer(parent)]);
                }
            } else if let [End::Local(only)] = &sources[..] {
                sums.push(only.clone());
            } else {
                let sum = plan.scratch(input);
                plan.step(sources, [End::from(&sum)]);
                sums.push(sum);
            }
        }
        sums
    }
}

/// The member of `run` whose number, counted from `1 + shift`, ends in the most zero bits.
fn head(run: Range<usize>, shift: usize) -> Option<usize> {
    let (below, last) = (run.start + shift, run.end + shift);
    let zeros = (below ^ last).checked_ilog2()?;
    Some((last >> zeros << zeros) - 1 - shift)
}
