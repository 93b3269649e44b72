//! One rank's end of the in-memory network.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::network::wire::{Access, Event, LocalBuffer, Registration, Remote};
use fabcoll_base::{Error, ErrorKind, Result};
use fastrand::Rng;

pub(super) struct Transmit {
    pub peer: usize,
    pub target: Target,
    pub source: Source,
    /// Its number among its rank's.
    pub serial: u64,
    /// How often the peer had polled when this was posted.
    pub peer_polls: u64,
}

pub(super) enum Source {
    Posted { parts: Vec<LocalBuffer>, token: u32 },
    Injected(Vec<u8>),
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    Tag(u64),
    Memory { to: Remote, notice: Option<u32> },
}

pub(super) struct PostedReceive {
    pub source: Option<usize>,
    pub tag: u64,
    pub into: LocalBuffer,
    pub token: u32,
}

/// Data that has left its sender.
pub(super) enum InFlight {
    Message { source: usize, tag: u64, data: Vec<u8> },
    Write { to: Remote, data: Vec<u8>, notice: u32 },
}

struct Registered {
    memory: LocalBuffer,
    access: Access,
    remote: Remote,
}

pub(super) struct WirePort {
    pub rng: Rng,
    pub is_closed: bool,
    pub polls: u64,
    pub transmits: Vec<Transmit>,
    pub transmits_made: u64,
    /// By sender, the writes to this port that its later messages must not overtake.
    pub writes_due: Vec<BTreeSet<u64>>,
    /// The peers that this port has written to in order, and has not tried to send a message since.
    pub notices_owed: BTreeSet<usize>,
    pub receives: Vec<PostedReceive>,
    pub arrivals: Vec<InFlight>,
    /// Ids are never reused, so a stale one is caught.
    regions: BTreeMap<u32, Registered>,
    regions_made: u32,
}

impl WirePort {
    pub fn new(ranks: usize, seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            is_closed: false,
            polls: 0,
            transmits: Vec::new(),
            transmits_made: 0,
            writes_due: vec![BTreeSet::new(); ranks],
            notices_owed: BTreeSet::new(),
            receives: Vec::new(),
            arrivals: Vec::new(),
            regions: BTreeMap::new(),
            regions_made: 0,
        }
    }

    pub fn close(&mut self) {
        *self = Self { is_closed: true, ..Self::new(self.writes_due.len(), 0) };
    }

    pub fn check_open(&self) -> Result<()> {
        if self.is_closed { Err(broken("the wire is closed")) } else { Ok(()) }
    }

    pub fn register(&mut self, memory: LocalBuffer, access: Access) -> Result<Registration> {
        self.check_open()?;
        if memory.bytes == 0 {
            return Err(broken("a region is empty"));
        }
        let remote = Remote {
            address: self.rng.choice([0, memory.start.addr() as u64]).expect("there are choices"),
            key: self.rng.u64(..),
        };
        self.regions_made += 1;
        self.regions.insert(self.regions_made, Registered { memory, access, remote });
        Ok(Registration { id: self.regions_made, remote })
    }

    pub fn deregister(&mut self, id: u32) -> Result<()> {
        let sources = self.transmits.iter().flat_map(|transmit| transmit.source.parts());
        if sources
            .chain(self.receives.iter().map(|receive| &receive.into))
            .any(|local| local.region == Some(id))
        {
            return Err(broken("a region was released under an operation"));
        }
        match self.regions.remove(&id) {
            None if !self.is_closed => Err(broken("a region was released twice")),
            _ => Ok(()),
        }
    }

    pub fn check_covered(&self, id: u32, local: LocalBuffer, is_written: bool) -> Result<()> {
        let region = self.regions.get(&id).ok_or_else(|| broken("a buffer names a released region"))?;
        if is_written && region.access == Access::Source {
            return Err(broken("a receive names a region that is only a source"));
        }
        region.check_bounds(local.start.addr().wrapping_sub(region.memory.start.addr()), local.bytes)
    }

    pub fn expects(&self, source: usize, tag: u64) -> bool {
        self.receives.iter().any(|receive| receive.takes(source, tag))
    }

    pub fn notices_waiting(&self) -> usize {
        self.arrivals.iter().filter(|arrival| matches!(arrival, InFlight::Write { .. })).count()
    }

    /// Carries out a peer's write.
    pub fn land(&mut self, to: Remote, data: &[u8]) -> Result<()> {
        let is_target = |region: &&Registered| region.remote.key == to.key && region.access == Access::Remote;
        let region =
            self.regions.values().find(is_target).ok_or_else(|| broken("a write's key opens no region"))?;
        let offset = to.address.wrapping_sub(region.remote.address) as usize;
        region.check_bounds(offset, data.len())?;
        // SAFETY: the range lies in a region that its owner has opened to peers.
        unsafe { region.memory.start.add(offset).copy_from(data.as_ptr(), data.len()) };
        Ok(())
    }

    /// Delivers about half of what could be delivered, in any order.
    pub fn take_arrivals(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.check_open()?;
        self.polls += 1;
        let mut arrivals = std::mem::take(&mut self.arrivals);
        self.rng.shuffle(&mut arrivals);
        for arrival in arrivals {
            let event = if self.rng.u8(..2) == 0 { self.deliver(&arrival)? } else { None };
            match event {
                Some(event) => events.push(event),
                None => self.arrivals.push(arrival),
            }
        }
        Ok(())
    }

    fn deliver(&mut self, arrival: &InFlight) -> Result<Option<Event>> {
        let (source, tag, data) = match arrival {
            InFlight::Write { to, data, notice } => {
                return self.land(*to, data).map(|()| Some(Event::Landed(*notice)));
            }
            InFlight::Message { source, tag, data } => (*source, *tag, data),
        };
        let matches: Vec<_> =
            (0..self.receives.len()).filter(|&i| self.receives[i].takes(source, tag)).collect();
        if matches.is_empty() {
            return Ok(None);
        }
        let PostedReceive { into, token, .. } =
            self.receives.swap_remove(self.rng.choice(matches).expect("there are choices"));
        if data.len() > into.bytes {
            return Err(broken(format_args!("{} bytes arrived for a receive of {}", data.len(), into.bytes)));
        }
        // SAFETY: the poster lends the buffer until this event, and the data fits.
        unsafe { into.start.copy_from(data.as_ptr(), data.len()) };
        Ok(Some(Event::Done { token, bytes: data.len() }))
    }
}

impl Registered {
    fn check_bounds(&self, offset: usize, bytes: usize) -> Result<()> {
        match offset.checked_add(bytes) {
            Some(end) if end <= self.memory.bytes => Ok(()),
            _ => Err(broken(format_args!("{bytes} bytes at offset {offset} leave their region"))),
        }
    }
}

impl Source {
    /// The poster's memory that it reads.
    pub fn parts(&self) -> &[LocalBuffer] {
        match self {
            Self::Posted { parts, .. } => parts,
            Self::Injected(_) => &[],
        }
    }
}

impl Transmit {
    pub fn bytes(&self) -> usize {
        match &self.source {
            Source::Posted { parts, .. } => parts.iter().map(|part| part.bytes).sum(),
            Source::Injected(data) => data.len(),
        }
    }

    pub fn data(&self) -> Vec<u8> {
        match &self.source {
            Source::Posted { parts, .. } => {
                // SAFETY: the poster keeps the parts readable until they are reported done.
                let read = |part: &LocalBuffer| unsafe { std::slice::from_raw_parts(part.start, part.bytes) };
                Vec::from_iter(parts.iter().map(read)).concat()
            }
            Source::Injected(data) => data.clone(),
        }
    }
}

impl PostedReceive {
    fn takes(&self, source: usize, tag: u64) -> bool {
        self.tag == tag && self.source.is_none_or(|wanted| wanted == source)
    }
}

pub(super) fn broken(duty: impl Display) -> Error {
    Error::new(ErrorKind::Fabric, format_args!("the in-memory wire was misused: {duty}"))
}
