//! Joins a job: finds the peers, maps the node's memory and connects the nodes.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use fabcoll_algorithms::{Layout, Model, Place, Selector};
use fabcoll_base::system::descriptors;
use fabcoll_base::system::float::with_default_environment;
use fabcoll_control::{Joined, Source};
use fabcoll_fabric::{Provider, Request, is_locked_memory_tight};
use fabcoll_transport::network::{Network, OpenEndpoint, Wire};
use fabcoll_transport::{Node, Transport};

use super::process::{Process, close_at_exit};
use super::record::{Record, RecordTable};
use super::{EngineLock, Job, Watchdog, member};
use crate::config::profile;
use crate::engine::GroupId;
use crate::engine::{Engine, Patience};
use crate::observe::{Files, Observer, Recorder, Setting};
use crate::{Config, Error, Protocol, Result};

/// How many sends to one peer may be complete before it has consumed them.
const DEFAULT_CREDITS: usize = 32;

/// The segment and window where little memory may be pinned. They bound what is staged for one peer.
const FRUGAL_SEGMENT: usize = 64 << 10;
const FRUGAL_WINDOW: usize = 4;

/// What joins the nodes.
pub(crate) enum Interconnect {
    Libfabric,
    #[cfg(any(test, feature = "test-support"))]
    StandIn(Box<dyn Wire>),
}

/// Returns the job, and the group of all its ranks.
pub(crate) fn start(
    config: &Config,
    source: Source,
    interconnect: Interconnect,
) -> Result<(Arc<Job>, GroupId)> {
    with_default_environment(|| join(config, source, interconnect))
}

fn join(config: &Config, source: Source, interconnect: Interconnect) -> Result<(Arc<Job>, GroupId)> {
    let (owns_process, began) = (matches!(source, Source::Environment), Instant::now());
    let joined = fabcoll_control::join(&config.for_start_up(), source)?;
    let places: Vec<_> = joined
        .locations
        .iter()
        .map(|at| Place { node: at.node, numa: at.numa.unwrap_or(u32::MAX) })
        .collect();
    let neighbours: Vec<_> =
        (0..joined.size).filter(|rank| places[*rank].node == places[joined.rank].node).collect();
    let files = Files::create(config, joined.rank).inspect_err(|error| joined.control.abort(error))?;
    let mut setting = Setting::new(config, joined.rank, &places);
    let mut engine = build_engine(config, &joined, &neighbours, interconnect, &mut setting)
        .map_err(descriptors::note_shortage)
        .inspect_err(|error| joined.control.abort(error))?;
    let (provider, adapters) = (setting.provider.clone(), setting.adapters.clone());
    let observer = files.map(|files| Arc::new(Observer::new(setting, files, began)));
    engine.set_recorder(observer.clone().map(Recorder::new));
    // A peer that asked a job without this group would take the group to have been freed.
    let (group, first_sequence) = engine.groups.reserve()?;
    let members = (0..joined.size).map(|rank| member(&neighbours, rank, group)).collect();
    engine.groups.establish(members, joined.rank, Layout::new(&places), first_sequence);
    let job = Arc::new(Job {
        engine: Arc::new(EngineLock::new(engine)),
        control: joined.control,
        rank: joined.rank,
        places,
        neighbours,
        address: joined.address,
        provider,
        adapters,
        patience: Patience { warning: config.stall_warning, timeout: config.timeout },
        is_crowded: joined.ranks_per_core > 1.0,
        process: Process::current(),
        idle_hook: OnceLock::new(),
        watchdog: Watchdog::default(),
        observer,
    });
    if job.places.len() > 1 || config.progress_thread {
        Watchdog::spawn(&job, config.progress_thread).map_err(|error| job.abort(error))?;
    }
    job.watch_for_ending().map_err(|error| job.abort(error))?;
    if owns_process {
        close_at_exit(&job);
    }
    job.answer_questions();
    Ok((job, group))
}

fn build_engine(
    config: &Config,
    joined: &Joined,
    neighbours: &[usize],
    interconnect: Interconnect,
    setting: &mut Setting,
) -> Result<Engine> {
    let profile_path = config.profile.as_deref().filter(|_| joined.rank == 0);
    let own_profile = profile_path.map(profile::Profile::read).transpose()?;
    let cannot_share = |cause| Error::system("make shared memory", cause);
    let arena = Node::new_arena(neighbours.len()).map_err(cannot_share)?;
    let (index, has_network) =
        (neighbours.partition_point(|rank| *rank < joined.rank), neighbours.len() < joined.size);
    if !has_network {
        config.provider.as_deref().map_or(Ok(()), Provider::check_name)?;
    }

    // A rank that cannot open an endpoint still takes part, so that all ranks fail, and with the cause.
    let needs_endpoint = has_network && matches!(interconnect, Interconnect::Libfabric);
    // Only tagged messages are striped.
    let most_rails = if config.protocol == Protocol::Write { 1 } else { usize::MAX };
    let endpoint =
        needs_endpoint.then(|| OpenEndpoint::open(&request(config, joined, neighbours, index), most_rails));
    let own = Record {
        arena: arena.name().map_err(cannot_share)?,
        endpoint: endpoint
            .as_ref()
            .map(|opened| opened.as_ref().map(OpenEndpoint::record).map_err(Error::to_string)),
        is_short_of_locked_memory: needs_endpoint && is_locked_memory_tight(),
        profile: own_profile.as_ref().map(|own| profile::to_text(&own.model)),
    };
    let records = own.exchange(joined);
    let (endpoint, records) = (endpoint.transpose()?, records?);

    let credits = config.credits.unwrap_or(DEFAULT_CREDITS);
    let arenas: Vec<_> = neighbours.iter().map(|rank| (*rank, records.of(*rank).arena)).collect();
    let node = Node::open(&arena, index, &arenas, credits, config.node_copy.policy(neighbours.len()))
        .map_err(|error| joined.control.await_failure().unwrap_or(error))?;
    let profile = records.of(0).profile.as_deref().map(profile::parse).transpose()?;
    let is_frugal = records.is_short_of_locked_memory && endpoint.as_ref().is_some_and(OpenEndpoint::pins);
    let wire = match interconnect {
        Interconnect::Libfabric => {
            endpoint.map(|endpoint| connect(endpoint, joined.rank, records)).transpose()?
        }
        #[cfg(any(test, feature = "test-support"))]
        Interconnect::StandIn(wire) => has_network.then_some(wire),
    };

    setting.provider = wire.as_ref().map(|wire| wire.provider().to_owned());
    setting.adapters = wire.as_ref().map(|wire| wire.adapters()).unwrap_or_default();
    own_profile
        .zip(profile_path)
        .inspect(|(own, path)| own.warn_if_foreign(path, setting.provider.as_deref()));
    let mut model = profile.or_else(|| wire.as_ref().map(|wire| wire.costs())).unwrap_or_else(Model::tcp);
    model.ranks_per_core = joined.most_ranks_per_core;
    let one_sided = (config.protocol != Protocol::Auto).then_some(config.protocol == Protocol::Write);
    let network =
        wire.map(|wire| Network::new(wire, joined.size, one_sided, credits, &mut model)).transpose()?;
    let mut transport = Transport::new(joined.rank, arena, node, network);
    let others = (joined.rank..joined.size).chain(0..joined.rank);
    transport.greet(others.filter(|rank| neighbours.binary_search(rank).is_err()).map(|rank| rank as u32))?;
    // No rank goes on, and perhaps exits, before all have opened its arena and have greeted it.
    // A provider may post its receive buffers only when it is first polled, and a quick barrier never polls.
    let mut polled = transport.poll_network();
    joined.control.barrier(&mut || polled = polled.clone().and_then(|_| transport.poll_network()))?;
    polled?;

    let selector = Selector {
        model,
        forced: config.algorithm.0.clone(),
        segment: config.segment.or(is_frugal.then_some(FRUGAL_SEGMENT)),
        window: config.window.or(is_frugal.then_some(FRUGAL_WINDOW)),
    };
    Ok(Engine::new(joined.rank, transport, selector))
}

fn connect(endpoint: OpenEndpoint, rank: usize, mut records: RecordTable) -> Result<Box<dyn Wire>> {
    let warning = records.warning.take().filter(|(warner, _)| *warner == rank);
    // It comes first, since it may say why this rank's provider is not the others'.
    warning.inspect(|(_, warning)| fabcoll_base::system::warn(warning));
    endpoint.connect(rank, &records.into_directory()?)
}

fn request(config: &Config, joined: &Joined, neighbours: &[usize], index_on_node: usize) -> Request {
    let mut request = Request::default();
    request.provider.clone_from(&config.provider);
    request.iface.clone_from(&config.iface);
    (request.address, request.peers) = (joined.address, joined.size);
    (request.index_on_node, request.job_key) = (index_on_node, Some(joined.job_key));
    request.numa_domains = neighbours.iter().map(|rank| joined.locations[*rank].numa).collect();
    request
}
