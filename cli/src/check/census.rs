//! Where the ranks are, and what joins them.

use std::collections::BTreeMap;

use fabcoll::{Communicator, Result, raw};
use fabcoll_algorithms::Layout;

use crate::words::{counted, host_list, row};

/// More nodes of one size than this are not listed one by one.
const MOST_LISTED: usize = 3;

struct Rank<'a> {
    host: &'a str,
    adapters: &'a str,
}

/// Every rank reports to rank 0, which gets the rows to print.
pub fn take(world: &Communicator, adapters: &str) -> Result<String> {
    let mine = format!("{}\0{adapters}", fabcoll_base::system::host_name());
    let mut lengths = vec![0; if world.rank() == 0 { world.size() } else { 0 }];
    world.gather(&[mine.len()], &mut lengths, 0)?;
    let mut all = vec![0; lengths.iter().sum()];
    world.gatherv(mine.as_bytes(), &mut all, &lengths, 0)?;
    if world.rank() != 0 {
        return Ok(String::new());
    }

    let mut rest = &all[..];
    let rank = |length: &usize| {
        let text = rest.split_off(..*length).and_then(|bytes| str::from_utf8(bytes).ok());
        text.and_then(|text| text.split_once('\0')).map(|(host, adapters)| Rank { host, adapters })
    };
    let ranks = lengths.iter().map(rank).collect::<Option<Vec<_>>>();
    let ranks =
        ranks.ok_or_else(|| raw::reject(world, "rank 0 got wrong data in a gather of the hosts' names"))?;
    Ok(describe(&raw::layout(world), raw::provider(world), &ranks))
}

fn describe(layout: &Layout, provider: Option<&str>, ranks: &[Rank]) -> String {
    let reached = format!("{}: {}", counted(ranks.len(), "rank"), nodes(layout, ranks));
    let unchecked = || vec!["not checked, because the job has one node".to_owned()];
    row("reached", &[reached]) + &row("network", &provider.map_or_else(unchecked, |it| network(it, ranks)))
}

/// As in `128 on each of 4000 nodes (n[0001-4000]), 2 on login`.
fn nodes(layout: &Layout, ranks: &[Rank]) -> String {
    let mut hosts_by_size = Vec::<(usize, Vec<&str>)>::new();
    for members in (0..layout.nodes()).map(|node| layout.ranks_on(node)) {
        let host = ranks[members[0] as usize].host;
        match hosts_by_size.iter_mut().find(|(size, _)| *size == members.len()) {
            Some((_, hosts)) => hosts.push(host),
            None => hosts_by_size.push((members.len(), vec![host])),
        }
    }
    let words = |(size, hosts): (usize, Vec<&str>)| match hosts.len() {
        ..=MOST_LISTED => Vec::from_iter(hosts.iter().map(|host| format!("{size} on {host}"))).join(", "),
        count => format!("{size} on each of {count} nodes ({})", host_list(hosts)),
    };
    Vec::from_iter(hosts_by_size.into_iter().map(words)).join(", ")
}

/// A line for each adapter, or set of rails.
fn network(provider: &str, ranks: &[Rank]) -> Vec<String> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    ranks.iter().for_each(|rank| users.entry(rank.adapters).or_default().push(rank.host));
    let line = |(adapters, mut hosts): (&str, Vec<&str>)| {
        let ranks = counted(hosts.len(), "rank");
        hosts.dedup();
        format!("{provider} on {adapters}, for {ranks} on {}", host_list(hosts))
    };
    users.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_million_ranks_take_three_lines() {
        let hosts = Vec::from_iter((1..=4000).map(|index| format!("n{index:04}")));
        let adapters = |rank: usize| if rank % 128 < 64 || rank / 128 == 6 { "mlx5_0" } else { "mlx5_1" };
        let ranks = Vec::from_iter(
            (0..512_000).map(|rank| Rank { host: &hosts[rank / 128], adapters: adapters(rank) }),
        );
        assert_eq!(
            describe(&"4000x128".parse().unwrap(), Some("verbs"), &ranks),
            "reached          512000 ranks: 128 on each of 4000 nodes (n[0001-4000])\n\
             network          verbs on mlx5_0, for 256064 ranks on n[0001-4000]\n                 \
             verbs on mlx5_1, for 255936 ranks on n[0001-0006,0008-4000]\n"
        );
    }
}
