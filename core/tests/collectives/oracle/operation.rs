//! Picks an element type and an operator at run time.

use fabcoll::Op::{self, *};
use fabcoll::{Collective, Complex, Element, Loc, UserOp, bf16, f16};
use fabcoll_algorithms::OperatorClass;

use super::sample::{Sample, Triangle};
use super::trial::{Finish, Trial};
use fastrand::Rng;

const INTEGER: &[Op] = &[Sum, Product, Min, Max, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor];
/// Scans can apply only the first four of these, and the first seven of those.
const HALF: &[Op] = &[Sum, Product, Min, Max, Average, WideSum];
const FLOAT: &[Op] = &[Sum, Product, Min, Max, Average, Average, WideSum, ExactSum, ExactSum];
const COMPLEX: &[Op] = &[Sum, Product, Average];

#[derive(Clone, Copy)]
pub struct Operation {
    pub op: Op,
    pub class: OperatorClass,
    pub element: usize,
    /// Makes a trial's call with this type.
    pub begin: fn(Trial) -> Finish,
}

impl Operation {
    pub fn pick(collective: Collective, random: &mut Rng) -> Self {
        let is_scan = matches!(collective, Collective::Scan | Collective::Exscan);
        let (half, float) = if is_scan { (&HALF[..4], &FLOAT[..7]) } else { (HALF, FLOAT) };
        use OperatorClass::{Exact, Ordered, Rounding};
        match random.usize(..12) {
            0 => Self::builtin::<u8>(random.choice(INTEGER).copied().unwrap(), Exact),
            1 => Self::builtin::<i32>(random.choice(INTEGER).copied().unwrap(), Exact),
            2 => Self::builtin::<u64>(random.choice(INTEGER).copied().unwrap(), Exact),
            3 => Self::builtin::<bool>(random.choice(&INTEGER[4..]).copied().unwrap(), Exact),
            4 if random.u8(..2) == 0 => Self::builtin::<f16>(random.choice(half).copied().unwrap(), Rounding),
            4 => Self::builtin::<bf16>(random.choice(half).copied().unwrap(), Rounding),
            5 => Self::builtin::<f32>(random.choice(float).copied().unwrap(), Rounding),
            6 => Self::builtin::<f64>(random.choice(float).copied().unwrap(), Rounding),
            7 => Self::builtin::<Complex<f64>>(random.choice(COMPLEX).copied().unwrap(), Rounding),
            8 => Self::builtin::<Loc<f64>>(random.choice(&[MinLoc, MaxLoc]).copied().unwrap(), Exact),
            9 => Self::user(Sum, Rounding),
            _ => Self::user(Product, Ordered),
        }
    }

    /// `arithmetic` is the class of the type's sum and product.
    pub fn builtin<T: Sample + Element>(op: Op, arithmetic: OperatorClass) -> Self {
        let class = match op {
            Average | WideSum if size_of::<T>() == 2 => OperatorClass::Whole,
            Sum | Product | Average | WideSum => arithmetic,
            ExactSum => OperatorClass::Accumulating,
            _ => OperatorClass::Exact,
        };
        let begin = |trial: Trial| {
            let op = trial.case.op;
            trial.begin::<T>(op)
        };
        Self { op, class, element: size_of::<T>(), begin }
    }

    fn user(op: Op, class: OperatorClass) -> Self {
        let begin = |trial: Trial| {
            let op = trial.case.op;
            let combine = move |left: Triangle, right| left.combine(right, op);
            trial.begin(&if op == Sum { UserOp::commutative(combine) } else { UserOp::ordered(combine) })
        };
        Self { op, class, element: size_of::<Triangle>(), begin }
    }
}
