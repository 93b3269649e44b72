//! Works out, ahead of a step's run, all that does not depend on timing or on where the buffers are.

use bytemuck::Zeroable;
use fabcoll_algorithms::plan::{Operand, Step, Transfer};

use super::{End, State};
use crate::engine::binding::{Area, Binding, Spot, View};
use crate::engine::header::{Address, Envelope};
use crate::engine::node::{INLINE_BYTES, Letter};
use crate::engine::plan_cache::Program;

/// Where an operand is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Port {
    Contiguous(Spot),
    Scattered,
    /// The rank with this index on the node.
    Node(u16),
    Network,
}

/// What one step has to do in one segment.
#[derive(Clone, Copy)]
pub(super) struct Work {
    /// The length of every operand.
    pub bytes: usize,
    /// How many of the operands are sources.
    pub sources: usize,
    /// The destinations on this node for which the data is too long for a letter.
    pub readers: usize,
    /// An operand that keeps the result until the step is complete.
    pub lasting: Option<Spot>,
    /// Where a lone source can be delivered directly.
    pub direct: Option<Spot>,
    /// A later segment in which the step has no data.
    pub is_void: bool,
    pub receives: bool,
    pub sends: bool,
    /// Whether anything is copied or combined, apart from what letters and the fabric do.
    pub computes: bool,
    /// Whether the result needs a block of its own, for lack of a `lasting` operand.
    pub needs_block: bool,
    pub has_scattered_operand: bool,
    /// Whether the first local destination is output that nothing in the call reads again.
    pub is_final: bool,
}

/// Appends the step's operands to `ends`, sources first.
pub(super) fn resolve(step: &Step, view: View, program: &Program, ends: &mut Vec<End>) -> Work {
    let (bytes, first) = (view.bytes(step.extent()), ends.len());
    ends.extend(step.operands().map(|operand| {
        let (port, envelope) = match operand {
            Operand::Local(spans) => {
                (view.locate(spans).map_or(Port::Scattered, Port::Contiguous), Envelope::zeroed())
            }
            Operand::Peer(transfer) => (
                view.binding.members[transfer.peer as usize].on_node.map_or(Port::Network, Port::Node),
                envelope(step, *transfer, bytes, view, program),
            ),
        };
        End { port, envelope, state: State::Idle, letter: Letter::zeroed() }
    }));
    let (sources, destinations) = ends[first..].split_at(step.sources.len());
    let count = |ends: &[End], wanted: fn(Port) -> bool| ends.iter().filter(|end| wanted(end.port)).count();

    let sends = count(destinations, Port::is_peer);
    let readers = if bytes > INLINE_BYTES { count(destinations, Port::is_on_node) } else { 0 };
    let scatters = count(destinations, Port::is_scattered) > 0;
    let has_scattered_operand = scatters || count(sources, Port::is_scattered) > 0;
    let lone_source = sources.first().filter(|_| sources.len() == 1).map(|end| end.port);
    let kept = lone_source.and_then(Port::spot);
    let stored = destinations.iter().find_map(|end| end.port.spot());
    // Slots are filled in the same pass, but letters, the fabric and unpacking read the finished result.
    let is_read_back = sends > readers || scatters && lone_source.is_none();
    let lasting = kept.or(stored);
    Work {
        bytes,
        sources: sources.len(),
        readers,
        lasting,
        direct: stored.filter(|_| lone_source.is_some()),
        is_void: bytes == 0 && view.segment > 0,
        receives: count(sources, Port::is_peer) > 0,
        sends: sends > 0,
        computes: bytes > 0 && (kept.is_none() || readers > 0 || sends < destinations.len()),
        needs_block: is_read_back && lasting.is_none(),
        has_scattered_operand,
        is_final: stored.is_some_and(|spot| spot.area == Area::Output)
            && step.unblocks.is_empty()
            && !(is_read_back && kept.is_none()),
    }
}

/// Its sequence number is filled in when it is used.
fn envelope(step: &Step, transfer: Transfer, length: usize, view: View, program: &Program) -> Envelope {
    let Binding { members, rank, .. } = view.binding;
    let (me, peer) = (members[*rank], members[transfer.peer as usize]);
    let mut signature = view.binding.signature;
    if program.has_private_counts {
        signature.bytes = view.binding.geometry.whole_bytes(view.scratch, step.extent()) as u64;
    }
    let address = Address::new(me.group, 0, view.segment, transfer.channel);
    Envelope { rank: me.job_rank, peer: peer.job_rank, address, peer_group: peer.group, length, signature }
}

impl Port {
    #[inline]
    pub fn spot(self) -> Option<Spot> {
        if let Self::Contiguous(spot) = self { Some(spot) } else { None }
    }

    fn is_scattered(self) -> bool {
        self == Self::Scattered
    }

    fn is_on_node(self) -> bool {
        matches!(self, Self::Node(_))
    }

    fn is_peer(self) -> bool {
        matches!(self, Self::Node(_) | Self::Network)
    }
}
