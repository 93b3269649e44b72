//! The wire of a real job: one libfabric endpoint, with peers numbered by rank.

mod record;

use fabcoll_algorithms::Model;
use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_fabric::table::{Carrier, Contact};
use fabcoll_fabric::{self as fabric, Buffer, Completion, Domain, Endpoint, Peer, Provider, Request};

pub use self::record::EndpointRecord;
use super::SHORTEST_EAGER_LIMIT;
use super::packet::TAG_BITS;
use super::wire::{Abilities, Access, Event, Local, Posting, Registration, Remote, Wire, Writes};

/// Half may go to packets, and the rest is shared out in quarters.
const FEWEST_RECEIVES: usize = 8;

/// An endpoint that has yet to learn the others' addresses.
pub struct OpenEndpoint(Endpoint);

impl OpenEndpoint {
    /// Chooses a provider, and opens an endpoint on it.
    pub fn open(request: &Request) -> Result<Self> {
        let provider = Provider::choose(request)?;
        check_room(&provider)?;
        Ok(Self(Endpoint::open(Domain::open(provider)?, request.peers)?))
    }

    /// What the other ranks need to know of it.
    pub fn record(&self) -> EndpointRecord {
        EndpointRecord::of(&self.0)
    }

    /// Whether what it registers counts against the locked-memory limit.
    pub fn pins(&self) -> bool {
        self.0.provider().row().pins
    }

    /// `records` has every rank's, and this is `rank`.
    pub fn connect(self, rank: usize, records: Vec<EndpointRecord>) -> Result<Box<dyn Wire>> {
        let mut endpoint = self.0;
        let (abilities, row) =
            (record::agree(&records, rank, endpoint.provider())?, endpoint.provider().row());
        let addresses = if row.contact == Contact::OnFirstUse {
            records.into_iter().map(|record| Address::Named(record.name.into())).collect()
        } else {
            let names: Vec<_> = records.iter().map(|record| record.name.as_slice()).collect();
            endpoint.add_peers(&names)?.into_iter().map(Address::Added).collect()
        };
        Ok(Box::new(FabricWire {
            abilities,
            costs: costs_of(endpoint.provider()),
            pinning_limit: row.pins.then(fabric::locked_memory_limit).flatten().map(|limit| limit as usize),
            addresses,
            endpoint: Some(endpoint),
        }))
    }
}

/// Refuses a provider that cannot carry the protocols, as it is or as its variables have made it.
fn check_room(provider: &Provider) -> Result<()> {
    let limits = provider.limits();
    let needs = [
        ("bits in a tag", limits.tag_bits as usize, TAG_BITS as usize),
        ("bytes in a message buffer", limits.max_unexpected, SHORTEST_EAGER_LIMIT),
        ("receives at once", limits.max_receives, FEWEST_RECEIVES),
    ];
    let Some((what, has, needed)) = needs.into_iter().find(|(_, has, needed)| has < needed) else {
        return Ok(());
    };
    let message = format!(
        "{} has {has} {what} and {needed} are needed; correct its FI_ variables, which take plain numbers, or set \
         FABCOLL_PROVIDER to another",
        provider.protocol()
    );
    Err(Error::new(ErrorKind::Fabric, message))
}

fn costs_of(provider: &Provider) -> Model {
    let row = provider.row();
    let kind = if row.carrier == Carrier::Kernel { Model::tcp() } else { Model::infiniband() };
    let Model { pin_latency, pin_bandwidth, .. } = if row.pins { Model::infiniband() } else { Model::tcp() };
    let (one_sided, registers) =
        (row.prefers_writes, row.prefers_writes || provider.limits().needs_local_regions);
    Model {
        one_sided,
        registers,
        pin_latency,
        pin_bandwidth,
        zero_copy_overhead: row.zero_copy_overhead,
        ..kind
    }
    .with_limits_up_to(row.eager_limit, row.medium_limit)
}

struct FabricWire {
    /// `None` once closed.
    endpoint: Option<Endpoint>,
    abilities: Abilities,
    costs: Model,
    pinning_limit: Option<usize>,
    /// By rank.
    addresses: Vec<Address>,
}

enum Address {
    Named(Box<[u8]>),
    Added(Peer),
}

impl FabricWire {
    #[inline]
    fn endpoint(&mut self) -> Result<&mut Endpoint> {
        self.endpoint
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::Fabric, "the libfabric endpoint is closed"))
    }

    #[inline]
    fn peer(&mut self, rank: usize) -> Result<Peer> {
        match &self.addresses[rank] {
            Address::Added(peer) => Ok(*peer),
            Address::Named(name) => self.add_peer(rank, &name.clone()),
        }
    }

    #[cold]
    fn add_peer(&mut self, rank: usize, name: &[u8]) -> Result<Peer> {
        let peer = self.endpoint()?.add_peer(name)?;
        self.addresses[rank] = Address::Added(peer);
        Ok(peer)
    }

    #[inline]
    fn posting(&self, posted: fabric::Result<fabric::Posting>) -> Result<Posting> {
        match posted {
            Ok(fabric::Posting::Accepted) => Ok(Posting::Accepted),
            Ok(fabric::Posting::Later) => Ok(Posting::Later),
            Err(error) => Err(self.naming_the_rank(error)),
        }
    }

    #[cold]
    fn naming_the_rank(&self, error: fabric::Error) -> Error {
        let fabric::Error::Call { peer: Some(peer), .. } = error else { return error.into() };
        match self
            .addresses
            .iter()
            .position(|address| matches!(address, Address::Added(known) if *known == peer))
        {
            Some(rank) => {
                Error::new(ErrorKind::Fabric, format_args!("cannot reach rank {rank}: {error}")).blaming(rank)
            }
            None => error.into(),
        }
    }
}

/// # Safety
/// As for the operation that `local` was passed to.
#[inline]
unsafe fn buffer(local: Local) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { Buffer::unregistered(local.start, local.bytes) }.within(local.region)
}

impl Wire for FabricWire {
    fn provider(&self) -> &str {
        self.endpoint.as_ref().map_or("none", |endpoint| endpoint.provider().name())
    }

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn costs(&self) -> Model {
        self.costs.clone()
    }

    fn pinning_limit(&self) -> Option<usize> {
        self.pinning_limit
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Registration> {
        let access = match access {
            Access::Source => fabric::Access::Source,
            Access::Remote if self.abilities.writes != Writes::Unsupported => fabric::Access::RemoteWrite,
            Access::Local | Access::Remote => fabric::Access::Local,
        };
        // SAFETY: the caller's promise.
        let region = unsafe { self.endpoint()?.register(start, bytes, access) }?;
        let fabric::Remote { address, key } = region.remote();
        Ok(Registration { id: region.id, remote: Remote { address, key } })
    }

    fn deregister(&mut self, region: Registration) -> Result<()> {
        Ok(self.endpoint.as_mut().map_or(Ok(()), |endpoint| endpoint.deregister_by_id(region.id))?)
    }

    fn inject(&mut self, peer: usize, tag: u64, data: &[u8]) -> Result<Posting> {
        let peer = self.peer(peer)?;
        let posted = self.endpoint()?.inject(peer, tag, data);
        self.posting(posted)
    }

    unsafe fn send(&mut self, peer: usize, tag: u64, from: Local, token: u32) -> Result<Posting> {
        let peer = self.peer(peer)?;
        // SAFETY: the caller's promise.
        let posted = self.endpoint()?.send(peer, tag, unsafe { buffer(from) }, token.into());
        self.posting(posted)
    }

    unsafe fn request(&mut self, peer: usize, tag: u64, from: Local, token: u32) -> Result<Posting> {
        let peer = self.peer(peer)?;
        // SAFETY: the caller's promise.
        let posted = self.endpoint()?.request(peer, tag, unsafe { buffer(from) }, token.into());
        self.posting(posted)
    }

    unsafe fn receive(
        &mut self,
        source: Option<usize>,
        tag: u64,
        into: Local,
        token: u32,
    ) -> Result<Posting> {
        // SAFETY: the caller's promise.
        let into = unsafe { buffer(into) };
        let posted = match source.map(|rank| self.peer(rank)).transpose()? {
            Some(peer) => self.endpoint()?.receive_from(peer, tag, into, token.into()),
            None => self.endpoint()?.receive(tag, into, token.into()),
        };
        self.posting(posted)
    }

    unsafe fn write(
        &mut self,
        peer: usize,
        from: Local,
        to: Remote,
        notice: Option<u32>,
        token: u32,
    ) -> Result<Posting> {
        let (peer, to) = (self.peer(peer)?, fabric::Remote { address: to.address, key: to.key });
        // SAFETY: the caller's promise.
        let from = unsafe { buffer(from) };
        let posted = match notice {
            Some(notice) => self.endpoint()?.write_with_notice(peer, from, to, notice, token.into()),
            None if self.abilities.sends_follow_writes => {
                self.endpoint()?.write_in_order(peer, from, to, token.into())
            }
            None => self.endpoint()?.write(peer, from, to, token.into()),
        };
        self.posting(posted)
    }

    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let polled = self.endpoint()?.poll(|completion| {
            events.push(match completion {
                Completion::Done { token, bytes, .. } => Event::Done { token: token as u32, bytes },
                Completion::Landed(notice) => Event::Landed(notice),
                _ => return,
            });
        });
        polled.map_err(|error| self.naming_the_rank(error))
    }

    fn close(&mut self) -> Result<()> {
        Ok(self.endpoint.take().map_or(Ok(()), Endpoint::close)?)
    }

    fn abandon(&mut self) -> Result<()> {
        Ok(self.endpoint.take().map_or(Ok(()), Endpoint::abandon)?)
    }
}
