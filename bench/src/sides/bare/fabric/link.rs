//! The bare exchange's endpoint, and the loop that plays a script on it.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use fabcoll::fabric::{
    self, Access, Completion, Domain, Endpoint, Limits, Peer, Posting, Provider, Region, Request,
};
use fabcoll::raw::{self, Reduction};

use crate::job::BenchJob;
use crate::method::Buffer;

/// Operations are counted in this many groups, each of which can be waited for.
pub const GROUPS: usize = 3;

/// One round of a script, in the order of its fields. They are not an enum of actions, because a jump
/// table adds a sixth to the time of a short exchange.
#[derive(Default)]
pub struct Round {
    pub injections: Vec<(*const [u8], u64)>,
    pub sends: Vec<Message>,
    pub receives: Vec<Message>,
    pub copy: Option<Pass<*const u8>>,
    pub awaited_group: usize,
    pub reduction: Option<Pass<[*const u8; 2]>>,
}

pub struct Message {
    pub buffer: fabric::Buffer,
    pub tag: u64,
    pub group: usize,
}

/// The processor's pass over one segment.
pub struct Pass<From> {
    pub from: From,
    pub to: *mut u8,
    pub bytes: usize,
    pub streams: bool,
}

/// An endpoint of its own, on the provider and adapter that the job uses.
pub struct Link<'a> {
    pub(super) job: &'a BenchJob,
    pub(super) limits: Limits,
    endpoint: Endpoint,
    peer: Peer,
    in_flight: [usize; GROUPS],
}

impl<'a> Link<'a> {
    pub fn open(job: &'a BenchJob) -> Result<Self> {
        let mut request = Request::default();
        request.provider = raw::provider(&job.world).map(String::from);
        request.iface.clone_from(&job.config.iface);
        request.address = raw::address(&job.world);
        request.peers = job.size();
        let mut endpoint = Endpoint::open(Domain::open(Provider::choose(&request)?)?, job.size())?;
        let names = job.allgather(&endpoint.name().to_vec())?;
        let peer = endpoint.add_peer(&names[1 - job.rank()])?;
        // No rank may send before its peer knows it.
        job.barrier()?;
        let limits = endpoint.provider().limits();
        Ok(Self { job, limits, endpoint, peer, in_flight: [0; GROUPS] })
    }

    /// # Safety
    /// Nothing else uses the memory that the script names, and the script waits for all that it posts.
    #[inline]
    pub(super) unsafe fn play(&mut self, script: &[Round], reduction: &Reduction) -> Result<()> {
        let peer = self.peer;
        for round in script {
            for &(data, tag) in &round.injections {
                // SAFETY: the caller's promise.
                self.post(|endpoint| endpoint.inject(peer, tag, unsafe { &*data }))?;
            }
            for &Message { buffer, tag, group } in &round.sends {
                self.in_flight[group] += 1;
                self.post(|endpoint| endpoint.send(peer, tag, buffer, group as u64))?;
            }
            for &Message { buffer, tag, group } in &round.receives {
                self.in_flight[group] += 1;
                self.post(|endpoint| endpoint.receive(tag, buffer, group as u64))?;
            }
            if let Some(Pass { from, to, bytes, streams }) = round.copy {
                // SAFETY: the caller's promise.
                unsafe { fabcoll_kernels::copy(from, to, bytes, streams) };
            }
            while self.in_flight[round.awaited_group] > 0 {
                self.poll()?;
            }
            if let Some(Pass { from, to, bytes, streams }) = round.reduction {
                // SAFETY: the caller's promise.
                unsafe { reduction.apply(&from, &[to], bytes, streams.into()) }?;
            }
        }
        Ok(())
    }

    #[inline]
    fn post(&mut self, mut post: impl FnMut(&mut Endpoint) -> fabric::Result<Posting>) -> Result<()> {
        while post(&mut self.endpoint)? == Posting::Later {
            self.poll()?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn poll(&mut self) -> Result<()> {
        self.endpoint.poll(|completion| {
            if let Completion::Done { token, .. } = completion {
                self.in_flight[token as usize] -= 1;
            }
        })?;
        self.job.idle()
    }
}

/// A buffer that the endpoint can use. It has a region only if the provider needs one.
pub struct Registered<'a, 'job> {
    link: &'a RefCell<Link<'job>>,
    start: *mut u8,
    region: Option<Region>,
}

impl<'a, 'job> Registered<'a, 'job> {
    /// # Safety
    /// The buffer outlives this, and only scripts use the parts.
    pub unsafe fn new(link: &'a RefCell<Link<'job>>, buffer: &Buffer) -> Result<Self> {
        let is_needed = link.borrow().limits.needs_local_regions && !buffer.is_empty();
        // SAFETY: the caller's promise.
        let register =
            || unsafe { link.borrow_mut().endpoint.register(buffer.start(), buffer.len(), Access::Local) };
        Ok(Self { link, start: buffer.start(), region: is_needed.then(register).transpose()? })
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        self.start.wrapping_add(offset)
    }

    pub fn part(&self, range: Range<usize>) -> fabric::Buffer {
        match self.region {
            Some(region) => region.buffer(range),
            // SAFETY: whoever plays a script vouches for the memory that it names.
            None => unsafe { fabric::Buffer::unregistered(self.at(range.start), range.len()) },
        }
    }
}

impl Drop for Registered<'_, '_> {
    fn drop(&mut self) {
        if let Some(region) = self.region {
            // It fails only after a failed call, which ends the run.
            let _ = self.link.borrow_mut().endpoint.deregister(region);
        }
    }
}
