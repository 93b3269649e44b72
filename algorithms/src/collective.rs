//! The collectives, and what an algorithm must know of an operator.

use std::fmt;
use std::str::FromStr;

/// A collective operation, with MPI's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Collective {
    /// No rank leaves before all have entered.
    Barrier,
    /// The root's vector goes to every rank.
    Bcast,
    /// The ranks' vectors are combined at the root.
    Reduce,
    /// The ranks' vectors are combined at every rank.
    Allreduce,
    /// Every rank gets every rank's block.
    Allgather,
    /// `Allgather` with blocks of any lengths.
    Allgatherv,
    /// The root gets every rank's block.
    Gather,
    /// `Gather` with blocks of any lengths.
    Gatherv,
    /// Every rank gets its block of the root's vector.
    Scatter,
    /// `Scatter` with blocks of any lengths.
    Scatterv,
    /// Every rank sends every rank a block of its own.
    Alltoall,
    /// `Alltoall` with blocks of any lengths.
    Alltoallv,
    /// The ranks' vectors are combined, and every rank gets one block of the result.
    ReduceScatter,
    /// `ReduceScatter` with blocks of any lengths.
    ReduceScatterv,
    /// Rank `r` gets the combination of ranks `0..=r`.
    Scan,
    /// Rank `r` gets the combination of ranks `0..r`; rank 0's output is left alone.
    Exscan,
    /// Every rank's block goes to each of its neighbours.
    NeighborAllgather,
    /// `NeighborAllgather` with blocks of any lengths.
    NeighborAllgatherv,
    /// Every rank sends each of its neighbours a block of its own.
    NeighborAlltoall,
    /// `NeighborAlltoall` with blocks of any lengths.
    NeighborAlltoallv,
    /// A message from one rank to another, as `send`, `recv` and `sendrecv` move it. No other rank takes part.
    Sendrecv,
}

impl Collective {
    /// Every collective, in the order of its discriminant.
    pub const ALL: &[Collective] = &[
        Self::Barrier,
        Self::Bcast,
        Self::Reduce,
        Self::Allreduce,
        Self::Allgather,
        Self::Allgatherv,
        Self::Gather,
        Self::Gatherv,
        Self::Scatter,
        Self::Scatterv,
        Self::Alltoall,
        Self::Alltoallv,
        Self::ReduceScatter,
        Self::ReduceScatterv,
        Self::Scan,
        Self::Exscan,
        Self::NeighborAllgather,
        Self::NeighborAllgatherv,
        Self::NeighborAlltoall,
        Self::NeighborAlltoallv,
        Self::Sendrecv,
    ];

    /// Those that do not [follow a graph](Self::follows_graph).
    #[doc(hidden)]
    pub const GLOBAL: &[Collective] = Self::ALL.split_at(Self::NeighborAllgather as usize).0;

    /// The name used in settings, reports and messages.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Bcast => "bcast",
            Self::Reduce => "reduce",
            Self::Allreduce => "allreduce",
            Self::Allgather => "allgather",
            Self::Allgatherv => "allgatherv",
            Self::Gather => "gather",
            Self::Gatherv => "gatherv",
            Self::Scatter => "scatter",
            Self::Scatterv => "scatterv",
            Self::Alltoall => "alltoall",
            Self::Alltoallv => "alltoallv",
            Self::ReduceScatter => "reduce_scatter",
            Self::ReduceScatterv => "reduce_scatterv",
            Self::Scan => "scan",
            Self::Exscan => "exscan",
            Self::NeighborAllgather => "neighbor_allgather",
            Self::NeighborAllgatherv => "neighbor_allgatherv",
            Self::NeighborAlltoall => "neighbor_alltoall",
            Self::NeighborAlltoallv => "neighbor_alltoallv",
            Self::Sendrecv => "sendrecv",
        }
    }

    /// Whether the call names a root.
    #[inline]
    pub const fn has_root(self) -> bool {
        use Collective::*;
        matches!(self, Bcast | Reduce | Gather | Gatherv | Scatter | Scatterv)
    }

    /// Whether the call applies an operator.
    #[inline]
    pub const fn reduces(self) -> bool {
        use Collective::*;
        matches!(self, Reduce | Allreduce | ReduceScatter | ReduceScatterv | Scan | Exscan)
    }

    /// Whether a rank knows only the lengths of the blocks it sends or receives itself.
    #[doc(hidden)]
    pub const fn has_private_counts(self) -> bool {
        use Collective::*;
        matches!(self, Gatherv | Scatterv | Alltoallv) || self.follows_graph() && !matches!(self, Sendrecv)
    }

    /// Whether the data moves along the edges of a graph, and not among all ranks. A message's graph has one edge.
    #[doc(hidden)]
    #[inline]
    pub const fn follows_graph(self) -> bool {
        use Collective::*;
        self.gathers_from_neighbors() || matches!(self, NeighborAlltoall | NeighborAlltoallv | Sendrecv)
    }

    /// Whether all of a rank's neighbours are sent the same block.
    #[doc(hidden)]
    #[inline]
    pub const fn gathers_from_neighbors(self) -> bool {
        matches!(self, Self::NeighborAllgather | Self::NeighborAllgatherv)
    }

    /// Whether the data is a vector that an algorithm may cut as it likes, and not a block per rank.
    #[doc(hidden)]
    pub const fn has_vector(self) -> bool {
        use Collective::*;
        matches!(self, Barrier | Bcast | Reduce | Allreduce | Scan | Exscan)
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that no collective has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no collective {0:?}; choose from {names}", names = all_names())]
pub struct UnknownCollective(String);

fn all_names() -> String {
    Collective::ALL.iter().map(|collective| collective.name()).collect::<Vec<_>>().join(", ")
}

/// Ignores case and surrounding spaces, and takes `-` for `_`.
impl FromStr for Collective {
    type Err = UnknownCollective;

    fn from_str(text: &str) -> Result<Self, UnknownCollective> {
        let name = canonical_name(text);
        let found = Self::ALL.iter().find(|collective| collective.name() == name);
        found.copied().ok_or_else(|| UnknownCollective(text.trim().to_owned()))
    }
}

/// The spelling in which typed names are compared.
pub(crate) fn canonical_name(typed: &str) -> String {
    typed.trim().to_ascii_lowercase().replace('-', "_")
}

/// How freely an algorithm may arrange an operator's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperatorClass {
    /// Any order and bracketing gives the same bits. Also stands for "no operator".
    Exact,
    /// Commutative, but the bits depend on the bracketing, so every rank must use the same.
    Rounding,
    /// Not commutative: operands stay in rank order, bracketed alike on every rank.
    Ordered,
    /// No partial result exists: one step must see every rank's raw value, in rank order.
    Whole,
    /// An exact sum: one step sees every rank's raw value, or else partial results are kept in long accumulators.
    Accumulating,
}

impl OperatorClass {
    /// How many times as long as an element of this size a partial result is.
    pub const fn partial_width(self, element: usize) -> usize {
        match (self, element) {
            // The bits from the least subnormal to 2^24 times the largest value, and a word of flags.
            (Self::Accumulating, ..=4) => 11,
            (Self::Accumulating, _) => 34,
            _ => 1,
        }
    }
}
