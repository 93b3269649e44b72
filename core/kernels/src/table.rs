//! Which loop serves each type and operator. Types whose results have the same bits share one.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::Complex;

use super::arithmetic::{Extremes, Ring};
use super::instruction_set::InstructionSet;
use super::kernel::{Combine, Pairwise, pairwise};
use super::{ElementType, Loc, Method, Op};
use crate::{exact, wide};

/// An integer read as false if zero and true otherwise.
trait Truth: Pod + PartialEq + From<bool> {
    #[inline(always)]
    fn holds(self) -> bool {
        self != Self::from(false)
    }
}

impl<T: Pod + PartialEq + From<bool>> Truth for T {}

/// Defines each operator as a type, for `pairwise` to be generic over.
macro_rules! operators {
    ($($name:ident<$item:ident: $bound:path> = |$a:ident, $b:ident| $result:expr;)*) => {$(
        struct $name<$item>(PhantomData<$item>);

        impl<$item: Pod + $bound> Combine for $name<$item> {
            type Item = $item;

            #[inline(always)]
            fn combine($a: $item, $b: $item) -> $item {
                $result
            }
        }
    )*};
}

operators! {
    Sum<T: Ring> = |a, b| T::sum(a, b);
    Product<T: Ring> = |a, b| T::product(a, b);
    Min<T: Extremes> = |a, b| T::least(a, b);
    Max<T: Extremes> = |a, b| T::greatest(a, b);
    BitAnd<T: std::ops::BitAnd<Output = T>> = |a, b| a & b;
    BitOr<T: std::ops::BitOr<Output = T>> = |a, b| a | b;
    BitXor<T: std::ops::BitXor<Output = T>> = |a, b| a ^ b;
    LogicalAnd<T: Truth> = |a, b| T::from(a.holds() & b.holds());
    LogicalOr<T: Truth> = |a, b| T::from(a.holds() | b.holds());
    LogicalXor<T: Truth> = |a, b| T::from(a.holds() ^ b.holds());
}

pub(super) fn method(set: InstructionSet, element: ElementType, op: Op) -> Option<Method> {
    use ElementType::*;
    let op = match (op, element) {
        (Op::ExactSum, F32) => return Some(Method::Whole(exact::kernel::whole::<f32>(set))),
        (Op::ExactSum, F64) => return Some(Method::Whole(exact::kernel::whole::<f64>(set))),
        (Op::WideSum, F16) => return Some(Method::Whole(wide::sum::<f16>(set))),
        (Op::WideSum, Bf16) => return Some(Method::Whole(wide::sum::<bf16>(set))),
        (Op::Average, F16) => return Some(Method::Whole(wide::average::<f16>(set))),
        (Op::Average, Bf16) => return Some(Method::Whole(wide::average::<bf16>(set))),
        (Op::WideSum, _) | (Op::Average, F32 | F64 | Complex32 | Complex64) => Op::Sum,
        _ => op,
    };
    let kernel = match element {
        I8 => integer::<i8, u8>(set, op),
        I16 => integer::<i16, u16>(set, op),
        I32 => integer::<i32, u32>(set, op),
        I64 => integer::<i64, u64>(set, op),
        I128 => integer::<i128, u128>(set, op),
        U8 => integer::<u8, u8>(set, op),
        U16 => integer::<u16, u16>(set, op),
        U32 => integer::<u32, u32>(set, op),
        U64 => integer::<u64, u64>(set, op),
        U128 => integer::<u128, u128>(set, op),
        F16 => number::<f16, f16>(set, op),
        Bf16 => number::<bf16, bf16>(set, op),
        F32 => number::<f32, f32>(set, op),
        F64 => number::<f64, f64>(set, op),
        Complex32 => complex::<f32>(set, op),
        Complex64 => complex::<f64>(set, op),
        Bool => boolean(set, op),
        FloatInt => located::<Loc<f32>>(set, op),
        DoubleInt => located::<Loc<f64>>(set, op),
        LongInt => located::<Loc<i64>>(set, op),
        TwoInt => located::<Loc<i32>>(set, op),
        ShortInt => located::<Loc<i16>>(set, op),
        TwoReal => located::<Loc<f32, f32>>(set, op),
        TwoDouble => located::<Loc<f64, f64>>(set, op),
    };
    kernel.map(Method::Pairwise)
}

fn number<Compared: Extremes, Added: Ring>(set: InstructionSet, op: Op) -> Option<Pairwise> {
    match op {
        Op::Sum => Some(pairwise::<Sum<Added>>(set)),
        Op::Product => Some(pairwise::<Product<Added>>(set)),
        Op::Min => Some(pairwise::<Min<Compared>>(set)),
        Op::Max => Some(pairwise::<Max<Compared>>(set)),
        _ => None,
    }
}

fn integer<T: Extremes, Unsigned: Ring + Truth>(set: InstructionSet, op: Op) -> Option<Pairwise> {
    match op {
        Op::BitAnd => Some(pairwise::<BitAnd<u8>>(set)),
        Op::BitOr => Some(pairwise::<BitOr<u8>>(set)),
        Op::BitXor => Some(pairwise::<BitXor<u8>>(set)),
        Op::LogicalAnd => Some(pairwise::<LogicalAnd<Unsigned>>(set)),
        Op::LogicalOr => Some(pairwise::<LogicalOr<Unsigned>>(set)),
        Op::LogicalXor => Some(pairwise::<LogicalXor<Unsigned>>(set)),
        _ => number::<T, Unsigned>(set, op),
    }
}

fn complex<Part: Ring>(set: InstructionSet, op: Op) -> Option<Pairwise>
where
    Complex<Part>: Ring,
{
    match op {
        Op::Sum => Some(pairwise::<Sum<Part>>(set)),
        Op::Product => Some(pairwise::<Product<Complex<Part>>>(set)),
        _ => None,
    }
}

fn boolean(set: InstructionSet, op: Op) -> Option<Pairwise> {
    match op {
        Op::BitAnd | Op::LogicalAnd => Some(pairwise::<LogicalAnd<u8>>(set)),
        Op::BitOr | Op::LogicalOr => Some(pairwise::<LogicalOr<u8>>(set)),
        Op::BitXor | Op::LogicalXor => Some(pairwise::<LogicalXor<u8>>(set)),
        _ => None,
    }
}

fn located<Pair: Extremes>(set: InstructionSet, op: Op) -> Option<Pairwise> {
    match op {
        Op::MinLoc => Some(pairwise::<Min<Pair>>(set)),
        Op::MaxLoc => Some(pairwise::<Max<Pair>>(set)),
        _ => None,
    }
}
