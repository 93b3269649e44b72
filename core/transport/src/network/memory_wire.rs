//! A seeded wire among the threads of one process, as awkward as [`Wire`] allows.
//!
//! It refuses postings, delays and reorders everything, reads a buffer only at the moment it reports
//! the operation done, and moves nothing into a rank that is not polling. Any broken duty is an error.

mod port;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fabcoll_algorithms::Model;

use self::port::{InFlight, PostedReceive, Source, Target, Transmit, WirePort, broken};
use super::packet::PACKET_TAG;
use super::wire::{Abilities, Access, Event, LocalBuffer, Posting, Registration, Remote, Wire, Writes};
use fabcoll_base::{Error, ErrorKind, Result};
use fastrand::Rng;

/// The lowest locked-memory limit that the in-memory network pretends to have.
pub const LOWEST_REGION_LIMIT: usize = 2 << 20;

/// What an [observer](MemoryNetwork::observed_by) sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    /// A send, an injection or a write.
    Transmit,
    /// A receive for data.
    Receive,
}

/// The ranks' common medium. The seed decides its abilities and all its choices.
#[derive(Clone)]
pub struct MemoryNetwork {
    abilities: Abilities,
    costs: Model,
    /// A longer send waits for its receive.
    longest_eager: usize,
    /// Stands for the locked-memory limit.
    longest_region: usize,
    gate: fn(usize) -> bool,
    observer: fn(usize, Posted),
    demands_prompt_notices: bool,
    ports: Arc<Mutex<Vec<WirePort>>>,
}

impl MemoryNetwork {
    /// Any six seeds in a row cover each kind of write, with and without local regions.
    pub fn new(ranks: usize, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let abilities = Abilities {
            needs_local_regions: seed % 2 == 1,
            writes: [Writes::WithNotice, Writes::ThenSend, Writes::Unsupported][(seed % 3) as usize],
            sends_follow_writes: rng.bool(),
            matches_by_source: seed % 11 != 10,
            blocks_on_unexpected: rng.bool(),
            leaves_alone_up_to: pick(&mut rng, [0, 16 << 10]),
            writes_leave_alone: rng.bool(),
            max_inject: pick(&mut rng, [16, 64, 4096]),
            longest_packet: super::wire::LONGEST_PACKET,
            max_message: pick(&mut rng, [100_000, 8 << 20, usize::MAX]),
            max_transmits: [4096, 4096, 4096, 8][(seed % 4) as usize],
            max_receives: pick(&mut rng, [256, 4096]),
            max_notices: pick(&mut rng, [64, 4096]),
            max_unexpected: usize::MAX,
            max_arrivals: [usize::MAX, usize::MAX, usize::MAX, 100, 8][(seed % 5) as usize],
            copies_as_it_sends: false,
            gathers: [0, 2, 4, 6].contains(&(seed % 10)),
            needs_writable_sources: false,
            needs_greetings: seed % 7 == 6,
        };
        let (eager_limit, medium_limit) = pick(
            &mut rng,
            [
                (512, 8 << 10),
                (4096, 64 << 10),
                (16 << 10, [128 << 10, 1 << 20][(seed / 2 % 2) as usize]),
                (128 << 10, 1),
            ],
        );
        let pin_bandwidth = pick(&mut rng, [1e9, 1e12]);
        let kind = if rng.u8(..3) > 0 { Model::infiniband() } else { Model::tcp() };
        Self {
            abilities,
            costs: Model { eager_limit, medium_limit, pin_bandwidth, one_sided: rng.bool(), ..kind },
            longest_eager: pick(&mut rng, [8 << 10, usize::MAX]),
            longest_region: pick(&mut rng, [LOWEST_REGION_LIMIT, usize::MAX, usize::MAX]),
            gate: |_| true,
            observer: |_, _| {},
            demands_prompt_notices: false,
            ports: Arc::new(Mutex::new((0..ranks).map(|_| WirePort::new(ranks, rng.u64(..))).collect())),
        }
    }

    /// Has each poll ask `gate` whether anything may reach its rank.
    pub fn behind(self, gate: fn(usize) -> bool) -> Self {
        Self { gate, ..self }
    }

    /// Tells `observer` of all that a rank tries to post, except the receives for packets.
    pub fn observed_by(self, observer: fn(usize, Posted)) -> Self {
        Self { observer, ..self }
    }

    /// Where sends follow writes, makes it an error to poll between a write and the message that announces
    /// it. To wait there would cost a round trip for each segment.
    pub fn demanding_prompt_notices(self) -> Self {
        Self { demands_prompt_notices: true, ..self }
    }

    /// The end of it that `rank` uses.
    pub fn wire(&self, rank: usize) -> Box<dyn Wire> {
        Box::new(MemoryWire { network: self.clone(), rank })
    }
}

struct MemoryWire {
    network: MemoryNetwork,
    rank: usize,
}

impl MemoryWire {
    fn ports(&self) -> MutexGuard<'_, Vec<WirePort>> {
        self.network.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, port: &WirePort, local: LocalBuffer, is_written: bool) -> Result<()> {
        let abilities = self.network.abilities;
        port.check_open()?;
        if !is_written && local.bytes > abilities.max_message {
            return Err(broken(format_args!("{} bytes exceed the longest message", local.bytes)));
        }
        match local.region {
            Some(id) => port.check_covered(id, local, is_written),
            None if abilities.needs_local_regions && local.bytes > 0 => {
                Err(broken("a buffer names no region"))
            }
            None => Ok(()),
        }
    }

    fn transmit(&self, peer: usize, target: Target, source: Source) -> Result<Posting> {
        (self.network.observer)(self.rank, Posted::Transmit);
        let mut ports = self.ports();
        ports[self.rank].check_open()?;
        source.parts().iter().try_for_each(|part| self.check(&ports[self.rank], *part, false))?;
        if matches!(target, Target::Tag(_)) {
            ports[self.rank].notices_owed.remove(&peer);
        }
        if ports[self.rank].rng.u8(..5) == 0 {
            return Ok(Posting::Later);
        }
        ports[self.rank].transmits_made += 1;
        let (serial, peer_polls) = (ports[self.rank].transmits_made, ports[peer].polls);
        if self.network.abilities.sends_follow_writes && matches!(target, Target::Memory { notice: None, .. })
        {
            ports[peer].writes_due[self.rank].insert(serial);
            ports[self.rank].notices_owed.insert(peer);
        }
        let transmit = Transmit { peer, target, source, serial, peer_polls };
        // What is injected mostly leaves at once. The rest waits for a poll, which may be the watchdog's.
        let leaves = ports[self.rank].rng.u8(..16) > 0;
        match transmit.source {
            Source::Injected(_) if leaves && self.advance(&transmit, &mut ports[peer])? => {}
            _ => ports[self.rank].transmits.push(transmit),
        }
        Ok(Posting::Accepted)
    }

    /// Moves a transmit on if its peer is ready for it, and says whether it is done.
    fn advance(&self, transmit: &Transmit, peer: &mut WirePort) -> Result<bool> {
        let data = || transmit.data();
        match transmit.target {
            _ if peer.is_closed => {}
            Target::Tag(_)
                if peer.writes_due[self.rank].first().is_some_and(|first| *first < transmit.serial) =>
            {
                return Ok(false);
            }
            Target::Tag(tag)
                if transmit.bytes() > self.network.longest_eager && !peer.expects(self.rank, tag) =>
            {
                return Ok(false);
            }
            Target::Tag(tag) => {
                peer.arrivals.push(InFlight::Message { source: self.rank, tag, data: data() })
            }
            Target::Memory { to, notice: Some(notice) } => {
                if peer.notices_waiting() >= self.network.abilities.max_notices {
                    return Err(broken("too many notices are on their way to one rank"));
                }
                peer.arrivals.push(InFlight::Write { to, data: data(), notice });
            }
            Target::Memory { .. } if peer.polls == transmit.peer_polls => return Ok(false),
            Target::Memory { to, .. } => {
                peer.writes_due[self.rank].remove(&transmit.serial);
                peer.land(to, &data())?;
            }
        }
        Ok(true)
    }
}

impl Wire for MemoryWire {
    fn provider(&self) -> &str {
        "memory"
    }

    fn abilities(&self) -> Abilities {
        self.network.abilities
    }

    fn costs(&self) -> Model {
        self.network.costs.clone()
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Registration> {
        if bytes > self.network.longest_region {
            let message =
                format!("cannot register {bytes} bytes: the pretended locked-memory limit is lower");
            return Err(Error::new(ErrorKind::Fabric, message));
        }
        self.ports()[self.rank].register(LocalBuffer { start, bytes, region: None }, access)
    }

    fn deregister(&mut self, region: Registration) -> Result<()> {
        self.ports()[self.rank].deregister(region.id)
    }

    fn inject(&mut self, peer: usize, tag: u64, data: &[u8]) -> Result<Posting> {
        if data.len() > self.network.abilities.max_inject {
            return Err(broken("too much is injected"));
        }
        self.transmit(peer, Target::Tag(checked(tag)?), Source::Injected(data.to_vec()))
    }

    unsafe fn send(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting> {
        self.transmit(peer, Target::Tag(checked(tag)?), Source::Posted { parts: vec![from], token })
    }

    unsafe fn send_gathered(
        &mut self,
        peer: usize,
        tag: u64,
        parts: [LocalBuffer; 2],
        token: u32,
    ) -> Result<Posting> {
        if !self.network.abilities.gathers {
            return Err(broken("this wire does not gather"));
        }
        self.transmit(peer, Target::Tag(checked(tag)?), Source::Posted { parts: parts.into(), token })
    }

    unsafe fn receive(
        &mut self,
        source: Option<usize>,
        tag: u64,
        into: LocalBuffer,
        token: u32,
    ) -> Result<Posting> {
        if tag != PACKET_TAG {
            (self.network.observer)(self.rank, Posted::Receive);
        }
        let port = &mut self.ports()[self.rank];
        self.check(port, into, true)?;
        if source.is_some() && !self.network.abilities.matches_by_source {
            return Err(broken("a receive names its source"));
        }
        if port.receives.len() >= self.network.abilities.max_receives || port.rng.u8(..8) == 0 {
            return Ok(Posting::Later);
        }
        port.receives.push(PostedReceive { source, tag: checked(tag)?, into, token });
        Ok(Posting::Accepted)
    }

    unsafe fn write(
        &mut self,
        peer: usize,
        from: LocalBuffer,
        to: Remote,
        notice: Option<u32>,
        token: u32,
    ) -> Result<Posting> {
        if self.network.abilities.writes
            < if notice.is_some() { Writes::WithNotice } else { Writes::ThenSend }
        {
            return Err(broken("this wire has no such writes"));
        }
        self.transmit(peer, Target::Memory { to, notice }, Source::Posted { parts: vec![from], token })
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let is_reached = (self.network.gate)(self.rank);
        let mut ports = self.ports();
        let port = &mut ports[self.rank];
        if self.network.demands_prompt_notices && !port.notices_owed.is_empty() {
            return Err(broken("a rank waits between a write and its notice"));
        }
        if is_reached {
            port.take_arrivals(events)?;
        }
        let mut transmits = std::mem::take(&mut port.transmits);
        port.rng.shuffle(&mut transmits);
        for transmit in transmits {
            if ports[self.rank].rng.u8(..2) == 0 && self.advance(&transmit, &mut ports[transmit.peer])? {
                // A send's length is not meaningful, so nobody may come to rely on it.
                if let Source::Posted { token, .. } = transmit.source {
                    events.push(Event::Done { token, bytes: usize::MAX });
                }
            } else {
                ports[self.rank].transmits.push(transmit);
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.ports()[self.rank].close();
        Ok(())
    }
}

impl Drop for MemoryWire {
    fn drop(&mut self) {
        self.ports()[self.rank].close();
    }
}

fn checked(tag: u64) -> Result<u64> {
    if tag >> 48 == 0 { Ok(tag) } else { Err(broken(format_args!("the tag {tag:#x} is wider than 48 bits"))) }
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
