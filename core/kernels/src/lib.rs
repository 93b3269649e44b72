//! Element types, operators, and the loops that apply one to the other.
//!
//! Programs meet these through the calls of a `Communicator`. [`Reduction`] is the
//! form that the engine and the language bindings use, in which the type is a value.

mod arithmetic;
mod copy;
mod divide;
mod element;
mod exact;
mod fold;
mod instruction_set;
mod kernel;
mod line;
mod line_copy;
mod loc;
mod memory_profile;
mod op;
mod prefetch;
#[cfg(test)]
mod reduction_tests;
mod strided;
mod table;
mod user;
mod wide;

use std::fmt;
use std::sync::Arc;

use fabcoll_algorithms::OperatorClass;
use fabcoll_algorithms::plan::Widths;

pub use copy::{copy, copy_slice};
pub use element::{Element, ElementType};
pub use exact::{ExactFloat, exact_dot, exact_sum};
pub use loc::{Loc, LocValue};
pub use memory_profile::{MemoryProfile, idle_for, ticks_of};
pub use op::{Bind, Op, Operator};
pub use prefetch::prefetch_for_writing;
pub use strided::{Cursor, Strided};
pub use user::{UserOp, is_inside_operator};

use divide::Dividend;
use fabcoll_base::system::float::DefaultVectorUnit;
use fabcoll_base::{Error, ErrorKind, Result};
use instruction_set::InstructionSet;

const USER_COMMUTATIVE: u8 = 30;
const USER_ORDERED: u8 = 31;

/// An operator bound to an element type.
#[derive(Clone)]
pub struct Reduction {
    method: Method,
    element_size: usize,
    class: OperatorClass,
    /// Whether it is built in and computes with floating-point numbers.
    is_floating: bool,
    /// Set if `method` only adds, and leaves the division of an average for later.
    dividend: Option<Dividend>,
    codes: (u8, u8),
}

#[derive(Clone)]
enum Method {
    Pairwise(kernel::Pairwise),
    Whole(kernel::Whole),
    User(Arc<user::Function>),
}

impl Reduction {
    /// Binds a built-in operator, or says which ones `element` has.
    #[inline]
    pub fn builtin(element: ElementType, op: Op) -> Result<Self> {
        Self::compiled_for(InstructionSet::best(), element, op)
    }

    #[inline]
    fn compiled_for(set: InstructionSet, element: ElementType, op: Op) -> Result<Self> {
        let Some(method) = table::method(set, element, op) else { return Err(undefined(element, op)) };
        let class = match op {
            Op::ExactSum => OperatorClass::Accumulating,
            _ if matches!(method, Method::Whole(_)) => OperatorClass::Whole,
            Op::Sum | Op::Product | Op::Average | Op::WideSum if element.rounds() => OperatorClass::Rounding,
            _ => OperatorClass::Exact,
        };
        use ElementType::{Complex32, Complex64, DoubleInt, F32, F64, FloatInt, TwoDouble, TwoReal};
        let dividend = match (op, element) {
            (Op::Average, F32 | Complex32) => Some(Dividend::F32),
            (Op::Average, F64 | Complex64) => Some(Dividend::F64),
            _ => None,
        };
        let is_floating = element.rounds() || matches!(element, FloatInt | DoubleInt | TwoReal | TwoDouble);
        Ok(Self {
            method,
            element_size: element.size(),
            class,
            is_floating,
            dividend,
            codes: (element as u8, op as u8),
        })
    }

    /// Wraps an associative operator on elements of `element_size` bytes.
    ///
    /// `combine(left, right)` sets each element of `right` to `left ∘ right`, as an MPI user function
    /// does. The slices hold equally many whole elements and start on 64-byte boundaries. If it
    /// panics, the call that applied it fails.
    pub fn user(
        element_size: usize,
        commutative: bool,
        combine: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        let (class, code) = match commutative {
            true => (OperatorClass::Rounding, USER_COMMUTATIVE),
            false => (OperatorClass::Ordered, USER_ORDERED),
        };
        Self {
            method: Method::User(Arc::new(combine)),
            element_size,
            class,
            is_floating: false,
            dividend: None,
            codes: (0, code),
        }
    }

    /// What selection must know of the operator.
    pub fn class(&self) -> OperatorClass {
        self.class
    }

    /// Whether it runs the program's own code.
    #[inline]
    pub fn is_user_defined(&self) -> bool {
        matches!(self.method, Method::User(_))
    }

    /// The bytes of one element.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element_size
    }

    /// The type's code (below 64) and the operator's (below 32) in a call's signature.
    #[inline]
    pub fn codes(&self) -> (u8, u8) {
        self.codes
    }

    /// Folds `sources` from the left into every destination. The first `streamed` of them are
    /// written past the cache. Fails only if a user's operator panics.
    ///
    /// # Safety
    /// There are at least two sources and one destination, each valid for `bytes`, a multiple of the
    /// element size, at any alignment. A destination may equal a source but overlaps nothing otherwise.
    #[inline(always)]
    pub unsafe fn apply(
        &self,
        sources: &[*const u8],
        destinations: &[*mut u8],
        bytes: usize,
        streamed: usize,
    ) -> Result<()> {
        debug_assert!(sources.len() >= 2 && !destinations.is_empty());
        let fold = fold::Fold { sources, destinations, bytes, element: self.element_size, streamed };
        // All ranks must get the same bits, however each of them rounds.
        let _modes = self.is_floating.then(DefaultVectorUnit::enter);
        // SAFETY: the caller's promises are those that `Fold` asks for.
        unsafe {
            match &self.method {
                Method::Pairwise(kernel) => fold.pairwise(*kernel),
                Method::Whole(kernel) => fold.whole(*kernel),
                Method::User(function) => return user::apply(&**function, &fold),
            }
        }
        Ok(())
    }

    /// Adds the `sources` of an exact sum, of `bytes` each, into `result`. The `widths` say which hold accumulators.
    ///
    /// # Safety
    /// Each is valid for the same whole number of items, at any alignment. The result avoids each source, or is
    /// one of its own width.
    pub unsafe fn accumulate(&self, sources: &[*const u8], result: *mut u8, bytes: usize, widths: Widths) {
        let is_known = |width| width == 1 || width == self.class.partial_width(self.element_size);
        assert!(
            self.class == OperatorClass::Accumulating
                && is_known(widths.sources)
                && is_known(widths.destinations)
        );
        let count = bytes / (self.element_size * widths.sources);
        // SAFETY: the caller's promise.
        unsafe { exact::partial::accumulate(self.element_size, sources, result, count, widths) }
    }

    /// Whether [`apply`](Self::apply) gives sums, of which the final ones must go through [`divide`](Self::divide).
    #[inline(always)]
    pub fn needs_division(&self) -> bool {
        self.dividend.is_some()
    }

    /// Turns the sums of `count` contributions into averages, if the operator [needs](Self::needs_division) that.
    ///
    /// # Safety
    /// `sums` is valid for `bytes`, a multiple of the element size, at any alignment.
    pub unsafe fn divide(&self, sums: *mut u8, bytes: usize, count: usize) {
        if let Some(dividend) = self.dividend {
            let _modes = DefaultVectorUnit::enter();
            // SAFETY: the caller's promise.
            unsafe { dividend.kernel(InstructionSet::best())(sums, bytes, count) }
        }
    }

    /// Applies the operator within this process: `output = sources[0] ∘ sources[1] ∘ ...`.
    /// `streaming` writes `output` past the cache. Benchmarks of the kernels use this.
    #[doc(hidden)]
    pub fn fold(&self, sources: &[&[u8]], output: &mut [u8], streaming: bool) -> Result<()> {
        let bytes = output.len();
        let alike = sources.iter().all(|source| source.len() == bytes);
        if sources.len() < 2 || !alike || !bytes.is_multiple_of(self.element_size) {
            let rule = "a fold needs two or more sources, each of as many whole elements as its output";
            return Err(Error::new(ErrorKind::InvalidArgument, rule));
        }
        let mut pointers = smallvec::SmallVec::<[*const u8; 8]>::new();
        sources.iter().for_each(|source| pointers.push(source.as_ptr()));
        // SAFETY: the lengths were checked, and an exclusive borrow overlaps nothing.
        unsafe {
            self.apply(&pointers, &[output.as_mut_ptr()], bytes, streaming.into())?;
            self.divide(output.as_mut_ptr(), bytes, sources.len());
        }
        Ok(())
    }
}

impl fmt::Debug for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", operator_name(self.codes.1), type_name(self.codes.0))
    }
}

#[cold]
fn undefined(element: ElementType, op: Op) -> Error {
    let defined = Op::ALL.iter().filter(|op| table::method(InstructionSet::best(), element, **op).is_some());
    let names = defined.map(|op| op.name()).collect::<Vec<_>>().join(", ");
    let message =
        format!("{op} is not defined for {element}: use one of {names}, or a user-defined operator");
    Error::new(ErrorKind::InvalidArgument, message)
}

/// The name of a type code in a signature.
pub fn type_name(code: u8) -> &'static str {
    ElementType::ALL.iter().find(|element| **element as u8 == code).map_or("plain data", |found| found.name())
}

/// The name of an operator code in a signature.
pub fn operator_name(code: u8) -> &'static str {
    match code {
        USER_COMMUTATIVE => "a commutative user operator",
        USER_ORDERED => "an ordered user operator",
        _ => Op::ALL.iter().find(|op| **op as u8 == code).map_or("no operator", |found| found.name()),
    }
}
