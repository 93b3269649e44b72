//! Recognises a call that differs from an earlier one only in where its buffers are.

use super::GroupId;
use super::description::{Buffer, Call, Counts};

/// All of a call's arguments but its addresses.
#[derive(Default)]
pub(super) struct Fingerprint {
    /// `None` matches no call.
    outline: Option<Outline>,
    input: Lists,
    output: Lists,
    is_ragged: bool,
}

/// The arguments that are single numbers.
#[derive(Clone, Copy)]
pub(super) struct Outline([u64; 8]);

impl Outline {
    #[inline(always)]
    pub fn of(call: &Call, group: GroupId) -> Self {
        let input = call.input.as_ref().unwrap_or(&Buffer::NONE);
        let (element, operator) = call.reduction.map_or((0, 0), |reduction| reduction.codes());
        let [group_low, group_high] = group.to_ne_bytes();
        let small = [
            call.collective as u8,
            element,
            operator,
            u8::from(call.input.is_some()),
            form(input),
            form(&call.output),
            group_low,
            group_high,
        ];
        let count = |buffer: &Buffer| match buffer.counts {
            Counts::Each(count) | Counts::Message { count, .. } => count as u64,
            Counts::Ragged { .. } => 0,
        };
        Self([
            u64::from_ne_bytes(small),
            count(&call.output),
            count(input),
            call.root as u64,
            call.element as u64,
            call.reduction.map_or(0, |reduction| reduction.element_size() as u64),
            input.length.unwrap_or(0) as u64,
            call.output.length.unwrap_or(0) as u64,
        ])
    }

    /// Word by word, so that a new outline can stay in registers.
    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        (0..self.0.len()).fold(0, |difference, word| difference | self.0[word] ^ other.0[word]) == 0
    }
}

impl Fingerprint {
    #[inline(always)]
    pub fn matches(&self, outline: &Outline, call: &Call) -> bool {
        self.outline.as_ref().is_some_and(|ours| ours.is(outline))
            && (!self.is_ragged || self.has_lists_of(call))
    }

    #[inline(never)]
    fn has_lists_of(&self, call: &Call) -> bool {
        self.input.are_those_of(call.input.as_ref()) && self.output.are_those_of(Some(&call.output))
    }

    pub fn record(&mut self, outline: Outline, call: &Call) {
        let is_ragged = |buffer: &Buffer| matches!(buffer.counts, Counts::Ragged { .. });
        self.outline = Some(outline);
        self.is_ragged = call.input.iter().chain([&call.output]).any(is_ragged);
        self.input.record(call.input.as_ref());
        self.output.record(Some(&call.output));
    }

    pub fn forget(&mut self) {
        self.outline = None;
    }
}

/// Which of a buffer's optional parts it has.
#[inline]
fn form(buffer: &Buffer) -> u8 {
    let counts = match buffer.counts {
        Counts::Each(_) => 0,
        Counts::Ragged { displacements, .. } => 1 + u8::from(displacements.is_some()),
        Counts::Message { .. } => 3,
    };
    counts << 2 | u8::from(buffer.layout.is_some()) << 1 | u8::from(buffer.length.is_some())
}

/// The counts and displacements of ragged blocks.
#[derive(Default)]
struct Lists([Vec<usize>; 2]);

impl Lists {
    #[inline(always)]
    fn of<'a>(buffer: Option<&Buffer<'a>>) -> [&'a [usize]; 2] {
        match buffer.map(|buffer| buffer.counts) {
            Some(Counts::Ragged { counts, displacements }) => [counts, displacements.unwrap_or_default()],
            _ => [&[]; 2],
        }
    }

    #[inline(always)]
    fn are_those_of(&self, buffer: Option<&Buffer>) -> bool {
        let ([counts, displacements], is) = (Self::of(buffer), |ours: &[usize], theirs: &[usize]| {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| ours == theirs)
        });
        is(&self.0[0], counts) && is(&self.0[1], displacements)
    }

    fn record(&mut self, buffer: Option<&Buffer>) {
        self.0.iter_mut().zip(Self::of(buffer)).for_each(|(ours, theirs)| theirs.clone_into(ours));
    }
}
