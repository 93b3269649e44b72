//! Waits for a step's peer sources, and lets go of them once they have been read.

use super::{End, Port, Runner, State, Task, Work};
use crate::Result;
use crate::engine::network::Incoming;

impl Runner<'_> {
    /// Advances every peer source, and says whether all have arrived.
    #[inline(always)]
    pub(super) fn gather(&mut self, work: &Work, sources: &mut [End]) -> Result<bool> {
        let mut arrived = true;
        for end in sources {
            arrived &= match (end.port, &end.state) {
                (Port::Node(peer), State::Idle | State::Expected) => {
                    self.gather_from_node(work, peer, end)?
                }
                (Port::Network, State::Idle | State::Incoming(_)) => self.gather_from_network(work, end)?,
                _ => true,
            };
        }
        Ok(arrived)
    }

    /// Whether senders may write into this call's output. Only one that is computing the data gains by that.
    #[inline(always)]
    pub fn makes_offers(&self) -> bool {
        self.binding.output.shared_at.is_some() && self.binding.reduction.is_some()
    }

    /// Makes a step's offer ahead of its first turn, by which the sender may have begun.
    pub fn offer_early(&mut self, task: &Task, ends: &mut [End]) {
        if let Port::Node(peer) = ends[0].port
            && task.work.direct.is_some()
            && !task.work.is_void
        {
            self.expect(&task.work, peer, &mut ends[0]);
        }
    }

    #[inline(always)]
    fn expect(&mut self, work: &Work, peer: u16, end: &mut End) {
        (end.envelope.address.sequence, end.state) = (self.binding.sequence, State::Expected);
        if self.makes_offers()
            && let Some(offset) = work.direct.and_then(|spot| self.shared_offset(spot, work.bytes))
        {
            self.links.node.offer(peer, &end.envelope, offset);
        }
    }

    #[inline(always)]
    fn gather_from_node(&mut self, work: &Work, peer: u16, end: &mut End) -> Result<bool> {
        if let State::Idle = end.state {
            self.expect(work, peer, end);
        }
        let received = self.links.node.receive(peer, &end.envelope, &mut end.letter)?;
        if received {
            end.state = State::Received;
        }
        self.links.counters.shared_memory_receives += u64::from(received);
        Ok(received)
    }

    #[inline(never)]
    fn gather_from_network(&mut self, work: &Work, end: &mut End) -> Result<bool> {
        let mut incoming: Incoming = match end.state {
            State::Incoming(incoming) => incoming,
            _ => {
                end.envelope.address.sequence = self.binding.sequence;
                let is_long = !self.links.fabric().0.is_short(work.bytes);
                let destination = match work.direct.filter(|_| is_long) {
                    Some(spot) => self.reach(self.place(spot), work.bytes, true)?,
                    None => None,
                };
                let (network, memory, _) = self.links.fabric();
                // SAFETY: the destination is this step's to write, and the step lasts until the data has
                // arrived or the engine has failed, which closes the link.
                unsafe { network.receive(&end.envelope, destination, memory)? }
            }
        };
        let (network, memory, counters) = self.links.fabric();
        let arrived = network.advance_receive(&mut incoming, &end.envelope, memory)?;
        if arrived && incoming.data().is_some() {
            counters.staged_bytes += work.bytes as u64;
        }
        end.state = if arrived { State::Arrived(incoming) } else { State::Incoming(incoming) };
        Ok(arrived)
    }

    /// Comes between reading the sources and sending the result, so that no peer accepts a spoilt one.
    #[inline(always)]
    pub(super) fn check_lenders(&self, sources: &[End]) -> Result<()> {
        sources.iter().try_for_each(|end| match end.port {
            Port::Node(peer) => self.links.node.check_lender(peer, &end.letter),
            _ => Ok(()),
        })
    }

    /// Tells the senders that their data has been read, and says whether a receipt has yet to leave.
    #[inline(always)]
    pub(super) fn consume(&mut self, sources: &mut [End]) -> Result<bool> {
        let mut is_open = false;
        for end in sources {
            match (end.port, &end.state) {
                (Port::Node(peer), _) => {
                    end.state = State::Idle;
                    self.links.node.consume(peer, &end.letter);
                }
                (Port::Network, &State::Arrived(incoming)) => {
                    let (network, memory, _) = self.links.fabric();
                    let receipt = network.consume(incoming, &end.envelope, memory)?;
                    is_open |= receipt.is_some();
                    end.state = receipt.map_or(State::Idle, State::Outgoing);
                }
                _ => {}
            }
        }
        Ok(is_open)
    }
}
