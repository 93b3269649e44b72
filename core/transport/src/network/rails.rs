//! Several wires as one: long data is cut into stripes, which travel side by side, one on each rail.
//!
//! Packets stay on the first rail, so short calls cost what they do on one. Data is always sent in tagged
//! messages, whose two ends know the length and so cut it alike. A write would need a key and a notice for each
//! rail.

use fabcoll_algorithms::{HEADER_BYTES, Model};
use fabcoll_base::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::packet::PACKET_TAG;
use super::wire::{
    Abilities, Access, Event, LocalBuffer, NOWHERE, Posting, Registration, Remote, Wire, Writes,
};
use crate::span::CACHE_LINE;

/// A shorter stripe saves less time on the link than its message costs.
const SHORTEST_STRIPE: usize = 8 << 10;
/// A rail with no stripe under way gets one poll in so many, for what its provider still owes the peers.
const POLLS_FOR_IDLE_RAIL: u32 = 16;

/// `rails` as one wire. Each reaches the rail of the same position at every peer, and needs no greetings.
pub fn join_rails(mut rails: Vec<Box<dyn Wire>>) -> Box<dyn Wire> {
    let first = rails.remove(0);
    if rails.is_empty() {
        return first;
    }
    let further = rails.into_iter().map(|wire| Rail { wire, stripes: 0, put_off: Vec::new() }).collect();
    Box::new(Rails { first, further, regions: Slab::new(), striped: FxHashMap::default(), polls: 0 })
}

struct Rails {
    first: Box<dyn Wire>,
    further: Vec<Rail>,
    /// One registration on each rail.
    regions: Slab<Vec<Registration>>,
    /// By token, which all stripes of an operation share.
    striped: FxHashMap<u32, Striping>,
    polls: u32,
}

struct Rail {
    wire: Box<dyn Wire>,
    /// How many have yet to end.
    stripes: usize,
    /// Those of them that the wire had no room for.
    put_off: Vec<Stripe>,
}

struct Striping {
    stripes_left: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
struct Stripe {
    way: Direction,
    tag: u64,
    memory: LocalBuffer,
    token: u32,
}

#[derive(Clone, Copy)]
enum Direction {
    To(usize),
    From(Option<usize>),
}

impl Stripe {
    /// # Safety
    /// As for [`Wire::send`] or [`Wire::receive`].
    unsafe fn post(self, wire: &mut dyn Wire) -> Result<Posting> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.way {
                Direction::To(peer) => wire.send(peer, self.tag, self.memory, self.token),
                Direction::From(source) => wire.receive(source, self.tag, self.memory, self.token),
            }
        }
    }
}

impl Rails {
    fn count(&self) -> usize {
        1 + self.further.len()
    }

    fn wires(&mut self) -> impl Iterator<Item = &mut Box<dyn Wire>> {
        std::iter::once(&mut self.first).chain(self.further.iter_mut().map(|rail| &mut rail.wire))
    }

    /// Goes on after an error, since every rail must give its buffers back.
    fn end_all(&mut self, end: fn(&mut dyn Wire) -> Result<()>) -> Result<()> {
        let ends = Vec::from_iter(self.wires().map(|wire| end(&mut **wire)));
        ends.into_iter().collect()
    }

    fn on_rail(&self, memory: LocalBuffer, rail: usize) -> LocalBuffer {
        LocalBuffer { region: memory.region.map(|id| self.regions[id as usize][rail].id), ..memory }
    }

    /// A peer that has heard from this rank may send to it on any rail.
    fn introduce(&mut self, peer: usize) -> Result<()> {
        self.further.iter_mut().try_for_each(|rail| rail.wire.expect_from(peer))
    }

    /// # Safety
    /// As for [`Stripe::post`].
    unsafe fn post(&mut self, whole: Stripe) -> Result<Posting> {
        let LocalBuffer { start, bytes, .. } = whole.memory;
        let count =
            if whole.tag == PACKET_TAG { 1 } else { (bytes / SHORTEST_STRIPE).clamp(1, self.count()) };
        let length = bytes.div_ceil(count).next_multiple_of(CACHE_LINE);
        for rail in 0..count {
            let (start, bytes) = (start.wrapping_add(rail * length), length.min(bytes - rail * length));
            let stripe =
                Stripe { memory: self.on_rail(LocalBuffer { start, bytes, ..whole.memory }, rail), ..whole };
            let wire = if rail == 0 { &mut self.first } else { &mut self.further[rail - 1].wire };
            // SAFETY: the caller's promise, which lasts until all stripes have ended.
            match (unsafe { stripe.post(&mut **wire) }?, rail) {
                (Posting::Later, 0) => return Ok(Posting::Later),
                (Posting::Later, _) => self.further[rail - 1].put_off.push(stripe),
                (Posting::Accepted, _) => {}
            }
        }
        if count > 1 {
            self.further[..count - 1].iter_mut().for_each(|rail| rail.stripes += 1);
            self.striped.insert(whole.token, Striping { stripes_left: count, bytes: 0 });
        }
        Ok(Posting::Accepted)
    }

    /// Says whether `event` ends its operation, and if so makes it stand for the whole.
    fn completes(&mut self, event: &mut Event) -> bool {
        let Event::Done { token, bytes } = event else { return true };
        let Some(striping) = self.striped.get_mut(token) else { return true };
        striping.stripes_left -= 1;
        // What a send reports is arbitrary.
        striping.bytes = striping.bytes.wrapping_add(*bytes);
        *bytes = striping.bytes;
        striping.stripes_left == 0 && self.striped.remove(token).is_some()
    }
}

impl Rail {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let known = events.len();
        self.wire.poll(events)?;
        self.stripes -= events.len() - known;
        // All are tried, so that a peer that is still connecting holds up no other.
        let mut failure = Ok(());
        // SAFETY: the promise under which the stripe's operation was accepted.
        self.put_off.retain(|stripe| match unsafe { stripe.post(&mut *self.wire) } {
            Ok(posting) => posting == Posting::Later,
            Err(error) => {
                failure = Err(error);
                false
            }
        });
        failure
    }
}

impl Wire for Rails {
    fn abilities(&self) -> Abilities {
        let longest_packet = HEADER_BYTES + 2 * SHORTEST_STRIPE;
        Abilities { writes: Writes::Unsupported, longest_packet, ..self.first.abilities() }
    }

    fn provider(&self) -> &str {
        self.first.provider()
    }

    fn adapters(&self) -> Vec<String> {
        self.first
            .adapters()
            .into_iter()
            .chain(self.further.iter().flat_map(|rail| rail.wire.adapters()))
            .collect()
    }

    fn costs(&self) -> Model {
        let (one, rails) = (self.first.costs(), self.count() as f64);
        Model {
            link_bandwidth: one.link_bandwidth * rails,
            injection_bandwidth: one.injection_bandwidth * rails,
            zero_copy_overhead: one.zero_copy_overhead + (rails - 1.0) * one.message_overhead,
            pin_latency: one.pin_latency * rails,
            pin_bandwidth: one.pin_bandwidth / rails,
            ..one
        }
    }

    /// The kernel counts a page once for each adapter that has pinned it.
    fn pinning_limit(&self) -> Option<usize> {
        self.first.pinning_limit().map(|limit| limit / self.count())
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Registration> {
        let mut regions = Vec::new();
        // SAFETY: the caller's promise.
        let register = |wire: &mut Box<dyn Wire>| unsafe { wire.register(start, bytes, access) };
        let outcome = self.wires().map(register).try_for_each(|region| region.map(|it| regions.push(it)));
        let registration = Registration { id: self.regions.insert(regions) as u32, remote: NOWHERE };
        match outcome {
            Ok(()) => Ok(registration),
            Err(error) => self.deregister(registration).and(Err(error)),
        }
    }

    fn deregister(&mut self, region: Registration) -> Result<()> {
        let regions = self.regions.remove(region.id as usize);
        self.wires().zip(regions).try_for_each(|(wire, region)| wire.deregister(region))
    }

    fn inject(&mut self, peer: usize, tag: u64, data: &[u8]) -> Result<Posting> {
        self.introduce(peer)?;
        self.first.inject(peer, tag, data)
    }

    unsafe fn send(&mut self, peer: usize, tag: u64, memory: LocalBuffer, token: u32) -> Result<Posting> {
        self.introduce(peer)?;
        // SAFETY: the caller's promise.
        unsafe { self.post(Stripe { way: Direction::To(peer), tag, memory, token }) }
    }

    unsafe fn request(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting> {
        self.introduce(peer)?;
        let from = self.on_rail(from, 0);
        // SAFETY: the caller's promise.
        unsafe { self.first.request(peer, tag, from, token) }
    }

    unsafe fn send_gathered(
        &mut self,
        peer: usize,
        tag: u64,
        parts: [LocalBuffer; 2],
        token: u32,
    ) -> Result<Posting> {
        self.introduce(peer)?;
        let parts = parts.map(|part| self.on_rail(part, 0));
        // SAFETY: the caller's promise.
        unsafe { self.first.send_gathered(peer, tag, parts, token) }
    }

    unsafe fn receive(
        &mut self,
        source: Option<usize>,
        tag: u64,
        memory: LocalBuffer,
        token: u32,
    ) -> Result<Posting> {
        // SAFETY: the caller's promise.
        unsafe { self.post(Stripe { way: Direction::From(source), tag, memory, token }) }
    }

    unsafe fn write(
        &mut self,
        _: usize,
        _: LocalBuffer,
        _: Remote,
        _: Option<u32>,
        _: u32,
    ) -> Result<Posting> {
        Err(Error::new(ErrorKind::Fabric, "several rails carry no one-sided writes"))
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let mut unseen = events.len();
        self.first.poll(events)?;
        self.polls = self.polls.wrapping_add(1);
        for rail in &mut self.further {
            if rail.stripes > 0 || self.polls.is_multiple_of(POLLS_FOR_IDLE_RAIL) {
                rail.poll(events)?;
            }
        }
        while !self.striped.is_empty() && unseen < events.len() {
            match self.completes(&mut events[unseen]) {
                true => unseen += 1,
                false => drop(events.remove(unseen)),
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.end_all(|wire| wire.close())
    }

    fn abandon(&mut self) -> Result<()> {
        self.end_all(|wire| wire.abandon())
    }
}
