//! The MPI functions that the library defines.
//!
//! Each has its `PMPI_` name too, because profiling tools call that one, and so do Fortran bindings, with
//! handles and `MPI_IN_PLACE` already converted. The `MPI_` name goes first to a tool that comes after this
//! library, which would otherwise never see the call.

use std::ffi::c_void;

type Address = *mut c_void;
/// A handle that the layer only hands on.
type Handle = usize;

/// Defines `MPI_$name` and `PMPI_$name`. In `$body`, `$next` is the definition to pass the call on to.
///
/// The layer must see every call on handles, so a tool that would not come back gets one only from `$body`.
/// Any tool gets a collective, even if the layer then never sees it.
macro_rules! export {
    ($name:expr, $next:ident, ($($argument:ident: $type:ty),*) $body:block) => {
        export!(@ concat!("MPI_", $name), any_tool: false, $next, ($($argument: $type),*) $body);
    };
    (@ $symbol:expr, any_tool: $any_tool:literal, $next:ident, ($($argument:ident: $type:ty),*) $body:block) => {
        const _: () = {
            use std::ffi::c_int;

            use crate::chain::Next;

            type Signature = unsafe extern "C-unwind" fn($($type),*) -> c_int;
            // SAFETY: this is the standard's signature.
            static TOOL: Next<Signature> = unsafe { Next::of_tool($symbol) };
            // SAFETY: as above.
            static HOST: Next<Signature> = unsafe { Next::named(concat!("P", $symbol)) };

            #[inline(never)]
            #[allow(clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn shared($($argument: $type,)* $next: &Next<Signature>) -> c_int {
                // SAFETY: the program keeps MPI's rules for this function.
                unsafe { $body }
            }

            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn public($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe {
                    match TOOL.get() {
                        None => shared($($argument,)* &HOST),
                        Some(tool) if $any_tool || TOOL.comes_back() => tool($($argument),*),
                        Some(_) => shared($($argument,)* &TOOL),
                    }
                }
            }

            #[unsafe(export_name = concat!("P", $symbol))]
            unsafe extern "C-unwind" fn profiling($($argument: $type),*) -> c_int {
                // SAFETY: as above.
                unsafe { shared($($argument,)* &HOST) }
            }
        };
    };
}

mod collectives;
mod handles;
mod requests;
