//! Operators that the program supplies.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::mem::{MaybeUninit, swap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::copy_nonoverlapping;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Reduction;
use super::fold::Fold;
use super::line::{LINE, Line};
use super::op::Bind;
use fabcoll_base::{Error, ErrorKind, Result};

/// The bytes that a user's function gets at once, unless one element is larger.
const TILE: usize = 4096;

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running a user's operator.
pub fn is_inside_operator() -> bool {
    IS_INSIDE.get()
}

pub(super) type Function = dyn Fn(&[u8], &mut [u8]) + Send + Sync;

/// An associative operator of the program's own. Calls take a reference to it.
///
/// The function may run on any thread that waits for a collective, and must not call the library: that is an error.
/// If it panics, the collective fails with the panic's message.
#[derive(Clone)]
pub struct UserOp<T> {
    reduction: Reduction,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Pod> UserOp<T> {
    /// An operator whose operands may be taken in any order.
    pub fn commutative(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(true, combine)
    }

    /// An operator whose left operand must come from lower ranks than its right one.
    pub fn ordered(combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        Self::new(false, combine)
    }

    fn new(commutative: bool, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        const { assert!(align_of::<T>() <= LINE, "an operator's type may be aligned to 64 bytes at most") };
        let reduction = Reduction::user(size_of::<T>(), commutative, move |left, right| {
            for (left, right) in cast_slice(left).iter().zip(cast_slice_mut(right)) {
                *right = combine(*left, *right);
            }
        });
        Self { reduction, element: PhantomData }
    }
}

impl<T> Bind<T> for &UserOp<T> {
    fn bind(self) -> Result<Reduction> {
        Ok(self.reduction.clone())
    }
}

impl<T> fmt::Debug for UserOp<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reduction.fmt(f)
    }
}

/// Runs `function` on aligned copies, so that it never sees memory that a peer can change.
#[inline(never)]
pub(super) unsafe fn apply(function: &Function, fold: &Fold) -> Result<()> {
    let mut on_stack = MaybeUninit::<[Line; 2 * TILE / LINE]>::uninit();
    let mut on_heap: Vec<Line>;
    let (tiles, step) = if fold.element <= TILE {
        (on_stack.as_mut_ptr().cast::<u8>(), TILE - TILE % fold.element.max(1))
    } else {
        on_heap = Vec::with_capacity(2 * fold.element.div_ceil(LINE));
        (on_heap.as_mut_ptr().cast(), fold.element)
    };
    let was_inside = IS_INSIDE.replace(true);
    // SAFETY: there is room for two tiles of `step` bytes rounded up to lines. Each is filled before it
    // is lent, and every piece lies within `fold.bytes`.
    let outcome = catch_unwind(AssertUnwindSafe(|| unsafe {
        let (mut partial, mut next) = (tiles, tiles.add(step.next_multiple_of(LINE)));
        for at in (0..fold.bytes).step_by(step) {
            let length = step.min(fold.bytes - at);
            copy_nonoverlapping(fold.sources[0].add(at), partial, length);
            for source in &fold.sources[1..] {
                copy_nonoverlapping(source.add(at), next, length);
                function(from_raw_parts(partial, length), from_raw_parts_mut(next, length));
                swap(&mut partial, &mut next);
            }
            fold.deliver(partial, fold.destinations, at, length);
        }
    }));
    IS_INSIDE.set(was_inside);
    fold.finish();
    outcome.map_err(|payload| panicked(&*payload))
}

fn panicked(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::InvalidArgument, format_args!("the user-defined operator panicked: {text}"))
}
