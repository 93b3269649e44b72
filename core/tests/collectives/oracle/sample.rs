//! The types and operators under test, each with a plain definition of what it should give.

use std::fmt::Debug;

use fabcoll::call::Plain;
use fabcoll::{Complex, Loc, Op, bf16, f16};

pub trait Sample: Plain + PartialEq + Debug {
    /// A value for which every bracketing of `op` over up to nine ranks gives the same result.
    fn from_bits(bits: u64, op: Op) -> Self;
    fn combine(self, other: Self, op: Op) -> Self;

    fn fold(operands: impl Iterator<Item = Self>, op: Op) -> Self {
        operands.reduce(|left, right| left.combine(right, op)).unwrap()
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Sample for $integer {
            fn from_bits(bits: u64, op: Op) -> Self {
                match op {
                    Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor => (bits & 1) as Self,
                    Op::Product => bits as Self | 1,
                    _ => bits as Self,
                }
            }

            fn combine(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Sum => self.wrapping_add(other),
                    Op::Product => self.wrapping_mul(other),
                    Op::Min => self.min(other),
                    Op::Max => self.max(other),
                    Op::BitAnd | Op::LogicalAnd => self & other,
                    Op::BitOr | Op::LogicalOr => self | other,
                    _ => self ^ other,
                }
            }
        }
    )*};
}
integers!(u8, i32, u64);

impl Sample for bool {
    fn from_bits(bits: u64, _: Op) -> Self {
        bits & 1 == 1
    }

    fn combine(self, other: Self, op: Op) -> Self {
        u8::from(self).combine(other.into(), op) == 1
    }
}

fn float_from_bits(bits: u64, op: Op) -> f32 {
    match op {
        Op::Product => [1.0, -1.0, 2.0, -0.5][bits as usize % 4],
        // So far apart that any rounded partial sum would lose the small ones.
        Op::ExactSum => {
            f32::from(bits as i8 % 3) * [1.0, 2_f32.powi(30), 2_f32.powi(90)][(bits >> 8) as usize % 3]
        }
        // Partial sums are exact in `f32`, but in neither 16-bit format.
        Op::Average | Op::WideSum => f32::from(bits as i16 % 4000),
        _ => f32::from(bits as i8 % 28),
    }
}

macro_rules! floats {
    ($($float:ty, $wide:ty, $from_f32:expr, $from_wide:expr, $from_i128:expr;)*) => {$(
        impl Sample for $float {
            fn from_bits(bits: u64, op: Op) -> Self {
                $from_f32(float_from_bits(bits, op))
            }

            fn combine(self, other: Self, op: Op) -> Self {
                match op {
                    Op::Sum => self + other,
                    Op::Product => self * other,
                    Op::Min => self.min(other),
                    _ => self.max(other),
                }
            }

            fn fold(operands: impl Iterator<Item = Self>, op: Op) -> Self {
                match op {
                    Op::ExactSum => $from_i128(operands.map(|term| f64::from(term) as i128).sum::<i128>()),
                    Op::Average | Op::WideSum => {
                        let terms: Vec<_> = operands.map(<$wide>::from).collect();
                        let count = if op == Op::Average { terms.len() } else { 1 };
                        $from_wide(terms.iter().sum::<$wide>() / count as $wide)
                    }
                    _ => operands.reduce(|left, right| left.combine(right, op)).unwrap(),
                }
            }
        }
    )*};
}

floats! {
    f16, f32, f16::from_f32, f16::from_f32, |sum| f16::from_f64(sum as f64);
    bf16, f32, bf16::from_f32, bf16::from_f32, |sum| bf16::from_f64(sum as f64);
    f32, f32, f32::from, f32::from, |sum| sum as f32;
    f64, f64, f64::from, f64::from, |sum| sum as f64;
}

impl Sample for Complex<f64> {
    fn from_bits(bits: u64, _: Op) -> Self {
        Self::new(f64::from(bits as i8 % 9), f64::from((bits >> 8) as i8 % 9))
    }

    fn combine(self, other: Self, op: Op) -> Self {
        if op == Op::Product { self * other } else { self + other }
    }

    fn fold(operands: impl Iterator<Item = Self>, op: Op) -> Self {
        let mut count = 0.0;
        let result =
            operands.inspect(|_| count += 1.0).reduce(|left, right| left.combine(right, op)).unwrap();
        if op == Op::Average { result / count } else { result }
    }
}

impl Sample for Loc<f64> {
    fn from_bits(bits: u64, _: Op) -> Self {
        Self::new((bits % 4) as f64, (bits >> 32) as i32)
    }

    fn combine(self, other: Self, op: Op) -> Self {
        let key = |pair: Self| (if op == Op::MinLoc { pair.value } else { -pair.value }, pair.index);
        if key(self) < key(other) { self } else { other }
    }
}

/// For user operators, and of a size that divides no segment. `Sum` stands for addition, which commutes,
/// and `Product` for that of upper triangular 2 x 2 matrices, which does not.
pub type Triangle = [u32; 3];

impl Sample for Triangle {
    fn from_bits(bits: u64, _: Op) -> Self {
        [bits as u32 | 1, (bits >> 16) as u32, (bits >> 32) as u32 | 1]
    }

    fn combine(self, other: Self, op: Op) -> Self {
        let ([a, b, c], [x, y, z]) = (self.map(std::num::Wrapping), other.map(std::num::Wrapping));
        if op == Op::Sum { [a + x, b + y, c + z] } else { [a * x, a * y + b * z, c * z] }.map(|entry| entry.0)
    }
}
