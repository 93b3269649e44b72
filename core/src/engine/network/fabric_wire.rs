//! The wire of a real job: one libfabric endpoint, with peers numbered by rank.

mod card;

use std::net::IpAddr;

use self::card::Card;
use super::wire::{Abilities, Access, Event, Local, Posting, Region, Remote, Wire, Writes};
use crate::fabric::{self, Buffer, Completion, Domain, Endpoint, Peer, Provider, Request};
use crate::{Error, ErrorKind, Result};

const TAG_BITS: u32 = 48;

/// Gives every rank's bytes to every rank.
pub(crate) type Allgather<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Vec<Vec<u8>>>;

/// What [`connect`] needs to know. [`Request`] explains the fields that they share.
pub(crate) struct Connect<'a> {
    pub provider: Option<&'a str>,
    pub iface: Option<&'a str>,
    pub address: IpAddr,
    pub rank: usize,
    pub size: usize,
    pub index_on_node: usize,
    pub job_secret: [u8; 16],
    pub allgather: Allgather<'a>,
}

/// Opens this rank's endpoint and learns the others' addresses, in one allgather.
///
/// A rank that cannot open one still takes part, so that all ranks fail, and with the cause.
pub(crate) fn connect(request: Connect) -> Result<Box<dyn Wire>> {
    let opened = open(&request);
    let cards = (request.allgather)(&Card::encode(opened.as_ref()));
    let endpoint = opened?;
    let cards = cards?;
    let cards = cards.iter().enumerate().map(|(rank, bytes)| Card::decode(rank, bytes));
    let cards = cards.collect::<Result<Vec<_>>>()?;

    let mut wire = FabricWire {
        abilities: card::agree(&cards, request.rank, endpoint.provider())?,
        contacts: cards.into_iter().map(|card| Contact::Named(card.name.into())).collect(),
        endpoint: Some(endpoint),
    };
    // TCP sets an early message aside only if it knows the sender; otherwise it stops reading.
    if !wire.abilities.hardware {
        (0..request.size).try_for_each(|rank| wire.peer(rank).map(drop))?;
    }
    Ok(Box::new(wire))
}

fn open(connect: &Connect) -> Result<Endpoint> {
    let mut request = Request::default();
    request.provider = connect.provider.map(str::to_owned);
    request.iface = connect.iface.map(str::to_owned);
    (request.address, request.peers) = (connect.address, connect.size);
    (request.index_on_node, request.job_key) = (connect.index_on_node, Some(connect.job_secret));
    let provider = Provider::choose(&request)?;
    let tag_bits = provider.limits().tag_bits;
    if tag_bits < TAG_BITS {
        let message = format!(
            "{provider} has tags of {tag_bits} bits and {TAG_BITS} are needed; set FABCOLL_PROVIDER to another"
        );
        return Err(Error::new(ErrorKind::Fabric, message));
    }
    Ok(Endpoint::open(Domain::open(provider)?, connect.size)?)
}

struct FabricWire {
    /// `None` once closed.
    endpoint: Option<Endpoint>,
    abilities: Abilities,
    /// By rank.
    contacts: Vec<Contact>,
}

enum Contact {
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
        match &self.contacts[rank] {
            Contact::Added(peer) => Ok(*peer),
            Contact::Named(name) => self.add_peer(rank, &name.clone()),
        }
    }

    #[cold]
    fn add_peer(&mut self, rank: usize, name: &[u8]) -> Result<Peer> {
        let peer = self.endpoint()?.add_peer(name)?;
        self.contacts[rank] = Contact::Added(peer);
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
            .contacts
            .iter()
            .position(|contact| matches!(contact, Contact::Added(known) if *known == peer))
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

    fn pinning_limit(&self) -> Option<usize> {
        self.abilities.hardware.then(fabric::locked_memory_limit).flatten().map(|limit| limit as usize)
    }

    unsafe fn register(&mut self, start: *mut u8, bytes: usize, access: Access) -> Result<Region> {
        let access = match access {
            Access::Source => fabric::Access::Source,
            Access::Remote if self.abilities.writes != Writes::Unsupported => fabric::Access::RemoteWrite,
            Access::Local | Access::Remote => fabric::Access::Local,
        };
        // SAFETY: the caller's promise.
        let region = unsafe { self.endpoint()?.register(start, bytes, access) }?;
        let fabric::Remote { address, key } = region.remote();
        Ok(Region { id: region.id, remote: Remote { address, key } })
    }

    fn deregister(&mut self, region: Region) -> Result<()> {
        Ok(self.endpoint.as_mut().map_or(Ok(()), |endpoint| endpoint.deregister_by_id(region.id))?)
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

    unsafe fn receive(&mut self, tag: u64, into: Local, token: u32) -> Result<Posting> {
        // SAFETY: the caller's promise.
        let posted = self.endpoint()?.receive(tag, unsafe { buffer(into) }, token.into());
        self.posting(posted)
    }

    unsafe fn write(
        &mut self,
        peer: usize,
        from: Local,
        to: Remote,
        notice: u32,
        token: u32,
    ) -> Result<Posting> {
        let (peer, to) = (self.peer(peer)?, fabric::Remote { address: to.address, key: to.key });
        // SAFETY: the caller's promise.
        let from = unsafe { buffer(from) };
        let posted = match self.abilities.writes {
            Writes::WithNotice => self.endpoint()?.write_with_notice(peer, from, to, notice, token.into()),
            Writes::ThenSend | Writes::Unsupported => self.endpoint()?.write(peer, from, to, token.into()),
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
}
