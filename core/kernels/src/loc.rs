//! Value-and-index pairs, for `MinLoc` and `MaxLoc`.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use super::arithmetic::Extremes;

/// A value and where it was found, laid out like MPI's pair types.
///
/// The value is `f32`, `f64`, `i16`, `i32` or `i64` with an `i32` index, or both are `f32` or `f64`, as
/// Fortran has it. What C would leave as padding is a field here, so that no byte is undefined.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Loc<V: LocValue<I>, I = i32> {
    /// What is compared.
    pub value: V,
    gap: V::Gap,
    /// Where it comes from; often a rank.
    pub index: I,
    tail: V::Tail,
}

/// A type that a [`Loc`] can hold beside an index of type `I`.
pub trait LocValue<I>: Padding<I> {}

impl<V: Padding<I>, I> LocValue<I> for V {}

/// The bytes that C leaves after the value and after the index.
pub trait Padding<I>: Pod + Send + Sync {
    type Gap: Pod + Send + Sync;
    type Tail: Pod + Send + Sync;
}

macro_rules! pairs {
    ($($value:ty, $gap:literal, $index:ty, $tail:literal;)*) => {$(
        impl Padding<$index> for $value {
            type Gap = [u8; $gap];
            type Tail = [u8; $tail];
        }
        const _: () =
            assert!(size_of::<Loc<$value, $index>>() == size_of::<$value>() + $gap + size_of::<$index>() + $tail);
    )*};
}

pairs! {
    f32, 0, i32, 0;
    f64, 0, i32, 4;
    i16, 2, i32, 0;
    i32, 0, i32, 0;
    i64, 0, i32, 4;
    f32, 0, f32, 0;
    f64, 0, f64, 0;
}

// SAFETY: every field is `Pod`.
unsafe impl<V: LocValue<I>, I: Pod> Zeroable for Loc<V, I> {}
// SAFETY: every field is `Pod`, and `pairs!` asserts that each possible pair has no padding.
unsafe impl<V: LocValue<I>, I: Pod> Pod for Loc<V, I> {}

impl<V: LocValue<I>, I> Loc<V, I> {
    /// Pairs `value` with `index`.
    #[inline(always)]
    pub fn new(value: V, index: I) -> Self {
        Self { value, gap: Zeroable::zeroed(), index, tail: Zeroable::zeroed() }
    }
}

impl<V: LocValue<I>, I: Pod> Default for Loc<V, I> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<V: LocValue<I> + PartialEq, I: PartialEq> PartialEq for Loc<V, I> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.index == other.index
    }
}

impl<V: LocValue<I> + fmt::Debug, I: fmt::Debug> fmt::Debug for Loc<V, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loc").field("value", &self.value).field("index", &self.index).finish()
    }
}

impl<V: LocValue<I> + Extremes + PartialEq, I: Extremes> Extremes for Loc<V, I> {
    #[inline(always)]
    fn least(a: Self, b: Self) -> Self {
        locate(V::least(a.value, b.value), a, b)
    }

    #[inline(always)]
    fn greatest(a: Self, b: Self) -> Self {
        locate(V::greatest(a.value, b.value), a, b)
    }
}

/// Pairs `winner` with the lower index that has it. As in MPI, zeros of either sign tie.
#[inline(always)]
fn locate<V: LocValue<I> + PartialEq, I: Extremes>(winner: V, a: Loc<V, I>, b: Loc<V, I>) -> Loc<V, I> {
    #[expect(clippy::eq_op, reason = "a NaN always wins, yet equals nothing")]
    let wins = |value: V| (value == winner) | (value != value);
    let first = if wins(a.value) { a.index } else { b.index };
    let second = if wins(b.value) { b.index } else { a.index };
    Loc::new(winner, I::least(first, second))
}
