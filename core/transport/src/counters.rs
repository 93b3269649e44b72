//! Running totals that show which paths the data took.

/// What this rank has done since start-up, over all its communicators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Bytes sent to ranks of this node.
    pub shared_memory_bytes: u64,
    /// Bytes sent to other nodes in tagged messages.
    pub tagged_bytes: u64,
    /// Bytes sent to other nodes by one-sided writes.
    pub written_bytes: u64,
    /// Bytes that waited in a buffer of the library's on their way to or from a peer.
    pub staged_bytes: u64,
    /// Transfers received from ranks of this node.
    pub shared_memory_receives: u64,
    /// The most segments that one call has had in flight at once.
    pub widest_window: u64,
    /// Plans built, which is to say calls that missed the plan cache.
    pub plans_built: u64,
    /// Tagged messages posted to other nodes, with data or without.
    pub messages_sent: u64,
    /// One-sided writes posted.
    pub writes_posted: u64,
    /// Messages and writes whose completion a call had to wait for.
    pub completions_awaited: u64,
    /// Regions registered with the fabric.
    pub registrations: u64,
}
