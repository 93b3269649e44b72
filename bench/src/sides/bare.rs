//! The bare exchange: a collective of two ranks straight through libfabric's tagged messages, with no
//! header, no checks and no flow control. It is the floor for any library that uses those messages.
//!
//! Short messages are injected, and long ones go from buffer to buffer. Connecting and registering
//! happen before the clock starts. Which way of cutting the data is fastest depends on the provider
//! and the size, so every plausible one is offered.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use fabcoll::Collective;
use fabcoll::fabric::{Access, Completion, Domain, Endpoint, Peer, Posting, Provider, Region, Request};
use fabcoll::raw::{self, Reduction};

use crate::job::Job;
use crate::method::{Buffer, Buffers, Contender, Shape};

const SEGMENTS: [usize; 3] = [128 << 10, 256 << 10, 512 << 10];
/// Beyond this many injected messages, one long message is surely faster.
const LONGEST_TRAIN: usize = 16;
/// A shorter allreduce cannot win back a second exchange by reducing less.
const HALVES_FROM: usize = 4 << 10;

/// The tokens 0 and 1 count the receives of even and odd segments, and this one all else.
const AWAITED_LAST: usize = 2;
const ORIGINAL: u64 = 0;
const REDUCED: u64 = 1;

/// An endpoint of its own, on the provider and adapter that the job uses.
pub struct Link<'a> {
    job: &'a Job,
    endpoint: Endpoint,
    peer: Peer,
    max_inject: usize,
    is_crowded: bool,
    /// The operations in flight, by token.
    open: [usize; 3],
}

impl<'a> Link<'a> {
    /// `None` unless the job is two nodes of one rank.
    pub fn open(job: &'a Job) -> Result<Option<RefCell<Self>>> {
        if job.ranks_per_node() != [1, 1] {
            return Ok(None);
        }
        let mut request = Request::default();
        request.provider = raw::provider(&job.world).map(String::from);
        request.iface.clone_from(&job.config.iface);
        request.address = raw::address(&job.world);
        request.peers = job.size();
        let mut endpoint = Endpoint::open(Domain::open(Provider::choose(&request)?)?, job.size())?;
        let names = job.allgather(&endpoint.name().to_vec())?;
        let peer = endpoint.add_peer(&names[1 - job.rank()])?;
        let max_inject = endpoint.provider().limits().max_inject;
        // No rank may send before its peer knows it.
        job.barrier()?;
        Ok(Some(RefCell::new(Self {
            job,
            endpoint,
            peer,
            max_inject,
            is_crowded: job.is_crowded(),
            open: [0; 3],
        })))
    }

    #[inline]
    fn poll(&mut self) -> Result<()> {
        self.endpoint.poll(|completion| {
            if let Completion::Done { token, .. } = completion {
                self.open[token as usize] -= 1;
            }
        })?;
        if self.is_crowded {
            std::thread::yield_now();
        }
        self.job.check_peers()
    }

    #[inline]
    fn post(
        &mut self,
        mut post: impl FnMut(&mut Endpoint) -> fabcoll::fabric::Result<Posting>,
    ) -> Result<()> {
        while post(&mut self.endpoint)? == Posting::Later {
            self.poll()?;
        }
        Ok(())
    }

    #[inline]
    fn wait(&mut self, token: usize) -> Result<()> {
        while self.open[token] > 0 {
            self.poll()?;
        }
        Ok(())
    }
}

/// The buffers' regions, for as long as any way needs them. An empty buffer has none.
struct Regions<'a, 'job> {
    link: &'a RefCell<Link<'job>>,
    input: Option<Region>,
    output: Option<Region>,
}

impl Drop for Regions<'_, '_> {
    fn drop(&mut self) {
        for region in [self.input, self.output].into_iter().flatten() {
            // It fails only after a failed call, which ends the run.
            let _ = self.link.borrow_mut().endpoint.deregister(region);
        }
    }
}

/// One way to cut the data.
#[derive(Clone, Copy)]
struct Way {
    /// The bytes that are exchanged and then worked on at once.
    segment: usize,
    /// The most bytes in one message.
    message: usize,
    /// Whether each rank reduces half of the vector and sends that half back.
    by_halves: bool,
}

/// One rank's part of the collective, in bytes of its buffers.
struct Exchange {
    way: Way,
    /// In the input; at the root of a broadcast, in the output.
    outgoing: Range<usize>,
    incoming: Range<usize>,
    work: Work,
}

enum Work {
    None,
    /// Copies the outgoing bytes to this part of the output.
    Copy(Range<usize>),
    /// Combines the incoming bytes with the same ones of the input.
    Reduce(Reduction),
}

/// Every way to make the call; none if it has no bare form, or if a rank cannot register its buffers.
/// Both ranks call this together.
///
/// # Safety
/// The contenders are called on `buffers` alone, and are dropped before them.
pub unsafe fn ways<'a>(
    link: &'a RefCell<Link>,
    shape: &Shape,
    reduction: &Reduction,
    buffers: &Buffers,
) -> Result<Vec<Contender<'a>>> {
    use Collective::*;
    let (job, collective, bytes) = (link.borrow().job, shape.case.collective, shape.case.bytes());
    if bytes == 0 || !matches!(collective, Allreduce | Bcast | Allgather | Allgatherv) {
        return Ok(Vec::new());
    }
    let [input, output] = [&buffers.input, &buffers.output].map(|buffer| {
        // SAFETY: the caller keeps the buffers, and an exchange ends before its call returns.
        let register =
            || unsafe { link.borrow_mut().endpoint.register(buffer.start(), buffer.len(), Access::Local) };
        (!buffer.is_empty()).then(register).transpose()
    });
    let is_registered = input.is_ok() && output.is_ok();
    let regions = Rc::new(Regions { link, input: input.unwrap_or(None), output: output.unwrap_or(None) });
    if job.allgather(&is_registered)?.contains(&false) {
        return Ok(Vec::new());
    }

    let limits = link.borrow().endpoint.provider().limits();
    let mut cuts = vec![(bytes, limits.max_message)];
    cuts.extend(
        SEGMENTS.into_iter().filter(|&segment| segment < bytes).map(|segment| (segment, limits.max_message)),
    );
    if (limits.max_inject + 1..=LONGEST_TRAIN * limits.max_inject).contains(&bytes) {
        cuts.push((bytes, limits.max_inject));
    }
    let halvings: &[bool] =
        if collective == Allreduce && bytes >= HALVES_FROM { &[false, true] } else { &[false] };
    let ways = halvings.iter().flat_map(|&by_halves| {
        cuts.iter().map(move |&(segment, message)| Way { segment, message, by_halves })
    });
    Ok(Vec::from_iter(ways.map(|way| {
        let (exchange, regions) = (Exchange::new(way, shape, job.rank(), reduction), regions.clone());
        let call = move |buffers: &mut Buffers| exchange.run(&mut link.borrow_mut(), &regions, buffers);
        Contender {
            progress: Some(Box::new(|| link.borrow_mut().poll())),
            ..Contender::new("bare exchange", call)
        }
    })))
}

impl Exchange {
    fn new(way: Way, shape: &Shape, rank: usize, reduction: &Reduction) -> Self {
        let (element, all) = (reduction.element_size(), 0..shape.case.bytes());
        let in_bytes = |elements: Range<usize>| elements.start * element..elements.end * element;
        let (outgoing, incoming, work) = match shape.case.collective {
            Collective::Bcast if shape.sends_output => (all, 0..0, Work::None),
            Collective::Bcast => (0..0, all, Work::None),
            Collective::Allreduce if way.by_halves => {
                let count = shape.case.count;
                let half = |owner: usize| in_bytes(owner * count / 2..(owner + 1) * count / 2);
                (half(1 - rank), half(rank), Work::Reduce(reduction.clone()))
            }
            Collective::Allreduce => (all.clone(), all, Work::Reduce(reduction.clone())),
            _ => {
                let block = |owner| in_bytes(shape.output.range(owner));
                (0..block(rank).len(), block(1 - rank), Work::Copy(block(rank)))
            }
        };
        Self { way, outgoing, incoming, work }
    }

    fn run(&self, link: &mut Link, regions: &Regions, buffers: &mut Buffers) -> Result<()> {
        let (mut index, longest) = (0, self.outgoing.len().max(self.incoming.len()));
        while index * self.way.segment < longest {
            let (outgoing, incoming) =
                (self.segment(&self.outgoing, index), self.segment(&self.incoming, index));
            let source = match self.work {
                Work::None => (&buffers.output, regions.output),
                _ => (&buffers.input, regions.input),
            };
            self.send(link, source, &self.outgoing, index, ORIGINAL)?;
            // Receives are posted while the first data travels, and then stay a segment ahead.
            for ahead in if index == 0 { 0 } else { index + 1 }..index + 2 {
                self.receive(link, regions.output, &self.incoming, ahead, ORIGINAL, ahead % 2)?;
                if self.way.by_halves {
                    self.receive(link, regions.output, &self.outgoing, ahead, REDUCED, AWAITED_LAST)?;
                }
            }
            if let Work::Copy(own) = &self.work {
                let to = self.segment(own, index);
                // SAFETY: both ranges lie in their buffers and are equally long, and nothing is received there.
                unsafe {
                    buffers.output.start().add(to.start).copy_from(buffers.input[outgoing].as_ptr(), to.len())
                };
            }
            link.wait(index % 2)?;
            if let Work::Reduce(reduction) = &self.work {
                let own = &buffers.input[incoming.clone()];
                // SAFETY: the output is as long as the input, and this part of it has arrived.
                unsafe {
                    let theirs = buffers.output.start().add(incoming.start);
                    reduction.apply(&[own.as_ptr(), theirs], &[theirs], own.len(), 0)?;
                }
                if self.way.by_halves {
                    self.send(link, (&buffers.output, regions.output), &self.incoming, index, REDUCED)?;
                }
            }
            index += 1;
        }
        link.wait(AWAITED_LAST)
    }

    /// Empty past the end of `whole`.
    #[inline]
    fn segment(&self, whole: &Range<usize>, index: usize) -> Range<usize> {
        let boundary = |index: usize| (whole.start + index * self.way.segment).min(whole.end);
        boundary(index)..boundary(index + 1)
    }

    /// The messages of one segment, each with a tag that is its own within the call.
    #[inline]
    fn messages(
        &self,
        whole: &Range<usize>,
        index: usize,
        kind: u64,
    ) -> impl Iterator<Item = (Range<usize>, u64)> {
        let (mut rest, origin, most) = (self.segment(whole, index), whole.start, self.way.message);
        std::iter::from_fn(move || {
            let message = rest.start..rest.start + rest.len().min(most);
            rest.start = message.end;
            let tag = 2 * (message.start - origin) as u64 + kind;
            (!message.is_empty()).then_some((message, tag))
        })
    }

    #[inline]
    fn send(
        &self,
        link: &mut Link,
        (buffer, region): (&Buffer, Option<Region>),
        whole: &Range<usize>,
        index: usize,
        kind: u64,
    ) -> Result<()> {
        let (peer, Some(region)) = (link.peer, region) else { return Ok(()) };
        for (message, tag) in self.messages(whole, index, kind) {
            if message.len() <= link.max_inject {
                // SAFETY: the message lies in the buffer, and nothing is received there.
                let data = unsafe { buffer.part(message) };
                link.post(|endpoint| endpoint.inject(peer, tag, data))?;
            } else {
                link.open[AWAITED_LAST] += 1;
                link.post(|endpoint| {
                    endpoint.send(peer, tag, region.buffer(message.clone()), AWAITED_LAST as u64)
                })?;
            }
        }
        Ok(())
    }

    #[inline]
    fn receive(
        &self,
        link: &mut Link,
        output: Option<Region>,
        whole: &Range<usize>,
        index: usize,
        kind: u64,
        token: usize,
    ) -> Result<()> {
        let Some(output) = output else { return Ok(()) };
        for (message, tag) in self.messages(whole, index, kind) {
            link.open[token] += 1;
            link.post(|endpoint| endpoint.receive(tag, output.buffer(message.clone()), token as u64))?;
        }
        Ok(())
    }
}
