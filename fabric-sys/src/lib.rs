//! libfabric's types and calls, with the library loaded at run time.
//!
//! Building needs neither headers nor libclang, and one binary works with whichever
//! `libfabric.so.1` a site has. [`Api`] holds the few functions that the library exports. The
//! others are inline in C and are written out here as calls through each object's operation table.

#[allow(missing_docs, non_camel_case_types, non_upper_case_globals, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings;
mod calls;
mod environment;
mod loader;
mod signals;

pub use bindings::*;
pub use calls::*;
pub use environment::with_variables;
pub use loader::{Api, SONAME};
pub use signals::keeping_signal_handlers;

/// As the source of a receive, any peer. bindgen cannot read the macro's cast.
pub const FI_ADDR_UNSPEC: fi_addr_t = fi_addr_t::MAX;

// The header declares its own error codes in an unsigned enum, but calls return them as `int`.
/// An error entry is waiting in the queue.
pub const FI_EAVAIL: i32 = bindings::FI_EAVAIL as i32;
/// The requested key is taken.
pub const FI_ENOKEY: i32 = bindings::FI_ENOKEY as i32;
/// A message was longer than its receive.
pub const FI_ETRUNC: i32 = bindings::FI_ETRUNC as i32;
