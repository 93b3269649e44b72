//! The types of value that the benchmark sends.

use bytemuck::Pod;
use fabcoll::raw::ElementType;
use fabcoll::{bf16, f16};

pub const TYPES: [ElementType; 12] = {
    use ElementType::*;
    [I8, I16, I32, I64, U8, U16, U32, U64, F16, Bf16, F32, F64]
};

pub trait Number: Pod + std::fmt::Display {
    fn from_integer(value: i32) -> Self;
    /// Rounds to the nearest.
    fn from_real(value: f64) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*; $($half:ty),*) => {
        $(impl Number for $type {
            #[inline]
            fn from_integer(value: i32) -> Self {
                value as Self
            }

            #[inline]
            fn from_real(value: f64) -> Self {
                value as Self
            }
        })*
        $(impl Number for $half {
            #[inline]
            fn from_integer(value: i32) -> Self {
                Self::from_f32(value as f32)
            }

            #[inline]
            fn from_real(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
        })*
    };
}

numbers!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64; f16, bf16);

/// Evaluates `$body` with `$name` as the Rust type of one of [`TYPES`].
macro_rules! with_number {
    ($element:expr, $name:ident => $body:expr) => {
        with_number!(@ $element, $name, $body, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F16 fabcoll::f16, Bf16 fabcoll::bf16, F32 f32, F64 f64)
    };
    (@ $element:expr, $name:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $element {
            $(fabcoll::raw::ElementType::$variant => {
                type $name = $type;
                $body
            })*
            other => unreachable!("--type does not take {other}"),
        }
    };
}

pub(super) use with_number;

/// The type holds every integer up to this, and so does an `f32`.
pub fn exact_up_to(element: ElementType) -> usize {
    use ElementType::*;
    match element {
        I8 | U8 => 127,
        Bf16 => 1 << 8,
        F16 => 1 << 11,
        I16 | U16 => (1 << 15) - 1,
        _ => 1 << 24,
    }
}
