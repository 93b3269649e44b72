//! Transfers between the ranks of one node.
//!
//! Each is announced by a packet in the pair's mailbox. The data is inside the packet, in a slot, in a
//! buffer that the sender lends, or already in a shared buffer that the receiver offered. Sending never waits.

mod distance;
mod mailbox;
mod offers;
mod outbox;
mod packet;
mod policy;
mod postbox;
mod race;
mod receive;
mod ring;
mod send;
mod share;
mod single_copy;
mod slots;
mod trade;

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{Ordering, fence};

use fabcoll_base::system::memory_file::FileName;
use fabcoll_base::{Error, ErrorKind, Result};
use slab::Slab;

use self::mailbox::Reader;
use self::offers::Offers;
use self::outbox::Outbox;
pub(crate) use self::packet::INLINE_BYTES;
use self::packet::Packet;
pub use self::policy::Policy;
use self::postbox::{PeerArena, Postbox};
use self::race::Race;
use self::receive::Receive;
use self::send::{Buffered, OpenSend};
pub(crate) use self::share::Sharing;
pub(crate) use self::slots::SHORT_BYTES;
pub use self::slots::SlotKind;
use self::slots::Slots;
use self::trade::Trades;
use crate::USUAL_ENTRIES;
use crate::context::{Awaited, Context, Traffic};
use crate::envelope::Label;
use crate::matching::Matcher;
use crate::memory::{Arena, Memory};

/// Below this a copy through a slot is quicker than waiting for a peer to reach into a shared buffer.
pub(crate) const WORTH_SHARING: usize = 2 << 10;
/// On a node with more ranks than this, most pairs never exchange a packet.
const WARM_MAILBOXES: usize = 16;
/// How many of a peer's open sends one poll looks at.
const ACKS_IN_POLL: usize = 16;

/// This rank's connections to the ranks of its node, which are numbered from 0 in job order.
pub struct Node {
    index: usize,
    postbox: Postbox,
    neighbours: Vec<Neighbour>,
    /// The neighbours that a receive or a send may be waiting for.
    watched: Vec<u16>,
    receives: Slab<Receive>,
    matcher: Matcher<Packet>,
    slots: Slots,
    buffered: Vec<Buffered>,
    trades: Trades,
    credits: u32,
    policy: Policy,
    race: Race,
}

struct Neighbour {
    job_rank: u32,
    is_watched: bool,
    /// How many receives wait for its packets.
    expected: u32,
    open_sends: VecDeque<OpenSend>,
    postbox: Postbox,
    reader: Reader,
    outbox: Outbox,
    arena: PeerArena,
    offers: Offers,
    /// How many slots it has lately sent to this rank alone, and had none back for.
    unanswered: u8,
    /// Whether it has failed to read this process's memory.
    has_refused: bool,
    /// Its process id, once that is known to mean the same here.
    process: Option<u32>,
}

impl Node {
    /// Makes the arena of a rank on a node of so many.
    pub fn new_arena(ranks: usize) -> io::Result<Arena> {
        Arena::new(Postbox::bytes(ranks))
    }

    /// `ranks` has the job rank and arena of everyone on the node, and this rank is at `index`.
    pub fn open(
        arena: &Arena,
        index: usize,
        ranks: &[(usize, FileName)],
        credits: usize,
        policy: Policy,
    ) -> Result<Self> {
        let open = |&(rank, name): &(usize, FileName)| {
            let (arena, postbox) =
                PeerArena::open(name, ranks.len()).map_err(|cause| unmappable(rank as u32, cause))?;
            Ok(Neighbour {
                job_rank: rank as u32,
                is_watched: false,
                expected: 0,
                open_sends: VecDeque::new(),
                postbox,
                reader: Reader::default(),
                outbox: Outbox::default(),
                arena,
                offers: Offers::default(),
                unanswered: 0,
                has_refused: false,
                process: None,
            })
        };
        let postbox = Postbox::map(arena.file(), ranks.len());
        let postbox = postbox.map_err(|cause| Error::system("make shared memory", cause))?;
        single_copy::introduce(postbox.owner());
        Ok(Self {
            index,
            postbox,
            neighbours: ranks.iter().map(open).collect::<Result<_>>()?,
            watched: Vec::new(),
            receives: Slab::new(),
            matcher: Matcher::default(),
            slots: Slots::new(policy.ring_bytes),
            buffered: Vec::with_capacity(USUAL_ENTRIES),
            trades: Trades::new(),
            credits: credits as u32,
            race: Race::new(policy.ring_bytes),
            policy,
        })
    }

    /// Touches the pages that the first sends would otherwise wait for.
    pub(crate) fn warm_up(&mut self, memory: &mut Memory) -> Result<()> {
        if self.neighbours.len() <= WARM_MAILBOXES {
            for index in (0..self.neighbours.len()).filter(|index| *index != self.index) {
                self.postbox.warm_up(index);
                self.neighbours[index].postbox.warm_up(self.index);
            }
        }
        if self.neighbours.len() > 1 { self.slots.warm_up(memory) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn streams(&self, output_bytes: usize) -> bool {
        output_bytes >= self.policy.oversized_output
    }

    #[inline]
    fn watch(&mut self, peer: u16) {
        if !std::mem::replace(&mut self.neighbours[peer as usize].is_watched, true) {
            self.watched.push(peer);
        }
    }

    /// Looks at the neighbours that something waits for, and says whether anything happened.
    #[inline(always)]
    pub(crate) fn poll(&mut self, context: &mut Context) -> Result<bool> {
        let (mut turn, mut moved) = (0, false);
        while let Some(&peer) = self.watched.get(turn) {
            // It reads no further than it must: looking at the next cell would take that from its writer.
            while self.neighbours[peer as usize].expected > 0 && self.take_packet(context, peer)? {
                moved = true;
            }
            if !self.neighbours[peer as usize].open_sends.is_empty() {
                moved |= self.collect_acks(context, peer, ACKS_IN_POLL)?;
            }
            let neighbour = &mut self.neighbours[peer as usize];
            neighbour.is_watched = neighbour.expected > 0 || !neighbour.open_sends.is_empty();
            if neighbour.is_watched {
                turn += 1;
            } else {
                self.watched.swap_remove(turn);
            }
        }
        Ok(moved)
    }

    pub(crate) fn sweep(&mut self, context: &mut Context) -> Result<()> {
        for peer in 0..self.neighbours.len() as u16 {
            while self.take_packet(context, peer)? {}
            self.collect_acks(context, peer, usize::MAX)?;
        }
        Ok(())
    }

    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = (u32, Label)> {
        self.matcher.unexpected.iter().map(|(from, packet)| (from.peer, packet.header.label))
    }

    pub(crate) fn awaited(&self) -> impl Iterator<Item = Awaited> {
        let watched = self.watched.iter().map(|&peer| &self.neighbours[peer as usize]);
        let sends = watched.flat_map(|peer| peer.open_sends.iter().map(|send| (send.waker, peer.job_rank)));
        self.receives
            .iter()
            .filter_map(|(_, receive)| receive.awaited())
            .chain(sends)
            .map(|(waker, peer)| Awaited { waker, peer, needs_word: true })
    }

    pub(crate) fn traffic(&self, peer: u16) -> Traffic {
        let Neighbour { outbox, reader, .. } = &self.neighbours[peer as usize];
        Traffic { sent: outbox.sent(), received: reader.taken() as u32 }
    }

    /// Withdraws this rank's word for the memory it has lent.
    pub(crate) fn abort(&self) {
        self.postbox.owner().aborted.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }
}

impl Neighbour {
    /// Follows the read of memory that it lent. A lender that fails gets its buffer back at once, and may
    /// have changed it meanwhile.
    #[inline]
    fn check_lender(&self) -> Result<()> {
        fence(Ordering::Acquire);
        let has_aborted = self.postbox.owner().aborted.load(Ordering::Relaxed);
        if has_aborted { Err(Error::peer_failed(self.job_rank as usize)) } else { Ok(()) }
    }

    /// So many bytes of its arena.
    #[inline]
    fn locate(&mut self, offset: u64, bytes: usize) -> Result<crate::Span> {
        self.arena.locate(offset, bytes).map_err(|cause| unmappable(self.job_rank, cause))
    }
}

#[cold]
fn unmappable(rank: u32, cause: io::Error) -> Error {
    let message = format!(
        "cannot map the shared memory of rank {rank}: {cause}; if ranks may not open each other's files in \
         /proc, give each its own FABCOLL_NODE"
    );
    Error::new(ErrorKind::System, message).blaming(rank as usize)
}
