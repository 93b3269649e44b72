//! Three rounds through the launcher, after which each rank is linked to its neighbours.
//!
//! 1. Every rank says which network it is on, and rank 0 reads until it finds another than its own.
//! 2. Rank 0 announces the job's secret and whether loopback will do. Only then does anybody listen.
//! 3. Every rank says where it listens, and reads that of the two ranks it calls.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::interfaces::{self, Address};
use super::launcher::{Launcher, VALUE_LIMIT};
use super::startup_error;
use super::whereabouts::{Label, Whereabouts};
use crate::Settings;
use crate::overlay::{
    Control, Credentials, Destination, Door, Identity, Secret, Topology, decode, describe, encode,
};
use fabcoll_base::{Error, ErrorKind, Result};

/// The version of everything that start-up and the control channel send.
const FORMAT: u8 = 2;

/// The most bytes of a card or an excuse, which leaves room for what wraps them.
const CARD_LIMIT: usize = VALUE_LIMIT - 8;

#[derive(Serialize, Deserialize)]
struct Announcement {
    secret: Secret,
    spans_hosts: bool,
}

#[derive(Serialize, Deserialize)]
struct Card {
    host: String,
    network: Label,
    port: u16,
    addresses: Vec<Address>,
}

impl Card {
    /// Names serve only in messages, so the last addresses lose theirs before any address is left out.
    fn shortened(mut self) -> Self {
        self.addresses.truncate(CARD_LIMIT / size_of::<Ipv4Addr>());
        while encode(&self).len() > CARD_LIMIT {
            match self.addresses.iter_mut().rfind(|(_, name)| !name.is_empty()) {
                Some((_, name)) => name.clear(),
                None => drop(self.addresses.pop()),
            }
        }
        self
    }
}

/// Where a rank listens.
#[derive(Serialize, Deserialize)]
pub(super) struct Listening {
    pub port: u16,
    /// At least one, and best first.
    pub offered: Vec<IpAddr>,
    /// An address through which it has reached another host.
    pub proven: Option<IpAddr>,
}

pub(super) struct Meeting {
    pub control: Control,
    pub secret: Secret,
    pub listening: Listening,
}

pub(super) fn meet(
    launcher: &mut dyn Launcher,
    topology: Topology,
    settings: &Settings,
    here: &Whereabouts,
) -> Result<Meeting> {
    let credentials =
        |secret| Credentials { me: Identity { rank: topology.rank, host: here.host.clone() }, secret };
    if topology.size == 1 {
        check_settings(settings)?;
        let secret = Secret::random()?;
        let listening = Listening { port: 0, offered: vec![Ipv4Addr::LOCALHOST.into()], proven: None };
        return Ok(Meeting {
            control: Control::start(topology, credentials(secret), None)?,
            secret,
            listening,
        });
    }
    let Announcement { secret, spans_hosts } = hear_announcement(launcher, topology, here)?;

    // A rank that cannot go on still takes part in the last round, or the others would wait there.
    let opened = open_door(settings, here, spans_hosts, credentials(secret));
    share(
        launcher,
        &opened.as_ref().map(|(_, card)| card).map_err(|error| excuse(topology.rank, here, error)),
    )?;
    let (door, mine) = opened?;

    let control = Control::start(topology, credentials(secret), Some(door))?;
    let proven = call_neighbours(launcher, &control, topology, settings, &mine)?;
    control.await_neighbours(settings.patience)?;
    Ok(Meeting {
        control,
        secret,
        listening: Listening {
            port: mine.port,
            offered: mine.addresses.iter().map(|(ip, _)| *ip).collect(),
            proven,
        },
    })
}

/// Goes through the rounds only to pass on `error`. If that fails, the job has failed anyway.
pub(super) fn send_apologies(
    launcher: &mut dyn Launcher,
    topology: Topology,
    here: &Whereabouts,
    error: &Error,
) {
    if hear_announcement(launcher, topology, here).is_ok() {
        let _ = share(launcher, &Err::<Card, _>(excuse(topology.rank, here, error)));
    }
}

fn hear_announcement(
    launcher: &mut dyn Launcher,
    topology: Topology,
    here: &Whereabouts,
) -> Result<Announcement> {
    share(launcher, &here.network)?;
    if topology.rank == 0 {
        // The last rank is the likeliest to be elsewhere.
        let mut networks = (1..topology.size).rev().map(|rank| read::<Label>(launcher, rank));
        let other = networks.find(|network| !network.as_ref().is_ok_and(|network| *network == here.network));
        let spans_hosts = other.transpose()?.is_some();
        share(launcher, &Announcement { secret: Secret::random()?, spans_hosts })?;
    } else {
        share(launcher, &())?;
    }
    read(launcher, 0)
}

fn check_settings(settings: &Settings) -> Result<()> {
    settings.check()?;
    settings.iface.as_deref().map_or(Ok(()), |iface| interfaces::offered(Some(iface)).map(drop))
}

fn open_door(
    settings: &Settings,
    here: &Whereabouts,
    spans_hosts: bool,
    me: Credentials,
) -> Result<(Door, Card)> {
    check_settings(settings)?;
    let mut addresses = vec![(Ipv4Addr::LOCALHOST.into(), "lo".to_owned())];
    if spans_hosts {
        addresses = interfaces::offered(settings.iface.as_deref())?;
    }
    let address = interfaces::covering(&addresses);
    let door = Door::open(SocketAddr::new(address, 0), me)
        .map_err(|cause| Error::system(format_args!("listen on {address}"), cause))?;
    let card = Card { host: here.host.clone(), network: here.network, port: door.port(), addresses };
    Ok((door, card.shortened()))
}

fn excuse(rank: usize, here: &Whereabouts, error: &Error) -> String {
    let mut excuse = format!("rank {rank} on {} failed: {error}", here.host);
    while excuse.len() > CARD_LIMIT {
        excuse.pop();
    }
    excuse
}

/// Opens this rank's links. Returns its address on a link that leads to another host, if any does.
fn call_neighbours(
    launcher: &mut dyn Launcher,
    control: &Control,
    topology: Topology,
    settings: &Settings,
    mine: &Card,
) -> Result<Option<IpAddr>> {
    let mut proven = None;
    // A failure does not end this loop, because each link is a way for the news to spread.
    for (rank, purpose) in topology.outgoing() {
        let mut call = || {
            let card = read::<Result<Card, String>>(launcher, rank)?
                .map_err(|excuse| Error::new(ErrorKind::PeerFailed, excuse).blaming(rank))?;
            let is_remote = card.network != mine.network;
            let local = control.call(&destination(rank, card, mine)?, purpose, settings.patience)?;
            Ok(local.filter(|_| is_remote))
        };
        match call() {
            // The route may start from an address at which this rank does not listen.
            Ok(local) => {
                proven = proven.or(local.filter(|ip| mine.addresses.iter().any(|(own, _)| own == ip)))
            }
            Err(error) => drop(control.fail_job(error)),
        }
    }
    control.failure().map_or(Ok(proven), Err)
}

fn destination(rank: usize, card: Card, mine: &Card) -> Result<Destination> {
    let Card { host, port, mut addresses, network } = card;
    if network != mine.network {
        // An address that this host has too, like Docker's bridge, would lead back here.
        let own = interfaces::all()?;
        let offered = addresses.iter().map(describe).collect::<Vec<_>>().join(", ");
        addresses.retain(|(ip, _)| own.iter().all(|(own, _)| own != ip));
        if addresses.is_empty() {
            return Err(startup_error(format_args!(
                "rank {rank} on {host} cannot be reached at {offered}, because {} has the same address; \
                 set FABCOLL_IFACE to an interface that joins the hosts",
                mine.host
            )));
        }
    }
    Ok(Destination { listener: Identity { rank, host }, port, addresses })
}

fn share(launcher: &mut dyn Launcher, value: &impl Serialize) -> Result<()> {
    launcher.share(&encode(&(FORMAT, value)))
}

fn read<T: DeserializeOwned>(launcher: &mut dyn Launcher, rank: usize) -> Result<T> {
    match decode(&launcher.read(rank)?) {
        Ok((FORMAT, value)) => Ok(value),
        _ => Err(startup_error(format_args!(
            "rank {rank}'s start-up data cannot be read; all ranks must run the same version of fabcoll"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_holds_forty_addresses_and_fits_a_launcher() {
        for (count, least) in [(3, 3), (40, 40), (5000, 45)] {
            let address = |index: u32| (Ipv4Addr::from(index).into(), format!("br-{index:012}"));
            let addresses: Vec<Address> = (0..count).map(address).collect();
            let card = Card { host: "h".repeat(64), network: [0; 16], port: u16::MAX, addresses };
            let card = card.shortened();
            assert!(encode(&(FORMAT, Ok::<_, String>(&card))).len() <= VALUE_LIMIT);
            assert!((0..least).all(|index| card.addresses[index as usize].0 == address(index).0));
            assert_eq!(card.addresses[0] == address(0), count <= 40);
        }
    }
}
