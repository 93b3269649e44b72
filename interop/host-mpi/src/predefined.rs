//! MPI's predefined datatypes and operators, as each ABI spells them.

use crate::abi::Spellings;

/// What an element of a predefined datatype is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Basic {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    /// Two `f32`.
    Complex32,
    /// Two `f64`.
    Complex64,
    /// C's `bool`.
    Bool,
    /// `MPI_BYTE`.
    Byte,
    /// Data without arithmetic, or whose arithmetic depends on the compiler that built the MPI.
    Opaque,
    /// `MPI_FLOAT_INT`, the first of the pairs for `MPI_MINLOC` and `MPI_MAXLOC`.
    FloatInt,
    DoubleInt,
    LongInt,
    TwoInt,
    ShortInt,
    /// `MPI_2REAL`, which an MPI without Fortran lacks.
    TwoF32,
    /// `MPI_2DOUBLE_PRECISION`, likewise.
    TwoF64,
}

/// A predefined operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operator {
    Sum,
    Max,
    Min,
    Product,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitAnd,
    BitOr,
    BitXor,
    MinLoc,
    MaxLoc,
}

/// In the order of [`Operator`].
pub(crate) const OPERATORS: [(Operator, Spellings); 12] = [
    (Operator::Sum, ("op_sum", 0x5800_0003, 0x21)),
    (Operator::Max, ("op_max", 0x5800_0001, 0x23)),
    (Operator::Min, ("op_min", 0x5800_0002, 0x22)),
    (Operator::Product, ("op_prod", 0x5800_0004, 0x24)),
    (Operator::LogicalAnd, ("op_land", 0x5800_0005, 0x30)),
    (Operator::LogicalOr, ("op_lor", 0x5800_0007, 0x31)),
    (Operator::LogicalXor, ("op_lxor", 0x5800_0009, 0x32)),
    (Operator::BitAnd, ("op_band", 0x5800_0006, 0x28)),
    (Operator::BitOr, ("op_bor", 0x5800_0008, 0x29)),
    (Operator::BitXor, ("op_bxor", 0x5800_000a, 0x2a)),
    (Operator::MinLoc, ("op_minloc", 0x5800_000b, 0x38)),
    (Operator::MaxLoc, ("op_maxloc", 0x5800_000c, 0x39)),
];

/// The datatypes that every MPI has, in the order of [`Basic`].
pub(crate) const C_TYPES: [(Basic, Spellings); 20] = [
    (Basic::I8, ("int8_t", 0x4c00_0137, 0x240)),
    (Basic::I16, ("int16_t", 0x4c00_0238, 0x248)),
    (Basic::I32, ("int", 0x4c00_0405, 0x209)),
    (Basic::I64, ("int64_t", 0x4c00_083a, 0x258)),
    (Basic::U8, ("uint8_t", 0x4c00_013b, 0x241)),
    (Basic::U16, ("uint16_t", 0x4c00_023c, 0x249)),
    (Basic::U32, ("uint32_t", 0x4c00_043d, 0x251)),
    (Basic::U64, ("uint64_t", 0x4c00_083e, 0x259)),
    (Basic::F32, ("float", 0x4c00_040a, 0x210)),
    (Basic::F64, ("double", 0x4c00_080b, 0x214)),
    (Basic::Complex32, ("c_float_complex", 0x4c00_0840, 0x212)),
    (Basic::Complex64, ("c_double_complex", 0x4c00_1041, 0x216)),
    (Basic::Bool, ("c_bool", 0x4c00_013f, 0x238)),
    (Basic::Byte, ("byte", 0x4c00_010d, 0x247)),
    (Basic::Opaque, ("char", 0x4c00_0101, 0x243)),
    (Basic::FloatInt, ("float_int", 0x8c00_0000, 0x228)),
    (Basic::DoubleInt, ("double_int", 0x8c00_0001, 0x229)),
    (Basic::LongInt, ("long_int", 0x8c00_0002, 0x22a)),
    (Basic::TwoInt, ("2int", 0x4c00_0816, 0x22b)),
    (Basic::ShortInt, ("short_int", 0x8c00_0003, 0x22c)),
];

/// Further names. An MPI may lack the Fortran ones, or have been built with other default kinds.
pub(crate) const OTHER_TYPES: [(Basic, Spellings); 35] = [
    (Basic::I8, ("signed_char", 0x4c00_0118, 0x244)),
    (Basic::I16, ("short", 0x4c00_0203, 0x208)),
    (Basic::I32, ("int32_t", 0x4c00_0439, 0x250)),
    (Basic::I64, ("long", 0x4c00_0807, 0x20a)),
    (Basic::I64, ("long_long_int", 0x4c00_0809, 0x20b)),
    (Basic::I64, ("aint", 0x4c00_0843, 0x201)),
    (Basic::I64, ("offset", 0x4c00_0844, 0x203)),
    (Basic::I64, ("count", 0x4c00_0845, 0x202)),
    (Basic::U8, ("unsigned_char", 0x4c00_0102, 0x245)),
    (Basic::U16, ("unsigned_short", 0x4c00_0204, 0x20c)),
    (Basic::U32, ("unsigned", 0x4c00_0406, 0x20d)),
    (Basic::U64, ("unsigned_long", 0x4c00_0808, 0x20e)),
    (Basic::U64, ("unsigned_long_long", 0x4c00_0819, 0x20f)),
    (Basic::Bool, ("cxx_bool", 0x4c00_0133, 0x239)),
    (Basic::Complex32, ("cxx_cplex", 0x4c00_0834, 0x213)),
    (Basic::Complex64, ("cxx_dblcplex", 0x4c00_1035, 0x217)),
    (Basic::Opaque, ("packed", 0x4c00_010f, 0x207)),
    (Basic::I32, ("integer", 0x4c00_041b, 0x219)),
    (Basic::I8, ("integer1", 0x4c00_012d, 0x2c1)),
    (Basic::I16, ("integer2", 0x4c00_022f, 0x2c9)),
    (Basic::I32, ("integer4", 0x4c00_0430, 0x2d1)),
    (Basic::I64, ("integer8", 0x4c00_0831, 0x2d9)),
    (Basic::F32, ("real", 0x4c00_041c, 0x21a)),
    (Basic::F32, ("real4", 0x4c00_0427, 0x2d2)),
    (Basic::F64, ("real8", 0x4c00_0829, 0x2da)),
    (Basic::F64, ("dblprec", 0x4c00_081f, 0x21c)),
    (Basic::Complex32, ("cplex", 0x4c00_081e, 0x21b)),
    (Basic::Complex32, ("complex8", 0x4c00_0828, 0x2db)),
    (Basic::Complex64, ("complex16", 0x4c00_102a, 0x2e3)),
    (Basic::Complex64, ("dblcplex", 0x4c00_1022, 0x21d)),
    (Basic::TwoInt, ("2integer", 0x4c00_0820, 0x232)),
    (Basic::TwoF32, ("2real", 0x4c00_0821, 0x230)),
    (Basic::TwoF64, ("2dblprec", 0x4c00_1023, 0x231)),
    (Basic::Opaque, ("logical", 0x4c00_041d, 0x218)),
    (Basic::Opaque, ("character", 0x4c00_011a, 0x21e)),
];

pub(crate) const COMM_WORLD: Spellings = ("comm_world", 0x4400_0000, 0x101);
pub(crate) const COMM_SELF: Spellings = ("comm_self", 0x4400_0001, 0x102);
pub(crate) const COMM_NULL: Spellings = ("comm_null", 0x0400_0000, 0x100);
pub(crate) const DATATYPE_NULL: Spellings = ("datatype_null", 0x0c00_0000, 0x200);
pub(crate) const REQUEST_NULL: Spellings = ("ompi_request_null", 0x2c00_0000, 0x180);
pub(crate) const INFO_NULL: Spellings = ("info_null", 0x1c00_0000, 0x130);
/// `MPI_OP_NULL`, `MPI_REPLACE` and `MPI_NO_OP`, which no collective accepts.
pub(crate) const NON_REDUCING: [Spellings; 3] =
    [("op_null", 0x1800_0000, 0x20), ("op_replace", 0x5800_000d, 0x3c), ("op_no_op", 0x5800_000e, 0x3d)];

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn tables_follow_their_enums() {
        assert!(OPERATORS.iter().enumerate().all(|(index, (operator, _))| *operator as usize == index));
        assert!(C_TYPES.iter().enumerate().all(|(index, (basic, _))| *basic as usize == index));
    }

    #[test]
    fn no_two_types_share_a_handle() {
        let mut seen = HashSet::new();
        for (_, (name, mpich, standard)) in C_TYPES.iter().chain(&OTHER_TYPES) {
            assert!(seen.insert(mpich) && seen.insert(standard), "{name}");
        }
    }
}
