//! `libfabcoll_mpi.so`: takes over the collectives of an unmodified MPI program.
//!
//! The modules are in layers, and each uses only those that follow it in this table.
//!
//! | modules | job |
//! |---|---|
//! | `exports`, `narrow` | the MPI functions that the library defines |
//! | `intercept`, `completion` | take a collective or pass it on; wait for and test requests |
//! | `layer` | start in `MPI_Init`, and stop in `MPI_Finalize` |
//! | `requests`, `pending`, `crosscheck`, `staging` | calls that outlive their function, or need copies |
//! | `communicators`, `race`, `checked`, `graph`, `buffers`, `operators` | turn MPI's arguments into fabcoll's |
//! | `datatypes`, `flatten`, `graph_rehearsal`, `rehearsal`, `arguments` | describe those arguments |
//! | `progress`, `gpu`, `chain`, `objects`, `tick`, `outcome` | the host and the process around the layer |
//!
//! The host may call an error handler that throws or jumps. So the program's own call goes to the host, and
//! an error is raised, only where the layer holds no lock and has nothing left to undo.

mod arguments;
mod buffers;
mod chain;
mod checked;
mod communicators;
mod completion;
mod crosscheck;
mod datatypes;
mod exports;
mod flatten;
mod gpu;
mod graph;
mod graph_rehearsal;
mod intercept;
mod layer;
mod narrow;
mod objects;
mod operators;
mod outcome;
mod pending;
mod progress;
mod race;
mod rehearsal;
mod requests;
mod staging;
mod tick;
