//! The libfabric wrapper on real providers, over loopback. `ci/checks/libfabric-2` repeats these
//! tests with libfabric 2, and `ci/checks/soft-roce` with verbs.

mod choice;
mod collectives;
mod costs;
mod job;
mod locked_memory;
mod misuse;
mod pair;
mod process;
mod strict;
mod transfers;
