//! Moves bytes, under a key, to or from a peer: through shared memory inside a node, and through libfabric
//! between nodes.
//!
//! The executor [`receive`](Transport::receive)s a step's peer sources, and is woken as each arrives. It
//! [`reserve`](Transport::reserve)s the places from which the result will leave, fills them in one [`Pass`],
//! [`send`](Transport::send)s, and [`release`](Transport::release)s the sources. [`poll`](Transport::poll)
//! finds what has become ready. Nothing here waits, sleeps or locks.
//!
//! This crate is outside the compatibility promise, except for what `fabcoll` exports again.

mod buffers;
mod context;
mod counters;
mod credits;
mod envelope;
mod express;
mod matching;
mod memory;
pub mod network;
mod node;
mod signature;
mod span;
mod transport;

pub use context::{Awaited, Peek, Traffic};
pub use counters::Counters;
pub use envelope::{CALL_WINDOW, Envelope, Key, Label, MESSAGE_CHANNEL, Member, Unclaimed, Waker};
pub use memory::{Arena, Block, LoanTerms};
pub use node::{Node, Policy, SlotKind};
pub use signature::Signature;
pub use span::{PAGE, Pass, Span, Stretch, StridedBuffer};
pub use transport::{Payload, ReceiveId, Transport};

/// Covers all that travels between ranks, the sweeps of closing included. Ranks compare it at start-up.
pub const PROTOCOL_VERSION: u32 = 9;

/// Lists start with room for so many, so that a repeated call stops allocating before its slots have all been tried.
const USUAL_ENTRIES: usize = 32;
