//! The adapter that a rank uses.

use fabcoll::fabric::{Provider, Request};
use fabcoll::{Communicator, Config, Result, raw};
use fabcoll_base::system::cpus;

/// The rank's first rail, or nothing on a single node. The job does not keep it, but the choice is a pure
/// function of the machine and of this request, which is the job's own.
pub fn of(world: &Communicator, config: &Config) -> Result<String> {
    if raw::provider(world).is_none() {
        return Ok(String::new());
    }
    let domains = Vec::from_iter(cpus::allowed().into_iter().map(cpus::domain_of));
    let bound_to =
        domains.first().copied().flatten().filter(|first| domains.iter().all(|it| *it == Some(*first)));
    let node = world.split_by_node()?;
    let mut all = vec![0; node.size()];
    node.allgather(&[bound_to.map_or(-1, i64::from)], &mut all)?;

    let mut request = Request::default();
    request.provider.clone_from(&config.provider);
    request.iface.clone_from(&config.iface);
    (request.address, request.peers, request.index_on_node) =
        (raw::address(world), world.size(), node.rank());
    request.numa_domains = all.into_iter().map(|domain| domain.try_into().ok()).collect();
    Ok(Provider::choose(&request)?.adapter().to_owned())
}
