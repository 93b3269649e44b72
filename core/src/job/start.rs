//! Joins a job: finds the peers, maps the node's memory and connects the nodes.

use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use fabcoll_algorithms::{Layout, Model, Place, Selector};

use super::process::{Process, close_at_exit};
use super::{EngineLock, Job, ProgressThread};
use crate::config::profile;
use crate::engine::network::NetworkLink;
use crate::engine::network::fabric_wire::{self, Connect};
use crate::engine::network::wire::Wire;
use crate::engine::{Caches, Engine, Member, NodeLink, PROTOCOL_VERSION, Patience};
use crate::fabric::{Provider, is_locked_memory_tight};
use crate::observe::Recorder;
use crate::shm::{Arena, ArenaName};
use crate::{Communicator, Config, Error, ErrorKind, Result};
use fabcoll_control::Source;

/// How many sends to one peer may be complete before it has consumed them.
const DEFAULT_CREDITS: usize = 32;

/// The segment and window where little memory may be pinned. They bound what is staged for one peer.
const FRUGAL_SEGMENT: usize = 64 << 10;
const FRUGAL_WINDOW: usize = 4;

/// What joins the nodes.
pub(crate) enum Network {
    Libfabric,
    #[cfg(any(test, feature = "test-support"))]
    StandIn(Box<dyn Wire>),
}

/// What each rank tells all others.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Card {
    protocol: u32,
    /// The library's version, since ranks must build matching plans.
    version: [u8; 12],
    arena: ArenaName,
}

pub(crate) fn start(config: &Config, source: Source, network: Network) -> Result<Communicator> {
    let owns_process = matches!(source, Source::Environment);
    let member = fabcoll_control::join(&config.for_start_up(), source)?;
    let places: Vec<_> = member
        .locations
        .iter()
        .map(|at| Place { node: at.node, numa: at.numa.unwrap_or(u32::MAX) })
        .collect();
    let node = places[member.rank].node;
    let neighbours: Vec<_> = (0..member.size).filter(|rank| places[*rank].node == node).collect();
    let (engine, provider) = build_engine(config, &member, &neighbours, network)
        .inspect_err(|error| member.control.abort(error))?;
    let job = Arc::new(Job {
        engine: Arc::new(EngineLock::new(engine)),
        control: member.control,
        rank: member.rank,
        places,
        neighbours,
        address: member.address,
        provider,
        patience: Patience { warning: config.stall_warning, timeout: config.timeout },
        is_crowded: member.ranks_per_core > 1.0,
        process: Process::current(),
        idle_hook: OnceLock::new(),
        progress_thread: ProgressThread::default(),
    });
    job.answer_questions();
    if config.progress_thread {
        ProgressThread::spawn(&job).map_err(|error| job.abort(error))?;
    }
    if owns_process {
        close_at_exit(&job);
    }
    let (group, first_sequence) = job.lock().groups.reserve()?;
    let members = (0..job.places.len()).map(|rank| job.member(rank, group)).collect();
    job.lock().groups.establish(members, job.rank, Layout::new(&job.places), first_sequence);
    Ok(Communicator::new(job, group))
}

fn build_engine(
    config: &Config,
    member: &fabcoll_control::Joined,
    neighbours: &[usize],
    network: Network,
) -> Result<(Engine, Option<String>)> {
    let profile = share_profile(config, member)?;
    let recorder = Recorder::new(config, member.rank, member.size)?;
    let cannot_share = |cause| Error::system("make shared memory", cause);
    let (arena, postbox) = Arena::new(neighbours.len()).map_err(cannot_share)?;
    let cards = exchange_cards(member, arena.name().map_err(cannot_share)?)?;

    let credits = config.credits.unwrap_or(DEFAULT_CREDITS);
    let index = neighbours.partition_point(|rank| *rank < member.rank);
    let arenas: Vec<_> = neighbours.iter().map(|rank| (*rank, cards[*rank].arena)).collect();
    let caches = Caches::of_this_machine(neighbours.len());
    let node = NodeLink::open(postbox, index, &arenas, credits, caches)
        .map_err(|error| member.control.await_failure().unwrap_or(error))?;
    let is_libfabric = matches!(network, Network::Libfabric);
    let wire = if neighbours.len() < member.size {
        Some(connect(config, member, index, network)?)
    } else {
        config.provider.as_deref().map_or(Ok(()), Provider::check_name)?;
        None
    };
    let provider = wire.as_ref().map(|wire| wire.provider().to_owned());
    let network = wire.map(|wire| NetworkLink::new(wire, config.protocol, credits)).transpose()?;
    // No rank goes on, and perhaps exits, before all have opened its arena.
    member.control.barrier(&mut || {})?;

    let on_hardware = network.as_ref().is_some_and(NetworkLink::is_hardware);
    let mut model = profile.unwrap_or_else(if on_hardware { Model::infiniband } else { Model::tcp });
    model.ranks_per_core = member.most_ranks_per_core;
    let is_frugal = on_hardware && is_libfabric && is_any_rank_short_of_locked_memory(member)?;
    let selector = Selector {
        model,
        forced: config.algorithm.0.clone(),
        segment: config.segment.or(is_frugal.then_some(FRUGAL_SEGMENT)),
        window: config.window.or(is_frugal.then_some(FRUGAL_WINDOW)),
    };
    let mut engine = Engine::new(member.rank, arena, node, network, selector, caches);
    engine.set_recorder(recorder);
    Ok((engine, provider))
}

fn share_profile(config: &Config, member: &fabcoll_control::Joined) -> Result<Option<Model>> {
    let model = config.profile.as_deref().filter(|_| member.rank == 0).map(profile::read).transpose()?;
    let texts =
        member.control.allgather(model.as_ref().map(profile::to_text).unwrap_or_default().as_bytes())?;
    let text = String::from_utf8_lossy(&texts[0]);
    (!text.is_empty()).then(|| profile::parse(&text)).transpose()
}

fn is_any_rank_short_of_locked_memory(member: &fabcoll_control::Joined) -> Result<bool> {
    Ok(member.control.allgather(&[is_locked_memory_tight().into()])?.contains(&vec![1]))
}

fn exchange_cards(member: &fabcoll_control::Joined, arena: ArenaName) -> Result<Vec<Card>> {
    let mut ours = Card { protocol: PROTOCOL_VERSION, version: [0; 12], arena };
    ours.version.iter_mut().zip(env!("CARGO_PKG_VERSION").bytes()).for_each(|(to, from)| *to = from);
    let read = |(rank, bytes): (usize, &Vec<u8>)| {
        let card = bytemuck::try_pod_read_unaligned::<Card>(bytes).ok();
        card.filter(|card| (card.protocol, card.version) == (ours.protocol, ours.version)).ok_or_else(|| {
            let message =
                format!("ranks {} and {rank} run different versions of fabcoll; use one", member.rank);
            Error::new(ErrorKind::Startup, message).blaming(rank)
        })
    };
    member.control.allgather(bytemuck::bytes_of(&ours))?.iter().enumerate().map(read).collect()
}

fn connect(
    config: &Config,
    member: &fabcoll_control::Joined,
    index_on_node: usize,
    network: Network,
) -> Result<Box<dyn Wire>> {
    match network {
        Network::Libfabric => fabric_wire::connect(Connect {
            provider: config.provider.as_deref(),
            iface: config.iface.as_deref(),
            address: member.address,
            rank: member.rank,
            size: member.size,
            index_on_node,
            job_secret: member.job_secret,
            allgather: &mut |mine| member.control.allgather(mine),
        }),
        #[cfg(any(test, feature = "test-support"))]
        Network::StandIn(wire) => Ok(wire),
    }
}

impl Job {
    /// The job's rank `job_rank`, as a member of a group to which it gave the id `group`.
    pub fn member(&self, job_rank: usize, group: crate::engine::GroupId) -> Member {
        let on_node = self.neighbours.binary_search(&job_rank).ok().map(|index| index as u16);
        Member { job_rank: job_rank as u32, group, on_node }
    }
}
