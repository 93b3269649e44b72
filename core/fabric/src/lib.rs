//! A thin, safe wrapper around libfabric. The collectives are built on it, and it is usable alone.
//!
//! Choose a [`Provider`], open its [`Domain`], and open an [`Endpoint`] on that. The endpoint owns
//! the domain, an address vector, a completion queue and every [`Region`], so they close in the
//! order that the provider demands and one `&mut` serialises them.
//!
//! ```no_run
//! use fabcoll_fabric::{Access, Domain, Endpoint, Provider, Request};
//!
//! let provider = Provider::choose(&Request::default())?;
//! let mut endpoint = Endpoint::open(Domain::open(provider)?, 2)?;
//! let region = endpoint.allocate(4096, Access::RemoteWrite)?;
//! // Give `endpoint.name()` and `region.remote()` to a peer, which can then write here.
//! # Ok::<(), fabcoll_fabric::Error>(())
//! ```
//!
//! `examples/one_sided_write.rs` is a whole program.

mod adapter;
mod address_vector;
mod backlog;
mod choice;
mod completion_queue;
mod discovery;
mod domain;
mod endpoint;
mod error;
mod event_queue;
mod handle;
mod info;
mod library;
mod locked_memory;
mod machine;
mod operations;
mod peer;
mod provider;
mod region;
mod registry;
mod settings;
#[cfg(feature = "strict")]
mod strict;
#[doc(hidden)]
pub mod table;
mod transfer;

#[doc(hidden)]
pub use choice::Explanation;
pub use choice::Request;
pub use domain::Domain;
pub use endpoint::Endpoint;
pub use error::{Error, Result};
pub use library::Library;
#[doc(hidden)]
pub use locked_memory::{is_locked_memory_tight, locked_memory_limit};
#[doc(hidden)]
pub use machine::is_adapter;
pub use peer::Peer;
pub use provider::{Limits, Provider, Writes};
pub use region::{Access, Buffer, Region, Remote};
pub use transfer::{Completion, Posting};
