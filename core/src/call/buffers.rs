//! What a call can hold its elements in.

use std::ptr::{from_mut, from_ref};
use std::sync::Arc;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

use super::memory::Memory;
use crate::SharedBuffer;

/// A type that can travel between ranks: numbers, `bool`, arrays of numbers, and any struct that
/// derives [`bytemuck::Pod`].
///
/// For a type with invalid bit patterns, such as `bool`, what arrives is checked.
pub trait Plain: NoUninit + CheckedBitPattern + Zeroable + Send + Sync {}

impl<T: NoUninit + CheckedBitPattern + Zeroable + Send + Sync> Plain for T {}

/// A buffer that a call can read: any [`Output`], an `Arc<[T]>`, or a shared reference to a slice,
/// array, `Vec`, `Box<[T]>`, `Arc<[T]>` or [`SharedBuffer`].
pub trait Input: Stable<Self::Item> {
    /// The type of the elements.
    type Item: Plain;
}

/// A buffer that a call can write: a `Vec`, `Box<[T]>` or [`SharedBuffer`], or a mutable reference to
/// one of those, to a slice or to an array.
///
/// An array itself is not one, because moving it would move its elements from under the call:
/// ```compile_fail,E0277
/// let call = fabcoll::call::bcast([0_u8; 4], 0);
/// ```
/// Nor is anything that others could be reading:
/// ```compile_fail,E0277
/// let call = fabcoll::call::bcast(std::sync::Arc::<[u8]>::from([0; 4]), 0);
/// ```
pub trait Output: Input {}

/// All the buffers of a call: `(input, output)`, one [`Output`], `(input,)` or `()`.
pub trait Buffers: Locate<Self::Item> {
    /// The type of the elements.
    type Item: Plain;
}

/// Seals [`Input`] and [`Output`].
///
/// # Safety
/// The elements stay where they are when the value moves, and for ever if it is leaked, within its
/// lifetime. Nothing else writes them meanwhile. If the type is an `Output`, nothing else reads them
/// either, and they may be written through the pointer.
pub unsafe trait Stable<T> {
    fn elements(&mut self) -> *mut [T];
}

/// Seals [`Buffers`].
pub trait Locate<T> {
    fn memory(&mut self) -> Memory<T>;
}

macro_rules! buffers {
    ($([$($generics:tt)*] $buffer:ty $(: $output:ident)?, |$this:ident| $elements:expr;)*) => {$(
        // SAFETY: the elements are behind a pointer that the value owns or borrows, exclusively for an
        // `Output`.
        unsafe impl<$($generics)*> Stable<T> for $buffer {
            #[inline]
            fn elements(&mut self) -> *mut [T] {
                let $this = self;
                $elements
            }
        }

        impl<$($generics)*> Input for $buffer {
            type Item = T;
        }

        buffers!(@output [$($generics)*] $buffer $(: $output)?);
    )*};
    (@output [$($generics:tt)*] $buffer:ty) => {};
    (@output [$($generics:tt)*] $buffer:ty: $output:ident) => { impl<$($generics)*> $output for $buffer {} };
}

/// The containers that a call may borrow.
macro_rules! borrowed {
    ($([$($generics:tt)*] $container:ty;)*) => {$(
        buffers! {
            [$($generics)*] &$container, |this| from_ref(&this[..]).cast_mut();
            [$($generics)*] &mut $container: Output, |this| from_mut(&mut this[..]);
        }
    )*};
}

buffers! {
    [T: Plain] Vec<T>: Output, |this| from_mut(&mut this[..]);
    [T: Plain] Box<[T]>: Output, |this| from_mut(&mut this[..]);
    [T: Plain + Pod] SharedBuffer<T>: Output, |this| from_mut(&mut this[..]);
    [T: Plain] Arc<[T]>, |this| from_ref(&this[..]).cast_mut();
    [T: Plain] &Arc<[T]>, |this| from_ref(&this[..]).cast_mut();
}

borrowed! {
    [T: Plain] [T];
    [T: Plain, const N: usize] [T; N];
    [T: Plain] Vec<T>;
    [T: Plain] Box<[T]>;
    [T: Plain + Pod] SharedBuffer<T>;
}

impl<I: Input, O: Output<Item = I::Item>> Buffers for (I, O) {
    type Item = I::Item;
}

impl<I: Input, O: Output<Item = I::Item>> Locate<I::Item> for (I, O) {
    #[inline]
    fn memory(&mut self) -> Memory<I::Item> {
        Memory { input: Some(self.0.elements()), output: self.1.elements() }
    }
}

impl<O: Output> Buffers for O {
    type Item = O::Item;
}

impl<O: Output> Locate<O::Item> for O {
    #[inline]
    fn memory(&mut self) -> Memory<O::Item> {
        Memory { input: None, output: self.elements() }
    }
}

impl<I: Input> Buffers for (I,) {
    type Item = I::Item;
}

impl<I: Input> Locate<I::Item> for (I,) {
    #[inline]
    fn memory(&mut self) -> Memory<I::Item> {
        Memory { input: Some(self.0.elements()), output: from_mut::<[I::Item]>(&mut []) }
    }
}

impl Buffers for () {
    type Item = u8;
}

impl Locate<u8> for () {
    #[inline]
    fn memory(&mut self) -> Memory<u8> {
        Memory { input: None, output: from_mut::<[u8]>(&mut []) }
    }
}
