//! The built-in operators.

use std::fmt;

use super::{Element, Reduction};
use fabcoll_base::Result;

/// A built-in operator.
///
/// A floating-point result that is not a number is always the same one, the positive quiet NaN
/// without payload, so that results do not depend on the processor.
// The discriminants travel in call signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// Sum of integers (wrapping), floats or complex numbers.
    Sum = 1,
    /// Product of integers (wrapping), floats or complex numbers.
    Product,
    /// Least integer or float. NaN propagates, and -0 is below +0.
    Min,
    /// Greatest integer or float. NaN propagates, and +0 is above -0.
    Max,
    /// Bitwise and, of integers or `bool`.
    BitAnd,
    /// Bitwise or, of integers or `bool`.
    BitOr,
    /// Bitwise exclusive or, of integers or `bool`.
    BitXor,
    /// 1 if no operand is zero, else 0; of integers or `bool`.
    LogicalAnd,
    /// 1 if any operand is not zero, else 0; of integers or `bool`.
    LogicalOr,
    /// 1 if an odd number of operands are not zero, else 0; of integers or `bool`.
    LogicalXor,
    /// Of [`Loc`](super::Loc) pairs: the value that `Min` gives, and the lowest index that has it.
    MinLoc,
    /// Of [`Loc`](super::Loc) pairs: the value that `Max` gives, and the lowest index that has it.
    MaxLoc,
    /// Sum of `f32` or `f64`, computed exactly and rounded once, so no order or layout can change it.
    ///
    /// Any NaN, or infinities of both signs, give NaN; otherwise an infinity gives itself. Only the
    /// final rounding can overflow. An exact zero is +0 unless every operand is -0.
    ExactSum,
    /// `WideSum` of floats or complex numbers, divided by the number of ranks that contribute to it.
    ///
    /// For `f16` and `bf16` the division comes before the one rounding, and nothing overflows on the way.
    Average,
    /// Sum that adds `f16` or `bf16` in `f32`, in rank order, and rounds once; no scan can apply it to those.
    /// On other types it is `Sum`.
    WideSum,
}

impl Op {
    /// Every built-in operator.
    pub const ALL: &[Op] = &[
        Self::Sum,
        Self::Product,
        Self::Min,
        Self::Max,
        Self::BitAnd,
        Self::BitOr,
        Self::BitXor,
        Self::LogicalAnd,
        Self::LogicalOr,
        Self::LogicalXor,
        Self::MinLoc,
        Self::MaxLoc,
        Self::ExactSum,
        Self::Average,
        Self::WideSum,
    ];

    /// The name used in messages and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
            Self::BitAnd => "bit_and",
            Self::BitOr => "bit_or",
            Self::BitXor => "bit_xor",
            Self::LogicalAnd => "logical_and",
            Self::LogicalOr => "logical_or",
            Self::LogicalXor => "logical_xor",
            Self::MinLoc => "min_loc",
            Self::MaxLoc => "max_loc",
            Self::ExactSum => "exact_sum",
            Self::Average => "average",
            Self::WideSum => "wide_sum",
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What can combine elements of type `T`: an [`Op`], or a reference to a [`UserOp`](super::UserOp).
pub trait Operator<T>: Bind<T> {}

impl<T, O: Bind<T>> Operator<T> for O {}

/// Seals [`Operator`]: the engine trusts that the reduction is one of `T`.
pub trait Bind<T> {
    #[doc(hidden)]
    fn bind(self) -> Result<Reduction>;
}

impl<T: Element> Bind<T> for Op {
    #[inline]
    fn bind(self) -> Result<Reduction> {
        Reduction::builtin(T::TYPE, self)
    }
}
