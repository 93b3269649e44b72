//! The codes of element types and built-in operators.

use std::ffi::c_int;

use fabcoll::Op;
use fabcoll::raw::ElementType;

/// The type of a buffer's elements.
pub type fabcoll_type = c_int;

/// `int8_t`.
pub const FABCOLL_INT8: fabcoll_type = 1;
/// `int16_t`.
pub const FABCOLL_INT16: fabcoll_type = 2;
/// `int32_t`.
pub const FABCOLL_INT32: fabcoll_type = 3;
/// `int64_t`.
pub const FABCOLL_INT64: fabcoll_type = 4;
/// `uint8_t`.
pub const FABCOLL_UINT8: fabcoll_type = 5;
/// `uint16_t`.
pub const FABCOLL_UINT16: fabcoll_type = 6;
/// `uint32_t`.
pub const FABCOLL_UINT32: fabcoll_type = 7;
/// `uint64_t`.
pub const FABCOLL_UINT64: fabcoll_type = 8;
/// IEEE half precision.
pub const FABCOLL_FLOAT16: fabcoll_type = 9;
/// The upper half of a `float`.
pub const FABCOLL_BFLOAT16: fabcoll_type = 10;
/// `float`.
pub const FABCOLL_FLOAT: fabcoll_type = 11;
/// `double`.
pub const FABCOLL_DOUBLE: fabcoll_type = 12;
/// `float _Complex`.
pub const FABCOLL_FLOAT_COMPLEX: fabcoll_type = 13;
/// `double _Complex`.
pub const FABCOLL_DOUBLE_COMPLEX: fabcoll_type = 14;
/// `bool`.
pub const FABCOLL_BOOL: fabcoll_type = 15;
/// `struct { float value; int32_t index; }`.
pub const FABCOLL_FLOAT_INT: fabcoll_type = 16;
/// `struct { double value; int32_t index; }`.
pub const FABCOLL_DOUBLE_INT: fabcoll_type = 17;
/// `struct { int64_t value; int32_t index; }`.
pub const FABCOLL_INT64_INT: fabcoll_type = 18;
/// `struct { int32_t value; int32_t index; }`.
pub const FABCOLL_INT32_INT: fabcoll_type = 19;
/// A byte of any data.
pub const FABCOLL_BYTE: fabcoll_type = 20;
/// In a reduction with a user's operator: elements of the size that it was created with.
pub const FABCOLL_USER_TYPE: fabcoll_type = 21;

/// A built-in operator, or one from `fabcoll_op_create`.
pub type fabcoll_op = c_int;

/// Sum; integers wrap.
pub const FABCOLL_SUM: fabcoll_op = 101;
/// Product; integers wrap.
pub const FABCOLL_PRODUCT: fabcoll_op = 102;
/// Least value; NaN propagates.
pub const FABCOLL_MIN: fabcoll_op = 103;
/// Greatest value; NaN propagates.
pub const FABCOLL_MAX: fabcoll_op = 104;
/// Bitwise and.
pub const FABCOLL_BIT_AND: fabcoll_op = 105;
/// Bitwise or.
pub const FABCOLL_BIT_OR: fabcoll_op = 106;
/// Bitwise exclusive or.
pub const FABCOLL_BIT_XOR: fabcoll_op = 107;
/// 1 if no operand is zero.
pub const FABCOLL_LOGICAL_AND: fabcoll_op = 108;
/// 1 if any operand is not zero.
pub const FABCOLL_LOGICAL_OR: fabcoll_op = 109;
/// 1 if an odd number of operands are not zero.
pub const FABCOLL_LOGICAL_XOR: fabcoll_op = 110;
/// Of value and index pairs: the least value, with the lowest index that has it.
pub const FABCOLL_MIN_LOC: fabcoll_op = 111;
/// Of value and index pairs: the greatest value, with the lowest index that has it.
pub const FABCOLL_MAX_LOC: fabcoll_op = 112;
/// Of `float` or `double`: the exact sum, rounded once, whatever the layout.
pub const FABCOLL_EXACT_SUM: fabcoll_op = 113;
/// Of real or complex floats: `FABCOLL_WIDE_SUM` divided by the number of ranks that contribute.
pub const FABCOLL_AVERAGE: fabcoll_op = 114;
/// Adds 16-bit floats as `float`, in rank order, and rounds once. On other types it is `FABCOLL_SUM`.
pub const FABCOLL_WIDE_SUM: fabcoll_op = 115;

#[inline]
pub(crate) fn element_type(code: fabcoll_type) -> Option<ElementType> {
    Some(match code {
        FABCOLL_INT8 => ElementType::I8,
        FABCOLL_INT16 => ElementType::I16,
        FABCOLL_INT32 => ElementType::I32,
        FABCOLL_INT64 => ElementType::I64,
        FABCOLL_UINT8 => ElementType::U8,
        FABCOLL_UINT16 => ElementType::U16,
        FABCOLL_UINT32 => ElementType::U32,
        FABCOLL_UINT64 => ElementType::U64,
        FABCOLL_FLOAT16 => ElementType::F16,
        FABCOLL_BFLOAT16 => ElementType::Bf16,
        FABCOLL_FLOAT => ElementType::F32,
        FABCOLL_DOUBLE => ElementType::F64,
        FABCOLL_FLOAT_COMPLEX => ElementType::Complex32,
        FABCOLL_DOUBLE_COMPLEX => ElementType::Complex64,
        FABCOLL_BOOL => ElementType::Bool,
        FABCOLL_FLOAT_INT => ElementType::FloatInt,
        FABCOLL_DOUBLE_INT => ElementType::DoubleInt,
        FABCOLL_INT64_INT => ElementType::LongInt,
        FABCOLL_INT32_INT => ElementType::TwoInt,
        FABCOLL_BYTE => ElementType::U8,
        _ => return None,
    })
}

#[inline]
pub(crate) fn builtin_op(code: fabcoll_op) -> Option<Op> {
    Some(match code {
        FABCOLL_SUM => Op::Sum,
        FABCOLL_PRODUCT => Op::Product,
        FABCOLL_MIN => Op::Min,
        FABCOLL_MAX => Op::Max,
        FABCOLL_BIT_AND => Op::BitAnd,
        FABCOLL_BIT_OR => Op::BitOr,
        FABCOLL_BIT_XOR => Op::BitXor,
        FABCOLL_LOGICAL_AND => Op::LogicalAnd,
        FABCOLL_LOGICAL_OR => Op::LogicalOr,
        FABCOLL_LOGICAL_XOR => Op::LogicalXor,
        FABCOLL_MIN_LOC => Op::MinLoc,
        FABCOLL_MAX_LOC => Op::MaxLoc,
        FABCOLL_EXACT_SUM => Op::ExactSum,
        FABCOLL_AVERAGE => Op::Average,
        FABCOLL_WIDE_SUM => Op::WideSum,
        _ => return None,
    })
}
