//! A seeded wire among the threads of one process, as awkward as [`Wire`] allows.
//!
//! It refuses postings, delays and reorders everything, reads a buffer only at the moment it reports
//! the operation done, and moves nothing into a rank that is not polling. Any broken duty is an error.

mod port;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::port::{Arrival, Port, Receive, Target, Transmit, broken};
use super::wire::{Abilities, Access, Event, Local, Posting, Region, Remote, Wire, Writes};
use crate::{Error, ErrorKind, Result};
use fastrand::Rng;

/// The lowest locked-memory limit that the in-memory network pretends to have.
pub const LOWEST_REGION_LIMIT: usize = 2 << 20;

/// The ranks' common medium. The seed decides its abilities and all its choices.
#[derive(Clone)]
pub(crate) struct MemoryNetwork {
    abilities: Abilities,
    /// A longer send waits for its receive.
    longest_eager: usize,
    /// Stands for the locked-memory limit.
    longest_region: usize,
    ports: Arc<Mutex<Vec<Port>>>,
}

impl MemoryNetwork {
    /// Any six seeds in a row cover each kind of write, with and without local regions.
    pub fn new(ranks: usize, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let abilities = Abilities {
            hardware: rng.u8(..3) > 0,
            needs_local_regions: seed % 2 == 1,
            writes: [Writes::WithNotice, Writes::ThenSend, Writes::Unsupported][(seed % 3) as usize],
            max_message: rng.choice([100_000, 8 << 20, usize::MAX]).expect("there are choices"),
            max_receives: rng.choice([256, 4096]).expect("there are choices"),
            max_notices: rng.choice([64, 4096]).expect("there are choices"),
        };
        Self {
            abilities,
            longest_eager: rng.choice([8 << 10, usize::MAX]).expect("there are choices"),
            longest_region: rng
                .choice([LOWEST_REGION_LIMIT, usize::MAX, usize::MAX])
                .expect("there are choices"),
            ports: Arc::new(Mutex::new((0..ranks).map(|_| Port::new(rng.u64(..))).collect())),
        }
    }

    pub fn wire(&self, rank: usize) -> Box<dyn Wire> {
        Box::new(MemoryWire { network: self.clone(), rank })
    }
}

struct MemoryWire {
    network: MemoryNetwork,
    rank: usize,
}

impl MemoryWire {
    fn ports(&self) -> MutexGuard<'_, Vec<Port>> {
        self.network.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check(&self, port: &Port, local: Local, is_written: bool) -> Result<()> {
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

    fn transmit(&self, transmit: Transmit) -> Result<Posting> {
        let port = &mut self.ports()[self.rank];
        self.check(port, transmit.from, false)?;
        if port.rng.u8(..5) == 0 {
            return Ok(Posting::Later);
        }
        port.transmits.push(transmit);
        Ok(Posting::Accepted)
    }

    /// Moves a transmit on if its peer is ready for it, and says whether it is done.
    fn advance(&self, transmit: Transmit, peer: &mut Port) -> Result<bool> {
        // SAFETY: the poster keeps the buffer readable until we report it done.
        let data = || unsafe { port::bytes_of(transmit.from) };
        match transmit.target {
            _ if peer.is_closed => {}
            Target::Tag(tag) if transmit.from.bytes > self.network.longest_eager && !peer.expects(tag) => {
                return Ok(false);
            }
            Target::Tag(tag) => peer.arrivals.push(Arrival::Message { tag, data: data() }),
            Target::Memory { to, notice } if self.network.abilities.writes == Writes::WithNotice => {
                if peer.notices_waiting() >= self.network.abilities.max_notices {
                    return Err(broken("too many notices are on their way to one rank"));
                }
                peer.arrivals.push(Arrival::Write { to, data: data(), notice });
            }
            Target::Memory { .. } if peer.polls == transmit.peer_polls => return Ok(false),
            Target::Memory { to, .. } => peer.land(to, &data())?,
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

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        if bytes > self.network.longest_region {
            let message =
                format!("cannot register {bytes} bytes: the pretended locked-memory limit is lower");
            return Err(Error::new(ErrorKind::Fabric, message));
        }
        self.ports()[self.rank].register(Local { start, bytes, region: None }, access)
    }

    fn deregister(&mut self, region: Region) -> Result<()> {
        self.ports()[self.rank].deregister(region.id)
    }

    unsafe fn send(&mut self, peer: usize, tag: u64, from: Local, token: u32) -> Result<Posting> {
        self.transmit(Transmit { peer, target: Target::Tag(checked(tag)?), from, token, peer_polls: 0 })
    }

    unsafe fn receive(&mut self, tag: u64, into: Local, token: u32) -> Result<Posting> {
        let port = &mut self.ports()[self.rank];
        self.check(port, into, true)?;
        if port.receives.len() >= self.network.abilities.max_receives || port.rng.u8(..8) == 0 {
            return Ok(Posting::Later);
        }
        port.receives.push(Receive { tag: checked(tag)?, into, token });
        Ok(Posting::Accepted)
    }

    unsafe fn write(
        &mut self,
        peer: usize,
        from: Local,
        to: Remote,
        notice: u32,
        token: u32,
    ) -> Result<Posting> {
        if self.network.abilities.writes == Writes::Unsupported {
            return Err(broken("this wire has no writes"));
        }
        let peer_polls = self.ports()[peer].polls;
        self.transmit(Transmit { peer, target: Target::Memory { to, notice }, from, token, peer_polls })
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let mut ports = self.ports();
        let port = &mut ports[self.rank];
        port.take_arrivals(events)?;
        let mut transmits = std::mem::take(&mut port.transmits);
        port.rng.shuffle(&mut transmits);
        for transmit in transmits {
            if ports[self.rank].rng.u8(..2) == 0 && self.advance(transmit, &mut ports[transmit.peer])? {
                // A send's length is not meaningful, so nobody may come to rely on it.
                events.push(Event::Done { token: transmit.token, bytes: usize::MAX });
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
