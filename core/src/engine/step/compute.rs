//! Computes the result of a step whose sources have all arrived.
//!
//! One pass reads the sources where they lie, in a peer's slot or buffer too, and writes the result to
//! every place that needs it: local destinations, offered buffers, and one slot for the node's other
//! readers.

use fabcoll_algorithms::plan::{Span, Step};

use super::{End, Port, Runner, State, Task};
use crate::Result;
use crate::engine::node::{CACHE_LINE, SHORT_BYTES, Slot, Staging};
use fabcoll_kernels::copy;

/// Where the node's other ranks find a result.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// None has to fetch it.
    Nothing,
    Staged(Slot),
    /// At this offset of this rank's arena.
    Lent(u64),
}

impl Runner<'_> {
    #[inline(always)]
    pub(super) fn compute(
        &mut self,
        step: &Step,
        task: &mut Task,
        sources: &mut [End],
        destinations: &mut [End],
    ) -> Result<Sharing> {
        let bytes = task.work.bytes;
        if task.work.needs_block {
            task.held = Some(self.links.memory.take_work(bytes)?);
        }
        if task.work.has_scattered_operand {
            self.pack(step, task, sources)?;
        }
        self.list_sources(task, sources)?;
        let (sharing, streamed) = self.list_targets(task, destinations)?;
        let (from, to) = (&self.links.sources[..], &self.links.targets[..]);
        // SAFETY: every address has `bytes` behind it that are this step's: blocks by the plan's order,
        // pool blocks and slots because it holds them, and peers' memory until it consumes or sends.
        // A target is either exactly a source or apart from all of them.
        unsafe {
            match (from, &self.binding.reduction) {
                ([_, _, ..], Some(reduction)) => reduction.apply(from, to, bytes, streamed)?,
                _ => copy_to_all(from[0], to, bytes, streamed),
            }
        }
        if task.work.has_scattered_operand {
            self.unpack(step, sources, destinations);
        }
        if task.work.receives {
            self.check_lenders(sources)?;
        }
        Ok(sharing)
    }

    #[inline(always)]
    fn list_sources(&mut self, task: &Task, sources: &[End]) -> Result<()> {
        self.links.sources.clear();
        for end in sources {
            let data = match (end.port, &end.state) {
                (Port::Contiguous(spot), _) => Some(self.place(spot).start.cast_const()),
                (Port::Node(peer), _) => self.links.node.data(peer, &end.letter)?,
                (_, State::Arrived(incoming)) => incoming.data(),
                (_, State::Packed(block)) => Some(block.start.cast_const()),
                _ => task.held.map(|block| block.start.cast_const()),
            };
            let data = data.or_else(|| task.work.direct.map(|spot| self.place(spot).start.cast_const()));
            self.links.sources.push(data.expect("data is placed directly only where its receiver asked"));
        }
        Ok(())
    }

    /// Lists where the result goes, and returns how many of the first are written past the cache.
    #[inline(always)]
    fn list_targets(&mut self, task: &Task, destinations: &mut [End]) -> Result<(Sharing, usize)> {
        self.links.targets.clear();
        for spot in destinations.iter().filter_map(|end| end.port.spot()) {
            self.links.targets.push(self.place(spot).start);
        }
        if let Some(block) = task.held {
            self.links.targets.push(block.start);
        }
        // An output too large for the cache would only be fetched in order to be overwritten.
        let streams_output = self.binding.output.bytes >= self.links.caches.oversized_output
            && task.work.is_final
            && !self.links.sources.contains(&self.links.targets[0].cast_const());
        if task.work.readers == 0 {
            return Ok((Sharing::Nothing, streams_output.into()));
        }
        self.share(task, destinations, streams_output)
    }

    /// Finds each reader on the node the cheapest way to the result.
    #[inline(never)]
    fn share(&mut self, task: &Task, ends: &mut [End], streams_output: bool) -> Result<(Sharing, usize)> {
        let (bytes, is_combined) = (task.work.bytes, task.work.sources > 1);
        let (mut readers, mut streamed) = (task.work.readers, usize::from(streams_output));
        if is_combined && self.makes_offers() {
            for end in &mut *ends {
                let Port::Node(peer) = end.port else { continue };
                end.envelope.address.sequence = self.binding.sequence;
                if let Some(target) = self.links.node.take_offer(peer, &end.envelope)? {
                    let streams = streams_output || self.links.node.is_far(peer);
                    add_target(&mut self.links.targets, &mut streamed, target, streams);
                    end.state = State::Offered;
                    readers -= 1;
                }
            }
        }
        if readers == 0 {
            return Ok((Sharing::Nothing, streamed));
        }
        let is_far = |end: &End| matches!(end.port, Port::Node(peer) if self.links.node.is_far(peer));
        let is_streamed = bytes >= SHORT_BYTES && ends.iter().any(is_far);
        // The next call would have to overwrite a result that a far peer has read.
        if let Some(offset) = task.work.lasting.and_then(|spot| self.shared_offset(spot, bytes))
            && !(is_combined && is_streamed)
        {
            return Ok((Sharing::Lent(offset), 0));
        }
        let links = &mut *self.links;
        let skew = if streamed > 0 { links.targets[0].addr() % CACHE_LINE } else { 0 };
        let slot =
            links.node.stage(Staging { bytes, readers, skew, is_streamed }, &mut links.memory.arena)?;
        links.counters.staged_bytes += bytes as u64;
        add_target(&mut links.targets, &mut streamed, slot.start, is_streamed);
        Ok((Sharing::Staged(slot), streamed))
    }

    /// Copies each scattered source into a block. A lone source is the result, and may go straight there.
    #[inline(never)]
    fn pack(&mut self, step: &Step, task: &Task, sources: &mut [End]) -> Result<()> {
        for (operand, end) in step.sources.iter().zip(sources) {
            let Some(spans) = operand.local().filter(|_| end.port == Port::Scattered) else { continue };
            let block = match task.held.filter(|_| task.work.sources == 1) {
                Some(held) => held,
                None => {
                    let block = self.links.memory.take_work(task.work.bytes)?;
                    end.state = State::Packed(block);
                    block
                }
            };
            // SAFETY: this step reads `spans`, and holds the block, which is as long as they are.
            self.for_each_run(spans, |run, at, bytes| unsafe {
                block.start.add(at).copy_from_nonoverlapping(run, bytes);
            });
        }
        Ok(())
    }

    /// Copies the result to each scattered destination, and frees the packed sources.
    #[inline(never)]
    fn unpack(&mut self, step: &Step, sources: &mut [End], destinations: &[End]) {
        let result = match self.links.sources[..] {
            [lone] => lone,
            _ => self.links.targets[0].cast_const(),
        };
        for (operand, end) in step.destinations.iter().zip(destinations) {
            let Some(spans) = operand.local().filter(|_| end.port == Port::Scattered) else { continue };
            // SAFETY: this step writes `spans`, and a scattered operand is never read where it lies.
            self.for_each_run(spans, |run, at, bytes| unsafe {
                run.copy_from_nonoverlapping(result.add(at), bytes);
            });
        }
        for end in sources {
            if let State::Packed(block) = end.state {
                self.links.memory.work.give_back(block);
                end.state = State::Idle;
            }
        }
    }

    /// Visits the start of each run of `spans`, its offset when they are packed, and its length.
    fn for_each_run(&self, spans: &[Span], mut visit: impl FnMut(*mut u8, usize, usize)) {
        let mut at = 0;
        self.view().for_each_run(spans, |spot, bytes| {
            visit(self.place(spot).start, at, bytes);
            at += bytes;
        });
    }
}

/// The `streamed` targets come first. Only whole lines can be streamed, so they must start alike within one.
#[inline(always)]
fn add_target(targets: &mut Vec<*mut u8>, streamed: &mut usize, target: *mut u8, streams: bool) {
    if streams && (*streamed == 0 || target.addr() % CACHE_LINE == targets[0].addr() % CACHE_LINE) {
        targets.insert(*streamed, target);
        *streamed += 1;
    } else {
        targets.push(target);
    }
}

/// # Safety
/// Every address has `bytes` behind it, and each target is the source or apart from it.
#[inline(always)]
unsafe fn copy_to_all(source: *const u8, targets: &[*mut u8], bytes: usize, streamed: usize) {
    for (index, &target) in targets.iter().enumerate().filter(|(_, target)| target.cast_const() != source) {
        // SAFETY: the caller's promise.
        unsafe { copy(source, target, bytes, index < streamed) };
    }
}
