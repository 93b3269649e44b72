//! What the operators do to one pair of elements.
//!
//! Everything here is free of branches and calls, so that the loops around it become vector code.

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::Complex;

pub(super) trait Ring: Pod {
    fn sum(a: Self, b: Self) -> Self;
    fn product(a: Self, b: Self) -> Self;
}

pub(super) trait Extremes: Pod {
    fn least(a: Self, b: Self) -> Self;
    fn greatest(a: Self, b: Self) -> Self;
}

macro_rules! wrapping_ring {
    ($($integer:ty),*) => {$(
        impl Ring for $integer {
            #[inline(always)]
            fn sum(a: Self, b: Self) -> Self { a.wrapping_add(b) }
            #[inline(always)]
            fn product(a: Self, b: Self) -> Self { a.wrapping_mul(b) }
        }
    )*};
}
wrapping_ring!(u8, u16, u32, u64, u128);

macro_rules! integer_extremes {
    ($($integer:ty),*) => {$(
        impl Extremes for $integer {
            #[inline(always)]
            fn least(a: Self, b: Self) -> Self { if a < b { a } else { b } }
            #[inline(always)]
            fn greatest(a: Self, b: Self) -> Self { if a > b { a } else { b } }
        }
    )*};
}
integer_extremes!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

/// A float format, and the one that the processor computes it in.
pub(super) trait Float: Pod {
    type Wide;
    fn widen(self) -> Self::Wide;
    /// Rounds to nearest even and replaces any NaN by the canonical one. Which payload a processor
    /// keeps depends on the order of operands, which the compiler is free to swap.
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! floats {
    ($($float:ty, $signed:ty, $nan:expr;)*) => {$(
        impl Ring for $float {
            #[inline(always)]
            fn sum(a: Self, b: Self) -> Self { Self::narrow(a.widen() + b.widen()) }
            #[inline(always)]
            fn product(a: Self, b: Self) -> Self { Self::narrow(a.widen() * b.widen()) }
        }

        // Read as signed integers, floats are in order, except that two negative ones are reversed.
        impl Extremes for $float {
            #[inline(always)]
            fn least(a: Self, b: Self) -> Self { floats!(@pick a, b, <, $signed, $nan) }
            #[inline(always)]
            fn greatest(a: Self, b: Self) -> Self { floats!(@pick a, b, >, $signed, $nan) }
        }
    )*};
    (@pick $a:ident, $b:ident, $beats:tt, $signed:ty, $nan:expr) => {{
        let (a, b) = ($a.to_bits() as $signed, $b.to_bits() as $signed);
        let winner = if (a $beats b) != (a & b < 0) { a } else { b };
        let magnitude = <$signed>::greatest(a & <$signed>::MAX, b & <$signed>::MAX);
        Self::from_bits(if magnitude > Self::INFINITY.to_bits() as $signed { $nan } else { winner as _ })
    }};
}

const NAN_F16: u16 = 0x7e00;
const NAN_BF16: u16 = 0x7fc0;
const NAN_F32: u32 = 0x7fc0_0000;
const NAN_F64: u64 = 0x7ff8_0000_0000_0000;

floats! {
    f16, i16, NAN_F16;
    bf16, i16, NAN_BF16;
    f32, i32, NAN_F32;
    f64, i64, NAN_F64;
}

macro_rules! native_floats {
    ($($float:ty, $nan:expr;)*) => {$(
        impl Float for $float {
            type Wide = Self;
            #[inline(always)]
            fn widen(self) -> Self { self }
            #[inline(always)]
            fn narrow(wide: Self) -> Self { Self::from_bits(if wide.is_nan() { $nan } else { wide.to_bits() }) }
        }

        impl Ring for Complex<$float> {
            #[inline(always)]
            fn sum(a: Self, b: Self) -> Self { Self::new(Ring::sum(a.re, b.re), Ring::sum(a.im, b.im)) }
            #[inline(always)]
            fn product(a: Self, b: Self) -> Self {
                Self::new(Float::narrow(a.re * b.re - a.im * b.im), Float::narrow(a.re * b.im + a.im * b.re))
            }
        }
    )*};
}

native_floats! {
    f32, NAN_F32;
    f64, NAN_F64;
}

/// Drops the low `bits` of `value`, rounding to nearest even.
#[inline(always)]
fn shift_rounding(value: u32, bits: u32) -> u32 {
    value.wrapping_add((1 << (bits - 1)) - 1 + ((value >> bits) & 1)) >> bits
}

// `f32` has over twice the digits of either half format, so rounding to it first changes no result.
// The conversions of the `half` crate branch, which would keep the loops scalar.
impl Float for bf16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        Self::from_bits(if wide.is_nan() { NAN_BF16 } else { shift_rounding(wide.to_bits(), 16) as u16 })
    }
}

/// The difference of the exponent biases of `f32` and `f16`, in place in an `f32`.
const REBIAS: u32 = (127 - 15) << 23;
/// The fraction bits that `f32` has and `f16` lacks.
const EXTRA_BITS: u32 = 13;
const F16_INFINITY: u32 = 0x7c00;
const F16_LEAST_NORMAL: u32 = 0x0400;
/// The last bit of this `f32` weighs as much as the last bit of a subnormal `f16`.
const SUBNORMAL_ANCHOR: f32 = 0.5;

impl Float for f16 {
    type Wide = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        let bits = u32::from(self.to_bits());
        let magnitude = bits & 0x7fff;
        let normal = (magnitude << EXTRA_BITS) + if magnitude < F16_INFINITY { REBIAS } else { 2 * REBIAS };
        let subnormal = f32::from_bits(SUBNORMAL_ANCHOR.to_bits() | magnitude) - SUBNORMAL_ANCHOR;
        let wide = if magnitude < F16_LEAST_NORMAL { subnormal.to_bits() } else { normal };
        f32::from_bits(wide | (bits & 0x8000) << 16)
    }

    #[inline(always)]
    fn narrow(wide: f32) -> Self {
        let magnitude = wide.abs().to_bits();
        let normal = u32::least(shift_rounding(magnitude.wrapping_sub(REBIAS), EXTRA_BITS), F16_INFINITY);
        let subnormal = (wide.abs() + SUBNORMAL_ANCHOR).to_bits().wrapping_sub(SUBNORMAL_ANCHOR.to_bits());
        let narrow = if magnitude < (F16_LEAST_NORMAL << EXTRA_BITS) + REBIAS { subnormal } else { normal };
        let signed = narrow | (wide.to_bits() >> 16) & 0x8000;
        Self::from_bits(if wide.is_nan() { NAN_F16 } else { signed as u16 })
    }
}
