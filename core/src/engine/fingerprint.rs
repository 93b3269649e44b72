//! Recognises a call that differs from an earlier one only in where its buffers are.

use super::GroupId;
use super::description::{Buffer, Call, Counts};
use crate::Collective;

/// All of a call's arguments but its addresses.
#[derive(Default)]
pub(super) struct Fingerprint {
    /// `None` matches no call.
    collective: Option<Collective>,
    group: GroupId,
    root: usize,
    element: usize,
    operator: Option<OperatorCodes>,
    has_input: bool,
    input: BufferOutline,
    output: BufferOutline,
}

/// Its codes, and the size of its elements.
type OperatorCodes = ((u8, u8), usize);

/// All about a buffer but its address.
#[derive(Default)]
struct BufferOutline {
    length: Option<usize>,
    has_layout: bool,
    kind: CountsKind,
    count: usize,
    /// The counts and displacements of ragged blocks.
    lists: [Vec<usize>; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum CountsKind {
    #[default]
    Each,
    Message,
    Ragged,
    Displaced,
}

impl Fingerprint {
    #[inline(always)]
    pub fn matches(&self, group: GroupId, call: &Call) -> bool {
        self.collective == Some(call.collective)
            && self.group == group
            && self.root == call.root
            && self.element == call.element
            && self.operator == operator_of(call)
            && self.output.is_that_of(&call.output)
            && match &call.input {
                Some(input) => self.has_input && self.input.is_that_of(input),
                None => !self.has_input,
            }
    }

    pub fn record(&mut self, group: GroupId, call: &Call) {
        (self.collective, self.group, self.root) = (Some(call.collective), group, call.root);
        (self.element, self.operator, self.has_input) =
            (call.element, operator_of(call), call.input.is_some());
        self.input.record(call.input.as_ref().unwrap_or(&Buffer::NONE));
        self.output.record(&call.output);
    }

    pub fn forget(&mut self) {
        self.collective = None;
    }
}

#[inline(always)]
fn operator_of(call: &Call) -> Option<OperatorCodes> {
    call.reduction.map(|reduction| (reduction.codes(), reduction.element_size()))
}

impl BufferOutline {
    #[inline(always)]
    fn is_that_of(&self, buffer: &Buffer) -> bool {
        self.length == buffer.length
            && self.has_layout == buffer.layout.is_some()
            && match buffer.counts {
                Counts::Each(count) => (self.kind, self.count) == (CountsKind::Each, count),
                Counts::Message { count, .. } => (self.kind, self.count) == (CountsKind::Message, count),
                Counts::Ragged { counts, displacements } => self.has_lists(counts, displacements),
            }
    }

    /// The lists are mostly too short for a call of `memcmp` to pay.
    #[inline(never)]
    fn has_lists(&self, counts: &[usize], displacements: Option<&[usize]>) -> bool {
        let is = |ours: &[usize], theirs: &[usize]| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| ours == theirs)
        };
        is(&self.lists[0], counts)
            && match displacements {
                Some(displacements) => {
                    self.kind == CountsKind::Displaced && is(&self.lists[1], displacements)
                }
                None => self.kind == CountsKind::Ragged,
            }
    }

    fn record(&mut self, buffer: &Buffer) {
        let lists: [&[usize]; 2];
        (self.kind, self.count, lists) = match buffer.counts {
            Counts::Each(count) => (CountsKind::Each, count, [&[][..]; 2]),
            Counts::Message { count, .. } => (CountsKind::Message, count, [&[][..]; 2]),
            Counts::Ragged { counts, displacements: None } => (CountsKind::Ragged, 0, [counts, &[]]),
            Counts::Ragged { counts, displacements: Some(starts) } => {
                (CountsKind::Displaced, 0, [counts, starts])
            }
        };
        (self.length, self.has_layout) = (buffer.length, buffer.layout.is_some());
        self.lists.iter_mut().zip(lists).for_each(|(ours, theirs)| theirs.clone_into(ours));
    }
}

#[cfg(test)]
mod tests {
    use fabcoll_kernels::{ElementType, Op, Reduction, Strided};

    use super::*;

    #[test]
    fn a_call_matches_only_those_that_differ_in_nothing_but_addresses() {
        let [sum, max] = [Op::Sum, Op::Max].map(|op| Reduction::builtin(ElementType::F32, op).unwrap());
        let (plain, layout) =
            (Buffer { length: None, counts: Counts::Each(2), ..Buffer::NONE }, Strided::run(8));
        let ragged = |counts, displacements| Counts::Ragged { counts, displacements };
        let mut buffers =
            vec![Buffer { length: Some(0), ..plain }, Buffer { layout: Some(&layout), ..plain }];
        buffers.extend(
            [
                Counts::Each(0),
                Counts::Message { count: 2, peer: 0 },
                ragged(&[], None),
                ragged(&[], Some(&[][..])),
                ragged(&[1, 1], None),
                ragged(&[1, 2], None),
                ragged(&[1, 1], Some(&[0, 1])),
                ragged(&[1, 1], Some(&[1, 0])),
            ]
            .map(|counts| Buffer { counts, ..plain }),
        );
        let (collective, input) = (Collective::Reduce, Some(plain));
        let usual = Call { collective, root: 0, element: 4, reduction: Some(&sum), input, output: plain };
        let mut calls = vec![
            usual,
            Call { collective: Collective::Scan, ..usual },
            Call { root: 1, ..usual },
            Call { element: 8, ..usual },
            Call { reduction: Some(&max), ..usual },
            Call { reduction: None, ..usual },
            Call { input: None, ..usual },
            Call { input: Some(Buffer::NONE), ..usual },
        ];
        calls.extend(
            buffers.iter().flat_map(|&it| [Call { input: Some(it), ..usual }, Call { output: it, ..usual }]),
        );

        let mut fingerprint = Fingerprint::default();
        for (index, recorded) in calls.iter().enumerate() {
            fingerprint.record(3, recorded);
            let moved = |call: &Call<'_>| {
                fingerprint.matches(
                    3,
                    &Call { output: Buffer { start: std::ptr::dangling_mut(), ..call.output }, ..*call },
                )
            };
            assert_eq!(Vec::from_iter((0..calls.len()).filter(|other| moved(&calls[*other]))), [index]);
            assert!(!fingerprint.matches(4, recorded));
        }
    }
}
