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
    operator: Option<Operator>,
    has_input: bool,
    input: Outline,
    output: Outline,
}

/// Its codes, and the size of its elements.
type Operator = ((u8, u8), usize);

/// The same of one buffer.
#[derive(Default)]
struct Outline {
    length: Option<usize>,
    has_layout: bool,
    form: Form,
    count: usize,
    /// The counts and displacements of ragged blocks.
    lists: [Vec<usize>; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Form {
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
fn operator_of(call: &Call) -> Option<Operator> {
    call.reduction.map(|reduction| (reduction.codes(), reduction.element_size()))
}

impl Outline {
    #[inline(always)]
    fn is_that_of(&self, buffer: &Buffer) -> bool {
        self.length == buffer.length
            && self.has_layout == buffer.layout.is_some()
            && match buffer.counts {
                Counts::Each(count) => (self.form, self.count) == (Form::Each, count),
                Counts::Message { count, .. } => (self.form, self.count) == (Form::Message, count),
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
                Some(displacements) => self.form == Form::Displaced && is(&self.lists[1], displacements),
                None => self.form == Form::Ragged,
            }
    }

    fn record(&mut self, buffer: &Buffer) {
        let lists: [&[usize]; 2];
        (self.form, self.count, lists) = match buffer.counts {
            Counts::Each(count) => (Form::Each, count, [&[][..]; 2]),
            Counts::Message { count, .. } => (Form::Message, count, [&[][..]; 2]),
            Counts::Ragged { counts, displacements: None } => (Form::Ragged, 0, [counts, &[]]),
            Counts::Ragged { counts, displacements: Some(starts) } => (Form::Displaced, 0, [counts, starts]),
        };
        (self.length, self.has_layout) = (buffer.length, buffer.layout.is_some());
        self.lists.iter_mut().zip(lists).for_each(|(ours, theirs)| theirs.clone_into(ours));
    }
}
