//! The types that built-in operators work on.

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;

use super::Loc;

/// A type that built-in operators work on: the integers, `f16`, `bf16`, `f32`, `f64`, complex
/// numbers, `bool` and [`Loc`] pairs.
pub trait Element: Sealed + Copy {
    /// The type as a value.
    const TYPE: ElementType;
}

pub trait Sealed {}

macro_rules! element {
    ($rust:ty, $value:expr) => {
        impl Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = $value;
        }
    };
}

macro_rules! element_types {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal, $rust:ty;)*) => {
        /// An [`Element`] type as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($rust), "`")] $(#[$doc])* $variant = $code,)*
        }

        impl ElementType {
            /// Every element type.
            pub const ALL: &[ElementType] = &[$(Self::$variant),*];

            /// The bytes of one element, padding included.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$rust>(),)* }
            }

            /// The name used in messages and reports.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        $(element!($rust, ElementType::$variant);)*
    };
}

// The codes travel in call signatures.
element_types! {
    I8 = 1, "i8", i8;
    I16 = 2, "i16", i16;
    I32 = 3, "i32", i32;
    I64 = 4, "i64", i64;
    U8 = 5, "u8", u8;
    U16 = 6, "u16", u16;
    U32 = 7, "u32", u32;
    U64 = 8, "u64", u64;
    F16 = 9, "f16", f16;
    Bf16 = 10, "bf16", bf16;
    F32 = 11, "f32", f32;
    F64 = 12, "f64", f64;
    Complex32 = 13, "complex32", Complex<f32>;
    Complex64 = 14, "complex64", Complex<f64>;
    Bool = 15, "bool", bool;
    /// (`MPI_FLOAT_INT`)
    FloatInt = 16, "float_int", Loc<f32, i32>;
    /// (`MPI_DOUBLE_INT`)
    DoubleInt = 17, "double_int", Loc<f64, i32>;
    /// (`MPI_LONG_INT`)
    LongInt = 18, "long_int", Loc<i64, i32>;
    /// (`MPI_2INT`)
    TwoInt = 19, "2int", Loc<i32, i32>;
    /// (`MPI_SHORT_INT`)
    ShortInt = 20, "short_int", Loc<i16, i32>;
    /// (`MPI_2REAL`)
    TwoReal = 21, "2real", Loc<f32, f32>;
    /// (`MPI_2DOUBLE_PRECISION`)
    TwoDouble = 22, "2double", Loc<f64, f64>;
    I128 = 23, "i128", i128;
    U128 = 24, "u128", u128;
}

element!(isize, if isize::BITS == 64 { ElementType::I64 } else { ElementType::I32 });
element!(usize, if usize::BITS == 64 { ElementType::U64 } else { ElementType::U32 });

impl ElementType {
    /// Whether sums and products are rounded.
    pub(super) const fn rounds(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64 | Self::Complex32 | Self::Complex64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
