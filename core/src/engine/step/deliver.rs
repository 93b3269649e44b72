//! Sends a step's result to its peer destinations, and sees the sends through.

use super::compute::Sharing;
use super::{End, Port, Runner, State, Task};
use crate::Result;
use crate::engine::memory::{Home, Place};
use crate::engine::node::Payload;

impl Runner<'_> {
    /// Begins every send, and says whether any is not complete yet.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        task: &mut Task,
        destinations: &mut [End],
        sharing: Sharing,
    ) -> Result<bool> {
        let mut is_open = false;
        for end in destinations {
            end.envelope.address.sequence = self.binding.sequence;
            is_open |= match end.port {
                Port::Node(peer) => self.send_to_node(task, peer, end, sharing)?,
                Port::Network => self.send_to_network(task, end).map(|()| true)?,
                Port::Contiguous(_) | Port::Scattered => false,
            };
        }
        if let Sharing::Staged(_) = sharing {
            self.links.node.expect_another_slot(task.work.bytes);
        }
        Ok(is_open)
    }

    #[inline(always)]
    fn send_to_node(&mut self, task: &Task, peer: u16, end: &mut End, sharing: Sharing) -> Result<bool> {
        let bytes = task.work.bytes;
        let payload = match (&end.state, sharing) {
            (State::Offered, _) => Payload::Placed,
            (_, Sharing::Staged(slot)) => Payload::Staged(slot),
            (_, Sharing::Lent(offset)) => Payload::Lent(offset),
            // SAFETY: the result has been computed, and nothing else writes it during this step.
            _ => Payload::Inline(unsafe { std::slice::from_raw_parts(self.result(task).start, bytes) }),
        };
        let pending = self.links.node.send(peer, &end.envelope, payload)?;
        self.links.counters.shared_memory_bytes += bytes as u64;
        end.state = pending.map_or(State::Idle, State::Pending);
        Ok(pending.is_some())
    }

    #[inline(never)]
    fn send_to_network(&mut self, task: &mut Task, end: &mut End) -> Result<()> {
        let (bytes, result) = (task.work.bytes, self.result(task));
        let (network, memory, counters) = self.links.fabric();
        if network.is_short(bytes) {
            counters.tagged_bytes += bytes as u64;
            counters.staged_bytes += bytes as u64;
            // SAFETY: the result has been computed, and nothing else writes it during this step.
            let data = unsafe { std::slice::from_raw_parts(result.start, bytes) };
            end.state = State::Outgoing(network.send_short(&end.envelope, data, memory)?);
            return Ok(());
        }
        let Some(from) = self.reach(result, bytes, false)? else {
            // The caller's buffer is not registered, but the pool always can be.
            let staged = task.held.insert(self.links.memory.take_work(bytes)?);
            // SAFETY: as above, and the fresh block is `bytes` long.
            unsafe { staged.start.copy_from_nonoverlapping(result.start, bytes) };
            self.links.counters.staged_bytes += bytes as u64;
            return self.send_to_network(task, end);
        };
        let (network, memory, _) = self.links.fabric();
        // SAFETY: the place lasts until the step is complete, and a failure closes the link.
        end.state = State::Outgoing(unsafe { network.send_long(&end.envelope, from, memory)? });
        self.links.holds_long_data = true;
        Ok(())
    }

    /// The place that keeps the result until the step is complete. Only an empty result may have none.
    #[inline(always)]
    fn result(&self, task: &Task) -> Place {
        match (task.held, task.work.lasting) {
            (Some(block), _) => Place::of(block),
            (None, Some(spot)) => self.place(spot),
            (None, None) => Place { start: std::ptr::dangling_mut(), home: Home::Output },
        }
    }

    /// Advances what a step has sent and, once all of it is complete, frees what the step holds.
    #[inline(never)]
    pub(super) fn see_through(&mut self, task: &mut Task, ends: &mut [End]) -> Result<bool> {
        let mut complete = true;
        for end in ends {
            let done = match &mut end.state {
                State::Pending(pending) => self.links.node.is_complete(*pending),
                State::Outgoing(outgoing) => {
                    let (network, memory, counters) = self.links.fabric();
                    network.advance_send(outgoing, &end.envelope, memory, counters)?
                }
                _ => continue,
            };
            complete &= done;
            if done {
                end.state = State::Idle;
            }
        }
        if let Some(block) = task.held.take_if(|_| complete) {
            self.links.memory.work.give_back(block);
        }
        task.has_fired = !complete;
        Ok(complete)
    }
}
