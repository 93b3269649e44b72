//! One rank's part in a bare exchange inside a node, by each route.

use std::fmt;

use anyhow::Result;
use fabcoll::raw::Reduction;
use fabcoll_kernels::{copy, idle_for};
use nix::unistd::Pid;

use super::lane::{Lane, Slots};
use super::single_copy::read_process;

/// How data gets from one rank to the other.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Behind its flag. In an exchange, the first look for the peer's comes after a `delay` of so many ticks.
    Cell { warms_next: bool, pauses: bool, delay: u64 },
    /// Through slots that the flag points to.
    Slots(Slots),
    /// Out of the peer's process, by the kernel.
    SingleCopy { process: Pid, source: usize },
    /// Out of the peer's shared input, and into its shared output.
    Mapped { source: *const u8, output: *mut u8 },
}

#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub route: Route,
    /// The bytes that are moved and then worked on at once.
    pub segment: usize,
    /// Whether each rank of an allreduce reduces half of every segment, and both get that half.
    pub by_halves: bool,
    /// Whether the output is written past the cache.
    pub streams: bool,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let segment = self.segment;
        match self.route {
            Route::Cell { .. } => write!(f, "behind the flag"),
            Route::Slots(Slots::Traded) => write!(f, "traded slots of {segment} B"),
            Route::Slots(Slots::Own { count, are_streamed }) => {
                write!(f, "{count} {} slots of {segment} B", if are_streamed { "streamed" } else { "cached" })
            }
            Route::SingleCopy { .. } => write!(f, "single copy"),
            Route::Mapped { .. } => write!(f, "shared buffers"),
        }?;
        f.write_str(if self.by_halves { ", by halves" } else { "" })?;
        f.write_str(if self.streams { ", streamed output" } else { "" })
    }
}

/// What a rank sends, and what it makes of what it receives.
#[derive(Clone)]
pub struct Exchange {
    pub rank: usize,
    pub outgoing: Part,
    pub incoming: Part,
    /// From where to where as many bytes as go out are also copied within the rank.
    pub own_block: Option<(*const u8, *mut u8)>,
    /// Combines what goes out with what comes in.
    pub reduction: Option<Reduction>,
    pub is_one_way: bool,
}

#[derive(Clone, Copy)]
pub struct Part {
    pub start: *mut u8,
    pub bytes: usize,
}

impl Part {
    /// Up to `most` bytes from `offset` on.
    #[inline]
    fn cut(self, offset: usize, most: usize) -> Self {
        Self { start: self.start.wrapping_add(offset), bytes: self.bytes.saturating_sub(offset).min(most) }
    }

    /// # Safety
    /// It is valid, and no longer than a `segment`. The next of the `slots` is free.
    #[inline]
    unsafe fn send(self, lane: &mut Lane, slots: Slots, segment: usize) {
        let slot = lane.slot_room(slots, segment, self.start);
        // SAFETY: the caller's promise.
        unsafe { copy(self.start, slot, self.bytes, slots.are_streamed()) };
        lane.post_slot(slot);
    }
}

impl Exchange {
    /// # Safety
    /// Both ranks take the same way after a barrier. Its addresses and the parts are valid, and nothing else uses them.
    #[inline]
    pub unsafe fn run(&self, lane: &mut Lane, way: Way) -> Result<()> {
        lane.begin_call();
        // SAFETY: the caller's promise.
        unsafe {
            match way.route {
                Route::Cell { warms_next, pauses, delay } => {
                    self.through_cell(lane, warms_next, pauses, delay)
                }
                Route::Slots(slots) => self.segments(way).try_for_each(|at| match way.by_halves {
                    true => self.halves_through_slots(lane, way, at, slots),
                    false => self.through_slot(lane, way, at, slots),
                }),
                Route::SingleCopy { process, source } => {
                    lane.meet()?;
                    self.segments(way).try_for_each(|at| self.by_single_copy(way, at, process, source))?;
                    lane.meet()
                }
                Route::Mapped { source, output } => {
                    lane.meet()?;
                    self.segments(way).try_for_each(|at| self.mapped(way, at, source, output))?;
                    lane.meet()
                }
            }
        }
    }

    #[inline]
    fn segments(&self, way: Way) -> impl Iterator<Item = usize> {
        (0..self.outgoing.bytes.max(self.incoming.bytes)).step_by(way.segment)
    }

    #[inline]
    unsafe fn through_cell(&self, lane: &mut Lane, warms_next: bool, pauses: bool, delay: u64) -> Result<()> {
        let Self { outgoing, incoming, .. } = *self;
        // SAFETY: the promise of `run`, and a cell has room for what takes this route.
        unsafe {
            if outgoing.bytes > 0 {
                copy(outgoing.start, lane.cell_room(outgoing.bytes), outgoing.bytes, false);
                lane.post();
                if warms_next {
                    lane.warm_next(outgoing.bytes);
                }
                self.copy_own(0, outgoing.bytes, false);
                if delay > 0 {
                    idle_for(delay);
                }
            }
            if incoming.bytes > 0 {
                self.take(lane.receive(incoming.bytes, pauses)?, 0, incoming.bytes, false)?;
            }
        }
        Ok(())
    }

    unsafe fn through_slot(&self, lane: &mut Lane, way: Way, at: usize, slots: Slots) -> Result<()> {
        // SAFETY: the promise of `run`, and a slot has room for a segment.
        unsafe {
            if !self.is_one_way || self.outgoing.bytes > 0 {
                if let (true, Slots::Own { count, .. }) = (self.is_one_way, slots) {
                    lane.wait_for_room(count)?;
                }
                self.outgoing.cut(at, way.segment).send(lane, slots, way.segment);
                self.copy_own(at, way.segment, way.streams);
            }
            if !self.is_one_way || self.incoming.bytes > 0 {
                self.take(lane.receive_slot(slots)?, at, way.segment, way.streams)?;
                if self.is_one_way {
                    lane.give_room();
                }
            }
        }
        Ok(())
    }

    unsafe fn halves_through_slots(&self, lane: &mut Lane, way: Way, at: usize, slots: Slots) -> Result<()> {
        let [(own_at, own_bytes), (their_at, their_bytes)] = self.halves(way, at);
        let (input, output) = (self.outgoing.start, self.incoming.start);
        // SAFETY: the promise of `run`, and a slot has room for a segment. A traded one is reduced in place.
        unsafe {
            self.outgoing.cut(their_at, their_bytes).send(lane, slots, way.segment);
            let theirs = lane.receive_slot(slots)?;
            let (answer, kept) = (lane.slot_room(slots, way.segment, theirs), output.add(own_at));
            let targets = if slots.are_streamed() { [answer, kept] } else { [kept, answer] };
            let streamed = usize::from(slots.are_streamed()) + usize::from(way.streams);
            self.reduce([input.add(own_at), theirs], &targets, own_bytes, streamed)?;
            lane.post_slot(answer);
            copy(lane.receive_slot(slots)?, output.add(their_at), their_bytes, way.streams);
        }
        Ok(())
    }

    unsafe fn by_single_copy(&self, way: Way, at: usize, process: Pid, source: usize) -> Result<()> {
        let into = self.incoming.cut(at, way.segment);
        // SAFETY: the promise of `run`.
        unsafe {
            self.copy_own(at, way.segment, way.streams);
            if into.bytes > 0 {
                read_process(process, source + at, std::slice::from_raw_parts_mut(into.start, into.bytes))?;
                self.reduce(
                    [self.outgoing.start.wrapping_add(at), into.start],
                    &[into.start],
                    into.bytes,
                    0,
                )?;
            }
        }
        Ok(())
    }

    unsafe fn mapped(&self, way: Way, at: usize, source: *const u8, output: *mut u8) -> Result<()> {
        // SAFETY: the promise of `run`. The ranks' halves are disjoint.
        unsafe {
            if !way.by_halves {
                self.copy_own(at, way.segment, way.streams);
                return self.take(source.wrapping_add(at), at, way.segment, way.streams);
            }
            let [(at, bytes), _] = self.halves(way, at);
            let targets = [output.add(at), self.incoming.start.add(at)];
            self.reduce(
                [self.outgoing.start.add(at), source.add(at)],
                &targets,
                bytes,
                2 * usize::from(way.streams),
            )
        }
    }

    /// The offset and length of this rank's half of a segment, and of its peer's.
    fn halves(&self, way: Way, at: usize) -> [(usize, usize); 2] {
        let bytes = self.outgoing.cut(at, way.segment).bytes;
        // Whole cache lines hold whole elements.
        let lower = bytes / 128 * 64;
        let halves = [(at, lower), (at + lower, bytes - lower)];
        [halves[self.rank], halves[1 - self.rank]]
    }

    #[inline]
    unsafe fn copy_own(&self, at: usize, most: usize, streams: bool) {
        if let Some((from, to)) = self.own_block.filter(|_| at < self.outgoing.bytes) {
            // SAFETY: the promise of `run`.
            unsafe { copy(from.add(at), to.add(at), self.outgoing.cut(at, most).bytes, streams) }
        }
    }

    /// Makes a segment of the output from the peer's data.
    #[inline]
    unsafe fn take(&self, theirs: *const u8, at: usize, most: usize, streams: bool) -> Result<()> {
        let Part { start, bytes } = self.incoming.cut(at, most);
        // SAFETY: the promise of `run`.
        unsafe {
            if self.reduction.is_some() {
                return self.reduce([self.outgoing.start.add(at), theirs], &[start], bytes, streams.into());
            }
            if bytes > 0 {
                copy(theirs, start, bytes, streams);
            }
        }
        Ok(())
    }

    /// Does nothing unless the collective reduces.
    #[inline]
    unsafe fn reduce(
        &self,
        sources: [*const u8; 2],
        targets: &[*mut u8],
        bytes: usize,
        streamed: usize,
    ) -> Result<()> {
        // SAFETY: the promise of `run`.
        let apply = |reduction: &Reduction| unsafe { reduction.apply(&sources, targets, bytes, streamed) };
        Ok(self.reduction.as_ref().map_or(Ok(()), apply)?)
    }
}
