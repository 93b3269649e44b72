//! The wire of a real job: a libfabric endpoint on each rail, with peers numbered by rank.

mod record;

use fabcoll_algorithms::Model;
use fabcoll_base::{Error, ErrorKind, Result};
use fabcoll_fabric::table::{Carrier, FirstContact};
use fabcoll_fabric::{self as fabric, Buffer, Completion, Domain, Endpoint, Peer, Provider, Request};

pub use self::record::{Directory, EndpointRecord};
use super::SHORTEST_EAGER_LIMIT;
use super::packet::TAG_BITS;
use super::rails::join_rails;
use super::wire::{Abilities, Access, Event, LocalBuffer, Posting, Registration, Remote, Wire, Writes};

/// Half may go to packets, and the rest is shared out in quarters.
const FEWEST_RECEIVES: usize = 8;
/// What a provider and the pools may pin on one rail.
const PINNED_FOR_A_RAIL: usize = 128 << 20;

/// An endpoint on each of a rank's rails, which have yet to learn the others' addresses.
pub struct OpenEndpoint(Vec<Endpoint>);

impl OpenEndpoint {
    /// Chooses a provider, and opens an endpoint on at most `most_rails` of its adapters.
    pub fn open(request: &Request, most_rails: usize) -> Result<Self> {
        let (rails, mut endpoints) = (Provider::choose_rails(request)?, Vec::new());
        let affordable = pinning_limit(&rails[0]).map_or(usize::MAX, |limit| limit / PINNED_FOR_A_RAIL);
        for provider in rails.into_iter().take(most_rails.min(affordable).max(1)) {
            check_room(&provider)?;
            match Domain::open(provider).and_then(|domain| Endpoint::open(domain, request.peers)) {
                Ok(endpoint) => endpoints.push(endpoint),
                // The job can do without a further rail that nobody has asked for.
                Err(_) if request.iface.is_none() && !endpoints.is_empty() => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self(endpoints))
    }

    /// What the other ranks need to know of it.
    pub fn record(&self) -> EndpointRecord {
        EndpointRecord::of(&self.0)
    }

    /// Whether what it registers counts against the locked-memory limit.
    pub fn pins(&self) -> bool {
        self.0[0].provider().row().pins
    }

    /// Keeps as many rails as all ranks have. This is `rank`.
    pub fn connect(self, rank: usize, directory: &Directory) -> Result<Box<dyn Wire>> {
        let (abilities, rails) = record::agree(directory, rank, self.0[0].provider())?;
        let connect = |(rail, endpoint)| FabricWire::connect(endpoint, abilities, directory, rail);
        Ok(join_rails(self.0.into_iter().take(rails).enumerate().map(connect).collect::<Result<_>>()?))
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

fn pinning_limit(provider: &Provider) -> Option<usize> {
    provider.row().pins.then(fabric::locked_memory_limit).flatten().map(|limit| limit as usize)
}

fn costs_of(provider: &Provider) -> Model {
    let row = provider.row();
    let kind = match (row.carrier, Model::infiniband()) {
        (Carrier::Kernel, _) => Model::tcp(),
        // There is no link to wait for: a processor moves every byte.
        (Carrier::Memory, adapter) => {
            Model { injection_bandwidth: adapter.copy_bandwidth, link_bandwidth: 1e12, ..adapter }
        }
        (_, adapter) => adapter,
    };
    let Model { pin_latency, pin_bandwidth, .. } = if row.pins { Model::infiniband() } else { Model::tcp() };
    let (one_sided, registers) =
        (row.prefers_writes, row.prefers_writes || provider.limits().needs_local_regions);
    Model {
        one_sided,
        registers,
        gathers: provider.gathers(),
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
    /// By rank, from the first contact on.
    peers: Vec<Option<Peer>>,
    directory: Directory,
    rail: usize,
}

impl FabricWire {
    fn connect(
        mut endpoint: Endpoint,
        abilities: Abilities,
        directory: &Directory,
        rail: usize,
    ) -> Result<Box<dyn Wire>> {
        let row = endpoint.provider().row();
        let peers = if row.contact == FirstContact::OnFirstUse {
            vec![None; directory.ranks()]
        } else {
            let names = Vec::from_iter((0..directory.ranks()).map(|rank| directory.name(rank, rail)));
            endpoint
                .add_peers(&Vec::from_iter(names.iter().map(Vec::as_slice)))?
                .into_iter()
                .map(Some)
                .collect()
        };
        Ok(Box::new(Self {
            abilities,
            costs: costs_of(endpoint.provider()),
            pinning_limit: pinning_limit(endpoint.provider()),
            peers,
            directory: directory.clone(),
            rail,
            endpoint: Some(endpoint),
        }))
    }

    #[inline]
    fn endpoint(&mut self) -> Result<&mut Endpoint> {
        self.endpoint
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::Fabric, "the libfabric endpoint is closed"))
    }

    #[inline]
    fn peer(&mut self, rank: usize) -> Result<Peer> {
        self.peers[rank].map_or_else(|| self.add_peer(rank), Ok)
    }

    #[cold]
    fn add_peer(&mut self, rank: usize) -> Result<Peer> {
        let name = self.directory.name(rank, self.rail);
        let peer = self.endpoint()?.add_peer(&name)?;
        self.peers[rank] = Some(peer);
        Ok(peer)
    }

    #[inline]
    fn posting(&self, posted: fabric::Result<Posting>) -> Result<Posting> {
        posted.map_err(|error| self.naming_the_rank(error))
    }

    #[cold]
    fn naming_the_rank(&self, error: fabric::Error) -> Error {
        let fabric::Error::Call { peer: Some(peer), .. } = error else { return error.into() };
        match self.peers.iter().position(|known| *known == Some(peer)) {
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
unsafe fn buffer(local: LocalBuffer) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { Buffer::unregistered(local.start, local.bytes) }.within(local.region)
}

impl Wire for FabricWire {
    fn provider(&self) -> &str {
        self.endpoint.as_ref().map_or("none", |endpoint| endpoint.provider().name())
    }

    fn adapters(&self) -> Vec<String> {
        self.endpoint.iter().map(|endpoint| endpoint.provider().adapter().into()).collect()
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
        Ok(Registration { id: region.id, remote: region.remote() })
    }

    fn deregister(&mut self, region: Registration) -> Result<()> {
        Ok(self.endpoint.as_mut().map_or(Ok(()), |endpoint| endpoint.deregister_by_id(region.id))?)
    }

    fn expect_from(&mut self, peer: usize) -> Result<()> {
        self.peer(peer).map(drop)
    }

    fn inject(&mut self, peer: usize, tag: u64, data: &[u8]) -> Result<Posting> {
        let peer = self.peer(peer)?;
        let posted = self.endpoint()?.inject(peer, tag, data);
        self.posting(posted)
    }

    unsafe fn send(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting> {
        let peer = self.peer(peer)?;
        // SAFETY: the caller's promise.
        let posted = self.endpoint()?.send(peer, tag, unsafe { buffer(from) }, token.into());
        self.posting(posted)
    }

    unsafe fn request(&mut self, peer: usize, tag: u64, from: LocalBuffer, token: u32) -> Result<Posting> {
        let peer = self.peer(peer)?;
        // SAFETY: the caller's promise.
        let posted = self.endpoint()?.request(peer, tag, unsafe { buffer(from) }, token.into());
        self.posting(posted)
    }

    unsafe fn send_gathered(
        &mut self,
        peer: usize,
        tag: u64,
        parts: [LocalBuffer; 2],
        token: u32,
    ) -> Result<Posting> {
        let (peer, [head, tail]) = (self.peer(peer)?, parts);
        let tail = std::ptr::slice_from_raw_parts(tail.start, tail.bytes);
        // SAFETY: the caller's promise.
        let posted = unsafe { self.endpoint()?.send_gathered(peer, tag, buffer(head), tail, token.into()) };
        self.posting(posted)
    }

    unsafe fn receive(
        &mut self,
        source: Option<usize>,
        tag: u64,
        into: LocalBuffer,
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
        from: LocalBuffer,
        to: Remote,
        notice: Option<u32>,
        token: u32,
    ) -> Result<Posting> {
        let peer = self.peer(peer)?;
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
