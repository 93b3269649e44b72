//! What exact summation must know of a float format.

use bytemuck::Pod;

/// A type with exact sums: `f32` or `f64`.
pub trait ExactFloat: Format {}

impl ExactFloat for f32 {}
impl ExactFloat for f64 {}

/// A float taken apart.
#[derive(Clone, Copy)]
pub struct Parts {
    pub(super) negative: bool,
    pub(super) magnitude: Magnitude,
}

#[derive(Clone, Copy)]
pub(super) enum Magnitude {
    /// `digits * 2^exponent`
    Finite {
        digits: u64,
        exponent: i32,
    },
    Infinite,
    Nan,
}

/// An IEEE 754 binary format no wider than `f64`.
pub trait Format: Pod {
    const FRACTION_BITS: u32;
    const SIGN_MASK: u64 = 1 << (8 * size_of::<Self>() - 1);
    const INFINITY_BITS: u64 = Self::SIGN_MASK - (1 << Self::FRACTION_BITS);
    const NAN_BITS: u64 = Self::INFINITY_BITS | 1 << (Self::FRACTION_BITS - 1);
    /// The exponent of the least subnormal.
    const LEAST_EXPONENT: i32;

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn widen(self) -> f64;
    /// The exact value of `high + low`, rounded once.
    fn round_sum(high: f64, low: f64) -> Self;

    #[inline(always)]
    fn parts(self) -> Parts {
        let bits = self.bits() & !Self::SIGN_MASK;
        let magnitude = if bits < Self::INFINITY_BITS {
            let binades = (bits >> Self::FRACTION_BITS).saturating_sub(1);
            let digits = bits - (binades << Self::FRACTION_BITS);
            Magnitude::Finite { digits, exponent: Self::LEAST_EXPONENT + binades as i32 }
        } else if bits == Self::INFINITY_BITS {
            Magnitude::Infinite
        } else {
            Magnitude::Nan
        };
        Parts { negative: self.bits() & Self::SIGN_MASK != 0, magnitude }
    }
}

/// Knuth's error-free addition: the rounded sum and what the rounding lost, NaN after an overflow.
#[inline(always)]
pub(super) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

impl Format for f64 {
    const FRACTION_BITS: u32 = 52;
    const LEAST_EXPONENT: i32 = -1074;

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    #[inline(always)]
    fn widen(self) -> f64 {
        self
    }

    #[inline(always)]
    fn round_sum(high: f64, low: f64) -> Self {
        high + low
    }
}

impl Format for f32 {
    const FRACTION_BITS: u32 = 23;
    const LEAST_EXPONENT: i32 = -149;

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits().into()
    }

    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits as u32)
    }

    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }

    /// An inexact `f64` sum is moved to its odd neighbour, which cannot look like a tie to the second
    /// rounding.
    #[inline(always)]
    fn round_sum(high: f64, low: f64) -> Self {
        let (sum, error) = two_sum(high, low);
        let overshot = (sum.to_bits() ^ error.to_bits()) >> 63;
        let odd = f64::from_bits(sum.to_bits().wrapping_sub(overshot) | 1);
        (if error == 0.0 { sum } else { odd }) as f32
    }
}
