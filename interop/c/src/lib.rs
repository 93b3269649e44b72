//! `libfabcoll`: the C interface, from which `include/fabcoll.h` is generated.

// The names are C's, and the header states once what every function asks of its pointers.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

/// cbindgen:ignore
mod arrays;
mod call;
mod collectives;
mod communicator;
mod exact;
mod memory;
mod operators;
mod request;
mod start;
mod status;
mod topology;
mod types;
